"""From the modes of the search to the density that is sampled, if some terms see the subject's boundary.

The search compares the model alone with the data. Here the discrepancy joins it, by non-rigid ICP: lay tangent planes
where the subject is, optimise with the discrepancy integrated out, move the subject by its expectation, and repeat.
"""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from mcmc_shape.arrays import Array
from mcmc_shape.geometry.mesh import rms_radius
from mcmc_shape.inference.boundary import BoundaryLikelihood
from mcmc_shape.inference.density import SmoothDensity
from mcmc_shape.inference.modes import LocalMode, distinct, optimise_with_noise
from mcmc_shape.inference.problem import Problem
from mcmc_shape.models.quadrature import spread_points
from mcmc_shape.models.sample import Sample
from mcmc_shape.models.tangent_planes import Source, TangentPlanes
from mcmc_shape.models.unknowns import AMPLITUDE, Prior, Unknowns

# The share of its data that a term gives until the modes are compared, and in the rounds after that.
_EARLY, _LATE = 0.25, np.array([0.5, 1.0])
# Data that reach fewer of the model's regions than this share need fewer planes to be as dense.
_REGIONS, _ENOUGH_SEEN = 50, 0.75
_MOST_MODES, _MOST_EARLY_ROUNDS, _MOST_LAST_ROUNDS = 8, 8, 2
# The ratio of mean squared distances, from new planes and from the old, at which the old are stale.
_STALE = 2.0
# As a share of the radius: a move of the anchors so small that new planes would be much the same.
_SETTLED = 0.01


class _Round(NamedTuple):
    """The `mode` for one set of planes, and the subject's expected vertices there."""

    mode: LocalMode
    likelihood: BoundaryLikelihood
    shape: Array

    @property
    def planes(self) -> TangentPlanes:
        return self.likelihood.planes[0]

    @property
    def outliers(self) -> int:
        return sum(source.contacts.outliers for source in self.planes.sources)


def stiffened(problem: Problem) -> Problem:
    """The problem for the search. Local modes would let it reach for outliers and neighbours, so they join later."""
    field = problem.unknowns.discrepancy
    if not (field and field.local and any(getattr(term, "sees_boundary", False) for term in problem.terms)):
        return problem
    return replace(problem, unknowns=Unknowns(problem.unknowns.priors, replace(field, local=None)))


def linearised(problem: Problem, modes: list[LocalMode]) -> tuple[Problem, list[LocalMode]]:
    """The problem with one likelihood in place of those that see the boundary, and its modes, the best first."""
    fitted = zip(problem.likelihoods, modes[0].density.likelihoods, strict=True)
    searched = {id(term): own for term, own in fitted if term.sees_boundary}
    if not searched or not problem.unknowns.discrepancy:
        return problem, modes
    terms, rest = list(searched.values()), [term for term in problem.terms if id(term) not in searched]
    problem = replace(problem, terms=rest)
    ends = _distinct([_settled(problem, terms, mode.sample) for mode in modes[:_MOST_MODES]])
    seen = min(_seen_share(ends[0].planes) / _ENOUGH_SEEN, 1.0)
    for share in seen * _LATE:
        ends = [_round(problem, terms, end.mode.sample, end.shape, share) for end in ends]
    ends = [_relaid(problem, terms, end, share) for end in ends]
    # Finer detail tells more of the model's mesh in each place than of the subject's place, so it rules out no mode.
    ends = _distinct(ends, math.inf)
    notes = [term.describe_contacts(own.contacts) for term, own in zip(terms, ends[0].planes.sources, strict=True)]
    problem = replace(problem, terms=[*rest, BoundaryLikelihood([end.planes for end in ends], problem.unknowns, notes)])
    densities = (SmoothDensity([end.mode.density.prior, *problem.likelihoods]) for end in ends)
    return problem, [replace(end.mode, density=density) for end, density in zip(ends, densities, strict=True)]


