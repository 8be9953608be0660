import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import least_squares
from scipy.spatial import ConvexHull
from scipy.spatial.transform import Rotation

import mcmc_shape as ms
from mcmc_shape.geometry.least_squares import fit_sphere
from mcmc_shape.geometry.scan import points_on
from tests.support.problems import blob

# The origin, a step along each axis, and two more.
CORNER = ms.Mesh([[0, 0, 0], [1, 0, 0], [0, 1, 0], [0, 0, 1], [3, 3, 5], [-1, -1e-3, 0]])
X, Y, Z = (ms.Axis(0, tip) for tip in (1, 2, 3))
FLOOR, FRAME = ms.Plane(0, 1, 2), ms.Frame(1, Z, ms.Axis(0, 4), "zx")
seeds = settings(max_examples=20, derandomize=True, deadline=None)


@pytest.mark.parametrize(
    ("measure", "expected"),
    [
        (ms.Sphere(0, 1, 2, 3).radius, 0.75**0.5),
        (ms.Sphere([0, 1, 2, 3]).diameter, 3**0.5),
        (ms.Sphere(np.arange(4)).center, [0.5, 0.5, 0.5]),
        (ms.Point(0, 4).z, 2.5),
        (ms.Distance(ms.Sphere(range(4)).center, ms.Point(0, 4)), 6**0.5),
        (ms.Axis(1, 0).direction, [-1, 0, 0]),
        (ms.Axis(0, 1, towards=5).direction, [-1, 0, 0]),
        (ms.Distance(4, Z), 18**0.5),
        (ms.Distance(FLOOR, 4), 5),
        (ms.Distance(4, ms.Plane(0, 2, 1)), -5),
        (ms.Distance(4, ms.Plane(0, 2, 1, towards=3)), 5),
        (ms.Angle(X, ms.Axis(1, 2)), 135),
        (ms.Angle(ms.Axis(3, 1), FLOOR), -45),
        (ms.Angle(FLOOR, ms.Plane(1, 2, 3)), np.degrees(np.arccos(3**-0.5))),
        (ms.Angle(X, ms.Axis(0, 4), along=Z), 45),
        (ms.Angle(1, 0, 4, along=ms.Axis(3, 0)), -45),
        (ms.Angle(ms.Axis(0, 4), X, along=FLOOR.normal), -45),
        (ms.Angle(ms.Axis(0, 4), X, along=Z, towards=1), 45),
        (FRAME.coordinates(4), [5 / 2**0.5, 1 / 2**0.5, 5]),
        (FRAME.y.direction, [-(0.5**0.5), 0.5**0.5, 0]),
    ],
    ids=repr,
)
def test_constructions_have_their_known_values(measure, expected):
    np.testing.assert_allclose(measure(CORNER), expected, atol=1e-9)


def test_constructions_in_2d():
    flat = ms.Mesh([[0, 0], [2, 0], [0, 2], [1, -1]])
    assert ms.Sphere(0, 1, 2).radius(flat) == pytest.approx(2**0.5)
    assert ms.Angle(1, 0, 3, towards=2)(flat) == pytest.approx(-45)
    np.testing.assert_allclose(ms.Frame(1, ms.Axis(0, 2), ms.Axis(3, 0)).coordinates(3)(flat), [-1, 1])
    for lacking in (ms.Point(0).z, ms.Plane(0, 1, 2).center, ms.Angle(1, 0, 2, along=ms.Axis(0, 3))):
        with pytest.raises(ValueError, match="2D"):
            lacking(flat)


@seeds
@given(st.integers(0, 10**6))
def test_the_sphere_is_that_of_least_squares_on_a_noisy_cap(seed):
    rng = np.random.default_rng(seed)
    rays = rng.normal([0, 0, 1], 0.5, (3, 40, 3))
    points = 1000 + 20 * rays / np.linalg.norm(rays, axis=-1, keepdims=True) + rng.normal(0, 1, rays.shape)
    weights = rng.dirichlet(np.full(40, 5), 3)
    for own, shares, center, radius in zip(points, weights, *fit_sphere(points, weights), strict=True):

        def gaps(x, own=own - 1000, shares=shares):
            return np.sqrt(shares) * (np.linalg.norm(own - x[:3], axis=1) - x[3])

        best = least_squares(gaps, [0, 0, 0, 20], xtol=1e-13, ftol=1e-13).x
        np.testing.assert_allclose([*center - 1000, radius], best, atol=1e-4)


@seeds
@given(st.integers(0, 10**6))
def test_measurements_follow_the_subject_into_any_pose_and_size(seed):
    model, rng = blob(), np.random.default_rng(seed)
    shape, turn, scale = model.sample(rng), Rotation.random(random_state=rng).as_matrix(), rng.uniform(0.5, 2)
    moved = ms.Mesh(scale * shape.points @ turn.T + 100, shape.cells)
    long, flat = ms.Axis(ms.Region(range(20))), ms.Plane(np.arange(8))
    frame = ms.Frame(ms.Region(near=0, within=12), long, flat.normal, "yx")
    for measure, power in [
        (ms.Sphere(ms.Region(between=(0, 1), span=(-1, 2))).radius, 1),
        (frame.coordinates(ms.Sphere(range(9)).center), 1),
        (ms.Distance(11, flat), 1),
        (ms.Angle(long, ms.Axis(3, 4), along=flat.normal), 0),
    ]:
        np.testing.assert_allclose(measure(moved, model), scale**power * measure(shape, model), atol=1e-4)
    np.testing.assert_allclose(frame.z.direction(moved, model), turn @ frame.z.direction(shape, model), atol=1e-9)


