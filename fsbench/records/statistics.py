"""Statistics over episodes."""

from collections.abc import Sequence

import numpy as np
from scipy.special import stdtrit


def mean_and_ci95(values: Sequence[float]) -> tuple[float, float]:
    """The mean, and half the width of its 95% interval by Student's t."""
    standard_error = np.std(values, ddof=1) / np.sqrt(len(values))
    return float(np.mean(values)), float(stdtrit(len(values) - 1, 0.975) * standard_error)
