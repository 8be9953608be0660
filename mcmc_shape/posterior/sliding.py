"""Noticing draws that have slid further than tangent planes can hold them."""

from typing import Any

import numpy as np

_DRAWS, _TARGETS = 32, 100
# As shares of the radius: a slide worth looking into, and how far from the data a subject has left them.
_FAR_SLIDE, _LEFT = 0.1, 0.05
_MOST_LEFT = 0.1


def slid_off(posterior: Any) -> list[str]:
    """A plane has no edge, so a subject can slide along a plain shaft until its end has passed the data."""
    from mcmc_shape.geometry.closest import MovingSurface

    model, planes = posterior.model, posterior.planes[0]
    targets = planes.sources[0].contacts.targets[:_TARGETS]
    places = posterior.samples[posterior.spaced_rows(_DRAWS).ravel()].points(model.marginal(planes.anchors))
    slide, cells = np.sqrt(places.var(axis=0).sum(axis=1).mean()), model.mean_shape().surface_cells()
    if cells is None or slide < _FAR_SLIDE * model.radius:
        return []
    shapes = np.array([shape.points for shape in posterior.shapes(_DRAWS)])
    squares = MovingSurface(model.mean, cells).closest(shapes, targets).squared_distances
    if (share := np.mean(squares.max(axis=1) > (_LEFT * model.radius) ** 2)) <= _MOST_LEFT:
        return []
    return [
        f"The data let the model slide so far along them that {share:.0%} of the draws no longer reach them all. "
        "Add a landmark, or more of the surface."
    ]
