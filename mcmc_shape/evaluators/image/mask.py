"""The likelihood of a segmentation."""

import math
from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from mcmc_shape.arrays import Array
from mcmc_shape.evaluators.surface.likelihood import SurfaceEvaluator
from mcmc_shape.geometry.image import Image, as_image
from mcmc_shape.geometry.outlines import count_pieces
from mcmc_shape.imaging.boundary import LEAST_BIAS
from mcmc_shape.imaging.edges import level_edges
from mcmc_shape.imaging.overlap import check_overlap
from mcmc_shape.imaging.regions import foreground
from mcmc_shape.inference.stage import Stage
from mcmc_shape.models.base import Model
from mcmc_shape.models.tangent_planes import Contacts


class MaskEvaluator(SurfaceEvaluator):
    """Fits to the border of a mask, of the `labels` in a label map, or of probabilities above one half.

    The border is taken as a scan, so no start is needed, outlying islands are passed over, and where the image cuts
    the object off nothing is assumed. Cavities are filled, unless the model's surface has several pieces.
    `std` is the least error that `fit` may infer.
    """

    def __init__(
        self,
        model: Model,
        mask: Image | ArrayLike,
        labels: int | Iterable[int] | None = None,
        std: float | None = None,
    ) -> None:
        self.image = as_image(mask)
        if self.image.dim != model.dim:
            raise ValueError(f"The model has dimension {model.dim}, but the mask {self.image.dim}.")
        cells = model.mean_shape().surface_cells()
        super().__init__(model, border_points(self.image, labels, fill=cells is None or count_pieces(cells) == 1), std)

    def contacts(self, shape: Array, smooth: Array, offset: float, share: float) -> Contacts:
        # The border lies anywhere within half a pixel, and a terrace of pixels shares that error.
        found, pixel = super().contacts(shape, smooth, offset, share), self.image.pixel
        stds = np.linalg.norm(found.normals @ self.image.matrix, axis=1) / math.sqrt(12)
        length = float(self.image.spacing.max())
        return found._replace(shared_stds=stds, shared_length=length, common_std=LEAST_BIAS * pixel)

    def check_start(self, stage: Stage) -> None:
        if stage.given or stage.problem.fixed:
            check_overlap((stage.given or stage.at_rest).points(self.model), self.image, "The model, where it starts,")


def border_points(mask: Image, labels: int | Iterable[int] | None, fill: bool) -> Array:
    """Points on the border, in an order that does not depend on how the mask is stored."""
    values = foreground(mask.array, labels)
    region = values > 0.5
    if not region.any() or region.all():
        raise ValueError(f"The mask has no border: {'every' if region.any() else 'no'} pixel is in the foreground.")
    box = ndimage.find_objects(region.view(np.uint8))[0]
    block = mask.around(
        mask.to_world([[own.start for own in box[::-1]], [own.stop for own in box[::-1]]]), mask.spacing.max()
    )
    values, region = values[mask.pixels_of(block)], region[mask.pixels_of(block)]
    if fill:
        values = np.maximum(values, ndimage.binary_fill_holes(region) & ~region)
    edges = level_edges(values, 0.5, mask.spacing[::-1])
    points = block.to_world((edges.pixels + edges.steps)[:, ::-1])
    return points[np.argsort(points @ np.array([1.0, np.e, np.pi])[: mask.dim], kind="stable")]
