"""Each landmark's credible region, close up."""

import math
from typing import Any

import numpy as np
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from mcmc_shape.geometry.mesh import Mesh
from mcmc_shape.plots import canvas, style
from mcmc_shape.plots import interactive as screen
from mcmc_shape.plots.painting import paint
from mcmc_shape.plots.scene import Layer, Scene, credible_regions, layer_of
from mcmc_shape.plots.scenes import Scenes
from mcmc_shape.posterior.posterior import Posterior


def plot_landmarks(
    posterior: Posterior, *, level: float = 0.9, most: int = 9, figure: Any = None, interactive: bool = False
) -> Any:
    """Where each landmark was seen, where it may truly be, and how sure that would look if the pose were known.

    The figure that is returned shows the `most` landmarks that lie furthest from the fit, each with the regions of
    its two coordinates in the view. The interactive one has the ellipsoids of them all.
    """
    scenes = Scenes(posterior)
    if interactive:
        return screen.figure(scenes.regions(level))
    names, means, seen, free, fixed = scenes.landmark_spreads()
    gaps = np.linalg.norm(seen - means, axis=1)
    rows, plane = np.sort(np.argsort(-gaps)[: max(most, 1)]), scenes.frame[:2]
    columns = 2 if len(rows) in (2, 4) else 3
    figure = canvas.figure_or_new(figure, max(3.6, 0.9 + 1.7 * math.ceil(len(rows) / columns)))
    whole, details = figure.subfigures(1, 2, width_ratios=[1, 1.5])
    marks = Layer(Mesh(means[rows]), "", "marks", style.BLUE, labels=[names[row] for row in rows])
    paint(Scene([layer_of(scenes.mean), marks], scenes.frame, scenes.unit), whole.add_subplot(), [0], keys=False)

    axes, reach = canvas.panels(details, len(rows), columns, sharex=True, sharey=True), 0.0
    for ax, row in zip(axes, rows, strict=True):
        outer, inner = (
            credible_regions(np.zeros((1, 2)), plane @ covariance[row, None] @ plane.T, level).points
            for covariance in (free, fixed)
        )
        offset = plane @ (seen[row] - means[row])
        ax.fill(*outer.T, facecolor=(style.BLUE, 0.25), edgecolor=style.BLUE)
        if scenes.has_only_landmarks:
            ax.fill(*inner.T, fill=False, edgecolor=style.ORANGE, linestyle="--", linewidth=1.3)
        ax.plot(0, 0, "+", color=style.BLUE)
        ax.plot(*offset, "o", color=style.RED, markersize=4)
        residual = f"off by {gaps[row]:.3g} {posterior.model.unit or ''}" if np.isfinite(gaps[row]) else "partly seen"
        canvas.tidy(ax, f"{names[row][:22]}\n{residual}").set_aspect("equal")
        reach = max(reach, 1.12 * np.nanmax(np.abs([*outer, *(inner if scenes.has_only_landmarks else []), offset])))
    axes[0].set(xlim=(-reach, reach), ylim=(reach, -reach) if style.y_runs_down(posterior.model) else (-reach, reach))
    details.supxlabel(style.with_unit("Offset from the mean", scenes.unit), fontsize="small", parse_math=False)
    handles = [
        Patch(facecolor=(style.BLUE, 0.25), edgecolor=style.BLUE, label=f"{level:.0%} region"),
        Line2D([], [], color=style.ORANGE, linestyle="--", label="If the pose were known"),
        Line2D([], [], color=style.RED, marker="o", markersize=4, linestyle="", label="As seen"),
    ]
    canvas.legend_below(figure, handles if scenes.has_only_landmarks else handles[::2])
    canvas.warn(figure, style.caution(posterior))
    return figure
