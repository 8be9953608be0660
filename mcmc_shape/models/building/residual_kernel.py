"""The kernel of a smooth residual, fitted to held-out subjects on a few nodes of the shape."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from mcmc_shape.arrays import Array
from mcmc_shape.geometry.mesh import rms_radius
from mcmc_shape.models.building.kernels import GaussianKernel
from mcmc_shape.models.building.local_kernel import LocalKernel
from mcmc_shape.models.building.pca import Components, Fold, with_modes
from mcmc_shape.models.interval_score import interval_score
from mcmc_shape.models.quadrature import random_thirds

_ROUNDS = 30
# The log density per held-out coordinate that correlation must gain over independent noise to count as real.
_LEAST_GAIN = 0.01
# Regions are hidden on this many nodes, this many times in all, to try these factors on the kernel.
_REGION_NODES, _REGIONS = 120, 160
_FACTORS = 2.0 ** np.arange(-2, 3)


class FittedKernel(NamedTuple):
    """Held-out subjects are best described by trust·(the others' covariance) + `kernel` + an independent `nugget`."""

    kernel: LocalKernel
    nugget: float
    trust: float


class _Errors(NamedTuple):
    """The held-out subjects y under C = trust·modes·modesᵀ + K, where K is the same on each axis.

    `precision` is K⁻¹ (m, m), `solved` K⁻¹·frame (m·d, q), and `scaled` C⁻¹y (m·d, subjects). C⁻¹, summed over the
    subjects, is subjects·K⁻¹ − solved·`explained`·solvedᵀ. The trust is right where `trust_ratio` is 1.
    """

    precision: Array
    solved: Array
    scaled: Array
    explained: Array
    density: float
    trust_ratio: float


@dataclass(frozen=True, eq=False)
class _Evidence:
    """`frame` (m, d, q) takes the folds' coordinates to the nodes. Their last `n_pose` modes are the pose's."""

    frame: Array
    folds: list[Fold]
    n_pose: int
    level: float

    def trusted(self, modes: Array, trust: float) -> Array:
        return modes * np.where(np.arange(modes.shape[1]) < modes.shape[1] - self.n_pose, np.sqrt(trust), 1.0)

    def errors(self, covariance: Array, trust: float) -> _Errors:
        size, dim, width = self.frame.shape
        fields = dim * sum(fold.held_out.shape[1] for fold in self.folds)
        precision = np.linalg.inv(covariance)
        solved = (precision @ self.frame.reshape(size, -1)).reshape(-1, width)
        gram = self.frame.reshape(-1, width).T @ solved
        cost, explained, errors = fields * np.linalg.slogdet(covariance)[1], np.zeros((width, width)), []
        used, offered = 1e-12, 1e-12
        for modes, held_out in self.folds:  # Woodbury's identity, with the modes as the low-rank part.
            modes, free = self.trusted(modes, trust), slice(modes.shape[1] - self.n_pose)
            posterior = np.linalg.inv(np.eye(modes.shape[1]) + modes.T @ gram @ modes)
            alpha = posterior @ (modes.T @ (gram @ held_out))
            errors.append(held_out - modes @ alpha)
            explained += held_out.shape[1] * modes @ posterior @ modes.T
            cost += np.vdot(errors[-1], gram @ held_out) - held_out.shape[1] * np.linalg.slogdet(posterior)[1]
            used += (alpha[free] ** 2).sum()
            offered += held_out.shape[1] * (1 - posterior.diagonal()[free]).sum()
        density = -0.5 * cost / (fields * size)
        return _Errors(precision, solved, solved @ np.hstack(errors), explained, density, used / offered)


def fit_kernel(components: Components, folds: list[Fold], pose: Array, ids: Array) -> FittedKernel | None:
    """The best sum of Gaussians with lengths an octave apart, on the points `ids`; None if noise does as well."""
    from scipy.spatial import KDTree

    count, dim = components.mean.shape
    nodes = components.mean[ids]
    spacing = np.median(KDTree(nodes).query(nodes, [2])[0])
    longest = 2 * rms_radius(nodes)
    lengths = longest / 2.0 ** np.arange(max(int(np.log2(longest / spacing)), 0) + 1)
    parts = np.array([GaussianKernel(1.0, length).terms(nodes, nodes)[0].spatial for length in lengths])
    parts = np.concatenate([parts, np.eye(len(nodes))[None]])

    # Alignment removed the pose, so it gets a prior wide enough for any value.
    frame = np.concatenate([block.reshape(count, dim, -1)[ids] for block in (components.directions, pose)], axis=2)
    total = components.variances.sum()
    folds = with_modes(folds, 30 * np.sqrt(total) * np.eye(pose.shape[1]))
    evidence = _Evidence(frame, folds, pose.shape[1], total / components.mean.size)
    amplitudes, trust, errors = _fit_amplitudes(parts, evidence)
    if errors.density - _fit_amplitudes(parts[-1:], evidence)[2].density < _LEAST_GAIN:
        return None

    # A subject's part at scale l is estimated as aₗKₗC⁻¹y.
    subjects = errors.scaled.shape[1]
    fields = (parts[:-1] @ errors.scaled.reshape(len(nodes), -1)).reshape(len(lengths), *nodes.shape, subjects)
    expected = np.array([_expected_moments(part, errors) for part in parts[:-1]])
    kernel = LocalKernel(nodes, lengths, amplitudes[:-1], fields @ fields.mT, expected, subjects)
    fitted = FittedKernel(kernel, float(amplitudes[-1]), trust)
    # The subjects' own spread is only estimated, which widens a prediction as in Student's t distribution.
    factor = _cut_factor(fitted, fields, evidence) * (1 + 1 / subjects)
    return fitted._replace(kernel=replace(kernel, amplitudes=kernel.amplitudes * _factors(kernel, factor)))


def _fit_amplitudes(parts: Array, evidence: _Evidence) -> tuple[Array, float, _Errors]:
    """The a and trust ≤ 1 for which C = trust·modes·modesᵀ + Σ aₗKₗ makes the held-out subjects most probable.

    Kₗ is `parts[l]` (m, m) on each axis. At the optimum, yᵀC⁻¹KₗC⁻¹y = tr(C⁻¹Kₗ) summed over held-out shapes y,
    so each round multiplies aₗ by the ratio of the two sides (MacKay's update).
    """
    size, level = parts.shape[1], evidence.level
    amplitudes, trust = np.full(len(parts), level / (2 * len(parts))), 1.0
    errors, ceilings = evidence.errors(np.tensordot(amplitudes, parts, 1), trust), _ceilings(parts, evidence)
    for _ in range(_ROUNDS):
        scaled, solved = errors.scaled.reshape(size, -1), errors.solved
        expected = scaled.shape[1] * errors.precision
        expected -= (solved @ errors.explained).reshape(size, -1) @ solved.reshape(size, -1).T
        ratios = np.tensordot(parts, scaled @ scaled.T) / np.maximum(np.tensordot(parts, expected), 1e-9 / level)
        # The floor keeps the covariance invertible when the modes explain everything.
        amplitudes = np.maximum(np.minimum(amplitudes * np.clip(ratios, 0.1, 10), ceilings), 1e-6 * level)
        trust = float(np.clip(trust * errors.trust_ratio, 1e-3, 1.0))
        previous, errors = errors.density, evidence.errors(np.tensordot(amplitudes, parts, 1), trust)
        if abs(errors.density - previous) < 1e-5:
            break
    return amplitudes, trust, errors


def _ceilings(parts: Array, evidence: _Evidence) -> Array:
    """The amplitude at which each part alone varies as much as the held-out subjects do, the pose aside.

    On very smooth shapes, the likelihood would blow up a long scale to use its faint tail for finer detail.
    """
    size, dim, width = evidence.frame.shape
    frame = evidence.frame.reshape(-1, width)
    pose = np.linalg.qr(frame[:, width - evidence.n_pose :])[0].reshape(size, -1)
    shapes = frame @ np.hstack([fold.held_out for fold in evidence.folds])
    return np.vdot(shapes, shapes) / shapes.shape[1] / (size * dim - np.tensordot(parts, pose @ pose.T))


def _expected_moments(part: Array, errors: _Errors) -> Array:
    """The second moments (m, d, d) of `part`·C⁻¹y at each node, summed over subjects that C describes."""
    solved = (part @ errors.solved.reshape(len(part), -1)).reshape(len(part), -1, len(errors.explained))
    alone = errors.scaled.shape[1] * np.vecdot(part @ errors.precision, part)
    turned = (solved.reshape(-1, len(errors.explained)) @ errors.explained).reshape(solved.shape)
    return alone[:, None, None] * np.eye(solved.shape[1]) - turned @ solved.mT


def _factors(kernel: LocalKernel, factor: float) -> Array:
    """The finest scale says little about a large hidden part, so it is left alone."""
    return np.append(np.full(len(kernel.lengths) - 1, factor), 1.0)


def _cut_factor(fitted: FittedKernel, fields: Array, evidence: _Evidence) -> float:
    """The factor on the kernel with the least interval score when a third is cut away.

    The likelihood is that of whole shapes, in which fine detail outvotes all else, so it says little
    of how a shape goes on beyond what was seen. Each fold's subjects are also left out of the kernel's pattern.
    """
    from scipy.interpolate import CubicSpline

    kernel, rng = fitted.kernel, np.random.default_rng(0)
    nodes = kernel.nodes[:_REGION_NODES]
    size, dim = nodes.shape
    frame = evidence.frame[:size].reshape(nodes.size, -1)
    scores, bounds = np.zeros(len(_FACTORS)), np.cumsum([fold.held_out.shape[1] for fold in evidence.folds])
    for (modes, held_out), own in zip(evidence.folds, np.split(fields, bounds[:-1], axis=3), strict=True):
        others = replace(kernel, observed=kernel.observed - own @ own.mT, count=kernel.count - own.shape[3])
        scales, trusted = others.matrices(size), frame @ evidence.trusted(modes, fitted.trust)
        fixed = trusted @ trusted.T + (fitted.nugget + 1e-4 * evidence.level) * np.eye(nodes.size)
        regions = random_thirds(nodes, _REGIONS // len(bounds), rng)
        rows = (regions[..., None] * dim + np.arange(dim)).reshape(len(regions), -1)
        for index, factor in enumerate(_FACTORS):
            covariance = fixed + np.tensordot(_factors(kernel, factor), scales, 1)
            scores[index] += held_out.shape[1] * _hidden_score(np.linalg.inv(covariance), frame @ held_out, rows, dim)
    curve = CubicSpline(np.log(_FACTORS), scores)
    flat = curve.derivative().roots(extrapolate=False)
    return float(np.exp(min([*curve.x, *flat[np.isfinite(flat)]], key=curve)))


def _hidden_score(precision: Array, shapes: Array, rows: Array, dim: int) -> float:
    """When the coordinates `rows` (regions, k·d) of `shapes` are hidden, along the axes of each point's ellipsoid."""
    covariance = np.linalg.inv(precision[rows[:, :, None], rows[:, None]])
    errors = (covariance @ (precision @ shapes)[rows]).reshape(len(rows), -1, dim, shapes.shape[1])
    blocks = np.einsum("rkikj->rkij", covariance.reshape(len(rows), -1, dim, errors.shape[1], dim))
    variances, axes = np.linalg.eigh(blocks)
    return interval_score(np.abs(axes.mT @ errors), np.sqrt(np.maximum(variances, 0.0))[..., None])
