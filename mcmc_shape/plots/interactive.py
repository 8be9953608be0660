"""Scenes on screen: plotly's figures as plain dictionaries, which the report uses without importing plotly."""

import html
from typing import Any

import numpy as np

from mcmc_shape.arrays import Array
from mcmc_shape.plots import style
from mcmc_shape.plots.scene import Layer, Scene

Spec = dict[str, Any]

_MOST_LABELS, _USUAL_ASPECT = 20, 1.7
_OPACITY = {"solid": 1.0, "ghost": 0.3, "faint": 0.2}
_LIGHT = {
    "lighting": {"ambient": 0.55, "diffuse": 0.55, "specular": 0.05, "roughness": 0.8, "fresnel": 0.0},
    "lightposition": {"x": 15, "y": -25, "z": -100},
}
FONT = {"family": "system-ui, sans-serif", "size": 12, "color": style.INK}


def as_text(text: str) -> str:
    """Plotly reads tags and formulas in its labels. This keeps them as typed."""
    return html.escape(text, quote=False).replace("$", "&#36;").replace("%", "&#37;")


def figure(scene: Scene) -> Any:
    """The scene as a plotly Figure, which a notebook shows and the mouse turns."""
    from plotly.graph_objects import Figure

    return Figure(describe(scene))


def describe(scene: Scene) -> Spec:
    names: set[str] = set()
    traces = []
    for layer in scene.layers:
        listed = bool(layer.name) and layer.name not in names and layer.values is None
        names.add(layer.name)
        name = as_text(layer.name)
        traces.append({**_trace(layer, scene), "name": name, "legendgroup": name, "showlegend": listed})
    layout = {
        "font": FONT,
        "height": 520,
        "template": {},
        "paper_bgcolor": "white",
        "legend": {"orientation": "h", "x": 0, "y": 1, "yanchor": "bottom", "itemsizing": "constant"},
    }
    layout |= _space(scene, traces) if scene.dim == 3 else _plane(scene)
    if scene.caution:
        corner = {"xref": "paper", "yref": "paper", "x": 0.5, "y": 1, "yanchor": "top", "showarrow": False}
        warning = {"text": f"<b>{scene.caution}</b>", "font": {"color": style.RED, "size": 14}, **corner}
        layout["annotations"] = [*layout.get("annotations", []), warning]  # type: ignore[misc]
    if not scene.states:
        return {"data": traces, "layout": layout}
    first = scene.layers[0]
    frames = [
        {"name": name, "traces": [0], "data": [{"type": traces[0]["type"], **_coordinates(first, points)}]}
        for name, points in scene.states
    ]
    return {"data": traces, "layout": layout | _player([name for name, _ in scene.states]), "frames": frames}


def _trace(layer: Layer, scene: Scene) -> Spec:
    solid, cells = scene.dim == 3, layer.shape.cells
    where = ", ".join(f"%{{{axis}:.4~g}}" for axis in "xyz"[: scene.dim])
    trace: Spec = {**_coordinates(layer, layer.shape.points), "hovertemplate": f"({where})<extra></extra>"}
    scale: Spec = {}
    if layer.values is not None and scene.scale:
        colours, ticks = scene.scale.colours, scene.ticks()
        bar = {"orientation": "h", "y": 0, "yanchor": "top", "len": 0.7, "thickness": 10, "outlinewidth": 0, "ypad": 2}
        if not solid:
            bar = {"len": 0.7, "thickness": 12, "outlinewidth": 0}
        title = {"text": as_text(scene.scale.label), "side": "bottom" if solid else "right"}
        scale = {
            "colorscale": [[index / (len(colours) - 1), colour] for index, colour in enumerate(colours)],
            "cmin": scene.scale.low,
            "cmax": scene.scale.high,
            "showscale": True,
            "colorbar": {"title": title, "tickvals": list(ticks), "ticktext": list(ticks.values()), **bar},
        }
        value = "intensity" if layer.corners == 3 else "marker.color"
        trace["hovertemplate"] = f"%{{{value}:.3~g}} at ({where})<extra></extra>"
    if layer.corners == 3 and cells is not None:
        trace |= dict(zip("ijk", cells.T.astype(np.min_scalar_type(layer.shape.n_points)), strict=True))
        trace |= {"intensity": np.float32(layer.values), **scale} if scale else {"color": layer.colour}
        return {**trace, "type": "mesh3d", "opacity": _OPACITY[layer.look], **_LIGHT}
    colour = style.INK if layer.colour == style.BONE else layer.colour
    size = {"marks": 9, "dots": 3, "faint": 4}.get(layer.look, float(np.clip(4000 / layer.shape.n_points, 3, 9)))
    trace |= {"type": "scatter3d" if solid else "scatter", "opacity": 0.5 if layer.look == "faint" else 1.0}
    trace["marker"] = {"size": size * (0.4 if solid else 1.0), "color": colour, "line": {"width": 0}}
    if scale:
        trace["marker"] |= {"color": np.float32(_along_lines(layer, np.asarray(layer.values))), **scale}
    if layer.labels:
        trace |= {"text": list(map(as_text, layer.labels)), "hovertemplate": f"%{{text}} ({where})<extra></extra>"}
    if layer.corners == 1:
        return {**trace, "mode": "markers"}
    line = {"color": colour, "width": 2 if layer.look == "solid" else 1}
    return {**trace, "mode": "lines+markers" if scale else "lines", "line": line}


def _coordinates(layer: Layer, points: Array) -> Spec:
    return dict(zip("xyz", np.ascontiguousarray(_along_lines(layer, points).T, np.float32), strict=False))


