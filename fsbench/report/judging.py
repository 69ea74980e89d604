"""How much a lead over some rivals shows, for the training runs that there are."""

import math
from collections.abc import Callable, Mapping, Sequence
from statistics import fmean
from typing import NamedTuple

import numpy as np

from fsbench.records.statistics import ALPHA, Estimate, Values, t_estimate

SEEDS_FOR_A_VERDICT = 3

Runs = Mapping[int, Values]


class Published(NamedTuple):
    lead: float
    ci95: float


class Evidence(NamedTuple):
    seeds: int
    closest: int
    """The place of the rival over which the lead is least."""
    lead: Estimate
    """Over that rival. The interval spans all those that had to agree."""
    position: str

    def direction(self, published: Published | None) -> str:
        """The claim is a lead, except where the paper itself shows a loss."""
        if self.seeds < SEEDS_FOR_A_VERDICT:
            return f"one run: {self.position}"
        if self.position == "unclear":
            return self.position
        if published and published.lead < 0:
            return "supported (behind)" if self.position == "behind" else "contradicted (ahead)"
        return "supported" if self.position == "ahead" else "contradicted"

    def size(self, published: Published) -> str:
        gap = self.lead.mean - published.lead
        reach = self.lead.high - self.lead.mean if gap < 0 else self.lead.mean - self.lead.low
        word = "consistent" if abs(gap) <= math.hypot(reach, published.ci95) else "lower" if gap < 0 else "higher"
        return word if self.seeds >= SEEDS_FOR_A_VERDICT else f"one run: {word}"


def weigh(subject: Runs, rivals: Sequence[Runs], lead: Callable[[Values, Values], Estimate]) -> Evidence:
    """Ahead means ahead of every rival, which needs no correction. Behind means behind any, which does."""
    everyone = [subject, *rivals]
    shared = sorted(set(subject).intersection(*rivals))
    count = len(shared) or min(map(len, everyone))  # Methods that share no seed are paired in order.
    own, *others = (np.stack([runs[seed] for seed in shared or sorted(runs)[:count]]) for runs in everyone)
    leads = [list(map(lead, own, other, strict=True)) for other in others]
    if count >= SEEDS_FOR_A_VERDICT:
        # Every seed meets the same episodes, so the seeds' interval cannot see a lucky draw of those.
        leads = [
            [t_estimate([run.mean for run in runs]), lead(own.mean(0), other.mean(0))]
            for runs, other in zip(leads, others, strict=True)
        ]
    position = "unclear"
    if all(run.mean > 0 and run.p < ALPHA for runs in leads for run in runs):
        position = "ahead"
    elif any(all(run.mean < 0 and run.p < ALPHA / len(rivals) for run in runs) for runs in leads):
        position = "behind"
    closest = min(range(len(rivals)), key=lambda place: fmean(run.mean for run in leads[place]))
    means, lows, highs, ps = zip(*leads[closest], strict=True)
    return Evidence(count, closest, Estimate(fmean(means), min(lows), max(highs), max(ps)), position)
