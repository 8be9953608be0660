"""Refusing training shapes that are evidently mislabelled, misplaced, mirrored or in other units.

One such shape would become the model's leading mode. Each test needs evidence that natural variation does
not give, so subtle faults pass.
"""

import warnings

import numpy as np

from mcmc_shape.arrays import Array
from mcmc_shape.geometry.landmarks import list_names
from mcmc_shape.geometry.pose import align
from mcmc_shape.models.building.distances import shape_distances, unit_shapes
from mcmc_shape.models.building.outliers import describe_outliers, reads_as_code
from mcmc_shape.models.building.training import NEEDS_REGISTRATION

_OVERRIDE = " If the shapes are right as they are, pass check=False."
_CANDIDATES = 7
_SAMPLED_POINTS = 1000
_DENSE = 100
_MOST_RELABELLED = 300
# A Procrustes distance that rounding in a file can give, and the fewest coordinates that never agree so by chance.
_COPY, _FEWEST_FOR_COPIES = 1e-4, 12


def check_correspondence(shapes: Array, names: list[str] | None, *, scale: bool, missing: Array | None = None) -> None:
    """Raise ValueError, naming the shapes and the likely cause. `shapes` (count, n, d) has its gaps `missing` filled.

    A shape that is given twice gets a warning.
    """
    ids = _sampled(shapes)
    missing = np.zeros(shapes.shape[:2], dtype=bool) if missing is None else missing
    rows = np.union1d(ids, np.flatnonzero(reads_as_code(shapes).any(axis=0))[:_SAMPLED_POINTS])
    labels = [f"its {_ordinal(row + 1)} point" if names is None else f"the landmark {names[row]!r}" for row in rows]
    if strays := describe_outliers(shapes[:, rows], missing[:, rows], labels):
        raise ValueError(strays + _OVERRIDE)
    units, sizes = unit_shapes(shapes[:, ids])
    if not scale:
        _check_sizes(sizes)

    typical = _typical(units)
    distances = shape_distances(units, units[typical])
    usual = np.quantile(np.delete(distances, typical), 0.5, method="lower")
    _check_order(shapes, distances, usual, typical)
    _check_handedness(units, typical)
    if shapes.shape[1] <= _MOST_RELABELLED:
        for index in np.flatnonzero(distances > max(2 * usual, 0.05)):
            _check_labels(units[index], units[typical], int(index), names)
    if units[0].size >= _FEWEST_FOR_COPIES:
        _warn_of_copies(units, min(_COPY, 0.01 * distances.max()))


def other_side(shapes: Array) -> Array:
    """Whether each complete shape is of the rarer handedness. In a tie, the first shape is not."""
    units = unit_shapes(shapes[:, _sampled(shapes)])[0]
    flipped = np.linalg.det(units.mT @ units[_typical(units)]) < 0
    return ~flipped if 2 * flipped.sum() + flipped[0] > len(flipped) else flipped


def _sampled(shapes: Array) -> Array:
    return np.linspace(0, shapes.shape[1] - 1, min(shapes.shape[1], _SAMPLED_POINTS)).astype(int)


def _typical(units: Array) -> int:
    candidates = np.linspace(0, len(units) - 1, min(len(units), _CANDIDATES)).astype(int)
    return int(min(candidates, key=lambda index: np.median(shape_distances(units, units[index]))))


