"""What aligned shapes and a `CovariancePrior` predict for one of them, from the others alone."""

import math
from typing import NamedTuple

import numpy as np
from scipy.linalg.blas import dger
from scipy.linalg.lapack import dpotrf, dtrtri

from mcmc_shape.arrays import Array
from mcmc_shape.models.building.covariance_prior import CovariancePrior
from mcmc_shape.models.building.procrustes import pose_directions

# A smaller ratio between the diagonal entries of a Cholesky factor is rounding error.
_SINGULAR = 1e-6


class Conditional(NamedTuple):
    """Some `landmarks` of a shape lie `move` (k, d) + `root` (k, d, m)·normals/√χ²(`dof`) from where they are."""

    landmarks: Array
    move: Array
    root: Array
    dof: float

    def covariances(self, dof: float) -> Array:
        return self.root @ self.root.mT / (dof - 2)


class Scatter:
    """The inverse of Ψ + S, with no information along the poses of `mean`. It follows the shapes as they move.

    A shape is taken out of it by Sherman and Morrison's formula.
    """

    def __init__(self, shapes: Array, mean: Array, prior: CovariancePrior, *, scale: bool) -> None:
        self.data, pose = shapes.reshape(len(shapes), -1).copy(), pose_directions(mean, scale=scale)
        self.center, self.ratio = self.data.mean(axis=0), len(shapes) / (len(shapes) - 1)
        self.dof = prior.strength + len(shapes) - 1 + mean.size - pose.shape[1]
        total = prior.scale_matrix(mean) + (self.data - self.center).T @ (self.data - self.center)
        inverse = np.linalg.inv(total + total.trace() / len(total) * pose @ pose.T)
        along = inverse @ pose
        inverse -= along @ np.linalg.solve(pose.T @ along, along.T)
        self.precision = np.ascontiguousarray((inverse + inverse.T) / 2)

    def squared_distance(self, index: int) -> float:
        """A shape's Mahalanobis distance from the others, by their Ψ + S."""
        offset, pull, _ = self._left_out(index)
        return float(offset @ pull)

    def given_the_rest(self, index: int, unknown: Array, matrix: Array) -> Conditional | None:
        """The `unknown` (n, d) coordinates of a shape, in a frame whose moves `matrix` takes to the aligned one.

        None if the rest cannot fix its pose.
        """
        offset, pull, weight = self._left_out(index)
        landmarks = np.flatnonzero(unknown.any(axis=1))
        rows, free = self._rows(landmarks, len(matrix)), unknown[landmarks].ravel()
        axes = np.einsum("ab,ij->aibj", np.eye(len(landmarks)), matrix).reshape(len(rows), -1)[free]
        block = self.precision[rows[:, None], rows] + weight * np.outer(pull[rows], pull[rows])
        factor, failed = dpotrf(axes @ block @ axes.T, lower=True)
        if failed or factor.diagonal().min() < _SINGULAR * factor.diagonal().max():
            return None
        root: Array = np.zeros((len(rows), len(axes)))
        root[free] = dtrtri(factor, lower=True)[0].T
        evidence, root = (axes @ pull[rows]) @ root[free], root.reshape(len(landmarks), len(matrix), -1)
        spread = math.sqrt(self.ratio + offset @ pull - evidence @ evidence)
        return Conditional(landmarks, -root @ evidence, spread * root, self.dof - len(axes))

    def move(self, index: int, landmarks: Array, moves: Array) -> None:
        offset, pull, weight = self._left_out(index)
        dger(weight, pull, pull, a=self.precision.T, overwrite_a=True)
        rows, step = self._rows(landmarks, moves.shape[1]), moves.ravel()
        self.data[index, rows] += step
        self.center[rows] += step / len(self.data)
        offset[rows] += step
        pull += step @ self.precision[rows]
        dger(-1 / (self.ratio + offset @ pull), pull, pull, a=self.precision.T, overwrite_a=True)

    def _left_out(self, index: int) -> tuple[Array, Array, float]:
        """A shape's offset from the others' mean; P·offset for their precision P; and w in P = ours + w·pull·pullᵀ."""
        offset = self.ratio * (self.data[index] - self.center)
        pull = self.precision @ offset
        left = self.ratio - offset @ pull
        return offset, pull * (self.ratio / left), left / self.ratio**2

    @staticmethod
    def _rows(landmarks: Array, dim: int) -> Array:
        return (landmarks[:, None] * dim + np.arange(dim)).ravel()
