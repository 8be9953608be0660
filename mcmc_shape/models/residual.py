"""What the principal modes cannot represent, estimated from subjects that were held out.

Every variance here maximises the density of held-out subjects under the mean and modes of the others. So it
takes in the sampling error of that mean and those modes, and whatever truncation dropped.
"""

from typing import NamedTuple

import numpy as np

from mcmc_shape.arrays import Array
from mcmc_shape.geometry.mesh import Mesh, rms_radius
from mcmc_shape.models.gaussian_process import kernel_basis
from mcmc_shape.models.kernels import GaussianKernel, Kernel
from mcmc_shape.models.pca import Components, Fold, falling_eigenpairs
from mcmc_shape.models.quadrature import spread_points
from mcmc_shape.models.truncation import count_modes

_NODES = 400
_ROUNDS = 30
# The log density per held-out coordinate that correlation must gain over independent noise to count as real.
_LEAST_GAIN = 0.01
_SMOOTH_SHARE = 0.9999
# Independent noise of this std, in edge lengths, adds about 1% to a surface's area.
_HARMLESS_ROUGHNESS = 0.06
_LEFTOVER_SAMPLES = 8


class Residual(NamedTuple):
    """Further basis `columns` (n·d, k), and an independent `variance` on every coordinate."""

    columns: Array
    variance: float


def independent_residual(components: Components, folds: list[Fold], pose: Array) -> Residual:
    """One variance for all coordinates. `pose` (n·d, k) holds the directions that alignment removed."""
    variance = _independent_variance(np.eye(components.scores.shape[1]), folds, len(pose) - pose.shape[1])
    return Residual(np.empty((len(pose), 0)), variance)


def smooth_residual(
    components: Components, folds: list[Fold], pose: Array, cells: Array | None, rank: int, most_columns: int
) -> Residual:
    """A smooth deformation and a small independent variance; only the latter if no correlation shows.

    The model keeps `rank` principal modes, and has room for `most_columns` more columns.
    """
    fitted = _fit_kernel(components, folds, pose)
    if fitted is None:
        return independent_residual(components, folds, pose)
    kernel, nugget, trust = fitted
    columns = kernel_basis(Mesh(components.mean), kernel, most_columns + pose.shape[1], None).reshape(len(pose), -1)
    columns -= pose @ (pose.T @ columns)
    values, vectors = falling_eigenpairs(columns.T @ columns)
    count = min(most_columns, count_modes(values, None, _SMOOTH_SHARE), max(int((values > nugget / 2).sum()), 1))
    columns, values = columns @ vectors[:, :count], values[:count]

    # The kernel has lost its finest modes, so the independent part is estimated again, on every point.
    cross = components.directions.T @ columns
    gram = np.block([[np.eye(len(cross)), cross], [cross.T, np.diag(values)]])
    folds = _with_modes([Fold(np.sqrt(trust) * modes, held_out) for modes, held_out in folds], np.eye(count))
    freedom = len(pose) - pose.shape[1]
    variance = _independent_variance(gram, folds, freedom)
    gains = np.ones(count)
    if cells is not None and variance > 0:
        # Fine but smooth detail would, as independent noise, crumple the surface. The columns take it instead.
        weights = _leftovers(gram, folds)
        leftovers = components.directions @ weights[: len(cross)] + columns @ weights[len(cross) :]
        rough = _rough_part(variance, leftovers.reshape(*components.mean.shape, -1), components.mean, cells)
        gains += (variance - rough) * freedom / (count * values)
        variance = rough

    # The best covariance is trust·S + K, but the model keeps the sample covariance S whole. Adding all of K would
    # count much twice, so add the positive part of K − (1 − trust)·S, the least that leaves no direction too narrow.
    # Where the small modes earn a high trust, the large ones still overlap K, so the total variance limits it.
    trust = min(trust, max(1 - (gains @ values + variance * freedom) / components.variances[:rank].sum(), 0.0))
    surplus = np.zeros(len(cross))
    surplus[:rank] = (1 - trust) * components.variances[:rank]
    weights = _positive_part(gram, np.concatenate([-surplus, gains]))
    columns = columns @ weights[len(cross) :]
    columns += components.directions @ weights[: len(cross)]
    return Residual(columns, variance)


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


