"""Scans with the discrepancy integrated out: the density, its moves, and the subjects that are drawn from it."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from scipy import stats

import mcmc_shape as ms
from mcmc_shape.geometry.closest import FixedSurface
from mcmc_shape.geometry.visibility import is_hidden
from mcmc_shape.inference.density import SmoothDensity
from mcmc_shape.models.discrepancy import full_kernel
from mcmc_shape.proposals.centring import Centring
from mcmc_shape.proposals.surrogate import SurrogateGradient
from mcmc_shape.proposals.transport import TransportMap
from mcmc_shape.proposals.transport_training import _sorted_axes
from mcmc_shape.sampling.evaluators import terms_of
from tests.models.examples import ellipse
from tests.support.checks import MOST_Z, finite_differences, largest_z
from tests.support.invariance import BROKEN, SOUND, invariance_p_value
from tests.support.scans import cloud, piece, small_bone, subject


@cache
def ring():
    return ms.build_gp_model(ellipse(40), ms.GaussianKernel(0.5, 15), rank=4, residual=False)


def arc(rng, count=60, start=0):
    """Noisy points on part of a subject with a wave that the model lacks."""
    model = ring()
    truth = model.instance([1, -1, 0.5, 0]) + 0.5 * np.sin(model.mean[:, ::-1] / 5)
    return cloud(ms.Mesh(truth, model.cells[start : start + 25]), count, 0.1, rng), truth


def mode_with_landmarks(rng):
    (scan, truth), ids = arc(rng), [3, 20, 33]
    clicks = ms.CorrespondenceEvaluator(ring(), ids, truth[ids])
    other = ms.SurfaceEvaluator(ring(), arc(rng, 30, 10)[0], stats.lognorm(0.5, scale=0.1), offset=stats.norm(0, 0.2))
    return ms.find_mode(ring(), clicks, ms.SurfaceEvaluator(ring(), scan), other)


def bumpy(seed, height=1.5):
    shape = subject(seed).shape
    return shape.with_points(shape.points + height * np.sin(shape.points[:, [2, 0, 1]] / 25))


def distances(points, shape):
    return np.sqrt(FixedSurface(shape.points, shape.cells).closest(points).squared_distances)


def dense_covariance(planes, places=None):
    """Of the discrepancy's part in the distances, at unit std; or between that at the vertices `places` and those."""
    kernel, mean, shares = full_kernel(ring()), ring().mean, np.zeros((len(planes.normals), 40))
    np.add.at(shares, (np.arange(len(shares))[:, None], planes.anchors.ids), planes.anchors.weights)
    covariance = planes.scale**2 * kernel(mean, mean) / kernel.variance
    if places is None:
        return shares @ covariance @ shares.T * (planes.normals @ planes.normals.T)
    return (covariance[places] @ shares.T)[:, None] * planes.normals.T, covariance[places, places]


def test_the_density_is_the_normal_of_the_distances_for_any_amplitude_and_noise(rng):
    mode = ms.find_mode(ring(), ms.SurfaceEvaluator(ring(), arc(rng)[0]), pose="fixed")
    term = terms_of(mode.target)[-1]
    contacts = (planes := term.planes[0]).sources[0].contacts
    for sample in mode.laplace.draw(5, rng, 3.0):
        gaps = (
            np.vecdot(contacts.targets - sample.points(term.part), contacts.normals)
            - sample["bulge"] * contacts.sagittas
        )
        covariance = sample["discrepancy_std"] ** 2 * dense_covariance(planes) + sample["scan_std"] ** 2 * np.eye(60)
        expected = stats.multivariate_normal(cov=covariance).logpdf(gaps) + contacts.outlier_log_density
        assert term.log_density(sample) == pytest.approx(expected, abs=1e-3)


def test_the_unseen_subject_is_drawn_from_its_conditional(rng):
    model, place = ring(), [32]
    posterior = ms.fit(model, ms.SurfaceEvaluator(model, arc(rng)[0]), pose="fixed", draws=500, seed=0)
    contacts = (planes := posterior.planes[0]).sources[0].contacts
    signal, (cross, own), part = (
        dense_covariance(planes),
        dense_covariance(planes, place),
        model.marginal(contacts.anchors),
    )
    errors = []
    for sample, drawn in zip(posterior.samples, posterior.points(place).reshape(-1, 2), strict=True):
        power, gaps = sample["discrepancy_std"] ** 2, np.vecdot(contacts.targets - sample.points(part), planes.normals)
        gaps -= sample["bulge"] * contacts.sagittas
        gain = np.linalg.solve(power * signal + sample["scan_std"] ** 2 * np.eye(60), power * cross[0].T).T
        root = np.linalg.cholesky(power * (own * np.eye(2) - gain @ cross[0].T))
        errors.append(np.linalg.solve(root, drawn - sample.points(model)[place[0]] - gain @ gaps))
    assert largest_z(np.reshape(errors, (4, -1, 2)), np.zeros(2), np.ones(2), 0.02, 0.03) < MOST_Z


