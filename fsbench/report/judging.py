"""How much a lead over some rivals shows, for the training runs that there are."""

import math
from collections.abc import Callable, Mapping, Sequence
from statistics import fmean
from typing import NamedTuple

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
    """Over that rival. The interval is over the seeds if there are enough, or else spans each run's over episodes."""
    position: str

    def direction(self, published: Published | None) -> str:
        """The claim is a lead, except where the paper itself shows a loss."""
        if self.seeds < SEEDS_FOR_A_VERDICT:
            return f"one run: {self.position}"
        claimed = "behind" if published and published.lead < 0 else "ahead"
        return {"unclear": "unclear", claimed: "supported"}.get(self.position, "contradicted")

    def size(self, published: Published) -> str:
        gap = self.lead.mean - published.lead
        reach = self.lead.high - self.lead.mean if gap < 0 else self.lead.mean - self.lead.low
        word = "consistent" if abs(gap) <= math.hypot(reach, published.ci95) else "lower" if gap < 0 else "higher"
        return word if self.seeds >= SEEDS_FOR_A_VERDICT else f"one run: {word}"


def weigh(subject: Runs, rivals: Sequence[Runs], lead: Callable[[Values, Values], Estimate]) -> Evidence:
    """Ahead means ahead of every rival, which needs no correction. Behind means behind any, which does."""
    seeds = sorted(set(subject).intersection(*rivals))
    pairs = [
        [(subject[s], rival[s]) for s in seeds] or [(subject[min(subject)], rival[min(rival)])] for rival in rivals
    ]
    leads = [[lead(*pair) for pair in runs] for runs in pairs]
    if len(seeds) >= SEEDS_FOR_A_VERDICT:
        leads = [[t_estimate([run.mean for run in runs])] for runs in leads]
    position = "unclear"
    if all(run.mean > 0 and run.p < ALPHA for runs in leads for run in runs):
        position = "ahead"
    elif any(all(run.mean < 0 and run.p < ALPHA / len(rivals) for run in runs) for runs in leads):
        position = "behind"
    closest = min(range(len(rivals)), key=lambda place: fmean(run.mean for run in leads[place]))
    means, lows, highs, ps = zip(*leads[closest], strict=True)
    return Evidence(max(len(seeds), 1), closest, Estimate(fmean(means), min(lows), max(highs), max(ps)), position)
