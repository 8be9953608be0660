import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mcmc_shape as ms
from mcmc_shape.geometry.mesh import boundary_facets, enclosed_volume
from tests.models.examples import covariance, ellipse, ellipsoid, landmark_population

KERNEL = ms.GaussianKernel(2, 40)


@pytest.fixture(params=[ellipse(200), ellipsoid(400)], ids=["outline", "surface"])
def model(request):
    plain = ms.build_gp_model(request.param, KERNEL, rank=12)
    return ms.ShapeModel(plain.mean, plain.basis, plain.cells, reference=plain.mean + 1, noise_variance=0.04)


@given(st.integers(0, 99), st.integers(1, 20))
def test_truncation_keeps_the_leading_modes_and_the_total_variance(seed, rank):
    model = landmark_population(np.random.default_rng(seed))
    values, vectors = (part[..., ::-1] for part in np.linalg.eigh(covariance(model)))
    np.testing.assert_allclose(ms.principal_variances(model), values[:15])
    short = ms.truncate_model(model, rank)
    assert short.rank == min(rank, 15)
    np.testing.assert_allclose(covariance(short), (vectors * values)[:, :rank] @ vectors[:, :rank].T, atol=1e-9)
    assert covariance(short).trace() + 60 * short.noise_variance == pytest.approx(values.sum() + 60 * 0.3)
    assert ms.truncate_model(model, rank, residual=False).noise_variance == 0.3


def test_truncating_an_orthogonal_basis_keeps_its_columns():
    model = ms.ShapeModel([[0, 0], [1, 1]], np.diag([4.0, -3, 2, 1]))
    np.testing.assert_allclose(ms.truncate_model(model, variance=0.8).basis, model.basis[..., :2])


def test_augmenting_adds_the_kernel_after_the_modes(rng):
    model = landmark_population(rng)
    wider = ms.augment_model(model, KERNEL, rank=60)
    np.testing.assert_array_equal(wider.basis[..., :15], model.basis)
    np.testing.assert_allclose(covariance(wider), covariance(model) + KERNEL(model.mean), atol=1e-8)
    assert wider.noise_variance == model.noise_variance
    short = ms.augment_model(model, KERNEL, rank=6)
    assert covariance(short).trace() + 60 * short.noise_variance == pytest.approx(covariance(wider).trace() + 60 * 0.3)


def test_a_decimated_model_gives_the_same_closed_shapes(model, rng):
    coarse, alpha = ms.decimate_model(model, 100), rng.standard_normal(12)
    assert coarse.n_points == pytest.approx(100, abs=5)
    assert len(boundary_facets(coarse.cells)) == 0
    volume = enclosed_volume(model.instance(alpha), model.cells)
    assert enclosed_volume(coarse.instance(alpha), coarse.cells) == pytest.approx(volume, rel=0.02)
    np.testing.assert_allclose(coarse.instance(alpha), model.marginal(coarse.mean).instance(alpha), atol=0.1)
    np.testing.assert_allclose(coarse.reference, coarse.mean + 1)


def test_decimating_keeps_an_open_outline_s_ends_and_a_point_set_s_own_points():
    line = ellipse(50)
    coarse = ms.decimate_model(ms.build_gp_model(ms.Mesh(line.points, line.cells[:-1]), KERNEL, rank=4), 10)
    np.testing.assert_array_equal(coarse.mean[[0, -1]], line.points[[0, -1]])
    assert len(coarse.cells) == 9
    cloud = ms.decimate_model(ms.build_gp_model(line.points, KERNEL, rank=4), 10)
    assert cloud.n_points == 10
    assert set(map(tuple, cloud.mean)) < set(map(tuple, line.points))


def test_a_mirrored_model_gives_mirrored_shapes_that_still_face_outwards(model, rng):
    other, alpha = ms.mirror_model(model, "y", np.full(model.dim, 5)), rng.standard_normal(12)
    expected = model.instance(alpha)
    expected[:, 1] = 10 - expected[:, 1]
    np.testing.assert_allclose(other.instance(alpha), expected, atol=1e-12)
    assert enclosed_volume(other.mean, other.cells) == pytest.approx(enclosed_volume(model.mean, model.cells))


def test_a_moved_model_gives_moved_shapes(model, rng):
    dim, alpha = model.dim, rng.standard_normal(12)
    pose = ms.Pose(rng.normal(size=dim), rng.normal(size=2 * dim - 3), rng.normal(size=dim), 2.0)
    matrix = np.eye(dim + 1)
    matrix[:dim] = np.column_stack([2 * pose.matrix, pose.apply(np.zeros((1, dim)))[0]])
    for moved in (ms.move_model(model, pose), ms.move_model(model, matrix)):
        np.testing.assert_allclose(moved.instance(alpha), pose.apply(model.instance(alpha)), atol=1e-10)
        np.testing.assert_allclose(moved.reference, pose.apply(model.reference), atol=1e-10)
        assert moved.noise_variance == pytest.approx(0.16)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda model: ms.truncate_model(model), "either"),
        (lambda model: ms.decimate_model(model, 0.5), "whole number"),
        (lambda model: ms.decimate_model(ms.ShapeModel(model.mean, model.basis, [[0, 1, 2, 3]]), 9), "tetrahedra"),
        (lambda model: ms.mirror_model(model, [0, 0, 0]), "normal"),
        (lambda model: ms.move_model(model, np.diag([-1, 1, 1, 1])), "mirror_model"),
        (lambda model: ms.move_model(model, np.eye(3)), r"\(4, 4\) matrix"),
    ],
)
def test_mistakes_are_named(mistake, message, rng):
    with pytest.raises(ValueError, match=message):
        mistake(landmark_population(rng))


def test_an_edited_model_keeps_its_unit_unless_it_is_scaled(model):
    model.unit, same = "mm", np.eye(model.dim + 1)
    edited = [ms.truncate_model(model, 3), ms.augment_model(model, KERNEL, 3), ms.decimate_model(model, 50)]
    assert {other.unit for other in [*edited, ms.mirror_model(model), ms.move_model(model, same)]} == {"mm"}
    assert ms.move_model(model, same * [*[10] * model.dim, 1]).unit is None
