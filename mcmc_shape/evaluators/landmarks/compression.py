"""The squared errors of any number of landmarks, at a cost that depends only on the model's rank."""

import numpy as np

from mcmc_shape.arrays import Array
from mcmc_shape.models.linear import ShapeModel
from mcmc_shape.models.sample import Samples


class CompressedErrors:
    """For a linear model, and noise that looks the same after any rotation.

    In the model's frame an error is mean + Qα − M⁻¹(y − shift), which is linear in α, M⁻¹ and M⁻¹·shift.
    The triangular factor of that map keeps every length, and is no larger than the number of those unknowns.
    """

    def __init__(self, part: ShapeModel, target: Array, weights: Array) -> None:
        count, dim = target.shape
        self._on_model, self._on_target = part.mean.mean(axis=0), target.mean(axis=0)
        places = np.column_stack([target - self._on_target, np.ones(count)])
        by_pose = np.einsum("ki,ab->kaib", -places, np.eye(dim)).reshape(count, dim, -1)
        design = np.concatenate([(part.mean - self._on_model)[..., None], by_pose, part.basis], axis=2)
        design = (weights[:, None, None] * design).reshape(count * dim, -1)
        rows = np.transpose(np.linalg.qr(design, mode="r") if len(design) > design.shape[1] else design)
        self._by_pose, self._by_shape = np.split(np.ascontiguousarray(rows), [-part.rank])

    def squares(self, samples: Samples) -> Array:
        """The sum of squared, weighted errors of each sample."""
        growth = samples.scale**2
        inverse = samples.matrix / growth[:, None, None]  # Transposed, which for scale·R is this.
        middle = np.einsum("bi,bia->ba", self._on_target - samples.center - samples.translation, inverse)
        middle += samples.center - self._on_model
        errors = np.column_stack([np.ones(len(samples)), inverse.reshape(len(samples), -1), middle]) @ self._by_pose
        errors += samples.coefficients @ self._by_shape
        return growth * np.einsum("be,be->b", errors, errors)
