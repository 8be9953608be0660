"""A scan's matches with the subject, as tangent planes, and the prior of their noise."""

import numpy as np

from mcmc_shape.arrays import Array
from mcmc_shape.evaluators.surface.distances import Distances
from mcmc_shape.geometry.anchors import Anchors
from mcmc_shape.geometry.bulge import sagittas
from mcmc_shape.geometry.mesh import unit_vectors
from mcmc_shape.geometry.normals import VertexNormals, fitted_normals
from mcmc_shape.models.tangent_planes import Contacts
from mcmc_shape.models.unknowns import Prior

# As shares of the radius: the least noise, and the median of any more. Then the std of that one's logarithm.
_FINEST, _USUAL_NOISE, _NOISE_SPREAD = 0.0005, 0.006, 1.2


def scan_contacts(sides: list[Distances], shape: Array, smooth: Array, normals: VertexNormals | None) -> Contacts:
    """Where the vertices `shape` are closest to the scan. The planes are tangent to the vertices `smooth`."""
    anchors, targets, directions = [], [], []
    for side in sides:
        matches = side.match(shape)
        anchors.append(Anchors(*side.ends(matches), np.zeros(matches.gaps.shape)))
        targets.append(anchors[-1].interpolate(shape) + matches.gaps)
        if normals:
            directions.append(anchors[-1].interpolate(normals.at(smooth)))
        else:
            directions.append(fitted_normals(side.searched(shape)[0], matches.closest.points))
    places = Anchors.joined(anchors)
    heights = sagittas(shape[places.ids], normals.at(shape)[places.ids], places.weights) if normals else 0.0
    return Contacts(places, np.concatenate(targets), unit_vectors(np.concatenate(directions)), sagittas=heights)


def noise_prior(least: float | None, radius: float) -> Prior:
    """The data's own noise, and in quadrature whatever else is too fine for the model's mesh."""
    least, more = least or _FINEST * radius, Prior.log_normal(_USUAL_NOISE * radius, _NOISE_SPREAD)
    return Prior(np.hypot(least, more.quantiles), f"hypot({least:.3g}, {more.text})", "boundary")
