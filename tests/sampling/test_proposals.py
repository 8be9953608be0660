import math
from dataclasses import dataclass

import numpy as np
import pytest
from scipy import stats

import mcmc_shape as ms
from tests.support.invariance import BROKEN, SOUND, WithoutCorrection, invariance_p_value
from tests.support.problems import PLAIN


def standard_normal(vector):
    return -0.5 * vector.dot(vector)


@dataclass(frozen=True)
class Towards:
    """An asymmetric move: half way to `goal`, with noise `std`."""

    goal: float
    std: float = 0.9

    def log_q(self, new, old):
        errors = (new - (old + self.goal) / 2) / self.std
        return -0.5 * errors.dot(errors) - len(new) * math.log(self.std * math.sqrt(2 * math.pi))

    def propose(self, old, rng):
        new = (old + self.goal) / 2 + self.std * rng.standard_normal(len(old))
        return new, self.log_q(old, new) - self.log_q(new, old)


class OneByOne:
    """Hides a proposal's batch method, and the mixture from the engine."""

    def __init__(self, proposal):
        self.propose = proposal.propose


@pytest.fixture
def p_value(rng):
    draws = list(rng.standard_normal((1500, 2)))
    return lambda proposal: invariance_p_value(proposal, standard_normal, draws, rng, steps=6)


def test_a_mixture_with_an_asymmetric_component_uses_that_components_ratio(p_value):
    def tiny_step(old, rng):
        return old + np.array([0, 1e-6 * rng.standard_normal()]), 0.0

    def summing_densities(old, rng):
        """Scalismo's mixture: a block that stayed put adds its peak density, which drowns the correction."""
        new, _ = mixture.propose(old, rng)
        idle = log_normal((new[1] - old[1]) / 1e-6) - math.log(1e-6)
        back, forth = (np.logaddexp(idle, Towards(1.0).log_q(a[:1], b[:1])) for a, b in [(old, new), (new, old)])
        return new, back - forth

    def log_normal(z):
        return -0.5 * (z * z + math.log(2 * math.pi))

    mixture = ms.MixtureProposal([(3, ms.PartialProposal(Towards(1.0), [0])), (1, tiny_step)])
    assert p_value(mixture) > SOUND
    assert p_value(OneByOne(mixture)) > SOUND
    assert p_value(summing_densities) < BROKEN


def test_a_mixture_picks_by_its_normalised_weights_through_any_nesting(rng):
    first, second, third, never = (lambda x, rng, label=label: (label, 0.0) for label in range(4))
    mixture = ms.MixtureProposal([(2, first), (6, ms.MixtureProposal([(1, second), (2, third)])), (0, never)])
    picks = np.bincount([mixture.propose(None, rng)[0] for _ in range(4000)])
    assert stats.chisquare(picks, [1000, 1000, 2000]).pvalue > SOUND


@pytest.mark.parametrize("weights", [[], [0, 0], [-1, 2], [np.nan, 1], [np.inf, 1]])
def test_bad_weights_are_refused(weights):
    with pytest.raises(ValueError, match="weights"):
        ms.MixtureProposal([(weight, Towards(0.0)) for weight in weights])


def test_a_sequence_is_valid_where_a_fixed_order_is_not(p_value):
    def turn_over(old, rng):
        return np.array([old[1] + 1, old[0] - 1]), 0.0

    def fixed_order(old, rng):
        middle, log_ratio = turn_over(old, rng)
        new, more = Towards(0.8).propose(middle, rng)
        return new, log_ratio + more

    assert p_value(ms.SequenceProposal(turn_over, Towards(0.8))) > SOUND
    assert p_value(fixed_order) < BROKEN


def test_a_partial_move_keeps_the_ratio_and_the_other_entries(p_value, rng):
    partial, start = ms.PartialProposal(Towards(1.0), slice(1, 2)), np.array([3.0, 4.0])
    assert p_value(partial) > SOUND
    assert p_value(WithoutCorrection(partial)) < BROKEN
    assert (partial.propose(start, rng)[0] != [3, 4]).tolist() == [False, True]
    assert start.tolist() == [3, 4]


def test_a_partial_move_works_on_coefficients(rng):
    def shrink(sample, rng):
        new, log_ratio = Towards(0.5).propose(sample.coefficients, rng)
        return sample.replace(coefficients=new), log_ratio

    partial, draws = ms.PartialProposal(shrink, [9, 11]), PLAIN.exact_draws[:1000]
    assert np.flatnonzero(partial.propose(draws[0], rng)[0].coefficients != draws[0].coefficients).tolist() == [9, 11]
    assert invariance_p_value(partial, PLAIN.target, draws, rng, steps=5) > SOUND
    assert invariance_p_value(WithoutCorrection(partial), PLAIN.target, draws, rng, steps=5) < BROKEN


@pytest.mark.parametrize("entries", [[0, 0], [0.5]])
def test_bad_entries_are_refused(entries):
    with pytest.raises(ValueError, match="distinct indices"):
        ms.PartialProposal(Towards(0.0), entries)


def test_delayed_acceptance_corrects_for_a_wrong_approximation(p_value):
    delayed = ms.DelayedAcceptanceProposal(Towards(0.5), lambda vector: standard_normal(vector - 0.7))
    assert p_value(delayed) > SOUND
    assert p_value(WithoutCorrection(delayed)) < BROKEN


def test_delayed_acceptance_spares_the_target_what_the_approximation_rejects():
    scored, counts = [], ms.AcceptRejectLogger()

    def costly(vector):
        scored.append(vector)
        return standard_normal(vector)

    delayed = ms.DelayedAcceptanceProposal(Towards(0.0, 4.0), standard_normal)
    ms.MetropolisHastings(delayed, costly).run([np.zeros(2)], 300, counts, seed=0)
    ((rejected, accepted),) = counts.counts.values()
    assert len(scored) == 1 + accepted < rejected
