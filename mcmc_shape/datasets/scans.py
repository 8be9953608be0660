"""Made-up images of a shape."""

import numpy as np

from mcmc_shape.arrays import as_positive
from mcmc_shape.geometry.image import Image
from mcmc_shape.geometry.mesh import Mesh

# In Hounsfield units, and in pixels.
_TISSUE, _MARROW, _CORTEX = 40.0, 150.0, 1100.0
_WALL, _BLUR, _MARGIN = 2.0, 0.6, 12
_MOST_PIXELS = 30_000_000


def ct_image(
    shape: Mesh, spacing: float = 2.0, noise: float = 30.0, seed: int | np.random.Generator | None = None
) -> Image:
    """A CT-like image of any closed surface or outline: a bright wall around marrow, in soft tissue.

    `noise` is the pixels' std in Hounsfield units. The boundary is at about 500.
    """
    from scipy import ndimage

    from mcmc_shape.geometry.raster import inside

    low, high = shape.points.min(axis=0), shape.points.max(axis=0)
    size = np.ceil((high - low) / as_positive(spacing, "spacing")).astype(int) + 2 * _MARGIN
    if size.prod(dtype=float) > _MOST_PIXELS:
        raise ValueError(f"A spacing of {spacing} would need {' x '.join(map(str, size))} pixels. Choose a wider one.")
    grid = Image(np.zeros(size[::-1], np.float32), low - _MARGIN * spacing, spacing)
    shifts = spacing * (np.indices((2,) * shape.dim).reshape(shape.dim, -1).T / 2 - 0.25)
    for shift in shifts:
        grid.array += inside(shape.with_points(shape.points + shift), grid) / np.float32(len(shifts))
    marrow = ndimage.distance_transform_edt(grid.array > 0.5) > _WALL + 0.5
    values = ndimage.gaussian_filter(_TISSUE + (_CORTEX - _TISSUE) * grid.array - (_CORTEX - _MARROW) * marrow, _BLUR)
    values += noise * np.random.default_rng(seed).standard_normal(values.shape, np.float32)
    return grid.with_array(np.rint(values).clip(-32768, 32767).astype(np.int16))
