import numpy as np
from arviz_stats.base import array_stats
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import lfilter

from mcmc_shape.posterior.diagnostics import monte_carlo_error
from mcmc_shape.posterior.mixing import rhat_and_ess


@given(
    chains=st.integers(2, 5),
    draws=st.integers(8, 700),
    memory=st.sampled_from([-0.9, -0.3, 0.0, 0.6, 0.999]),
    rejected=st.sampled_from([0.0, 0.3, 0.6]),
    apart=st.sampled_from([0.0, 3.0]),
    seed=st.integers(0, 2**32 - 1),
)
def test_the_figures_are_those_of_arviz(chains, draws, memory, rejected, apart, seed):
    rng = np.random.default_rng(seed)
    values = lfilter([1], [1, -memory], rng.standard_t(3, (3, chains, draws))) + apart * rng.normal(size=(3, chains, 1))
    moved = (rng.random(values.shape) >= rejected) | (np.arange(draws) % 2 == 1)
    values = np.take_along_axis(values, np.maximum.accumulate(moved * np.arange(draws), axis=2), axis=2)
    expected = [
        array_stats.rhat(values),
        array_stats.ess(values, method="bulk"),
        array_stats.ess(values, method="tail", prob=(0.05, 0.95)),
    ]
    np.testing.assert_allclose(rhat_and_ess(values), expected, rtol=1e-9)
    np.testing.assert_allclose(monte_carlo_error(values[0]), array_stats.mcse(values[0]), rtol=1e-9)
