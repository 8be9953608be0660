"""A picture of shapes, described once for both matplotlib and plotly."""

import math
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

import numpy as np

from mcmc_shape.arrays import Array
from mcmc_shape.geometry.mesh import Mesh, cell_sizes
from mcmc_shape.plots.style import BONE, DIVERGING, round_length

MOST_POINTS = 20_000
"""Finer meshes are coarsened for display, which keeps pictures quick and reports small."""


# Evenly spaced stops of the colour map viridis.
_VIRIDIS = ("#440154", "#472D7B", "#3B528B", "#2C728E", "#21918C", "#28AE80", "#5EC962", "#ADDC30", "#FDE725")


class ColourScale(NamedTuple):
    label: str
    low: float
    high: float
    diverging: bool = False

    @property
    def colours(self) -> tuple[str, ...]:
        return DIVERGING if self.diverging else _VIRIDIS

    @classmethod
    def spanning(cls, label: str, values: Array) -> "ColourScale":
        """From the least value to the greatest, widened so that Monte Carlo noise does not pass for a pattern."""
        low, high = float(values.min()), float(values.max())
        spare = max(0.2 * max(abs(low), abs(high)) - (high - low), 0.0) / 2 if values.any() else 1.0
        return cls(label, low - spare, high + spare)


@dataclass(frozen=True, eq=False)
class Layer:
    """A shape in one `colour`, or coloured by its points' `values`.

    A "solid" hides what is behind it. A "ghost" is an outline on paper and translucent on screen, and "faint" is
    one of many such. "dots" are small; "marks" are large, only fade when hidden, and may have `labels`.
    """

    shape: Mesh
    name: str = ""
    look: Literal["solid", "ghost", "faint", "dots", "marks"] = "solid"
    colour: str = BONE
    values: Array | None = None
    labels: list[str] | None = None

    @property
    def corners(self) -> int:
        """3 for a surface, 2 for lines and 1 for points."""
        return 1 if self.shape.cells is None or self.look in ("dots", "marks") else self.shape.cells.shape[1]


@dataclass(frozen=True, eq=False)
class Scene:
    """`frame` holds the directions right, up and towards the viewer as rows.

    Each of `states` is a name and other points for the first layer, through which an interactive picture plays.
    """

    layers: list[Layer]
    frame: Array
    unit: str
    scale: ColourScale | None = None
    caution: str = ""
    states: list[tuple[str, Array]] = field(default_factory=list)

    @property
    def dim(self) -> int:
        return self.layers[0].shape.dim

    def ticks(self) -> dict[float, str]:
        """The colour bar's labels. An end says so if values lie beyond it."""
        assert self.scale is not None
        _, low, high, _ = self.scale
        values = np.concatenate([layer.values for layer in self.layers if layer.values is not None])
        decimals = max(0, -math.floor(math.log10(round_length((high - low) / 10))))
        signs = "≤ " * bool(values.min() < low), "", "≥ " * bool(values.max() > high)
        return {at: f"{sign}{at:z.{decimals}f}" for at, sign in zip((low, (low + high) / 2, high), signs, strict=True)}

    def all_points(self) -> Array:
        return np.concatenate([layer.shape.points for layer in self.layers] + [points for _, points in self.states])


def principal_frame(points: Array) -> Array:
    """The longest direction up and the shortest towards the viewer, so a model is always seen from one side."""
    if points.shape[1] == 2:
        return np.eye(2)
    centred = points - points.mean(axis=0)
    axes = np.linalg.eigh(centred.T @ centred)[1].T
    _, right, up = axes * np.sign(axes[np.arange(3), np.abs(axes).argmax(axis=1)])[:, None]
    return np.array([right, up, np.cross(right, up)])


def for_display(shape: Mesh, most: int = MOST_POINTS) -> tuple[Mesh, Array]:
    """A shape's surface on about `most` of its points at most, and their ids."""
    ids, cells = np.arange(shape.n_points), shape.surface_cells()
    if cells is not None and cells is not shape.cells:
        ids, renumbered = np.unique(cells, return_inverse=True)
        cells = renumbered.reshape(cells.shape)
    if len(ids) > most and cells is None:
        ids = np.sort(np.random.default_rng(0).choice(ids, most, replace=False))
    elif len(ids) > most and cells is not None and (size := cell_sizes(shape[ids], cells).sum()):
        # The points within each cube of a grid merge into one. That is crude, but at this density it does not show.
        side = (1.5 * size / most) ** (1 / (cells.shape[1] - 1))
        cubes = np.floor((shape[ids] - shape[ids].min(axis=0)) / side).astype(np.int64)
        _, kept, merged = np.unique(cubes @ (1 << 21 * np.arange(shape.dim)), return_index=True, return_inverse=True)
        ids, cells = ids[kept], merged[cells]
        cells = cells[(cells != np.roll(cells, 1, axis=1)).all(axis=1)]
    return Mesh(shape[ids], cells), ids


def layer_of(shape: Mesh, *arguments: str, values: Array | None = None, most: int = MOST_POINTS) -> Layer:
    """A Layer of any mesh, however fine or solid."""
    shown, ids = for_display(shape, most)
    return replace(Layer(shown, *arguments), values=None if values is None else values[ids])  # type: ignore[arg-type]


def credible_regions(means: Array, covariances: Array, level: float) -> Mesh:
    """The ellipsoid, or ellipse, that holds each normal point with probability `level`, all in one mesh."""
    from scipy.special import chdtri

    if not 0 < level < 1:
        raise ValueError(f"level is a probability such as 0.9, but it is {level}.")
    ball, cells = _unit_ball(means.shape[1], 24 if len(means) <= 100 else 8)
    variances, axes = np.linalg.eigh(covariances)
    roots = (axes * np.sqrt(variances.clip(0) * chdtri(means.shape[1], 1 - level))[:, None]) @ axes.mT
    joined = cells + len(ball) * np.arange(len(means))[:, None, None]
    return Mesh(np.concatenate(means[:, None] + ball @ roots), np.concatenate(joined))


def _unit_ball(dim: int, around: int) -> tuple[Array, Array]:
    around *= 3 if dim == 2 else 1
    turns, ring = np.linspace(0, 2 * math.pi, around, endpoint=False), np.arange(around)
    circle, following = np.column_stack([np.cos(turns), np.sin(turns)]), np.roll(ring, -1)
    if dim == 2:
        return circle, np.column_stack([ring, following])
    tilts = np.linspace(0.01, math.pi - 0.01, around // 2 + 1)
    points = [np.column_stack([math.sin(tilt) * circle, np.full(around, -math.cos(tilt))]) for tilt in tilts]
    band = np.vstack([np.c_[ring, following, ring + around], np.c_[following, following + around, ring + around]])
    return np.concatenate(points), np.concatenate([band + around * row for row in range(len(tilts) - 1)])