def test_the_gradient_agrees_with_finite_differences_for_two_scans_with_landmarks(rng):
    mode = mode_with_landmarks(rng)
    density, chart = SmoothDensity(terms_of(mode.target)), mode.laplace.chart
    vector = chart.vectors(mode.laplace.draw(1, rng))[0]
    expected = finite_differences(lambda own: density.log_density(chart.samples(own[None]))[0], vector, 1e-6)
    np.testing.assert_allclose(density.gradient(chart, vector[None])[0], expected, rtol=5e-3, atol=1e-3)


def centred(mode):
    return replace(_sorted_axes(mode.laplace), centring=Centring.of(mode.laplace, SmoothDensity(terms_of(mode.target))))


def test_centring_has_its_inverse_determinant_and_gradient(rng):
    mode = mode_with_landmarks(rng)
    ridge, density = centred(mode), SmoothDensity(terms_of(mode.target))
    probes = rng.standard_normal((3, len(ridge.mean)))
    np.testing.assert_allclose(ridge.whiten(ridge.colour(probes)), probes, atol=1e-7)
    logs = [np.linalg.slogdet(finite_differences(lambda z: ridge.colour(z[None])[0], own))[1] for own in probes]
    np.testing.assert_allclose(np.diff(logs), np.diff(ridge.log_determinant(ridge.colour(probes))), atol=1e-4)

    def log_density(whitened):
        vectors = ridge.colour(whitened[None])
        return (density.log_density(ridge.chart.samples(vectors)) + ridge.log_determinant(vectors))[0]

    found = SurrogateGradient(density, ridge.chart).gradient(ridge, probes)[0]
    np.testing.assert_allclose(found, finite_differences(log_density, probes[0]), rtol=5e-3, atol=0.02)


def test_centred_moves_leave_the_prior_alone_and_need_their_determinant(rng, monkeypatch):
    model, ids = ring(), np.arange(0, 40, 8)
    prior = ms.PriorEvaluator(model, 1.0, 0.05, 0.05)
    # Noise this wide leaves the prior, which can be drawn exactly. The maps are those of precise landmarks.
    precise = ms.find_mode(model, ms.CorrespondenceEvaluator(model, ids, model.mean[ids], 0.05), prior=prior)
    vague = ms.find_mode(model, ms.CorrespondenceEvaluator(model, ids, model.mean[ids], 1e4), prior=prior)
    ridge = replace(_sorted_axes(vague.laplace), centring=centred(precise).centring)
    unknowns, normal = vague.sample.unknowns, rng.standard_normal
    pose = normal((3000, 2)), 0.05 * normal((3000, 1)), normal((3000, 4)), model.center, np.exp(0.05 * normal(3000))
    exact, proposal = ms.Samples(*pose, normal((3000, unknowns.size)), unknowns), ms.CrankNicolsonProposal(ridge, 0.15)
    assert invariance_p_value(proposal, prior, exact, rng, 30) > SOUND
    monkeypatch.setattr(TransportMap, "log_determinant", lambda *_: 0.0)
    assert invariance_p_value(proposal, prior, exact, rng, 30) < BROKEN


def test_the_mean_follows_a_scan_that_the_model_cannot_and_the_volume_holds(rng, tmp_path):
    model, truth = ms.truncate_model(small_bone()[0], 5, residual=False), bumpy(1)
    posterior = ms.fit(model, ms.SurfaceEvaluator(model, truth), draws=50, seed=0)
    bare = model.instance(model.coefficients(posterior.mean_pose().inverse().apply(truth.points)))
    bare = posterior.mean_pose().apply(bare)
    assert distances(cloud(truth, 500, 0, rng), posterior.mean_shape()).mean() < 0.3 < 1 < distances(bare, truth).mean()
    volume = posterior.measure(ms.Volume())
    assert abs(volume.mean - ms.Volume()(truth)) < 4 * volume.std < 0.02 * volume.mean
    posterior.save(tmp_path / "posterior.nc")
    again = ms.read_posterior(tmp_path / "posterior.nc")
    np.testing.assert_allclose(again.points([3, 70]), posterior.points()[:, :, [3, 70]], atol=1e-2)
    np.testing.assert_allclose(again.point_mean(), posterior.point_mean(), atol=1e-3)


