"""The Gibbs sampler's conditionals, against the joint density written out."""

import numpy as np
import pytest
from scipy import stats
from scipy.linalg import null_space

from mcmc_shape.models.building.covariance_prior import CovariancePrior
from mcmc_shape.models.building.procrustes import mean_shape, pose_directions, unit_aligned
from mcmc_shape.models.building.scatter import Scatter
from tests.support.specimens import PAIRS, two_sided


def problem(count=9, pairs=None):
    shapes = two_sided(count)
    aligned = unit_aligned(shapes, mean_shape(shapes))
    mean = aligned.mean(axis=0)
    return aligned, mean, CovariancePrior.fit(aligned, mean, pairs, scale=True)


def joint_log_density(shapes, mean, prior):
    free, centred = null_space(pose_directions(mean, scale=True).T), (shapes - shapes.mean(0)).reshape(len(shapes), -1)
    power = free.shape[1] + prior.strength + len(shapes) - 1
    return -power / 2 * np.linalg.slogdet(free.T @ (prior.scale_matrix(mean) + centred.T @ centred) @ free)[1]


@pytest.mark.parametrize(("broken", "pairs"), [(False, None), (False, np.array(PAIRS)), (True, None)])
def test_a_conditional_is_proportional_to_the_joint_density(broken, pairs):
    shapes, mean, prior = problem(pairs=pairs)
    rng, unknown = np.random.default_rng(0), np.zeros(mean.shape, bool)
    unknown[[2, 5]], unknown[9, 1] = True, True
    matrix = 0.3 * stats.special_ortho_group.rvs(3, random_state=rng)
    # The broken twin leaves the shape among those that predict it.
    seen = np.concatenate([shapes, shapes[4:5]]) if broken else shapes
    found = Scatter(seen, mean, prior, scale=True).given_the_rest(4, unknown, matrix)
    free = unknown[found.landmarks]
    student = stats.multivariate_t(found.move[free], found.root[free] @ found.root[free].T / found.dof, found.dof)
    gaps = []
    for values in student.rvs(6, random_state=rng):
        moved, step = shapes.copy(), np.zeros(mean.shape)
        step[unknown] = values
        moved[4] += step @ matrix
        gaps.append(joint_log_density(moved, mean, prior) - student.logpdf(values))
    assert np.ptp(gaps) > 0.1 if broken else np.ptp(gaps) < 1e-5


def test_following_a_move_is_the_same_as_starting_again():
    shapes, mean, prior = problem()
    scatter, rng = Scatter(shapes, mean, prior, scale=True), np.random.default_rng(0)
    for index in (3, 0, 3):
        scatter.move(index, np.array([1, 8]), moves := rng.normal(0, 0.01, (2, 3)))
        shapes[index, [1, 8]] += moves
    fresh = Scatter(shapes, mean, prior, scale=True).precision
    np.testing.assert_allclose(scatter.precision, fresh, atol=1e-7 * np.abs(fresh).max())


def test_the_priors_gradient_matches_finite_differences(monkeypatch):
    from scipy import optimize

    errors, minimize = [], optimize.minimize

    def checking(cost, start, **options):
        errors.append(optimize.check_grad(lambda x: cost(x)[0], lambda x: cost(x)[1], start, epsilon=1e-6))
        return minimize(cost, start, **options)

    monkeypatch.setattr(optimize, "minimize", checking)
    problem(pairs=np.array(PAIRS))
    assert errors[0] < 1e-4
