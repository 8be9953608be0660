"""Likelihoods that `fit` has never heard of: the general search, the methods they may offer, and the general check."""

from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose

import mcmc_shape as ms
from mcmc_shape.inference.conflicts import Conflicts, Rival
from mcmc_shape.inference.density import SmoothDensity
from mcmc_shape.inference.likelihood import PointLikelihood, Sensitivity
from mcmc_shape.inference.stand_in import StandInPrior, stand_in_for
from mcmc_shape.models.chart import Chart
from tests.support.checks import finite_differences
from tests.support.problems import blob

bone, STD = cache(ms.datasets.bone), 2.0
pytestmark = pytest.mark.filterwarnings("error::mcmc_shape.DataConflictWarning")


class Clicks(PointLikelihood):
    """The likelihood of Scalismo's tutorial."""

    def __init__(self, model, marks, seen):
        self.model, self.part, self.seen = model, model.marginal(marks), seen

    def score(self, points):
        return -0.5 * (((points - self.seen) / STD) ** 2).sum(axis=(-2, -1))


class ClicksWithGradient(Clicks):
    def score_and_gradient(self, points):
        return self.score(points), (self.seen - points) / STD**2

    def sensitivities(self, points):
        count, dim = points.shape
        return [Sensitivity(np.repeat(np.arange(count), dim)[:, None], np.tile(np.eye(dim) / STD, (count, 1))[:, None])]


def plain_function(model, marks, seen):
    clicks = Clicks(model, marks, seen)
    return lambda sample: clicks.score(sample.points(clicks.part))


def clicks_on(seed):
    model, marks = bone()
    return ms.CorrespondenceEvaluator(model, marks, ms.datasets.random_subject(model, marks, STD, seed).landmarks, STD)


@pytest.mark.parametrize("spelling", [ClicksWithGradient, Clicks, plain_function])
def test_a_likelihood_without_starts_finds_the_mode_from_any_pose(spelling):
    model, marks = bone()
    for seed in range(20):
        built_in = clicks_on(seed)
        found = ms.find_mode(model, spelling(model, marks, built_in.pairs.target)).points
        # A wrong mode is 30 mm off, and the posterior's own spread is about 3.
        assert np.linalg.norm(found - ms.find_mode(model, built_in).points, axis=1).mean() < 1


@pytest.mark.parametrize("spelling", [ClicksWithGradient, plain_function])
@pytest.mark.parametrize("dim", [2, 3])
def test_a_term_completes_landmarks_that_are_too_few(spelling, dim):
    model, ids = blob(dim), np.array([0, 3, 5, 8, 11])
    for seed in range(4):
        seen = ms.datasets.random_subject(model, ms.Landmarks(model.mean[ids]), 0.1, seed).landmarks.points
        few = ms.CorrespondenceEvaluator(model, ids[: dim - 1], seen[: dim - 1], STD)
        found = ms.find_mode(model, few, spelling(model, ids[dim - 1 :], seen[dim - 1 :])).points
        assert_allclose(found, ms.find_mode(model, ms.CorrespondenceEvaluator(model, ids, seen, STD)).points, atol=0.5)


def test_a_new_kind_is_asked_for_all_that_it_offers():
    (model, marks), seen, calls = bone(), clicks_on(0).pairs.target, []

    class Outline(ClicksWithGradient):
        blurs, odds = (1.0, 0.5), 0.0

        def starts(self, stage):
            calls.append(("starts", len(stage.terms)))
            return [stage.at_rest.replace(rotation=[turn, 0, 0]) for turn in (0, 3)] + super().starts(stage)

        def coarse(self, sample, blur):
            calls.append(("coarse", blur))
            return ClicksWithGradient(model, marks, seen + 10 * blur)

        def rivals(self, stage, modes):
            return [Rival("The views are exchanged.", self.odds)]

        def fixed_near(self, stage, sample):
            fixed = [ClicksWithGradient(model, marks, seen) for _ in stage.terms]
            return stage.problem.swapping(stage.terms, fixed), sample

        def check(self, stage, modes):
            return Conflicts().add("The outline is short.")

    with pytest.warns(ms.DataConflictWarning, match="outline is short"):
        mode = ms.find_mode(model, *(Outline(model, marks, seen + 100) for _ in range(2)))
    assert list(dict.fromkeys(calls)) == [("starts", 2), ("coarse", 1.0), ("coarse", 0.5)]
    assert np.abs(mode.sample.points(model.marginal(marks)) - seen).max() < 2 * STD
    Outline.odds = 20.0
    with pytest.raises(ms.DataConflictError, match="views are exchanged"):
        ms.find_mode(model, Outline(model, marks, seen))


