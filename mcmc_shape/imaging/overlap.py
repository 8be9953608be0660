"""Telling why a shape and an image do not meet."""

import numpy as np

from mcmc_shape.arrays import Array
from mcmc_shape.geometry.image import Image
from mcmc_shape.geometry.mesh import rms_radius
from mcmc_shape.geometry.units import likely_units
from mcmc_shape.imaging.potential import describe_boxes

_LEAST_SHARE = 0.05
_FACTORS = (1000.0, 10.0, 25.4, 0.001, 0.1, 1 / 25.4)


def check_overlap(points: Array, image: Image, what: str) -> None:
    """Refuse points that lie outside the image, or all within a pixel or two."""
    if points.shape[1] != image.dim:
        raise ValueError(f"{what} has dimension {points.shape[1]}, but the image {image.dim}.")
    if (share := _share(points, image)) < _LEAST_SHARE:
        fault = "does not overlap the image" if rms_radius(points) > image.pixel else "is as small as a pixel"
        raise ValueError(
            f"{what} {fault}. {describe_boxes(points, image)} {likely_cause(points, image, share)}".strip()
        )


def likely_cause(points: Array, image: Image, share: float | None = None) -> str:
    """A sentence on the change of axes or unit that would put much more of the points in the image, if one does."""
    enough = max(0.5, 0.25 + (_share(points, image) if share is None else share))
    flipped = points * [-1.0, -1.0, 1.0][: image.dim]
    axes = "It would lie in the image if x and y changed sign: one is probably in RAS and the other in LPS."
    if _share(flipped, image) > enough:
        return axes
    size = float(np.linalg.norm(image.size * image.spacing))
    for factor in _FACTORS:
        for own, note in [(points, ""), (flipped, f" {axes}")]:
            if _share(own * factor, image) > enough and rms_radius(own) * factor > 0.05 * size:
                return likely_units(factor)[1].replace("target", "image") + note
    ratio = size / (4 * rms_radius(points) + 1e-300)
    return "" if 0.02 < ratio < 100 else likely_units(ratio)[1].replace("target", "image")


def _share(points: Array, image: Image) -> float:
    return float(image.contains(points).mean()) if rms_radius(points) > image.pixel else 0.0
