import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mcmc_shape as ms
from mcmc_shape.geometry.mesh import rms_radius
from mcmc_shape.geometry.pose import align
from tests.models.examples import covariance, draw, ellipsoid, landmark_population, scattered


@pytest.fixture
def shapes(rng):
    return draw(landmark_population(rng), 25, rng)


def total_variance(model):
    return ms.principal_variances(model).sum()


@pytest.mark.parametrize("count", [5, 100])
def test_without_alignment_it_is_the_sample_covariance(count, rng):
    shapes = draw(landmark_population(rng), count, rng)
    model = ms.build_model(shapes, align=False, residual=False)
    assert (model.rank, model.noise_variance) == (min(count - 1, 60), 0)
    np.testing.assert_allclose(model.mean, shapes.mean(axis=0))
    np.testing.assert_allclose(covariance(model), np.cov(shapes.reshape(count, -1).T), atol=1e-9)


@given(st.integers(0, 999), st.sampled_from([2, 3]), st.integers(2, 12), st.booleans(), st.sampled_from([1e-6, 1e4]))
def test_poses_order_and_unit_do_not_matter(seed, dim, count, scale, unit):
    rng = np.random.default_rng(seed)
    shapes = draw(landmark_population(rng, dim=dim), count, rng)
    original = shapes.copy()
    first = ms.build_model(shapes, scale=scale)
    np.testing.assert_array_equal(shapes, original)
    second = ms.build_model(unit * scattered(shapes, rng)[::-1], scale=scale)
    second = ms.move_model(second, align(second.mean, first.mean, scale=True))
    np.testing.assert_allclose(second.mean, first.mean, atol=1e-6)
    np.testing.assert_allclose(covariance(second), covariance(first), atol=1e-5)
    assert second.noise_variance == pytest.approx(first.noise_variance, rel=0.02)


def test_aligned_shapes_keep_their_frame(shapes):
    np.testing.assert_allclose(ms.build_model(shapes + 500).mean, shapes.mean(axis=0) + 500, atol=0.05)


def test_size_is_a_mode_unless_scale_is_removed(shapes):
    grown = shapes * np.geomspace(0.3, 3, len(shapes))[:, None, None]
    assert total_variance(ms.build_model(grown)) > 50 * total_variance(ms.build_model(shapes))
    scaled = ms.build_model(grown, scale=True)
    assert scaled.radius == pytest.approx(np.median([rms_radius(shape) for shape in grown]))
    usual = ms.build_model(shapes, scale=True)
    assert total_variance(scaled) / scaled.radius**2 == pytest.approx(total_variance(usual) / usual.radius**2)


def test_rank_and_variance_limit_the_modes(shapes):
    variances = ms.principal_variances(ms.build_model(shapes))
    np.testing.assert_allclose(ms.principal_variances(ms.build_model(shapes, rank=3)), variances[:3])
    rank = ms.build_model(shapes, variance=0.8).rank
    assert variances[: rank - 1].sum() < 0.8 * variances.sum() <= variances[:rank].sum()


def test_landmarks_pair_by_name_and_an_absent_name_is_a_gap(shapes, rng):
    names = [f"L{row}" for row in range(20)]
    sets = [ms.Landmarks(shape, names) for shape in shapes]
    sets[1:] = [marks.select(rng.permutation(20)) for marks in sets[1:]]
    sets[0] = sets[0].select(range(19))
    sets[5] = ms.Landmarks(sets[5].points, [name.lower() for name in sets[5].names])
    shapes[0, 19] = np.nan
    np.testing.assert_allclose(ms.build_model(iter(sets)).basis, ms.build_model(shapes).basis)


def test_cells_are_kept_in_whatever_order_the_others_list_them(rng):
    template = ellipsoid(60)
    points = template.points + rng.normal(0, 0.3, (5, 60, 3))
    meshes = [ms.Mesh(shape, np.roll(template.cells, shift, (0, 1))) for shift, shape in enumerate(points)]
    np.testing.assert_array_equal(ms.build_model(meshes).cells, template.cells)


