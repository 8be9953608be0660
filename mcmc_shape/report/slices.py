"""Stacks of slices through a volume, with the fit's outline, for the reader to step through."""

import base64
import io
from typing import Any

import numpy as np

from mcmc_shape.arrays import Array
from mcmc_shape.geometry.image import Image
from mcmc_shape.geometry.mesh import Mesh

_SLICES, _MOST_PIXELS, _UNITS = 21, 320, 2000


def stacks(spread: Mesh, image: Image) -> list[dict[str, Any]]:
    """For each of the world's planes: its name, its size in the outlines' units, its slices and the first to show."""
    from matplotlib.image import imsave

    from mcmc_shape.plots import slices

    cells: Any = spread.surface_cells()
    (low, high), centre = slices.surroundings(spread, image), slices.fullest(spread.points, cells, image)
    within = spread.points[image.contains(spread.points)]
    within = within if len(within) else spread.points
    window = slices.window_of([slices.resampled(image, centre, low, high, *plane[2:]) for plane in slices.PLANES])
    found = []
    for name, across, right, up in slices.PLANES:
        heights = np.linspace(within[:, across].min(), within[:, across].max(), _SLICES + 2)[1:-1]
        size, shown = (high - low)[[right, up]], []
        # As radiologists look: the front is up in an axial plane, and the head in the others.
        corner, zoom = np.array([low[right], low[up] if up == 1 else high[up]]), _UNITS / size.max()
        steps = zoom * np.array([1, 1 if up == 1 else -1])
        for height in heights:
            at, picture = np.where(np.arange(3) == across, height, centre), io.BytesIO()
            values = slices.resampled(image, at, low, high, right, up, _MOST_PIXELS).filled(window[0])
            imsave(
                picture, values, *window, "gray", "jpeg", "upper" if up == 1 else "lower", pil_kwargs={"quality": 85}
            )
            fit, *band = (
                _path((slices.section(points, cells, across, height)[..., [right, up]] - corner) * steps)
                for points in [spread.points, *slices.band(spread, 0.9)]
            )
            jpeg = base64.b64encode(picture.getvalue()).decode()
            shown.append({"at": f"{'xyz'[across]} = {height:.4g}", "jpeg": jpeg, "fit": fit, "band": "".join(band)})
        first = int(np.abs(heights - centre[across]).argmin())
        found.append({"name": name, "size": np.rint(zoom * size).tolist(), "slices": shown, "first": first})
    return found


def _path(segments: Array) -> str:
    return "".join("M{},{} {},{}".format(*ends) for ends in np.rint(segments).astype(int).reshape(-1, 4).tolist())
