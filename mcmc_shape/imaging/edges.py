"""Finding edges to a fraction of a pixel, in 2D or 3D, and the distance to them."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from mcmc_shape.arrays import Array
from mcmc_shape.geometry.image import Image

LINE_KINDS = ("dark", "bright", "step")
_PIXELS_AT_ONCE = 2**16
_PAIRS = {2: [(1, 0)], 3: [(1, 0), (2, 0), (2, 1)]}
# In standard deviations of what pixel noise alone would give: what some edge must reach, and what each must.
_EVIDENT, _ABOVE_NOISE = 6.5, 3.0
# An edge with this share of the strongest ones' strength is kept, however many such there are.
_STRONG = 0.5


class Edges(NamedTuple):
    """Pixels beside an edge, and the step from each to the edge in pixels; both (k, d), in the array's order."""

    pixels: Array
    steps: Array

    @classmethod
    def joined(cls, parts: "list[Edges]") -> "Edges":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


def level_edges(values: Array, level: float, spacing: Array) -> Edges:
    """Where linear interpolation of `values` crosses `level`. `spacing` is in the array's order."""
    above = values > level
    cross = ndimage.generate_binary_structure(values.ndim, 1)
    pixels = np.argwhere(ndimage.binary_dilation(above, cross) & ~ndimage.binary_erosion(above, cross, border_value=1))
    own = values[tuple(pixels.T)].astype(np.float64)
    # A plane that cuts the axes at distances cᵢ has its closest point at u/|u|², where uᵢ = 1/cᵢ.
    reciprocals = np.zeros(pixels.shape)
    for axis, unit in enumerate(np.eye(values.ndim, dtype=int)):
        others = [values[tuple(np.clip(pixels + side * unit, 0, np.array(values.shape) - 1).T)] for side in (-1, 1)]
        # Unless a neighbour lies across the level, the slope says where the axis would be cut, over a pixel away.
        slopes = np.subtract(others[1], others[0], dtype=np.float64) / 2
        reciprocals[:, axis] = (
            np.clip(slopes / np.where(own == level, np.inf, level - own), -0.99, 0.99) / spacing[axis]
        )
        for side, other in zip((-1, 1), others, strict=True):
            crosses = (other > level) != (own > level)
            share = np.maximum((level - own) / np.where(crosses, other - own, 1.0), 1e-6)
            nearer = crosses & (1 / (share * spacing[axis]) > np.abs(reciprocals[:, axis]))
            reciprocals[nearer, axis] = side / (share[nearer] * spacing[axis])
    return Edges(pixels, reciprocals / np.vecdot(reciprocals, reciprocals)[:, None] / spacing)


def hessian_edges(image: Image, sigma: float, keep: float, kind: str) -> Edges:
    """The middles of dark or bright lines, or of steps in brightness, at the scale `sigma`.

    Strength is the Hessian's extreme eigenvalue for a line and the slope for a step. An edge is where that peaks
    across its own direction. The strongest share `keep` of them is kept.
    """
    spacing, values = image.spacing[::-1], image.array.astype(np.float32)
    values -= values.mean()
    strength, derivatives = _response(-values if kind == "bright" else values, sigma / spacing, spacing, kind)
    # Smoothing invents a bend where a slope meets the border.
    margin = np.ceil(sigma / spacing).astype(int) + 1
    core = tuple(slice(width, -width) for width in margin)
    noise = _pixel_noise(values) * _noise_gain(sigma / spacing, spacing, kind)
    rounding = 1e-3 * float(np.ptp(values)) / sigma ** (1 if kind == "step" else 2)
    likely = strength > max(_ABOVE_NOISE * noise, rounding)
    if kind != "step":  # The flank of a curved line bends the right way along it, but more so the wrong way across.
        likely &= sum(derivatives[: image.dim]) > 0
    pixels = np.argwhere(likely[core]) + margin
    own, step = strength[tuple(pixels.T)], _across([part[tuple(pixels.T)] for part in derivatives], kind) / spacing
    step /= np.linalg.norm(step, axis=1, keepdims=True)
    before, after = (ndimage.map_coordinates(strength, (pixels + side * step).T, order=1) for side in (-1, 1))
    peak = (own > before) & (own >= after)
    if not (own[peak] > _EVIDENT * noise).any():
        return Edges(pixels[:0], step[:0])
    usual, strongest = np.quantile(own[peak], [1 - keep, 0.99])
    kept = peak & (own >= min(usual, _STRONG * strongest))
    own, before, after = own[kept], before[kept], after[kept]
    return Edges(pixels[kept], step[kept] * (0.5 * (before - after) / (before - 2 * own + after))[:, None])


