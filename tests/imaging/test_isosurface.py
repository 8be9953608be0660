import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

import mcmc_shape as ms
from mcmc_shape.geometry.mesh import boundary_facets, cell_sizes, enclosed_volume
from mcmc_shape.geometry.outlines import count_pieces
from mcmc_shape.geometry.rotations import random_rotations

CENTRE, RADIUS = np.array([40.0, -25.0, 110.0]), 9.3


def radii(dim, spacing=1.0, direction=None):
    """An image of each pixel's distance from CENTRE."""
    size = np.ceil(28 / np.broadcast_to(spacing, dim)).astype(int)
    grid = ms.Image(np.zeros(size[::-1]), None, spacing, direction)
    grid = ms.Image(grid.array, CENTRE[:dim] - grid.to_world(size / 2 - 0.3), spacing, direction)
    places = grid.to_world(np.moveaxis(np.indices(size[::-1])[::-1], 0, -1))
    return grid.with_array(np.linalg.norm(places - CENTRE[:dim], axis=-1))


def volume(mesh):
    return enclosed_volume(mesh.points, mesh.cells)


def is_closed_and_oriented(mesh):
    """Each edge, or in 2D each point, is left once and reached once."""
    if mesh.dim == 2:
        return all((np.sort(ends) == np.arange(mesh.n_points)).all() for ends in mesh.cells.T)
    edges = mesh.cells[:, [0, 1, 1, 2, 2, 0]].reshape(-1, 2)
    return len(np.unique(edges, axis=0)) == len(edges) and not len(boundary_facets(mesh.cells))


@pytest.mark.parametrize("dim", [2, 3])
@pytest.mark.parametrize("grid", ["plain", "thick slices", "oblique", "left-handed"])
def test_a_ball_has_its_place_volume_and_area_on_any_grid(dim, grid, rng):
    spacing = 1.0 if grid == "plain" else [0.6, 0.8, 1.6][-dim:]
    turn = random_rotations(1, dim, rng)[0]
    image = radii(dim, spacing, {"oblique": turn, "left-handed": turn[::-1]}.get(grid))
    mesh = ms.mesh_from_mask(image.with_array(image.array < RADIUS))
    assert is_closed_and_oriented(mesh)
    assert volume(mesh) == pytest.approx((image.array < RADIUS).sum() * image.spacing.prod(), rel=1e-5)
    assert np.abs(np.linalg.norm(mesh.points - CENTRE[:dim], axis=1) - RADIUS).mean() < 0.15 * image.pixel
    # Unsmoothed, the staircase has 5% to 15% too much.
    area = 2 * np.pi * RADIUS if dim == 2 else 4 * np.pi * RADIUS**2
    assert cell_sizes(mesh.points, mesh.cells).sum() == pytest.approx(area, rel=0.02)


def test_probabilities_place_the_border_within_a_pixel():
    image = radii(3, 1.5)
    chances = 1 / (1 + np.exp(image.array - RADIUS))
    meshes = (ms.mesh_from_mask(image.with_array(values)) for values in (chances, chances > 0.5))
    soft, hard = (np.abs(np.linalg.norm(mesh.points - CENTRE, axis=1) - RADIUS).mean() for mesh in meshes)
    assert soft < 0.6 * hard


@given(st.integers(2, 3), st.integers(0, 999), st.floats(0.02, 0.8), st.booleans())
@pytest.mark.filterwarnings("ignore:Left out separate specks")
def test_any_pattern_gives_a_closed_surface_that_faces_outwards(dim, seed, share, fill):
    pixels = np.random.default_rng(seed).random((6,) * dim) < share
    pixels.flat[:2] = False, True
    mesh = ms.mesh_from_mask(pixels, fill=fill)
    assert is_closed_and_oriented(mesh)
    assert 0.99 < volume(mesh) < ndimage.binary_fill_holes(pixels).sum() + 0.01


