from collections import Counter

import numpy as np
import pytest

from fsbench import UsageError
from fsbench.data import catalog
from fsbench.data.episodes import Episodes, EpisodeSpec
from fsbench.data.identity import SPLITS
from fsbench.data.prepare import Recipe
from fsbench.data.splits.known import KNOWN, Edition
from tests.data import copies
from tests.helpers import added, splits_of, under

LAYOUTS = [
    *((name, layout) for name in KNOWN for layout in (copies.split_folders, copies.csv_lists)),
    ("cub", copies.cub_2011),
    ("dogs", copies.translated_breeds),
    *(("cars", layout) for layout in (copies.cars_original, copies.cars_devkit, copies.halves, copies.numbered_lists)),
    ("cars", copies.parquet),
    ("mini-imagenet", copies.parquet),
    ("mini-imagenet", copies.mini_pickles),
    ("cifar-fs", copies.cifar_pickles),
    ("cifar-fs", copies.halves),
]


def expect_two_a_class(monkeypatch, edition):
    sizes, small = Edition.sizes, Counter(dict.fromkeys(edition.sizes(), 2))
    monkeypatch.setattr(Edition, "sizes", lambda self: small if self is edition else sizes(self))


def first_episodes(data):
    return data.images(Episodes(data, EpisodeSpec(split="test", way=5, shot=1, queries=1, count=5, seed=0)).drawn)


@pytest.mark.parametrize(("name", "layout"), LAYOUTS)
@pytest.mark.parametrize("suffix", ["", ".tar.gz"])
def test_every_layout_gives_the_same_identity_and_episodes(name, layout, suffix):
    items = copies.items(name)
    expected = added(copies.class_folders(items), name)
    assert splits_of(expected) == {item.label: item.split for item in items}
    found = added(under("two/deep", layout(items)), name, suffix)
    assert found.info == expected.info
    assert np.array_equal(first_episodes(found), first_episodes(expected))


@pytest.mark.parametrize(
    ("edition", "classes", "images"),
    [
        (KNOWN["mini-imagenet"][0], [64, 16, 20], [38_400, 9_600, 12_000]),
        (KNOWN["cub"][0], [130, 20, 50], [3_928, 641, 1_464]),
        (KNOWN["cub"][1], [130, 20, 50], [7_648, 1_182, 2_958]),
        (KNOWN["dogs"][0], [70, 20, 30], [11_962, 3_478, 5_140]),
        (KNOWN["cars"][0], [130, 17, 49], [10_744, 1_408, 4_033]),
        (KNOWN["cifar-fs"][0], [64, 16, 20], [38_400, 9_600, 12_000]),
    ],
)
def test_the_published_splits_have_their_sizes(edition, classes, images):
    sizes = [[int(row["images"]) for row in edition.rows() if row["split"] == split] for split in SPLITS]
    assert (list(map(len, sizes)), list(map(sum, sizes))) == (classes, images)


@pytest.mark.parametrize(
    ("name", "layout"), [("cub", copies.cub_2011), ("cars", copies.cars_original), ("cars", copies.cars_devkit)]
)
def test_crop_takes_exactly_the_box(name, layout):
    items = copies.items(name)
    by_hand = added(copies.class_folders([item._replace(image=item.image.crop(copies.BOX)) for item in items]), name)
    assert added(layout(items), name, crop=True).info.identity == by_hand.info.identity.model_copy(
        update={"crop": True}
    )


def test_cubs_boxes_serve_beside_csv_lists():
    items = copies.items("cub")
    official = copies.cub_2011(items)
    boxes = {name: content for name, content in official.items() if name.endswith(".txt")}
    assert added(copies.csv_lists(items) | boxes, "cub", crop=True).info == added(official, "cub", crop=True).info


def test_one_split_folder_with_every_class_gets_the_published_split():
    files = copies.class_folders(copies.items("cifar-fs"))
    assert added(under("test", files), "cifar-fs").info == added(files, "cifar-fs").info


def test_crop_without_boxes_is_refused():
    with pytest.raises(UsageError, match="--crop needs a box"):
        added(copies.halves(copies.items("cars")), "cars", crop=True)


