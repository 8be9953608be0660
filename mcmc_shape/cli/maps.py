"""What the commands add to the results of a fit to an image."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import mcmc_shape as ms

if TYPE_CHECKING:
    from mcmc_shape.geometry.mesh import Mesh
    from mcmc_shape.posterior.posterior import Posterior

MAP_FILES = ("fit_label.nrrd", "fit_probability.nrrd")


def write_maps(posterior: "Posterior", mean: "Mesh", folder: Path) -> None:
    """Put a closed shape back in the grid of the image that it was fitted to, if there is one."""
    if (image := _image_of(posterior)) is None:
        return
    from mcmc_shape.geometry.raster import is_closed

    if is_closed(mean):
        ms.write_image(ms.label_map(mean, image), folder / MAP_FILES[0])
        ms.write_image(ms.probability_map(posterior, image), folder / MAP_FILES[1])


def image_figures(posterior: "Posterior") -> dict[str, Any]:
    """The fit drawn over its image, by caption. The figure is not pyplot's, so it needs no display and no closing."""
    cells = posterior.model.cells
    if (image := _image_of(posterior)) is None or cells is None or cells.shape[1] < image.dim:
        return {}
    from matplotlib.figure import Figure

    figure = Figure((8, 5), layout="constrained")
    if image.dim == 2:
        return {"The fit over the image": ms.plots.plot_outline(posterior, image, ax=figure.add_subplot())}
    axes = ms.plots.plot_slices(posterior, image, figure.subplots(1, 3))
    return {"The fit (orange) and its 90% band (blue) in three planes of the image": axes[0]}


def _image_of(posterior: "Posterior") -> Any:
    return next((term.image for term in posterior.likelihoods if term.image is not None), None)