@pytest.mark.parametrize("dim", [2, 3])
def test_missing_landmarks_do_not_shrink_the_variance(dim, rng):
    shapes = scattered(draw(landmark_population(rng, 12, dim), 60, rng), rng)
    complete = ms.build_model(shapes)
    shapes[:30, 0] = np.nan
    shapes[rng.random((60, 12)) < 0.2] = np.nan
    model = ms.build_model(shapes)
    # The gaps hold a quarter of the data; best guesses in them would lose about a sixth of the variance.
    assert 0.93 < total_variance(model) / total_variance(complete) < 1.15
    assert model.covariance(0).trace() > 0.75 * complete.covariance(0).trace()
    assert np.abs(align(model.mean, complete.mean).apply(model.mean) - complete.mean).max() < 0.6
    np.testing.assert_array_equal(ms.build_model(shapes).basis, model.basis)


def test_missing_landmarks_do_not_shrink_the_residual(shapes, rng):
    complete = ms.build_model(shapes)
    shapes[rng.random((25, 20)) < 0.15] = np.nan
    model = ms.build_model(shapes)
    assert model.rank == 24
    assert 0.9 < model.noise_variance / complete.noise_variance < 1.8


def test_no_shape_needs_to_be_complete(shapes, rng):
    complete = ms.build_model(shapes)
    shapes[::2, :5] = shapes[1::2, 15:] = np.nan
    mean = ms.build_model(scattered(shapes, rng)).mean
    assert np.abs(align(mean, complete.mean).apply(mean) - complete.mean).max() < 1.5


def test_the_brains_have_their_known_variances(data):
    model = ms.build_model(map(ms.read_landmarks, sorted(data.glob("brain_landmarks/*.fcsv"))))
    np.testing.assert_allclose(ms.principal_variances(model)[:3], [162.58, 54.61, 35.54], atol=0.006)
    assert (model.rank, round(total_variance(model), 2)) == (29, 426.16)


def with_gaps(shapes, *where):
    for index in where:
        shapes[index] = np.nan
    return shapes


@pytest.mark.parametrize(
    ("spoil", "options", "message"),
    [
        (lambda s: s[:1], {}, "at least 2 shapes"),
        (lambda s: s[0], {}, "build_gp_model"),
        (lambda s: ["a.stl", "b.stl"], {}, "read it first"),
        (lambda s: [s[0], s[0] + 1], {}, "no variation"),
        (lambda s: [s[0], s[1][:-1]], {}, "registration"),
        (lambda s: [s[0], s[1][:, :2]], {}, "in 2D"),
        (lambda s: [s[0], s[1], 0 * s[2]], {}, "points of shape 2 are at"),
        (lambda s: [ms.Mesh(s[0], [[0, 1, 2]]), ms.Mesh(s[1], [[0, 1, 3]])], {}, "different cells.*registration"),
        (lambda s: [ms.Landmarks(s[0, :3], "abc"), ms.Landmarks(s[1, :3], "def")], {}, "paired by name"),
        (lambda s: [ms.Landmarks(s[0, :4], "abcd"), ms.Landmarks(s[1, :4], "abce")], {}, "'e' where shape 0 has 'd'"),
        (lambda s: with_gaps(s, np.s_[3, 2:]), {}, "Shape 3 has only 2"),
        (lambda s: with_gaps(s, np.s_[:9, :10], np.s_[9:, 11:]), {}, "cannot be aligned"),
        (lambda s: s, {"residual": "yes"}, "residual must be"),
        (lambda s: s, {"residual_rank": 10**6}, "from 1 to"),
        (lambda s: s, {"scale": True, "align": False}, "align=False"),
        (lambda s: s, {"subjects": [1, 2]}, "one label for each"),
    ],
)
def test_mistakes_are_named(shapes, spoil, options, message):
    with pytest.raises(ValueError, match=message):
        ms.build_model(spoil(shapes), **options)
