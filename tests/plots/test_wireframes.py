import numpy as np
import pytest
from matplotlib.quiver import Quiver
from scipy.stats import chi2

import mcmc_shape as ms
from mcmc_shape.plots.wireframes import wireframe
from tests.support.specimens import NAMES, two_sided


def test_filled_landmarks_get_their_names_and_regions():
    shapes = two_sided(12, dim=2)
    shapes[4, [1, 15]] = np.nan
    found = ms.complete([ms.Landmarks(shape, NAMES) for shape in shapes])
    (ax,) = ms.plots.plot_completion(found, links=[("L0", "front")], level=0.8).axes
    assert {"L1", "back"} == {text.get_text() for text in ax.texts} & set(NAMES)
    offsets = ax.patches[0].get_xy() - found.points[4, 1]
    squares = np.einsum("ki,ij,kj->k", offsets, np.linalg.inv(found.covariances[4, 1]), offsets)
    np.testing.assert_allclose(squares, chi2(2).ppf(0.8))
    assert not ax.yaxis_inverted()
    with pytest.raises(ValueError, match="0 of the 12"):
        ms.plots.plot_completion(found, "other")


def test_a_fit_shows_the_landmarks_that_it_was_not_given():
    shapes = two_sided(12)
    model = ms.build_model(shapes[1:])
    term = ms.CorrespondenceEvaluator(model, ms.Landmarks(model.mean, NAMES), ms.Landmarks(shapes[0, 2:], NAMES[2:]))
    top, below = ms.plots.plot_completion(ms.fit(model, term, draws=50, seed=0)).axes
    assert {"L0", "L1"} == {text.get_text() for text in top.texts} & set(NAMES)
    assert len(below.patches) == 2


def test_modes_of_landmarks_are_arrows_with_y_up():
    model = ms.build_model(two_sided(12, dim=2))
    ax = ms.plots.plot_modes(model, 1, std=2)
    (arrows,) = (own for own in ax.collections if isinstance(own, Quiver))
    np.testing.assert_allclose(np.abs(np.c_[arrows.U, arrows.V]), 2 * np.abs(model.basis[..., 0]))
    assert np.ptp(arrows.Y - model.mean[:, 1]) < 1e-9
    assert not ms.plots.plot_shape(model).yaxis_inverted()
    assert ms.plots.plot_shape(ms.Mesh(model.mean, [[0, 1], [1, 2]])).yaxis_inverted()


def test_the_default_wireframe_of_a_ring_is_the_ring():
    turns = np.linspace(0, 2 * np.pi, 9, endpoint=False)
    edges = wireframe(np.c_[np.cos(turns), np.sin(turns)], None)
    assert {*map(tuple, edges)} == {(0, 8), *((row, row + 1) for row in range(8))}
    with pytest.raises(ValueError, match="rows from 0 to 8"):
        wireframe(np.zeros((9, 2)), [(1, 9)])
