"""Array types, and the checks that arrays get where they enter the library."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array: TypeAlias = NDArray[Any]


def as_points(points: ArrayLike, what: str, *, allow_nan: bool = False) -> Array:
    """Return `points` as a new float array of shape (n, 2) or (n, 3); `what` names it in errors."""
    try:
        array = np.array(points, dtype=np.float64, order="C")
    except (TypeError, ValueError) as error:
        raise ValueError(f"{what} must be an array of numbers with one point per row: {error}") from None
    if array.ndim != 2 or array.shape[1] not in (2, 3):
        raise ValueError(
            f"{what} must have one point per row in dimension 2 or 3, so shape (n, 2) or (n, 3), "
            f"but the shape is {array.shape}."
        )
    if len(array) == 0:
        raise ValueError(f"{what} is empty: there are no points.")
    bad = np.isinf(array) if allow_nan else ~np.isfinite(array)
    if bad.any():
        rows = np.flatnonzero(bad.any(axis=1))
        raise ValueError(
            f"{what} has NaN or infinite coordinates in {len(rows)} of {len(array)} points; "
            f"the first is point {rows[0]}, {array[rows[0]].tolist()}."
        )
    return array


def as_ids(ids: ArrayLike, n_points: int, what: str = "point ids") -> Array:
    """Return `ids` as an integer array, after checking that each is one of `n_points` points."""
    array = np.asarray(ids)
    if array.size and array.dtype.kind not in "iu":
        raise ValueError(f"{what} must be whole numbers, but they have type {array.dtype}.")
    if array.size and (array.min() < 0 or array.max() >= n_points):
        worst = array.min() if array.min() < 0 else array.max()
        raise ValueError(f"{what} include {worst}, but the ids of these points run from 0 to {n_points - 1}.")
    return array.astype(np.intp, copy=False)


def as_positive(value: float, what: str) -> float:
    """Return `value` as a float, after checking that it is finite and above zero."""
    if np.ndim(value) != 0 or not 0 < value < np.inf:
        raise ValueError(f"{what} must be one positive, finite number, but it is {value}.")
    return float(value)


def squared_distances(first: Array, second: Array) -> Array:
    """Between points (k, d) and (m, d): (k, m). Importing SciPy's would take longer than a fit to landmarks."""
    squares: Any = sum(np.subtract.outer(*pair) ** 2 for pair in zip(first.T, second.T, strict=True))
    return squares
