"""From the modes of the search to the density that is sampled, if some terms see the subject's boundary.

The search compares the model alone with the data. Here the discrepancy joins it, by non-rigid ICP: lay tangent planes
where the subject is, optimise with the discrepancy integrated out, move the subject by its expectation, and repeat.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from mcmc_shape.arrays import Array
from mcmc_shape.inference.boundary import BoundaryLikelihood
from mcmc_shape.inference.density import SmoothDensity
from mcmc_shape.inference.modes import LocalMode, distinct, optimise_with_noise
from mcmc_shape.inference.problem import Problem
from mcmc_shape.models.sample import Sample
from mcmc_shape.models.tangent_planes import Source, TangentPlanes
from mcmc_shape.models.unknowns import AMPLITUDE, Prior, Unknowns

# The share of its points that a term gives in each round, before and after the modes are compared.
_EARLY, _LATE = (0.25, 0.25, 0.25), (0.5, 1.0)
_MOST_MODES = 4


def linearised(problem: Problem, modes: list[LocalMode]) -> tuple[Problem, list[LocalMode]]:
    """The problem with one likelihood in place of those that see the boundary, and its modes, the best first."""
    fitted = zip(problem.likelihoods, modes[0].density.likelihoods, strict=True)
    searched = {id(term): own for term, own in fitted if term.sees_boundary}
    if not searched or not problem.unknowns.discrepancy:
        return problem, modes
    rest, terms = [term for term in problem.terms if id(term) not in searched], list(searched.values())
    problem = replace(problem, terms=rest)
    ends = [
        _iterated(problem, terms, own.sample, own.sample.points(problem.model), _EARLY) for own in modes[:_MOST_MODES]
    ]
    ends = [_iterated(problem, terms, own.sample, _shape(own), _LATE) for own in distinct(ends, separate=True)]
    ends = distinct(ends, separate=True)
    planes = [_boundary(own).planes[0] for own in ends]
    notes = [term.describe_contacts(own.contacts) for term, own in zip(terms, planes[0].sources, strict=True)]
    problem = replace(problem, terms=[*rest, BoundaryLikelihood(planes, problem.unknowns, notes)])
    if len(ends) == 1:
        return replace(problem, terms=[*rest, _boundary(ends[0])]), ends
    return problem, [replace(own, density=SmoothDensity([own.density.prior, *problem.likelihoods])) for own in ends]


def _iterated(problem: Problem, terms: list[Any], sample: Sample, shape: Array, shares: Sequence[float]) -> LocalMode:
    mode, unknowns = None, problem.unknowns
    assert unknowns.discrepancy
    amplitude = AMPLITUDE if AMPLITUDE in unknowns.priors else float(np.sqrt(unknowns.discrepancy.kernel.variance))
    for share in shares:
        if mode:
            sample, shape = mode.sample, _shape(mode)
        sources = [_source(term, shape, sample, share) for term in terms]
        planes = TangentPlanes(problem.model, unknowns.discrepancy, sources, amplitude, shape, sample.scale)
        own = replace(problem, terms=[*problem.terms, BoundaryLikelihood([planes], unknowns)])
        mode = optimise_with_noise(own.smooth, own.chart(sample), tolerance=0.1, most_steps=10)
    assert mode
    return mode


def _source(term: Any, shape: Array, sample: Sample, share: float) -> Source:
    std, offset = (_name_or_number(sample.unknowns, *pair) for pair in term.boundary_parameters.items())
    usual_std, usual_offset = (sample[own] if isinstance(own, str) else own for own in (std, offset))
    # The discrepancy's fine detail would slide back if the model slid under it, so it must not tilt the planes.
    return Source(term.contacts(shape, sample.points(term.model), usual_offset, share), std, offset, usual_std)


def _name_or_number(unknowns: Unknowns, name: str, value: Prior | float) -> str | float:
    return unknowns.names[unknowns.index(name, value)] if isinstance(value, Prior) else value


def _boundary(mode: LocalMode) -> Any:
    return mode.density.likelihoods[-1]


def _shape(mode: LocalMode) -> Array:
    return _boundary(mode).expected_shape(mode.sample)
