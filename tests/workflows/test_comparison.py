from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from scipy import special

import mcmc_shape as ms
from tests.support.problems import FIXED, PLAIN, LandmarkProblem
from tests.support.scans import cloud, oval

MODEL, IDS, SEEN = PLAIN.model, PLAIN.ids, PLAIN.seen
STIFF = ms.ShapeModel(MODEL.mean, 0.3 * MODEL.basis[..., :4], MODEL.cells)


def fit(*terms, model=MODEL, **options):
    terms = terms or [ms.CorrespondenceEvaluator(model, IDS, SEEN, 1.0)]
    return ms.fit(model, *terms, **{"draws": 150, "seed": 0, "discrepancy": False, **options})


@cache
def usual():
    return fit()


def test_probabilities_follow_the_evidences_and_the_prior():
    fits = {"supple": usual(), "stiff": fit(model=STIFF)}
    values = np.array([own.log_evidence().value for own in fits.values()])
    found, weighted = ms.compare(fits), ms.compare(fits, prior={"stiff": 9, "supple": 1})
    assert 0.05 < found["stiff"] < 0.95
    assert list(found.values()) == pytest.approx(special.softmax(values), abs=1e-3)
    assert list(weighted.values()) == pytest.approx(special.softmax(values + np.log([1, 9])), abs=1e-3)
    assert ms.compare(fits, prior={"stiff": 0, "supple": 1})["stiff"] == 0
    assert f"{values[1]:.2f}" in repr(found)


def test_the_same_data_in_another_order_and_split_in_two_are_the_same():
    parts = [ms.CorrespondenceEvaluator(MODEL, rows, SEEN[rows], 1.0) for rows in ([4, 0], [3, 1, 2])]
    assert ms.compare({"whole": usual(), "split": fit(*parts)})["split"] == pytest.approx(0.5, abs=0.03)


def test_a_likelihood_of_the_users_is_compared_once_it_gives_its_observations():
    class Clicks(ms.PointLikelihood):
        def pointwise(self, points):
            return -0.5 * ((points - SEEN) ** 2 + np.log(2 * np.pi)).sum(axis=-1)

    with pytest.raises(ValueError, match="not fitted to the same data"):
        ms.compare({"ours": usual(), "own": fit(Clicks(MODEL, IDS))})
    Clicks.observations = SEEN
    assert ms.compare({"ours": usual(), "own": fit(Clicks(MODEL, IDS))})["own"] == pytest.approx(0.5, abs=0.03)


class Tempered(ms.CorrespondenceEvaluator):
    def score(self, points):
        return 0.5 * super().score(points)


def in_metres():
    model = ms.ShapeModel(MODEL.mean, MODEL.basis, MODEL.cells)
    model.unit = "m"
    return fit(model=model)


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (lambda: fit(ms.CorrespondenceEvaluator(MODEL, IDS, SEEN + 0.01, 1.0)), "same data"),
        (lambda: fit(ms.CorrespondenceEvaluator(MODEL, IDS[:4], SEEN[:4], 1.0)), "same data"),
        (lambda: fit(ms.CorrespondenceEvaluator(MODEL, IDS, SEEN, 1.0, observed=~np.eye(5, 3, 2, bool))), "same data"),
        (lambda: fit(prior=ms.PriorEvaluator(MODEL, translation_std=10)), "flat prior"),
        (lambda: fit(pose=FIXED.pose), "flat prior"),
        (lambda: fit(prior=lambda sample: -0.5 * sample.coefficients @ sample.coefficients), "prior of your own"),
        (lambda: fit(PLAIN.clicks, lambda sample: -1.0), "only one of them has the term <lambda>"),
        (lambda: fit(Tempered(MODEL, IDS, SEEN, 1.0)), "only one of them has the term Tempered"),
        (lambda: fit(sampler="tutorial", draws=30), "have not converged"),
        (lambda: ms.Posterior.from_samples(MODEL, usual().chains), "fitted again"),
        (lambda: 0.5, "must be a posterior"),
    ],
)
def test_comparisons_that_mean_nothing_are_refused(other, message):
    with pytest.raises(ValueError, match=message):
        ms.compare({"one": usual(), "other": other()})


