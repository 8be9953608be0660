import json
from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import mcmc_shape as ms
from mcmc_shape.geometry.closest import FixedSurface
from mcmc_shape.workflows.coverage import Trial, pool
from mcmc_shape.workflows.hiding import PATTERNS, named_pattern
from mcmc_shape.workflows.scoring import Misses
from tests.models.examples import draw, ellipse, landmark_population, lumpy, scattered

QUICK = {"draws": 100, "progress": False}


@pytest.fixture
def model(rng):
    return landmark_population(rng)


@pytest.fixture
def shapes(model, rng):
    return scattered(draw(model, 16, rng), rng)


@pytest.mark.parametrize("dim", [2, 3])
def test_simulated_subjects_are_covered_at_every_level(dim, rng):
    found = ms.calibrate(landmark_population(rng, dim=dim), trials=50, **QUICK)
    assert (found.fits, list(found.patterns), found.honest) == (150, list(PATTERNS), True)
    assert (np.abs(found.coverage - found.levels) < 3.5 * found.coverage_error + 0.005).all()
    assert found.coverage_error.max() < 0.025
    assert abs(found.band - 0.9) < 3.5 * found.band_error < 0.05


def test_cross_validation_exposes_textbook_pca(shapes):
    options = {"hide": ["scattered", "most"], "trials": 48, **QUICK}
    honest, textbook = (ms.calibrate(shapes, residual=flag, discrepancy=flag, **options) for flag in (True, False))
    assert honest.coverage[2] == pytest.approx(0.9, abs=0.07)  # Its standard error is 0.02.
    assert honest.score < textbook.score
    assert textbook.coverage[2] < 0.6
    assert (honest.honest, textbook.honest) == (True, False)
    assert "too narrow" in str(textbook)
    assert json.loads(json.dumps(textbook.to_dict(), allow_nan=False))["patterns"]["scattered"]["honest"] is False


def test_no_model_has_seen_its_subject_or_their_repeated_scan(shapes, rng):
    twice, trained = np.concatenate([shapes, shapes + rng.normal(0, 0.02, shapes.shape)]), []

    def build(points, cells):
        trained.append({index for index, shape in enumerate(twice) if (points == shape).all(axis=(1, 2)).any()})
        return ms.build_model(points, cells)

    found = ms.calibrate(twice, hide="most", build=build, folds=4, trials=32, **QUICK)
    left_out = [sorted(set(range(32)) - own) for own in trained]
    assert sorted(index for fold in left_out for index in fold) == list(range(32))
    assert all(fold[4:] == [index + 16 for index in fold[:4]] for fold in left_out)
    assert found.subject_errors.min() > 0.5


@pytest.mark.parametrize("scale", [False, True])
def test_testing_a_model_on_its_own_shapes_is_noticed(scale, shapes, recwarn):
    built, options = ms.build_model(shapes[:12], scale=scale), {"hide": "most", "trials": 4, "scale": scale, **QUICK}
    ms.calibrate(built, shapes[12:], **options)
    assert not recwarn
    with pytest.warns(UserWarning, match="built from these shapes"):
        ms.calibrate(built, shapes[10:14], **options)


def test_a_model_that_is_too_sure_fails_on_other_shapes(model, shapes):
    narrow = ms.ShapeModel(model.mean, model.basis / 2, noise_variance=0.05)
    assert ms.calibrate(model, shapes, hide="region", trials=16, **QUICK).honest
    assert ms.calibrate(narrow, shapes, hide="region", trials=16, discrepancy=False, **QUICK).verdict == "too narrow"


def test_a_wide_band_and_a_miss_both_raise_the_interval_score(model, shapes):
    def score(factor):
        scaled = ms.ShapeModel(model.mean, factor * model.basis, noise_variance=factor**2 * model.noise_variance)
        return ms.calibrate(scaled, shapes, hide="most", trials=16, discrepancy=False, **QUICK).score

    assert score(1) < 0.8 * min(score(0.2), score(3))


