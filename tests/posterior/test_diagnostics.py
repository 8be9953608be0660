import numpy as np
import pytest
from scipy.signal import lfilter

from mcmc_shape.posterior.diagnostics import Diagnostics, monte_carlo_error


def diagnose(values):
    return Diagnostics.of(["sound", "other"], np.array([np.random.default_rng(0).normal(size=values.shape), values]))


@pytest.mark.parametrize("chains", [1, 4])
def test_independent_draws_have_converged(chains, rng):
    found = diagnose(rng.standard_normal((chains, 2000)))
    assert found.converged
    assert not found.faults()


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda x: x + np.array([[0], [0], [0], [1]]), "disagree on other"),
        (lambda x: x * [[1], [1], [1], [3]], "disagree on other"),
        (lambda x: x[:1] + np.linspace(0, 2, 1000), "disagree on other"),
        (lambda x: lfilter([1], [1, -0.95], x), "draws of other are worth"),
        (lambda x: 0 * x, "stuck: it never moved other"),
        (lambda x: x * [[1], [1], [1], [0]], "stuck: it never moved other"),
        (lambda x: x[:, :3], "worth 0"),
    ],
)
def test_each_way_to_fail_is_named(spoil, words, rng):
    found = diagnose(spoil(rng.standard_normal((4, 1000))))
    assert not found.converged
    assert words in " ".join(found.faults())


def test_the_monte_carlo_error_allows_for_autocorrelation(rng):
    values = lfilter([1], [1, -0.8], rng.standard_normal((4, 10_000)))
    assert monte_carlo_error(values) == pytest.approx(1 / 0.2 / np.sqrt(values.size), rel=0.2)
