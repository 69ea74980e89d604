"""The split of a user's own classes: the one that their files give, or else a seeded one."""

from collections.abc import Iterable

from fsbench.data.identity import Split
from fsbench.data.samples import Sample
from fsbench.errors import UsageError, some
from fsbench.storage import digest

SEED = 0
TEST_SHARE, VAL_SHARE = 0.2, 0.16
USUAL_WAY, LEAST_WAY = 5, 2


def own_split(samples: list[Sample]) -> tuple[dict[str, Split], str]:
    """Each class's split, and the rule in words."""
    given = given_split(samples)
    if not given:
        return seeded_split({sample.label for sample in samples})
    training = [label for label, split in given.items() if split == "train"]
    if "val" in given.values() or len(training) < 2 * LEAST_WAY:
        return given, "as the files give it"
    held = _shuffled(training)[: _share(len(training), VAL_SHARE, keep=len(training) // 2)]
    rule = f"as the files give it, with {len(held)} training classes held out for validation by seed {SEED}"
    return given | dict.fromkeys(held, "val"), rule


def given_split(samples: list[Sample]) -> dict[str, Split]:
    """The split that the samples carry. Empty if they have none, or only training or only validation classes."""
    given: dict[str, Split] = {}
    shared = set()
    for sample in samples:
        if sample.split and given.setdefault(sample.label, sample.split) != sample.split:
            shared.add(f"'{sample.label}' ({' and '.join(sorted([given[sample.label], sample.split]))})")
    if shared:
        raise UsageError(f"These classes are in two splits: {some(sorted(shared))}. Keep each class in one split.")
    if set(given.values()) in (set(), {"train"}, {"val"}):
        return {}
    if "test" not in given.values():
        raise UsageError("There are validation classes, but no test classes. Add a test split, or rename val to test.")
    return given


def seeded_split(labels: Iterable[str]) -> tuple[dict[str, Split], str]:
    order = _shuffled(labels)
    if len(order) < 3 * LEAST_WAY:
        return dict.fromkeys(order, "test"), "too few classes to train on, so all are test classes"
    tests = _share(len(order), TEST_SHARE, keep=2 * LEAST_WAY)
    vals = _share(len(order), VAL_SHARE, keep=(len(order) - tests + 1) // 2 + tests)
    splits: dict[str, Split] = dict.fromkeys(order, "train")
    splits |= dict.fromkeys(order[:tests], "test")
    splits |= dict.fromkeys(order[tests : tests + vals], "val")
    return splits, f"seed {SEED}: {len(order) - tests - vals} / {vals} / {tests} classes by a hash of their names"


def _share(count: int, share: float, keep: int) -> int:
    """That share of the classes: enough for 5-way episodes, where `keep` others are left."""
    return min(max(round(share * count), USUAL_WAY), count - keep)


def _shuffled(labels: Iterable[str]) -> list[str]:
    return sorted(labels, key=lambda label: digest(SEED, label))