def test_the_interval_score_has_its_textbook_value(rng):
    assert Misses(np.array([1.0, 3.645]), np.ones(2)).interval_score() == pytest.approx(3.29 + 20 * 2 / 2, abs=0.01)
    normal = Misses(np.abs(rng.standard_normal(200_000)), np.ones(200_000))
    assert normal.band() == pytest.approx(0.9, abs=0.003)
    assert normal.interval_score() == pytest.approx(40 * stats.norm.pdf(1.645), rel=0.01)


def test_a_surface_is_scored_across_itself_and_not_along():
    circle = ms.Mesh(ellipse(200).points * [1, 30 / 18], ellipse(200).cells)
    model, ids = ms.build_gp_model(circle, ms.GaussianKernel(1, 30), rank=8), np.arange(0, 200, 10)
    posterior = ms.fit(model, ms.CorrespondenceEvaluator(model, ids, circle[ids], 0.1), seed=0, **QUICK)
    misses = Misses.of(posterior, 1.1 * np.roll(circle.points, 30, axis=0), ids)
    np.testing.assert_allclose(misses.distances, 3, atol=0.05)
    np.testing.assert_allclose(misses.stds, posterior.uncertainty().point_data["std_normal"][ids], rtol=0.1)


def pooled(shares, owners=None, *, unmixed=False):
    trials = [Trial(row, np.array([share]), share, 1.0, 1.0, False, unmixed) for row, share in enumerate(shares)]
    return pool(trials, np.array([0.9]), np.arange(len(shares)) if owners is None else owners, False, {})


@pytest.mark.parametrize(
    ("shares", "verdict"),
    [
        ([0.85, 0.95] * 6, "hold"),
        ([0.98, 1.0] * 6, "cautious"),
        ([0.6, 0.8] * 6, "too narrow"),
        ([1.0, 1.0, 0.4] * 2, "unclear"),
        ([1.0] * 7 + [0.2], "unclear"),  # On average just right.
        ([0.9, 0.9, 0.9], "unclear"),
        ([0.9], "unclear"),
        ([0.1], "unclear"),
    ],
)
def test_only_a_clear_result_is_honest(shares, verdict):
    found = pooled(shares)
    assert (found.verdict, found.honest) == (verdict, verdict in ("hold", "cautious"))
    assert ("cannot tell" in str(found)) == (verdict == "unclear")
    assert json.loads(json.dumps(found.to_dict(), allow_nan=False))["verdict"] == verdict


def test_repeated_shapes_and_unmixed_chains_are_no_evidence():
    assert pooled([0.85, 0.95] * 6, np.arange(12) % 3).verdict == "unclear"
    assert pooled([0.85, 0.95] * 6, unmixed=True).verdict == "unclear"


def test_named_points_can_be_the_seen_ones_and_gaps_are_not_scored(shapes):
    shapes[:4, 0] = shapes[4:8, 19] = np.nan
    named = [ms.Landmarks(shape, [f"L{row}" for row in range(20)]) for shape in shapes]
    options = {"trials": 6, "folds": 2, "levels": 0.8, **QUICK}
    by_name, by_id = (
        ms.calibrate(named, seen=["L0", "L3", "L5", "L8", "L9"], **options),
        ms.calibrate(shapes, seen=[0, 3, 5, 8, 9], **options),
    )
    assert by_name.to_dict() == by_id.to_dict()
    assert (by_id.fits, np.isfinite(by_id.subject_errors).sum(), by_id.levels.tolist()) == (6, 6, [0.8])


def test_less_noise_and_more_points_predict_better(model):
    def error(**options):
        return ms.calibrate(model, hide="scattered", trials=10, **options, **QUICK).error

    assert error(share=0.3, std=0.1) < min(error(share=0.3, std=5), error(share=0.8, std=0.1))


def test_what_is_left_can_be_fitted_as_a_surface():
    model = ms.build_gp_model(lumpy(2), ms.GaussianKernel(1.5, 30), rank=16, residual=False)
    found = ms.calibrate(model, surface=True, trials=6, **QUICK)
    assert list(found.patterns) == ["region"]
    assert found.coverage[2] > 0.9 - 3 * max(found.coverage_error[2], 0.03)
    assert found.band > 0.9 - 3 * max(found.band_error, 0.03)
    assert not found.unmixed
    assert found.error < 1.5  # Knowing only the pose, it would be 1.9.


