"""Intervals are about the subject, so they carry what the model cannot represent."""

import numpy as np
import pytest

import mcmc_shape as ms
from tests.support.checks import MOST_Z, flat_points, largest_z
from tests.support.problems import REGIMES, blob


def test_seen_and_unseen_vertices_follow_the_exact_posterior_of_the_subject(rng):
    model, cov = blob(noise_variance=0.8), np.array([[1.0, 0.3, 0], [0.3, 0.2, 0], [0, 0, 3.0]])
    seen, columns = model.sample(rng)[:4], model.basis.reshape(60, -1)
    prior = columns @ columns.T + 0.8 * np.eye(60)
    gain = prior[:, :12] @ np.linalg.inv(prior[:12, :12] + np.kron(np.eye(4), cov))
    means, stds = model.mean.ravel() + gain @ (seen - model.mean[:4]).ravel(), np.diag(prior - gain @ prior[:12]) ** 0.5

    clicks = ms.CorrespondenceEvaluator(model, range(4), seen, cov=cov)
    posterior = ms.fit(model, clicks, pose="fixed", draws=2000, seed=0, discrepancy=False)
    assert largest_z(flat_points(posterior, None), means, stds) < MOST_Z
    assert np.abs((posterior.mean_shape().points.ravel() - means) / stds).max() < MOST_Z / np.sqrt(8000)
    exact = np.einsum("kikj->kij", (prior - gain @ prior[:12]).reshape(20, 3, 20, 3))
    np.testing.assert_allclose(posterior.compare_fixed_pose(np.arange(20)).fixed, exact, atol=1e-9)


def test_an_exact_landmark_between_vertices_does_not_pin_a_vertex():
    model = ms.ShapeModel(blob().mean, 1e-6 * blob().basis, blob().cells, noise_variance=1.0)
    corners = model.cells[0]
    marks = ms.Landmarks([[0.4, 0.3, 0.3] @ model.mean[corners]])
    posterior = ms.fit(
        model, ms.CorrespondenceEvaluator(model, marks, marks, std=0.01), pose="fixed", seed=0, discrepancy=False
    )
    assert posterior.points(marks).std(axis=(0, 1)) == pytest.approx(0.01, rel=0.1)
    assert posterior.points(corners[:1]).var(axis=(0, 1)) == pytest.approx(1, rel=0.1)


def test_every_query_sees_the_same_subjects(monkeypatch):
    posterior = REGIMES["inferred above the model's noise"].fit(draws=1000, discrepancy=True)
    whole = posterior.points()
    monkeypatch.setattr("mcmc_shape.posterior.subjects.COORDINATES_AT_ONCE", 100)
    np.testing.assert_allclose(
        posterior.points([15, 2]), whole[:, :, [15, 2]], atol=1e-5
    )  # Waves are in single precision.
    np.testing.assert_allclose(posterior.shapes(2)[1].points, whole[-1, -1])
    stds = np.sqrt(np.diagonal(posterior.point_covariance(), axis1=1, axis2=2))
    assert largest_z(flat_points(posterior, None), posterior.point_mean().ravel(), stds.ravel()) < MOST_Z
