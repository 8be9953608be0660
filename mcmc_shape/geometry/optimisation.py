"""Gauss-Newton descent from many starts at once, and telling which of them have come to the same optimum."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

from mcmc_shape.arrays import Array

State: TypeAlias = Sequence[Array]
"""Arrays with a row for each start: first the costs, then whatever says where the starts are."""

_STEPS_ON_TRUST = 3


def gauss_newton(
    state: State,
    newton: Callable[[State], tuple[Array, Array]],
    move: Callable[[State, Array], State],
    tolerance: float,
    most_steps: int,
) -> State:
    """The least cost that each start reaches, stopping once a step gains less than `tolerance`.

    `newton` gives each row's step and what that should gain, and `move` the state after such steps.

    Pose and shape trade off along a narrow, curved valley. A full step leaves it and the next one comes back,
    far ahead of where a line search would have stopped. So a few bad steps are trusted (the watchdog technique of
    Chamberlain et al., 1982). A start that they fail goes back to its best point, and from then on halves bad steps.
    """
    best, current = [part.copy() for part in state], [part.copy() for part in state]
    steps, gains = newton(state)
    best_steps, best_gains = steps.copy(), gains.copy()
    trust, rows = np.full(len(gains), _STEPS_ON_TRUST), np.flatnonzero(gains > tolerance)
    for left in reversed(range(most_steps)):
        if not len(rows):
            break
        trial = move(_rows(current, rows), steps[rows])
        gained = best[0][rows] - trial[0]
        better = gained > 0
        for kept, here, new in zip(best, current, trial, strict=True):
            kept[rows[better]], here[rows] = new[better], new
        if not left:
            break
        trust[rows] = np.where(better, _STEPS_ON_TRUST * (trust[rows] > 0), trust[rows] - 1)
        lost = ~better & ((trust[rows] <= 0) | ~np.isfinite(gained))
        improved, ahead, back = rows[gained > tolerance], rows[(gained > tolerance) | ~(better | lost)], rows[lost]
        if len(ahead):
            steps[ahead], gains[ahead] = newton(_rows(current, ahead))
            best_steps[improved], best_gains[improved] = steps[improved], gains[improved]
        if len(back):
            best_steps[back] /= 2
            best_gains[back] /= 2
            steps[back], trust[back] = best_steps[back], 0
            for kept, here in zip(best, current, strict=True):
                here[back] = kept[back]
        rows = rows[(best_gains[rows] > tolerance) & ~(better & (gained <= tolerance))]
    return best


def newton_steps(gradients: Array, curvatures: Array) -> tuple[Array, Array]:
    """The steps (b, n) to the least of each quadratic cost, and what they gain."""
    steps = -np.linalg.solve(curvatures, gradients[..., None])[..., 0]
    return steps, -0.5 * np.vecdot(steps, gradients)


def distinct_rows(count: int, apart: Callable[[int, Array], Array]) -> Array:
    """Of optima ranked best first, those apart from every better one that is kept.

    `apart(row, others)` says which of the rows `others` are not the same optimum as `row`.
    """
    kept, rest = [], np.arange(count)
    while len(rest):
        kept.append(row := int(rest[0]))
        rest = rest[1:][apart(row, rest[1:])] if len(rest) > 1 else rest[1:]
    return np.array(kept, dtype=np.intp)


def distinct_points(points: Array, least: float) -> Array:
    """`distinct_rows` of point sets (b, k, d), which are apart at a root mean square distance of `least`."""
    flat, squares = points.reshape(len(points), -1), points.shape[1] * least**2
    return distinct_rows(len(flat), lambda row, others: ((flat[others] - flat[row]) ** 2).sum(axis=1) > squares)


def _rows(state: State, rows: Array) -> State:
    return [part[rows] for part in state]
