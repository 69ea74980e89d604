from pathlib import Path

from fsbench.data.audit import Seen, audit_across, audit_within
from fsbench.records.schema import Record
from tests.data import copies
from tests.helpers import added, class_files, encoded, noise, quick_run

SETTINGS = {"val.shots": 1, "val.queries": 3}


def files(prefix="c", seed=0):
    """Classes 0 to 5 train, 6 to 11 validate, and 12 to 17 test."""
    return {
        f"{('train', 'val', 'test')[c // 6]}/{prefix}{c}/{i}.png": encoded(noise([seed, c, i]))
        for c in range(18)
        for i in range(4)
    }


def test_clean_data_has_no_findings(cli):
    added(class_files())
    assert cli("data audit own").out == "Found no shared classes.\nFound no shared images.\n"


def test_what_cannot_be_compared_is_not_called_clean(cli):
    added(files(prefix=""), "small")
    added({name.replace("train", "test"): content for name, content in files(prefix="").items()}, "large", size=20)
    shown = cli("data audit small large").out
    assert all(part in shown for part in ("different sizes", "do not name their classes alike"))
    assert not any(part in shown for part in ("Found no", "include"))


def test_leaks_within_a_data_set_are_found_by_pixels_and_names():
    own = files()
    own["test/c12/leak.bmp"] = encoded(noise([0, 0, 0]), "BMP")
    own["test/c13/again.png"] = own["test/c13/0.png"]
    own["test/C_1/0.png"] = encoded(noise(99))
    assert [(finding.kind, finding.items) for finding in audit_within(added(own))] == [
        ("shared-classes", ["C_1"]),
        ("shared-images", ["train/c0/0.png (train) = test/c12/leak.bmp (test)"]),
        ("repeated-images", ["test/c13/0.png = test/c13/again.png"]),
    ]


def test_three_dogs_test_breeds_are_mini_imagenet_training_classes():
    mini, dogs = (added(copies.class_folders(copies.items(name)), name) for name in ("mini-imagenet", "dogs"))
    findings = audit_across(Seen.of(mini), dogs)
    assert [name[:9] for name in findings[0].items] == ["n02089867", "n02105505", "n02108089"]
    assert not any(finding.kind.startswith("unchecked") for finding in findings)


def test_a_transfers_findings_reach_its_record_and_table(cli):
    added(files(), "first")
    added(files("d", seed=1) | {"test/d12/leak.png": files()["train/c3/1.png"]}, "second")
    quick_run("dn4", "first", SETTINGS, shots=1, test_on="second")
    findings = Record.read(next(Path("runs/records").iterdir())).cell.findings
    assert [(finding.kind, finding.items) for finding in findings] == [
        ("shared-images", ["train/c3/1.png = test/d12/leak.png"]),
        ("unchecked-classes", []),
    ]
    weights = next(Path("runs/weights").iterdir())
    for shown in (
        cli("run --dataset second --shots 1 --set test.queries=3 --set test.episodes=2 --weights", weights).out,
        cli("data audit second first").out,
    ):
        assert all(finding.summary in shown for finding in findings)


def test_old_weights_remember_their_classes_after_the_split_changes():
    added(files())
    weights = quick_run("dn4", "own", SETTINGS, shots=1).weights.item()
    added({name.replace("train/c0/", "test/c0/"): content for name, content in files().items()})
    findings = quick_run((), "own", shots=1, weights=weights).findings.item()
    assert "training classes of own include 1 of the test classes of own: c0" in findings
    assert "is not here" in findings
