"""For subjects drawn from the prior, the truth's rank among the posterior's draws is uniform."""

import numpy as np
import pytest
from scipy import stats
from scipy.spatial.transform import Rotation

import mcmc_shape as ms
from tests.support.invariance import BROKEN, SOUND
from tests.support.problems import blob, rotation_matrices

_DRAWS, _THIN = 19, 8


def calibration_p_value(rng, subjects, *, model_noise=0.0, cov=None, inferred=False, uniform=False, claimed=1.0):
    """Bonferroni's p-value over translation, coefficients, and a seen and an unseen point."""
    model, ids = blob(noise_variance=model_noise), np.arange(6)
    prior = None if uniform else ms.PriorEvaluator(model, translation_std=3.0, rotation_std=0.3)
    ranks = []
    for _ in range(subjects):
        alpha, translation = rng.standard_normal(model.rank), rng.normal(0, 3, 3)
        turn = Rotation.random(rng=rng).as_matrix() if uniform else rotation_matrices(rng.normal(0, 0.3, (1, 3)))[0]
        shape = model.mean + model.basis @ alpha + rng.normal(0, np.sqrt(model_noise), (20, 3))
        truth = (shape - model.center) @ turn.T + model.center + translation
        noise = (0.01 * model.radius / rng.standard_normal()) ** 2 * np.eye(3) if inferred else cov
        seen = truth[ids] + rng.multivariate_normal(np.zeros(3), noise, len(ids))
        clicks = ms.CorrespondenceEvaluator(model, ids, seen, cov=None if inferred else claimed**2 * cov)
        posterior = ms.fit(model, clicks, prior=prior, chains=1, draws=_DRAWS * _THIN, strict=False, seed=rng)
        points = posterior.points([0, 15]).reshape(-1, 6)
        draws = np.hstack([posterior.translation[0], posterior.coefficients[0, :, :3], points])[_THIN - 1 :: _THIN]
        ranks.append((draws < np.concatenate([translation, alpha[:3], truth[[0, 15]].ravel()])).sum(axis=0))
    uniforms = (np.array(ranks) + rng.random(np.shape(ranks))) / (_DRAWS + 1)
    # Folding about the middle makes intervals of the wrong width show as a shift.
    both = np.hstack([uniforms, np.abs(2 * uniforms - 1)])
    return min(1.0, stats.kstest(both, "uniform", axis=0).pvalue.min() * both.shape[1])


CASES = {
    "normal prior": {"cov": np.eye(3)},
    "any pose, anisotropic, model noise": {"cov": np.diag([0.1, 0.5, 2.0]), "uniform": True, "model_noise": 0.3},
    "inferred noise": {"inferred": True},
}


@pytest.mark.filterwarnings("ignore::mcmc_shape.DataConflictWarning")
@pytest.mark.parametrize("case", CASES)
def test_the_truths_ranks_are_uniform(case, rng):
    assert calibration_p_value(rng, 120, **CASES[case]) > SOUND


@pytest.mark.filterwarnings("ignore::mcmc_shape.DataConflictWarning")
def test_understated_noise_is_noticed(rng, monkeypatch):
    monkeypatch.setattr("mcmc_shape.evaluators.landmarks.checks._SUSPICIOUS", -1.0)
    assert calibration_p_value(rng, 120, cov=np.eye(3), claimed=0.4) < BROKEN
