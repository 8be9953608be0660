import numpy as np
import pytest
from scipy import linalg, stats

import mcmc_shape as ms
from tests.support.checks import MOST_Z, finite_differences, largest_z
from tests.support.problems import blob

dims = pytest.mark.parametrize("dim", [2, 3])


@dims
def test_instances_and_coefficients_invert_each_other_though_the_basis_is_skewed(dim, rng):
    model, alpha = blob(dim), rng.standard_normal((2, 4, 12))
    shapes = model.instance(alpha)
    np.testing.assert_allclose(shapes, model.mean + np.einsum("ndr,abr->abnd", model.basis, alpha))
    np.testing.assert_allclose(model.coefficients(shapes[1, 2]), alpha[1, 2], atol=1e-3)
    np.testing.assert_allclose(model.log_density(alpha), stats.norm.logpdf(alpha).sum(axis=2))
    assert model.log_density(ms.Mesh(shapes[0, 0])) == pytest.approx(model.log_density(alpha[0, 0]), abs=1e-2)


@dims
def test_derivatives_match_finite_differences(dim, rng):
    model, alpha, pull = blob(dim), rng.standard_normal(12), rng.standard_normal((20, dim))
    np.testing.assert_allclose(model.jacobian(alpha), finite_differences(model.instance, alpha), atol=1e-8)
    expected = finite_differences(lambda moved: np.vdot(pull, model.instance(moved)), alpha)
    np.testing.assert_allclose(model.pull_back(alpha[None], pull[None])[0], expected, atol=1e-7)


def test_a_marginal_keeps_the_order_given_and_the_meaning_of_coefficients(rng):
    model, alpha = blob(), rng.standard_normal(12)
    ids = [*model.cells[0], 19, 0, 19]
    np.testing.assert_allclose(model.marginal(ids).instance(alpha), model.instance(alpha)[ids])


def test_landmarks_may_lie_between_vertices_of_the_mean_or_of_the_reference(rng):
    model, alpha = blob(), rng.standard_normal(12)
    shifted = ms.ShapeModel(model.mean, model.basis, model.cells, reference=model.mean + 1.5)
    for vertices in shifted.mean, shifted.reference:
        marginal = shifted.marginal(ms.Landmarks(vertices[model.cells[:4]].mean(axis=1)))
        np.testing.assert_allclose(marginal.instance(alpha), model.instance(alpha)[model.cells[:4]].mean(axis=1))


def test_random_subjects_have_the_stated_covariance(rng):
    model = blob(noise_variance=0.5)
    gaps = np.array([np.diff(model.sample(rng)[[3, 8]], axis=0)[0] for _ in range(2000)])
    variances = np.diag(model.covariance(3) + model.covariance(8) - 2 * model.covariance(3, 8))
    assert largest_z(gaps, model.mean[8] - model.mean[3], np.sqrt(variances)) < MOST_Z


@dims
@pytest.mark.parametrize("model_noise", [0.0, 0.5])
def test_the_fixed_pose_posterior_is_gaussian_process_regression(dim, model_noise, rng):
    model, ids = blob(dim, noise_variance=model_noise), [4, 2, 9]
    roots, target = rng.standard_normal((3, dim, dim)), model.sample(rng)[ids]
    covariances = roots @ roots.mT
    whole, seen = model.basis.reshape(-1, 12), model.basis[ids].reshape(-1, 12)
    gram = seen @ seen.T + linalg.block_diag(*covariances) + model_noise * np.eye(3 * dim)
    gain = whole @ seen.T @ np.linalg.inv(gram)
    for posterior in (
        model.posterior(ids, target, cov=covariances),
        model.posterior(ids, ms.Landmarks(target, covariances=covariances)),
    ):
        basis = posterior.basis.reshape(-1, 12)
        np.testing.assert_allclose(
            posterior.mean.ravel(), model.mean.ravel() + gain @ (target - model.mean[ids]).ravel()
        )
        np.testing.assert_allclose(basis @ basis.T, whole @ whole.T - gain @ seen @ whole.T, atol=1e-10)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda model: model.instance(np.zeros(3)), "rank 12"),
        (lambda model: model.log_density(np.zeros(3)), "rank 12"),
        (lambda model: model.coefficients(np.zeros((5, 3))), "not in correspondence"),
        (lambda model: model.marginal([20]), "from 0 to 19"),
        (lambda model: model.covariance(-1), "from 0 to 19"),
        (lambda model: model.posterior([1, 2], np.zeros((3, 3)), 1.0), "shape"),
        (lambda model: model.posterior([1], np.zeros((1, 3))), "`std` or `cov`"),
        (lambda model: ms.ShapeModel(model.mean, model.basis[1:]), "basis must have shape"),
        (lambda model: ms.ShapeModel(model.mean, model.basis * np.nan), "NaN"),
        (lambda model: ms.ShapeModel(model.mean, model.basis, noise_variance=-1), "noise_variance"),
    ],
)
def test_bad_input_is_refused(call, words):
    with pytest.raises(ValueError, match=words):
        call(blob())


def test_a_negligible_mode_hardly_changes_what_the_spectrum_implies(rng):
    model = blob()
    variances = np.linalg.svd(model.basis.reshape(-1, model.rank), compute_uv=False) ** 2 / model.mean.size
    assert model.left_out_std == pytest.approx(model.rank / np.sqrt((1 / variances).sum()), rel=0.02)
    padded = model.changed(basis=np.dstack([model.basis, rng.normal(0, 0.005, model.mean.shape)]))
    assert padded.left_out_std == pytest.approx(model.left_out_std, rel=0.1)


def test_a_marginal_keeps_the_range_of_sizes_and_the_discrepancy():
    part = blob().changed(scale_std=0.2, discrepancy_std=0.3).marginal([1, 2])
    assert (part.scale_std, part.discrepancy_std) == (0.2, 0.3)
