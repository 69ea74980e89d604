"""Which class belongs to which split: the published splits of the known data sets, and a rule for any other."""

from fsbench.data.samples import Collection, Sample
from fsbench.data.splits.known import KNOWN, arrange_known
from fsbench.data.splits.own import own_split


def arrange(name: str, samples: list[Sample]) -> Collection:
    if name in KNOWN:
        return arrange_known(name, samples)
    return Collection(name, samples, *own_split(samples))
