from pathlib import Path

import numpy as np
import pytest
from matplotlib.figure import Figure
from PIL import Image

import fsbench
from fsbench.report.plots.matches import draw_explanation
from fsbench.usage import descriptors, explanation


def test_an_example_as_the_query_matches_itself_in_place(pictures, weights, monkeypatch):
    pictures(sizes=(2, 3, 7))
    drawn = []
    monkeypatch.setattr(explanation, "save", lambda draw, _: drawn.extend(draw.args))
    file = weights("ldca:pool=16", steps=10)
    fsbench.explain(file, "support", "support/b/1.png", "why.png")
    (found,) = drawn
    own = next(matches for matches in found.classes if matches.name == "b")
    assert own.places.tolist() == list(range(36, 72))
    assert (own.leads > 0).all()
    assert [gate.shape for gate in found.gates.values()] == [(6, 6)]
    labelled = fsbench.predict(file, "support", "support/b/1.png").iloc[0]
    assert [matches.score for matches in found.classes] == [labelled[f"score: {m.name}"] for m in found.classes]
    draw_explanation(found, figure := Figure())
    query, first_example = figure.axes[6 * (1 + found.classes.index(own)) :][:2]
    assert [text.get_position() for text in query.texts] == [text.get_position() for text in first_example.texts] != []


def test_explain_writes_its_picture_whatever_the_names(pictures, weights, cli):
    pictures(names=("$x^", "_b", "c" * 200))
    assert cli(f"explain --weights {weights('madn4')} --support support queries/_b0.png --out why.png").status == 0
    assert Image.open("why.png").width > 1000


@pytest.mark.parametrize(
    ("method", "out", "message"),
    [
        ("protonet", "why.png", "no local descriptors"),
        ("dn4", "why.txt", "must end in"),
        ("dn4", "queries/a0.png", "would replace"),
        ("dn4", "support/a/0.png", "would replace"),
    ],
)
def test_explain_refuses(method, out, message, pictures, weights):
    pictures()
    with pytest.raises(fsbench.UsageError, match=message):
        fsbench.explain(weights(method), "support", "queries/a0.png", out)


def test_ldcas_descriptors_are_analysed_before_and_after_the_context(weights, cli, monkeypatch):
    monkeypatch.setattr(descriptors, "DESCRIPTORS_PER_IMAGE", 3)
    status, out, _ = cli(f"descriptors --weights {weights('ldca:pool=16')} --dataset tiny --way 3 --out clusters.pdf")
    assert (status, "Before the context" in out, "After the context" in out) == (0, True, True)
    assert Path("clusters.pdf").read_bytes().startswith(b"%PDF")


def test_separation_is_high_for_classes_and_at_chance_for_what_only_an_image_shares():
    rng, images = np.random.default_rng(0), np.repeat(np.arange(200), 3)
    classes = images // 50

    def separation(groups):
        points = rng.normal(size=(200, 16))[groups] + 0.1 * rng.normal(size=(600, 16))
        return descriptors.measure(points / np.linalg.norm(points, axis=1, keepdims=True), classes, images, groups % 4)

    assert separation(classes) == pytest.approx((100, 1, 1), abs=0.05)
    by_image = separation(images)
    assert by_image.neighbours == pytest.approx(25, abs=10)
    assert by_image[1:] == pytest.approx((0, 0), abs=0.05)
