"""Find what a test shares with training: classes by their names, and images by their decoded pixels."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import combinations
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fsbench.data.identity import SPLIT_WORDS, SPLITS, Split
from fsbench.data.splits.known import class_key
from fsbench.data.store import Dataset
from fsbench.errors import some
from fsbench.storage import Model


class Finding(Model):
    """Something that a test shares with training, or that could not be checked."""

    kind: str
    summary: str
    items: list[str]


class Seen(NamedTuple):
    """What a model met in training and validation."""

    name: str
    classes: dict[str, Split]
    data: Dataset | None
    """None where only a checkpoint remembers the classes."""

    @classmethod
    def of(cls, data: Dataset) -> Seen:
        return cls(data.name, {entry.name: entry.split for entry in data.classes if entry.split != "test"}, data)


def audit_within(data: Dataset, repeats_in: Iterable[Split] = SPLITS) -> list[Finding]:
    """Classes and images that two splits share, and images that one split holds twice."""
    findings = [
        finding
        for first, second in combinations(SPLITS, 2)
        for finding in _shared_classes(data.name, first, data.members(first), data, second)
    ]
    places = _repeated_images(data)
    crossing: dict[bytes, list[str]] = defaultdict(list)
    for first, second in combinations(SPLITS, 2):
        for pixels in places[first].keys() & places[second].keys():
            crossing[pixels] += [f"{name} ({split})" for split in (first, second) for name in places[split][pixels]]
    if crossing:
        summary = f"{data.name} has {_count(len(crossing), 'image')} in more than one split."
        findings.append(Finding(kind="shared-images", summary=summary, items=_groups(crossing.values())))
    return findings + [finding for split in repeats_in for finding in _repeats(data.name, split, places[split])]


def audit_across(seen: Seen, tested: Dataset, split: Split = "test") -> list[Finding]:
    """What one data set's training and validation splits share with another's tested split."""
    findings: list[Finding] = []
    keys = {class_key(name) for name in seen.classes}
    if seen.name != tested.name:  # Class 5 of one data set is not class 5 of another.
        keys = {key for key in keys if not key.isdecimal()}
    same_size = seen.data and seen.data.image_size == tested.image_size
    for source in SPLITS[:2]:
        classes = [name for name, where in seen.classes.items() if where == source and class_key(name) in keys]
        findings += _shared_classes(seen.name, source, classes, tested, split)
        if seen.data:
            findings += _shared_images(seen.data, source, tested, split)
    theirs = {class_key(entry.name) for entry in tested.classes}
    if seen.classes and not keys & theirs and not (keys and all(re.fullmatch(r"n\d{8}", k) for k in keys | theirs)):
        summary = f"{seen.name} and {tested.name} do not name their classes alike, so shared classes cannot be found."
        findings.append(Finding(kind="unchecked-classes", summary=summary, items=[]))
    if not same_size:
        reason = f"{seen.name} and {tested.name} are prepared at different sizes"
        reason = reason if seen.data else f"The copy of {seen.name} that trained this model is not here"
        findings.append(
            Finding(kind="unchecked-images", summary=f"{reason}, so shared images cannot be found.", items=[])
        )
    return findings


def audit_test(seen: Seen | None, tested: Dataset, split: Split) -> list[Finding]:
    """All that bears on one test. `seen` is None for weights of unknown origin."""
    if seen is None or (seen.data and seen.data.info.identity == tested.info.identity):
        return audit_within(tested, repeats_in=[split])
    return [*audit_across(seen, tested, split), *_repeats(tested.name, split, _repeated_images(tested)[split])]


def _shared_classes(
    name: str, source: Split, classes: Iterable[str], tested: Dataset, split: Split
) -> Iterator[Finding]:
    keys = set(map(class_key, classes))
    if shared := [label for label in tested.members(split) if class_key(label) in keys]:
        summary = (
            f"The {SPLIT_WORDS[source]} classes of {name} include {len(shared)} of the {SPLIT_WORDS[split]} classes "
            f"of {tested.name}: {some(shared)}."
        )
        yield Finding(kind="shared-classes", summary=summary, items=shared)


def _shared_images(data: Dataset, source: Split, tested: Dataset, split: Split) -> Iterator[Finding]:
    common = np.intersect1d(data.hashes[_numbers(data, source)], tested.hashes[_numbers(tested, split)])
    if len(common):
        ours, theirs = _names_by_pixels(data, source, common), _names_by_pixels(tested, split, common)
        summary = (
            f"The {SPLIT_WORDS[source]} images of {data.name} include {len(common):,} of the {SPLIT_WORDS[split]} "
            f"images of {tested.name}."
        )
        yield Finding(kind="shared-images", summary=summary, items=_groups(ours[key] + theirs[key] for key in ours))


def _repeats(name: str, split: Split, repeated: dict[bytes, list[str]]) -> Iterator[Finding]:
    if groups := [names for names in repeated.values() if len(names) > 1]:
        summary = f"The {SPLIT_WORDS[split]} split of {name} holds {_count(len(groups), 'image')} more than once."
        yield Finding(kind="repeated-images", summary=summary, items=_groups(groups))


def _repeated_images(data: Dataset) -> dict[Split, dict[bytes, list[str]]]:
    """Each split's share of the images that the data set holds more than once."""
    hashes, counts = np.unique(data.hashes, return_counts=True)
    return {split: _names_by_pixels(data, split, hashes[counts > 1]) for split in SPLITS}


def _names_by_pixels(data: Dataset, split: Split, wanted: NDArray[np.bytes_]) -> dict[bytes, list[str]]:
    numbers, names = _numbers(data, split), defaultdict(list)
    for number in numbers[np.isin(data.hashes[numbers], wanted)]:
        names[data.hashes[number]].append(str(data.file_names[number]))
    return names


def _numbers(data: Dataset, split: Split) -> NDArray[np.int64]:
    return np.flatnonzero(np.repeat([c.split == split for c in data.classes], [c.size for c in data.classes]))


def _groups(groups: Iterable[list[str]]) -> list[str]:
    return sorted(" = ".join(dict.fromkeys(names)) for names in groups)


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"
