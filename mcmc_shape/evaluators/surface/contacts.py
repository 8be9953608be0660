"""A scan's matches with the subject, as tangent planes."""

import math

import numpy as np

from mcmc_shape.arrays import Array
from mcmc_shape.evaluators.surface.distances import Distances
from mcmc_shape.geometry.anchors import Anchors
from mcmc_shape.geometry.normals import VertexNormals, fitted_normals
from mcmc_shape.models.tangent_planes import Contacts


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
            directions.append(fitted_normals(side.searched(smooth)[0], matches.closest.points))
    joined = np.concatenate(directions)
    joined /= np.maximum(np.linalg.norm(joined, axis=1, keepdims=True), 1e-300)
    return Contacts(Anchors.joined(anchors), np.concatenate(targets), joined)


def outlier_log_density(kept: int, dropped: int, reach: float) -> float:
    """Of so many points that lie anywhere within `reach`, with their share integrated out under a uniform prior."""
    share = math.lgamma(kept + 1) + math.lgamma(dropped + 1) - math.lgamma(kept + dropped + 2)
    return share - dropped * math.log(2 * reach)
