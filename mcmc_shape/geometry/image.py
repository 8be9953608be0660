"""Values on a regular grid that has a place in the world, in 2D or 3D."""

import copy
import itertools
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mcmc_shape.arrays import Array

# The cosine of 45°. A tilted CT gantry leans the stack of slices by up to 30°.
_MOST_SHEARED = 0.7


class Image:
    """`array[row, column]` in 2D, or `array[slice, row, column]` in 3D.

    Everything else is in the opposite order, x first: the pixel with index (column, row, ...) has its centre
    at `origin + direction·(spacing·index)`. By default that is the index itself. The array is not copied.
    """

    def __init__(
        self,
        array: ArrayLike,
        origin: ArrayLike | None = None,
        spacing: ArrayLike | None = None,
        direction: ArrayLike | None = None,
    ) -> None:
        self.array = _as_pixels(array)
        dim = self.array.ndim
        self.origin = _per_axis(0.0 if origin is None else origin, dim, "origin")
        self.spacing = _per_axis(1.0 if spacing is None else spacing, dim, "spacing")
        if (self.spacing <= 0).any():
            raise ValueError(f"An image's spacing must be positive, but it is {self.spacing.tolist()}.")
        axes = np.eye(dim) if direction is None else np.array(direction, dtype=np.float64)
        self.direction = _as_axes(axes, dim)

    @classmethod
    def from_stack(cls, array: Array, origin: ArrayLike, spacing: Array, direction: ArrayLike) -> "Image":
        """A volume or, if it is one pixel thick, a 2D image with its first pixel's centre at the origin."""
        if array.ndim == 3 and min(array.shape) > 1:
            return cls(array, origin, spacing, direction)
        return cls(array.squeeze(), spacing=spacing[np.array(array.shape[::-1]) > 1])

    @property
    def dim(self) -> int:
        return self.array.ndim

    @property
    def size(self) -> Array:
        """The number of pixels along each axis, x first."""
        return np.array(self.array.shape[::-1])

    @property
    def pixel(self) -> float:
        """The side of a square or cube as large as one pixel."""
        return float(self.spacing.prod() ** (1 / self.dim))

    @cached_property
    def matrix(self) -> Array:
        """Its columns are the world's steps from one pixel to the next."""
        return self.direction * self.spacing

    def to_world(self, index: ArrayLike) -> Array:
        """The positions of indices (..., d), which may be fractional."""
        return np.asarray(index) @ self.matrix.T + self.origin

    def to_index(self, points: ArrayLike) -> Array:
        """The fractional indices of positions (..., d)."""
        return (self._as_positions(points) - self.origin) @ self._inverse.T

    def contains(self, points: ArrayLike) -> Array:
        """Whether each position (..., d) lies in some pixel."""
        index = self.to_index(points)
        return np.asarray(((index >= -0.5) & (index <= self.size - 0.5)).all(axis=-1))

    def bounds(self) -> tuple[Array, Array]:
        """The lowest and highest world coordinates of the pixels' centres."""
        corners = self.to_world(list(itertools.product(*((0, count - 1) for count in self.size))))
        return corners.min(axis=0), corners.max(axis=0)

    def interpolate(self, points: ArrayLike) -> tuple[Array, Array]:
        """Linearly interpolated values (...) at positions (..., d), and their gradients (..., d) in the world.

        Beyond the border, the border's values continue. A position that is not finite gives NaN.
        """
        from mcmc_shape.geometry.interpolation import interpolate

        return interpolate(self.array, self.origin, self._inverse, self._as_positions(points))

    def with_array(self, array: ArrayLike) -> "Image":
        """Other values on the same grid."""
        other = copy.copy(self)
        other.array = _as_pixels(array)
        if other.array.shape != self.array.shape:
            raise ValueError(f"The array has shape {other.array.shape}, but the image {self.array.shape}.")
        return other

    def around(self, points: ArrayLike, margin: float = 0.0) -> "Image":
        """The block of pixels that holds the positions (..., d) and a `margin` about them, in its old place."""
        index, extra = self.to_index(points).reshape(-1, self.dim), margin / self.spacing
        low = np.clip(np.floor(index.min(axis=0) - extra), 0, self.size - 2).astype(int)
        high = np.clip(np.ceil(index.max(axis=0) + extra), low + 1, self.size - 1).astype(int)
        block = tuple(slice(first, last + 1) for first, last in zip(low[::-1], high[::-1], strict=True))
        return Image(self.array[block], self.to_world(low), self.spacing, self.direction)

    def pixels_of(self, block: "Image") -> tuple[slice, ...]:
        """Where in `array` a block from `around` lies."""
        low = np.rint(self.to_index(block.origin)).astype(int)
        return tuple(slice(first, first + count) for first, count in zip(low[::-1], block.array.shape, strict=True))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.array, dtype=dtype, copy=copy)

    def __repr__(self) -> str:
        spacing = " x ".join(f"{step:.4g}" for step in self.spacing)
        return f"Image({' x '.join(map(str, self.size))} {self.array.dtype}, spacing {spacing})"

    @cached_property
    def _inverse(self) -> Array:
        return np.linalg.inv(self.matrix)

    def _as_positions(self, points: ArrayLike) -> Array:
        array = np.ascontiguousarray(points, np.float64)
        if array.shape[-1] != self.dim:
            raise ValueError(f"The image is {self.dim}D, so positions need shape (..., {self.dim}), not {array.shape}.")
        return array


def as_image(image: Image | ArrayLike) -> Image:
    """The image itself, or a plain array as one with a spacing of 1."""
    return image if isinstance(image, Image) else Image(image)


def _as_pixels(values: ArrayLike) -> Array:
    array = np.asarray(values)
    if array.dtype.kind not in "biuf":
        raise ValueError(f"An image must hold real numbers, not {array.dtype}. Read a file with read_image first.")
    if array.ndim not in (2, 3) or min(array.shape) < 2:
        raise ValueError(
            f"An image must be 2D or 3D, with at least 2 pixels along each axis, but its shape is {array.shape}."
        )
    if array.dtype.kind == "f" and not (np.isfinite(array.min()) and np.isfinite(array.max())):
        raise ValueError(f"The image has {np.count_nonzero(~np.isfinite(array)):,} NaN or infinite pixels.")
    # Compiled code takes neither half floats nor foreign byte order.
    return np.ascontiguousarray(array, np.float32 if array.dtype == np.float16 else array.dtype.newbyteorder("="))


def _as_axes(axes: Array, dim: int) -> Array:
    if axes.size == dim * dim:
        axes = axes.reshape(dim, dim)
        if np.allclose(np.linalg.norm(axes, axis=0), 1, atol=1e-3) and abs(np.linalg.det(axes)) > _MOST_SHEARED:
            return axes
    raise ValueError(
        f"An image's direction must hold its {dim} axes as unit columns, roughly perpendicular, not {axes.tolist()}."
    )


def _per_axis(values: ArrayLike, dim: int, what: str) -> Array:
    array = np.array(values, dtype=np.float64)
    if array.shape not in ((), (dim,)) or not np.isfinite(array).all():
        raise ValueError(f"The {what} of a {dim}D image must be 1 or {dim} finite numbers, not {array.tolist()}.")
    return np.full(dim, array)