def _fit_kernel(components: Components, folds: list[Fold], pose: Array) -> tuple[Kernel, float, float] | None:
    """The best kernel, independent variance and weight of the modes' covariance, judged on a few nodes.

    The kernel is a sum of Gaussians with lengths an octave apart. None if it does no better than noise.
    """
    from scipy.spatial import KDTree

    count, dim = components.mean.shape
    ids = spread_points(components.mean, _NODES)[0]
    nodes = components.mean[ids]
    spacing = np.median(KDTree(nodes).query(nodes, [2])[0])
    longest = 2 * rms_radius(nodes)
    lengths = longest / 2.0 ** np.arange(max(int(np.log2(longest / spacing)), 0) + 1)
    parts = np.array([GaussianKernel(1.0, length).terms(nodes, nodes)[0].spatial for length in lengths])
    parts = np.concatenate([parts, np.eye(len(nodes))[None]])

    # Alignment removed the pose, so it gets a prior wide enough for any value.
    frame = np.concatenate([block.reshape(count, dim, -1)[ids] for block in (components.directions, pose)], axis=2)
    total = components.variances.sum()
    folds = _with_modes(folds, 30 * np.sqrt(total) * np.eye(pose.shape[1]))
    level = total / components.mean.size
    amplitudes, trust, density = _fit_amplitudes(parts, frame, folds, pose.shape[1], level)
    if density - _fit_amplitudes(parts[-1:], frame, folds, pose.shape[1], level)[2] < _LEAST_GAIN:
        return None
    kernels = [GaussianKernel(np.sqrt(a), length) for a, length in zip(amplitudes[:-1], lengths, strict=True)]
    return sum(kernels[1:], start=kernels[0] * 1.0), float(amplitudes[-1]), trust


def _fit_amplitudes(
    parts: Array, frame: Array, folds: list[Fold], n_pose: int, level: float
) -> tuple[Array, float, float]:
    """The best a and trust ≤ 1 for C = trust·modes·modesᵀ + Σ aₗKₗ, and the held-out log density per coordinate.

    Kₗ is `parts[l]` (m, m) on each axis, and `frame` (m, d, q) takes the folds' coordinates to the nodes. The last
    `n_pose` modes keep their size, and `level` is the data's variance. At the optimum, yᵀC⁻¹KₗC⁻¹y = tr(C⁻¹Kₗ)
    summed over held-out shapes y, so each round multiplies aₗ by the ratio of the two sides (MacKay's update).
    """
    size, dim, width = frame.shape
    fields = dim * sum(fold.held_out.shape[1] for fold in folds)
    amplitudes, previous = np.full(len(parts), level / (2 * len(parts))), -np.inf
    trust = 1.0
    for _ in range(_ROUNDS):
        covariance = np.tensordot(amplitudes, parts, 1)
        precision = np.linalg.inv(covariance)
        solved = (precision @ frame.reshape(size, -1)).reshape(-1, width)
        gram = frame.reshape(-1, width).T @ solved
        cost, explained, errors = fields * np.linalg.slogdet(covariance)[1], np.zeros((width, width)), []
        used, offered = 1e-12, 1e-12
        for modes, held_out in folds:  # Woodbury's identity, with the modes as the low-rank part.
            free = np.arange(modes.shape[1]) < modes.shape[1] - n_pose
            modes = modes * np.where(free, np.sqrt(trust), 1.0)
            posterior = np.linalg.inv(np.eye(len(free)) + modes.T @ gram @ modes)
            alpha = posterior @ (modes.T @ (gram @ held_out))
            errors.append(held_out - modes @ alpha)
            explained += held_out.shape[1] * modes @ posterior @ modes.T
            cost += np.vdot(errors[-1], gram @ held_out) - held_out.shape[1] * np.linalg.slogdet(posterior)[1]
            used += (alpha[free] ** 2).sum()
            offered += held_out.shape[1] * (1 - posterior.diagonal()[free]).sum()
        density = -0.5 * cost / (fields * size)
        if abs(density - previous) < 1e-5:
            break
        scaled = (solved @ np.hstack(errors)).reshape(size, -1)
        expected = fields * precision - (solved @ explained).reshape(size, -1) @ solved.reshape(size, -1).T
        ratios = np.tensordot(parts, scaled @ scaled.T) / np.maximum(np.tensordot(parts, expected), 1e-9 / level)
        # The floor keeps the covariance invertible when the modes explain everything.
        amplitudes, previous = np.maximum(amplitudes * np.clip(ratios, 0.1, 10), 1e-6 * level), density
        trust = float(np.clip(trust * used / offered, 1e-3, 1.0))
    return amplitudes, trust, float(density)


def _with_modes(folds: list[Fold], extra: Array) -> list[Fold]:
    """The folds with further coordinates, in which the modes are `extra` and the held-out shapes zero."""
    from scipy.linalg import block_diag

    return [Fold(block_diag(modes, extra), np.pad(held_out, ((0, len(extra)), (0, 0)))) for modes, held_out in folds]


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


def _rough_part(variance: float, leftovers: Array, points: Array, cells: Array) -> float:
    """How much of `variance` can be independent without making surfaces rougher than the subjects' own."""
    starts, ends = cells[:, 0], cells[:, 1]
    differences = np.mean((leftovers[starts] - leftovers[ends]) ** 2)
    uncorrelated = differences / max(2 * np.mean(leftovers**2), np.finfo(float).tiny)
    harmless = _HARMLESS_ROUGHNESS**2 * np.mean(((points[starts] - points[ends]) ** 2).sum(axis=1))
    return float(min(variance, uncorrelated * variance + harmless))