@pytest.mark.parametrize("dim", [2, 3])
def test_an_object_that_the_image_cuts_off_is_closed_at_its_border(dim):
    pixels = (radii(dim).array < RADIUS)[14:]
    mesh = ms.mesh_from_mask(pixels)
    assert is_closed_and_oriented(mesh)
    assert volume(mesh) == pytest.approx(pixels.sum())
    assert mesh.points[:, -1].min() == pytest.approx(-0.5, abs=0.2)


@pytest.mark.parametrize("dim", [2, 3])
def test_cavities_are_filled_unless_they_are_wanted_and_specks_dropped(dim):
    distances = radii(dim).array
    shell = (distances > 4) & (distances < RADIUS)
    untidy = shell.copy()
    untidy.flat[0] = True
    np.testing.assert_allclose(
        ms.mesh_from_mask(untidy).points, ms.mesh_from_mask(distances < RADIUS).points, atol=1e-4
    )
    hollow = ms.mesh_from_mask(untidy, fill=False)
    assert (count_pieces(hollow.cells), volume(hollow)) == (2, pytest.approx(shell.sum()))


def test_a_thin_rod_and_a_narrow_gap_survive():
    pixels = np.zeros((14, 14, 30), np.uint8)
    pixels[2:12, 2:12, 2:12] = pixels[7, 7, 12:26] = 255
    pixels[6, 2:9, 2:12] = 0
    image = ms.Image(pixels)
    back = ms.label_map(ms.mesh_from_mask(image), image).array
    assert back[7, 7, 12:25].all()
    assert not back[6, 2:8, 2:12].any()


def test_labels_are_joined_and_a_small_one_is_no_speck():
    pixels = np.zeros((20, 20, 20), np.int16)
    pixels[2:8, 2:12, 2:12], pixels[8:12, 2:12, 2:12], pixels[15:18, 15:18, 15:18] = 1, 2, 3
    found = [ms.mesh_from_mask(pixels, labels) for labels in (2, [1, 2], (3, 2, 1))]
    assert [volume(mesh) for mesh in found] == pytest.approx([400, 1000, 1027])
    assert [count_pieces(mesh.cells) for mesh in found] == [1, 1, 2]
    with pytest.warns(UserWarning, match="specks, which hold 3%"):
        assert volume(ms.mesh_from_mask(pixels > 0)) == pytest.approx(1000)


@pytest.mark.parametrize(
    ("pixels", "labels", "message"),
    [
        (np.zeros((5, 5, 5)), None, "empty"),
        (np.zeros((5, 5, 5), int), [1], "labels are all 0"),
        (np.ones((5, 5, 5), int), None, "no border"),
        (1 - np.pad(np.ones((2, 2), int), 2), None, "background must be 0"),
        (np.arange(27).reshape(3, 3, 3) % 3, None, "several labels: 1, 2"),
        (np.arange(27).reshape(3, 3, 3) % 3, [1, 5], r"labels \[1, 5\]. Its labels are 1, 2"),
        (np.eye(4), "1,2", "whole numbers"),
        (np.eye(4), [], "whole numbers"),
        (np.arange(1000).reshape(10, 10, 10), [1], "more like an image"),
        (np.arange(200, dtype=np.uint8).reshape(10, 20), None, "If it is an image"),
        (np.linspace(0, 1, 1000).reshape(10, 10, 10), None, "more like an image"),
        ("mask.nii.gz", None, "read_image"),
    ],
)
def test_mistakes_are_named(pixels, labels, message):
    with pytest.raises(ValueError, match=message):
        ms.mesh_from_mask(pixels, labels)


def test_a_real_mask_comes_back_and_its_mr_image_is_refused(data):
    mask, image = (ms.read_image(data / f"hippocampus/{kind}/hippocampus_001.nii.gz") for kind in ("labels", "images"))
    back = ms.label_map(ms.mesh_from_mask(mask, labels=[1, 2]), mask).array > 0
    assert (back != (mask.array > 0)).sum() < 0.03 * back.sum()
    with pytest.raises(ValueError, match="an image"):
        ms.mesh_from_mask(image)
