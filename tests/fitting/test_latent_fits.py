"""Latent models with the likelihoods that were written for linear ones."""

import numpy as np
import pytest

import mcmc_shape as ms
from mcmc_shape.inference.density import SmoothDensity
from mcmc_shape.proposals.latent_transport import LatentBend
from mcmc_shape.proposals.transport_training import _sorted_axes
from mcmc_shape.sampling.evaluators import terms_of
from tests.support.checks import MOST_Z, finite_differences, largest_z
from tests.support.joints import gap, latent, unseen

IDS = [0, 10, 21, 32, 42, 53]


def test_a_landmark_posterior_agrees_with_importance_sampling(rng):
    model, ids, hidden = latent(), [5, 21, 53], [0, 37]
    seen = model.instance(rng.standard_normal(model.rank))[ids]
    clicks = ms.CorrespondenceEvaluator(model, ids, seen, std=0.4)
    posterior = ms.fit(model, clicks, pose="fixed", discrepancy=False, draws=1000, progress=False, seed=0)
    points = model.marginal(ids + hidden).instance(rng.standard_normal((100_000, model.rank)))
    weights = np.exp(-0.5 * ((points[:, :3] - seen) ** 2).sum(axis=(1, 2)) / (0.4**2 + model.noise_variance))
    weights, values = weights / weights.sum(), points[:, 3:].reshape(-1, 4)
    mean = weights @ values
    std = np.sqrt(weights @ (values - mean) ** 2 + model.noise_variance)
    error = std * np.sqrt(weights @ weights)
    assert largest_z(posterior.points(hidden).reshape(4, 1000, 4), mean, std, error, error) < MOST_Z


def test_landmarks_predict_the_rest_of_unseen_joints_and_the_posterior_is_saved(rng, tmp_path):
    model, covered = latent(), []
    for joint in unseen()[:8]:
        clicks = ms.CorrespondenceEvaluator(model, IDS, rng.normal(joint.outline[IDS], 0.2), std=0.2)
        posterior = ms.fit(model, clicks, draws=150, progress=False, seed=0)
        covered.append(posterior.covers(joint.outline).mean())
        assert gap(posterior.point_mean(), joint.outline) < 0.4
    assert np.mean(covered) > 0.7
    posterior.save(tmp_path / "posterior.nc")
    again = ms.read_posterior(tmp_path / "posterior.nc")
    np.testing.assert_array_equal(again.points(IDS), posterior.points(IDS))
    assert again.summary()["landmarks"] == posterior.summary()["landmarks"]


def test_a_surface_in_3d_is_fitted_from_any_pose(rng):
    bone = ms.decimate_model(ms.datasets.bone(rank=12)[0], 300)
    model = ms.build_latent_model([bone.sample(rng) for _ in range(25)], latent_dim=4, max_iters=100)
    truth = ms.datasets.random_subject(bone, ms.Landmarks(bone.mean[:1]), seed=rng).shape
    posterior = ms.fit(model, ms.SurfaceEvaluator(model, truth, std=1), draws=100, progress=False, seed=0)
    assert np.median(posterior.diagnostics.ess_bulk) > 20
    assert np.linalg.norm(posterior.point_mean() - truth.points, axis=1).mean() < 2.5
    assert posterior.covers(truth).mean() > 0.7


def test_the_latent_transport_keeps_volume_has_an_inverse_and_flattens_the_ridge(rng):
    model, truth = latent(2), unseen()[0].outline
    mode = ms.find_mode(
        model, ms.CorrespondenceEvaluator(model, np.arange(64), truth.points, std=0.02), discrepancy=False, strict=False
    )
    density, ridge = SmoothDensity(terms_of(mode.target)), _sorted_axes(mode.laplace)
    layer, probes = LatentBend.of(ridge, density.likelihoods[0], 3), rng.standard_normal((200, len(ridge.mean)))
    np.testing.assert_allclose(layer.inverse(layer.forward(probes)), probes, atol=1e-6)
    jacobian = finite_differences(lambda z: layer.forward(z[None])[0], probes[0], 1e-3)
    assert np.linalg.det(jacobian) == pytest.approx(1, abs=1e-4)
    np.testing.assert_allclose(layer.pull_back(probes[:1], probes[1:2])[0], probes[1] @ jacobian, rtol=1e-3, atol=1e-3)
    # Draws from a normal target fall short of its peak by half their squared length.
    bent, straight = (
        np.mean(mode.log_density - density.log_density(own.chart.samples(own.colour(probes))) - (probes**2).sum(1) / 2)
        for own in (ridge, ridge.with_layers(layer))
    )
    assert abs(straight) < 0.2 * bent
