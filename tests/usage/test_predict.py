import csv
from io import StringIO
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

import fsbench
from fsbench.engine.batches import to_input
from fsbench.usage import prediction
from tests.helpers import encoded, noise, write_files


def scores_in(frame):
    return frame.filter(like="score: ").to_numpy()


@pytest.mark.parametrize("method", ["dn4", "tpn", "maml"])
def test_its_scores_are_the_methods_on_the_same_pixels(method, pictures, weights, monkeypatch):
    monkeypatch.setattr(prediction, "QUERIES_AT_ONCE", 5)
    classes, file = pictures()[:3], weights(method, steps=4, way=3)
    model = fsbench.load(file)
    support, query = (
        model.embed(to_input(torch.from_numpy(np.concatenate([images[part] for images in classes]))))
        for part in (slice(3), slice(-4, None))
    )
    expected = model.score(support.contiguous().unflatten(0, (3, 3)), query.contiguous()).detach()
    frame = fsbench.predict(file, "support", "queries")
    np.testing.assert_allclose(scores_in(frame), expected, rtol=1e-3, atol=1e-4)
    assert frame.label.tolist() == ["abc"[place] for place in scores_in(frame).argmax(1)]


def test_a_class_gains_nothing_from_its_size_and_every_example_counts(pictures, weights):
    pictures(sizes=(1, 2, 14))
    file = weights(steps=60)
    frame = fsbench.predict(file, "support", "queries")
    assert (frame.label == [Path(name).stem[0] for name in frame.image]).mean() >= 0.75
    alone = []
    for example in list(Path("support/c").iterdir()):
        write_files(Path("one"), {f"{c}/0.png": Path(f"support/{c}/0.png").read_bytes() for c in "ab"})
        write_files(Path("one"), {"c/0.png": example.read_bytes()})
        alone.append(fsbench.predict(file, "one", "queries")["score: c"])
    np.testing.assert_allclose(frame["score: c"], np.mean(alone, 0), rtol=1e-5)


def test_names_stay_text_in_the_table_and_the_csv(pictures, weights, cli):
    names = ("=1+1", "[red]two  spaces", 'ü, "q"')
    pictures(names=names)
    line = f"predict --weights {weights()} --support support"
    assert "queries/[red]two  spaces0.png" in cli(line, "queries").out
    rows = list(csv.DictReader(StringIO(cli(line, "--csv", "support/=1+1/0.png", "queries").out)))
    assert (len(rows), rows[0]["label"]) == (13, "'=1+1")
    assert all(Path(row["image"]).is_file() for row in rows)
    assert list(rows[0])[4:] == [f"score: {name}" for name in names]


def test_files_as_people_save_them_give_the_clean_result(pictures, weights):
    pictures()
    file = weights()
    clean = fsbench.predict(file, "support", "queries/a0.png")
    exif = Image.Exif()
    exif[274] = 6
    turned = Image.open("queries/a0.png").transpose(Image.Transpose.ROTATE_90).convert("RGBA")
    write_files(Path(), {"a, b.JPG": encoded(turned, exif=exif), "support/.DS_Store": "", "support/a/._0.png": "x"})
    write_files(Path("support"), {"b/notes.txt": "", "__MACOSX/a/0.png": ""})
    np.testing.assert_array_equal(scores_in(fsbench.predict(file, "support", "a, b.JPG")), scores_in(clean))


def test_k_changes_the_search(pictures, weights):
    pictures()
    one, three = (scores_in(fsbench.predict(weights(), "support", "queries", k=k)) for k in (None, 3))
    assert (three > 2 * one).all()


@pytest.mark.parametrize(
    ("files", "arguments", "message"),
    [
        (
            {"queries/cut.png": encoded(noise(0))[:60], "queries/none.png": ""},
            "queries",
            "2 of the images cannot be read",
        ),
        ({"support/stray.png": encoded(noise(0))}, "queries", "in no class's folder: support/stray.png"),
        ({"support/d/notes.txt": ""}, "queries", "have no images: d"),
        ({"few/a/0.png": encoded(noise(0))}, "queries --support few", "at least two classes"),
        ({"texts/a.txt": ""}, "texts", "no images in texts"),
        ({}, "absent.png", "no image or folder at absent.png"),
        ({}, "queries --support absent", "not a folder"),
        ({}, "queries --k 999", "out of range"),
    ],
)
def test_bad_input_is_named_and_prints_no_labels(files, arguments, message, pictures, weights, cli):
    pictures()
    write_files(Path(), files)
    status, out, error = cli(f"predict --weights {weights()} --support support {arguments}")
    assert (status, out, message in error) == (2, "", True)


@pytest.mark.parametrize(
    ("method", "shape", "message"),
    [
        ("gnn", {}, "tied to 5 classes, and there are 3"),
        ("relationnet", {"shots": 2}, r"fewer: a \(1\)"),
        ("tpn", {}, "at most 5 "),
    ],
)
def test_a_method_that_cannot_take_the_images_says_so(method, shape, message, pictures, weights, monkeypatch):
    monkeypatch.setattr(prediction, "MOST_TRANSDUCTIVE_IMAGES", 5)
    pictures(sizes=(1, 2, 3))
    with pytest.raises(fsbench.UsageError, match=message):
        fsbench.predict(weights(method, **shape), "support", "queries")