def test_a_mirror_flips_a_signed_angle_unless_a_place_sets_the_sign():
    mirrored = ms.Mesh(CORNER.points * [-1, 1, 1])
    assert ms.Angle(1, 0, 4, along=Z)(mirrored) == pytest.approx(-45)
    assert ms.Angle(1, 0, 4, along=Z, towards=2)(mirrored) == pytest.approx(45)


def test_a_signed_angle_does_not_jump_at_half_a_turn():
    model = ms.ShapeModel(CORNER.points, np.ones((6, 3, 1)))
    other_side = ms.Mesh(CORNER.points * np.where(np.arange(6) == 5, -1, 1)[:, None] ** [0, 1, 0])
    one, other = (ms.Angle(1, 0, 5, along=Z)(shape, model) for shape in (CORNER, other_side))
    assert (one, other) == pytest.approx((-179.943, -180.057), abs=1e-3)


def test_a_region_is_its_surface_however_that_is_meshed(rng):
    corners = rng.normal([0, 0, 0.8], 1, (800, 3))
    corners *= 20 / np.linalg.norm(corners, axis=1, keepdims=True)
    ball = ms.Mesh(corners, ConvexHull(corners).simplices)
    dense, everything = ms.Mesh(points_on(ball, 200_000, rng)), np.arange(800)
    assert ms.Sphere(ms.Region(everything)).radius(ball) == pytest.approx(20)
    assert np.linalg.norm(ms.Point(everything)(ball) - dense.points.mean(axis=0)) > 5
    # Four standard errors of the dense points' average.
    np.testing.assert_allclose(ms.Point(ms.Region(everything))(ball), dense.points.mean(axis=0), atol=0.11)


def test_the_ways_to_choose_a_region():
    model = blob()
    marks, mean = ms.Landmarks(model.mean[:2], ["a", "b"]), model.mean
    near = np.linalg.norm(mean - mean[0], axis=1) <= 14
    shares = (mean - mean[0]) @ (mean[1] - mean[0]) / np.sum((mean[1] - mean[0]) ** 2)
    assert 0 < (near & (shares > 0.2)).sum() < near.sum() < 20
    used, cells = np.unique(model.cells[:3], return_inverse=True)
    for region, expected in [
        (ms.Region(near="a", within=14), np.flatnonzero(near)),
        (ms.Region(near), np.flatnonzero(near)),
        (ms.Region(near, between=("a", "b"), span=(0.2, np.inf)), np.flatnonzero(near & (shares > 0.2))),
        (ms.Region([ms.Region([7, 3]), "b", 3]), [1, 3, 7]),
        (ms.Region(ms.Mesh(mean[used].astype(np.float32), cells.reshape(-1, 3))), used),
    ]:
        np.testing.assert_array_equal(region.vertices(model, marks), expected)
    with pytest.raises(ValueError, match="lies elsewhere"):
        ms.Region(ms.Mesh(mean + 1, model.cells)).vertices(model)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: ms.Sphere(0, 1, 2).radius, "4 places"),
        (lambda: ms.Sphere(0, 1, 2, 5).radius, "not in one plane"),
        (lambda: ms.Sphere([]).radius, "needs places"),
        (lambda: ms.Sphere("a", 1, 2, 3).radius, "vertex ids"),
        (lambda: ms.Axis(1, 1).direction, "two different places"),
        (lambda: ms.Axis(1, 2, 3).direction, "longer than it is wide"),
        (lambda: ms.Axis(1, 2, towards=3).direction, "to one side"),
        (lambda: ms.Plane(0, 1).center, "three places"),
        (lambda: ms.Angle(0, 1), "two axes or planes"),
        (lambda: ms.Angle(X, Z, along=Z), "parallel"),
        (lambda: ms.Angle(X, Y, along=3), "needs an axis"),
        (lambda: ms.Angle(X, Y, towards=2), "to look along"),
        (lambda: ms.Angle(X, Y, along=Z, towards=3), "beside the first line"),
        (lambda: ms.Distance(ms.Sphere(range(4)), 0), "A point is needed"),
        (lambda: ms.Distance(X, Y), "A point is needed"),
        (lambda: ms.Frame(0, X, ms.Axis(1, 0)).origin, "parallel"),
        (lambda: ms.Frame(0, X, Y, "xx"), "two of x, y and z"),
        (lambda: ms.Point(ms.Region([4], near=0, within=1)), "No vertex"),
        (lambda: ms.Point(ms.Region([True, False])), "each of 6"),
        (lambda: ms.Region(near=0), "go together"),
        (lambda: ms.Region([1], span=(0.2, 0.4)), "goes with between"),
    ],
)
def test_what_cannot_be_constructed_is_refused(make, message):
    with pytest.raises(ValueError, match=message):
        make()(CORNER)
