import numpy as np
import pytest
from scipy.stats import multivariate_normal

import mcmc_shape as ms
from mcmc_shape.evaluators.landmarks import kernel_size
from mcmc_shape.fitting.initialisation import survey
from mcmc_shape.inference.problem import Problem
from mcmc_shape.models.quadrature import spread_points
from tests.models.examples import covariance, draw, ellipsoid, scattered

pytestmark = pytest.mark.filterwarnings("ignore::mcmc_shape.DataConflictWarning")
KERNEL = ms.GaussianKernel(1, 60) + ms.GaussianKernel(0.4, 20)
TEMPLATE = ellipsoid(120)
SEEN = spread_points(TEMPLATE.points, 10)[0]
HIDDEN = np.setdiff1d(np.arange(120), SEEN)


def surveyed(model, target, std, prior=None, pose="free"):
    clicks = ms.CorrespondenceEvaluator(model, SEEN, target, std)
    return survey(Problem.of(model, [clicks], prior, pose, False), None, False)


@pytest.mark.parametrize("std", [0.3, None])
def test_intervals_hold_though_the_kernel_is_three_times_too_narrow(std, rng):
    models = {flag: ms.build_gp_model(TEMPLATE, KERNEL, 90, residual=flag) for flag in (True, False)}
    inside = {True: [], False: []}
    for truth in scattered(draw(ms.build_gp_model(TEMPLATE, 9 * KERNEL, 90), 16, rng), rng):
        clicks = rng.normal(truth[SEEN], 0.3)
        for flag, model in models.items():
            posterior = ms.fit(model, ms.CorrespondenceEvaluator(model, SEEN, clicks, std), draws=100, seed=rng)
            inside[flag].append(posterior.covers(truth[HIDDEN], HIDDEN).mean())
            assert any("kernel" in note for note in posterior.record.notes) == (posterior.record.widening > 1)
    assert np.mean(inside[False]) < 0.5
    assert np.mean(inside[True]) > 0.85


@pytest.mark.parametrize("std", [0.3, None])
def test_a_kernel_that_is_right_is_seldom_widened(std, rng):
    model = ms.build_gp_model(TEMPLATE, KERNEL, 90)
    targets = rng.normal(scattered(draw(model, 100, rng), rng)[:, SEEN], 0.3)
    assert np.mean([surveyed(model, target, std).problem.widening > 1 for target in targets]) < 0.2


def test_a_stated_prior_is_taken_at_its_word():
    model, target = ms.build_gp_model(TEMPLATE, KERNEL, 90), TEMPLATE.points[SEEN] * [1.3, 0.8, 1]
    assert surveyed(model, target, 0.3).problem.widening > 2
    assert surveyed(model, target, 0.3, ms.PriorEvaluator(model)).problem.widening == 1


@pytest.mark.parametrize("rank", [12, 90])
def test_the_spectrum_gives_the_exact_evidence_of_each_size(rank, rng):
    model = ms.build_gp_model(TEMPLATE, KERNEL, rank, residual=False)
    target = rng.normal(TEMPLATE.points[SEEN], 1)
    values, squares, counts = kernel_size._spectrum(surveyed(model, target, 0.3, pose="fixed").peaks[0])
    for size in (0.5, 3):
        whitened = size**2 * covariance(model.marginal(SEEN)) / 0.09 + np.eye(30)
        exact = multivariate_normal.logpdf((target - model.mean[SEEN]).ravel() / 0.3, cov=whitened)
        variances = size**2 * values + 1
        assert -0.5 * (counts @ np.log(2 * np.pi * variances) + (squares / variances).sum()) == pytest.approx(exact)
