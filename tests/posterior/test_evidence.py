from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from scipy import special, stats

import mcmc_shape as ms
from mcmc_shape.inference.density import SmoothDensity
from mcmc_shape.posterior.integral import Integral
from mcmc_shape.proposals.laplace import Laplace
from mcmc_shape.proposals.surrogate import SurrogateGradient
from mcmc_shape.proposals.transport_training import fit_transport
from tests.support.checks import MOST_Z
from tests.support.invariance import BROKEN, SOUND, WithoutCorrection, invariance_p_value
from tests.support.problems import FIXED, PLAIN, REGIMES, LandmarkProblem, blob, rotation_matrices

_AS_GOOD_AS_FLAT = 1e4


def log_marginal(problem, angles, scales):
    """Of the landmarks, given each rotation and scale: they are then normal."""
    model, ids, dim = problem.model, problem.ids, problem.dim
    matrices = rotation_matrices(angles) * scales[:, None, None]
    design = (matrices[:, None] @ model.basis[ids]).reshape(len(angles), -1, model.rank)
    errors = problem.seen - model.center - (model.mean[ids] - model.center) @ matrices.mT
    std = 0.0 if problem.fixed else problem.translation_std or _AS_GOOD_AS_FLAT
    shifts = std**2 * np.kron(np.ones((len(ids), len(ids))), np.eye(dim))
    cov = design @ design.mT + problem.std**2 * np.eye(len(shifts)) + shifts
    errors = (errors - problem.fixed * problem.pose.translation).reshape(len(angles), -1)
    squares = np.vecdot(errors, np.linalg.solve(cov, errors[..., None])[..., 0])
    flat = dim / 2 * np.log(2 * np.pi * std**2) if std == _AS_GOOD_AS_FLAT else 0.0
    return flat - 0.5 * (squares + np.linalg.slogdet(2 * np.pi * cov)[1])


def brute_force(problem, size=None):
    """A sum over a grid of angles and, if it has the prior `size`, of log scales."""
    axes = [[own] if problem.fixed else own + np.linspace(-0.75, 0.75, 25) for own in problem.pose.rotation]
    axes.append([0.0] if size is None else np.linspace(-0.8, 0.8, 161))
    grid = np.array(list(product(*axes)))
    angles, logs = grid[:, :-1], grid[:, -1]
    total = log_marginal(problem, angles, np.exp(logs)) + (0.0 if size is None else size.logpdf(logs))
    if std := problem.rotation_std:
        limits = np.array([np.pi, np.pi / 2, np.pi])[: angles.shape[1]] / std
        total += stats.truncnorm.logpdf(angles, -limits, limits, scale=std).sum(axis=1) * (not problem.fixed)
    elif not problem.fixed:
        total += np.log(np.cos(angles[:, 1]) / (8 * np.pi**2)) if problem.dim == 3 else -np.log(2 * np.pi)
    return special.logsumexp(total) + sum(np.log(own[1] - own[0]) for own in axes if len(own) > 1)


def assert_matches(found, exact):
    assert found.error < 0.05
    assert abs(found.value - exact) < min(MOST_Z * found.error + 0.005, 0.1)


@pytest.mark.parametrize("problem", [FIXED, replace(FIXED, translation_std=3.0, rotation_std=0.2, count=9)])
@pytest.mark.parametrize("sampler", ["auto", "hamiltonian"])
def test_the_evidence_of_a_fixed_pose_is_the_closed_form(problem, sampler):
    assert_matches(problem.fit(sampler=sampler, draws=200).log_evidence(), brute_force(problem))


@pytest.mark.parametrize(
    ("problem", "sampler"),
    [
        (PLAIN, "auto"),
        (PLAIN, "hamiltonian"),
        (replace(PLAIN, translation_std=4.0, rotation_std=1.5), "auto"),
        (LandmarkProblem(dim=2, count=4), "emcee"),
        (LandmarkProblem(dim=2, count=4, scale_std=0.2), "auto"),
        (replace(FIXED, scale_std=0.2, translation_std=2.0), "auto"),
    ],
)
def test_the_evidence_of_a_free_pose_or_size_is_a_brute_force_integral(problem, sampler):
    exact = brute_force(problem, problem.scale_std and stats.norm(0, problem.scale_std))
    assert_matches(problem.fit(sampler=sampler, draws=500).log_evidence(), exact)


def test_the_default_prior_of_the_size_integrates_to_one():
    problem, plain = LandmarkProblem(dim=2, count=4), blob(2)
    model = ms.ShapeModel(plain.mean, plain.basis, plain.cells, scale_std=0.05)
    clicks = ms.CorrespondenceEvaluator(model, problem.ids, problem.seen, problem.std)
    exact = brute_force(problem, stats.t(3, 0, 0.05))
    assert_matches(ms.fit(model, clicks, discrepancy=False, seed=0).log_evidence(), exact)


def test_two_samplers_agree_on_the_evidence_with_a_discrepancy_and_unknown_noise():
    problem = LandmarkProblem(count=7, std=0.3)
    clicks = ms.CorrespondenceEvaluator(problem.model, problem.ids, problem.seen)
    one, other = (
        ms.fit(problem.model, clicks, sampler=own, draws=500, seed=0).log_evidence() for own in ("auto", "hamiltonian")
    )
    assert abs(one.value - other.value) < MOST_Z * np.hypot(one.error, other.error) < 0.5


def test_tempering_takes_over_where_a_bridge_finds_no_overlap(rng):
    laplace, posterior = FIXED.laplace, FIXED.fit(draws=100)
    aside = laplace.chart.samples(laplace.colour(np.full((1, len(laplace.mean)), 2.5)))[0]
    poor = Laplace(laplace.chart.about(aside), laplace.precision)
    integral = Integral(FIXED.target, ms.LaplaceProposal(poor), ms.HamiltonianProposal(poor, FIXED.target, 0.3))
    assert replace(integral, moves=None).estimate(posterior.chains, 0.02, rng).error > 0.5
    found = integral.estimate(posterior.chains, 0.02, rng)
    exact = posterior.fitted.integral.estimate(posterior.chains, 0.02, rng).value
    assert abs(found.value - exact) < 2 * MOST_Z * found.error < 2.5  # Twice, as ten islands give that error.


def test_draws_from_a_transport_map_preserve_the_posterior(rng):
    problem = REGIMES["normal prior"]
    guide = SurrogateGradient(SmoothDensity([problem.prior, problem.clicks]), problem.laplace.chart)
    proposal = ms.LaplaceProposal(fit_transport(problem.laplace, guide, rng))
    assert invariance_p_value(proposal, problem.target, problem.exact_draws, rng, 5) > SOUND
    assert invariance_p_value(WithoutCorrection(proposal), problem.target, problem.exact_draws, rng, 5) < BROKEN


def test_a_posterior_from_a_file_says_why_it_has_no_evidence(tmp_path):
    FIXED.fit(draws=20).save(tmp_path / "posterior.nc")
    with pytest.raises(ValueError, match="fitted again"):
        ms.read_posterior(tmp_path / "posterior.nc").log_evidence()
