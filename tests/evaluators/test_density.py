from dataclasses import replace

import numpy as np
import pytest

import mcmc_shape as ms
from mcmc_shape.inference.density import SmoothDensity
from mcmc_shape.models.chart import Chart
from tests.support.checks import finite_differences
from tests.support.problems import PLAIN, REGIMES


@pytest.mark.parametrize("problem", REGIMES.values(), ids=REGIMES)
def test_the_gradient_matches_finite_differences_away_from_the_charts_origin(problem, rng):
    chart, density = problem.laplace.chart, SmoothDensity([problem.prior, problem.clicks])
    vectors = problem.laplace.mean + 0.3 * rng.standard_normal((2, len(problem.laplace.mean)))
    for vector, gradient in zip(vectors, density.gradient(chart, vectors), strict=True):
        expected = finite_differences(lambda moved: density.log_density(chart.samples(moved[None]))[0], vector)
        # A prior's quantiles are linear between those of its table, so a difference may straddle a kink.
        np.testing.assert_allclose(gradient, expected, rtol=2e-3 if chart.origin.unknowns.priors else 1e-5, atol=1e-5)


@pytest.mark.parametrize("name", ["anisotropic", "missing coordinates", "scale", "2D"])
def test_the_curvature_is_the_hessian_where_the_landmarks_are_met_exactly(name):
    problem = REGIMES[name]
    sample = problem.exact_draws[0]
    clicks = problem.clicks.with_pairs(target=sample.points(problem.clicks.part))
    chart = replace(problem.laplace.chart, origin=sample)
    both, prior = SmoothDensity([problem.prior, clicks]), SmoothDensity([problem.prior])
    hessian = finite_differences(
        lambda vector: (both.gradient(chart, vector[None]) - prior.gradient(chart, vector[None]))[0],
        chart.vectors(ms.Sample.stack([sample]))[0],
    )
    np.testing.assert_allclose(both.curvatures(chart, sample)[1], -hessian, rtol=1e-5, atol=1e-4)


def test_the_default_prior_has_no_pull_on_the_pose_even_at_a_pitch_of_90_degrees():
    chart = Chart(ms.Sample.initial(PLAIN.model).replace(rotation=[0.3, np.pi / 2, -1]), PLAIN.model.mean[0])
    assert not SmoothDensity([PLAIN.prior]).gradient(chart, np.zeros((1, 18))).any()


def test_terms_without_a_gradient_are_refused():
    with pytest.raises(ValueError, match="Gradients need"):
        SmoothDensity([PLAIN.prior, lambda sample: 0.0])


def test_a_tilted_prior_has_the_right_gradient(rng):
    problem = REGIMES["scale"]
    chart, density = problem.laplace.chart, SmoothDensity([problem.prior.tilted(7.0)])
    vector = problem.laplace.mean + 0.3 * rng.standard_normal(len(problem.laplace.mean))
    expected = finite_differences(lambda moved: density.log_density(chart.samples(moved[None]))[0], vector)
    np.testing.assert_allclose(density.gradient(chart, vector[None])[0], expected, rtol=1e-5, atol=1e-5)
