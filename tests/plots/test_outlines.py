import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

import mcmc_shape as ms
from tests.support.joints import circle, latent, true_edges, unseen


def test_the_band_is_as_wide_as_the_posterior_says():
    model, joint = latent(), unseen()[0]
    posterior = ms.fit(model, ms.EdgeEvaluator(model, true_edges(joint)), draws=250, progress=False, seed=0)
    ax = Figure().add_subplot()
    assert ms.plot_outline(posterior, joint.image, truth=joint.outline, start=joint.start, draws=3, ax=ax) is ax
    assert [text.get_text() for text in ax.get_legend().texts] == ["90% band", "Start", "Truth", "Posterior mean"]
    band = ax.collections[0].get_paths()[0].vertices
    widths, stds = np.linalg.norm(band[:33] - band[65:32:-1], axis=1), posterior.uncertainty().point_data["std_normal"]
    assert widths.mean() == pytest.approx(3.29 * stds[:32].mean(), rel=0.1)
    assert ax.yaxis_inverted()


def test_the_image_lies_where_its_coordinates_say():
    array = np.zeros((30, 50))
    array[4:9, 36:41] = 1
    image = ms.Image(array, origin=(100, 20), spacing=(0.5, 2), direction=[[0, -1], [1, 0]])
    spot = image.to_world([38, 6])
    ax = ms.plot_outline(circle(spot, 6), image, zoom=False)
    canvas = FigureCanvasAgg(ax.figure)
    canvas.draw()
    pixels = np.asarray(canvas.buffer_rgba())[::-1, :, 0]
    (x, y), (other_x, other_y) = ax.transData.transform([spot, image.to_world([10, 20])]).astype(int)
    assert (pixels[y, x], pixels[other_y, other_x]) == (255, 0)


def test_an_adaptation_is_drawn_and_a_3d_shape_refused():
    fit = ms.adapt(latent(), true_edges(unseen()[0]))
    np.testing.assert_array_equal(ms.plot_outline(fit).collections[0].get_segments()[0][:-1], fit.points[:32])
    with pytest.raises(ValueError, match="draws a 2D"):
        ms.plot_outline(ms.Mesh(np.eye(3)))
