"""The discrepancy's local modes, and what training scores say of the discrepancy."""

import h5py
import numpy as np
import pytest
from scipy.spatial.distance import cdist

import mcmc_shape as ms
from mcmc_shape.models.discrepancy import implied_std, local_share, usual_std
from mcmc_shape.models.local_modes import LocalModes
from tests.models.examples import draw, ellipse
from tests.support.problems import blob


def covariance(model, share):
    modes = LocalModes.of(model, share).at(model).reshape(model.mean.size, -1)
    return modes @ modes.T


@pytest.mark.parametrize("dim", [2, 3])
def test_their_covariance_is_the_models_own_times_a_centred_correlation(dim):
    model, centring = blob(dim), np.eye(20) - 1 / 20
    reach = np.sqrt(3) * cdist(model.mean, model.mean) / model.radius
    taper, columns = centring @ ((1 + reach) * np.exp(-reach)) @ centring, model.basis.reshape(-1, model.rank)
    expected = 0.8 * columns @ columns.T * np.kron(taper, np.ones((dim, dim)))
    np.testing.assert_allclose(covariance(model, 0.8), expected, atol=0.02 * expected.max())  # It is truncated.


def test_they_follow_the_models_pose_and_unit_and_not_the_spelling_of_its_basis(rng):
    model, turn = blob(), np.linalg.qr(rng.standard_normal((3, 3)))[0]
    mixed = np.dstack([model.basis, np.zeros((20, 3, 4))]) @ np.linalg.qr(rng.standard_normal((16, 16)))[0]
    other, both = ms.ShapeModel(10 * model.mean @ turn.T + 7, 10 * turn @ mixed), np.kron(np.eye(20), turn)
    assert local_share(other) == pytest.approx(local_share(model))
    np.testing.assert_allclose(covariance(other, 1.0), 100 * both @ covariance(model, 1.0) @ both.T, atol=1e-5)


def test_a_part_of_the_model_has_the_same_ones():
    model = ms.build_gp_model(ellipse(200), ms.GaussianKernel(1, 20), rank=10)
    local = LocalModes.of(model, 0.5)
    np.testing.assert_allclose(local.at(model.marginal([3, 150])), local.at(model)[[3, 150]], atol=1e-12)


def test_a_fit_of_one_end_leaves_the_other_open_though_one_mode_moves_both(tmp_path):
    outline = ellipse(40)
    tied = ms.ShapeModel(outline.points, np.tile([[0.0], [5.0]], (40, 1)), outline.cells, discrepancy_std=0.1)
    stds = []
    for model in (tied.changed(local_share=0), tied):
        clicks = ms.CorrespondenceEvaluator(model, [0, 1, 39], model.instance([1])[[0, 1, 39]], 0.1)
        posterior = ms.fit(model, clicks, pose="fixed", draws=500, seed=0)
        stds.append(posterior.points([20])[..., 1].std())
    assert stds[0] < 0.5 < 5 < stds[1]
    posterior.save(tmp_path / "posterior.nc")
    np.testing.assert_allclose(ms.read_posterior(tmp_path / "posterior.nc").points(), posterior.points(), atol=1e-4)
    np.testing.assert_allclose(posterior.point_mean(), posterior.points().mean(axis=(0, 1)), atol=0.05)


def read_with_scores(model, scores, path):
    ms.write_model(model, path)
    with h5py.File(path, "a") as file:
        file["modelinfo/scores"] = scores
    return ms.read_model(path)


@pytest.mark.parametrize("spelling", ["a column for each shape", "a row for each shape", "not standardised"])
def test_training_scores_show_that_repeated_scans_are_not_more_subjects(spelling, rng, tmp_path):
    people = draw(ms.build_gp_model(ellipse(80), ms.GaussianKernel(2, 12), rank=100), 16, rng)
    shapes = np.repeat(people, 2, axis=0) + rng.normal(0, 0.15, (32, 80, 2))
    model = ms.build_model(shapes, residual=False, align=False)
    scores = np.array([model.coefficients(shape) for shape in shapes])
    scores = scores * np.sqrt(ms.principal_variances(model)) if spelling == "not standardised" else scores
    read = read_with_scores(model, scores if spelling.startswith("a row") else scores.T, tmp_path / "model.h5")

    misses = []
    for person in range(16):
        others = ms.build_model(np.delete(shapes, [2 * person, 2 * person + 1], axis=0), residual=False, align=False)
        misses += [others.instance(others.coefficients(own)) - own for own in shapes[2 * person : 2 * person + 2]]
    assert read.discrepancy_std == pytest.approx(implied_std(model.radius, np.sqrt(np.mean(np.square(misses)))), 1e-3)
    assert read.discrepancy_std > 1.5 * usual_std(model)
    assert read.local_share == pytest.approx(14 / 16)


@pytest.mark.parametrize("scores", [np.zeros((1, 1)), np.zeros((12, 13)), np.full((12, 13), np.nan), np.ones((5, 7))])
def test_scores_that_say_nothing_are_passed_over(scores, tmp_path):
    assert read_with_scores(blob(), scores, tmp_path / "model.h5").discrepancy_std is None
