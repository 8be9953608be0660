"""Where along a ray a boundary may lie, and finding that from a threshold."""

import math
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from mcmc_shape.arrays import Array
from mcmc_shape.geometry.anchors import Anchors
from mcmc_shape.geometry.image import Image
from mcmc_shape.geometry.mesh import Mesh, cell_sizes
from mcmc_shape.geometry.rays import Rays, outward_cells
from mcmc_shape.models.base import Model
from mcmc_shape.models.quadrature import spread_points

STDS_IN_REACH = 2.5
_CANDIDATES = 4
_RAYS_PER_MODE, _FEWEST_RAYS, _MOST_RAYS = 6, {2: 200, 3: 1000}, 3000
_STEPS_PER_PIXEL, _PLATEAU_PIXELS = 3, 2.5
# An edge with this share of the usual contrast counts half.
_FAINT = 0.4
# The most weight that a dip can have.
_DIP = 0.5
# In pixels. Blur moves even the half height of a thin or curved wall by this much.
LEAST_BIAS = 0.1


class Candidates(NamedTuple):
    """A few places on each ray that look like the boundary: `offsets`, their `variances` and `weights`, all (q, K).

    A weight is 1 for a clear boundary and 0 for none. `seen` (q,) says which rays start within the image.
    `bias` is how far the places may lie from the true boundary all together, which no fit could notice.
    """

    offsets: Array
    variances: Array
    weights: Array
    seen: Array
    bias: float = 0.0

    @classmethod
    def best(cls, offsets: Array, variances: Array, weights: Array, seen: Array, bias: float = 0.0) -> "Candidates":
        """The few with the most weight of many (q, m). Where the weight is 0, the rest may be anything."""
        rank = weights / (1 + np.abs(np.linspace(-1, 1, weights.shape[1])))
        columns = np.argsort(-rank, axis=1, kind="stable")[:, :_CANDIDATES]
        offsets, variances, weights = (np.take_along_axis(own, columns, 1) for own in (offsets, variances, weights))
        some = weights > 0
        return cls(np.where(some, offsets, 0.0), np.where(some, variances, 1.0), weights, seen, bias)


class Finder(Protocol):
    """A way to recognise the boundary on the rays from `anchors`, which come coarse to fine."""

    @property
    def anchors(self) -> Anchors: ...

    @property
    def error(self) -> tuple[float, float]:
        """What is known beforehand of the places' error: its std, and the std of independent errors as harmful."""

    def find(self, image: Image, rays: Rays, reach: float) -> Candidates:
        """Look `reach` each way along the rays, which are those of the first so many anchors."""


@dataclass(frozen=True, eq=False)
class ThresholdFinder:
    """The boundary is half way down an edge that falls through `level` on the way out; if `dark`, one that rises."""

    anchors: Anchors
    level: float
    dark: bool = False
    error: tuple[float, float] = (0.0, 0.0)

    def find(self, image: Image, rays: Rays, reach: float) -> Candidates:
        step = image.pixel / _STEPS_PER_PIXEL
        count, side = math.ceil(reach / step), math.ceil(_PLATEAU_PIXELS * _STEPS_PER_PIXEL)
        offsets = step * np.arange(-count - side, count + side + 1)
        heights = (rays.values(image, offsets, 0.4 * image.pixel) - self.level) * (-1 if self.dark else 1)
        windows = sliding_window_view(heights, 2 * side, axis=1)
        places, weights = np.zeros((2, *windows.shape[:2]))
        crossing = (windows[..., side - 1] > 0) & (windows[..., side] <= 0)
        if crossing.any():
            falls = windows[crossing]
            # Beyond the true boundary the image stays low, and gets as low as it does on most rays.
            depths = -np.nanmin(falls[:, side:], axis=1)
            faint = _FAINT * float(np.median(depths)) + 1e-150
            clear = 1 - (falls[:, side:] > 0).mean(axis=1)
            weights[crossing] = clear * depths**2 / (depths**2 + faint**2)
            # In a blurred image the true boundary is near half height, wherever the threshold cuts.
            places[crossing] = _half_height(falls, -depths) - (side - 1)

            # A joint narrower than the blur is a dip that does not reach the threshold.
            floors = windows[..., side]
            dip = (floors > 0) & (floors < windows[..., side - 1]) & (floors <= windows[..., side + 1])
            dips = windows[dip]
            rims = np.minimum(np.nanmax(dips[:, :side], axis=1), np.nanmax(dips[:, side:], axis=1))
            places[dip] = _half_height(dips[:, : side + 1], floors[dip], side) - (side - 1)
            weights[dip] = _DIP * (rims - floors[dip]) ** 2 / ((rims - floors[dip]) ** 2 + faint**2 + floors[dip] ** 2)
        places = offsets[side - 1 : -side] + step * places
        # Thick slices place a boundary less well across them than within them.
        variances = (0.15 * np.linalg.norm(rays.normals @ image.matrix, axis=1, keepdims=True)) ** 2
        seen = image.contains(rays.origins)
        return Candidates.best(places, variances + 0 * places, weights, seen, LEAST_BIAS * image.pixel)


def _half_height(windows: Array, bottoms: Array, side: int | None = None) -> Array:
    """Where each window (k, m), from the top of its first `side` values, first falls half way to its bottom."""
    peaks = np.nanargmax(windows[:, : side or windows.shape[1] // 2], axis=1)
    rows = np.arange(len(windows))
    heights = windows - ((windows[rows, peaks] + bottoms) / 2)[:, None]
    below = ((heights <= 0) & (np.arange(windows.shape[1]) > peaks[:, None])).argmax(axis=1)
    drops = heights[rows, below - 1] - heights[rows, below]
    return np.nan_to_num(below + heights[rows, below] / np.where(drops > 0, drops, np.nan), nan=0.0)


def reach_for(std: float, pixel: float) -> float:
    """How far each way a search looks for a boundary that is known to within `std`. Fixed lines go twice as far."""
    return STDS_IN_REACH * std + pixel


def spread_anchors(model: Model, count: int | None = None) -> Anchors:
    """Places spread evenly over the model's surface, in such an order that the first so many are even too.

    They lie within the cells. At the vertices, a coarse mesh would prefer not to slide along the boundary.
    """
    count = count or min(max(_RAYS_PER_MODE * model.rank, _FEWEST_RAYS[model.dim]), _MOST_RAYS)
    cells, rng = outward_cells(Mesh(model.mean, model.cells)), np.random.default_rng(0)
    bounds = np.cumsum(cell_sizes(model.mean, cells))
    chosen = cells[np.searchsorted(bounds, (np.arange(5 * count) + 0.5) * bounds[-1] / (5 * count))]
    many = Anchors(chosen, rng.dirichlet(np.ones(model.dim), len(chosen)), np.zeros(chosen.shape))
    return many.select(spread_points(many.interpolate(model.mean), count)[0])
