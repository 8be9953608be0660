"""Gathering users' shapes into one array."""

from collections import Counter
from collections.abc import Iterable
from itertools import permutations
from os import PathLike
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from mcmc_shape.arrays import Array, as_points
from mcmc_shape.geometry.landmarks import Landmarks, list_names, pair_by_name
from mcmc_shape.geometry.mesh import Mesh, as_cells, describe_domain
from mcmc_shape.models.building.distances import shape_distances, unit_shapes
from mcmc_shape.models.labels import in_one_list

Shapes: TypeAlias = Iterable[Mesh | Landmarks | ArrayLike]

# The Procrustes distance to expect between two subjects, if they share too few names to show it.
_ALIKE = 0.1

NEEDS_REGISTRATION = (
    "A model needs shapes in correspondence, where point i is the same place on every subject. "
    "Raw scans need registration first: fit one template to each, and build from the fitted meshes."
)


class TrainingSet(NamedTuple):
    """`points` (shapes, n, d), a copy that may be overwritten, with a row of NaN for each missing landmark."""

    points: Array
    cells: Array | None
    names: list[str] | None


def as_list(shapes: Shapes) -> list[Any]:
    if isinstance(shapes, (Mesh, Landmarks, str, PathLike)) or getattr(shapes, "ndim", 3) != 3:
        raise ValueError(
            "`shapes` must be a list of meshes, landmark sets or arrays (n, d), or one array (shapes, n, d), "
            f"but it is one {type(shapes).__name__}. For a model of a single template, use build_gp_model."
        )
    return list(shapes)


def gather(shapes: Shapes, cells: ArrayLike | None = None, fewest: int = 2, *, partial: bool = False) -> TrainingSet:
    """Stack the shapes, pairing landmarks by name if all have names, and check that they can be stacked.

    A landmark that lacks a coordinate keeps its others only if `partial`.
    """
    items = as_list(shapes)
    if len(items) < fewest:
        raise ValueError(
            f"This needs at least {fewest} shapes, not {len(items)}. For a model of one template, use build_gp_model."
        )
    stack, names = stacked(items)
    gaps = lacking(np.isnan(stack))
    if not partial:
        stack[gaps] = np.nan
    _check_placed(~gaps, stack.shape[2], names, fewest)
    common = _common_cells(items)
    return TrainingSet(stack, common if cells is None else as_cells(cells, stack.shape[1]), names)


def lacking(unknown: Array) -> Array:
    """Whether each landmark (shapes, n) has any of these `unknown` coordinates (shapes, n, d)."""
    return np.asarray(unknown.any(axis=2))


def stacked(items: list[Any]) -> tuple[Array, list[str] | None]:
    """The points (shapes, n, d), and their names if all the shapes have names to pair them by."""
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
        stack[index] = points
    return stack, names


def _points_of(item: Any, index: int) -> Array:
    if isinstance(item, (str, PathLike)):
        raise ValueError(f"Shape {index} is a file name; read it first, with read_mesh or read_landmarks.")
    return as_points(item.points if isinstance(item, (Mesh, Landmarks)) else item, f"Shape {index}", allow_nan=True)


def _paired_by_name(sets: list[Any]) -> tuple[list[Array], list[str]]:
    """Rows in the first set's order, then the names that it lacks as they first appear."""
    spelled = in_one_list(*(marks.names for marks in sets))
    names = list(spelled[0])
    if all(own == names for own in spelled):
        return [marks.points for marks in sets], names
    for index, own in enumerate(spelled):
        shared = set(pair_by_name(names, own, ("first shape's", f"shape {index}"))[1])
        if not shared:
            raise ValueError(
                f"Shape {index} has the landmarks {list_names(own)}, and the shapes before it "
                f"{list_names(names)}, so they cannot be paired by name. If their order is the same, pass `.points`."
            )
        names += [name for row, name in enumerate(own) if row not in shared]
    arrays, orders = [np.full((len(names), marks.dim), np.nan) for marks in sets], []
    for array, marks, own in zip(arrays, sets, spelled, strict=True):
        rows, own_rows = pair_by_name(names, own, ("model's", "shape's"))
        array[rows] = marks.points[own_rows]
        orders.append(np.array(rows)[np.argsort(own_rows)].tolist())
    _check_renamed(arrays, orders, names)
    return arrays, names


def _check_renamed(arrays: list[Array], orders: list[list[int]], names: list[str]) -> None:
    """Refuse shapes that have the usual landmarks under other names. `orders` has each one's rows, as in its file.

    By name they would seem to lack some and to have others, and the model would get both.
    """
    held = list(map(frozenset, orders))
    usual = Counter(held).most_common(1)[0][0]
    typical = max(range(len(held)), key=lambda index: (held[index] == usual, -np.isnan(arrays[index]).sum()))
    reference, odd = orders[typical], []

    def distance(index: int, own: list[int], theirs: list[int]) -> float:
        both = [arrays[index][own], arrays[typical][theirs]]
        if both[0].shape != both[1].shape or (rows := ~np.isnan(both).any(axis=(0, 2))).sum() <= both[0].shape[1]:
            return np.nan
        units = unit_shapes(np.array(both)[:, rows])[0]
        return float(shape_distances(units[:1], units[1])[0])

    for index, order in enumerate(orders):
        # A shape that has both names shows them to be different landmarks.
        if len(order) != len(usual) or any(other >= usual | held[index] for other in set(held)):
            continue
        shared, spare = [row for row in reference if row in held[index]], (row for row in order if row not in usual)
        respelled = [row if row in held[index] else next(spare) for row in reference]
        tolerance = 2 * np.nan_to_num(distance(index, shared, shared), nan=_ALIKE) + 1e-7
        if any(distance(index, own, reference) <= tolerance for own in (order, respelled)):
            odd.append(index)
    if odd:
        own, theirs = ([names[row] for row in sorted(a - b)] for a, b in permutations([held[odd[0]], usual]))
        raise ValueError(
            f"Shape {odd[0]} has {list_names(own)} where shape {typical} has {list_names(theirs)}. These never occur "
            "together, and the shapes agree if they are the same landmarks: a name is spelled in two ways, or Slicer "
            "skipped a number after a deleted point. "
            + f"The names differ in shapes {', '.join(map(str, odd[:20]))}. " * (len(odd) > 1)
            + "Rename them to agree. If their order is the same, pass `.points`."
        )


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