def _seen_share(planes: TangentPlanes) -> float:
    regions = spread_points(planes.model.mean, _REGIONS)[1]
    return float(np.isin(regions, regions[planes.vertices]).mean())


def _distinct(ends: list[_Round], margin: float | None = None) -> list[_Round]:
    by_mode = {end.mode: end for end in ends}
    return [by_mode[mode] for mode in distinct(list(by_mode), margin, separate=True)]


def _settled(problem: Problem, terms: list[Any], sample: Sample) -> _Round:
    """Rounds with a few of the data, until the subject stays and takes in no more of them."""
    unknowns, own = problem.unknowns, sample.unknowns.local
    missing = np.zeros(unknowns.local.stop - own.stop)
    sample = sample.replace(extras=np.insert(sample.extras, own.stop, missing), unknowns=unknowns)
    end = _round(problem, terms, sample, sample.points(problem.model), _EARLY)
    for _ in range(_MOST_EARLY_ROUNDS - 1):
        before, end = end, _round(problem, terms, end.mode.sample, end.shape, _EARLY)
        if end.outliers >= before.outliers and end.mode.log_mass < before.mode.log_mass:
            return before  # Where the density is flat, more rounds only slide.
        moves = end.planes.anchors.interpolate(end.shape - before.shape)
        if end.outliers >= before.outliers and np.vecdot(moves, moves).mean() < (_SETTLED * rms_radius(end.shape)) ** 2:
            break
    return end


def _relaid(problem: Problem, terms: list[Any], end: _Round, share: float) -> _Round:
    """More rounds, while the subject lies much further from the data than from the planes that stand for them."""
    for _ in range(_MOST_LAST_ROUNDS):
        sample = end.mode.sample
        fresh = _planes(problem, terms, sample, end.shape, share)
        if _misfit(fresh, sample, end.shape) < _STALE * _misfit(end.planes, sample, end.shape):
            break
        end = _optimised(problem, fresh, sample)
    return end


def _misfit(planes: TangentPlanes, sample: Sample, shape: Array) -> float:
    points, levels = planes.anchors.interpolate(shape)[None], planes.levels(sample.__getitem__, 1)
    return float(np.mean(planes.distances(points, levels) ** 2))


def _round(problem: Problem, terms: list[Any], sample: Sample, shape: Array, share: float) -> _Round:
    return _optimised(problem, _planes(problem, terms, sample, shape, share), sample)


def _optimised(problem: Problem, planes: TangentPlanes, sample: Sample) -> _Round:
    likelihood = BoundaryLikelihood([planes], problem.unknowns)
    problem = replace(problem, terms=[*problem.terms, likelihood])
    mode = optimise_with_noise(problem.smooth, problem.chart(sample), tolerance=0.1, most_steps=10)
    return _Round(mode, likelihood, likelihood.expected_shape(mode.sample))


def _planes(problem: Problem, terms: list[Any], sample: Sample, shape: Array, share: float) -> TangentPlanes:
    priors, field = problem.unknowns.priors, problem.unknowns.discrepancy
    assert field
    amplitude = AMPLITUDE if AMPLITUDE in priors else math.sqrt(field.kernel.variance)
    sources = [_source(term, shape, sample, share) for term in terms]
    return TangentPlanes(problem.model, field, sources, amplitude, shape, sample.scale)


def _source(term: Any, shape: Array, sample: Sample, share: float) -> Source:
    unknowns = sample.unknowns
    std, offset, *bulge = (
        unknowns.names[unknowns.index(name, own)] if isinstance(own, Prior) else own
        for name, own in term.boundary_parameters.items()
    )
    usual_std, usual_offset = (sample[own] if isinstance(own, str) else own for own in (std, offset))
    # The discrepancy's fine detail would slide back if the model slid under it, so it must not tilt the planes.
    return Source(term.contacts(shape, sample.points(term.model), usual_offset, share), std, offset, usual_std, *bulge)
