"""Scenes on paper: lit orthographic views, side by side in ordinary matplotlib axes."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.cm import ScalarMappable
from matplotlib.collections import LineCollection, TriMesh
from matplotlib.colors import LinearSegmentedColormap, Normalize, to_rgba
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.tri import Triangulation
from scipy.optimize import isotonic_regression

from mcmc_shape.arrays import Array
from mcmc_shape.geometry.mesh import Mesh
from mcmc_shape.plots import canvas, style
from mcmc_shape.plots.scene import ColourScale, Layer, Scene

VIEWS = (0.0, 90.0, 180.0)
_LIGHT = np.array([-0.35, 0.45, 0.82])
_MOST_LABELS, _MOST_LETTERS, _INCHES_PER_LETTER = 20, 28, 0.068
_LINES = {"solid": (1.8, 1.0), "ghost": (0.9, 1.0), "faint": (0.5, 0.4)}


def paint(scene: Scene, ax: Any = None, views: Sequence[float] = VIEWS, *, keys: bool = True) -> Any:
    """Draw a scene from each of `views`, in degrees about the upright axis. `keys` are the legend and colour bar."""
    if not len(views):
        raise ValueError("views needs at least one angle, in degrees.")
    points = scene.all_points()
    frames = [_turned(scene.frame, angle) for angle in views] if scene.dim == 3 else [scene.frame]
    lows, highs = (np.array([pick(points @ frame.T, axis=0)[:2] for frame in frames]) for pick in (np.min, np.max))
    size = float((highs - lows).max()) or 1.0
    ends = np.cumsum(highs[:, 0] - lows[:, 0] + 0.08 * size)
    labelled = [layer for layer in scene.layers if layer.labels and len(layer.labels) <= _MOST_LABELS]
    labels = [text for layer in labelled for text in layer.labels or []]
    label_inches = _inches(labels)
    if ax is None:
        shape = np.clip(ends[-1] / max(highs[0, 1] - lows[0, 1], 0.1 * size), 0.3, 4.0)
        height = min(4.2, 5.6 / shape)
        width = height * shape + label_inches + 1.0 * bool(scene.scale) + (0.2 if scene.dim == 3 else 0.8)
        ax = canvas.axes_or_new(None, max(width, 4.0), height + 0.8 + 0.3 * bool(scene.caution))

    colours = None if scene.scale is None else colour_map(scene.scale)
    shifts = np.zeros((len(frames), scene.dim))
    if scene.dim == 3:
        shifts[:, 0] = ends - highs[:, 0] - 0.08 * size
    for frame, shift in zip(frames, shifts, strict=True):
        paint_view(ax, scene.layers, frame, shift, colours)
    if scene.dim == 3:
        ax.set_axis_off()
        if scene.layers[0].corners < 3:  # Without surfaces, nothing else shows where one view ends.
            ax.vlines(ends[:-1] - 0.04 * size, lows[0, 1], highs[0, 1], color=style.GREY, linewidth=0.4)
        scale_bar(ax, (ends[-1] - 0.08 * size, lows[0, 1] - 0.05 * size), 0.25 * size, scene.unit)
    else:
        canvas.tidy(ax, x=style.with_unit("x", scene.unit), y=style.with_unit("y", scene.unit))
        ax.yaxis.set_inverted(style.y_runs_down(scene.layers[0].shape))
    if labelled:
        places = np.concatenate([layer.shape.points for layer in labelled]) @ frames[0].T + shifts[0]
        label_places(ax, places[:, :2], labels)
    ax.set_aspect("equal")
    ax.margins(0.02)
    ax.autoscale_view()
    if keys:
        _add_keys(ax, scene, colours)
    canvas.warn(ax, scene.caution)
    return ax


def paint_view(ax: Any, layers: Sequence[Layer], frame: Array, shift: Array, colours: Any = None) -> None:
    """One view of some layers. Solid surfaces and dots are sorted together by depth, so that they hide each other."""
    triangles: list[Any] = []
    size = max(float(np.ptp(layer.shape.points, axis=0).max()) for layer in layers)
    for layer in layers:
        shape = layer.shape.with_points(layer.shape.points @ frame.T + shift)
        flat, cells = shape.points[:, :2], layer.shape.cells
        tint = np.tile(to_rgba(layer.colour), (len(flat), 1)) if layer.values is None else colours.to_rgba(layer.values)
        if layer.corners == 3 and layer.look == "solid":
            triangles.append((shape.points, cells, _lit(shape, tint)))
        elif layer.look == "dots" and shape.dim == 3:
            triangles.append(_specks(shape.points, 0.0024 * size, tint))
        elif layer.corners > 1:
            width, alpha = _LINES[layer.look]
            lines = flat[cells] if layer.corners == 2 else _silhouette(shape)
            colour = _line_colour(layer) if layer.values is None else tint[cells].mean(axis=1)
            ax.add_collection(LineCollection(lines, colors=colour, linewidths=width, alpha=alpha, capstyle="round"))
        elif layer.look == "marks" and layers[0].corners == 1:  # Rings, which leave the points' colours in sight.
            ax.scatter(*flat.T, s=90, facecolors="none", edgecolors=layer.colour, linewidths=1.0, zorder=4)
        else:
            _scatter(ax, layer, shape.points, tint, _hidden(shape.points, triangles[:1], 0.025 * size))
    if triangles:
        starts = np.cumsum([0, *(len(points) for points, _, _ in triangles)])
        points, tint = (np.concatenate([part[column] for part in triangles]) for column in (0, 2))
        cells = np.concatenate([part[1] + start for part, start in zip(triangles, starts, strict=False)])
        cells = cells[np.argsort(points[cells, 2].sum(axis=1))]
        ax.add_collection(TriMesh(Triangulation(*points.T[:2], cells), facecolors=tint, rasterized=True), autolim=False)
        ax.update_datalim(points[:, :2])


def colour_map(scale: ColourScale) -> Any:
    colours = LinearSegmentedColormap.from_list("signed", style.DIVERGING) if scale.diverging else "viridis"
    return ScalarMappable(Normalize(scale.low, scale.high), colours)


def colour_bar(ax: Any, scale: ColourScale, colours: Any, *, clipped: bool = False) -> None:
    ends = ("both" if scale.diverging else "max") if clipped else "neither"
    bar = ax.figure.colorbar(colours, ax=ax, shrink=0.7, aspect=22, pad=0.03, extend=ends)
    canvas.tidy(bar.ax, y=scale.label)
    bar.outline.set_visible(False)


def scale_bar(ax: Any, right_end: tuple[float, float], most: float, unit: str) -> None:
    length, (x, y) = style.round_length(most), right_end
    ax.plot([x - length, x], [y, y], color=style.INK, linewidth=1.5, solid_capstyle="butt")
    beside = {"xytext": (-4, 0), "textcoords": "offset points", "ha": "right", "va": "center"}
    ax.annotate(f"{length:g} {unit}", (x - length, y), fontsize="small", parse_math=False, **beside)


def _turned(frame: Array, degrees: float) -> Array:
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    return np.array([[cos, 0, -sin], [0, 1, 0], [sin, 0, cos]]) @ frame


def _lit(shape: Mesh, tint: Array) -> Array:
    """Light that is strong enough to show the form, and weak enough to leave the colours readable."""
    normals: Any = shape.normals()
    tint[:, :3] *= (0.45 + 0.3 * np.abs(normals @ _LIGHT) + 0.28 * np.abs(normals[:, 2])).clip(0, 1)[:, None]
    return tint


def _specks(points: Array, radius: float, tint: Array) -> tuple[Array, Array, Array]:
    """A small triangle at each point, lifted so that one on a surface is not half buried in it."""
    corners = radius * np.array([[0, 1, 4], [-0.87, -0.5, 4], [0.87, -0.5, 4]])
    return np.concatenate(points[:, None] + corners), np.arange(3 * len(points)).reshape(-1, 3), tint.repeat(3, axis=0)


def _silhouette(shape: Mesh) -> Array:
    """Segments (m, 2, 2) along which the interpolated normal is square to the line of sight."""
    normals: Any = shape.normals()
    cells: Any = shape.cells
    facing, edges = normals[:, 2], np.stack([cells, np.roll(cells, -1, axis=1)], axis=2)
    first, second = edges[np.diff(facing[edges] > 0, axis=2)[..., 0]].T  # Two edges of each triangle, or none.
    share = (facing[first] / (facing[first] - facing[second]))[:, None]
    return (shape[first] + share * (shape[second] - shape[first]))[:, :2].reshape(-1, 2, 2)


def _line_colour(layer: Layer) -> str:
    return style.INK if layer.colour == style.BONE else layer.colour


def _hidden(points: Array, surfaces: list[tuple[Array, Array, Array]], depth: float) -> Array:
    """Whether each of a few points lies behind a surface, by more than `depth`."""
    hidden = np.zeros(len(points), dtype=bool)
    for vertices, cells, _ in surfaces if len(points) <= 100 else []:
        for row, point in enumerate(points):
            x, y, z = (vertices - point)[cells].T
            turns = x * np.roll(y, 1, axis=0) - y * np.roll(x, 1, axis=0)
            hidden[row] |= (((turns > 0).all(axis=0) | (turns < 0).all(axis=0)) & (z.mean(axis=0) > depth)).any()
    return hidden


def _scatter(ax: Any, layer: Layer, points: Array, tint: Array, hidden: Array) -> None:
    order = np.argsort(points[:, -1])
    area = {"marks": 26.0, "dots": 2.0, "faint": 5.0, "ghost": 12.0}.get(layer.look, 45.0)
    area = min(area, max(2.0, 6000 / len(points)))
    ax.scatter(
        *points[order, :2].T,
        s=area,
        c=_line_colour(layer) if layer.values is None else tint[order],
        alpha=np.where(hidden[order] | (layer.look == "faint"), 0.35, 1.0),
        edgecolors="white" if layer.values is None else style.GREY,
        linewidths=0.6 * (layer.look == "marks" and area > 10) if layer.values is None else 0.15,
        zorder=4 if layer.look == "marks" else 3,
    )


def _inches(labels: list[str]) -> float:
    return _INCHES_PER_LETTER * min(max(map(len, labels), default=0), _MOST_LETTERS)


def label_places(ax: Any, places: Array, labels: list[str]) -> None:
    """Names in a column beside the first view, moved apart as far as they need, each with a line to its place."""
    box, order, inches = ax.dataLim, np.argsort(places[:, 1]), _inches(labels)
    labels = [text if len(text) <= _MOST_LETTERS else text[: _MOST_LETTERS - 1] + "…" for text in labels]
    gaps = min(0.055, 1 / len(places)) * box.height * np.arange(len(places))
    heights = isotonic_regression(places[order, 1] - gaps).x.clip(box.y0, box.y1 - gaps[-1]) + gaps
    x, (across, tall) = box.x0 - 0.04 * box.height, 1.1 * ax.bbox.size / ax.figure.dpi
    ax.update_datalim([(x - inches * max(box.height / tall, box.width / max(across - inches, 1.0)), box.y0)])
    line = {"arrowstyle": "-", "color": style.GREY, "linewidth": 0.5, "relpos": (1, 0.5), "shrinkB": 3}
    for row, height in zip(order, heights, strict=True):
        ax.annotate(
            labels[row],
            places[row],
            (x, height),
            ha="right",
            va="center",
            size="small",
            arrowprops=line,
            parse_math=False,
        )


def _add_keys(ax: Any, scene: Scene, colours: Any) -> None:
    handles = {}
    for layer in scene.layers:
        if layer.values is not None and scene.scale:
            colour_bar(ax, scene.scale, colours, clipped=bool(np.abs(layer.values).max() > abs(scene.scale.high)))
        elif layer.name and layer.corners == 3 and layer.look == "solid":
            handles[layer.name] = Patch(facecolor=layer.colour, edgecolor=style.GREY, linewidth=0.5, label=layer.name)
        elif layer.name:
            dots = {"linestyle": "", "marker": "o", "markersize": 2 if layer.look == "dots" else 4}
            look = dots if layer.corners == 1 else {"linewidth": 1.2}
            handles[layer.name] = Line2D([], [], color=_line_colour(layer), label=layer.name, **look)
    if handles:
        below = {"loc": "upper center", "bbox_to_anchor": (0.5, 0.0), "borderaxespad": 0.4 if scene.dim == 3 else 4}
        canvas.legend(ax, handles=list(handles.values()), ncols=3, columnspacing=1.2, handlelength=1.4, **below)
