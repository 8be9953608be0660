"""Finding edges to a fraction of a pixel, in 2D or 3D, and the distance to them."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from mcmc_shape.arrays import Array
from mcmc_shape.geometry.image import Image

LINE_KINDS = ("dark", "bright", "step")
_PIXELS_AT_ONCE = 2**20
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
    strength, across = _response(-values if kind == "bright" else values, sigma / spacing, spacing, kind)
    # Smoothing invents a bend where a slope meets the border.
    margin = np.ceil(sigma / spacing).astype(int) + 1
    core = tuple(slice(width, -width) for width in margin)
    noise = _pixel_noise(values) * _noise_gain(sigma / spacing, spacing, kind)
    rounding = 1e-3 * float(np.ptp(values)) / sigma ** (1 if kind == "step" else 2)
    pixels = np.argwhere(strength[core] > max(_ABOVE_NOISE * noise, rounding)) + margin
    own, step = strength[tuple(pixels.T)], across[tuple(pixels.T)] / spacing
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
    keys, feet = keys[order], (edges.pixels + edges.steps)[order]
    empty = np.ones(shape, bool)
    empty.flat[keys] = False
    nearest = ndimage.distance_transform_edt(empty, spacing, return_distances=False, return_indices=True)
    nearest, distances = nearest.reshape(len(shape), -1), np.empty(empty.size, np.float32)
    for start in range(0, empty.size, _PIXELS_AT_ONCE):
        rows = np.arange(start, min(start + _PIXELS_AT_ONCE, empty.size))
        own = feet[np.searchsorted(keys, np.ravel_multi_index(tuple(nearest[:, rows]), shape))]
        distances[rows] = np.linalg.norm((np.column_stack(np.unravel_index(rows, shape)) - own) * spacing, axis=1)
    return distances.reshape(shape)


def _response(values: Array, widths: Array, spacing: Array, kind: str) -> tuple[Array, Array]:
    """Each pixel's strength, and the direction (..., d) across the edge."""
    smooth = ndimage.gaussian_filter(values, widths, mode="nearest")
    slopes = np.gradient(smooth, *spacing.tolist())
    if kind == "step":
        across = np.stack(slopes, axis=-1)
        return np.linalg.norm(across, axis=-1), across
    hessian = np.zeros((*values.shape, values.ndim, values.ndim), np.float32)
    for i, step in enumerate(spacing):
        hessian[..., i, i] = ndimage.correlate1d(smooth, [1, -2, 1], axis=i, mode="nearest") / step**2
        for j in range(i):
            hessian[..., i, j] = np.gradient(slopes[j], step, axis=i)
    if values.ndim == 2:  # The closed form is ten times as quick.
        trace, gap = (hessian[..., 0, 0] + sign * hessian[..., 1, 1] for sign in (1, -1))
        angles = 0.5 * np.arctan2(2 * hessian[..., 1, 0], gap)
        strengths = 0.5 * (trace + np.hypot(gap, 2 * hessian[..., 1, 0]))
        return strengths, np.stack([np.cos(angles), np.sin(angles)], axis=-1)
    strengths, directions = np.linalg.eigh(hessian)
    return strengths[..., -1], directions[..., -1]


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
