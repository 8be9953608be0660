import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

import mcmc_shape as ms
from mcmc_shape.geometry.mesh import area_vectors
from mcmc_shape.geometry.rays import RaySites, outward_cells
from mcmc_shape.imaging.boundary import spread_anchors
from tests.support.checks import finite_differences
from tests.support.volumes import TURN, distances, pebble, ramp


@pytest.mark.parametrize("dim", [2, 3])
def test_interpolation_is_scipys_and_its_gradient_is_right(rng, dim):
    image = ms.Image(rng.normal(size=(6, 5, 4)[:dim]), [1, 2, 3][:dim], [0.5, 2, 1][:dim], TURN if dim == 3 else None)
    index = rng.uniform(-1, 6, (50, dim))
    values, gradients = image.interpolate(points := image.to_world(index))
    assert_allclose(values, ndimage.map_coordinates(image.array, index.T[::-1], order=1, mode="nearest"), atol=1e-12)
    assert_allclose(gradients, finite_differences(lambda at: image.interpolate(at)[0].sum(), points), atol=1e-6)


def test_a_block_keeps_its_place():
    image = ramp()
    block = image.around(point := image.to_world([1.5, 2.5, 3.5]))
    assert block.array.shape == (2, 2, 2)
    assert_array_equal(image.array[image.pixels_of(block)], block.array)
    assert block.interpolate(point)[0] == pytest.approx(image.interpolate(point)[0])


@pytest.mark.parametrize(
    ("options", "fault"),
    [({"spacing": 0}, "positive"), ({"direction": 2 * np.eye(2)}, "unit"), ({"direction": [[1, 1], [0, 0]]}, "unit")],
)
def test_impossible_grids_are_refused(options, fault):
    with pytest.raises(ValueError, match=fault):
        ms.Image(np.eye(3), **options)


@given(st.sampled_from([2, 3]), st.integers(0, 999), st.floats(0, 1))
def test_cells_face_outwards_however_they_were_wound(dim, seed, share):
    model = pebble(dim)
    turned = np.random.default_rng(seed).random(len(model.cells)) < share
    cells = outward_cells(ms.Mesh(model.mean, np.where(turned[:, None], model.cells[:, ::-1], model.cells)))
    assert (np.vecdot(area_vectors(model.mean, cells), model.mean[cells[:, 0]] - model.center) > 0).all()


def test_the_lining_of_a_cavity_faces_into_it():
    model = pebble(2)
    points = np.vstack([model.mean - model.center, (model.mean - model.center) / 2])
    cells = outward_cells(ms.Mesh(points, np.vstack([model.cells, model.cells[:, ::-1] + 40])))
    assert_array_equal(np.vecdot(area_vectors(points, cells), points[cells[:, 0]]) > 0, np.arange(80) < 40)


@pytest.mark.parametrize("dim", [2, 3])
def test_rays_cross_the_surface_and_read_a_linear_image_exactly(dim):
    model, slope = pebble(dim), np.array([1.0, -2.0, 0.5])[:dim]
    sites = RaySites(model.mean_shape(), spread_anchors(model, 50))
    rays = sites.cast(model.mean[sites.vertices])
    assert distances(rays.origins, model.mean_shape()).max() < 1e-9
    assert_allclose(distances(rays.origins + 0.1 * rays.normals, model.mean_shape()), 0.1, atol=0.01)
    image = ms.Image(np.moveaxis(np.indices((13,) * dim)[::-1], 0, -1) @ slope * 10, spacing=10)
    values = rays.values(image, np.array([-2.0, 3.0, 500.0]), 1.0)
    assert_allclose(values[:, :2], (rays.origins @ slope)[:, None] + np.outer(rays.normals @ slope, [-2, 3]))
    assert np.isnan(values[:, 2]).all()
