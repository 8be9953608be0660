"""The integral of a density, by bridge sampling."""

import math
from typing import NamedTuple

import numpy as np

from mcmc_shape.arrays import Array


class Evidence(NamedTuple):
    """The logarithm `value` of a density's integral, and its standard `error`."""

    value: float
    error: float

    def __repr__(self) -> str:
        return f"Evidence(value={self.value:.3f}, error={self.error:.3f})"


def bridge(of_target: Array, of_reference: Array, effective_draws: float) -> Evidence:
    """Meng and Wong's optimal bridge between a target p and a reference q that integrates to 1.

    It takes log p − log q at draws of the target, which are worth `effective_draws` independent ones, and at
    independent draws of the reference. Unlike importance sampling, it needs only that the two overlap.
    """
    from scipy.optimize import brentq
    from scipy.special import log_expit, logsumexp

    finite = np.concatenate([own[np.isfinite(own)] for own in (of_target, of_reference)])
    if not (np.isfinite(of_target).any() and np.isfinite(of_reference).any()):
        return Evidence(-math.inf, math.inf)
    counts = effective_draws, len(of_reference)

    def strays(value: float) -> list[Array]:
        """For each set of draws, the log chance that one would be taken for a draw of the other."""
        shift = value + math.log(counts[1] / counts[0])
        return [log_expit(shift - of_target), log_expit(of_reference - shift)]

    def imbalance(value: float) -> float:
        first, second = (logsumexp(own, b=count / len(own)) for own, count in zip(strays(value), counts, strict=True))
        return first - second

    value = brentq(imbalance, finite.min() - 50, finite.max() + 50)
    chances = [np.exp(own - own.max()) for own in strays(value)]
    variance = sum(own.var() / own.mean() ** 2 / count for own, count in zip(chances, counts, strict=True))
    return Evidence(float(value), math.sqrt(variance))


def summed(parts: list[Evidence]) -> Evidence:
    """Of a density that is the sum of several, from independent estimates."""
    values, errors = np.array([part for part in parts if part.value > -math.inf] or parts).T
    value = np.logaddexp.reduce(values)
    return Evidence(float(value), math.hypot(*np.exp(values - value) * errors))