def _along_lines(layer: Layer, values: Array) -> Array:
    """Plotly joins points in order and lifts the pen at NaN."""
    if layer.corners != 2:
        return values
    ends = values[layer.shape.cells]
    return np.concatenate(np.concatenate([ends, np.full_like(ends[:, :1], np.nan, dtype=float)], axis=1))


def _labels(scene: Scene, frame: Array, pixels: float = 0.0) -> list[Spec]:
    """Names that point away from the shape's long axis, as it is first seen: `frame` is right, then up.

    With the `pixels` in a unit of length, they stand clear of the shape.
    """
    look = {"arrowhead": 0, "arrowwidth": 1, "arrowcolor": style.GREY, "bgcolor": "rgba(255,255,255,0.75)", "ax": 0}
    middle, labels = scene.layers[0].shape.points.mean(axis=0), []
    heights = (scene.layers[0].shape.points - middle) @ frame[1]
    for layer in scene.layers:
        if layer.labels and len(layer.labels) <= _MOST_LABELS:
            across, up = frame[:2] @ (layer.shape.points - middle).T
            for side, rows in [(-1, np.flatnonzero(up > 0)), (1, np.flatnonzero(up <= 0))]:
                for turn, row in enumerate(rows[np.argsort(across[rows])]):
                    # Neighbours take turns between distances, so that they do not cover each other.
                    clear = pixels * float((side * (up[row] - heights)).max())
                    named = {"text": as_text(layer.labels[row]), "ay": side * (clear + 22 + 20 * (turn % 2))}
                    labels.append({**dict(zip("xyz", layer.shape[row].tolist(), strict=False)), **named, **look})
    return labels


def _space(scene: Scene, traces: list[Spec]) -> Spec:
    """A camera that sees it all, with the long axis across the screen, and a scale bar in place of axes."""
    right, up, towards = scene.frame
    frame = np.array([up, -right, towards])
    seen = scene.all_points() @ frame.T
    low, high = seen.min(axis=0), seen.max(axis=0)
    middle, size = (low + high) / 2 @ frame, float(np.linalg.norm(high - low)) or 1.0
    length = style.round_length(size / 4)
    bar = np.array([[low[0] + along, low[1] - 0.17 * size, (low[2] + high[2]) / 2] for along in (0, length)]) @ frame
    ruler = {"mode": "lines", "line": {"color": style.INK, "width": 4}, "hoverinfo": "skip", "showlegend": False}
    traces.append({"type": "scatter3d", **_vector(bar.T), **ruler})
    caption = {"text": as_text(f"{length:g} {scene.unit}"), "showarrow": False, "yshift": -14}
    # The scene is a cube of side 1, and plotly's lens takes in 45° from top to bottom.
    across, tall, deep = (high - low) / (1.3 * size)
    needs = {"near": deep / 2, "tall": 1.25 * (tall + 0.26), "across": 1.33 * across}
    distance = needs["near"] + max(needs["tall"], needs["across"] / _USUAL_ASPECT)
    return {
        "margin": {"l": 0, "r": 0, "t": 30, "b": 70},
        "meta": {**needs, "towards": _vector(towards), "margins": 100},  # For a viewer that knows its own width.
        "scene": {
            **{
                f"{axis}axis": {"visible": False, "showspikes": False, "range": [at - 0.65 * size, at + 0.65 * size]}
                for axis, at in zip("xyz", middle.tolist(), strict=True)
            },
            "aspectmode": "cube",
            "dragmode": "orbit",
            "camera": {"eye": _vector(distance * towards), "up": _vector(frame[1])},
            "annotations": [*_labels(scene, frame, 400 / (distance * size)), {**_vector(bar.mean(axis=0)), **caption}],
        },
    }


def _plane(scene: Scene) -> Spec:
    points = scene.all_points()
    margin = 0.08 * np.ptp(points, axis=0).max()
    limits = np.column_stack([points.min(axis=0) - margin, points.max(axis=0) + margin]).tolist()
    x, y = ({"title": {"text": as_text(style.with_unit(axis, scene.unit))}, "zeroline": False} for axis in "xy")
    up = -1 if style.y_runs_down(scene.layers[0].shape) else 1
    return {
        "margin": {"l": 60, "r": 10, "t": 30, "b": 50},
        "xaxis": {**x, "range": limits[0]},
        "yaxis": {**y, "range": limits[1][::up], "scaleanchor": "x"},
        "annotations": _labels(scene, np.diag([1, up])),
    }


def _player(names: list[str]) -> Spec:
    def showing(frames: Any, milliseconds: int) -> Spec:
        timing = {"frame": {"duration": milliseconds, "redraw": True}, "transition": {"duration": 0}}
        return {"method": "animate", "args": [frames, {"mode": "immediate", **timing}]}

    buttons = [{"label": "Play", **showing(None, 300)}, {"label": "Stop", **showing([None], 0)}]
    place = {"y": 0, "yanchor": "top", "xanchor": "left"}
    steps = [{"label": as_text(name), **showing([name], 0)} for name in names]
    return {
        "margin": {"l": 0, "r": 0, "t": 30, "b": 70},
        "updatemenus": [
            {"type": "buttons", "direction": "left", "buttons": buttons, "x": 0, "pad": {"t": 12}, **place}
        ],
        "sliders": [
            {"steps": steps, "x": 0, "pad": {"l": 130, "t": 12, "r": 20}, "currentvalue": {"visible": False}, **place}
        ],
    }


def _vector(values: Array) -> Spec:
    return dict(zip("xyz", values.tolist(), strict=True))
