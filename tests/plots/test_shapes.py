import numpy as np
import pytest
import pyvista
from hypothesis import given
from hypothesis import strategies as st
from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.text import Text
from scipy import stats

import mcmc_shape as ms
from mcmc_shape.plots.scene import credible_regions, for_display, principal_frame
from mcmc_shape.plots.scenes import Scenes
from tests.support.fits import NAMES, small_fit, unconverged_fit
from tests.support.problems import blob

OF_POSTERIOR = ["plot_uncertainty", "plot_draws", "plot_landmarks"]


def sphere(radius=1.0, resolution=30):
    made = pyvista.Sphere(radius=radius, theta_resolution=resolution, phi_resolution=resolution)
    return ms.Mesh(made.points, made.regular_faces)


def texts(drawn):
    drawn.figure.draw_without_rendering()
    return "\n".join(text.get_text() for text in drawn.figure.findobj(Text))


@pytest.mark.parametrize("name", [*OF_POSTERIOR, "plot_overview"])
@pytest.mark.parametrize("options", [{}, {"dim": 2}, {"cells": False}], ids=str)
def test_every_kind_of_model_is_drawn_with_its_unit_and_names_as_typed(name, options):
    shown = texts(getattr(ms.plots, name)(small_fit(**options)))
    assert all(word in shown for word in ["mm", *NAMES])
    assert "do not rely" not in shown


@pytest.mark.parametrize("name", OF_POSTERIOR)
def test_a_picture_of_an_unconverged_fit_says_so(name):
    plot = getattr(ms.plots, name)
    assert "Not converged" in texts(plot(unconverged_fit()))
    assert "Not converged" in plot(unconverged_fit(), interactive=True).layout.annotations[-1].text


@pytest.mark.parametrize("options", [{}, {"dim": 2}, {"cells": False}], ids=str)
def test_an_interactive_figure_holds_the_mean_and_its_spread(options):
    posterior = small_fit(**options)
    trace, spread = ms.plots.plot_uncertainty(posterior, interactive=True).data[0], posterior.uncertainty()
    values = trace.intensity if trace.type == "mesh3d" else trace.marker.color
    rows = np.abs(trace.x[np.isfinite(trace.x), None] - spread.points[:, 0]).argmin(axis=1)
    np.testing.assert_allclose(values[np.isfinite(values)], spread.point_data["std"][rows], rtol=1e-5)
    assert len(ms.plots.plot_draws(posterior, 5, interactive=True).frames) == 5


def test_the_near_side_hides_the_far_one():
    ball = sphere()
    ball = ball.with_points(ball.points * [2, 3, 1])
    near = ball.points @ principal_frame(ball.points)[2] > 0
    for view, value in [(0, 1.0), (180, 0.0)]:
        ax = ms.plots.plot_shape(ball, near, views=[view])
        ax.figure.canvas.draw()
        x, y = ax.transData.transform((ax.dataLim.x0 + 2, 0)).astype(int)
        seen, expected = np.asarray(ax.figure.canvas.buffer_rgba())[-y, x, :3], colormaps["viridis"](value)[:3]
        np.testing.assert_allclose(seen / 255, expected, atol=0.08)


@given(st.sampled_from([2, 3]), st.floats(0.05, 0.99), st.integers(0, 1000))
def test_a_credible_region_lies_at_its_mahalanobis_distance(dim, level, seed):
    rng = np.random.default_rng(seed)
    means, roots = rng.standard_normal((2, dim)), rng.standard_normal((2, dim, dim))
    covariances = roots @ roots.mT + 0.01 * np.eye(dim)
    offsets = credible_regions(means, covariances, level).points.reshape(2, -1, dim) - means[:, None]
    np.testing.assert_allclose(np.vecdot(offsets, offsets @ np.linalg.inv(covariances)), stats.chi2(dim).ppf(level))


@pytest.mark.parametrize("growth", [1.1, 0.9])
def test_residuals_are_positive_outside(growth):
    ball = sphere(10)
    model = ms.ShapeModel(ball.points, np.ones((ball.n_points, 3, 1)), ball.cells)
    posterior = ms.Posterior.from_samples(model, [ms.Sample.initial(model)] * 2)
    scene = Scenes(posterior).residuals(ball.points * growth)
    np.testing.assert_allclose(scene.layers[0].values, 10 * (growth - 1), atol=0.02)
    ax = Figure().add_subplot()
    assert ms.plots.plot_residuals(posterior, ball.points * growth, ax=ax) is ax
    with pytest.raises(ValueError, match="target"):
        ms.plots.plot_residuals(posterior)


def test_a_fine_mesh_is_coarsened_without_losing_its_form():
    fine = sphere(resolution=200)
    coarse, ids = for_display(fine, 3000)
    assert 1500 < coarse.n_points < 3300
    np.testing.assert_array_equal(coarse.points, fine[ids])
    assert ms.Area()(coarse) == pytest.approx(4 * np.pi, rel=0.05)


def test_a_solid_is_shown_by_its_boundary():
    corners = np.vstack([np.zeros(3), np.eye(3), np.full(3, 0.2)])
    shown, ids = for_display(ms.Mesh(corners, [[4, 1, 2, 3], [0, 4, 2, 3], [0, 1, 4, 3], [0, 1, 2, 4]]))
    assert (ids.tolist(), ms.Volume()(shown)) == ([0, 1, 2, 3], pytest.approx(1 / 6))


@pytest.mark.parametrize("dim", [2, 3])
def test_the_modes_are_the_principal_ones_though_the_basis_is_skewed(dim):
    model = blob(dim)
    variances = ms.principal_variances(model)
    assert f"Mode 2: {variances[1] / variances.sum():.0%} of variance" in texts(ms.plots.plot_modes(model))
    if dim == 3:
        moved = ms.plots.plot_modes(model, std=2, interactive=True).frames[0].data[0]
        squares = ((np.column_stack([moved.x, moved.y, moved.z]) - model.mean) ** 2).sum()
        assert squares == pytest.approx(4 * variances[0], rel=1e-4)


def test_the_latent_space_shows_the_inducing_points_and_the_draws():
    outlines = [joint.outline for joint in ms.datasets.joints(12)]
    model = ms.build_latent_model(outlines, outlines[0].cells, latent_dim=2)
    posterior = ms.Posterior.from_samples(model, [ms.Sample.initial(model)] * 3)
    *_, training, drawn = ms.plots.plot_latent_space(posterior, (1, 0)).collections
    np.testing.assert_allclose(training.get_offsets(), model.process.inputs[:, ::-1])
    np.testing.assert_allclose(drawn.get_offsets(), [model.process.center[::-1]] * 3)
    with pytest.raises(ValueError, match="latent model"):
        ms.plots.plot_latent_space(blob())
