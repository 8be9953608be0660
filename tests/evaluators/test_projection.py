import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import mcmc_shape as ms
from mcmc_shape.evaluators.xray.likelihood import Perspective
from tests.support.invariance import BROKEN, SOUND, invariance_p_value
from tests.support.problems import blob
from tests.support.volumes import pebble

MODEL, IDS = pebble(), np.arange(8)
MARKS = ms.Landmarks(MODEL.mean[IDS], "abcdefgh")


def views(seed, count, std=2.0, given=2.0, away=300):
    rng = np.random.default_rng(seed)
    truth = ms.datasets.random_subject(MODEL, MARKS, 0.0, rng).shape
    middle = truth.points.mean(axis=0) + rng.normal(0, 5, 3)
    cameras = [ms.Camera.facing(middle + offset, middle, 2 * away) for offset in away * np.eye(3)[:count]]
    seen = [camera.project(truth[IDS]) + rng.normal(0, std, (8, 2)) for camera in cameras]
    return truth, [ms.ProjectionEvaluator(MODEL, IDS, *view, given) for view in zip(seen, cameras, strict=True)]


def test_the_score_is_normal_in_the_picture_and_its_split_is_exact(rng):
    truth, (view,) = views(0, 1)
    points = truth[IDS] + rng.normal(0, 10, (6, 8, 3))
    expected = stats.norm.logpdf(view.camera.project(points), view.pixels, 2.0).sum(axis=(1, 2))
    assert_allclose(view.score(points), expected)
    differences = sum(part.score(points) for part in view.split(truth[IDS] + 20)) - expected
    assert np.ptp(differences) < 1e-8


def test_covariances_names_and_missing_landmarks(rng):
    truth, (view,) = views(1, 1)
    cov, pixels = np.array([[4.0, 1.5], [1.5, 1.0]]), view.pixels.copy()
    pixels[2] = np.nan
    seen = ms.Landmarks(pixels, "abcdefgh", [cov] * 8).select(range(7, -1, -1))
    named, kept = ms.ProjectionEvaluator(MODEL, MARKS, seen, view.camera.matrix), np.delete(IDS, 2)
    points = truth[kept] + rng.normal(0, 5, (3, 7, 3))
    expected = stats.multivariate_normal(cov=cov).logpdf(view.camera.project(points) - pixels[kept]).sum(axis=1)
    assert_allclose(named.score(points), expected)
    assert np.ptp(sum(part.score(points) for part in named.split(truth[kept])) - expected) < 1e-8


def test_one_near_view_is_sampled_as_its_plain_likelihood_says(monkeypatch):
    """So near the source, leaving out the change of magnification with depth must show."""
    _, (view,) = views(2, 1, away=100)
    move = ms.CrankNicolsonProposal(ms.find_mode(MODEL, view, discrepancy=False).laplace, 0.5)
    target = ms.ProductEvaluator(ms.PriorEvaluator(MODEL), view)

    def p_value():
        draws = ms.fit(MODEL, view, chains=3000, draws=1, seed=0, discrepancy=False).samples
        return invariance_p_value(move, target, draws, np.random.default_rng(0), steps=20)

    assert p_value() > SOUND
    monkeypatch.setattr(Perspective, "score", lambda self, points: np.zeros(points.shape[:-2]))
    assert p_value() < BROKEN


@pytest.mark.parametrize("count", [2, 1])
def test_regions_cover_the_truth(count):
    shares = []
    for seed in range(12):
        truth, terms = views(seed, count)
        shares.append(ms.fit(MODEL, *terms, draws=200, seed=seed, discrepancy=False).covers(truth).mean())
    assert abs(np.mean(shares) - 0.9) < 3.5 * np.std(shares) / np.sqrt(len(shares)) + 0.01


def test_one_view_leaves_depth_uncertain_and_a_second_fixes_it():
    terms = views(3, 2, given=None)[1]
    one, two = (ms.fit(MODEL, *terms[:count], draws=300, seed=0).points(0).std(axis=(0, 1))[0] for count in (1, 2))
    assert one[0] > 4 * max(one[1:])
    assert two[0] < 2 * max(two[1:])


@pytest.mark.parametrize("factors", [[-3, -3, -3], [-1, 1, 1]], ids=["a negative multiple", "a mirrored picture"])
def test_the_subject_is_found_in_front_of_the_source(factors):
    _, (view,) = views(4, 1)
    camera = ms.Camera(view.camera.matrix * np.c_[factors])
    other = ms.ProjectionEvaluator(MODEL, IDS, view.pixels * factors[:2] / factors[2], camera, 2.0)
    assert_allclose(ms.find_mode(MODEL, other).points, ms.find_mode(MODEL, view).points, atol=0.5)


def test_parallel_views_need_a_second_or_a_fixed_pose():
    cameras = [np.eye(4)[[0, 2, 3]], np.eye(4)[[1, 2, 3]]]
    terms = [ms.ProjectionEvaluator(MODEL, IDS, ms.Camera(own).project(MODEL.mean[IDS]), own, 0.5) for own in cameras]
    with pytest.raises(ValueError, match="Too few coordinates"):
        ms.fit(MODEL, terms[0])
    assert_allclose(ms.find_mode(MODEL, terms[0], pose="fixed", discrepancy=False).points, MODEL.mean, atol=1e-6)
    assert_allclose(ms.find_mode(MODEL, *terms, discrepancy=False).points, MODEL.mean, atol=0.01)


def test_bad_arguments():
    _, (view,) = views(5, 1)
    pixels, matrix = view.pixels, view.camera.matrix
    for attempt, fault in [
        (lambda: ms.ProjectionEvaluator(MODEL, IDS, pixels, matrix.T), "transposed"),
        (lambda: ms.ProjectionEvaluator(MODEL, IDS, pixels, matrix[[0, 0, 2]]), "singular"),
        (lambda: ms.ProjectionEvaluator(MODEL, IDS, MODEL.mean[IDS], matrix), "two coordinates"),
        (lambda: ms.ProjectionEvaluator(blob(2), IDS, pixels, matrix), "3D model"),
        (lambda: ms.fit(MODEL, ms.ProjectionEvaluator(MODEL, IDS[:2], pixels[:2], matrix, 1.0)), "Too few"),
    ]:
        with pytest.raises(ValueError, match=fault):
            attempt()
