import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import gaussian_filter

import mcmc_shape as ms
from tests.support.checks import finite_differences
from tests.support.joints import centres, circle

TURNED = [[0.8, -0.6], [0.6, 0.8]]
GRID = ms.Image(np.zeros((70, 90)), origin=(5, -3), spacing=(0.4, 0.5), direction=TURNED)
CENTER, RADIUS = GRID.to_world([44.3, 35.6]), 9.0
RADII = np.linalg.norm(centres(GRID) - CENTER, axis=-1)
RING = np.exp(-0.5 * ((RADII - RADIUS) / 0.6) ** 2)

SOURCES = {
    "outline": (lambda: ms.EdgePotential.from_outline(circle(CENTER, RADIUS), GRID), 0.02),
    "mask": (lambda: ms.EdgePotential.from_mask(RADII < RADIUS, GRID), 0.3),
    "probabilities": (lambda: ms.EdgePotential.from_mask(1 / (1 + np.exp(RADII - RADIUS)), GRID), 0.15),
    "level": (lambda: ms.EdgePotential.from_mask(GRID.with_array(300 - RADII), level=300 - RADIUS), 0.15),
    "dark": (lambda: ms.EdgePotential.from_hessian(GRID.with_array(-RING)), 0.3),
    "bright": (lambda: ms.EdgePotential.from_hessian(GRID.with_array(RING), kind="bright"), 0.3),
    "step": (lambda: ms.EdgePotential.from_hessian(GRID.with_array(np.tanh(RADII - RADIUS)), kind="step"), 0.3),
}


@pytest.mark.parametrize("source", SOURCES)
def test_it_is_the_distance_to_a_circle_in_physical_units(source, rng):
    make, tolerance = SOURCES[source]
    points = np.concatenate([circle(CENTER, radius, 37).points for radius in RADIUS + np.array([-3, -0.6, 0, 0.6, 3])])
    np.testing.assert_allclose(make()(points), np.abs(np.linalg.norm(points - CENTER, axis=1) - RADIUS), atol=tolerance)


@pytest.mark.parametrize("source", ["outline", "dark"])
def test_the_gradient_is_that_of_the_values(source, rng):
    potential = SOURCES[source][0]()
    for point in CENTER + rng.uniform(-25, 25, (40, 2)):
        value, gradient = potential.value_and_gradient(point)
        assert value == potential(point)
        np.testing.assert_allclose(gradient, finite_differences(potential, point, 1e-7), atol=1e-5)


def test_a_mask_in_3d_gives_the_distance_to_a_sphere(rng):
    grid = ms.Image(np.zeros((20, 30, 30)), spacing=(1, 1, 1.5))
    potential = ms.EdgePotential.from_mask(np.linalg.norm(centres(grid) - 14.2, axis=-1) < 9, grid)
    points = rng.uniform(6, 22, (300, 3))
    assert np.abs(potential(points) - np.abs(np.linalg.norm(points - 14.2, axis=1) - 9)).mean() < 0.25


@given(st.integers(2, 17), st.floats(0.1, 5), st.sampled_from([bool, np.uint8, np.int16, np.float32]))
def test_a_straight_border_lies_halfway_between_two_pixels(column, spacing, dtype):
    mask = np.tile(np.arange(20) >= column, (6, 1)).astype(dtype)
    places = np.linspace(0, 19, 50)
    found = ms.EdgePotential.from_mask(ms.Image(mask, spacing=spacing))(spacing * np.c_[places, np.full(50, 2.3)])
    np.testing.assert_allclose(found, spacing * np.abs(places - column + 0.5), atol=1e-4 * spacing)


def test_the_border_between_two_labels_is_an_edge_unless_one_is_left_out():
    labels = np.zeros((20, 40), np.uint8)
    labels[2:18, 5:20], labels[2:18, 20:35] = 1, 2
    assert ms.EdgePotential.from_mask(labels)([19.5, 10]) <= 0.5
    assert ms.EdgePotential.from_mask(labels, labels=1)([34.5, 10]) == pytest.approx(15, abs=0.01)


def test_a_smoothed_black_and_white_mask_keeps_its_border():
    blurred = (255 * gaussian_filter((RADII < RADIUS).astype(float), 1.5)).round().astype(np.uint8)
    assert ms.EdgePotential.from_mask(blurred, GRID)(circle(CENTER, RADIUS).points).max() < 0.3


def test_lines_do_not_depend_on_brightness_or_contrast(rng):
    values = rng.normal(-RING, 0.05)
    first, second = (ms.EdgePotential.from_hessian(own).distances.array for own in (values, 1000 + 250 * values))
    np.testing.assert_allclose(first, second, atol=0.01)


@pytest.mark.parametrize("kind", ["dark", "bright", "step"])
@pytest.mark.parametrize("noise", [0, 5])
def test_an_image_with_no_edges_is_refused(kind, noise, rng):
    with pytest.raises(ValueError, match="no edges"):
        ms.EdgePotential.from_hessian(rng.normal(100, noise, (200, 200)), kind=kind)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: ms.EdgePotential.from_mask(np.zeros((9, 9))), "no edges: no pixel"),
        (lambda: ms.EdgePotential.from_mask(np.ones((9, 9))), "no edges: every pixel"),
        (lambda: ms.EdgePotential.from_mask(np.arange(400).reshape(20, 20)), "more like a picture"),
        (lambda: ms.EdgePotential.from_mask(np.ones((9, 9)), GRID), r"shape \(9, 9\), but the image"),
        (lambda: ms.EdgePotential.from_outline(circle([500, 500], 3), GRID), "outside the image"),
        (lambda: ms.EdgePotential.from_hessian(np.ones((9, 9, 3))), "in colour"),
        (lambda: ms.EdgePotential.from_hessian(RING, kind="black"), "kind must be"),
        (lambda: ms.EdgePotential.from_hessian(RING, keep=25), "keep is a share"),
        (lambda: ms.EdgePotential.from_hessian(RING, sigma=0), "sigma must be"),
        (lambda: ms.EdgePotential.from_hessian(RING, sigma=1e6), "wider than the image"),
    ],
)
def test_bad_input_is_refused(make, message):
    with pytest.raises(ValueError, match=message):
        make()


def test_a_bright_shell_is_found_in_3d():
    image = ms.Image(np.zeros((20, 30, 40)), spacing=[1, 1.2, 1.6])
    radii = np.linalg.norm(centres(image) - [20, 17, 15], axis=-1)
    potential = ms.EdgePotential.from_hessian(image.with_array(np.exp(-0.5 * ((radii - 10) / 1.2) ** 2)), kind="bright")
    assert np.abs(potential.distances.array - np.abs(radii - 10)).mean() < 0.25
