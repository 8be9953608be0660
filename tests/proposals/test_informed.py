"""The moves that use gradients, closest points or curved coordinates."""

import numpy as np
import pytest

import mcmc_shape as ms
from mcmc_shape.inference.density import SmoothDensity
from mcmc_shape.proposals.laplace import Laplace
from mcmc_shape.proposals.surrogate import CompletedSurrogate, SurrogateGradient
from mcmc_shape.proposals.transport import Twist
from mcmc_shape.proposals.transport_training import fit_transport
from tests.support.checks import finite_differences
from tests.support.invariance import BROKEN, SOUND, WithoutCorrection, invariance_p_value
from tests.support.problems import FIXED, REGIMES
from tests.support.scans import outline_problem

directions = pytest.mark.parametrize("direction", ["model_to_target", "target_to_model"])
regimes = pytest.mark.parametrize("name", ["three landmarks, wide prior", "scale", "2D", "inferred", "fixed pose"])


def outline(direction):
    prior, surface, draws = outline_problem(direction)
    mode = ms.find_mode(surface.model, surface, prior=prior, discrepancy=False, start=ms.Sample.initial(surface.model))
    return mode.laplace, ms.ProductEvaluator(prior, surface), draws


def ridge_of(problem, rng):
    """Straightened coordinates with every kind of layer, whether or not this problem needs them."""
    ridge = fit_transport(
        problem.laplace, SurrogateGradient(SmoothDensity([problem.prior, problem.clicks]), problem.laplace.chart), rng
    )
    chart, size = ridge.chart, len(ridge.mean)
    if not chart.free_pose:
        return ridge
    shears = np.triu(rng.normal(0, 0.2, (chart.turn.stop - chart.turn.start, size, size)), 1)
    shears[..., : chart.n_pose] = 0
    return ridge.with_layers(*ridge.layers[:2], Twist.of(ridge.axes[:, chart.turn], shears))


@directions
def test_hamiltonian_moves_preserve_a_surface_posterior_and_a_dropped_correction_is_noticed(direction, rng):
    laplace, target, draws = outline(direction)
    proposal = ms.HamiltonianProposal(laplace, target, 0.6)
    assert invariance_p_value(proposal, target, draws, rng, steps=5) > SOUND
    assert invariance_p_value(WithoutCorrection(proposal), target, draws, rng, steps=5) < BROKEN


@regimes
def test_hamiltonian_moves_along_a_ridge_preserve_the_posterior(name, rng):
    problem = REGIMES[name]
    proposal, draws = ms.HamiltonianProposal(ridge_of(problem, rng), problem.target, 0.5), problem.exact_draws[:2000]
    assert invariance_p_value(proposal, problem.target, draws, rng, steps=5) > SOUND
    assert invariance_p_value(WithoutCorrection(proposal), problem.target, draws, rng, steps=5) < BROKEN


def test_a_trajectory_that_diverges_is_rejected(rng):
    too_wide = Laplace(FIXED.laplace.chart, 1e-8 * FIXED.laplace.precision)
    starts = FIXED.exact_draws[:20]
    candidates, log_ratios = ms.HamiltonianProposal(too_wide, FIXED.target).propose_many(starts, rng)
    assert (log_ratios == -np.inf).all()
    assert np.isfinite(candidates.coefficients).all()


@regimes
def test_a_ridge_has_an_inverse_and_a_constant_determinant(name, rng):
    ridge = ridge_of(REGIMES[name], rng)
    whitened = rng.standard_normal((3, len(ridge.mean)))
    np.testing.assert_allclose(ridge.whiten(ridge.colour(whitened)), whitened, atol=1e-9)
    jacobians = np.array([finite_differences(lambda z: ridge.colour(z[None])[0], row) for row in whitened])
    assert np.ptp(np.linalg.slogdet(jacobians)[1]) < 1e-6


@pytest.mark.parametrize("curved", [False, True])
@pytest.mark.parametrize("problem", REGIMES.values(), ids=REGIMES)
def test_the_guide_matches_finite_differences(problem, curved, rng):
    laplace = ridge_of(problem, rng) if curved else problem.laplace
    chart, prior = laplace.chart, problem.prior
    density = SmoothDensity(
        [ms.PriorEvaluator(prior.model, prior.translation_std, None, prior.scale_std), problem.clicks]
    )
    whitened = rng.standard_normal((3, len(laplace.mean)))

    def log_density(own):
        vectors = laplace.colour(own[None])
        return (density.log_density(chart.samples(vectors)) + laplace.log_determinant(vectors))[0]

    for row, gradient in zip(whitened, SurrogateGradient(density, chart).gradient(laplace, whitened), strict=True):
        np.testing.assert_allclose(gradient, finite_differences(log_density, row), rtol=1e-3, atol=1e-3)


def test_the_guide_follows_a_prior_on_the_angles_to_first_order(rng):
    problem = REGIMES["flat prior"]
    laplace, density = problem.laplace, SmoothDensity([ms.PriorEvaluator(problem.model, rotation_std=0.05)])
    whitened = 0.05 * rng.standard_normal((3, len(laplace.mean)))
    expected = density.gradient(laplace.chart, laplace.colour(whitened)) @ laplace.root.T
    np.testing.assert_allclose(
        SurrogateGradient(density, laplace.chart).gradient(laplace, whitened), expected, rtol=0.02, atol=0.02
    )


def test_a_completed_guide_makes_up_for_a_normal_term_that_it_cannot_see(rng):
    whitened = rng.standard_normal((3, len(FIXED.laplace.mean)))
    guide = CompletedSurrogate(SmoothDensity([FIXED.prior]), FIXED.laplace)
    np.testing.assert_allclose(guide.gradient(FIXED.laplace, whitened), -whitened, atol=1e-8)


class WithoutDeterminant(ms.ClosestPointProposal):
    """The ratio as it was published."""

    def _log_volume_ratio(self, forward, backward):
        return 0.0


@pytest.mark.parametrize(("direction", "tangent_std"), [("model_to_target", None), ("target_to_model", 5.0)])
def test_the_closest_point_proposal_preserves_the_posterior(direction, tangent_std, rng):
    laplace, target, draws = outline(direction)
    proposal = ms.ClosestPointProposal(laplace, target, 0.7, tangent_std)
    assert invariance_p_value(proposal, target, draws[:500], rng, steps=3) > SOUND
    assert invariance_p_value(WithoutCorrection(proposal), target, draws[:500], rng, steps=3) < BROKEN


def test_the_closest_point_proposal_needs_its_determinant(rng):
    """With unknown noise the curvature swings with the errors, which shows a missing determinant in few steps."""
    problem = REGIMES["2D, scale, inferred"]
    draws = problem.exact_draws[:600]
    sound, broken = (
        kind(problem.laplace, problem.target, 0.5) for kind in (ms.ClosestPointProposal, WithoutDeterminant)
    )
    assert invariance_p_value(sound, problem.target, draws, rng, steps=4) > SOUND
    assert invariance_p_value(broken, problem.target, draws, rng, steps=4) < BROKEN
