"""Likelihoods that users write from the manual."""

from dataclasses import dataclass

import numpy as np
import pytest
from scipy import stats

import mcmc_shape as ms
from mcmc_shape.inference.density import SmoothDensity
from tests.support.checks import MOST_Z, finite_differences, flat_points, largest_z_between
from tests.support.problems import NOISE_PRIOR, REGIMES, blob

PROBLEM = REGIMES["inferred"]


class Clicks(ms.PointLikelihood):
    def __init__(self, model, where, seen, std):
        super().__init__(model, where, parameters={"click_std": std})
        self.seen = seen

    def pointwise(self, points):
        return -0.5 * ((points - self.seen) / self["click_std"]) ** 2 - np.log(self["click_std"])


class Callipers(ms.PointLikelihood):
    def pointwise(self, points):
        length = np.linalg.norm(points[..., 0, :] - points[..., 1, :], axis=-1)
        return -0.5 * ((length + self["bias"] - self["reading"]) / 0.1) ** 2


def test_a_pointwise_density_with_an_unknown_gives_what_the_built_in_likelihood_does():
    own = ms.fit(PROBLEM.model, Clicks(PROBLEM.model, PROBLEM.ids, PROBLEM.seen, NOISE_PRIOR), seed=0)
    built_in = ms.fit(PROBLEM.model, PROBLEM.clicks, seed=0)
    assert own.trusted
    first, second = (
        np.dstack([flat_points(posterior, [0, 15]), np.log(posterior[name]), np.log(posterior["discrepancy_std"])])
        for posterior, name in ((own, "click_std"), (built_in, "noise_std"))
    )
    assert largest_z_between(first, second) < MOST_Z


def test_the_right_mode_is_found_from_any_pose():
    model, marks = ms.datasets.bone(rank=20)
    for seed in range(20):
        seen = ms.datasets.random_subject(model, marks, seed=seed).landmarks
        own = ms.find_mode(model, Clicks(model, marks, seen.points, stats.halfnorm(0, 3)))
        built_in = ms.find_mode(model, ms.CorrespondenceEvaluator(model, marks, seen, stats.halfnorm(0, 3)))
        # A wrong mode is tens of millimetres off, and the posterior a few wide.
        assert np.linalg.norm(own.points - built_in.points, axis=1).mean() < 4


def test_a_bias_takes_its_share_of_a_reading_and_has_the_right_gradient(rng):
    model, length = PROBLEM.model, ms.Distance(13, 19)
    before = ms.fit(model, PROBLEM.clicks, seed=0, draws=4000).measure(length).values.ravel()
    term = Callipers(model, [13, 19], {"bias": stats.norm(0, 1), "reading": before.mean() + 1})
    posterior = ms.fit(model, PROBLEM.clicks, term, seed=0)
    weights = stats.norm.pdf(before, term["reading"], np.hypot(1, 0.1))
    exact = rng.choice(before, 2000, p=weights / weights.sum())
    assert largest_z_between(posterior.measure(length).values[..., None], exact[:, None]) < MOST_Z

    mode = ms.find_mode(model, PROBLEM.clicks, term)
    density, chart = SmoothDensity(mode.target.parts), mode.laplace.chart
    vector = mode.laplace.colour(rng.standard_normal(len(mode.laplace.mean)))
    expected = finite_differences(lambda own: density.log_density(chart.samples(own[None]))[0], vector, 1e-6)
    np.testing.assert_allclose(density.gradient(chart, vector[None])[0], expected, rtol=2e-3, atol=1e-3)


def test_a_density_that_forgets_the_leading_axes_is_told_so():
    class Careless(ms.PointLikelihood):
        def pointwise(self, points):
            return -np.linalg.norm(points[0] - points[1])

    with pytest.raises(ValueError, match="leading axes"):
        ms.fit(PROBLEM.model, PROBLEM.clicks, Careless(PROBLEM.model, [0, 1]))


