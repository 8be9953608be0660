import numpy as np
import pytest

import mcmc_shape as ms
from mcmc_shape.models.chart import Chart
from mcmc_shape.proposals.laplace import Laplace
from tests.support.invariance import BROKEN, SOUND, Drifting, WithoutCorrection, invariance_p_value
from tests.support.problems import PLAIN, REGIMES


@pytest.mark.parametrize("name", ["three landmarks, wide prior", "scale", "2D", "inferred", "fixed pose"])
def test_crank_nicolson_preserves_the_posterior_and_a_dropped_correction_is_noticed(name, rng):
    problem = REGIMES[name]
    proposal = ms.CrankNicolsonProposal(problem.laplace, 0.5)
    assert invariance_p_value(proposal, problem.target, problem.exact_draws, rng) > SOUND
    assert invariance_p_value(WithoutCorrection(proposal), problem.target, problem.exact_draws, rng) < BROKEN


@pytest.mark.parametrize("name", ["three landmarks, wide prior", "scale", "2D"])
def test_the_pose_walk_preserves_the_posterior_and_a_drift_is_noticed(name, rng):
    problem = REGIMES[name]
    proposal = ms.PoseWalkProposal(problem.laplace, 0.7)
    assert invariance_p_value(proposal, problem.target, problem.exact_draws, rng) > SOUND
    assert invariance_p_value(Drifting(proposal, "rotation"), problem.target, problem.exact_draws, rng) < BROKEN


def test_the_pose_walk_keeps_uniform_rotations_uniform_only_with_the_charts_jacobian(rng):
    from scipy.spatial.transform import Rotation

    model, count = PLAIN.model, 4000
    angles = Rotation.random(count, rng).as_euler("ZYX")
    draws = ms.Samples(
        rng.standard_normal((count, 3)), angles, rng.standard_normal((count, model.rank)), model.center, np.ones(count)
    )
    prior = ms.PriorEvaluator(model, translation_std=1.0)
    walk = ms.PoseWalkProposal(Laplace(Chart(ms.Sample.initial(model), model.center), np.eye(6 + model.rank)), 0.8)
    assert invariance_p_value(walk, prior, draws, rng, steps=20) > SOUND
    assert invariance_p_value(WithoutCorrection(walk), prior, draws, rng, steps=20) < BROKEN


def test_laplace_agrees_with_dense_algebra(rng):
    laplace = PLAIN.laplace
    vectors = laplace.mean + rng.standard_normal((3, len(laplace.mean)))
    np.testing.assert_allclose(laplace.covariance, np.linalg.inv(laplace.precision), atol=1e-12)
    np.testing.assert_allclose(laplace.colour(laplace.whiten(vectors)), vectors)
    np.testing.assert_allclose(laplace.precision @ laplace.solve(vectors[0]), vectors[0])
    assert laplace.log_volume == pytest.approx(-0.5 * np.linalg.slogdet(laplace.precision)[1])


def test_a_crank_nicolson_step_above_one_is_refused():
    with pytest.raises(ValueError, match="at most 1"):
        ms.CrankNicolsonProposal(PLAIN.laplace, 1.5)
