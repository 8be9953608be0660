"""Outlines, and how sure they are, over a 2D image."""

from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.transforms import Affine2D
from numpy.typing import ArrayLike

from mcmc_shape.arrays import Array
from mcmc_shape.geometry.image import Image, as_image
from mcmc_shape.geometry.mesh import Mesh
from mcmc_shape.geometry.outlines import paths
from mcmc_shape.plots import canvas, style

if TYPE_CHECKING:
    from mcmc_shape.evaluators.edges.adaptation import Adaptation
    from mcmc_shape.posterior.posterior import Posterior

# These are light enough to show on a dark image.
_FIT, _TRUTH, _START = style.ORANGE, style.SKY, style.PINK
_BAND_DRAWS = 1000


def plot_outline(
    result: "Posterior | Adaptation | Mesh",
    image: Image | ArrayLike | None = None,
    *,
    truth: Mesh | ArrayLike | None = None,
    start: Mesh | ArrayLike | None = None,
    level: float = 0.9,
    draws: int = 0,
    zoom: bool = True,
    ax: Any = None,
) -> Any:
    """Draw a 2D fit over its image, and return the axes; `ax.figure.savefig(path)` saves them.

    For a posterior: the mean outline, the band within which each point lies across the outline with probability
    `level`, and as many possible outlines as `draws`. `truth` and `start` are drawn for comparison.
    Without `zoom`, the whole image is shown.
    """
    posterior: Any = result if hasattr(result, "point_covariance") else None
    shape = posterior.mean_shape() if posterior else getattr(result, "shape", result)
    if not isinstance(shape, Mesh) or shape.dim != 2:
        raise ValueError(f"plot_outline draws a 2D Posterior, Adaptation or Mesh, but got {result!r}.")
    if not 0 < level < 1:
        raise ValueError(f"level is a probability such as 0.9, but it is {level}.")
    ax = canvas.axes_or_new(ax, 5, 5.5)
    if image is not None:
        _draw_image(ax, as_image(image))
    if posterior and shape.cells is not None:
        band = _band(shape, np.array(posterior.shapes(_BAND_DRAWS)), level)
        ax.add_collection(PolyCollection(band, facecolors=_FIT, alpha=0.35, linewidths=0, label=f"{level:.0%} band"))
    for possible in posterior.shapes(draws) if posterior and draws else []:
        _draw(ax, possible, _FIT, alpha=0.4, linewidth=0.5)
    shown = [shape]
    for other, colour, dashes, name in [(start, _START, ":", "Start"), (truth, _TRUTH, "--", "Truth")]:
        if other is not None:
            shown.append(other if isinstance(other, Mesh) else Mesh(other, shape.cells))
            _draw(ax, shown[-1], colour, linestyle=dashes, linewidth=1.2, label=name)
    _draw(ax, shape, _FIT, linewidth=1.4, label="Posterior mean" if posterior else "Fit")
    _frame(ax, np.concatenate(shown), None if image is None else as_image(image), zoom)
    unit = style.length_unit(posterior.model) if posterior else ""
    canvas.tidy(ax, x=style.with_unit("x", unit), y=style.with_unit("y", unit))
    canvas.warn(ax, style.caution(posterior) if posterior else "")
    canvas.legend(ax, loc="upper center", bbox_to_anchor=(0.5, 0), borderaxespad=4, ncols=2)
    return ax


def _draw_image(ax: Any, image: Image) -> None:
    if image.dim != 2:
        raise ValueError(f"Outlines are drawn over a 2D grey image, but this one has shape {image.array.shape}.")
    placement = Affine2D.from_values(*image.matrix.T.ravel(), *image.origin)
    # A few burnt-in letters or dead pixels should not set the contrast.
    low, high = np.percentile(image.array.astype(np.float32), [0.5, 99.5])
    limits = {"vmin": low, "vmax": high} if high > low else {}
    ax.imshow(image.array, cmap="gray", transform=placement + ax.transData, **limits)


def _draw(ax: Any, shape: Mesh, colour: str, **look: Any) -> None:
    segments = shape.surface_cells()
    if segments is None:
        ax.plot(*shape.points.T, ".", color=colour, label=look.get("label"), alpha=look.get("alpha"))
    else:
        ax.add_collection(LineCollection([shape[path] for path in paths(segments)], colors=colour, **look))


def _band(shape: Mesh, subjects: Array, level: float) -> list[Array]:
    """A polygon for each line: out along the upper quantile of the subjects' offsets, and back along the lower."""
    segments, polygons = shape.surface_cells(), []
    assert segments is not None
    for path in paths(segments):
        tangents = np.gradient(shape[path], axis=0)
        if path[0] == path[-1]:
            tangents[[0, -1]] = tangents[0] + tangents[-1]
        normals = tangents[:, ::-1] * [1, -1] / np.linalg.norm(tangents, axis=1, keepdims=True).clip(1e-300)
        offsets = np.vecdot(subjects[:, path] - shape[path], normals)
        inner, outer = shape[path] + np.quantile(offsets, [(1 - level) / 2, (1 + level) / 2], 0)[..., None] * normals
        polygons.append(np.concatenate([outer, inner[::-1]]))
    return polygons


def _frame(ax: Any, points: Array, image: Image | None, zoom: bool) -> None:
    margin = 0.15 * np.ptp(points, axis=0).max()
    low, high = points.min(axis=0) - margin, points.max(axis=0) + margin
    if image is not None:
        first, last = image.bounds() + np.array([[-0.5], [0.5]]) * image.pixel
        if zoom:  # No further than the image goes, unless the outline does.
            low = np.maximum(low, np.minimum(first, points.min(axis=0)))
            high = np.minimum(high, np.maximum(last, points.max(axis=0)))
        else:
            low, high = first, last
    ax.set(xlim=(low[0], high[0]), ylim=(high[1], low[1]), aspect="equal")
