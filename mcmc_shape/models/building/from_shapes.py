"""Building a linear model from example shapes."""

import math
from collections.abc import Iterable
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from mcmc_shape.arrays import Array
from mcmc_shape.geometry.mesh import rms_radius
from mcmc_shape.models.base import LEAST_DISCREPANCY, USUAL_SCALE_STD
from mcmc_shape.models.building.correspondence import check_correspondence
from mcmc_shape.models.building.covariance_prior import require_suitable
from mcmc_shape.models.building.gaussian_process import MAX_RANK
from mcmc_shape.models.building.imputation import impute
from mcmc_shape.models.building.missing import completions, fill_roughly
from mcmc_shape.models.building.pca import Components, number_subjects, principal_components
from mcmc_shape.models.building.procrustes import pose_directions, superimpose
from mcmc_shape.models.building.residual import Residual, independent_residual, landmark_residual, smooth_residual
from mcmc_shape.models.building.symmetric_residual import symmetric_residual
from mcmc_shape.models.building.symmetry import Pairs, checked_pairs
from mcmc_shape.models.building.training import Shapes, gather
from mcmc_shape.models.building.truncation import check_size, count_modes
from mcmc_shape.models.discrepancy import share_for
from mcmc_shape.models.linear import ShapeModel

# From this many points on, a set without cells is taken to sample a surface or a curve.
_DENSE = 50
_BESIDE_RESIDUAL = 0.4
_COPIES = 8


