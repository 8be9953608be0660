import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mcmc_shape as ms
from mcmc_shape.geometry.pose import align
from mcmc_shape.models.building.from_shapes import analyse
from mcmc_shape.models.building.latent_training import process_of, train_gplvm
from tests.support.checks import finite_differences
from tests.support.joints import circle, latent, training, unseen

SHAPES = np.array([joint.outline for joint in training()])


@pytest.mark.parametrize("inducing", [None, 15])
def test_prediction_and_its_gradients_agree_with_gpy(inducing, rng):
    components = analyse(SHAPES, None, scale=True, align=True, check=False)[0]
    trained, unit = train_gplvm(components, len(SHAPES), 3, inducing, 100)
    process = process_of(trained, components.mean, unit)
    model = ms.LatentModel(process, None, np.zeros((64, 2, 1)), 1.0, np.zeros(4), np.zeros(2))
    at = model.position(1.5 * rng.standard_normal((20, 3)))
    (mean, variance), slopes = model.predict(at), model.predict_gradients(at)
    theirs, their_slopes = trained.predict_noiseless(at), trained.predictive_gradients(at)
    np.testing.assert_allclose((mean - components.mean).reshape(20, -1), unit * theirs[0], atol=1e-6)
    np.testing.assert_allclose(variance, unit**2 * theirs[1][:, 0], atol=1e-6)
    np.testing.assert_allclose(slopes.mean.reshape(20, -1, 3), unit * their_slopes[0].mT, atol=1e-6)
    np.testing.assert_allclose(slopes.variance, unit**2 * their_slopes[1], atol=1e-6)


@pytest.mark.parametrize("bayesian", [True, False])
def test_gradients_agree_with_finite_differences(bayesian, rng):
    model = latent(bayesian=bayesian)
    alpha = 1.5 * rng.standard_normal(model.rank)
    at, forces = model.position(alpha), rng.standard_normal(model.mean.shape)
    for part, slopes in enumerate(model.predict_gradients(at)):
        expected = finite_differences(lambda t, part=part: model.predict(t)[part], at, 1e-3)
        np.testing.assert_allclose(slopes, expected, atol=1e-5)
    jacobian = model.jacobian(alpha)
    np.testing.assert_allclose(jacobian, finite_differences(model.instance, alpha, 1e-3), atol=1e-4)
    np.testing.assert_allclose(model.pull_back(alpha[None], forces[None])[0], np.tensordot(forces, jacobian), atol=1e-7)


@given(st.lists(st.integers(0, 63), min_size=1, max_size=5), st.integers(0, 99))
def test_a_marginal_and_a_batch_give_the_same_points(ids, seed):
    model = latent()
    alphas = np.random.default_rng(seed).standard_normal((3, model.rank))
    expected = [model.instance(alpha)[ids] for alpha in alphas]
    np.testing.assert_allclose(model.marginal(ids).instance(alphas), expected, atol=1e-7)


def test_the_variance_grows_away_from_the_training_shapes():
    model = latent()
    near, far = model.predict(model.position(np.array([[0.0] * 6, [6.0] * 6]))).variance
    assert 0 <= 10 * near < far


def test_draws_vary_as_much_as_the_subjects_in_shape_and_size(rng):
    model = latent()
    drawn = np.array([model.sample(rng) for _ in range(1000)])
    for measure in (ms.datasets.JOINT_SPACE, ms.Distance(21, 53)):
        own, real = (measure.of_points(shapes[:, list(measure.places)]) for shapes in (drawn, SHAPES))
        assert own.mean() == pytest.approx(real.mean(), abs=0.5 * real.std())
        assert 0.85 < own.std() / real.std() < 1.4


def test_an_unseen_subject_is_represented_with_ordinary_coefficients():
    model, sizes = latent(), []
    for joint in unseen():
        shape = align(joint.outline.points, model.mean).apply(joint.outline.points)
        alpha = model.coefficients(shape, std=0.05)
        assert np.abs(model.instance(alpha) - shape).mean() < 0.03
        sizes.append(np.mean(alpha**2))
    assert 0.3 < np.mean(sizes) < 1.5


def test_a_curved_family_needs_fewer_dimensions_than_principal_components(rng):
    def hinges(angles):
        arm = np.linspace(1, 5, 5)[:, None]
        moving = arm * np.stack([np.cos(angles), np.sin(angles)], axis=1)[:, None]
        return np.concatenate([np.tile(circle([-6, 0], 5, 12).points, (len(angles), 1, 1)), moving], axis=1)

    shapes = hinges(np.linspace(-1.5, 1.5, 30)) + rng.normal(0, 0.02, (30, 17, 2))
    model = ms.build_latent_model(shapes, latent_dim=1, check=False)
    line = ms.build_model(shapes, rank=1, scale=True, residual=False, check=False)
    scores, truth = np.linspace(-3, 3, 301)[:, None], hinges(np.array([1.33]))[0]
    curved, straight = (
        min(np.linalg.norm(align(shape, truth, scale=True).apply(shape) - truth) for shape in family)
        for family in (model.predict(model.position(scores)).mean, line.instance(scores))
    )
    assert curved < 0.2 * straight


@pytest.mark.parametrize("unit", [1e-3, 1e3])
def test_training_does_not_depend_on_the_unit(unit):
    plain, scaled = (ms.build_latent_model(own, latent_dim=2, max_iters=15) for own in (SHAPES, unit * SHAPES))
    np.testing.assert_allclose(scaled.predict([1, 1]).mean / unit, plain.predict([1, 1]).mean, atol=1e-3)


def test_a_collapse_to_noise_is_an_error(rng):
    with pytest.raises(ValueError, match="collapsed"):
        ms.build_latent_model(SHAPES[0] + rng.normal(0, 0.1, (60, 64, 2)), latent_dim=2)


@pytest.mark.parametrize(
    ("shapes", "latent_dim", "message"),
    [
        (SHAPES[:9], 8, "Too few training shapes: latent_dim=8 needs at least 10"),
        (SHAPES[:3], 1, "Too few training shapes"),
        (SHAPES[:1], 1, "at least 2 shapes"),
        (SHAPES[:, [0, 10, 40]], 3, "vary in only 2 ways"),
        (SHAPES, 0, "latent_dim must be"),
    ],
)
def test_too_little_to_learn_from_is_refused(shapes, latent_dim, message):
    with pytest.raises(ValueError, match=message):
        ms.build_latent_model(shapes, latent_dim=latent_dim, check=False)


def test_a_file_holds_the_model_as_plain_numbers(tmp_path, rng):
    model, path = latent(), tmp_path / "model.h5"
    ms.write_model(model, path)
    again, alpha = ms.read_model(path), rng.standard_normal(model.rank)
    np.testing.assert_array_equal(again.instance(alpha), model.instance(alpha))
    np.testing.assert_array_equal(again.cells, model.cells)
    assert again.noise_variance == model.noise_variance
    with h5py.File(path, "r+") as file:
        assert {entry.dtype.kind for entry in file.values()} <= {"f", "i"}
        file["lengthscales"][0] = -1
    with pytest.raises(ValueError, match="lengthscales must be positive"):
        ms.read_model(path)
    with h5py.File(path, "r+") as file:
        file.attrs["mcmc_shape"] = '{"format": "latent model", "format_version": 2}'
    with pytest.raises(ValueError, match="format version 2"):
        ms.read_model(path)
