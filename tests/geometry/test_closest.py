import pickle
from fractions import Fraction
from itertools import combinations

import igl
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial import ConvexHull, KDTree
from scipy.spatial.transform import Rotation

from mcmc_shape.geometry.closest import FixedSurface, MovingSurface

KINDS = [(3, 3), (3, 2), (2, 2), (2, 3), (3, 1), (2, 1)]  # Dimension, and corners to a cell.


def exact_squared_distance(corners, query):
    """In rational arithmetic: the least over every face whose own span holds the query's foot inside it."""
    offsets = [np.array([Fraction(x) - Fraction(y) for x, y in zip(row, query, strict=True)]) for row in corners]
    feet = list(offsets)
    for a, b in combinations(offsets, 2):
        if (e := b - a).any() and 0 <= (t := -(a @ e) / (e @ e)) <= 1:
            feet.append(a + t * e)
    for a, b, c in combinations(offsets, 3):
        e, f = b - a, c - a
        if determinant := (e @ e) * (f @ f) - (e @ f) ** 2:
            v = ((e @ f) * (a @ f) - (f @ f) * (a @ e)) / determinant
            w = ((e @ f) * (a @ e) - (e @ e) * (a @ f)) / determinant
            if min(v, w, 1 - v - w) >= 0:
                feet.append(a + v * e + w * f)
    return float(min(foot @ foot for foot in feet))


def blob(rng, n=700):
    """A closed, bumpy, elongated surface with triangles of very uneven shape."""
    directions = rng.standard_normal((n, 3))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    return directions * (1 + 0.3 * np.sin(5 * directions[:, :1])) * [1, 2, 5], ConvexHull(directions).simplices


def check(found, points, cells, queries, squared, tolerance=1e-12):
    assert_allclose(np.sqrt(found.squared_distances), np.sqrt(squared), rtol=1e-12, atol=tolerance)
    assert_allclose(np.linalg.norm(found.points - queries, axis=-1), np.sqrt(squared), rtol=1e-12, atol=tolerance)
    assert (found.weights >= 0).all()
    assert_allclose(found.weights.sum(axis=-1), 1, rtol=1e-14)
    rebuilt = np.einsum("...c,...cd->...d", found.weights, points[cells[found.cells]])
    assert_allclose(found.points, rebuilt, rtol=0, atol=tolerance)


def assert_identical(first, second):
    for a, b in zip(first, second, strict=True):
        assert_array_equal(a, b, strict=True)


@pytest.mark.parametrize(("dim", "n_corners"), KINDS)
@given(draws=st.data())
def test_small_meshes_match_exact_arithmetic(dim, n_corners, draws):
    # A coarse lattice gives repeated, collinear and coplanar corners; the nudges turn those into slivers.
    lattice = st.builds(lambda a, b: a + b, st.integers(-2, 2), st.sampled_from([0.0, 0.0, 1e-15, 1e-9, 1e-5, 0.3]))
    points = draws.draw(arrays(float, (6, dim), elements=lattice, fill=st.nothing()))
    queries = draws.draw(arrays(float, (3, dim), elements=lattice | st.floats(-9, 9), fill=st.nothing()))
    shape = (draws.draw(st.integers(1, 10)), n_corners)
    cells = None if n_corners == 1 else draws.draw(arrays(int, shape, elements=st.integers(0, 5), fill=st.nothing()))
    fixed = FixedSurface(points, cells)
    squared = [min(exact_squared_distance(cell, query) for cell in points[fixed.cells]) for query in queries]
    check(fixed.closest(queries), points, fixed.cells, queries, squared)
    check(MovingSurface(points[::-1], cells).closest(points, queries), points, fixed.cells, queries, squared)


