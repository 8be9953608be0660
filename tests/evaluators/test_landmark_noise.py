"""The default noise of landmarks: part of it shared by neighbours, and one landmark perhaps misplaced."""

import numpy as np
import pytest
from scipy import stats
from scipy.special import logsumexp

import mcmc_shape as ms
from mcmc_shape.inference.density import SmoothDensity
from mcmc_shape.inference.landmark_noise import LandmarkNoise, NoiseLevel
from tests.support.checks import finite_differences
from tests.support.problems import blob


@pytest.mark.parametrize("missing", [False, True])
def test_the_density_is_the_mixture_of_normals_that_the_manual_states(missing, rng):
    seen = np.arange(18).reshape(6, 3) % 5 != (0 if missing else 9)
    shared, errors = rng.standard_normal((6, 4)), rng.normal(0, [[[1.0]], [[4.0]]], (2, 6, 3)) * seen
    noise, level = LandmarkNoise(seen, shared, 7.0), NoiseLevel(np.array([1.5, 0.8]), np.array([0.3, 0.9]))
    for row, (std, sharing) in enumerate(zip(*level, strict=True)):
        cov, parts = std**2 * (np.eye(6) + sharing**2 * shared @ shared.T), []
        for wide in np.eye(7, 6, -1):
            whole = np.kron(cov + 49 * np.diag(wide), np.eye(3))[seen.ravel()][:, seen.ravel()]
            parts.append(stats.multivariate_normal(cov=whole).logpdf(errors[row][seen]))
        expected = logsumexp(parts, b=np.array([1] + [0.01] * 6) / 1.06)
        assert noise.log_density(errors, level)[row] == pytest.approx(expected)


@pytest.mark.filterwarnings("ignore::mcmc_shape.DataConflictWarning")
@pytest.mark.parametrize("dim", [2, 3])
def test_the_gradient_with_every_unknown_matches_finite_differences(dim, rng):
    model = blob(dim, noise_variance=0.05)
    seen = rng.normal(model.mean[:7], 0.2) + np.outer(np.arange(7) == 2, np.ones(dim))
    mode = ms.find_mode(model, ms.CorrespondenceEvaluator(model, range(7), seen))
    density, chart = SmoothDensity(mode.target.parts), mode.laplace.chart
    vector = mode.laplace.colour(rng.standard_normal(len(mode.laplace.mean)))
    # The step is that of the parameters' own differences, as a table of quantiles has kinks.
    expected = finite_differences(lambda own: density.log_density(chart.samples(own[None]))[0], vector, 1e-4)
    np.testing.assert_allclose(density.gradient(chart, vector[None])[0], expected, rtol=2e-3, atol=1e-4)


@pytest.mark.filterwarnings("ignore::mcmc_shape.DataConflictWarning")
def test_one_misplaced_landmark_hardly_moves_the_fit_and_is_named(rng):
    model = ms.datasets.bone(rank=20)[0]
    ids, truth = np.arange(0, 2000, 200), model.sample(rng).points
    seen = rng.normal(truth[ids], 1.0)
    without = ms.fit(model, ms.CorrespondenceEvaluator(model, ids[1:], seen[1:]), seed=0)
    seen[0] += [40, 0, 0]
    posterior = ms.fit(model, ms.CorrespondenceEvaluator(model, ids, seen), seed=0)
    gaps = np.linalg.norm(posterior.point_mean() - without.point_mean(), axis=1)
    assert (gaps < 0.5 * without.uncertainty().point_data["std"]).all()
    assert "Landmark '0' is misplaced" in repr(posterior.summary())


def test_errors_that_neighbours_share_are_not_taken_for_shape(rng):
    model, shares = ms.datasets.bone(rank=20)[0], []
    for _ in range(8):
        ids, truth = rng.choice(model.n_points, 30, replace=False), model.sample(rng).points
        squares = ((model.mean[ids, None] - model.mean[ids]) ** 2).sum(axis=2)
        errors = rng.multivariate_normal(np.zeros(30), np.eye(30) + 4 * np.exp(-squares / 30**2), 3).T
        terms = [ms.CorrespondenceEvaluator(model, ids, truth[ids] + errors, std) for std in (None, 1.0)]
        shares.append(
            [
                ms.fit(model, own, draws=100, seed=0).covers(truth[::20], np.arange(0, len(truth), 20)).mean()
                for own in terms
            ]
        )
    default, independent = np.mean(shares, axis=0)
    assert default > independent + 0.05
