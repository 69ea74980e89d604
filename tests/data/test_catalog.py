import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from fsbench import UsageError
from fsbench.data import catalog, store
from fsbench.data.prepare import Recipe
from tests.helpers import added, class_files, encoded, noise, quick_run, write_files

FILES = class_files(images=4)


@pytest.fixture
def source(tmp_path):
    return write_files(tmp_path / "my birds", FILES)


def test_a_run_takes_a_path(source):
    frame = quick_run("protonet", source, shots=1, settings={"val.shots": 1, "val.queries": 3})
    assert frame.dataset.item() == "my birds"
    assert str(source) not in next(Path("runs/records").iterdir()).read_text()


def test_a_path_does_not_pass_for_a_known_data_set(source):
    source.rename("cub")
    assert catalog.open_dataset("./cub").name == "own-cub"
    with pytest.raises(UsageError, match=r"fsbench data add cub \./cub"):
        catalog.open_dataset("cub", may_download=True)


@pytest.mark.parametrize("by_name", [True, False])
@pytest.mark.parametrize(
    "change",
    [
        lambda folder: (folder / "c00/0.png").write_bytes(encoded(noise(99))),
        lambda folder: (folder / "c00/new.png").write_bytes(encoded(noise(99))),
        lambda folder: (folder / "c00/0.png").unlink(),
        lambda folder: (folder / "c00/0.png").rename(folder / "c01/moved.png"),
    ],
)
def test_changed_files_are_noticed(source, by_name, change):
    before = catalog.add("own", source, Recipe(size=16, note="mine")) if by_name else catalog.open_dataset(str(source))
    wanted = "own" if by_name else str(source)
    assert catalog.open_dataset(wanted).manifest == before.manifest
    change(source)
    after = catalog.open_dataset(wanted).info
    assert after.identity.pixels != before.info.identity.pixels
    assert (after.identity.image_size, after.note) == (before.info.identity.image_size, before.info.note)


def test_the_stored_copy_serves_when_its_source_is_gone(source):
    before = catalog.add("own", source, Recipe()).manifest
    shutil.rmtree(source)
    assert catalog.open_dataset("own").manifest == before
    write_files(source, {"README.md": "The images have moved."})
    assert catalog.open_dataset("own").manifest == before


def test_the_store_is_no_part_of_a_source_that_holds_it(source, monkeypatch, cli):
    monkeypatch.setenv("FSBENCH_HOME", str(source / "cache"))
    assert cli("data show", source).out == cli("data show", source).out


def test_a_failed_or_killed_preparation_keeps_the_earlier_copy_and_leaves_nothing(source):
    before = added(FILES)
    with pytest.raises(UsageError):
        added(FILES | {"c00/bad.png": b""})
    code = "import os, fsbench.cli, fsbench.data.store as s; s.publish = lambda *_: os._exit(9); fsbench.cli.main()"
    for name in ("own", "new"):
        # The pipes close only when the workers have gone too.
        command = [sys.executable, "-c", code, "data", "add", name, source]
        assert subprocess.run(command, check=False, capture_output=True, timeout=60).returncode == 9
    after = catalog.open_dataset("own")
    assert (after.manifest, catalog.added_names()) == (before.manifest, ["own", "tiny"])
    assert np.array_equal(after.images(np.arange(48)), before.images(np.arange(48)))
    assert len(list(added(FILES).folder.glob("copy-*"))) == 1


def test_a_damaged_or_newer_store_is_named(tiny):
    pixels, manifest = tiny.folder / tiny.manifest.copy_folder / store.PIXELS, tiny.folder / store.MANIFEST
    pixels.unlink()
    pixels.write_bytes(b"\x93NUMPY")
    with pytest.raises(UsageError, match="damaged"):
        catalog.open_dataset("tiny")
    manifest.write_text(json.dumps({"format_version": 2}))
    with pytest.raises(UsageError, match="Upgrade"):
        catalog.open_dataset("tiny")


@pytest.mark.parametrize("name", ["../up", "a/b", "", "glyphs", ".hidden"])
def test_a_name_that_is_no_plain_word_is_refused(name, source):
    with pytest.raises(UsageError, match="cannot name"):
        catalog.add(name, source, Recipe())


def test_add_list_and_show(cli, source):
    assert (
        "test      5 classes       20 images, 4 to 4 a class" in cli("data add own --size 32 --note [b]x", source).out
    )
    listing = cli("data list").out
    assert all(part in listing for part in ("own: 48 images at 32x32", "; [b]x", "cub: not prepared", "synthetic"))
    assert "      4  c11" in cli("data show own --classes --out sheet.png").out
    data = catalog.open_dataset("own")
    first = Image.fromarray(data.images(np.array(next(iter(data.members("train").values()))))[0])
    assert Image.open("sheet.png").crop((4, 44, 88, 128)).tobytes() == first.resize((84, 84)).tobytes()
