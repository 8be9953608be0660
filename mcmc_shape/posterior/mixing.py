"""R-hat and effective sample sizes (Vehtari et al., 2021), for all parameters at once.

They are ArviZ's to rounding. ArviZ takes one parameter at a time, which costs ten times as much as a landmark fit.
"""

import math
from functools import lru_cache

import numpy as np

from mcmc_shape.arrays import Array

_TAILS = 0.05, 0.95
_DRAWS_AT_ONCE = 50_000


def rhat_and_ess(values: Array) -> Array:
    """Rank-normalised split R-hat, bulk ESS and tail ESS, (3, parameter), of `values` (parameter, chain, draw)."""
    parts = np.array_split(values, min(math.ceil(values.size / _DRAWS_AT_ONCE), len(values)))
    return np.concatenate([_rhat_and_ess(part) for part in parts], axis=1)


def _rhat_and_ess(values: Array) -> Array:
    ordered = np.sort(values.reshape(len(values), -1))
    halves = split(values)
    scores, median = _normal_scores(halves)
    folded = _normal_scores(np.abs(halves - median[:, None, None]))[0]
    tails = [ess(halves <= ordered[:, int(share * (ordered.shape[1] - 1)), None, None]) for share in _TAILS]
    return np.array([np.fmax(_rhat(scores), _rhat(folded)), ess(scores), np.minimum(*tails)])


def split(values: Array) -> Array:
    """The first and last half of each chain, as chains of their own."""
    half = values.shape[-1] // 2
    return np.concatenate([values[..., :half], values[..., -half:]], axis=-2)


def ess(values: Array) -> Array:
    """For the mean of each parameter (parameter, chain, draw), by Geyer's initial monotone sequence."""
    _, chains, draws = values.shape
    means, length = values.mean(axis=2), 2 ** math.ceil(math.log2(2 * draws))
    spectra = np.fft.rfft(values - means[..., None], length)
    power = (spectra.real**2 + spectra.imag**2).mean(axis=1)
    covariances = np.fft.irfft(power, length)[:, : 2 * max((draws - 1) // 2, 1)] / draws
    total = covariances[:, :1] + means.var(axis=1, ddof=1)[:, None]
    correlations = 1 - (covariances[:, :1] * draws / (draws - 1) - covariances) / np.where(total > 0, total, 1)
    correlations[:, 0] = 1
    pairs = correlations[:, ::2] + correlations[:, 1::2]
    counted = np.logical_and.accumulate(pairs > 0, axis=1)
    counted[:, -1] = False
    rows, end = np.arange(len(values)), counted.sum(axis=1)
    # The first term of the pair that ends the sum lowers the estimate's variance for antithetic chains.
    last = correlations[rows, 2 * end]
    last = np.where(pairs[rows, end] >= 0, last, np.maximum(last, 0))
    time = 2 * np.vecdot(np.minimum.accumulate(pairs, axis=1), counted) + last - 1
    return chains * draws / np.where(total[:, 0] > 0, np.maximum(time, 1 / math.log10(chains * draws)), 1)


def _rhat(values: Array) -> Array:
    between, within = values.mean(axis=2).var(axis=1, ddof=1), values.var(axis=2, ddof=1).mean(axis=1)
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.sqrt(between / within + 1 - 1 / values.shape[2])


def _normal_scores(values: Array) -> tuple[Array, Array]:
    """Each draw as the normal quantile of its rank, and each parameter's median. Ties share their average rank."""
    size = values[0].size
    order = (values.reshape(-1, size).argsort() + size * np.arange(len(values))[:, None]).ravel()
    ordered = values.ravel()[order]
    is_first = np.append(True, ordered[1:] != ordered[:-1])
    is_first[::size] = True
    firsts = np.flatnonzero(is_first)
    counts, scores = np.diff(firsts, append=values.size), np.empty(values.size)
    scores[order] = np.repeat(_quantiles(size)[2 * (firsts % size) + counts - 1], counts)
    return scores.reshape(values.shape), ordered.reshape(-1, size)[:, size // 2 - 1 : size // 2 + 1].mean(axis=1)


@lru_cache(maxsize=1)
def _quantiles(size: int) -> Array:
    """Blom's normal scores for the ranks 1, 1½, 2, ..."""
    from scipy.special import ndtri

    return ndtri((np.arange(2, 2 * size + 1) / 2 - 3 / 8) / (size + 1 / 4))
