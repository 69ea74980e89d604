import os
import tarfile
import unicodedata
from pathlib import Path

import pytest

from fsbench import UsageError
from fsbench.data import catalog, sources
from fsbench.data.prepare import Recipe
from tests.helpers import added, class_files, under, write_archive, write_files

FILES = class_files()


@pytest.mark.parametrize("suffix", ["", ".tar", ".tar.gz", ".tar.bz2", ".tar.xz", ".zip"])
def test_a_folder_and_its_archives_agree_despite_system_files(suffix, capsys):
    litter = ["c00/._0.png", "c00/.DS_Store", "c01/Thumbs.db", "__MACOSX/c00/0.png", "c02/.ipynb_checkpoints/0.png"]
    assert added(under("./birds", FILES | dict.fromkeys(litter, b"litter")), suffix=suffix).info == added(FILES).info
    assert "Left out" not in capsys.readouterr().err


@pytest.mark.parametrize("suffix", ["", ".tar", ".zip"])
def test_names_as_macos_writes_them_give_the_same_classes(suffix):
    files = {name.replace("c0", "Pájaro 鳥 "): content for name, content in FILES.items()}
    data = added({unicodedata.normalize("NFD", name): content for name, content in files.items()}, suffix=suffix)
    assert data.classes[0].name == "Pájaro 鳥 0"
    assert data.info == added(files).info


def test_a_file_that_is_not_named_as_an_image_is_reported(capsys):
    added(FILES | dict.fromkeys(["c03/photo", "whole class/photo"], FILES["c00/0.png"]))
    assert "not named as images, such as c03/photo, in c03, whole class" in capsys.readouterr().err


@pytest.mark.parametrize("suffix", [".tar", ".zip"])
@pytest.mark.parametrize("name", ["../../escaped.png", "c00/../../escaped.png", "{folder}/escaped.png"])
def test_a_member_cannot_land_outside(suffix, name, tmp_path):
    with pytest.raises(UsageError, match="points outside"):
        added(FILES | {name.format(folder=tmp_path): b"x"}, suffix=suffix)
    assert list(tmp_path.rglob("escaped*")) == []


@pytest.mark.parametrize(("target", "inside"), [("../c01/0.png", True), ("../../secret.png", False)])
def test_a_link_in_an_archive_reaches_only_its_members(target, inside):
    Path("secret.png").write_bytes(FILES["c00/0.png"])
    with tarfile.open(write_archive(Path("linked.tar"), FILES), "a") as archive:
        link = tarfile.TarInfo("c00/link.png")
        link.type, link.linkname = tarfile.SYMTYPE, target
        archive.addfile(link)
    if inside:
        assert catalog.add("own", Path("linked.tar"), Recipe()).classes[0].size == 4
    else:
        with pytest.raises(UsageError, match="link to no file of the archive"):
            catalog.add("own", Path("linked.tar"), Recipe())


def test_links_in_a_folder_are_followed_but_not_in_circles(tmp_path):
    write_files(tmp_path / "real", FILES)
    (linked := tmp_path / "linked").mkdir()
    for folder in (tmp_path / "real").iterdir():
        (linked / folder.name).symlink_to(folder)
    (linked / "c00/loop").symlink_to(linked)
    assert added(FILES).info == catalog.add("own", linked, Recipe(size=12)).info
    (linked / "c00/broken.png").symlink_to("nowhere")
    with pytest.raises(UsageError, match=r"c00/broken\.png"):
        catalog.add("own", linked, Recipe())
    (tmp_path / "real/c05").rename(tmp_path / "unplugged")
    with pytest.raises(UsageError, match="c05 leads nowhere"):
        catalog.open_dataset("own")


@pytest.mark.parametrize(
    ("suffix", "keep"),
    [(".tar", 1024 * 20), (".tar", 1024 * 20 + 700), (".tar.gz", -4), (".tar.xz", 9000), (".zip", 9000)],
)
def test_a_cut_off_archive_is_refused(suffix, keep):
    path = write_archive(Path(f"cut{suffix}"), FILES)
    path.write_bytes(path.read_bytes()[:keep])
    with pytest.raises(UsageError, match="whole"):
        catalog.add("own", path, Recipe())


@pytest.mark.skipif(not Path("/proc/self/io").exists(), reason="only Linux counts the bytes read")
def test_a_compressed_archive_is_read_once(tmp_path):
    def bytes_read():
        return int(Path("/proc/self/io").read_text().split()[1])

    # Members far larger than the buffer of 128 KiB that each header costs.
    path = write_archive(Path("large.tar.gz"), {f"c/{i}.png": os.urandom(1 << 21) for i in range(20)})
    before = bytes_read()
    assert len(sources.list_files(path, tmp_path)) == 20
    assert bytes_read() - before < 1.2 * path.stat().st_size
