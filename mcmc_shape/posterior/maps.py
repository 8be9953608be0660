"""A fit, back in an image's grid."""

import numpy as np
from numpy.typing import ArrayLike

from mcmc_shape.geometry.image import Image, as_image
from mcmc_shape.geometry.mesh import Mesh
from mcmc_shape.geometry.raster import count_inside
from mcmc_shape.posterior.posterior import Posterior


def label_map(shape: Posterior | Mesh, image: Image | ArrayLike) -> Image:
    """1 where a pixel's centre lies within a closed shape, or a posterior's mean shape, and 0 elsewhere."""
    mesh = shape.mean_shape() if isinstance(shape, Posterior) else shape
    return _share_inside([mesh], as_image(image), np.uint8)


def probability_map(posterior: Posterior, image: Image | ArrayLike, draws: int = 200) -> Image:
    """The chance that each pixel's centre lies within the subject, from this many possible subjects."""
    if not isinstance(draws, int | np.integer) or draws < 1:
        raise ValueError(f"draws must be a whole number, at least 1, but it is {draws!r}.")
    return _share_inside(posterior.shapes(draws), as_image(image), np.float32)


def _share_inside(shapes: list[Mesh], image: Image, dtype: type) -> Image:
    if shapes[0].dim != image.dim:
        raise ValueError(f"The shape has dimension {shapes[0].dim}, but the image {image.dim}.")
    block = image.around(np.concatenate([shape.points for shape in shapes]))
    shares: np.ndarray = np.zeros(image.array.shape, dtype)
    np.divide(count_inside(shapes, block), np.float32(len(shapes)), shares[image.pixels_of(block)], casting="unsafe")
    return image.with_array(shares)