@pytest.mark.parametrize("height", [1e-3, 1e-6, 1e-8, 1e-10, 1e-13, 1e-16])
@pytest.mark.parametrize("apex", [0.0, 0.4, 3.0])
def test_slivers_keep_full_accuracy(rng, height, apex):
    points = Rotation.random(rng=rng).apply([[0, 0, 0], [1, 0, 0], [apex, height, 0]])
    queries = rng.dirichlet([1, 1, 1], 12) @ points + height * rng.standard_normal((12, 3)) * rng.integers(
        0, 2, (12, 1)
    )
    squared = [exact_squared_distance(points, query) for query in queries]
    for cells in np.array([[[0, 1, 2]], [[1, 2, 0]], [[2, 0, 1]]]):
        check(FixedSurface(points, cells).closest(queries), points, cells, queries, squared, 1e-14)


@settings(max_examples=15)
@given(n=st.integers(4, 3000), spread=st.sampled_from([0.0, 0.02, 0.3, 100.0]), seed=st.integers(0, 2**32))
def test_surfaces_match_libigl(n, spread, seed):
    rng = np.random.default_rng(seed)
    points, cells = blob(rng, n)
    queries = points[rng.integers(n, size=300)] + spread * rng.standard_normal((300, 3))
    squared = igl.point_mesh_squared_distance(queries, points, cells)[0]
    check(FixedSurface(points, cells).closest(queries), points, cells, queries, squared, 1e-11)

    copies = np.stack([points + 0.05 * rng.standard_normal((n, 3)), Rotation.random(rng=rng).apply(points) + 3])
    found = MovingSurface(points, cells).closest(copies, queries)
    for copy, *fields in zip(copies, *found, strict=True):
        squared = igl.point_mesh_squared_distance(queries, copy, cells)[0]
        check(found._make(fields), copy, cells, queries, squared, 1e-11)


@pytest.mark.parametrize("n", [1, 7, 8, 9, 63, 64, 65, 512, 513, 4097, 40_000])
@pytest.mark.parametrize("extent", [(1, 1), (1, 1, 1), (1, 1, 0), (0, 1, 0), (0, 0, 0)])
def test_clouds_match_a_kd_tree(rng, n, extent):
    points, queries = rng.random((n, len(extent))) * extent, rng.normal(0.5, 0.5, (200, len(extent)))
    squared = KDTree(points).query(queries)[0] ** 2
    check(FixedSurface(points).closest(queries), points, np.arange(n)[:, None], queries, squared)


def test_the_femur_matches_libigl(data, rng):
    points, cells = igl.read_triangle_mesh(str(data / "femur" / "femur_target.stl"))
    queries = points + rng.choice([0.5, 3, 50], (len(points), 1)) * rng.standard_normal(points.shape)
    squared = igl.point_mesh_squared_distance(queries, points, cells)[0]
    check(FixedSurface(points, cells).closest(queries), points, cells, queries, squared, 1e-10)


@pytest.mark.parametrize(("unit", "offset"), [(1e-100, 0), (1e-6, 0), (1e100, 0), (1, 2.0**30)])
def test_units_and_offsets_do_not_matter(rng, unit, offset):
    points, cells = blob(rng)
    points, queries = (np.round(x * 2**16) / 2**16 for x in (points, 2 * rng.standard_normal((500, 3))))
    expected = FixedSurface(points, cells).closest(queries)
    found = FixedSurface(points * unit + offset, cells).closest(queries * unit + offset)
    assert_allclose(found.squared_distances / unit**2, expected.squared_distances, rtol=1e-9)
    assert_allclose((found.points - offset) / unit, expected.points, atol=1e-6)


def test_corners_that_are_not_involved_get_exactly_zero(rng):
    turn = Rotation.random(rng=rng)
    flat, (x, y, z) = [[0, 0, 0], [1, 0, 0], [0, 1, 0]], rng.uniform(-2, 2, (3, 3000))
    found = FixedSurface(turn.apply(flat), [[0, 1, 2]]).closest(turn.apply(np.column_stack([x, y, z])))
    unused = [
        (x + y > 1) | (x > 1) | (y > 1),
        (x < 0) | (y - x > 1),
        (y < 0) | (x - y > 1),
    ]
    assert_array_equal(found.weights == 0, np.column_stack(unused))


