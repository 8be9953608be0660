"""Mirror planes, as users name them."""

import numpy as np
from numpy.typing import ArrayLike

from mcmc_shape.arrays import Array


def reflection(normal: str | int | ArrayLike, origin: ArrayLike | None, dim: int) -> tuple[Array, Array]:
    """The symmetric matrix M and the shift s of x ↦ Mx + s.

    `normal` is "x", "y", "z", an axis number or a vector. `origin` is a point of the plane; None is zero.
    """
    if isinstance(normal, str):
        direction = np.array([normal.lower() == axis for axis in "xyz"[:dim]], dtype=np.float64)
    else:
        direction = np.asarray(np.arange(dim) == normal if np.ndim(normal) == 0 else normal, dtype=np.float64)
    if direction.shape != (dim,) or not 0 < np.linalg.norm(direction) < np.inf:
        raise ValueError(
            f"The mirror plane's normal must be one of {list('xyz'[:dim])} or a non-zero vector of {dim} numbers, "
            f"but it is {normal!r}."
        )
    point = np.zeros(dim) if origin is None else np.asarray(origin, dtype=np.float64)
    if point.shape != (dim,) or not np.isfinite(point).all():
        raise ValueError(f"The mirror plane's origin must be a point of {dim} coordinates, but it is {origin!r}.")
    matrix = np.eye(dim) - 2 * np.outer(direction, direction) / (direction @ direction)
    return matrix, point - matrix @ point
