"""Pictures of sets of landmarks, joined by lines: those that were filled in, and a model's modes."""

from collections.abc import Iterable
from typing import Any, TypeAlias

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from mcmc_shape.arrays import Array, squared_distances
from mcmc_shape.geometry.landmarks import Landmarks
from mcmc_shape.plots import canvas, style
from mcmc_shape.plots.painting import label_places, scale_bar
from mcmc_shape.plots.scene import credible_regions, principal_frame
from mcmc_shape.posterior.posterior import Posterior
from mcmc_shape.workflows.completion import Completion

Links: TypeAlias = Iterable[Iterable[int | str]]
"""The pairs of landmarks to join, by row or by name."""

MOST_LANDMARKS = 300
_MOST_LABELS = 30


def plot_completion(
    source: Completion | Posterior,
    specimen: int | str | None = None,
    *,
    links: Links | None = None,
    level: float = 0.9,
    figure: Any = None,
) -> Any:
    """One specimen, with a label and a credible region for each landmark that was filled in. Returns the figure.

    `source` is what `complete` gave, with the `specimen`'s row or id, by default the one that lacked most. Or it is a
    fit to some of a model's named landmarks. `links` are the pairs to join by lines, by default near neighbours.
    """
    is_fit = isinstance(source, Posterior)
    marks, filled, title = _of_fit(source) if isinstance(source, Posterior) else _of_specimen(source, specimen)
    unit, names = style.length_unit(source.model) if isinstance(source, Posterior) else "", marks.names or []
    edges, planes = wireframe(marks.points, links, names), _planes(marks.points)
    seen = [marks.points @ plane.T for plane in planes]
    width, heights = np.ptp(seen[0][:, 0]), np.array([np.ptp(flat[:, 1]) for flat in seen])
    heights = np.maximum(heights, 0.3 * width)
    figure = canvas.figure_or_new(figure, np.clip(5.0 * heights.sum() / max(width, heights.max()), 2.4, 7.5) + 0.9)
    axes = figure.subplots(len(planes), squeeze=False, height_ratios=heights)[:, 0]
    for ax, plane, flat in zip(axes, planes, seen, strict=True):
        ax.add_collection(LineCollection(flat[edges], colors=style.ORANGE, alpha=0.4, linewidths=1.3))
        ax.scatter(*flat[~filled].T, s=12, color=style.INK, linewidths=0, zorder=3)
        ax.scatter(*flat[filled].T, s=14, color=style.BLUE, marker="+", linewidths=0.8, zorder=3)
        for row in np.flatnonzero(filled):
            covariance = plane @ np.asarray(marks.covariances)[row] @ plane.T
            outline = credible_regions(flat[row, None], covariance[None], level).points
            ax.fill(*outline.T, facecolor=(style.BLUE, 0.2), edgecolor=style.BLUE, linewidth=0.8)
    if 0 < filled.sum() <= _MOST_LABELS:
        label_places(axes[0], seen[0][filled], [names[row] for row in np.flatnonzero(filled)])
    box = axes[-1].dataLim
    scale_bar(axes[-1], (box.x1, box.y0 - 0.04 * width), 0.25 * width, unit)
    for ax in axes:
        ax.update_datalim(np.c_[axes[0].dataLim.intervalx, ax.dataLim.intervaly])  # The views share one scale.
        _bare(ax)
    canvas.tidy(axes[0], title)
    handles = [
        Line2D([], [], color=style.INK, marker="o", markersize=3, linestyle="", label="As given"),
        Line2D([], [], color=style.BLUE, marker="+", linestyle="", label="Filled in"),
        Patch(facecolor=(style.BLUE, 0.2), edgecolor=style.BLUE, label=f"{level:.0%} region in this view"),
    ]
    canvas.legend_below(figure, handles)
    canvas.warn(figure, style.caution(source) if is_fit else "")
    return figure