def test_results_depend_on_neither_batch_nor_history_nor_pickling(rng):
    points, cells = blob(rng)
    copies = points + 0.02 * rng.standard_normal((3, *points.shape))
    queries = np.concatenate([copies, 1.5 * copies], axis=1)  # On or beyond a vertex, several cells tie.
    moving, fixed = MovingSurface(points, cells), FixedSurface(points, cells)
    together, at_rest = moving.closest(copies, queries), fixed.closest(queries)
    moving, fixed = pickle.loads(pickle.dumps((moving, fixed)))
    for i in (2, 0, 1):
        assert_identical(moving.closest(copies[i], queries[i, ::-3]), [field[i, ::-3] for field in together])
        assert_identical(fixed.closest(queries[i, ::-3]), [field[i, ::-3] for field in at_rest])


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("axis", range(3))
def test_non_finite_input_gives_nan_and_spares_the_rest(rng, bad, axis):
    points, cells = blob(rng)
    queries, copies = rng.standard_normal((20, 3)), np.stack([points] * 4)
    moving = MovingSurface(points, cells)
    expected = moving.closest(copies, queries).squared_distances
    queries[3, axis] = queries[5] = copies[0, 17, axis] = copies[2] = bad
    expected[:, [3, 5]] = expected[[0, 2]] = np.nan
    found = moving.closest(copies, queries)
    assert_array_equal(found.squared_distances, expected)
    assert_array_equal(FixedSurface(points, cells).closest(queries).squared_distances, expected[1])
    assert np.isnan(found.points[np.isnan(expected)]).all()
    assert np.isnan(moving.scatter(found, found.points)).any()


def test_overflow_gives_nan(rng):
    points, cells = blob(rng)
    found = MovingSurface(points, cells).closest([points * 1e200, points * 1e307], points[:9])
    assert np.isnan(found.squared_distances).all()


@pytest.mark.parametrize(("dim", "n_corners"), [(3, 3), (3, 2), (2, 2), (3, 1)])
def test_scatter_gives_the_gradient(rng, dim, n_corners):
    copies, queries = rng.standard_normal((2, 30, dim)), rng.standard_normal((50, dim))
    surface = MovingSurface(copies[0], rng.permutation(30).reshape(-1, n_corners) if n_corners > 1 else None)
    found = surface.closest(copies, queries)
    gradient, step = surface.scatter(found, 2 * (found.points - queries)), 1e-7 * rng.standard_normal(copies.shape)
    up, down = (surface.closest(copies + s, queries).squared_distances.sum(axis=1) for s in (step, -step))
    assert_allclose((gradient * step).sum(axis=(1, 2)), (up - down) / 2, rtol=1e-5)
    single = surface.closest(copies[1], queries)
    assert_array_equal(surface.scatter(single, 2 * (single.points - queries)), gradient[1])


def test_empty_batches(rng):
    points, cells = blob(rng, 20)
    moving = MovingSurface(points, cells)
    assert FixedSurface(points, cells).closest(np.empty((2, 0, 3))).weights.shape == (2, 0, 3)
    assert moving.closest(np.empty((0, 20, 3)), points).points.shape == (0, 20, 3)
    found = moving.closest([points, points], np.empty((0, 3)))
    assert_array_equal(moving.scatter(found, found.points), np.zeros((2, 20, 3)))


def test_bad_input_is_refused(rng):
    points, cells = blob(rng, 20)
    moving = MovingSurface(points, cells)
    found = moving.closest(points, points)
    for message, call in {
        "tetrahedra": lambda: FixedSurface(points, [[0, 1, 2, 3]]),
        "NaN": lambda: FixedSurface(points * np.nan, cells),
        "run from 0 to 19": lambda: FixedSurface(points, cells + 1),
        "in 3D": lambda: FixedSurface(points).closest(points[:, :2]),
        "vertices need shape": lambda: moving.closest(points[1:], points),
        "need queries": lambda: moving.closest([points] * 2, [points] * 3),
        "one vector for each": lambda: moving.scatter(found, points[1:]),
        "closest cells": lambda: moving.scatter(found._replace(cells=found.cells + 99), points),
    }.items():
        with pytest.raises(ValueError, match=message):
            call()
