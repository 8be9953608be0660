import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import mcmc_shape as ms
from tests.support.volumes import TURN, distances, pebble, picture

CORNERS = np.array([[0.0, 0], [10, 0], [10, 10], [0, 10]])
RING = [[0, 1], [1, 2], [2, 3], [3, 0]]


def with_coefficients(model, values):
    return ms.Posterior.from_samples(model, [ms.Sample.initial(model).replace(coefficients=own) for own in values])


def test_the_probability_is_that_of_a_wall_with_normal_position():
    model = ms.ShapeModel(CORNERS, np.array([0, 0, 2, 0, 2, 0, 0, 0])[:, None], RING)
    posterior = with_coefficients(model, stats.norm.ppf((np.arange(300) + 0.5) / 300)[:, None])
    image = ms.Image(np.zeros((30, 40)), origin=[-10.5, -10.5])
    chances, x = ms.probability_map(posterior, image, 300), np.arange(40) - 10.5
    assert_allclose(chances.array[15], (x > 0) * stats.norm.sf(x, 10, 2), atol=0.01)
    assert_array_equal(ms.label_map(posterior, image).array, chances.array > 0.5)


def test_a_label_map_has_the_shapes_volume_in_an_oblique_grid_and_none_beyond_it():
    shape = pebble().mean_shape()
    image = ms.Image(np.zeros((60, 90, 90)), pebble().center - TURN @ [45, 45, 45], [1, 1, 1.5], TURN)
    assert 1.5 * ms.label_map(shape, image).array.sum() == pytest.approx(ms.Volume()(shape), rel=0.005)
    assert not ms.label_map(shape.with_points(shape.points + 1000), image).array.any()
    with pytest.raises(ValueError, match="closed"):
        ms.label_map(ms.Mesh(shape.points, shape.cells[1:]), image)


def test_slices_draw_the_surface_where_the_image_has_it(rng):
    model, at = pebble(), pebble().center + 3
    posterior = with_coefficients(model, rng.standard_normal((40, model.rank)))
    shape = posterior.mean_shape()
    mask = ms.label_map(shape, picture(shape))
    flipped = ms.Image(mask.array.T, mask.origin, mask.spacing[::-1], np.eye(3)[::-1])
    given = Figure().subplots(1, 3)
    assert ms.plots.plot_slices(posterior, flipped, given, at=at) == list(given)
    for ax, across in zip(given, (2, 1, 0), strict=True):
        outline, outer, _ = (np.concatenate(lines.get_segments()) for lines in ax.collections)
        assert distances(np.insert(outline, across, at[across], axis=1), shape).max() < 1e-9
        assert (np.ptp(outer, axis=0) > np.ptp(outline, axis=0) + 2).all()
        values, (left, right, low, high) = ax.images[0].get_array(), ax.images[0].get_extent()
        bright = (np.argwhere(values > 0.5)[:, ::-1] + 0.5) / values.shape[::-1] * [right - left, high - low] + [
            left,
            low,
        ]
        assert_allclose([bright.min(axis=0), bright.max(axis=0)], [outline.min(axis=0), outline.max(axis=0)], atol=2)
