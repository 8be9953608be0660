"""The femur's landmark posterior, by three samplers that share nothing but the density."""

from itertools import islice

import numpy as np

import mcmc_shape as ms
from mcmc_shape.fitting.warmup import tutorial_mixture
from tests.support.checks import MOST_Z
from tests.support.femur import MEANS, STDS, known_parameters, landmark_problem, z_from_known_answer


def test_fit_matches_the_known_answer(data):
    model, prior, clicks = landmark_problem(data)
    assert z_from_known_answer(ms.fit(model, clicks, prior=prior, discrepancy=False, draws=10_000, seed=0)) < MOST_Z


def test_emcee_matches_the_known_answer(data):
    model, prior, clicks = landmark_problem(data)
    assert (
        z_from_known_answer(
            ms.fit(model, clicks, prior=prior, discrepancy=False, sampler="emcee", chains=2, draws=2000, seed=0)
        )
        < MOST_Z
    )


def test_the_tutorials_mixture_reaches_the_known_answer_from_its_own_start(data):
    model, prior, clicks = landmark_problem(data)
    engine = ms.MetropolisHastings(tutorial_mixture(True), ms.ProductEvaluator(prior, clicks))
    ends = engine.run([ms.Sample.initial(model)] * 150, 1, warmup=14_000, seed=0).last
    assert z_from_known_answer(ends) < MOST_Z


def test_the_tutorials_settings_look_healthy_and_are_called_unconverged(data):
    model, _, clicks = landmark_problem(data)
    target = ms.ProductEvaluator(ms.CachedEvaluator(ms.PriorEvaluator(model, 5.0, 0.1)), ms.CachedEvaluator(clicks))
    logger = ms.AcceptRejectLogger()
    chain = ms.MetropolisHastings(tutorial_mixture(True), target).iterator(ms.Sample.initial(model), logger, seed=42)
    posterior = ms.Posterior.from_samples(model, islice(chain, 1000, 11_000), target, logger)
    assert all(0.2 < ratio < 0.9 for ratio in logger.acceptance_ratios().values())
    assert not posterior.converged
    assert "Not converged" in str(posterior.summary())
    assert "acceptance ratios do not show convergence" in posterior.verdict


def test_the_mode_is_near_the_mean(data):
    model, prior, clicks = landmark_problem(data)
    mode = known_parameters(ms.find_mode(model, clicks, prior=prior, discrepancy=False).sample)
    assert np.abs((mode - MEANS) / STDS).max() < 0.3
