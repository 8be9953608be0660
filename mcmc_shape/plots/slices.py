"""A fit in a volume: its outline and band over three planes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.lines import Line2D
from numpy.typing import ArrayLike

from mcmc_shape.arrays import Array
from mcmc_shape.geometry.image import Image, as_image
from mcmc_shape.geometry.mesh import Mesh
from mcmc_shape.plots.canvas import figure_or_new, legend_below, tidy, warn
from mcmc_shape.plots.style import ORANGE, PINK, SKY, caution, length_unit, with_unit

# Each plane's name, the axis across it, and those that run rightwards and vertically.
PLANES = (("Axial", 2, 0, 1), ("Coronal", 1, 0, 2), ("Sagittal", 0, 1, 2))
_AXES = "xyz"
_MOST_PIXELS, _MARGIN = 600, 0.12


def plot_slices(
    fit: Any,
    image: Image | ArrayLike,
    axes: Sequence[Any] | None = None,
    *,
    at: ArrayLike | None = None,
    size: float | None = None,
    level: float = 0.9,
    truth: Mesh | None = None,
    window: tuple[float, float] | None = None,
) -> list[Any]:
    """Draw a Posterior's mean outline and its band at `level`, or a Mesh's outline, over three planes of a volume.

    The planes are the world's, whatever the grid, and meet `at` a point, by default where they cut most of the
    shape. `size` is the side of a square to show about that point, by default the whole shape. `window` holds the
    values that are black and white. Returns the three axes: axial, coronal and sagittal.
    """
    image, shape = as_image(image), fit if isinstance(fit, Mesh) else fit.uncertainty()
    cells = shape.surface_cells()
    if image.dim != 3 or shape.dim != 3 or cells is None or cells.shape[1] != 3:
        raise ValueError(f"Slices need a volume and a surface, not {image!r} and {shape!r}. In 2D, use plot_outline.")
    if not 0 < level < 1:
        raise ValueError(f"level is a probability such as 0.9, but it is {level}.")
    centre = fullest(shape.points, cells, image) if at is None else np.asarray(at, dtype=np.float64)
    if centre.shape != (3,) or not np.isfinite(centre).all():
        raise ValueError(f"`at` must be one point in the world, but it is {at!r}.")
    low, high = surroundings(shape, image)
    if size is not None:
        low, high = centre - size / 2, centre + size / 2

    lines = [(shape.points, cells, {"color": ORANGE, "linewidth": 1.0, "zorder": 3, "label": "Fit"})]
    if "std_normal" in shape.point_data:
        style = {"color": SKY, "linewidth": 0.7, "label": f"{level:.0%} band"}
        lines += [(points, cells, style) for points in band(shape, level)]
    if truth is not None:
        lines.append(
            (truth.points, np.asarray(truth.surface_cells()), {"color": PINK, "linewidth": 1.0, "label": "Truth"})
        )

    figure = None
    if axes is None:
        ratios = [(high - low)[right] / (high - low)[up] for _, _, right, up in PLANES]
        figure = figure_or_new(None, min(5.5 / sum(ratios), 5.0) + 1.0)
        axes = figure.subplots(1, 3, width_ratios=ratios)
    planes = [resampled(image, centre, low, high, right, up) for _, _, right, up in PLANES]
    black, white = window or window_of(planes)
    labels = [with_unit(label, "" if isinstance(fit, Mesh) else length_unit(fit.model)) for label in _AXES]
    for ax, values, (name, across, right, up) in zip(axes, planes, PLANES, strict=True):
        extent = (low[right], high[right], low[up], high[up])
        ax.imshow(values, cmap="gray", vmin=black, vmax=white, origin="lower", extent=extent)
        for points, triangles, style in lines:
            ax.add_collection(
                LineCollection(section(points, triangles, across, centre[across])[..., [right, up]], **style)
            )
        # As radiologists look: the front is up in an axial plane.
        ax.set(xlim=extent[:2], ylim=extent[:1:-1] if up == 1 else extent[2:])
        tidy(ax, f"{name}\n{_AXES[across]} = {centre[across]:.4g}", labels[right], labels[up])
    if figure is not None:
        legend_below(figure, list({style["label"]: Line2D([], [], **style) for _, _, style in lines}.values()))
        warn(figure, "" if isinstance(fit, Mesh) else caution(fit))
    return list(axes)


def surroundings(shape: Mesh, image: Image) -> tuple[Array, Array]:
    """The corners of the box to show."""
    margin = _MARGIN * np.median(np.ptp(shape.points, axis=0)) + 3 * image.pixel
    return shape.points.min(axis=0) - margin, shape.points.max(axis=0) + margin


def band(spread: Mesh, level: float) -> list[Array]:
    """The outer and the inner surface's points."""
    from scipy.special import ndtri

    reach = ndtri(0.5 + level / 2) * spread.point_data["std_normal"][:, None] * spread.normals()
    return [spread.points + reach, spread.points - reach]


def window_of(planes: Sequence[np.ma.MaskedArray]) -> Any:
    """The values to show as black and white."""
    shown = np.concatenate([plane.compressed() for plane in planes])
    return np.quantile(shown, [0.02, 0.995]) if len(shown) else (0.0, 1.0)


def section(points: Array, triangles: Array, axis: int, height: float) -> Array:
    """The segments (s, 2, 3) in which a surface meets the plane where the coordinate `axis` is `height`."""
    starts, ends = triangles, np.roll(triangles, -1, axis=1)
    above = points[:, axis] > height
    cut = above[starts] != above[ends]
    first, second = points[starts[cut]], points[ends[cut]]
    share = (height - first[:, axis]) / (second[:, axis] - first[:, axis])
    return (first + share[:, None] * (second - first)).reshape(-1, 2, 3)


def fullest(points: Array, triangles: Array, image: Image) -> Array:
    """On each axis, the middling plane whose cut through the shape is longest within the image."""
    within = image.contains(points)
    centre = np.zeros(3)
    for axis, heights in enumerate(
        np.quantile(points[within] if within.any() else points, np.linspace(0.1, 0.9, 17), 0).T
    ):
        lengths = [np.linalg.norm(np.diff(section(points, triangles, axis, h), axis=1), axis=2).sum() for h in heights]
        centre[axis] = heights[np.argmax(lengths)]
    return centre


def resampled(
    image: Image, centre: Array, low: Array, high: Array, right: int, up: int, most: int = _MOST_PIXELS
) -> np.ma.MaskedArray:
    counts = np.clip(np.ceil(2 * (high - low) / image.spacing.min()), 2, most).astype(int)
    steps = [low[axis] + (np.arange(counts[axis]) + 0.5) * (high - low)[axis] / counts[axis] for axis in (right, up)]
    points = np.tile(centre, (counts[up], counts[right], 1))
    points[..., right], points[..., up] = np.meshgrid(*steps)
    return np.ma.masked_array(image.interpolate(points)[0], ~image.contains(points))
