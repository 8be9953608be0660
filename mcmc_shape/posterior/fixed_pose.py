"""The analytic posterior of landmarks with the pose known, for comparison."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mcmc_shape.arrays import Array
from mcmc_shape.geometry.pose import Pose
from mcmc_shape.inference.density import design
from mcmc_shape.models.base import Model
from mcmc_shape.models.chart import Chart
from mcmc_shape.models.sample import Sample, Samples


def fixed_pose_covariances(part: Model, landmarks: Sequence[Any], samples: Samples, pose: Pose) -> Array:
    """Covariances (k, d, d) of the points of `part`, linearised at the mean draw, whose named parameters are held."""
    middle = Sample.from_pose(pose, samples.coefficients.mean(axis=0))
    middle = middle.replace(extras=samples.extras.mean(axis=0), unknowns=samples.unknowns)
    chart = Chart(middle, middle.center, free_pose=False)
    named = chart.first_extra + np.arange(len(samples.unknowns.priors))
    seen = np.delete(np.concatenate([design(term, chart, middle) for term in landmarks]), named, axis=1)
    root = np.linalg.inv(np.linalg.cholesky(np.eye(seen.shape[1]) + seen.T @ seen))
    basis = np.delete(chart.jacobian(part, middle), named, axis=2) @ root.T
    return basis @ basis.mT
