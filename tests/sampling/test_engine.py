from dataclasses import dataclass
from itertools import count, islice

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import stats

import mcmc_shape as ms
from mcmc_shape.sampling.engine import _decide
from tests.support.checks import MOST_Z, largest_z, largest_z_between
from tests.support.invariance import BROKEN, SOUND, Stepwise, WithoutCorrection, invariance_p_value
from tests.support.problems import PLAIN


def standard_normal(x):
    return -0.5 * x * x


def walk(x, rng):
    return x + 2 * rng.standard_normal(), 0.0


class OffCentre(ms.IndependenceProposal):
    """N(1.5, 2²), which a standard normal rejects more often than not."""

    def draw(self, count, rng):
        candidates = rng.normal(1.5, 2, count).tolist()
        return candidates, self.log_proposal(candidates, rng)

    def log_proposal(self, samples, rng):
        return -0.5 * ((np.array(samples) - 1.5) / 2) ** 2


def interrupting(function, calls):
    """`function`, with Ctrl-C pressed after this many calls."""
    counter = count()

    def interrupted(*arguments):
        if next(counter) == calls:
            raise KeyboardInterrupt
        return function(*arguments)

    return interrupted


def test_a_users_own_sample_type_finds_the_mean_and_spread_of_a_normal(rng):
    @dataclass(frozen=True)
    class Normal:
        mean: float
        log_std: float

    data = rng.normal(-5, 17, 30)

    def likelihood(sample):
        return -len(data) * sample.log_std - 0.5 * np.sum((data - sample.mean) ** 2) / np.exp(2 * sample.log_std)

    def move(sample, rng):
        return Normal(sample.mean + rng.normal(0, 5), sample.log_std + rng.normal(0, 0.2)), 0.0

    chain = ms.MetropolisHastings(move, ms.CachedEvaluator(likelihood)).iterator(Normal(0.0, 3.0), seed=rng)
    draws = np.array([[sample.mean, sample.log_std] for sample in islice(chain, 200, 10_200)])
    variances = 29 * data.var(ddof=1) / rng.chisquare(29, 100_000)
    exact = np.column_stack([rng.normal(data.mean(), np.sqrt(variances / 30)), 0.5 * np.log(variances)])
    assert largest_z_between(draws[None], exact) < MOST_Z


def test_the_tutorials_chain_is_lazy_starts_at_its_start_and_repeats_rejections():
    counts, best, steps = ms.AcceptRejectLogger(), ms.BestSampleLogger(), []
    own = type("Recorder", (), {"log": staticmethod(steps.append)})()
    target = ms.ProductEvaluator(ms.CachedEvaluator(PLAIN.prior), ms.CachedEvaluator(PLAIN.clicks))
    proposal = ms.MixtureProposal([(0.6, ms.ShapeUpdateProposal(0.5)), (0.4, ms.TranslationUpdateProposal(1.0))])
    start = ms.Sample.initial(PLAIN.model)
    chain = ms.MetropolisHastings(proposal, target).iterator(start, counts, [best, own], seed=42)
    assert not steps
    samples = list(islice(chain, 501))

    assert samples[0] is start
    assert len(steps) == 500
    for before, after, step in zip(samples[:-1], samples[1:], steps, strict=True):
        assert after == (step.candidate if step.accepted else before)
    assert counts.acceptance_ratios() == {
        name: pytest.approx(np.mean([step.accepted for step in steps if step.proposal == name]))
        for name in ("ShapeUpdateProposal(0.5)", "TranslationUpdateProposal(1)")
    }
    assert best.sample == max(samples, key=target.log_density)
    assert best.log_density == pytest.approx(target.log_density(best.sample))
    assert list(islice(ms.MetropolisHastings(proposal, target).iterator(start, seed=42), 501)) == samples


def test_the_lazy_chain_uses_the_ratio():
    def draws(proposal):
        chain = ms.MetropolisHastings(proposal, standard_normal).iterator(0.0, seed=1)
        return np.array(list(islice(chain, 6000)))[None, :, None]

    assert largest_z(draws(OffCentre()), 0, 1) < MOST_Z < largest_z(draws(WithoutCorrection(OffCentre())), 0, 1)


@pytest.mark.parametrize("proposal", [OffCentre(), Stepwise(OffCentre())], ids=["in blocks", "by steps"])
def test_an_independence_proposal_preserves_the_target(proposal, rng):
    draws = rng.standard_normal(3000).tolist()
    assert invariance_p_value(proposal, standard_normal, draws, rng) > SOUND
    assert invariance_p_value(WithoutCorrection(proposal), standard_normal, draws, rng) < BROKEN


