"""Noticing from many landmarks that the subject departs smoothly from anything that the model can be.

Taken for independent noise, such a departure would average out, and more landmarks would only make a fit more wrong.
"""

import math
from itertools import product
from typing import Any

import numpy as np

from mcmc_shape.arrays import Array
from mcmc_shape.evaluators.landmarks.likelihood import CorrespondenceEvaluator
from mcmc_shape.inference.likelihood import Misfit
from mcmc_shape.inference.modes import Peak
from mcmc_shape.inference.problem import Problem
from mcmc_shape.models.noise_field import redundancy

_FEWEST, _MOST = 15, 200
# Landmarks whose noise is more lopsided than this say too little about some direction to take part.
_LOPSIDED = 30.0
# The agreement of neighbours' errors, in standard deviations, to look into, and the log Bayes factor that convinces.
_SUSPICIOUS, _CONVINCING = 1.5, math.log(4)
# The field's lengths, in radii; its stds and the noise's, as multiples of the errors that the fit leaves.
_LENGTHS, _FIELDS, _NOISES = (
    2.0 ** np.arange(-4, 0.1, 0.8),
    2.0 ** np.arange(-1, 3.1, 0.6),
    2.0 ** np.arange(-2, 1.1, 0.25),
)
# A model's own residual is left alone unless the field's variance is this many times as large.
_CLEARLY_MORE = 2.25
# Neighbours share all of the field only at its longest waves, so this part of their redundancy is enough.
_SHARED_PART = 0.5
_LEAST_UNSPENT, _LEAST_REST = 0.1, 0.2


def with_misfits(problem: Problem, peak: Peak) -> Problem:
    """The problem whose landmarks allow for the departure that they show at their `peak`, if they show any."""
    if not problem.default_prior:
        return problem
    fixed: list[Any] = peak.density.likelihoods
    terms = zip(problem.landmarks, fixed, peak.spent, strict=True)
    return problem.swapping(problem.landmarks, [_with_misfit(term, own, spent, peak) for term, own, spent in terms])


def _with_misfit(
    term: CorrespondenceEvaluator, fixed: CorrespondenceEvaluator, spent: float, peak: Peak
) -> CorrespondenceEvaluator:
    """`fixed` is `term` with its noise as at the `peak`, where it has determined `spent` parameters."""
    variances, model, sample = term.noise.variances, term.model, peak.sample
    rows = np.flatnonzero(variances.max(axis=1) < _LOPSIDED * variances.min(axis=1))
    if len(rows) < _FEWEST:
        return term
    rows = rows[:: math.ceil(len(rows) / _MOST)]
    part = term.part.marginal(rows)
    design, errors = peak.laplace.chart.jacobian(part, sample), term.pairs.target[rows] - sample.points(part)
    squared_gaps = ((part.mean[:, None] - part.mean) ** 2).sum(axis=2)
    unspent = max(1 - spent / term.noise.n_observed, _LEAST_UNSPENT)
    fitted = (design.reshape(errors.size, -1) @ peak.laplace.root.T).reshape(design.shape)
    if (
        not _agreement(errors, fitted / np.sqrt(fixed.noise.variances[rows].mean()), squared_gaps, unspent)
        > _SUSPICIOUS
    ):
        return term

    n_pose, size = peak.laplace.chart.n_pose, math.sqrt(np.mean(errors**2))
    columns = np.dstack([design, errors + design[..., n_pose:] @ sample.coefficients]) / size
    prior = np.concatenate([np.full(n_pose, 1e-12), np.ones(model.rank), [0.0]])
    if (found := _likely_field(columns, squared_gaps / model.radius**2, prior)) is None:
        return term
    length, field, noise = (found * [model.radius, size, size]).tolist()
    if field**2 < _CLEARLY_MORE * model.noise_variance:
        return term
    shared = (field**2 - model.noise_variance) * float(redundancy(term.part.mean, np.array([length]))[0])
    # The modes take up much of the field. Only the rest lies between the subject and its instance.
    rest = np.clip(size**2 / unspent - noise**2, (_LEAST_REST * field) ** 2, field**2)
    return term.with_misfit(Misfit(math.sqrt(rest), length), _SHARED_PART * shared, noise)


def _likely_field(columns: Array, squared_gaps: Array, prior: Array) -> Array | None:
    """The length and std of a field, and the std of the noise beside it; None unless they beat noise alone."""
    alone = [_log_evidence(columns, np.full(len(columns), noise**2), prior) for noise in _NOISES]
    grid, log_masses = [], []
    for length in _LENGTHS:
        values, vectors = np.linalg.eigh(np.exp(-squared_gaps / length**2))
        turned = np.tensordot(vectors.T, columns, 1)
        for field, noise in product(_FIELDS, _NOISES[::2]):
            grid.append((length, field, noise))
            log_masses.append(_log_evidence(turned, field**2 * np.maximum(values, 0) + noise**2, prior))
    total = np.logaddexp.reduce(log_masses)
    if total - math.log(len(grid)) < np.logaddexp.reduce(alone) - math.log(len(alone)) + _CONVINCING:
        return None
    return np.sqrt(np.exp(np.array(log_masses) - total) @ np.square(grid))


def _agreement(errors: Array, fitted: Array, squared_gaps: Array, unspent: float) -> float:
    """By how many standard deviations errors agree with their nearest neighbour's more than independent ones would.

    Fitting takes from neighbours what they share, `fitted`·`fitted`ᵀ of their noise, so they are expected to disagree.
    """
    nearest = (squared_gaps + np.diag(np.full(len(errors), np.inf))).argmin(axis=1)
    observed = np.vdot(errors, errors[nearest]) * unspent / (np.mean(errors**2) + 1e-300)
    return float(observed + np.vdot(fitted, fitted[nearest])) / math.sqrt(2 * errors.size * unspent)


def _log_evidence(columns: Array, variances: Array, prior: Array) -> float:
    """Of the last of `columns` (k, d, m), as a sum of the others with weights of precision `prior`, plus noise."""
    weighted = (columns / np.sqrt(variances)[:, None, None]).reshape(-1, len(prior))
    gram = weighted.T @ weighted
    pivots = np.linalg.cholesky(gram + np.diag(prior + 1e-12 * gram.diagonal())).diagonal()
    return float(-0.5 * (columns.shape[1] * np.log(variances).sum() + pivots[-1] ** 2) - np.log(pivots[:-1]).sum())