def sharper(kind, method):
    """A subclass whose `method` makes a std of 1.5 count as 1."""
    return type("Sharper", (kind,), {method: lambda self, given: 1.5**2 * getattr(kind, method)(self, given)})


def test_landmarks_follow_their_own_pointwise_density_or_refuse_it():
    own, arguments = sharper(ms.CorrespondenceEvaluator, "pointwise"), (PROBLEM.model, PROBLEM.ids, PROBLEM.seen)
    modes = [
        ms.find_mode(PROBLEM.model, term, discrepancy=False).points
        for term in (own(*arguments, 1.5), *(ms.CorrespondenceEvaluator(*arguments, std) for std in (1.0, 1.5)))
    ]
    assert np.abs(modes[0] - modes[1]).max() < 0.1 * np.abs(modes[0] - modes[2]).max()
    with pytest.raises(ValueError, match="Sharper overrides pointwise"):
        own(*arguments)


def test_a_frozen_likelihood_may_have_its_own_variances():
    @dataclass(frozen=True)
    class Frozen(ms.PointLikelihood):
        model: ms.ShapeModel
        part: ms.ShapeModel
        variances: np.ndarray

        def score(self, points):
            return -0.5 * ((points - PROBLEM.seen) ** 2 / self.variances).sum(axis=(-2, -1))

    model = PROBLEM.model
    own = ms.find_mode(model, Frozen(model, model.marginal(PROBLEM.ids), np.ones(3)))
    built_in = ms.find_mode(model, ms.CorrespondenceEvaluator(model, PROBLEM.ids, PROBLEM.seen, 1.0))
    np.testing.assert_allclose(own.points, built_in.points, atol=0.1)


@pytest.mark.parametrize("method", ["score", "pointwise", "log_density"])
def test_a_projection_that_scores_in_its_own_way_is_followed(method):
    model, cameras = blob(), [ms.Camera.facing(source, [0, 0, 0], 300) for source in ([200, 0, 0], [0, 200, 0])]

    def fitted(kind, std):
        views = [kind(model, range(6), camera.project(model.mean[:6]), camera, std) for camera in cameras]
        return flat_points(ms.fit(model, *views, discrepancy=False, seed=0), [0, 15])

    overridden = fitted(sharper(ms.ProjectionEvaluator, method), 1.5)
    assert largest_z_between(overridden, fitted(ms.ProjectionEvaluator, 1.0)) < MOST_Z
    assert largest_z_between(overridden, fitted(ms.ProjectionEvaluator, 1.5)) > MOST_Z


def test_a_plain_function_with_an_unknown_noise_is_trusted_and_right():
    part = PROBLEM.model.marginal(PROBLEM.ids)

    def clicks(sample):
        errors = (sample.points(part) - PROBLEM.seen) / sample["std"]
        return -0.5 * (errors**2).sum() - errors.size * np.log(sample["std"])

    own = ms.fit(PROBLEM.model, clicks, parameters={"std": NOISE_PRIOR}, seed=0)
    assert own.trusted
    assert (
        largest_z_between(
            flat_points(own, [0, 15]), flat_points(ms.fit(PROBLEM.model, PROBLEM.clicks, seed=0), [0, 15])
        )
        < MOST_Z
    )


def test_a_heavy_tailed_density_far_from_the_model_does_not_call_its_noise_zero():
    class Sturdy(Clicks):
        def pointwise(self, points):
            squares = ((points - self.seen) ** 2).sum(axis=-1) / self["click_std"] ** 2
            return -5.5 * np.log1p(squares / 8) - 3 * np.log(self["click_std"])

    model, marks = ms.datasets.bone()
    seen = ms.datasets.random_subject(model, marks, std=2.0, seed=1).landmarks.points
    assert 1 < ms.find_mode(model, Sturdy(model, marks, seen, stats.lognorm(0.5, scale=2))).sample["click_std"] < 4