def test_each_cub_edition_gets_its_own_split():
    old, new = (added(copies.class_folders(copies.items("cub", edition)), "CUB") for edition in (0, 1))
    assert (old.name, old.info.identity.edition, new.info.identity.edition) == ("cub", "2010", "2011")
    assert len(old.members("test").keys() & new.members("test").keys()) == 10


def test_a_renamed_cub_is_told_by_its_size_or_refused(monkeypatch):
    files = {
        name.replace("Image_000", ""): content for name, content in copies.class_folders(copies.items("cub")).items()
    }
    with pytest.raises(UsageError, match="which edition"):
        added(files, "cub")
    expect_two_a_class(monkeypatch, KNOWN["cub"][1])
    assert added(files, "cub").info.title == "cub (2011)"


def test_a_copys_own_split_is_kept_and_labelled():
    items = [item._replace(split="test") if item.label == "apple" else item for item in copies.items("cifar-fs")]
    data = added(copies.csv_lists(items), "cifar-fs")
    assert "apple" in data.members("test")
    assert "not the published one" in data.info.describe()


def test_missing_and_foreign_classes_are_named():
    items = copies.items("cifar-fs")
    with pytest.raises(UsageError, match="lacks 2 of the 100 classes: apple, aquarium_fish"):
        added(copies.class_folders(items[4:]), "cifar-fs")
    with pytest.raises(UsageError, match="not classes of dogs: apple"):
        added(copies.class_folders(items), "dogs")


@pytest.mark.parametrize(
    ("name", "layout", "ending"),
    [
        ("cub", copies.cub_2011, "Image_0001_7.png"),
        ("cars", copies.cars_original, "Image_0001_7.png"),
        ("cars", copies.cars_devkit, "cars_test_annos_withlabels.mat"),
        ("dogs", copies.csv_lists, "Image_0001_7.png"),
        ("cifar-fs", copies.cifar_pickles, "python/test"),
    ],
)
def test_a_file_that_the_layout_promises_is_named_when_missing(name, layout, ending):
    files = {file: content for file, content in layout(copies.items(name)).items() if not file.endswith(ending)}
    with pytest.raises(UsageError, match=f"incomplete.*{ending}"):
        added(files, name)


@pytest.mark.parametrize(
    ("name", "layout", "ending"),
    [
        ("cars", copies.cars_original, "annos.mat"),
        ("cars", copies.parquet, "train-00000-of-00001.parquet"),
        ("mini-imagenet", copies.mini_pickles, "train.pkl"),
        ("cifar-fs", copies.cifar_pickles, "train"),
    ],
)
@pytest.mark.parametrize("suffix", ["", ".tar"])
def test_a_cut_off_container_is_named(name, layout, ending, suffix):
    files = {
        file: whole[:-900] if file.endswith(ending) else whole for file, whole in layout(copies.items(name)).items()
    }
    with pytest.raises(UsageError, match=f"{ending} is damaged"):
        added(files, name, suffix)


def test_missing_images_are_reported_in_every_caption_and_extra_ones_refused(monkeypatch):
    expect_two_a_class(monkeypatch, KNOWN["cifar-fs"][0])
    files = copies.class_folders(copies.items("cifar-fs"))
    assert added(files, "cifar-fs").info.title == "cifar-fs"
    with pytest.raises(UsageError, match="more images than cifar-fs: 1 in bear"):
        added(files | {"bear/copy.png": files["apple/Image_0000_0.png"]}, "cifar-fs")
    del files["apple/Image_0000_0.png"]
    info = added(files, "cifar-fs").info
    assert info.title == "cifar-fs (incomplete)"
    assert "1 of 200 images are missing (1 in apple)" in info.describe()


def test_the_real_cub_copy_has_the_published_counts(reference):
    data = catalog.add("cub", reference / "data/cub-2010-cropped.tar", Recipe())
    assert data.info.title == "cub (2010)"
    assert [sum(map(len, data.members(split).values())) for split in SPLITS] == [3_928, 641, 1_464]
