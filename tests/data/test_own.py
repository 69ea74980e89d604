"""A user's own classes, in folders or in CSV lists."""

from collections import Counter
from io import BytesIO

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyarrow import Table
from pyarrow.parquet import write_table

from fsbench import UsageError
from fsbench.data.splits.own import seeded_split
from tests.helpers import added, class_files, encoded, noise, splits_of, under

LABELS = {"007": "train", "7": "train", "NA": "val", "None": "val", "Pájaro, 鳥": "test", "1e3": "test"}
IMAGES = {f"images/{number} {i}.png": encoded(noise([number, i])) for number in range(6) for i in range(2)}


def lists(header="filename,label\n", row='{file},"{label}"\n', encoding="utf-8"):
    texts = dict.fromkeys(LABELS.values(), header)
    for number, (label, split) in enumerate(LABELS.items()):
        texts[split] += "".join(row.format(file=f"{number} {i}.png", label=label) for i in range(2))
    return IMAGES | {f"{split}.csv": text.encode(encoding, "replace") for split, text in texts.items()}


def in_splits(**ranges):
    files = class_files(classes=20).items()
    return {f"{split}/{name}": content for split, r in ranges.items() for name, content in files if int(name[1:3]) in r}


@pytest.mark.parametrize(
    "saved",
    [
        {"encoding": "utf-8-sig"},
        {"header": "filename,label\r\n", "row": '{file},"{label}"\r\n'},
        {"header": "filename,label\r", "row": '{file},"{label}"\r'},
        {"header": "filename;label\n", "row": "{file};{label}\n"},
        {"header": "sep=;\nfilename;label;\n", "row": "{file};{label};\n;;\n"},
        {"header": "filename\tlabel\n", "row": "{file}\t{label}\n"},
        {"header": '\nMy birds,\n\n"File Name", LABEL \n', "row": ' {file} , "{label}"\n\n,\n'},
        {"header": ",label,filename,remark\n", "row": '1,"{label}",{file},fine\n'},
        {"row": 'images\\{file},"{label}"\n'},
        {"row": '{file},"{label}"\n{file},"{label}"\n'},
    ],
)
def test_a_list_as_a_spreadsheet_saves_it_gives_the_same_data(saved):
    data = added(lists(**saved))
    assert splits_of(data) == LABELS
    assert data.info == added(lists()).info


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (lists(encoding="cp1252"), "test.csv is not UTF-8"),
        (lists(encoding="utf-16"), "not UTF-8"),
        (lists(header=""), "no header with the columns filename and label"),
        (lists(row="{file},{label}\n"), "test.csv, line 2 has more cells"),
        (lists(row="{file},\n"), "train.csv, line 2 lacks"),
        (lists() | {"test.csv": "filename,label\n4 0.png,007"}, r"two splits: '007' \(test and train\)"),
        (lists() | {"test.csv": "filename,label\n0 0.png,new"}, "listed as '007' in train and as 'new' in test"),
        (lists() | {"test.csv": "filename,label\n"}, "test.csv lists no images"),
        (under("a", lists()) | under("b", lists()), "several train.csv"),
        (in_splits(train=range(11), test=range(10, 20)), r"two splits: 'c10' \(test and train\)"),
        (in_splits(train=range(10), val=range(10, 20)), "no test classes"),
        (in_splits(train=range(10), novel=range(10, 20)), "Beside the split folders lie others: novel"),
        (in_splits(birds=range(10), fish=range(10, 20)), "Cannot tell whether the classes are birds, fish"),
        (class_files() | {"preview.png": b""}, "no class's folder: preview.png"),
        (in_splits(train=range(12), test=range(9, 14)), "two splits: 'c09'"),
        (in_splits(train=range(20), test=range(15, 20)), "two splits: 'c15'"),
        (in_splits(train=range(20)) | under("val", IMAGES) | under("test", IMAGES), "two splits: 'images'"),
        (in_splits(a=range(10), b=range(10, 20)) | {"a/cover.png": b""}, "Cannot tell whether the classes"),
        (lists() | {"train.csv": 'filename,label\n0 0.png,"a\n0 1.png,a\n'}, "Close its quote"),
        (lists(row='/data/{file},"{label}"\n'), "relative to images/"),
        (IMAGES, "no class's folder"),
        ({"notes.txt": ""}, "no images"),
    ],
)
def test_what_is_ambiguous_or_leaks_is_named(files, message):
    with pytest.raises(UsageError, match=message):
        added(files)


def test_lists_may_lie_in_a_folder_of_their_own_and_hold_no_break_spaces():
    files = {f"splits/{name}" if name.endswith("csv") else name: content for name, content in lists().items()}
    files["splits/test.csv"] = files["splits/test.csv"].replace(b", ", ",\N{NO-BREAK SPACE}".encode(), 1)
    assert added(files).info == added(lists()).info


@pytest.mark.parametrize("pattern", ["{}/part-0.parquet", "birds_{}.parquet", "{}-00000-of-00001-1f2e.parquet"])
def test_parquet_files_of_distinct_classes_are_the_split(pattern, capsys):
    files = {}
    for split in set(LABELS.values()):
        rows = [{"image": encoded(noise(len(label))), "label": label} for label in LABELS if LABELS[label] == split]
        write_table(Table.from_pylist(rows), buffer := BytesIO())
        files[pattern.format(split)] = buffer.getvalue()
    assert splits_of(added(files)) == LABELS
    assert "Left out" not in capsys.readouterr().err


def test_images_that_no_list_names_are_reported(capsys):
    assert added(lists() | {"images/extra.png": b""}).info.images == 12
    assert "does not list: images/extra.png" in capsys.readouterr().err


def test_split_folders_of_distinct_classes_are_the_split():
    data = added(in_splits(Train=range(10), validation=range(10, 14), test=range(14, 20)))
    assert list(splits_of(data).values()) == ["train"] * 10 + ["val"] * 4 + ["test"] * 6


def test_missing_validation_classes_come_from_training():
    data = added(in_splits(train=range(14), test=range(14, 20)))
    assert list(data.members("test")) == [f"c{c}" for c in range(14, 20)]
    assert len(data.members("val")) == 5
    assert "5 training classes held out" in data.info.split_rule


def test_split_folders_of_the_same_classes_are_merged():
    files = class_files()
    halves = {("test/" if name.endswith("0.png") else "train/") + name: content for name, content in files.items()}
    assert added(halves).info == added(files).info


def test_a_class_may_be_called_train_or_have_subfolders():
    files = {name.replace("c00/", "train/").replace("c01/", "c01/more/"): data for name, data in class_files().items()}
    assert {entry.name: entry.size for entry in added(files).classes}.items() >= {"train": 3, "c01": 3}.items()


def test_the_seeded_rule_is_printed_stored_and_the_same_in_every_release(capsys):
    data = added(class_files(classes=20))
    assert data.info.split_rule == "seed 0: 10 / 5 / 5 classes by a hash of their names"
    assert data.info.split_rule in capsys.readouterr().err
    assert list(data.members("test")) == ["c01", "c04", "c05", "c08", "c17"]


@given(st.integers(6, 400))
def test_the_seeded_rule_leaves_enough_classes_in_each_split(count):
    labels = [str(number) for number in range(count)]
    splits, _ = seeded_split(labels)
    sizes = Counter(splits.values())
    assert splits == seeded_split(reversed(labels))[0]
    assert (sizes.total(), len(sizes)) == (count, 3)
    assert min(sizes.values()) >= (5 if count >= 15 else 2)
    assert sizes["test"] >= 5 or count < 9
