"""Scenes as SVG, for print and for readers without scripts. Loading matplotlib would take longer than a fit."""

import html
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from mcmc_shape.arrays import Array
from mcmc_shape.geometry.mesh import area_vectors, unit_vectors
from mcmc_shape.plots import style
from mcmc_shape.plots.scene import ColourScale, Layer, Scene, for_display

_WIDTH, _MOST_HEIGHT, _MARGIN, _LETTER = 2000, 800, 60, 30
_MOST_POINTS, _MOST_LABELS = 3000, 20


def still(scene: Scene) -> str:
    """A solid is seen from the front and from the side, with its long axis across the page."""
    frames = [np.diag([1, 1 if style.y_runs_down(scene.layers[0].shape) else -1])]
    if scene.dim == 3:
        right, up, towards = scene.frame
        frames = [np.array([up, right, towards]), np.array([up, -towards, right])]
    points = scene.all_points()
    lows, highs = (np.array([pick(points @ frame[:2].T, axis=0) for frame in frames]) for pick in (np.min, np.max))
    sizes = np.maximum(highs - lows, 1e-9)
    beside = 2 * sizes[:, 0].sum() < 3 * sizes[:, 1].sum()  # Round shapes fit better side by side.
    room = (_WIDTH - _MARGIN) / (len(frames) if beside else 1) - _MARGIN
    zoom = min(room / sizes[:, 0].max(), (_MOST_HEIGHT if beside else _MOST_HEIGHT / len(frames)) / sizes[:, 1].max())
    parts, top = [_text(_WIDTH / 2, _LETTER, scene.caution, colour=style.RED)], _MARGIN + _LETTER * bool(scene.caution)
    for number, (frame, low, size) in enumerate(zip(frames, lows, zoom * sizes, strict=True)):
        middle = _MARGIN + room / 2 + number * (room + _MARGIN) * beside
        shift = np.array([middle - size[0] / 2, top, 0])[: scene.dim] - np.append(zoom * low, 0)[: scene.dim]
        for layer in scene.layers:
            if layer.look != "dots" or layer.values is not None:  # Nothing would hide a scan's far side.
                parts += _drawn(replace(layer, labels=None) if number else layer, zoom * frame, shift, scene.scale)
        if not beside or number == len(frames) - 1:
            top += zoom * sizes[:, 1].max() + _MARGIN if beside else size[1] + _MARGIN
    length = style.round_length(_WIDTH / 5 / zoom)
    parts.append(f'<path d="M{_MARGIN} {top + 10:.0f}h{zoom * length:.0f}" stroke="{style.INK}" stroke-width="4"/>')
    parts.append(_text(_MARGIN + zoom * length / 2, top + 55, f"{length:g} {scene.unit}"))
    parts += _colour_bar(scene, top)
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {_WIDTH} {top + 115:.0f}" font-size="{_LETTER}" '
        f'font-family="sans-serif" text-anchor="middle" stroke-linejoin="round">{"".join(parts)}</svg>'
    )


def _drawn(layer: Layer, matrix: Array, shift: Array, scale: ColourScale | None) -> Iterator[str]:
    shape, ids = for_display(layer.shape, _MOST_POINTS)
    points = shape.points @ matrix.T + shift
    tints = np.tile(_rgb(layer.colour), (len(ids), 1))
    if layer.values is not None and scale:
        stops = np.array([_rgb(colour) for colour in scale.colours])
        at = np.linspace(scale.low, scale.high, len(stops))
        tints = np.column_stack([np.interp(layer.values[ids], at, channel) for channel in stops.T])
    places = np.array([f"{x},{y}" for x, y in np.rint(points[:, :2]).astype(int).tolist()])
    if layer.corners == 1 or shape.cells is None:
        radius = 9 if len(ids) <= 100 else 4
        for row in np.argsort(points[:, -1]):
            x, y = points[row, :2]
            yield f'<circle cx="{x:.0f}" cy="{y:.0f}" r="{radius}" fill="{_hex(tints[row])}"/>'
        if layer.labels and len(layer.labels) <= _MOST_LABELS:
            for (x, y), label in zip(points[:, :2], layer.labels, strict=True):
                reach = 0.3 * _LETTER * len(label[:28])
                yield _text(np.clip(x, reach, _WIDTH - reach), y - 18, label[:28])
        return
    cells, colours = shape.cells, tints[shape.cells].mean(axis=1)
    if layer.corners == 2:
        for ends, colour in zip(places[cells], colours, strict=True):
            yield f'<path d="M{" ".join(ends)}" stroke="{_hex(colour)}" stroke-width="5"/>'
        return
    facing = unit_vectors(area_vectors(points, cells))[:, 2]
    if layer.look != "solid":
        # Triangles that all turn the same way fill their union once.
        same_way = np.where(facing[:, None] < 0, cells[:, ::-1], cells)
        outline = "".join(f"M{' '.join(corners)}z" for corners in places[same_way].tolist())
        yield f'<path d="{outline}" fill="{layer.colour}" opacity="{0.5 if layer.look == "ghost" else 0.25}"/>'
        return
    order = np.argsort(points[cells, 2].sum(axis=1))
    lit = (colours * (0.55 + 0.45 * np.abs(facing))[:, None])[order]
    # The stroke closes the hairlines that viewers leave between triangles.
    yield '<g fill="currentColor" stroke="currentColor">'
    for corners, colour in zip(places[cells[order]].tolist(), lit.tolist(), strict=True):
        yield f'<path d="M{" ".join(corners)}z" color="{_hex(colour)}"/>'
    yield "</g>"


def _colour_bar(scene: Scene, top: float) -> Iterator[str]:
    if (scale := scene.scale) is None:
        return
    left, width, last = 0.45 * _WIDTH, 0.48 * _WIDTH, len(scale.colours) - 1
    stops = "".join(f'<stop offset="{index / last}" stop-color="{own}"/>' for index, own in enumerate(scale.colours))
    yield f'<linearGradient id="scale">{stops}</linearGradient>'
    yield f'<rect x="{left}" y="{top:.0f}" width="{width}" height="22" fill="url(#scale)"/>'
    for value, label in scene.ticks().items():
        yield _text(left + width * (value - scale.low) / (scale.high - scale.low), top + 55, label)
    yield _text(left + width / 2, top + 100, scale.label)


def _text(x: float, y: float, words: str, colour: str = style.INK) -> str:
    text = html.escape("".join(letter if letter.isprintable() else "?" for letter in words))
    halo = 'stroke="white" stroke-width="6" paint-order="stroke"'
    return f'<text x="{x:.0f}" y="{y:.0f}" fill="{colour}" {halo}>{text}</text>' if words else ""


def _rgb(colour: str) -> list[int]:
    return list(bytes.fromhex(colour[1:]))


def _hex(colour: "Array | list[float]") -> str:
    return "#" + bytes(map(int, colour)).hex()
