import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import mcmc_shape as ms
from mcmc_shape.sampling.evidence import Evidence, bridge, summed
from mcmc_shape.sampling.protocols import BatchProposal
from mcmc_shape.sampling.tempering import systematic_draws
from tests.support.checks import MOST_Z
from tests.support.invariance import WithoutCorrection

LOG_TOTAL, RIGHT_SHARE = 3.0, 0.25


class TwoPeaks:
    """No local move passes between them, and the taller one holds less."""

    def log_density(self, x):
        return self.log_densities([x])[0]

    def log_densities(self, samples):
        x = np.array(samples)
        left, right = -0.5 * ((x + 4) / 0.2) ** 2 - math.log(0.2), -0.5 * ((x - 5) / 0.02) ** 2 - math.log(0.02)
        both = np.logaddexp(left + math.log(1 - RIGHT_SHARE), right + math.log(RIGHT_SHARE))
        return LOG_TOTAL + both - 0.5 * math.log(2 * math.pi)


class Wide(ms.IndependenceProposal):
    def draw(self, count, rng):
        draws = rng.normal(0, 5, count).tolist()
        return draws, self.log_proposal(draws, rng)

    def log_proposal(self, samples, rng):
        return -0.5 * (np.array(samples) / 5) ** 2 - math.log(5 * math.sqrt(2 * math.pi))


class Leaning(BatchProposal):
    """Steps of many sizes, which tend to the right."""

    def propose_many(self, samples, rng):
        steps = rng.normal(0.7, 1, len(samples))
        return (np.array(samples) + 10 ** rng.uniform(-2, 0) * steps).tolist(), -2 * 0.7 * steps


class AlwaysCold(ms.SequentialMonteCarlo):
    """A broken twin: at every temperature it moves the particles as if it were the last."""

    def _moved(self, samples, temperature, steps, rng):
        return super()._moved(samples, 1.0, steps, rng)


def errors(sampler, rng, runs=12):
    """The z-scores of the evidence, the right peak's share and the left one's mean; and the evidences."""
    found = [sampler.run(1000, 8, seed=rng) for _ in range(runs)]
    draws, evidences = np.array([own.samples for own in found]), np.array([own.log_evidence for own in found])
    table = [np.exp(evidences[:, 0] - LOG_TOTAL) - 1, (draws > 0).mean(axis=1) - RIGHT_SHARE]
    table.append(draws.mean(axis=1, where=draws < 0) + 4)
    return stats.norm.isf(stats.ttest_1samp(table, 0, axis=1).pvalue / 2), evidences


def test_tempering_weighs_peaks_that_no_move_connects_and_knows_its_error(rng):
    scores, evidences = errors(ms.SequentialMonteCarlo(Leaning(), TwoPeaks(), Wide()), rng)
    assert scores.max() < 4
    assert evidences[:, 1].max() < 0.15
    assert 0.4 < evidences[:, 0].std(ddof=1) / evidences[:, 1].mean() < 2


@pytest.mark.parametrize(
    "twin",
    [
        ms.SequentialMonteCarlo(WithoutCorrection(Leaning()), TwoPeaks(), Wide()),
        AlwaysCold(Leaning(), TwoPeaks(), Wide()),
    ],
)
def test_broken_twins_of_tempering_are_caught(twin, rng):
    assert errors(twin, rng)[0].max() > MOST_Z


def test_tempering_takes_plain_functions_and_a_target_with_a_wall(rng):
    def tail(x):
        return -0.5 * (x / 5) ** 2 if x > 10 else -np.inf

    found = ms.SequentialMonteCarlo(lambda x, rng: (x + rng.normal(), 0.0), tail, Wide()).run(400, 2, seed=rng)
    assert min(found.samples) > 10
    exact = math.log(5 * math.sqrt(2 * math.pi) * stats.norm.sf(2))
    assert abs(found.log_evidence.value - exact) < MOST_Z / math.sqrt(400 * stats.norm.sf(2))


def test_tempering_refuses_what_it_cannot_do():
    with pytest.raises(ValueError, match="IndependenceProposal"):
        ms.SequentialMonteCarlo(Leaning(), TwoPeaks(), Leaning())
    with pytest.raises(ValueError, match="rules out every draw"):
        ms.SequentialMonteCarlo(Leaning(), lambda x: -np.inf, Wide()).run(100)
    with pytest.raises(ValueError, match="particles ≥ 20"):
        ms.SequentialMonteCarlo(Leaning(), TwoPeaks(), Wide()).run(3)


def test_a_bridge_finds_a_target_wider_than_its_reference_and_knows_its_error(rng):
    def gaps(x):
        return LOG_TOTAL + stats.norm.logpdf(x, 1, 4) - stats.norm.logpdf(x)

    values, stated = np.array(
        [bridge(gaps(rng.normal(1, 4, 300)), gaps(rng.normal(0, 1, 900)), 300) for _ in range(100)]
    ).T
    assert abs(values.mean() - LOG_TOTAL) < MOST_Z * values.std() / 10
    assert values.std() == pytest.approx(stated.mean(), rel=MOST_Z / math.sqrt(200))


def test_evidences_add_and_an_empty_part_adds_nothing():
    total = summed([Evidence(math.log(3), 0.1), Evidence(0.0, 0.3), Evidence(-math.inf, math.inf)])
    assert total == pytest.approx((math.log(4), math.hypot(0.075, 0.075)))


@given(st.lists(st.integers(0, 50), min_size=1, max_size=8).filter(any), st.integers(1, 200), st.integers(0, 99))
def test_systematic_draws_only_round_the_expected_counts(weights, count, seed):
    drawn = systematic_draws(np.array(weights, float), count, np.random.default_rng(seed))
    assert np.abs(np.bincount(drawn, minlength=len(weights)) - count * np.array(weights) / sum(weights)).max() < 1
