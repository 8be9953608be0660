"""Completing shapes that lack some landmarks.

Filling a gap with its most likely value would shrink the variance. So each gap gets several random values,
drawn from what the other shapes predict for it (multiple imputation), and the model is built from all of them.
"""

import math

import numpy as np

from mcmc_shape.arrays import Array
from mcmc_shape.geometry.pose import align
from mcmc_shape.models.building.pca import Components, number_subjects, principal_components
from mcmc_shape.models.building.procrustes import pose_directions, superimpose
from mcmc_shape.models.building.residual import independent_residual

_MOST_COPIES = 24
_MOST_NUMBERS = 2_000_000
_FOLDS = 12
_TEMPLATE_ROUNDS = 3


def fill_roughly(shapes: Array, missing: Array, *, aligned: bool = False, mirror: bool = False) -> None:
    """Fill the gaps (count, n) in place, from an average shape that is posed and scaled to match each one.

    With `mirror`, it is also reflected where that matches better.
    """
    template = _first_template(shapes, missing, aligned, mirror)
    for _ in range(0 if aligned else _TEMPLATE_ROUNDS):
        moved = [_laid_on(shape, template, ~gaps, mirror) for shape, gaps in zip(shapes, missing, strict=True)]
        template = np.nanmean(moved, axis=0)
    for shape, gaps in zip(shapes, missing, strict=True):
        shape[gaps] = (template if aligned else _laid_on(template, shape, ~gaps, mirror))[gaps]


def completions(shapes: Array, missing: Array, *, aligned: bool, scale: bool) -> Array:
    """Several plausible versions of roughly filled shapes, one whole set after another: (copies·count, n, d)."""
    rng = np.random.default_rng(0)  # The same shapes always give the same model.
    copies = int(np.clip(_MOST_NUMBERS // shapes.size, 1, _MOST_COPIES))
    # The rough start fades by the share of missing values each round.
    settling = int(np.clip(math.log(0.02) / math.log(missing.mean(axis=0).max()), 2, 20))
    kept = []
    for turn in range(settling + copies):
        if not aligned:
            superimpose(shapes, scale=scale)
        components = principal_components(shapes.copy())
        pose = np.empty((shapes[0].size, 0)) if aligned else pose_directions(components.mean, scale=scale)
        if turn <= settling:
            subjects = number_subjects(components, None)
            variance = independent_residual(components, components.leave_one_out(subjects, len(shapes)), pose).variance
        _redraw(shapes, missing, components, pose, subjects % _FOLDS, variance, rng)
        if turn >= settling:
            kept.append(shapes.copy())
    return np.concatenate(kept)


def _laid_on(shape: Array, target: Array, rows: Array, mirror: bool) -> Array:
    if mirror and np.linalg.det((shape[rows] - shape[rows].mean(axis=0)).T @ target[rows]) < 0:
        shape = shape[:, ::-1]  # Exchanging two axes reflects it.
    return align(shape[rows], target[rows], scale=True).apply(shape)


def _first_template(shapes: Array, missing: Array, aligned: bool, mirror: bool) -> Array:
    """The most complete shape, with its gaps filled from others."""
    if aligned:
        return np.nanmean(shapes, axis=0)
    template = shapes[missing.sum(axis=1).argmin()].copy()
    while True:
        unknown = np.isnan(template[:, 0])
        shared = (~missing & ~unknown).sum(axis=1)
        helpful = (~missing & unknown).any(axis=1) & (shared >= shapes.shape[2])
        if not unknown.any():
            return template
        if not helpful.any():
            raise ValueError(
                f"No shape that has point {np.flatnonzero(unknown)[0]} shares {shapes.shape[2]} placed landmarks with "
                "the rest, so the shapes cannot be aligned. Build a model of each group, or place more landmarks."
            )
        best = int(np.where(helpful, shared, -1).argmax())
        common = ~missing[best] & ~unknown
        template[unknown] = _laid_on(shapes[best], template, common, mirror)[unknown]


def _redraw(
    shapes: Array,
    missing: Array,
    components: Components,
    pose: Array,
    groups: Array,
    variance: float,
    rng: np.random.Generator,
) -> None:
    """Draw every gap, in place, from a model that has not seen that shape's group, given the shape's other points."""
    mean, dim, total = components.mean.ravel(), shapes.shape[2], components.variances.sum()
    variance = max(variance, 1e-8 * total / mean.size)
    # The noise takes its variance from the modes; added on top, it would grow with every round.
    shrinkage = math.sqrt(max(1 - variance * (mean.size - pose.shape[1]) / total, 0.05))
    for group in np.unique(groups[missing.any(axis=1)]):
        others = components.scores[groups != group].mean(axis=0)
        center = mean + components.directions @ others
        # The pose of a shape with gaps is uncertain too; its prior is wide enough for any value.
        modes = shrinkage * components.without(groups == group).modes
        basis = np.hstack([components.directions @ modes, 30 * total**0.5 * pose])
        gram = basis.T @ basis + variance * np.eye(basis.shape[1])
        for index in np.flatnonzero((groups == group) & missing.any(axis=1)):
            gaps = np.repeat(missing[index], dim)
            root = np.linalg.cholesky(gram - basis[gaps].T @ basis[gaps])
            evidence = np.linalg.solve(root, np.where(gaps, 0.0, shapes[index].ravel() - center) @ basis)
            alpha = np.linalg.solve(root.T, evidence + math.sqrt(variance) * rng.standard_normal(len(root)))
            values = center[gaps] + basis[gaps] @ alpha + math.sqrt(variance) * rng.standard_normal(gaps.sum())
            shapes[index, missing[index]] = values.reshape(-1, dim)
