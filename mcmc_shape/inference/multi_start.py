"""Optimising from many starts, coarse to fine, and dropping those that fall behind."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from mcmc_shape.arrays import Array
from mcmc_shape.geometry.mesh import principal_axes
from mcmc_shape.geometry.rotations import angles_from_matrix, spread_rotations
from mcmc_shape.inference.density import SmoothDensity
from mcmc_shape.inference.modes import (
    LocalMode,
    distinct,
    optimise,
    optimise_with_noise,
    plausible_margin,
    with_noise,
)
from mcmc_shape.inference.problem import Problem
from mcmc_shape.models.sample import Sample

HOPELESS = 60.0
"""How far behind in log mass a start is given up at first. That narrows with every round."""
_NARROWING, _MOST_ROUNDS, _STEPS_IN_A_ROUND = 0.7, 10, 3
# What a start that has yet to converge may still gain.
_UNFINISHED = 12.0


def multi_start(problem: Problem, starts: Sequence[Sample], joins: Sequence[float] | None = None) -> list[LocalMode]:
    """The plausible modes that the starts lead to, the best first. They are those of the coarse versions, if any.

    All starts share the noise estimated at the leader, so their masses compare. There is a round for each blur, and
    more while that noise still falls. A good start can be lost in a wide blur, so each may wait for the one in `joins`.
    """
    terms = data_terms(problem)
    blurs = max((term.blurs for term in terms), key=len, default=())
    if not blurs:
        return distinct([optimise_with_noise(problem.smooth, problem.chart(start)) for start in starts])
    waiting = list(
        zip(map(problem.completed, starts), np.maximum(joins or [1.0] * len(starts), blurs[-1]), strict=True)
    )
    modes, noise = list[LocalMode](), math.inf
    for done in range(max(len(blurs), _MOST_ROUNDS)):
        blur = blurs[min(done, len(blurs) - 1)]
        running = [mode.sample for mode in modes] + [start for start, own in waiting if blur <= own]
        waiting = [(start, own) for start, own in waiting if blur > own]
        if not running:
            continue
        modes = _round(problem, running, blur, modes[0].effective_dof if modes else [0.0] * len(terms))
        margin = max(HOPELESS * _NARROWING**done, _UNFINISHED + plausible_margin(modes[0]))
        modes = distinct(modes, margin, separate=True)
        before, noise = noise, math.prod(term.noise_std or 1 for term in modes[0].density.likelihoods)
        if done + 1 >= len(blurs) and (len(modes) == 1 or noise > 0.93 * before):
            break
    return modes


def _round(problem: Problem, samples: list[Sample], blur: float, effective_dof: list[float]) -> list[LocalMode]:
    """A few steps from each sample, of which the first is the leader."""
    terms, modes = data_terms(problem), []
    versions = [[term.coarse(sample, blur) for term in terms] for sample in samples]
    shared = with_noise(versions[0], samples[0], effective_dof)
    prior = problem.prior.tilted(sum(effective_dof), samples[0].scale)
    for sample, own in zip(samples, versions, strict=True):
        own = [
            fixed if term is leading else term for term, leading, fixed in zip(own, versions[0], shared, strict=True)
        ]
        chart = problem.swapping(terms, own).chart(sample)
        modes.append(optimise(SmoothDensity([prior, *own]), chart, tolerance=0.1, most_steps=_STEPS_IN_A_ROUND))
    return modes


def data_terms(problem: Problem) -> list[Any]:
    return [term for term in problem.terms if term is not problem.prior]


def turned_starts(problem: Problem, start: Sample, *, quarters: bool = False) -> list[Sample]:
    """`start`, then turned about its principal axes by half turns or, with `quarters`, in all the ways of a cube."""
    points, dim = start.points(problem.model), problem.model.dim
    axes, middle = principal_axes(points), points.mean(axis=0)
    turns = [turn for turn in spread_rotations(dim, "O") if quarters or np.allclose(np.abs(turn), np.eye(dim))]
    return [turned(start, axes.T @ turn @ axes, middle) for turn in turns]


def turned(sample: Sample, turn: Array, about: Array) -> Sample:
    translation = turn @ (sample.center + sample.translation - about) + about - sample.center
    return sample.replace(translation=translation, rotation=angles_from_matrix(turn @ sample.pose.matrix))