def distance_to(edges: Edges, image: Image) -> Array:
    """Each pixel's distance to the edge of the nearest edge pixel, in the world's units."""
    shape, spacing = image.array.shape, image.spacing[::-1]
    keys = np.ravel_multi_index(tuple(edges.pixels.T), shape)
    order = np.lexsort((np.linalg.norm(edges.steps * spacing, axis=1), keys))
    feet, rows = ((edges.pixels + edges.steps) * spacing).T, np.full(shape, -1, np.int32)
    # Of several edges beside one pixel, the nearest is kept.
    keys, first = np.unique(keys[order], return_index=True)
    rows.flat[keys] = order[first]
    nearest = ndimage.distance_transform_edt(rows < 0, spacing, return_distances=False, return_indices=True)
    grid, distances = np.ix_(*map(np.arange, shape)), np.empty(shape, np.float32)
    size = max(1, _PIXELS_AT_ONCE // distances[0].size)
    for part in (slice(start, start + size) for start in range(0, len(rows), size)):
        own, places = rows[tuple(nearest[:, part])], (grid[0][part], *grid[1:])
        squares = [(foot[own] - place * step) ** 2 for foot, place, step in zip(feet, places, spacing, strict=True)]
        distances[part] = np.sqrt(sum(squares))
    return distances


def _response(values: Array, widths: Array, spacing: Array, kind: str) -> tuple[Array, list[Array]]:
    """Each pixel's strength, and its slopes or else its Hessian: the diagonal, and then the rest by `_PAIRS`."""
    smooth = ndimage.gaussian_filter(values, widths, mode="nearest")
    steps = spacing.tolist()
    slopes = list(np.gradient(smooth, *steps))
    if kind == "step":
        return np.sqrt(sum(own**2 for own in slopes)), slopes
    bends = [ndimage.correlate1d(smooth, [1, -2, 1], i, mode="nearest") / step**2 for i, step in enumerate(steps)]
    twists = [np.gradient(slopes[j], steps[i], axis=i) for i, j in _PAIRS[values.ndim]]
    return _largest_eigenvalue(bends + twists), bends + twists


def _largest_eigenvalue(entries: list[Array]) -> Array:
    """In closed form, which is ten times as quick as LAPACK."""
    if len(entries) == 3:
        return 0.5 * (entries[0] + entries[1] + np.hypot(entries[0] - entries[1], 2 * entries[2]))
    mean = sum(entries[:3]) / 3
    centred = [own - mean for own in entries[:3]] + entries[3:]
    size = np.sqrt((sum(own**2 for own in centred[:3]) + 2 * sum(own**2 for own in centred[3:])) / 6)
    a, b, c, ab, ac, bc = (own / np.maximum(size, 1e-30) for own in centred)
    determinant = a * b * c + 2 * ab * ac * bc - a * bc**2 - b * ac**2 - c * ab**2
    return mean + 2 * size * np.cos(np.arccos(np.clip(determinant / 2, -1, 1)) / 3)


def _across(derivatives: list[Array], kind: str) -> Array:
    """The direction (k, d) across the edge, from some pixels' parts of `_response`."""
    if kind == "step":
        return np.column_stack(derivatives)
    if len(derivatives) == 3:
        angles = 0.5 * np.arctan2(2 * derivatives[2], derivatives[0] - derivatives[1])
        return np.column_stack([np.cos(angles), np.sin(angles)])
    return np.linalg.eigh(np.column_stack(derivatives)[:, [[0, 3, 4], [3, 1, 5], [4, 5, 2]]])[1][..., -1]


def _pixel_noise(values: Array) -> float:
    """The std of independent noise, from the median difference between neighbours."""
    return float(np.median(np.abs(np.diff(values)))) * 1.4826 / np.sqrt(2)


def _noise_gain(widths: Array, spacing: Array, kind: str) -> float:
    """The std of the strength for unit noise: the norm of the filter along the finest axis."""
    impulse = np.zeros(2 * np.ceil(4 * widths).astype(int) + 5)
    impulse[tuple(np.array(impulse.shape) // 2)] = 1.0
    order, axis = 1 if kind == "step" else 2, int(spacing.argmin())
    return float(
        np.linalg.norm(np.diff(ndimage.gaussian_filter(impulse, widths), order, axis)) / spacing[axis] ** order
    )
