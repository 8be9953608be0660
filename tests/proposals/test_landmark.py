from dataclasses import replace
from functools import cache

import numpy as np
import pytest

import mcmc_shape as ms
from mcmc_shape.proposals.conditionals import (
    ExactConditional,
    LinearSystem,
    NearestConditional,
    Settings,
    SharedConditional,
)
from mcmc_shape.proposals.laplace import Laplace
from tests.support.checks import MOST_Z, largest_z_between
from tests.support.invariance import BROKEN, SOUND, Stepwise, WithoutCorrection, as_table, invariance_p_value
from tests.support.problems import PLAIN, REGIMES, blob

regimes = pytest.mark.parametrize("problem", REGIMES.values(), ids=REGIMES)


def untuned(problem):
    return ms.LandmarkProposal(problem.laplace, problem.clicks, problem.prior)


@regimes
def test_the_posterior_is_preserved_and_a_dropped_correction_is_noticed(problem, rng):
    rough, draws = untuned(problem), problem.exact_draws
    tuned = rough.tuned(problem.target, rng)
    assert tuned.efficiency > 0.4
    assert invariance_p_value(tuned, problem.target, draws, rng, steps=4) > SOUND
    assert invariance_p_value(Stepwise(rough), problem.target, draws, rng, steps=4) > SOUND
    assert invariance_p_value(WithoutCorrection(tuned), problem.target, draws, rng, steps=4) < BROKEN


@pytest.mark.parametrize("name", REGIMES)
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
    fitted = ms.fit(whole.model, *terms, draws=5000, seed=0)
    assert list(fitted.record.acceptance) == ["LandmarkProposal"]
    laplace = ms.find_mode(whole.model, *terms).laplace
    walk = ms.MixtureProposal([(1, ms.CrankNicolsonProposal(laplace, 0.4)), (1, ms.PoseWalkProposal(laplace))])
    assert invariance_p_value(walk, ms.ProductEvaluator(whole.prior, *terms), fitted.samples[::10], rng, 60) > SOUND


def test_both_conditionals_agree_where_both_are_exact(rng):
    problem = REGIMES["normal prior"]
    chart, draws = problem.laplace.chart, problem.exact_draws[:2000]
    system = LinearSystem([problem.clicks], problem.prior, chart)
    ones = np.ones((len(draws), 1))
    settings = Settings(draws.matrix, draws.scale, ones[:, 0], ones, 0 * ones, ones[:, :0], ones[:, :0])
    normals = rng.standard_normal((len(draws), system.size))
    values, log_root = SharedConditional(system, settings.select([0]))(settings, normals.copy(), colour=True)
    whitened, exact_log_root = ExactConditional(system)(settings, values, colour=False)
    np.testing.assert_allclose((whitened**2).sum(axis=1), (normals**2).sum(axis=1))
    np.testing.assert_allclose(exact_log_root, log_root)


def test_anisotropic_noise_is_followed_by_conditionals_at_several_rotations(rng):
    problem = replace(REGIMES["anisotropic"], cov=np.diag([0.3, 1.0, 3.0]))
    rough = untuned(problem)
    pilot = rough._pilot(problem.target, rng)
    tuned = rough._better(pilot, rough._nearest(pilot, rng), problem.target, rng).proposal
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


@cache
def default_problem(misplaced, observed=None):
    """The mode and the landmarks of a fit with the discrepancy, the size and the default noise."""
    model, rng = blob(noise_variance=0.02), np.random.default_rng(3)
    seen = rng.normal(model.sample(rng).points[:8], 0.15)
    seen[2, 0] += misplaced
    mask = None if observed is None else np.arange(24).reshape(8, 3) % 7 != observed
    clicks = ms.CorrespondenceEvaluator(model, range(8), seen, observed=mask)
    return ms.find_mode(model, clicks, strict=False), clicks


def with_conditional(kind, mode, clicks, rng):
    proposal = ms.LandmarkProposal(mode.laplace, clicks, ms.PriorEvaluator(clicks.model)).tuned(mode.target, rng)
    if kind is ExactConditional:
        proposal._conditional = ExactConditional(proposal._system)
    elif kind is NearestConditional:
        proposal._conditional = proposal._nearest(proposal._pilot(mode.target, rng), rng)
    else:
        proposal._anchor_at(proposal._anchor)
    return proposal


@pytest.mark.filterwarnings("ignore::mcmc_shape.DataConflictWarning")
@pytest.mark.parametrize(
    ("kind", "misplaced", "observed"),
    [
        (SharedConditional, 0, None),
        (SharedConditional, 2.2, None),
        (NearestConditional, 2.2, None),
        (ExactConditional, 2.2, 3),  # With missing coordinates, tuning picks this one.
    ],
)
def test_draws_with_every_unknown_are_preserved_by_moves_that_see_only_the_density(kind, misplaced, observed, rng):
    mode, clicks = default_problem(misplaced, observed)
    proposal = with_conditional(kind, mode, clicks, rng)
    walk = ms.MixtureProposal(
        [(2, ms.CrankNicolsonProposal(mode.laplace, 0.25)), (1, ms.PoseWalkProposal(mode.laplace))]
    )

    def draws(move):
        return ms.MetropolisHastings(move, mode.target).run(proposal.possible[:1000], 40, seed=rng).last

    sound = draws(proposal)
    assert invariance_p_value(walk, mode.target, sound, rng, 100) > SOUND
    assert invariance_p_value(Stepwise(proposal), mode.target, sound, rng, 10) > SOUND
    assert invariance_p_value(WithoutCorrection(proposal), mode.target, sound, rng, 10) < BROKEN


@pytest.mark.filterwarnings("ignore::mcmc_shape.DataConflictWarning")
def test_the_weights_of_all_conditionals_estimate_the_same_evidence_unless_the_label_is_left_out(rng, monkeypatch):
    """Only a proposal that reports its density rightly, the misplaced landmark's part too, gets the integral right."""
    mode, clicks = default_problem(2.2)

    def log_evidence(proposal):
        log_weights = proposal._pilot(mode.target, rng, 6000).log_weights
        weights = np.exp(log_weights - log_weights.max())
        return np.log(weights.mean()) + log_weights.max(), weights.std() / weights.mean() / np.sqrt(6000)

    shared, exact = (with_conditional(kind, mode, clicks, rng) for kind in (SharedConditional, ExactConditional))
    (first, error), (second, other_error) = log_evidence(shared), log_evidence(exact)
    assert abs(first - second) < MOST_Z * np.hypot(error, other_error) < 0.3
    monkeypatch.setattr("mcmc_shape.proposals.collapsed.log_conditional", lambda *_: 0.0)
    assert abs(log_evidence(shared)[0] - second) > 1
