"""Finding the pose for terms that offer no starts, from their values alone."""

import numpy as np

from mcmc_shape.arrays import Array
from mcmc_shape.geometry.optimisation import State, distinct_points, gauss_newton, newton_steps
from mcmc_shape.geometry.rotations import angles_from_matrix, matrix_from_turn, n_angles, spread_rotations
from mcmc_shape.inference.modes import LONGEST_TURN
from mcmc_shape.inference.multi_start import data_terms
from mcmc_shape.inference.problem import Problem
from mcmc_shape.models.sample import Sample, Samples
from mcmc_shape.sampling.evaluators import ProductEvaluator, checked_log_densities

_MOST_STEPS, _MOST_STARTS = 20, 3
# In radii and radians: the step of finite differences, and how far apart two poses are other starts.
_NUDGE, _APART = 1e-4, 0.3


def starts_over_rotations(problem: Problem, at_rest: Sample) -> list[Sample]:
    """The few best poses of the shape `at_rest`, by Newton's method from evenly spread rotations.

    The shape is held, since one that is free bends to meet the data in whatever pose it starts.
    """
    model, data, at_rest = problem.model, ProductEvaluator(*data_terms(problem)), problem.chart(at_rest).origin
    dim, size = model.dim, model.dim + n_angles(model.dim)
    rows, columns = np.triu_indices(size, 1)
    axes = _NUDGE * np.eye(size)
    nudges = np.concatenate([axes, -axes, axes[rows] + axes[columns]])

    def posed(rotations: Array, shifts: Array) -> Samples:
        copies = Sample.stack([at_rest])[np.zeros(len(shifts), dtype=np.intp)]
        return copies.replace(translation=shifts, rotation=angles_from_matrix(rotations))

    def measure(rotations: Array, shifts: Array) -> State:
        samples = posed(rotations, shifts)
        values = checked_log_densities(data, samples, "in the search for the pose")
        return 0.5 * problem.prior.pose_squares(samples) - values, rotations, shifts

    def move(state: State, steps: Array) -> State:
        return measure(matrix_from_turn(steps[:, dim:]) @ state[1], state[2] + model.radius * steps[:, :dim])

    def newton(state: State) -> tuple[Array, Array]:
        count = len(state[0])
        nudged = move([np.repeat(part, len(nudges), axis=0) for part in state], np.tile(nudges, (count, 1)))
        rises = nudged[0].reshape(count, -1) - state[0][:, None]
        ahead, behind, both = np.split(np.where(np.isfinite(rises), rises, 0.0), [size, 2 * size], axis=1)
        hessians = (ahead + behind)[:, None] * np.eye(size)
        hessians[:, rows, columns] = hessians[:, columns, rows] = both - ahead[:, rows] - ahead[:, columns]
        # Turning the sign where it bends the wrong way leads away from saddles.
        bends, ways = np.linalg.eigh(hessians / _NUDGE**2)
        bends = np.abs(bends) + 1e-6 * (1 + np.abs(bends).max(axis=1, keepdims=True))
        steps, gains = newton_steps((ahead - behind) / (2 * _NUDGE), (ways * bends[:, None]) @ ways.mT)
        steps[:, dim:] /= np.maximum(np.linalg.norm(steps[:, dim:], axis=1, keepdims=True) / LONGEST_TURN, 1)
        return steps, gains

    rotations = spread_rotations(dim, "T" if dim == 3 else "O")
    state = measure(rotations, np.tile(at_rest.translation, (len(rotations), 1)))
    possible = np.isfinite(state[0])
    if not possible.any():
        return [at_rest]
    costs, *ends = gauss_newton([part[possible] for part in state], newton, move, 0.01, _MOST_STEPS)
    if np.ptp(costs) < 0.01 and possible[0]:  # One mode, or terms that are blind to the rotation.
        return [posed(*ends)[0]]
    ranked = posed(*ends)[np.argsort(costs, kind="stable")]
    return list(ranked[distinct_points(ranked.points(model), _APART * model.radius)[:_MOST_STARTS]])
