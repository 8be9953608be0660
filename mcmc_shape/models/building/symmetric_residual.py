"""What the principal modes miss of a subject that has two sides. Most of it is the same on both."""

import numpy as np

from mcmc_shape.arrays import Array
from mcmc_shape.models.building.covariance_prior import CovariancePrior
from mcmc_shape.models.building.pca import Components, falling_eigenpairs
from mcmc_shape.models.building.procrustes import pose_directions
from mcmc_shape.models.building.residual import Residual
from mcmc_shape.models.building.scatter import Scatter


def symmetric_residual(components: Components, pairs: Array, rank: int, *, scale: bool) -> Residual:
    """The covariance that a `CovariancePrior` predicts for a new subject, beyond that of the first `rank` modes.

    Its size is the one under which held-out subjects are likeliest.
    """
    mean, count = components.mean, len(components.scores) // components.copies
    moves = components.scores[:count] @ components.directions.T
    shapes, squares = moves.reshape(count, *mean.shape), list[float]()
    prior = CovariancePrior.fit(shapes, mean, pairs, scale=scale)
    for members, others in prior.held_out(shapes, mean):
        squares.extend(map(Scatter(shapes, mean, others, scale=scale).squared_distance, members))
    pose = pose_directions(mean, scale=scale)
    beside = np.eye(mean.size) - pose @ pose.T
    predicted = (prior.scale_matrix(mean) + moves.T @ moves) * np.mean(squares) / (mean.size - pose.shape[1])
    predicted = beside @ predicted @ beside
    # The least variance of any direction is independent noise, and needs no columns.
    variance = float(np.linalg.eigvalsh(predicted)[pose.shape[1]])
    modes = components.directions[:, :rank] * np.sqrt(components.variances[:rank])
    values, vectors = falling_eigenpairs(predicted - variance * beside - modes @ modes.T)
    return Residual(vectors * np.sqrt(values), max(variance, 0.0))
