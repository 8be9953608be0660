import numpy as np

import mcmc_shape as ms
from mcmc_shape.fitting.initialisation import initialise
from mcmc_shape.fitting.warmup import Warmup
from mcmc_shape.inference.density import SmoothDensity
from mcmc_shape.inference.problem import Problem
from mcmc_shape.proposals.laplace import Laplace
from mcmc_shape.proposals.surrogate import SurrogateGradient
from mcmc_shape.proposals.transport_training import fit_transport, widened
from tests.support.problems import FIXED


def followed(rng, offset):
    """Moves around a point `offset` standard deviations from the mode on every axis, before and after warm-up."""
    found = initialise(
        Problem.of(FIXED.model, [FIXED.clicks], None, FIXED.laplace.chart.origin.pose, False, False), None, True
    )
    (mode,), warmup = found.modes, Warmup(found, 4, rng, [])
    chart, whitened = mode.laplace.chart, np.full((1, FIXED.model.rank), offset)
    aside = Laplace(chart.about(chart.samples(mode.laplace.colour(whitened))[0]), mode.laplace.precision)
    warmup.start_around(mode.laplace)
    before = ms.HamiltonianProposal(aside, found.problem.target, 0.2)
    return mode.laplace, before, warmup._following_chains(before, mode.density)


def test_moves_are_fitted_anew_around_chains_that_live_far_from_the_start(rng):
    exact, _, after = followed(rng, 3.0)
    middle = after.laplace.colour(np.zeros((1, len(exact.mean))))
    assert np.abs(exact.whiten(middle)).max() < 0.5


def test_moves_that_fit_are_kept(rng):
    _, before, after = followed(rng, 0.0)
    assert after is before


def test_only_the_direction_in_which_draws_reach_further_is_widened(rng):
    ridge = fit_transport(
        FIXED.laplace, SurrogateGradient(SmoothDensity([FIXED.prior, FIXED.clicks]), FIXED.laplace.chart), rng
    )
    whitened = rng.standard_normal((4000, FIXED.model.rank))
    whitened[:, 2] = 5 * np.abs(whitened[:, 2])
    vectors = ridge.colour(whitened)
    after = widened(ridge, ridge.chart.samples(vectors)).whiten(vectors)
    assert 1 < after[:, 2].std() < 1.4
    assert abs(after[:, 2].mean()) < 0.1
    np.testing.assert_allclose(np.delete(after.std(axis=0), 2), 1, atol=0.12)