@pytest.mark.parametrize("is_smooth", [True, False])
def test_the_vertices_and_the_area_are_right_whether_the_scan_is_smooth_or_has_the_models_flat_cells(is_smooth, rng):
    coarse = ellipse(20)
    model, truth = ms.build_gp_model(coarse, ms.GaussianKernel(0.5, 15), rank=4), ellipse(2000) if is_smooth else coarse
    posterior = ms.fit(model, ms.SurfaceEvaluator(model, cloud(truth, 600, 0.05, rng)), pose="fixed", draws=100, seed=0)
    # The sagittas are 0.2 to 0.4, and hold 1.6% of the area.
    assert posterior["bulge"].mean() == pytest.approx(float(is_smooth), abs=0.25)
    assert distances(posterior.point_mean(), truth).mean() < 0.06
    area = posterior.measure(ms.Area())
    assert area.mean == pytest.approx(ms.Area()(truth), rel=0.002)
    assert posterior.measure(lambda shape: ms.Area()(shape)).mean == pytest.approx(area.mean)
    assert ms.Area()(posterior.mean_shape()) == pytest.approx(area.mean, rel=0.002)


def test_a_scan_says_the_same_in_two_parts_as_in_one(rng):
    scan = arc(rng, 120)[0]
    whole, parts = (
        ms.fit(ring(), *(ms.SurfaceEvaluator(ring(), own) for own in scans), pose="fixed", seed=0).points([5, 32])
        for scans in ([scan], np.split(scan, 2))
    )
    mean, std = whole.mean(axis=(0, 1)).ravel(), whole.std(axis=(0, 1)).ravel()
    assert largest_z(parts.reshape(*parts.shape[:2], -1), mean, std, 0.05 * std, 0.05 * std) < MOST_Z


def test_a_model_that_slides_off_the_end_of_a_scan_is_not_trusted(rng):
    def sides(x):
        return np.c_[x, -12 - 0.01 * x], np.c_[x, 12 + 0.01 * x + 14 * np.exp(-(((x - 95) / 12) ** 2))][::-1]

    bar, ids = np.vstack(sides(np.linspace(-100, 100, 41))), np.arange(82)
    model = ms.ShapeModel(bar, np.dstack([bar * [0.03, 0], bar * [0, 0.02]]), np.c_[ids, np.roll(ids, -1)])
    scan = ms.SurfaceEvaluator(model, rng.normal(np.vstack(sides(np.linspace(-85, -25, 150))), 0.15))
    assert "no longer reach" in ms.fit(model, scan, start=bar, draws=100, seed=0).verdict
    held = ms.CorrespondenceEvaluator(model, [10, 70], bar[[10, 70]], 1.0)
    assert not ms.fit(model, scan, held, draws=100, seed=0).record.conflicts


def hollow(shape, thickness):
    inner = shape.points - thickness * shape.normals()
    return ms.Mesh(np.vstack([shape.points, inner]), np.vstack([shape.cells, shape.cells[:, ::-1] + shape.n_points]))


def test_an_inner_wall_is_hidden_and_an_open_sheet_is_not(rng):
    shape = subject(2).shape
    both, outer = hollow(shape, 2.0), cloud(shape, 300, 0, rng)
    inner = cloud(ms.Mesh(both.points, both.cells[len(shape.cells) :]), 300, 0, rng)
    assert is_hidden(outer, both).mean() < 0.02 < 0.95 < is_hidden(inner, both).mean()
    half = piece(shape, lambda z: z > 0)
    assert is_hidden(cloud(half, 300, 0, rng), half).mean() < 0.02


@pytest.mark.parametrize("lowest", [-np.inf, 0], ids=["whole", "cut open"])
def test_a_mesh_with_an_inner_wall_is_fitted_by_its_outer_one(lowest):
    model, truth = small_bone()[0], subject(2).shape
    both, kept = hollow(truth, 3.0), np.tile(model.mean[:, 2] > lowest, 2)
    scan = ms.Mesh(both.points, both.cells[kept[both.cells].all(axis=1)])
    found = ms.find_mode(model, ms.SurfaceEvaluator(model, scan), start=truth).points
    assert distances(found[model.mean[:, 2] > lowest], truth).mean() < 0.15


def test_a_term_that_is_always_zero_leaves_a_rough_residual_its_spread(rng):
    model, ids = ms.decimate_model(small_bone()[0], 120).changed(noise_variance=25.0), np.arange(0, 120, 10)
    clicks, unseen = ms.CorrespondenceEvaluator(model, ids, model.sample(rng)[ids], 1.0), np.arange(5, 120, 10)
    plain, closed = (
        ms.fit(model, clicks, *more, draws=300, seed=0).point_covariance(unseen).trace(axis1=1, axis2=2).mean()
        for more in ([], [lambda sample: 0 * sample.points(model)[0, 0]])
    )
    assert closed == pytest.approx(plain, rel=0.2)
