"""Rigid and similarity transforms in Scalismo's convention."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from mcmc_shape.arrays import Array
from mcmc_shape.geometry.rotations import angles_from_matrix, matrix_from_angles, n_angles, nearest_rotation


@dataclass(frozen=True, eq=False)
class Pose:
    """x ↦ scale·R(x − center) + center + translation, with R given by the Euler angles `rotation`."""

    translation: Array
    rotation: Array
    center: Array
    scale: float = 1.0

    def __post_init__(self) -> None:
        for name in ("translation", "rotation", "center"):
            object.__setattr__(self, name, np.atleast_1d(np.asarray(getattr(self, name), dtype=np.float64)))
        dim = len(self.center)
        if dim not in (2, 3) or self.translation.shape != (dim,) or self.rotation.shape != (n_angles(dim),):
            raise ValueError(
                "A pose has 3 translations, 3 angles and a centre of 3 coordinates in 3D, or 2, 1 and 2 in 2D, "
                f"but these have shapes {self.translation.shape}, {self.rotation.shape} and {self.center.shape}."
            )

    @property
    def matrix(self) -> Array:
        """The rotation matrix R."""
        return matrix_from_angles(self.rotation)

    def apply(self, points: ArrayLike) -> Array:
        """Move points of shape (..., d)."""
        return transform(np.asarray(points), self.scale * self.matrix, self.center, self.translation)

    def inverse(self) -> "Pose":
        matrix = self.matrix.T
        translation = -matrix @ self.translation / self.scale
        return Pose(translation, angles_from_matrix(matrix), self.center, 1 / self.scale)


def transform(points: Array, matrix: Array, center: Array, translation: Array) -> Array:
    """matrix·(x − center) + center + translation for points (..., k, d) and poses with leading axes."""
    if matrix.ndim == 2:
        return (points - center) @ matrix.T + (center + translation)
    # NumPy is three times as fast when the points, and not the axes, run along memory.
    posed = matrix @ points.mT
    posed += (center + translation - matrix @ center)[..., None]
    return posed.mT


def align(
    source: Array,
    target: Array,
    *,
    center: Array | None = None,
    weights: Array | None = None,
    scale: bool = False,
) -> Pose:
    """The least-squares pose that takes `source` onto the corresponding `target`, both (k, d).

    It turns about `center`, by default the source's weighted average.
    """
    weights = np.full(len(source), 1 / len(source)) if weights is None else weights / weights.sum()
    source_mean, target_mean = weights @ source, weights @ target
    centred = source - source_mean
    cross = (target - target_mean).T @ (weights[:, None] * centred)
    matrix = nearest_rotation(cross)
    factor = float(np.vdot(matrix, cross) / (weights @ (centred**2).sum(axis=1))) if scale else 1.0
    center = source_mean if center is None else center
    translation = target_mean - center - factor * matrix @ (source_mean - center)
    return Pose(translation, angles_from_matrix(matrix), center, factor)