def test_a_scan_gives_away_neither_the_vertices_nor_the_pose_nor_its_noise(monkeypatch):
    model, calls = ms.build_gp_model(lumpy(2), ms.GaussianKernel(0.01, 30), rank=4, residual=False), []

    def spy(model, scan, **options):
        calls.append((scan, options, ms.fit(model, scan, **options)))
        return calls[-1][2]

    monkeypatch.setattr("mcmc_shape.workflows.trials.fit", spy)
    ms.calibrate(model, surface=True, trials=1, **QUICK)
    ((scan, options, posterior),) = calls
    assert (scan.std, options.get("start")) == (None, None)
    shape = posterior.mean_shape()
    squares = FixedSurface(shape.points, shape.cells).closest(scan.target.points).squared_distances
    assert np.sqrt(squares.mean()) == pytest.approx(0.005 * model.radius, rel=0.2)
    assert np.linalg.norm(shape.points - model.mean, axis=1).mean() > 0.3 * model.radius


def test_surface_fits_whose_chains_have_not_mixed_are_counted(monkeypatch):
    model = ms.build_gp_model(lumpy(2), ms.GaussianKernel(1.5, 30), rank=16, residual=False)
    monkeypatch.setattr("mcmc_shape.workflows.trials.fit", partial(ms.fit, sampler=ms.ShapeUpdateProposal(1e-4)))
    found = ms.calibrate(model, surface=True, trials=2, **QUICK)
    assert found.unmixed == found.to_dict()["unmixed"] == 2
    assert "had not mixed" in str(found)


@given(st.sampled_from(PATTERNS), st.integers(0, 99), st.integers(5, 40), st.none() | st.floats(0.01, 0.99))
def test_a_pattern_leaves_enough_to_fit_and_something_to_find(name, seed, count, share):
    rng = np.random.default_rng(seed)
    points = np.vstack([rng.normal(size=(count, 3)), np.full((3, 3), np.nan)])
    seen = named_pattern(name, share)(points, rng)
    assert 4 <= len(set(seen)) == len(seen) < count
    assert seen.max() < count


def test_a_region_is_in_one_piece(rng):
    angles = np.linspace(0, 2 * np.pi, 60, endpoint=False)
    seen = np.isin(np.arange(60), named_pattern("region", None)(np.column_stack([np.cos(angles), np.sin(angles)]), rng))
    assert (seen.sum(), (seen != np.roll(seen, 1)).sum()) == (40, 2)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model, shapes: ms.calibrate(model, levels=[90]), "probabilities"),
        (lambda model, shapes: ms.calibrate(model, trials=0), "trials must be"),
        (lambda model, shapes: ms.calibrate(model, hide="top"), "one of region"),
        (lambda model, shapes: ms.calibrate(model, share=30), "between 0 and 1"),
        (lambda model, shapes: ms.calibrate(model, rank=3), "not rebuilt"),
        (lambda model, shapes: ms.calibrate(model, seen=[0, 1]), "2 points seen"),
        (lambda model, shapes: ms.calibrate(model, seen=[0, 1, 2], hide="most"), "either"),
        (lambda model, shapes: ms.calibrate(model, surface=True), "needs shapes with cells"),
        (lambda model, shapes: ms.calibrate(model, shapes[:, 1:]), "registration"),
        (lambda model, shapes: ms.calibrate(model, shapes * 1000), "other units"),
        (lambda model, shapes: ms.calibrate(shapes, model), "a model and then shapes"),
        (lambda model, shapes: ms.calibrate(shapes[:2]), "at least 3"),
        (lambda model, shapes: ms.calibrate(shapes, seen=["nose"]), "No landmark is named"),
    ],
)
def test_mistakes_are_named(call, message, model, shapes):
    with pytest.raises(ValueError, match=message):
        call(model, shapes)
