"""Moving the named parameters that are variances to where their evidence is greatest (MacKay's method).

At a joint mode the shape would pass through the data, and call the noise zero and the discrepancy huge. So Newton's
steps hold these parameters, and they take their own steps in between.
"""

from collections.abc import Sequence
from functools import cache
from itertools import starmap

import numpy as np

from mcmc_shape.arrays import Array
from mcmc_shape.inference.density import design
from mcmc_shape.inference.likelihood import PointLikelihood
from mcmc_shape.models.chart import Chart
from mcmc_shape.models.sample import Sample, Samples
from mcmc_shape.models.unknowns import AMPLITUDE, NORMALS, Prior
from mcmc_shape.proposals.laplace import Laplace

# In a parameter's standard normal: the step of finite differences, and the moves that are tried.
_NUDGE, _MOVES = 0.02, np.sinh(np.linspace(-4.5, 4.5, 41)) / 18


def held(likelihoods: Sequence[PointLikelihood], sample: Sample) -> list[int]:
    """Where the variances lie in a sample's extras."""
    if not (unknowns := sample.unknowns).priors:
        return []
    own = {unknowns.index(name, term.priors[name]) for term in likelihoods for name in term.variance_parameters(sample)}
    return sorted(own | ({unknowns.index(AMPLITUDE)} if AMPLITUDE in unknowns.priors else set()))


def at_misfit(likelihoods: Sequence[PointLikelihood], sample: Sample) -> Sample:
    """`sample`, with each likelihood's first variance raised to explain all the errors there."""
    for term in likelihoods if sample.unknowns.priors else []:
        for name in term.variance_parameters(sample)[:1]:
            index, extras = sample.unknowns.index(name, term.priors[name]), sample.extras.copy()
            moves = np.linspace(0, 4, 17) * (extras[index] == 0)
            extras[index] += moves[_gains([term], _moved(sample, index, moves)).argmax()]
            sample = sample.replace(extras=extras)
    return sample


def stepped(likelihoods: Sequence[PointLikelihood], laplace: Laplace, last: Array) -> Sample:
    """The same subject as at the `laplace`'s mode, with better variances.

    Integrating all else out gives the factor |precision|^(−½), whose slope is −½·tr(covariance·∂precision).
    Unless the data are dense, noise and discrepancy trade off along a ridge, where such steps crawl. So a step that
    goes the same way as the `last` change of the extras is added to that.
    """
    chart: Chart = laplace.chart
    sample, unknowns = chart.origin, chart.origin.unknowns

    def determined(term: PointLikelihood, extras: Array) -> float:
        return float(np.sum((design(term, chart, chart.origin.replace(extras=extras)) @ laplace.root.T) ** 2))

    here = cache(lambda row: determined(likelihoods[row], chart.origin.extras))
    for index in held(likelihoods, sample):
        owners = [row for row, term in enumerate(likelihoods) if index in starmap(unknowns.index, term.priors.items())]
        affected = range(len(likelihoods)) if unknowns.names[index] == AMPLITUDE else owners
        nudged, normal = chart.origin.extras + _NUDGE * (np.arange(unknowns.size) == index), sample.extras[index]
        moves = np.clip(normal + _MOVES, NORMALS[0], NORMALS[-1]) - normal
        along = _log_like(unknowns.priors[unknowns.names[index]], normal + np.append([0, _NUDGE], moves))
        change = sum(determined(likelihoods[row], nudged) - here(row) for row in affected)
        gains = -0.5 * change * (along[2:] - along[0]) / (along[1] - along[0] or np.inf)
        best = moves[(gains + _gains([likelihoods[row] for row in owners], _moved(sample, index, moves))).argmax()]
        crawls = best * last[index] > 0 and not any(term.is_dense for term in likelihoods)
        sample = _moved(sample, index, np.clip([best + last[index] * crawls], moves[0], moves[-1]))[0]
    return sample


def _log_like(prior: Prior, normals: Array) -> Array:
    """The scale on which that slope holds furthest: a positive value's logarithm. Its normal would outrun a bound."""
    return np.log(prior.value(normals)) if prior.quantiles[0] > 0 else prior.value(normals)


def _moved(sample: Sample, index: int, moves: Array) -> Samples:
    """After each of these moves of one parameter. The discrepancy stays as it is, so β shrinks as a grows."""
    extras, unknowns = np.tile(sample.extras, (len(moves), 1)), sample.unknowns
    extras[:, index] += moves
    extras[:, unknowns.field] *= (unknowns.amplitude(sample.extras) / unknowns.amplitude(extras))[:, None]
    return Sample.stack([sample])[np.zeros(len(moves), int)].replace(extras=extras)


def _gains(likelihoods: Sequence[PointLikelihood], tries: Samples) -> Array:
    """The log density, up to a constant, of `tries` that differ only in their extras."""
    return sum((term.log_densities(tries) for term in likelihoods), -0.5 * np.vecdot(tries.extras, tries.extras))
