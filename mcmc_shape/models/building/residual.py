"""What the principal modes cannot represent, estimated from subjects that were held out.

Every variance here maximises the density of held-out subjects under the mean and modes of the others. So it
takes in the sampling error of that mean and those modes, and whatever truncation dropped.
"""

from typing import NamedTuple

import numpy as np

from mcmc_shape.arrays import Array
from mcmc_shape.geometry.mesh import Mesh, rms_radius
from mcmc_shape.models.building.pca import Components, Fold, falling_eigenpairs, with_modes
from mcmc_shape.models.building.residual_kernel import fit_kernel
from mcmc_shape.models.building.residual_length import shared_length
from mcmc_shape.models.building.truncation import count_modes
from mcmc_shape.models.noise_field import field_length, step_variance
from mcmc_shape.models.quadrature import spread_points

_NODES = 400
# The last modes are left to the independent part if they hold less than this share of the kernel's variance,
# and their std is under this share of the radius, which is about what a fit to a scan resolves.
_SPARE_SHARE, _FINEST = 0.002, 0.0015
_BLOCK = 4096
_LEFTOVER_SAMPLES = 8


class Residual(NamedTuple):
    """Further basis `columns` (n·d, k), and a `variance` on every coordinate that is shared over this `length`."""

    columns: Array
    variance: float
    length: float = 0.0


def independent_residual(components: Components, folds: list[Fold], pose: Array) -> Residual:
    """One variance for all coordinates. `pose` (n·d, k) holds the directions that alignment removed."""
    variance = _independent_variance(np.eye(components.scores.shape[1]), folds, len(pose) - pose.shape[1])
    return Residual(np.empty((len(pose), 0)), variance)


def landmark_residual(components: Components, folds: list[Fold], pose: Array) -> Residual:
    """One variance for all coordinates, and the length over which neighbours share it."""
    plain = independent_residual(components, folds, pose)
    return plain._replace(length=shared_length(components, folds, pose, plain.variance))


