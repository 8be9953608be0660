"""One figure for how good intervals are, which a wide one and a miss both raise (Gneiting and Raftery, 2007)."""

from statistics import NormalDist

import numpy as np

from mcmc_shape.arrays import Array

SCORED_LEVEL = 0.9
HALF_WIDTH = NormalDist().inv_cdf((1 + SCORED_LEVEL) / 2)
"""Of a central interval at that level, in stds."""


def interval_score(distances: Array, stds: Array) -> float:
    """The intervals' mean width, plus 20 times the mean distance by which the truth lies outside them."""
    half_widths = HALF_WIDTH * stds
    return float(np.mean(2 * half_widths + 2 / (1 - SCORED_LEVEL) * np.maximum(distances - half_widths, 0)))
