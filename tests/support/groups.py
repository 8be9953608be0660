"""Studies of a linear Gaussian model, whose posteriors are known exactly."""

import numpy as np

from mcmc_shape.cohort.moments import Moments

PLACES = np.linspace(0, 1, 30)
# A smooth curve of 30 values from 12 standard normals. The first 8 are the scores.
BASIS = np.cos(np.pi * np.outer(PLACES, np.arange(12))) / (1 + np.arange(12))
_SCORES = 8


def moments(truths, seen, std, rng):
    """Each subject's Moments, if its curve is measured at the places `seen` with this noise."""
    design = BASIS[seen] / std
    covariances = np.array([np.linalg.inv(np.eye(12) + design.T @ design), np.eye(12)])
    means = rng.normal(truths @ design.T) @ design @ covariances[0]
    variances, cross = np.einsum("mi,pij,mj->pm", BASIS, covariances, BASIS), covariances[:, :_SCORES] @ BASIS.T
    both = np.stack([means, 0 * means], axis=1)
    return [
        Moments(own @ BASIS.T, variances, own[:, :_SCORES], covariances[:, :_SCORES, :_SCORES], cross) for own in both
    ]
