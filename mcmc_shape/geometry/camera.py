"""A calibrated projection from the world to a picture."""

import numpy as np
from numpy.typing import ArrayLike

from mcmc_shape.arrays import Array


class Camera:
    """The 3 × 4 `matrix` takes (x, y, z, 1) to (w·column, w·row, w). Any multiple of it is the same camera."""

    def __init__(self, matrix: ArrayLike) -> None:
        array = np.array(matrix, dtype=np.float64)
        if array.shape != (3, 4) or not np.isfinite(array).all():
            turned = " It seems to be transposed." if array.shape == (4, 3) else ""
            raise ValueError(f"A camera is a 3 x 4 matrix of finite numbers, but this has shape {array.shape}.{turned}")
        lengths = np.linalg.norm(array[:, :3], axis=1)
        self.is_parallel = bool(lengths[2] <= 1e-12 * abs(array[2, 3]))
        rows = (array[:, :3] / np.maximum(lengths, 1e-300)[:, None])[: 3 - self.is_parallel]
        if np.linalg.matrix_rank(rows, 1e-9) < len(rows) or not array[2].any():
            raise ValueError(f"The camera's matrix is singular, so it makes no picture: {array.tolist()}.")
        self.matrix = array

    @classmethod
    def facing(cls, source: ArrayLike, target: ArrayLike, focal: float, up: ArrayLike = (0, 0, 1)) -> "Camera":
        """From `source` towards `target`, which is seen at (0, 0). `focal` is the detector's distance in pixels."""
        forward = np.subtract(target, source, dtype=np.float64)
        right = np.cross(forward, np.asarray(up))
        axes = np.array([right, np.cross(forward, right), forward])
        axes *= np.array([[focal], [focal], [1.0]]) / (np.linalg.norm(axes, axis=1, keepdims=True) + 1e-300)
        return cls(np.column_stack([axes, -axes @ np.asarray(source)]))

    def project(self, points: ArrayLike) -> Array:
        """The pixels (..., 2) of points (..., 3)."""
        seen = np.asarray(points) @ self.matrix[:, :3].T + self.matrix[:, 3]
        return seen[..., :2] / seen[..., 2:]

    def depths(self, points: Array) -> Array:
        """w for points (..., 3): a multiple of the distance in front of the source."""
        return points @ self.matrix[2, :3] + self.matrix[2, 3]

    def planes(self, pixels: Array) -> Array:
        """For each of the pixels (k, 2), two planes (k, 2, 4) that meet in its line of sight."""
        return self.matrix[:2] - pixels[:, :, None] * self.matrix[2]

    @property
    def front(self) -> float:
        """The sign of w on the subject's side of the source.

        By custom w is positive there, the picture is not mirrored, and the world's origin is on that side too.
        A calibration may break any one of these, so they vote.
        """
        source_at_origin = abs(self.matrix[2, 3]) < 1e-9 * np.linalg.norm(self.matrix[2, :3])
        origin = 0.0 if source_at_origin else np.sign(self.matrix[2, 3])
        return float(np.sign(0.9 + np.sign(np.linalg.det(self.matrix[:, :3])) + origin))
