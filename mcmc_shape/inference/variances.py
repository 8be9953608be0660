"""Moving the named parameters that are variances to where their evidence is greatest (MacKay's method).

At a joint mode the shape would pass through the data, and call the noise zero and the discrepancy huge. So Newton's
steps hold these parameters, and they take their own steps in between.
"""

from collections.abc import Sequence

import numpy as np

from mcmc_shape.arrays import Array
from mcmc_shape.inference.density import design
from mcmc_shape.inference.likelihood import PointLikelihood
from mcmc_shape.models.chart import Chart
from mcmc_shape.models.discrepancy import AMPLITUDE_SPREAD
from mcmc_shape.models.sample import Sample
from mcmc_shape.models.unknowns import AMPLITUDE, NORMALS, Prior
from mcmc_shape.proposals.laplace import Laplace

# In a parameter's standard normal: the step of finite differences, and the moves that are tried.
_NUDGE, _MOVES = 0.02, np.sinh(np.linspace(-3, 3, 31)) / 4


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
            extras[index] += moves[_gains([term], sample, index, moves).argmax()]
            sample = sample.replace(extras=extras)
    return sample


def stepped(likelihoods: Sequence[PointLikelihood], laplace: Laplace, last: Array) -> Sample:
    """The same subject as at the `laplace`'s mode, with better variances.

    Integrating all else out gives the factor |precision|^(−½), whose slope is −½·tr(covariance·∂precision).
    Noise and discrepancy trade off along a ridge, where such steps crawl. So a step that goes the same way as the
    `last` change of the extras is added to that.
    """
    chart: Chart = laplace.chart
    sample, unknowns = chart.origin, chart.origin.unknowns

    def determined(extras: Array) -> float:
        designs = (design(term, chart, chart.origin.replace(extras=extras)) for term in likelihoods)
        return sum(float(np.sum((rows @ laplace.root.T) ** 2)) for rows in designs)

    indices = held(likelihoods, sample)
    here = determined(sample.extras) if indices else 0.0
    for index in indices:
        nudged, extras = chart.origin.extras.copy(), sample.extras.copy()
        nudged[index] += _NUDGE
        moves = np.clip(extras[index] + _MOVES, NORMALS[0], NORMALS[-1]) - extras[index]
        along = _log_like(unknowns.priors[unknowns.names[index]], extras[index] + np.append([0, _NUDGE], moves))
        gains = -0.5 * (determined(nudged) - here) * (along[2:] - along[0]) / (along[1] - along[0] or np.inf)
        if unknowns.names[index] == AMPLITUDE:  # The discrepancy stays as it is, so β shrinks as the amplitude grows.
            field, shrinks = extras[unknowns.field], np.exp(-AMPLITUDE_SPREAD * moves)
            best = (gains - 0.5 * (shrinks**2 * (field @ field) + (extras[index] + moves) ** 2)).argmax()
        else:
            best = (gains + _gains(likelihoods, sample, index, moves)).argmax()
        move = np.clip(moves[best] + last[index] * (moves[best] * last[index] > 0), moves[0], moves[-1])
        extras[index] += move
        if unknowns.names[index] == AMPLITUDE:
            extras[unknowns.field] *= np.exp(-AMPLITUDE_SPREAD * move)
        sample = sample.replace(extras=extras)
    return sample


def _log_like(prior: Prior, normals: Array) -> Array:
    """The scale on which that slope holds furthest: a positive value's logarithm. Its normal would outrun a bound."""
    return np.log(prior.value(normals)) if prior.quantiles[0] > 0 else prior.value(normals)


def _gains(likelihoods: Sequence[PointLikelihood], sample: Sample, index: int, moves: Array) -> Array:
    """The log density, up to a constant, after each of these moves of one parameter."""
    extras = np.tile(sample.extras, (len(moves), 1))
    extras[:, index] += moves
    tries = Sample.stack([sample])[np.zeros(len(moves), int)].replace(extras=extras)
    return sum((term.log_densities(tries) for term in likelihoods if term.priors), -0.5 * extras[:, index] ** 2)
