"""The known data sets: their editions, their published splits, and how other layouts spell their classes.

The CSV files beside this one hold the splits of Li et al. (2019) for CUB, Dogs and Cars, of Ravi and Larochelle (2017)
for miniImageNet, and of Bertinetto et al. (2019) for CIFAR-FS. The class sizes are counted from DN4's file lists.
"""

import csv
import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fsbench.data.identity import Split
from fsbench.data.samples import Collection, Sample
from fsbench.data.splits.own import given_split, own_split
from fsbench.errors import UsageError, some


@dataclass(frozen=True)
class Edition:
    table: str
    credit: str
    name: str | None = None
    file_pattern: str = ""
    """Tells its file names from another edition's."""

    def rows(self) -> list[dict[str, Any]]:
        with Path(__file__).with_name(f"{self.table}.csv").open(encoding="utf-8", newline="") as file:
            return list(csv.DictReader(file))

    def sizes(self) -> Counter[str]:
        return Counter({row["class"]: int(row["images"]) for row in self.rows()})


KNOWN = {
    "mini-imagenet": [Edition("mini-imagenet", "Ravi and Larochelle's")],
    "cub": [
        Edition("cub-2010", "DN4's", "2010", r"_\d{4}_\d{7,}\.\w+$"),
        Edition("cub-2011", "DN4's", "2011", r"_\d{4}_\d{1,6}\.\w+$"),
    ],
    "dogs": [Edition("dogs", "DN4's")],
    "cars": [Edition("cars", "DN4's")],
    "cifar-fs": [Edition("cifar-fs", "Bertinetto et al.'s")],
}
OWN_NAME = "or add it under a name of your own"


def class_key(label: str) -> str:
    """Equal for two spellings of one class: its WordNet id, or else its letters and digits."""
    wordnet = re.match(r"n\d{8}(?!\d)", label)
    return wordnet[0] if wordnet else re.sub(r"[\W_]+", "", label.casefold()) or label


def arrange_known(name: str, samples: list[Sample]) -> Collection:
    """Give the classes their published names, check that all are there, and split them."""
    samples = _with_published_names(name, samples)
    edition = _edition(name, samples)
    published: dict[str, Split] = {row["class"]: row["split"] for row in edition.rows()}
    given = given_split(samples)
    splits, rule = (
        own_split(samples) if len(set(given.values())) > 1 and given != published else (published, edition.credit)
    )
    if splits != published:
        rule = f"not the published one, but {rule}"
    shortfall = _shortfall(name, edition.sizes(), Counter(sample.label for sample in samples))
    return Collection(name, samples, splits, rule, edition.name, shortfall)


def _with_published_names(name: str, samples: list[Sample]) -> list[Sample]:
    rows = KNOWN[name][0].rows()
    # CUB's names may lack their numbers, and DN4's lists give Cars' numbers alone.
    spellings = {
        class_key(spelling): row["class"]
        for row in rows
        for spelling in (row["class"], re.sub(r"^\d{3}\.", "", row["class"]), row.get("id", row["class"]))
    }
    names = {label: spellings.get(class_key(label)) for label in {sample.label for sample in samples}}
    if strangers := sorted(label for label, published in names.items() if not published):
        raise UsageError(f"These are not classes of {name}: {some(strangers)}. Check the path, {OWN_NAME}.")
    if missing := [row["class"] for row in rows if row["class"] not in names.values()]:
        raise UsageError(
            f"This copy of {name} is incomplete: it lacks {len(missing)} of the {len(rows)} classes: "
            f"{some(missing, 10)}. Complete it, {OWN_NAME}."
        )
    return [sample._replace(label=str(names[sample.label])) for sample in samples]


def _edition(name: str, samples: list[Sample]) -> Edition:
    for edition in KNOWN[name]:
        if 2 * sum(bool(re.search(edition.file_pattern, sample.name)) for sample in samples) > len(samples):
            return edition
    for edition in KNOWN[name]:
        if edition.sizes().total() == len(samples):
            return edition
    sizes = " and ".join(f"{edition.sizes().total():,} in {edition.name}" for edition in KNOWN[name])
    raise UsageError(
        f"Cannot tell which edition of {name} this is: the files are renamed, and there are {len(samples):,} "
        f"images, against {sizes}. Use a whole copy, {OWN_NAME}."
    )


def _shortfall(name: str, expected: Counter[str], found: Counter[str]) -> str | None:
    """The images that are missing, in words. More than the data set has is an error."""

    def by_class(gaps: Counter[str]) -> str:
        return some([f"{gap:,} in {label}" for label, gap in gaps.most_common()])

    if found.total() > expected.total():
        raise UsageError(
            f"This copy has more images than {name}: {by_class(found - expected)}. Remove them, {OWN_NAME}."
        )
    if missing := expected - found:
        surplus = f", and there are too many elsewhere ({by_class(found - expected)})" if found - expected else ""
        return f"{missing.total():,} of {expected.total():,} images are missing ({by_class(missing)}){surplus}"
    return None
