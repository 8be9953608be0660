import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import mcmc_shape as ms
from mcmc_shape.geometry.rotations import random_rotations
from tests.support.specimens import NAMES, PAIRS, two_sided, with_gaps


def error(found, truth):
    return np.linalg.norm(found.points - truth, axis=2)[found.missing].mean()


@pytest.mark.parametrize("dim", [2, 3])
def test_regions_hold_and_draws_follow_them(dim):
    truth = two_sided(150, dim=dim, asymmetry=0.4)
    gappy = with_gaps(truth)
    found = ms.complete(gappy, draws=15)
    # About 360 gaps, in 140 specimens: the standard error is near 0.02.
    assert abs(found.covers(truth).mean() - 0.9) < 0.065
    assert abs(np.mean([found.covers(draw.points) for draw in found.draws]) - 0.9) < 0.025
    for version in (found, *found.draws):
        np.testing.assert_array_equal(version.points[~found.missing], gappy[~found.missing])


def test_draws_keep_the_variance_that_the_best_set_loses():
    truth = two_sided(100, asymmetry=1.0)
    gappy = truth.copy()
    gappy[:60, 14] = np.nan
    found = ms.complete(gappy, draws=8)
    true, best, *drawn = (own.aligned[:, 14].var(axis=0).sum() for own in (ms.complete(truth), found, *found.draws))
    assert best < 0.8 * true
    assert np.mean(drawn) == pytest.approx(true, rel=0.35)


def test_symmetry_lets_a_few_specimens_use_their_other_side():
    truth = two_sided(10)
    gappy = truth.copy()
    gappy[:2, :3] = gappy[2:4, 10:13] = np.nan
    assert error(ms.complete(gappy, symmetry=PAIRS), truth) < min(0.4, error(ms.complete(gappy), truth) / 2)


@settings(max_examples=4, derandomize=True, deadline=None, phases=[Phase.generate])
@given(seed=st.integers(0, 99), unit=st.sampled_from([1e-3, 1.0, 25.4]))
def test_the_result_follows_each_specimens_pose_and_the_unit(seed, unit):
    gappy, rng = with_gaps(two_sided(15, seed), 0.06, seed), np.random.default_rng(seed)
    turns, shifts = unit * random_rotations(15, 3, rng), rng.normal(0, 100 * unit, (15, 1, 3))
    found, moved = ms.complete(gappy), ms.complete(gappy @ turns + shifts)
    stds = unit * np.sqrt(np.einsum("kii->k", found.covariances[found.missing]))
    gaps = np.linalg.norm(moved.points - (found.points @ turns + shifts), axis=2)[found.missing]
    assert (gaps < 0.35 * stds).all()
    turned = turns.mT[:, None] @ found.covariances @ turns[:, None]
    assert np.linalg.norm(moved.covariances - turned) < 0.35 * np.linalg.norm(turned)


def test_a_known_coordinate_is_kept_and_used():
    truth = two_sided(30)
    gappy = truth.copy()
    gappy[:8, 4, 2] = np.nan
    found = ms.complete(gappy)
    np.testing.assert_array_equal(found.points[:, 4, :2], truth[:, 4, :2])
    assert not found.covariances[0, 4, :2].any()
    assert np.abs(found.points - truth)[:8, 4, 2].mean() < 1
    assert found.covers(truth).sum() >= 5


def test_sizes_aligned_coordinates_and_scores():
    truth = two_sided(12)
    found = ms.complete(with_gaps(truth, 0.05), draws=2)
    sizes = np.linalg.norm(truth - truth.mean(axis=1, keepdims=True), axis=(1, 2))
    np.testing.assert_allclose(found.centroid_sizes, sizes, rtol=0.02)
    np.testing.assert_allclose(np.linalg.norm(found.aligned, axis=(1, 2)), 1)
    cross = found.aligned.mT @ found.aligned.mean(axis=0)
    np.testing.assert_allclose(cross, cross.mT, atol=1e-4)
    flat = found.aligned.reshape(12, -1)
    np.testing.assert_allclose(found.scores.var(axis=0, ddof=1), np.linalg.eigvalsh(np.cov(flat.T))[:-12:-1])
    whole = ~found.missing.any(axis=1)
    np.testing.assert_allclose(found.draws[0].scores[whole], found.scores[whole], atol=1e-12)


def test_specimens_in_other_units_need_scale():
    truth = two_sided(20)
    truth[:3] /= 25.4
    with pytest.raises(ValueError, match="other units"):
        ms.complete(with_gaps(truth))
    assert ms.complete(with_gaps(truth), scale=True).covers(truth).mean() > 0.7


def test_names_that_a_specimen_lacks_are_filled_in():
    specimens = [ms.Landmarks(shape, NAMES) for shape in two_sided(10)]
    truth, specimens[3] = specimens[3], specimens[3].select(NAMES[:0:-1])
    filled = ms.complete(specimens)[3]
    assert filled.names == NAMES
    assert np.linalg.norm(filled.points[0] - truth.points[0]) < 4 * np.sqrt(filled.covariances[0].trace())


def test_landmarks_on_a_line_cannot_place_the_rest():
    shapes = two_sided(12)
    shapes[5, 2], shapes[5, 3:] = shapes[5, :2].mean(axis=0), np.nan
    shapes[:, 2] = shapes[:, :2].mean(axis=1)
    with pytest.raises(ValueError, match=r"Shape 5 .* one line"):
        ms.complete(shapes, check=False)


@pytest.mark.parametrize(("count", "options", "message"), [(3, {}, "at least 4"), (6, {"draws": -1}, "0 or more")])
def test_bad_input_is_refused(count, options, message):
    with pytest.raises(ValueError, match=message):
        ms.complete(two_sided(count), **options)