def test_bad_arguments_and_other_units_are_refused():
    with pytest.raises(ValueError, match="two or more"):
        ms.compare([usual(), usual()])
    for prior in ({"a": 1}, {"a": 1, "b": -1}, {"a": 0, "b": 0}, {"a": np.nan, "b": 1}):
        with pytest.raises(ValueError, match="prior"):
            ms.compare({"a": usual(), "b": usual()}, prior)
    metres, millimetres = in_metres(), in_metres()
    millimetres.model.unit = "mm"
    with pytest.raises(ValueError, match="different units"):
        ms.compare({"a": metres, "b": millimetres})


def test_a_scan_tells_the_side_and_another_scan_is_refused():
    model, scan = oval()

    def fit_scan(model, scan):
        options = {
            "start": ms.Pose([3.0, -2.0], [1.0], model.center),
            "draws": 100,
            "strict": False,
            "progress": False,
            "seed": 0,
        }
        return ms.fit(model, ms.SurfaceEvaluator(model, scan), **options)

    with pytest.warns(ms.DataConflictWarning):
        fits = {"own": fit_scan(model, scan), "other": fit_scan(ms.mirror_model(model), scan)}
    assert ms.compare(fits)["own"] > 0.99
    assert fits["own"].log_evidence().error > 1 > fits["own"].integral.error
    fewer = fit_scan(model, fits["own"].planes[0].sources[0].contacts.targets[:60])
    found = ms.compare({"all": fits["own"], "fewer": fewer})
    assert abs(fits["own"].integral.value - fewer.integral.value) > 5
    assert found.evidences["all"].value == pytest.approx(fewer.integral.value, abs=2)
    with pytest.raises(ValueError, match="same points of the same scan"):
        ms.compare({"own": fits["own"], "moved": fit_scan(model, scan + 0.1)})


@pytest.mark.parametrize("std", [2.0, 3.0])
def test_the_verdict_gives_the_mirror_image_the_probability_that_compare_does(std):
    problem, mirrored = LandmarkProblem(count=4, std=std), ms.mirror_model(MODEL)
    own, other = (
        fit(ms.CorrespondenceEvaluator(model, problem.ids, problem.seen, std), model=model, draws=None)
        for model in (MODEL, mirrored)
    )
    exact = ms.compare({"own": own, "other": other})["other"]
    assert 0.03 < exact < 0.97
    assert own.record.mirror_probability == pytest.approx(exact, abs=0.05)
    assert f"other side would have a probability of {own.record.mirror_probability:.0%}" in own.verdict


def test_three_landmarks_cannot_tell_the_side_and_many_precise_ones_can():
    assert "probability of 50%" in replace(PLAIN, count=3).fit(draws=20).verdict
    for problem in (replace(PLAIN, count=12, std=0.2), FIXED):
        assert "mirror" not in problem.fit(draws=20).verdict


def test_a_scan_of_a_symmetric_shape_cannot_tell_the_side_and_another_can(rng):
    model, scan = oval()
    angles = np.linspace(0, 2 * np.pi, model.n_points, endpoint=False)
    ellipse = ms.ShapeModel(np.column_stack([28 * np.cos(angles), 12 * np.sin(angles)]), model.basis, model.cells)
    either, clear = (
        ms.fit(own, ms.SurfaceEvaluator(own, points), draws=10, discrepancy=False, seed=0)
        for own, points in [(ellipse, cloud(ellipse.mean_shape(), 120, 0.2, rng)), (model, scan)]
    )
    assert 0.1 < either.record.mirror_probability < 0.9
    assert "cannot rule out a mirror image" in either.verdict
    assert "mirror" not in clear.verdict
