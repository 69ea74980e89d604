"""Intervals and tests. docs/statistics.md says what each one covers."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import stdtr, stdtrit

Values = NDArray[np.float64]

ALPHA = 0.05
RESAMPLES = 2000
ROUNDING = 1e-9  # Means of equal counts, summed in another order, differ by less.


class Estimate(NamedTuple):
    """A value, its 95% interval, and the two-sided p-value of its being zero."""

    mean: float
    low: float
    high: float
    p: float

    @property
    def half_width(self) -> float:
        return (self.high - self.low) / 2


def t_estimate(values: ArrayLike) -> Estimate:
    """The mean by Student's t. On differences, this is the paired test."""
    sample = np.asarray(values, np.float64)
    mean = float(sample.mean())
    half = float(stdtrit(len(sample) - 1, 1 - ALPHA / 2) * _standard_error(sample))
    return Estimate(mean, mean - half, mean + half, float(_p_values(sample)))


def holm(p_values: ArrayLike) -> Values:
    """P-values adjusted so that the chance of any false alarm among them is at most the level used."""
    raw = np.asarray(p_values, np.float64)
    order, adjusted = raw.argsort(kind="stable"), np.empty_like(raw)
    adjusted[order] = np.maximum.accumulate(raw[order] * np.arange(len(raw), 0, -1)).clip(max=1)
    return adjusted


def leaders(rows: Values) -> NDArray[np.bool_]:
    """rows [methods, episodes] -> which are the best, or cannot be told from it.

    The correction is over all pairs: the best is chosen after looking, so any pair might have been the one tested.
    """
    p = np.ones((len(rows), len(rows)))
    p[np.triu_indices(len(rows), 1)] = holm(np.concatenate([_p_values(r - rows[i + 1 :]) for i, r in enumerate(rows)]))
    best = rows.mean(1).argmax()
    tied: NDArray[np.bool_] = np.minimum(p[best], p[:, best]) >= ALPHA
    return tied


def range_estimate(rows: Values, minus: Values | None = None) -> Estimate:
    """The range of the means of rows [ks, episodes], less that of `minus`, by a bootstrap over the episodes."""
    parts, count = [rows] if minus is None else [rows, minus], rows.shape[1]
    stacked = np.concatenate(parts)
    bits = np.random.PCG64(0)  # Raw bits are the same in every release of NumPy.
    draws = (np.bincount((bits.random_raw(count) % count).astype(np.intp), minlength=count) for _ in range(RESAMPLES))
    means = np.stack([stacked.mean(1), *(stacked @ times / count for times in draws)])
    ranges = np.ptp(means[:, : len(rows)], axis=1) - (0 if minus is None else np.ptp(means[:, len(rows) :], axis=1))
    found, resampled = ranges[0].round(9), ranges[1:].round(9)
    low, high = np.quantile(resampled, [ALPHA / 2, 1 - ALPHA / 2])
    p = min(1, 2 * min((resampled <= 0).mean(), (resampled >= 0).mean()))
    return Estimate(float(found), float(low), float(high), float(p))


def prediction_margin(values: Sequence[float], risk: float) -> float:
    """How far one more value falls below the mean of these, with probability `risk`."""
    return float(stdtrit(len(values) - 1, 1 - risk) * np.std(values, ddof=1) * np.sqrt(1 + 1 / len(values)))


def mean_margin(values: Values, risk: float) -> float:
    """How far the mean of as many other values falls below the mean of these, with probability `risk`."""
    return float(stdtrit(len(values) - 1, 1 - risk) * np.sqrt(2) * _standard_error(values))


def _standard_error(samples: Values) -> Values:
    error: Values = samples.std(-1, ddof=1) / np.sqrt(samples.shape[-1])
    return error


def _p_values(samples: Values) -> Values:
    size = np.abs(samples.mean(-1))
    t = size / np.maximum(_standard_error(samples), ROUNDING**2)
    return np.where(size < ROUNDING, 1.0, 2 * stdtr(samples.shape[-1] - 1, -t))
