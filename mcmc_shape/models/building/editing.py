"""New models from old ones. Each function leaves its argument alone."""

import numpy as np
from numpy.typing import ArrayLike

from mcmc_shape.arrays import Array
from mcmc_shape.geometry.anchors import anchor
from mcmc_shape.geometry.pose import Pose
from mcmc_shape.models.building.coarsening import coarsen
from mcmc_shape.models.building.gaussian_process import kernel_basis, unrepresented
from mcmc_shape.models.building.kernels import Kernel
from mcmc_shape.models.building.pca import falling_eigenpairs
from mcmc_shape.models.building.reflection import reflection
from mcmc_shape.models.building.truncation import check_size, count_modes
from mcmc_shape.models.linear import ShapeModel
from mcmc_shape.models.noise_field import field_length, field_step_variance, step_variance


def principal_variances(model: ShapeModel) -> Array:
    """The variances along the model's principal directions, the largest first, (rank,).

    They are summed over the points, and leave out `noise_variance`. The basis need not be orthogonal.
    """
    columns = model.basis.reshape(-1, model.rank)
    return np.clip(np.linalg.eigvalsh(columns.T @ columns)[::-1], 0, None)


def truncate_model(
    model: ShapeModel, rank: int | None = None, *, variance: float | None = None, residual: bool = True
) -> ShapeModel:
    """The model's leading `rank` principal modes, or enough for the share `variance` of their variance.

    The variance that is dropped joins `noise_variance`, unless `residual` is False. The new basis is orthogonal,
    so coefficients keep their meaning only if the old one was too.
    """
    check_size(rank, variance, required=True)
    columns = model.basis.reshape(-1, model.rank)
    values, vectors = falling_eigenpairs(columns.T @ columns)
    count = count_modes(values, rank, variance)
    kept = vectors[:, :count]
    kept = kept * np.sign(kept[np.abs(kept).argmax(axis=0), np.arange(count)])
    mesh, basis = model.mean_shape(), (columns @ kept).reshape(*model.mean.shape, -1)
    if count < len(values):  # What made local modes needless may be among the modes that go.
        model = model.changed(local_share=model.local_share or None)
    if not residual or count == len(values):
        return _with_basis(model, basis)
    step = step_variance(mesh, model.basis) - step_variance(mesh, basis)
    return _with_basis(model, basis, values[count:].sum() / model.mean.size, step)


def augment_model(
    model: ShapeModel, kernel: Kernel, rank: int | None = None, *, variance: float | None = None, residual: bool = True
) -> ShapeModel:
    """The model plus an independent deformation from `kernel`, whose modes follow the model's own.

    `rank` or `variance` says how many modes are added, and the rest joins `noise_variance`, as in `build_gp_model`.
    """
    mesh = model.mean_shape()
    added = kernel_basis(mesh, kernel, rank, variance)
    rest = unrepresented(mesh, kernel, added) if residual else ()
    return _with_basis(model, np.concatenate([model.basis, added], axis=2), *rest)


def decimate_model(model: ShapeModel, n_points: int) -> ShapeModel:
    """The model on a coarser mesh of about `n_points` points. Coefficients keep their meaning."""
    coarse = coarsen(model.mean_shape(), n_points)
    anchors = anchor(coarse.points, model.mean, model.cells)
    reference = anchors.interpolate(model.reference) + anchors.offsets
    return model.changed(
        mean=coarse.points, basis=anchors.interpolate(model.basis), cells=coarse.cells, reference=reference
    )


def mirror_model(model: ShapeModel, normal: str | int | ArrayLike = "x", origin: ArrayLike | None = None) -> ShapeModel:
    """The model of the other side of the body. Point ids and coefficients keep their meaning.

    The mirror plane has this `normal`, an axis or a vector, and passes through `origin`, by default zero.
    """
    # Reversing each cell's orientation keeps its normal pointing outwards.
    cells = None if model.cells is None else model.cells[:, [1, 0, *range(2, model.cells.shape[1])]]
    return _transformed(model, *reflection(normal, origin, model.dim), cells)


def move_model(model: ShapeModel, pose: Pose | ArrayLike) -> ShapeModel:
    """The model moved by a Pose, or by a (d + 1, d + 1) matrix that turns, shifts and perhaps scales it evenly."""
    dim = model.dim
    if isinstance(pose, Pose):
        if len(pose.center) != dim:
            raise ValueError(f"The pose has dimension {len(pose.center)}, but the model {dim}.")
        return _transformed(model, pose.scale * pose.matrix, pose.apply(np.zeros((1, dim)))[0], model.cells)
    matrix = np.asarray(pose, dtype=np.float64)
    if matrix.shape != (dim + 1, dim + 1) or not np.allclose(matrix[dim], np.eye(dim + 1)[dim]):
        raise ValueError(
            f"Give a Pose, or a ({dim + 1}, {dim + 1}) matrix with the translation in its last column, not {pose!r}."
        )
    linear = matrix[:dim, :dim]
    stretches = np.linalg.svd(linear, compute_uv=False)
    if np.linalg.det(linear) <= 0 or stretches[0] > 1.001 * stretches[-1]:
        raise ValueError(
            "The matrix must only turn, shift and scale evenly, but it mirrors or stretches. "
            "For a mirror image, use mirror_model."
        )
    return _transformed(model, linear, matrix[:dim, dim], model.cells)


def _with_basis(model: ShapeModel, basis: Array, variance: float = 0.0, step: float = 0.0) -> ShapeModel:
    """The model with other modes, and more noise of this `variance` and `step` variance along an edge."""
    mesh, total, length = model.mean_shape(), model.noise_variance + variance, model.noise_length
    if variance:
        length = field_length(mesh, total, step + field_step_variance(mesh, model.noise_variance, length)) or length
    return model.changed(basis=basis, noise_variance=total, noise_length=length)


def _transformed(model: ShapeModel, matrix: Array, shift: Array, cells: Array | None) -> ShapeModel:
    growth = np.vdot(matrix, matrix) / model.dim
    moved = model.changed(
        mean=model.mean @ matrix.T + shift,
        basis=matrix @ model.basis,
        cells=cells,
        reference=model.reference @ matrix.T + shift,
        noise_variance=model.noise_variance * growth,
        noise_length=model.noise_length * np.sqrt(growth),
        discrepancy_std=model.discrepancy_std and model.discrepancy_std * np.sqrt(growth),
    )
    if abs(growth - 1) > 0.01:  # Scaling is how a model gets another unit.
        moved.unit = None
    return moved