def smooth_residual(
    components: Components, folds: list[Fold], pose: Array, cells: Array | None, rank: int, most_columns: int
) -> Residual:
    """A smooth deformation and a small independent variance; only the latter if no correlation shows.

    The model keeps `rank` principal modes, and has room for `most_columns` more columns.
    """
    from scipy.linalg import block_diag

    ids, owners = spread_points(components.mean, max(_NODES, most_columns // 2))
    fitted = fit_kernel(components, folds, pose, ids)
    if fitted is None:
        return independent_residual(components, folds, pose)
    kernel, nugget, trust = fitted
    values, functionals = kernel.modes(np.bincount(owners), most_columns + pose.shape[1])
    spare = min(_SPARE_SHARE * values.sum(), (_FINEST * rms_radius(components.mean)) ** 2 * len(pose))
    count = min(count_modes(values, None, 1 - spare / values.sum()), int((values > nugget / 2).sum()) + 1)
    # The kernel's modes are `columns`·`turn`. On a dense mesh, each product with the columns costs seconds.
    columns = kernel.columns(components.mean, functionals[:, : count + pose.shape[1]])
    moves = pose.T @ columns
    for block in _blocks(columns):
        columns[block] -= pose[block] @ moves
    values, turn = falling_eigenpairs(columns.T @ columns)
    count = min(count, most_columns, len(values))
    values, turn = values[:count], turn[:, :count]

    # The kernel has lost its finest modes, so the independent part is estimated again, on every point.
    cross = components.directions.T @ columns @ turn
    gram = np.block([[np.eye(len(cross)), cross], [cross.T, np.diag(values)]])

    def combined(weights: Array, rows: slice = slice(None)) -> Array:
        return components.directions[rows] @ weights[: len(cross)] + columns[rows] @ weights[len(cross) :]

    unturn = block_diag(np.eye(len(cross)), turn)
    folds = with_modes([Fold(np.sqrt(trust) * modes, held_out) for modes, held_out in folds], np.eye(count))
    freedom = len(pose) - pose.shape[1]
    variance = _independent_variance(gram, folds, freedom)
    length = 0.0
    if variance > 0:
        # What is left is fine but smooth detail, which as independent noise would crumple the surface.
        leftovers, mesh = combined(unturn @ _leftovers(gram, folds)), Mesh(components.mean, cells)
        step = step_variance(mesh, leftovers.reshape(*mesh.points.shape, -1))
        length = field_length(mesh, float(np.vdot(leftovers, leftovers)) / len(leftovers), step)

    # The best covariance is trust·S + K, but the model keeps the sample covariance S whole. Adding all of K would
    # count much twice, so add the positive part of K − (1 − trust)·S, the least that leaves no direction too narrow.
    # Where the small modes earn a high trust, the large ones still overlap K, so the total variance limits it.
    trust = min(trust, max(1 - (values.sum() + variance * freedom) / components.variances[:rank].sum(), 0.0))
    surplus = np.zeros(len(cross))
    surplus[:rank] = (1 - trust) * components.variances[:rank]
    weights = unturn @ _positive_part(gram, np.concatenate([-surplus, np.ones(count)]))
    for block in _blocks(columns):
        columns[block, : weights.shape[1]] = combined(weights, block)
    return Residual(columns[:, : weights.shape[1]], variance, length)


def _blocks(columns: Array) -> list[slice]:
    return [slice(start, start + _BLOCK) for start in range(0, len(columns), _BLOCK)]


def _positive_part(gram: Array, diagonal: Array) -> Array:
    """W such that F·W holds the modes with positive variance of F·diag(diagonal)·Fᵀ, where FᵀF = `gram`."""
    lengths = np.sqrt(gram.diagonal())
    values, vectors = falling_eigenpairs(gram / np.outer(lengths, lengths))
    root = lengths[:, None] * vectors * np.sqrt(values)
    variances, modes = falling_eigenpairs(root.T * diagonal @ root)
    return (vectors / np.sqrt(values) / lengths[:, None]) @ (modes * np.sqrt(variances))


def _independent_variance(gram: Array, folds: list[Fold], freedom: int) -> float:
    """The best σ² for held-out ~ N(0, modes·modesᵀ + σ²I) in `freedom` dimensions; `gram` is the inner product."""
    # In the modes' eigenbasis every coordinate is independent: a prior variance, a sum of squares and a count.
    parts = []
    for modes, held_out in folds:
        values, vectors = falling_eigenpairs(modes.T @ gram @ modes)
        along = ((vectors.T @ (modes.T @ (gram @ held_out))) ** 2).sum(axis=1) / values
        across = max(np.vdot(held_out, gram @ held_out) - along.sum(), 0.0)
        counts = held_out.shape[1] * np.append(np.ones(len(values)), max(freedom - len(values), 0))
        parts.append((np.append(values, 0.0), np.append(along, across if counts[-1] else 0.0), counts))
    priors, squares, counts = map(np.concatenate, zip(*parts, strict=True))

    def cost(variance: float) -> float:
        return float(counts @ np.log(priors + variance) + (squares / (priors + variance)).sum())

    # A grid, because the cost can have two minima.
    grid = squares.sum() / counts.sum() * np.geomspace(1e-9, 2, 100)
    best = int(np.argmin([cost(variance) for variance in grid]))
    return 0.0 if best == 0 else float(min(grid[best] * np.geomspace(0.8, 1.25, 91), key=cost))


def _leftovers(gram: Array, folds: list[Fold]) -> Array:
    """A few held-out shapes, less their projections on the modes, in the folds' coordinates."""
    leftovers: list[Array] = []
    for modes, held_out in folds:
        values, vectors = falling_eigenpairs(modes.T @ gram @ modes)
        units = modes @ (vectors / np.sqrt(values))
        leftovers.extend((held_out - units @ (units.T @ (gram @ held_out))).T)
        if len(leftovers) >= _LEFTOVER_SAMPLES:
            break
    return np.transpose(leftovers[:_LEFTOVER_SAMPLES])
