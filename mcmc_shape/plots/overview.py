"""A fit in one figure."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mcmc_shape.geometry.mesh import Mesh
from mcmc_shape.plots import canvas, style
from mcmc_shape.plots.curves import plot_measurement
from mcmc_shape.plots.painting import VIEWS, paint
from mcmc_shape.plots.scenes import Scenes, as_shape
from mcmc_shape.posterior.measurements import Measures
from mcmc_shape.posterior.measuring import true_value
from mcmc_shape.posterior.posterior import Posterior


def plot_overview(
    posterior: Posterior, measures: Measures = (), *, truth: Mesh | ArrayLike | None = None, figure: Any = None
) -> Any:
    """The mean with its uncertainty, possible subjects, and any `measures`, side by side. Returns the figure.

    The `truth` is marked on the measurements too, if it has the model's points.
    """
    scenes = Scenes(posterior, truth)
    functions = list(measures.values() if isinstance(measures, Mapping) else measures)
    wholes = posterior.measure_all(measures if isinstance(measures, Mapping) else functions)
    measured = [number for whole in wholes for number in whole.components()]
    figure, widths = (
        canvas.figure_or_new(figure, 4.8, 10.6 if measured else 7.8),
        [1.22, 1.15] + [0.95] * bool(measured),
    )
    layout = figure.add_gridspec(max(len(measured), 1), len(widths), width_ratios=widths, wspace=0.06)
    spread, draws = scenes.uncertainty(truth=False), scenes.draws(20)
    draws = replace(draws, layers=[layer for layer in draws.layers if layer.look != "marks"])
    panels = [("Mean shape and its uncertainty", spread, VIEWS[:2]), ("Possible subjects", draws, VIEWS)]
    handles: dict[str, Any] = {}
    for column, (heading, scene, views) in enumerate(panels):
        ax = paint(replace(scene, caution=""), figure.add_subplot(layout[:, column]), views)
        ax.set_title(heading, size="medium", color=style.INK)
        if key := ax.get_legend():
            handles |= {handle.get_label(): handle for handle in key.legend_handles}
            key.remove()
    canvas.legend_below(figure, list(handles.values()))
    known = None if truth is None else as_shape(truth, posterior.model, "The truth")
    truths = [None] * len(measured)
    if known is not None and known.n_points == posterior.model.n_points:
        truths = [value for function in functions for value in np.ravel(true_value(posterior, function, known))]
    for row, (found, true) in enumerate(zip(measured, truths, strict=True)):
        ax = plot_measurement(found, truth=true, ax=figure.add_subplot(layout[row, 2]))
        ax.set(title="", box_aspect=1.0 if len(measured) == 1 else None)
        canvas.legend(ax, loc="upper center", bbox_to_anchor=(0.5, 0), borderaxespad=4)
    canvas.warn(figure, style.caution(posterior))
    return figure
