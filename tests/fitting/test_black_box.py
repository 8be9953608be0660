"""Users' own evaluators and proposals in `fit`."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import mcmc_shape as ms
from tests.support.checks import MOST_Z, flat_points, largest_z, largest_z_between
from tests.support.problems import FIXED, PLAIN, REGIMES

MODEL = PLAIN.model


def parameters(draws):
    return np.concatenate([draws.translation, draws.rotation, draws.coefficients[..., :4]], axis=-1)


def z_from(posterior, exact_draws):
    assert posterior.converged, posterior.verdict
    return largest_z_between(parameters(posterior), parameters(exact_draws))


def test_a_soft_term_reweighs_the_posterior(rng):
    class Low:
        def log_density(self, sample):
            return -0.5 * (sample.coefficients[0] / 0.5) ** 2

    draws = PLAIN.exact_draws
    kept = draws[np.flatnonzero(rng.random(len(draws)) < np.exp(-2 * draws.coefficients[:, 0] ** 2))]
    assert z_from(ms.fit(MODEL, PLAIN.clicks, Low(), discrepancy=False, seed=0), kept) < MOST_Z


@pytest.mark.parametrize("share", [0.5, 0.15])
def test_a_hard_constraint_truncates_the_posterior_even_if_it_excludes_the_mode(share):
    heights = PLAIN.exact_draws.translation[:, 2]
    table = np.quantile(heights, 1 - share)
    posterior = ms.fit(
        MODEL, PLAIN.clicks, lambda s: 0.0 if s.translation[2] > table else -np.inf, discrepancy=False, seed=0
    )
    assert posterior.translation[..., 2].min() > table
    assert z_from(posterior, PLAIN.exact_draws[np.flatnonzero(heights > table)]) < MOST_Z


@pytest.mark.filterwarnings("ignore::mcmc_shape.DataConflictWarning")
def test_a_very_informative_term_far_from_the_landmarks_answer_is_met():
    direction, value, std = np.arange(12.0) / 20, 4.0, 1e-3
    design = FIXED.pose.matrix @ MODEL.basis[:5]
    rows = np.vstack([design.reshape(15, 12), direction / std])
    wanted = np.append(FIXED.seen - FIXED.pose.apply(MODEL.mean[:5]), value / std)
    covariance = np.linalg.inv(np.eye(12) + rows.T @ rows)
    shown = np.vstack([np.eye(12), direction])

    def measured(sample):
        return -0.5 * ((direction @ sample.coefficients - value) / std) ** 2

    posterior = ms.fit(MODEL, FIXED.clicks, measured, pose=FIXED.pose, discrepancy=False, seed=0)
    assert posterior.converged
    means, stds = shown @ covariance @ rows.T @ wanted, np.sqrt(np.diag(shown @ covariance @ shown.T))
    assert largest_z(posterior.coefficients @ shown.T, means, stds) < MOST_Z


def test_the_curvature_of_a_term_of_low_rank_takes_few_evaluations(rng):
    model, calls = ms.build_gp_model(MODEL.mean_shape(), ms.GaussianKernel(2, 3), 100, residual=False), []
    design = rng.standard_normal((2, model.rank)) * [[30], [0.3]]

    def readings(sample):
        calls.append(None)
        return -0.5 * np.sum((design @ sample.coefficients) ** 2)

    precision = ms.find_mode(model, readings, pose="fixed", discrepancy=False).laplace.precision
    np.testing.assert_allclose(precision, np.eye(model.rank) + design.T @ design, atol=1e-3)
    assert len(calls) < 15 * model.rank  # All the second differences would take 50 for each coefficient.


def test_an_own_prior_replaces_the_default():
    def prior(sample):
        pose = sample.translation @ sample.translation + sample.rotation @ sample.rotation / 0.2**2
        return -0.5 * (pose + sample.coefficients @ sample.coefficients)

    problem = REGIMES["normal prior"]
    assert z_from(problem.fit(prior=prior), problem.exact_draws) < MOST_Z


def test_an_own_likelihood_alone_finds_a_distant_pose():
    turn, shift = Rotation.from_euler("ZYX", [2.5, 0.6, -2.0]).as_matrix(), np.array([300.0, 0, -80])
    seen = PLAIN.seen @ turn.T + shift

    def clicks(sample):
        return -0.5 * np.sum((sample.points(MODEL)[:5] - seen) ** 2)

    posterior = ms.fit(MODEL, clicks, discrepancy=False, seed=0)
    exact = PLAIN.exact_draws.points(MODEL)[:, [0, 12]] @ turn.T + shift
    assert posterior.converged
    assert largest_z_between(flat_points(posterior, [0, 12]), exact.reshape(-1, 6)) < MOST_Z


def test_an_own_proposal_takes_its_share_of_the_steps():
    def shrink(sample, rng):
        old = sample.coefficients
        new = 0.8 * old + 0.6 * rng.standard_normal(old.size)
        return sample.replace(coefficients=new), 0.5 * (new @ new - old @ old)

    posterior = PLAIN.fit(proposal=shrink)
    assert posterior.record.acceptance["shrink"] > 0
    assert z_from(posterior, PLAIN.exact_draws) < MOST_Z


@pytest.mark.parametrize(("value", "words"), [(np.nan, "NaN"), (np.inf, r"\+inf"), (-np.inf, "-inf")])
@pytest.mark.parametrize("sampler", ["auto", "emcee"])
def test_a_term_that_is_never_finite_is_named(value, words, sampler):
    def faulty(sample):
        return value

    with pytest.raises(ValueError, match=f"faulty gives a log density of {words}"):
        ms.fit(MODEL, PLAIN.clicks, faulty, sampler=sampler, discrepancy=False, seed=0)


def test_a_term_that_leaves_the_pose_free_is_not_called_converged():
    with pytest.warns(ms.ConvergenceWarning):
        ms.fit(MODEL, lambda sample: -(sample.coefficients[0] ** 2), max_steps=1000, discrepancy=False, seed=0)