def build_model(
    shapes: Shapes,
    cells: ArrayLike | None = None,
    *,
    rank: int | None = None,
    variance: float | None = None,
    scale: bool = False,
    align: bool = True,
    residual: bool | Literal["smooth", "independent"] = True,
    residual_rank: int = 60,
    subjects: Iterable[object] | None = None,
    symmetry: Pairs | None = None,
    check: bool = True,
) -> ShapeModel:
    """Align shapes in correspondence, and model them by their principal components (divisor N − 1).

    `shapes` are Meshes, Landmarks or arrays (n, d); a row with NaN is a missing landmark. `rank` or `variance`, a
    share, limits the principal modes. `scale` takes size out of the modes, and the model remembers its range.
    `align=False` takes the shapes as they lie.

    Leaving subjects out shows what the modes cannot represent. For landmarks, that `residual` becomes the
    model's `noise_variance`. For meshes, outlines and 50 points or more it is mostly a smooth deformation, in up
    to `residual_rank` further basis columns. `residual=False` gives textbook PCA, whose intervals are too narrow.
    `subjects` labels each shape, so that shapes of one person are left out together.
    `symmetry` lists the pairs of left and right landmarks, by name or by row, so that one side predicts the other.

    `check=False` accepts shapes that look shuffled, mirrored or in other units.
    """
    check_size(rank, variance)
    if not isinstance(residual_rank, int | np.integer) or not 1 <= residual_rank <= MAX_RANK:
        raise ValueError(f"residual_rank must be a whole number from 1 to {MAX_RANK}, but it is {residual_rank!r}.")
    if residual not in (True, False, "smooth", "independent"):
        raise ValueError(f'residual must be True, False, "smooth" or "independent", but it is {residual!r}.')
    if symmetry is not None and not (residual and residual != "independent" and align):
        raise ValueError("The symmetry is that of the aligned shapes' residual, so it needs `residual` and `align`.")
    components, cells, pairs = _analysed(shapes, cells, symmetry, scale=scale, align=align, check=check)
    mean = components.mean
    count = count_modes(components.variances, rank, variance)

    rest = Residual(np.empty((mean.size, 0)), 0.0)
    if pairs is not None:
        rest = symmetric_residual(components, pairs, count, scale=scale)
    elif residual:
        pose = pose_directions(mean, scale=scale) if align else np.empty((mean.size, 0))
        folds = components.leave_one_out(number_subjects(components, subjects), count)
        if residual == "smooth" or (residual != "independent" and (cells is not None or len(mean) >= _DENSE)):
            rest = smooth_residual(components, folds, pose, cells, count, residual_rank)
        else:
            rest = (independent_residual if residual == "independent" else landmark_residual)(components, folds, pose)
    basis = np.hstack([components.directions[:, :count], rest.columns])
    basis[:, :count] *= np.sqrt(components.variances[:count])
    # The discrepancy has no symmetry, so more than the asymmetric part would undo what one side says of the other.
    unexplained = rest if pairs is None else rest._replace(columns=rest.columns[:, :0])
    return ShapeModel(
        mean,
        basis,
        cells,
        noise_variance=rest.variance,
        noise_length=rest.length,
        discrepancy_std=_discrepancy_std(unexplained, mean) if residual else None,
        local_share=_local_share(rest, count) if residual else None,
        scale_std=None
        if components.sizes is None
        else _scale_std(components.sizes[: len(components.sizes) // components.copies]),
    )


def _discrepancy_std(rest: Residual, mean: Array) -> float:
    """As much again as the residual, which was measured on whole shapes: a part, or a scan, says less of the rest."""
    std = math.sqrt(np.vdot(rest.columns, rest.columns) / mean.size + rest.variance)
    return max(LEAST_DISCREPANCY * rms_radius(mean), std)


def _local_share(rest: Residual, count: int) -> float:
    """A residual's columns are local modes already. Without them, its variance still does part of their work."""
    return 0.0 if rest.columns.size else _BESIDE_RESIDUAL * share_for(count + 1)


def _scale_std(sizes: Array) -> float:
    """The spread of a new subject's log size about the median. One more subject of the usual spread steadies it."""
    return math.sqrt((np.log(sizes) @ np.log(sizes) + USUAL_SCALE_STD**2) / len(sizes) * (1 + 1 / len(sizes)))


def analyse(
    shapes: Shapes, cells: ArrayLike | None, *, scale: bool, align: bool, check: bool
) -> tuple[Components, Array | None]:
    """Check, complete and align the shapes, and return their principal components and cells."""
    return _analysed(shapes, cells, None, scale=scale, align=align, check=check)[:2]


def _analysed(
    shapes: Shapes, cells: ArrayLike | None, symmetry: Pairs | None, *, scale: bool, align: bool, check: bool
) -> tuple[Components, Array | None, Array | None]:
    if scale and not align:
        raise ValueError("scale=True is part of the alignment, so it cannot go with align=False.")
    points, cells, names = gather(shapes, cells)
    count, missing = len(points), np.isnan(points[..., 0])
    checked_and_filled(points, names, scale=scale, check=check, align=align)
    pairs = None
    if symmetry is not None:
        require_suitable(points, "A model with symmetry")
        pairs = checked_pairs(symmetry, points, names)
    if missing.any() and pairs is not None:
        unknown, rng = np.repeat(missing[..., None], points.shape[2], axis=2), np.random.default_rng(0)
        points = np.concatenate(impute(points, unknown, pairs, scale=scale, draws=_COPIES, rng=rng).draws)
    elif missing.any():
        points = completions(points, missing, aligned=not align, scale=scale)
    sizes = superimpose(points, scale=scale) if align else None
    components = principal_components(points, len(points) // count)
    return components._replace(sizes=sizes if scale else None), cells, pairs


def checked_and_filled(
    points: Array, names: list[str] | None, *, scale: bool, check: bool, align: bool = True
) -> Array:
    """The shapes (count, n, d), with rough values put in the place of their rows of NaN."""
    missing = np.isnan(points[..., 0])
    for index, (shape, gaps) in enumerate(zip(points, missing, strict=True)):
        placed = shape[~gaps] if gaps.any() else shape
        if (placed == placed[0]).all():
            raise ValueError(f"All the points of shape {index} are at {placed[0].tolist()}. Leave that shape out.")
    if missing.any():
        fill_roughly(points, missing, aligned=not align)
    if check:
        check_correspondence(points, names, scale=scale, missing=missing)
    return points
