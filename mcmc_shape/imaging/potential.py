"""The distance from any position to an image's nearest edge."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from mcmc_shape.arrays import Array, as_positive
from mcmc_shape.geometry.image import Image, as_image
from mcmc_shape.geometry.mesh import Mesh
from mcmc_shape.imaging.edges import LINE_KINDS, Edges, distance_to, hessian_edges, level_edges
from mcmc_shape.imaging.regions import labels_in, sharpened

if TYPE_CHECKING:
    from mcmc_shape.imaging.unet import UNet

# In pixels: how far each source's edges typically lie from the subject's outline.
_OUTLINE_STD, _MASK_STD, _PROBABILITY_STD, _HESSIAN_STD = 0.1, 0.3, 1.0, 2.0
_HESSIAN_SIGMA = 1.0
_PIXELS_AT_ONCE = 2**18


class EdgePotential:
    """V(x), the distance to the nearest edge in the image's physical unit, in 2D or 3D.

    `distances` holds it at the pixels. Where the edges enclose regions it is negative inside them, so that
    interpolation finds the edge between two pixels. `std` is how far the edges may lie from the true outline.
    """

    def __init__(self, distances: Image | ArrayLike, std: float | None = None) -> None:
        self.distances = as_image(distances)
        self.std = _MASK_STD * self.distances.pixel if std is None else as_positive(std, "The edges' std")

    @classmethod
    def from_outline(cls, outline: Mesh, image: Image | ArrayLike, *, std: float | None = None) -> "EdgePotential":
        """From known outlines, a surface or a cloud of edge points. `image` gives the grid alone."""
        from mcmc_shape.geometry.closest import FixedSurface
        from mcmc_shape.geometry.raster import inside, is_closed

        grid, outline = _as_grey(image), outline if isinstance(outline, Mesh) else Mesh(outline)
        if not grid.contains(outline.points).any():
            raise ValueError(f"The outline lies outside the image. {describe_boxes(outline.points, grid)}")
        surface = FixedSurface(outline.points, outline.surface_cells())
        distances = np.empty(grid.array.shape, np.float32)
        for start in range(0, distances.size, _PIXELS_AT_ONCE):
            rows = np.arange(start, min(start + _PIXELS_AT_ONCE, distances.size))
            centres = grid.to_world(np.column_stack(np.unravel_index(rows, distances.shape)[::-1]))
            distances.flat[rows] = np.sqrt(surface.closest(centres).squared_distances)
        if is_closed(outline):
            distances[inside(outline, grid)] *= -1
        return cls(grid.with_array(distances), _OUTLINE_STD * grid.pixel if std is None else std)

    @classmethod
    def from_mask(
        cls,
        mask: Image | ArrayLike,
        image: Image | ArrayLike | None = None,
        *,
        labels: int | Iterable[int] | None = None,
        level: float | None = None,
        std: float | None = None,
    ) -> "EdgePotential":
        """From the borders in a mask, a label map or a map of probabilities. `image` gives a plain array its grid.

        `labels` chooses some labels. `level` takes the edge where the values cross it, as for bone in CT;
        for probabilities it is 0.5 by default.
        """
        grid = _as_grey(mask) if image is None else as_image(image).with_array(np.asarray(mask))
        values, spacing = sharpened(grid.array) if level is None else grid.array, grid.spacing[::-1]
        if labels is not None:
            values = np.where(np.isin(values, list(labels) if isinstance(labels, Iterable) else labels), values, 0)
        if level is None and values.dtype.kind == "f" and values.min() >= 0 and values.max() <= 1:
            level = 0.5
            if std is None and ((values > 0) & (values < 1)).any():
                std = _PROBABILITY_STD * grid.pixel
        region = values != 0 if level is None else values > level
        touching = level is None and _labels_touch(values, region)
        if touching:
            present = labels_in(values, "The mask", "Give the `labels` to use, or the `level` at which the edge lies.")
            edges = Edges.joined([level_edges(values == label, 0.5, spacing) for label in present])
        else:
            edges = level_edges(region, 0.5, spacing) if level is None else level_edges(values, level, spacing)
        if not len(edges.pixels):
            raise ValueError(f"The mask has no edges: {'every' if region.all() else 'no'} pixel is in the foreground.")
        distances = distance_to(edges, grid)
        if not touching:
            distances[region] *= -1
        return cls(grid.with_array(distances), std)

    @classmethod
    def from_hessian(
        cls,
        image: Image | ArrayLike,
        *,
        sigma: float | None = None,
        keep: float = 0.5,
        kind: str = "dark",
        std: float | None = None,
    ) -> "EdgePotential":
        """From "dark" lines, such as cortical bone in MR, "bright" lines, or a "step" in brightness.

        `sigma` is the smoothing in the image's unit, by default one pixel. `keep` is the share of the
        candidates, the strongest, that count as edges.
        """
        grid = _as_grey(image)
        if kind not in LINE_KINDS:
            raise ValueError(f"kind must be one of {', '.join(map(repr, LINE_KINDS))}, not {kind!r}.")
        if not 0 < keep <= 1:
            raise ValueError(f"keep is a share, above 0 and at most 1, but it is {keep}.")
        width = _HESSIAN_SIGMA * grid.pixel if sigma is None else as_positive(sigma, "sigma")
        if width > (grid.size * grid.spacing).min():
            raise ValueError(f"sigma = {width:.3g} is wider than the image, {grid!r}. It is in the image's unit.")
        edges = hessian_edges(grid, width, keep, kind)
        if not len(edges.pixels):
            raise ValueError(
                f"The image has no edges of the kind {kind!r} that stand out from its noise at sigma = {width:.3g}. "
                "Check that it is not blank, or try another kind or a larger sigma."
            )
        std = _HESSIAN_STD / _HESSIAN_SIGMA * width if std is None else std
        return cls(grid.with_array(distance_to(edges, grid)), std)

    @classmethod
    def from_unet(cls, unet: "UNet", image: Image | ArrayLike, *, std: float | None = None) -> "EdgePotential":
        """From the border of the region that a trained U-net finds. `std` is by default its validation error."""
        chances = unet.predict(image)
        if not chances.array.min() < 0.5 < chances.array.max():
            raise ValueError("The U-net finds no edges in this image. Check that it is like the training images.")
        return cls.from_mask(chances, std=unet.edge_std(chances) if std is None else std)

    @property
    def dim(self) -> int:
        return self.distances.dim

    def __call__(self, points: ArrayLike) -> Array:
        """V at positions (..., d)."""
        return np.abs(self.distances.interpolate(points)[0])

    def value_and_gradient(self, points: ArrayLike) -> tuple[Array, Array]:
        """V (...) and its gradient (..., d). Beyond the image's border, edges run straight on."""
        values, gradients = self.distances.interpolate(points)
        return np.abs(values), gradients * np.copysign(1.0, values)[..., None]

    def __repr__(self) -> str:
        return f"EdgePotential({self.distances!r}, std {self.std:.3g})"


def describe_boxes(points: Array, image: Image) -> str:
    """Where the points and the image lie, for a message that they do not meet."""
    boxes = (points.min(axis=0), points.max(axis=0)), image.bounds()
    own, grid = (" to ".join(f"({', '.join(f'{value:.4g}' for value in end)})" for end in box) for box in boxes)
    return f"Its points span {own}, and the image {grid}. Positions are in the image's unit, with x along a row."


def _as_grey(image: Image | ArrayLike) -> Image:
    if not isinstance(image, Image) and np.ndim(image) == 3 and np.shape(image)[2] in (3, 4):
        raise ValueError(f"An array of shape {np.shape(image)} seems to be in colour. Pass one channel, or their mean.")
    return as_image(image)


def _labels_touch(values: Array, region: Array) -> bool:
    if values.dtype == bool:
        return False
    for axis in range(values.ndim):
        own, within = np.moveaxis(values, axis, 0), np.moveaxis(region, axis, 0)
        if (within[1:] & within[:-1] & (own[1:] != own[:-1])).any():
            return True
    return False