def _warn_of_copies(units: Array, tolerance: float) -> None:
    from scipy.spatial import KDTree

    # Distances from the centre do not depend on the pose, so a copy is the nearest shape by them.
    radii = np.linalg.norm(units[:, :: -(-units.shape[1] // 16)], axis=2)
    pairs = np.sort(KDTree(radii).query(radii, 2)[1], axis=1)
    pairs = np.unique(pairs[shape_distances(units[pairs[:, 0]], units[pairs[:, 1]]) < tolerance], axis=0)
    if len(pairs):
        others = f", and so are {len(pairs) - 1} more pairs" if len(pairs) > 1 else ""
        warnings.warn(
            f"Shapes {pairs[0, 0]} and {pairs[0, 1]} (counting from 0) are the same but for pose and size{others}. "
            "A subject that is given twice counts twice, so give each once.",
            stacklevel=5,
        )


def _check_sizes(sizes: Array) -> None:
    """Growth spreads sizes out; a change of unit leaves a gap, of 2.54 at the least, between two tight groups."""
    order = np.argsort(sizes)
    steps = np.diff(np.log(sizes[order]))
    split = int(steps.argmax())
    rest = steps.sum() - steps[split]
    if steps[split] > np.log(5) or (len(sizes) > 3 and steps[split] > max(np.log(1.8), 1.5 * rest)):
        fewer, more = sorted((order[: split + 1], order[split + 1 :]), key=len)
        raise ValueError(
            f"{_listed(fewer)} {np.median(sizes[fewer]) / np.median(sizes[more]):.3g} times the size of the others, "
            "so probably in other units. Convert to one unit, or pass scale=True to model shape without size."
            + _OVERRIDE
        )


def _check_order(shapes: Array, distances: Array, usual: float, typical: int) -> None:
    unrelated = (distances > 0.8) | (distances > max(0.45, 5 * usual))
    if shapes.shape[1] >= _DENSE:
        unrelated |= _scatters_neighbours(shapes, typical)
    if unrelated.any():
        raise ValueError(
            f"{_listed(np.flatnonzero(unrelated))} not in correspondence with shape {typical}: the points seem to "
            f"be in another order. {NEEDS_REGISTRATION}{_OVERRIDE}"
        )


def _scatters_neighbours(shapes: Array, typical: int) -> Array:
    """Whether points that are neighbours on the typical shape lie far apart on each other one.

    This catches scans that only resemble each other because their points are sorted along an axis.
    """
    from scipy.spatial import KDTree

    reference = shapes[typical]
    ids = np.linspace(0, len(reference) - 1, _DENSE).astype(int)
    neighbours = KDTree(reference, balanced_tree=False).query(reference[ids], 2)[1][:, 1]
    spans = np.linalg.norm(shapes[:, ids] - shapes[:, neighbours], axis=2)
    spans = np.quantile(spans, 0.75, axis=1) / np.sqrt(shapes[:, ids].var(axis=1).sum(axis=1))
    return spans > max(3 * spans[typical], 0.12)


def _check_handedness(units: Array, typical: int) -> None:
    """A mirror image matches the others well along all axes but the thinnest, and there is turned inside out."""
    cross = units.mT @ units[typical]
    left, strengths, right = np.linalg.svd(cross)
    flipped = np.linalg.det(cross) < 0
    own = np.linalg.norm(units @ left[:, :, -1:], axis=(1, 2))
    reference = np.linalg.norm(right[:, -1] @ units[typical].T, axis=1)
    # A flat shape may bend either way, but then it is seldom equally deep on every subject.
    solid = (strengths[:, -1] > 0.7 * own * reference) & (own > 0.02) & (np.abs(own - reference) < 0.35 * reference)
    if (flipped & solid).any() and solid.mean() >= 0.85:
        odd = np.flatnonzero(other_side(units))
        raise ValueError(
            f"{_listed(odd)} mirrored compared with the others: a left among rights, left and right labels swapped, "
            "or an axis flipped on export. To reflect them, use to_one_side." + _OVERRIDE
        )


def _check_labels(shape: Array, reference: Array, index: int, names: list[str] | None) -> None:
    """Refuse an outlying shape if exchanging a few labels makes most of its difference vanish."""
    from scipy.optimize import linear_sum_assignment
    from scipy.spatial.distance import cdist

    weights = np.ones(len(shape))
    for _ in range(5):  # Reweighting keeps the misplaced points from pulling the alignment.
        moved = align(shape, reference, weights=weights, scale=True).apply(shape)
        errors = ((moved - reference) ** 2).sum(axis=1)
        weights = 1 / (errors + np.median(errors) + 1e-12)
    costs = cdist(moved, reference, "sqeuclidean")
    rows, matches = linear_sum_assignment(costs)
    swapped = np.flatnonzero(errors > 25 * np.median(errors))
    swapped = swapped[costs[swapped, matches[swapped]] < errors[swapped] / 9]
    if len(swapped) > 1 and costs[rows, matches].sum() < errors.sum() / 3:
        labels = [str(row) if names is None else names[row] for row in swapped]
        raise ValueError(
            f"Shape {index} is not in correspondence with the others: its points {list_names(labels)} seem to be "
            "swapped. Correct their order or names; raw scans need registration to a template." + _OVERRIDE
        )


def _ordinal(number: int) -> str:
    return f"{number}{'th' if 10 < number % 100 < 14 else {1: 'st', 2: 'nd', 3: 'rd'}.get(number % 10, 'th')}"


def _listed(indices: Array) -> str:
    if len(indices) == 1:
        return f"Shape {indices[0]} (counting from 0) is"
    rest = f" and {len(indices) - 8} more" if len(indices) > 8 else ""
    return f"Shapes {', '.join(map(str, np.sort(indices)[:8]))}{rest} (counting from 0) are"
