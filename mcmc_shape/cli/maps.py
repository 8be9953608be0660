"""What the commands add to the results of a fit to an image."""

from pathlib import Path
from typing import TYPE_CHECKING

import mcmc_shape as ms

if TYPE_CHECKING:
    from mcmc_shape.geometry.mesh import Mesh
    from mcmc_shape.posterior.posterior import Posterior

MAP_FILES = ("fit_label.nrrd", "fit_probability.nrrd")


def write_maps(posterior: "Posterior", mean: "Mesh", folder: Path) -> None:
    """Put a closed shape back in the grid of the image that it was fitted to, if there is one."""
    if (image := posterior.image) is None:
        return
    from mcmc_shape.geometry.raster import is_closed

    if is_closed(mean):
        ms.write_image(ms.label_map(mean, image), folder / MAP_FILES[0])
        ms.write_image(ms.probability_map(posterior, image), folder / MAP_FILES[1])
