"""Gathering users' shapes into one array."""

from collections.abc import Iterable
from os import PathLike
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from mcmc_shape.arrays import Array, as_points
from mcmc_shape.geometry.landmarks import Landmarks, list_names, pair_by_name
from mcmc_shape.geometry.mesh import Mesh, as_cells, describe_domain

Shapes: TypeAlias = Iterable[Mesh | Landmarks | ArrayLike]

NEEDS_REGISTRATION = (
    "A model needs shapes in correspondence, where point i is the same place on every subject. "
    "Raw scans need registration first: fit one template to each, and build from the fitted meshes."
)


class TrainingSet(NamedTuple):
    """`points` (shapes, n, d), a copy that may be overwritten, with a row of NaN for each missing landmark."""

    points: Array
    cells: Array | None
    names: list[str] | None


def gather(shapes: Shapes, cells: ArrayLike | None = None, fewest: int = 2) -> TrainingSet:
    """Stack the shapes, pairing landmarks by name if all have names, and check that they can be stacked."""
    if isinstance(shapes, (Mesh, Landmarks, str, PathLike)) or getattr(shapes, "ndim", 3) != 3:
        raise ValueError(
            "`shapes` must be a list of meshes, landmark sets or arrays (n, d), or one array (shapes, n, d), "
            f"but it is one {type(shapes).__name__}. For a model of a single template, use build_gp_model."
        )
    items: list[Any] = list(shapes)
    if len(items) < fewest:
        raise ValueError(
            f"This needs at least {fewest} shapes, not {len(items)}. For a model of one template, use build_gp_model."
        )
    names = None
    if all(isinstance(item, Landmarks) and item.names is not None for item in items):
        items, names = _paired_by_name(items)

    first = _points_of(items[0], 0)
    stack = np.empty((len(items), *first.shape))
    for index, item in enumerate(items):
        points = _points_of(item, index)
        if points.shape != first.shape:
            raise ValueError(
                f"Shape {index} has {describe_domain(points, None)}, but shape 0 has {describe_domain(first, None)}. "
                + NEEDS_REGISTRATION
            )
        points[np.isnan(points).any(axis=1)] = np.nan
        stack[index] = points
    _check_placed(~np.isnan(stack[..., 0]), first.shape[1], names, fewest)
    common = _common_cells(items)
    return TrainingSet(stack, common if cells is None else as_cells(cells, len(first)), names)


def _points_of(item: Any, index: int) -> Array:
    if isinstance(item, (str, PathLike)):
        raise ValueError(f"Shape {index} is a file name; read it first, with read_mesh or read_landmarks.")
    return as_points(item.points if isinstance(item, (Mesh, Landmarks)) else item, f"Shape {index}", allow_nan=True)


def _paired_by_name(sets: list[Any]) -> tuple[list[Array], list[str]]:
    """Rows in the first set's order, then the names that it lacks as they first appear."""
    names = list(sets[0].names)
    if all(marks.names == names for marks in sets):
        return [marks.points for marks in sets], names
    for index, marks in enumerate(sets):
        shared = set(pair_by_name(names, marks.names, ("first shape's", f"shape {index}"))[1])
        if not shared:
            raise ValueError(
                f"Shape {index} has the landmarks {list_names(marks.names)}, and the shapes before it "
                f"{list_names(names)}, so they cannot be paired by name. If their order is the same, pass `.points`."
            )
        names += [name for row, name in enumerate(marks.names) if row not in shared]
    arrays = [np.full((len(names), marks.dim), np.nan) for marks in sets]
    for array, marks in zip(arrays, sets, strict=True):
        rows, own_rows = pair_by_name(names, marks.names, ("model's", "shape's"))
        array[rows] = marks.points[own_rows]
    return arrays, names


def _check_placed(placed: Array, dim: int, names: list[str] | None, fewest: int) -> None:
    rare = np.flatnonzero(placed.sum(axis=0) < fewest)
    if len(rare):
        labels = [str(row) if names is None else names[row] for row in rare]
        raise ValueError(
            f"The landmarks {list_names(labels)} are placed on fewer than {fewest} shapes, which is too few. "
            "Check the spelling of their names, or leave them out."
        )
    counts = placed.sum(axis=1)
    if counts.min() < dim:
        raise ValueError(
            f"Shape {counts.argmin()} has only {counts.min()} placed points, but aligning it needs at least {dim}."
        )


def _common_cells(items: list[Any]) -> Array | None:
    """The cells of the first mesh that has any. The others may list the same cells in another order."""
    meshed = [(i, item.cells) for i, item in enumerate(items) if isinstance(item, Mesh) and item.cells is not None]
    if not meshed:
        return None
    first_index, first = meshed[0]
    for index, cells in meshed[1:]:
        if not np.array_equal(cells, first) and not np.array_equal(_canonical(cells), _canonical(first)):
            raise ValueError(
                f"Shapes {first_index} and {index} have different cells, so their points are probably not in "
                f"correspondence. {NEEDS_REGISTRATION} If only the cells differ, pass `.points` and `cells=`."
            )
    return first


def _canonical(cells: Array) -> Array:
    rows = np.sort(cells, axis=1)
    return rows[np.lexsort(rows.T)]
