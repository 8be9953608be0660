from dataclasses import replace

import numpy as np
import pytest

import mcmc_shape as ms
from mcmc_shape.proposals.conditionals import ExactConditional, LinearSystem, NearestConditional, SharedConditional
from mcmc_shape.proposals.laplace import Laplace
from tests.support.checks import MOST_Z, largest_z_between
from tests.support.invariance import BROKEN, SOUND, Stepwise, WithoutCorrection, as_table, invariance_p_value
from tests.support.problems import PLAIN, REGIMES

regimes = pytest.mark.parametrize("problem", REGIMES.values(), ids=REGIMES)


def untuned(problem):
    return ms.LandmarkProposal(problem.laplace, problem.clicks, problem.prior)


@regimes
def test_the_posterior_is_preserved_and_a_dropped_correction_is_noticed(problem, rng):
    rough, draws = untuned(problem), problem.exact_draws
    tuned = rough.tuned(problem.target, rng)
    assert tuned.efficiency > 0.5
    assert invariance_p_value(tuned, problem.target, draws, rng, steps=4) > SOUND
    assert invariance_p_value(Stepwise(rough), problem.target, draws, rng, steps=4) > SOUND
    assert invariance_p_value(WithoutCorrection(tuned), problem.target, draws, rng, steps=4) < BROKEN


@pytest.mark.parametrize("name", [name for name, problem in REGIMES.items() if not problem.inferred])
def test_draws_have_the_density_that_is_reported_for_them(name, rng):
    for proposal in untuned(REGIMES[name]), untuned(REGIMES[name]).tuned(REGIMES[name].target, rng):
        samples, log_q = proposal.draw(300, rng)
        np.testing.assert_allclose(proposal.log_proposal(samples[np.arange(300)], rng), log_q, atol=1e-5)


def test_a_proposal_so_wide_that_it_wraps_around_is_still_valid(rng):
    problem = REGIMES["2D"]
    precision = problem.laplace.precision.copy()
    precision[2], precision[:, 2], precision[2, 2] = 0, 0, 1 / 25
    far_side = problem.laplace.chart.origin.replace(rotation=problem.laplace.chart.origin.rotation + 3)
    wide = ms.LandmarkProposal(Laplace(problem.laplace.chart.about(far_side), precision), problem.clicks, problem.prior)
    assert invariance_p_value(wide, problem.target, problem.exact_draws, rng, steps=60) > SOUND


def test_known_and_unknown_noise_together_match_a_sampler_that_sees_only_the_density(rng):
    whole = REGIMES["inferred"]
    terms = [
        ms.CorrespondenceEvaluator(whole.model, whole.ids[:2], whole.seen[:2], cov=np.diag([0.5, 1, 4])),
        ms.CorrespondenceEvaluator(whole.model, whole.ids[2:], whole.seen[2:]),
    ]
    fitted = ms.fit(whole.model, *terms, draws=1000, seed=0)
    assert list(fitted.record.acceptance) == ["LandmarkProposal"]
    laplace = ms.find_mode(whole.model, *terms).laplace
    walk = ms.MixtureProposal([(1, ms.CrankNicolsonProposal(laplace, 0.4)), (1, ms.PoseWalkProposal(laplace))])
    assert invariance_p_value(walk, ms.ProductEvaluator(whole.prior, *terms), fitted.samples[::2], rng, 60) > SOUND


def test_both_conditionals_agree_where_both_are_exact(rng):
    problem = REGIMES["normal prior"]
    chart, draws = problem.laplace.chart, problem.exact_draws[:2000]
    system = LinearSystem([problem.clicks], problem.prior, chart)
    settings = draws.matrix, draws.scale, np.empty((len(draws), 0))
    values, log_root = SharedConditional(system, chart.base, 1.0, 1.0).colour(
        *settings, normals := rng.standard_normal((len(draws), system.size))
    )
    whitened, exact_log_root = ExactConditional(system).whiten(*settings, values)
    np.testing.assert_allclose((whitened**2).sum(axis=1), (normals**2).sum(axis=1))
    np.testing.assert_allclose(exact_log_root, log_root)


def test_anisotropic_noise_is_followed_by_conditionals_at_several_rotations(rng):
    problem = replace(REGIMES["anisotropic"], cov=np.diag([0.3, 1.0, 3.0]))
    tuned = untuned(problem).tuned(problem.target, rng)
    assert isinstance(tuned._conditional, NearestConditional)
    assert invariance_p_value(tuned, problem.target, problem.exact_draws, rng, steps=4) > SOUND
    assert invariance_p_value(WithoutCorrection(tuned), problem.target, problem.exact_draws, rng, steps=4) < BROKEN


def test_one_lazy_chain_reaches_the_posterior(rng):
    chain = ms.MetropolisHastings(untuned(PLAIN), PLAIN.target).iterator(PLAIN.exact_draws[0], seed=rng)
    table = as_table(ms.Sample.stack([next(chain) for _ in range(600)]))[:, :3]
    assert largest_z_between(table[None], PLAIN.exact_draws.translation) < MOST_Z


def test_tuning_leaves_the_original_alone(rng):
    rough = untuned(REGIMES["anisotropic"])
    before = rough.draw(5, np.random.default_rng(0))[1]
    rough.tuned(REGIMES["anisotropic"].target, rng)
    np.testing.assert_array_equal(rough.draw(5, np.random.default_rng(0))[1], before)