@pytest.mark.parametrize("reach", [np.inf, 40.0], ids=["by finite differences", "black box"])
def test_a_likelihood_without_a_gradient_is_started_where_it_says(reach):
    (model, marks), clicks = bone(), clicks_on(3)
    expected = ms.find_mode(model, clicks, discrepancy=False)

    class Nearby(Clicks):
        """Flat or impossible from afar, so no general search could find it."""

        def score(self, points):
            value = super().score(points)
            return np.where(value > -(reach**2), np.maximum(value, -1000.0), -np.inf)

        def starts(self, stage):
            return [stage.at_rest, expected.sample.replace(translation=expected.sample.translation + 3)]

    found = ms.find_mode(model, Nearby(model, marks, clicks.pairs.target), discrepancy=False)
    assert_allclose(found.points, expected.points, atol=0.1)


@pytest.mark.parametrize("std", [STD, None])
@pytest.mark.parametrize("count", [25, 100])
def test_the_mode_has_the_discrepancy_that_the_draws_have(count, std, rng):
    model = bone()[0]
    for _ in range(3):
        ids = rng.choice(model.n_points, count, replace=False)
        clicks = ms.CorrespondenceEvaluator(model, ids, rng.normal(model.sample(rng).points[ids], STD), std)
        draws = np.log(ms.fit(model, clicks, draws=200, seed=0)["discrepancy_std"])
        assert abs(np.log(ms.find_mode(model, clicks).sample["discrepancy_std"]) - draws.mean()) < 1.5 * draws.std()


def soft(value):
    return lambda sample: -0.5 * ((sample.coefficients[20] - value) / 0.05) ** 2


def wall(value):
    return lambda sample: 0.0 if sample.coefficients[20] > value else -np.inf


def oblique_wall(value):
    return lambda sample: 0.0 if sample.coefficients[20:56].sum() > 6 * value else -np.inf


@pytest.mark.parametrize("term", [soft, wall, oblique_wall])
def test_a_term_that_puts_the_shape_far_out_raises_a_doubt(term):
    with pytest.warns(ms.DataConflictWarning, match=r"moves [67]\.\d standard deviations"):
        posterior = ms.fit(bone()[0], clicks_on(1), term(6.7), draws=10, seed=0)
    assert posterior.verdict.startswith("Do not trust")
    for value in (-1.0, 1.0, 2.5):
        ms.find_mode(bone()[0], clicks_on(1), term(value))


def test_so_does_a_term_with_a_gradient_that_disagrees_with_the_landmarks():
    (model, marks), clicks = bone(), clicks_on(2)
    ms.find_mode(model, clicks, ClicksWithGradient(model, marks, clicks.pairs.target + 1))
    with pytest.warns(ms.DataConflictWarning, match="To match ClicksWithGradient.* the other data"):
        ms.find_mode(model, clicks, ClicksWithGradient(model, marks, clicks.pairs.target + 8))


@pytest.mark.parametrize("kind", ["landmarks", "scan"])
def test_data_are_judged_by_the_users_own_prior(kind, rng):
    model = ms.decimate_model(ms.datasets.bone(rank=15)[0], 500)
    ids = np.arange(0, model.n_points, 20)

    def wide(sample):
        return -0.5 * (sample.coefficients @ sample.coefficients) / 5**2

    for _ in range(3):
        truth = model.instance(5 * rng.choice([-1.0, 1.0], model.rank))
        data = ms.CorrespondenceEvaluator(model, ids, rng.normal(truth[ids], 0.5), 0.5)
        data = data if kind == "landmarks" else ms.SurfaceEvaluator(model, ms.Mesh(truth, model.cells))
        found = ms.find_mode(model, data, prior=wide, start=truth).points
        assert np.linalg.norm(found - truth, axis=1).mean() < 2
    with pytest.warns(ms.DataConflictWarning):
        ms.find_mode(model, ms.CorrespondenceEvaluator(model, ids, truth[ids], 0.5), discrepancy=False, strict=False)
    mirrored = ms.CorrespondenceEvaluator(model, ids, truth[ids] * [-1, 1, 1], 0.5)
    with pytest.raises(ms.DataConflictError, match="mirror image"):
        ms.find_mode(model, mirrored, prior=wide)


def test_the_stand_in_for_a_normal_prior_is_that_prior(rng):
    model = blob()
    middle, widths = rng.normal(size=model.rank), rng.uniform(0.3, 4, model.rank)

    class Own:
        def log_density(self, sample):
            return -0.5 * np.sum(((sample.coefficients - middle) / widths) ** 2)

    prior = stand_in_for([Own()], ms.PriorEvaluator(model), ms.Sample.initial(model))
    assert isinstance(prior, StandInPrior)
    assert_allclose([prior.middle, prior.widths], [middle, widths])
    density, chart = SmoothDensity([prior]), Chart(ms.Sample.initial(model), model.center)
    vector = chart.origin_vector + 0.3 * rng.standard_normal(len(chart.free))
    expected = finite_differences(lambda own: density.log_density(chart.samples(own[None]))[0], vector, 1e-6)
    assert_allclose(density.gradient(chart, vector[None])[0], expected, atol=1e-6)