def test_blocks_and_steps_give_the_same_kind_of_chain(rng):
    summaries = []
    for proposal in OffCentre(), Stepwise(OffCentre()):
        counts, best, starts = ms.AcceptRejectLogger(), ms.BestSampleLogger(), rng.standard_normal(60).tolist()
        chains = ms.MetropolisHastings(proposal, standard_normal).run(starts, 400, counts, best, seed=rng)
        draws = np.array([chains[chain] for chain in range(len(chains))])
        moved = np.diff(draws, axis=1, prepend=np.array(starts)[:, None]) != 0
        np.testing.assert_array_equal(chains.log_density, standard_normal(draws))
        assert list(counts.acceptance_ratios().values()) == [pytest.approx(moved.mean())]
        assert best.log_density == max(chains.log_density.max(), *map(standard_normal, starts))
        statistics = draws, draws**2, moved, draws[:, 1:] * draws[:, :-1]
        summaries.append(np.column_stack([values.mean(axis=1) for values in statistics]))
    assert stats.ttest_ind(*summaries).pvalue.min() > SOUND / 4


@given(
    arrays(float, (3, 12), elements=st.floats(-4, 4) | st.just(-np.inf)),
    arrays(float, (3, 12), elements=st.floats(0, 3)),
    st.lists(st.floats(-4, 4), min_size=3, max_size=3),
)
def test_bulk_decisions_are_those_of_the_obvious_loop(weights, slack, held):
    expected, ends = np.zeros(weights.shape, dtype=bool), list(held)
    for chain, step in np.ndindex(weights.shape):
        if weights[chain, step] + slack[chain, step] > ends[chain]:
            expected[chain, step], ends[chain] = True, weights[chain, step]
    np.testing.assert_array_equal(_decide(weights, slack, held), expected)
    assert held == ends


def test_warm_up_is_neither_kept_nor_logged_and_thinning_keeps_one_step_in_so_many():
    counts, engine = ms.AcceptRejectLogger(), ms.MetropolisHastings(walk, standard_normal)
    everything = engine.run([0.0, 1.0], 35, seed=3)
    thinned = engine.run([0.0, 1.0], 10, counts, warmup=5, thin=3, seed=3)
    assert thinned[1] == everything[1][7::3]
    assert sum(counts.counts["walk"]) == 2 * 30


@pytest.mark.parametrize("proposal", [walk, OffCentre()], ids=["by steps", "in blocks"])
def test_ctrl_c_keeps_the_draws_so_far(proposal):
    whole = ms.MetropolisHastings(proposal, standard_normal).run([0.0, 1.0], 3000, seed=0)
    cut = ms.MetropolisHastings(proposal, interrupting(standard_normal, 5000)).run([0.0, 1.0], 3000, seed=0)
    assert cut.interrupted
    assert not whole.interrupted
    assert 0 < cut.n_draws < 3000
    assert cut[1] == whole[1][: cut.n_draws]
    with pytest.raises(KeyboardInterrupt):
        ms.MetropolisHastings(proposal, interrupting(standard_normal, 2)).run([0.0, 1.0], 3000)


@pytest.fixture(params=["lazy", "by steps", "in blocks"])
def run(request):
    """Draws of one chain by each of the engine's three paths."""

    def run(target, start=0.5):
        engine = ms.MetropolisHastings(OffCentre() if request.param == "in blocks" else walk, target)
        if request.param == "lazy":
            return list(islice(engine.iterator(start, seed=0), 200))
        return engine.run([start], 200, seed=0)[0]

    return run


@pytest.mark.parametrize(("value", "words"), [(np.nan, "NaN"), (np.inf, r"\+inf")])
def test_a_density_that_is_no_number_is_blamed_on_its_term(run, value, words):
    def faulty(x):
        return value if x > 1 else 0.0

    with pytest.raises(ValueError, match=f"faulty gives a log density of {words}"):
        run(ms.ProductEvaluator(standard_normal, ms.CachedEvaluator(faulty)))


def test_minus_infinity_rejects_but_cannot_be_started_from(run):
    def positive(x):
        return 0.0 if x > 0 else -np.inf

    target = ms.ProductEvaluator(positive, lambda x: np.log(x) - x)
    assert 0 < min(run(target)) < 0.5
    with pytest.raises(ValueError, match=r"positive gives .* start is impossible"):
        run(target, start=-1.0)


def test_a_ratio_that_is_no_number_is_blamed_on_its_proposal():
    def faulty(x, rng):
        return x + 1, np.nan

    engine = ms.MetropolisHastings(faulty, standard_normal)
    for run in (lambda: engine.run([0.0], 5), lambda: list(islice(engine.iterator(0.0), 5))):
        with pytest.raises(ValueError, match="faulty gives a log ratio of NaN"):
            run()


def test_bad_parts_and_lengths_are_refused():
    with pytest.raises(ValueError, match="needs a method propose"):
        ms.MetropolisHastings(ms.ShapeUpdateProposal, standard_normal)
    with pytest.raises(ValueError, match="needs a method log_density"):
        ms.MetropolisHastings(walk, 3.0)
    with pytest.raises(ValueError, match="at least one start"):
        ms.MetropolisHastings(walk, standard_normal).run([0.0], 0)
