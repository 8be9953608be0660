import numpy as np
import pytest

import mcmc_shape as ms
from mcmc_shape.fitting.warmup import tutorial_mixture
from tests.support.invariance import BROKEN, SOUND, Drifting, invariance_p_value
from tests.support.problems import PLAIN, REGIMES

WALKS = {
    "coefficients": ms.ShapeUpdateProposal(0.2),
    "rotation": ms.RotationUpdateProposal(0.08),
    "translation": ms.TranslationUpdateProposal(0.6),
    "scale": ms.ScaleUpdateProposal(0.1),
}


@pytest.mark.parametrize("field", WALKS)
def test_each_walk_preserves_the_posterior_and_a_drift_is_noticed(field, rng):
    problem = REGIMES["scale"]
    assert invariance_p_value(WALKS[field], problem.target, problem.exact_draws, rng) > SOUND
    assert invariance_p_value(Drifting(WALKS[field], field), problem.target, problem.exact_draws, rng) < BROKEN


def test_the_tutorials_mixture_preserves_the_posterior(rng):
    assert invariance_p_value(tutorial_mixture(True), PLAIN.target, PLAIN.exact_draws, rng, steps=40) > SOUND


@pytest.mark.parametrize("field", WALKS)
def test_a_walk_on_one_sample_moves_its_own_field_by_its_std(field, rng):
    start = ms.Sample.initial(PLAIN.model)
    candidates, log_ratios = zip(*(WALKS[field].propose(start, rng) for _ in range(1000)), strict=True)
    moved = ms.Sample.stack(candidates)
    assert start == ms.Sample.initial(PLAIN.model)
    assert not any(log_ratios)
    for name in WALKS:
        steps = np.log(moved.scale) if name == "scale" else getattr(moved, name)
        assert np.sqrt(np.mean(steps**2)) == pytest.approx(WALKS[field].std * (name == field), rel=0.1)


@pytest.mark.parametrize("std", [0, -1, np.nan, np.inf, [1, 2]])
def test_a_bad_step_is_refused(std):
    with pytest.raises(ValueError, match="std of ShapeUpdateProposal"):
        ms.ShapeUpdateProposal(std)