def paint_moves(ax: Any, mean: Array, moved: Array, titles: list[str], edges: Array, unit: str, label: str) -> Any:
    """A column for each of the shapes `moved`, over the mean, with an arrow at each landmark. 3D has two rows."""
    planes, top = _planes(mean), 0.0
    seen = [np.concatenate([mean[None], moved]) @ plane.T for plane in planes]
    width, heights = np.ptp(seen[0][..., 0]), np.array([np.ptp(flat[..., 1]) for flat in seen])
    gap = 0.1 * max(width, heights[0])
    tall = 7.0 * (heights + gap).sum() / (len(moved) * (width + gap))
    ax = canvas.axes_or_new(ax, canvas.PAGE_WIDTH, np.clip(tall, 1.2, 4.5) + 0.9)
    for flat, height in zip(seen, heights, strict=True):
        flat = flat - [flat[..., 0].min(), flat[..., 1].max() - top]
        for column, after in enumerate(flat[1:]):
            before, after = (own + np.array([column * (width + gap), 0]) for own in (flat[0], after))
            ax.add_collection(LineCollection(before[edges], colors=style.GREY, linewidths=0.5))
            ax.add_collection(LineCollection(after[edges], colors=style.BLUE, linewidths=0.9))
            ax.scatter(*before.T, s=4, color=style.GREY, linewidths=0)
            to_scale = {"angles": "xy", "scale_units": "xy", "scale": 1, "units": "inches", "width": 0.01}
            ax.quiver(*before.T, *(after - before).T, color=style.RED, zorder=3, **to_scale)
            ax.update_datalim(after)
        top -= height + gap
    for column, title in enumerate(titles):
        place = column * (width + gap) + width / 2, 1
        ax.annotate(title, place, xycoords=("data", "axes fraction"), ha="center", va="bottom", size="small")
    scale_bar(ax, (ax.dataLim.x1, top), 0.4 * width, unit)
    looks = [(style.GREY, "Mean"), (style.BLUE, label)]
    handles = [Line2D([], [], color=colour, label=text) for colour, text in looks]
    canvas.legend(ax, handles=handles, loc="upper center", bbox_to_anchor=(0.5, 0), ncols=2)
    return _bare(ax)


def wireframe(points: Array, links: Links | None, names: list[str] | None = None) -> Array:
    """The rows (k, 2) of the `links`. By default, two landmarks are joined if no other is nearer to both."""
    if links is None:
        squares = squared_distances(points, points)
        between = np.array([np.maximum(row, squares).min(axis=1) for row in squares])
        return np.argwhere(np.triu(squares <= between * (1 + 1e-9), 1))
    marks = Landmarks(points, names or None)
    pairs = [
        [marks.index(key) if isinstance(key, str) else key for key in np.asarray(own, object).flat] for own in links
    ]
    if any(len(pair) != 2 or not set(pair) <= set(range(len(points))) for pair in pairs):
        raise ValueError(f"links must be pairs of names, or of rows from 0 to {len(points) - 1}.")
    return np.array(pairs, dtype=int).reshape(-1, 2)


def _planes(points: Array) -> list[Array]:
    """The axes across and up of each view. In 3D the longest direction lies across, seen from two sides."""
    if points.shape[1] == 2:
        return [np.eye(2)]
    middle, longest, shortest = principal_frame(points)
    return [np.array([longest, middle]), np.array([longest, shortest])]


def _bare(ax: Any) -> Any:
    ax.set_aspect("equal")
    ax.margins(0.02)
    ax.autoscale_view()
    ax.set_axis_off()
    return ax


def _of_specimen(completion: Completion, specimen: int | str | None) -> tuple[Landmarks, Array, str]:
    if not isinstance(completion, Completion):
        raise ValueError(f"This needs what complete or fit returns, but got {type(completion).__name__}.")
    index = int(completion.missing.sum(axis=1).argmax()) if specimen is None else completion.index(specimen)
    names = completion.names or [str(row + 1) for row in range(completion.missing.shape[1])]
    marks = Landmarks(completion.points[index], names, completion.covariances[index])
    return marks, completion.missing[index], completion.ids[index] or f"Specimen {index}"


def _of_fit(posterior: Posterior) -> tuple[Landmarks, Array, str]:
    pairs = [term.pairs for term in posterior.landmarks]
    known = next((own.on_model for own in pairs if own.on_model is not None), None)
    if known is not None:
        known = known.select(np.flatnonzero(known.placed))
    elif pairs and posterior.model.n_points <= MOST_LANDMARKS:
        known = Landmarks(posterior.model.mean, map(str, range(posterior.model.n_points)))
    else:
        raise ValueError("This needs a fit to landmarks, with a model of landmarks or one that has named ones.")
    places = posterior.locate(known)
    given = np.concatenate([own.anchors.nearest for own in pairs])
    marks = Landmarks(posterior.point_mean(places), known.names, posterior.point_covariance(places))
    return marks, ~np.isin(places.nearest, given), ""
