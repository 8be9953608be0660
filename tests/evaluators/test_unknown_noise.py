import numpy as np
import pytest
from scipy import integrate, stats

from mcmc_shape.evaluators.landmarks.integrated_noise import UnknownNoise
from tests.support.invariance import SOUND

# The last has errors so far below the floor that the incomplete gamma function underflows.
CASES = [(UnknownNoise(9, 0.3), 20.0), (UnknownNoise(9, 0.3, 2.0), 20.0), (UnknownNoise(1800, 0.3, 2.0), 100.0)]
cases = pytest.mark.parametrize(("noise", "squares"), CASES)


def log_joint(noise, squares, variances):
    """Of the errors and the variance, by the definition: v = prior_std² / z², given v ≥ floor."""
    normal = noise.prior_std / np.sqrt(variances)
    allowed = 2 * stats.norm.cdf(noise.prior_std / np.sqrt(noise.floor)) - 1 if noise.floor else 1.0
    log_prior = stats.norm.logpdf(normal) + np.log(normal / variances / allowed)
    return log_prior - 0.5 * (squares / variances + noise.count * np.log(2 * np.pi * variances))


def by_quadrature(noise, squares):
    """A grid of variances, their posterior distribution function, and the log evidence."""
    variances = noise.floor + np.geomspace(1e-9, 1e4, 20_000)
    values = log_joint(noise, squares, variances)
    masses = integrate.cumulative_trapezoid(np.exp(values - values.max()), variances, initial=0)
    return variances, masses / masses[-1], values.max() + np.log(masses[-1])


@cases
def test_the_likelihood_is_the_integral_over_the_variance(noise, squares):
    assert noise.log_likelihood(squares) == pytest.approx(by_quadrature(noise, squares)[2], abs=1e-4)


@cases
def test_the_expected_precision_is_the_slope(noise, squares):
    slope = (noise.log_likelihood(squares + 1e-3) - noise.log_likelihood(squares - 1e-3)) / 2e-3
    assert noise.expected_precision(squares) == pytest.approx(-2 * slope, rel=1e-5)


@cases
def test_draws_follow_the_posterior(noise, squares, rng):
    variances, cdf, _ = by_quadrature(noise, squares)
    draws = noise.draw(np.full(5000, squares), rng)
    assert stats.kstest(draws, lambda x: np.interp(x, variances, cdf)).pvalue > SOUND
