"""The linear, Gaussian shape model."""

import math
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mcmc_shape.arrays import Array, as_ids, as_points
from mcmc_shape.geometry.anchors import Anchors, anchor
from mcmc_shape.geometry.landmarks import Landmarks
from mcmc_shape.geometry.mesh import Mesh, as_cells, describe_domain, rms_radius
from mcmc_shape.geometry.noise import PointNoise

# Scalismo's noise variance when projecting a shape; it keeps a rank-deficient basis solvable.
_PROJECTION_VARIANCE = 1e-5


class ShapeModel:
    """Shapes `mean + basis·α` with α ~ N(0, I), in 2D or 3D.

    `mean` is (n, d). `basis` is (n, d, rank) or (n·d, rank); it includes the standard deviations and
    need not be orthogonal. `reference` is the mesh that the model was built on, by default the mean.
    `noise_variance` is what the model cannot represent: an independent variance on every coordinate.
    """

    def __init__(
        self,
        mean: ArrayLike,
        basis: ArrayLike,
        cells: ArrayLike | None = None,
        *,
        reference: ArrayLike | None = None,
        noise_variance: float = 0.0,
    ) -> None:
        self.mean = as_points(mean, "The model's mean")
        self.basis = _as_basis(basis, self.mean.shape)
        self.cells = as_cells(cells, len(self.mean))
        self.reference = self.mean if reference is None else as_points(reference, "The model's reference")
        self.noise_variance = float(noise_variance)
        if self.reference.shape != self.mean.shape:
            raise ValueError(f"The reference has shape {self.reference.shape}, but the mean {self.mean.shape}.")
        if not 0 <= self.noise_variance < math.inf:
            raise ValueError(f"noise_variance must be zero or positive, but it is {noise_variance}.")
        self._columns = self.basis.reshape(-1, self.rank)

    @property
    def n_points(self) -> int:
        return len(self.mean)

    @property
    def dim(self) -> int:
        return self.mean.shape[1]

    @property
    def rank(self) -> int:
        return self.basis.shape[2]

    @cached_property
    def center(self) -> Array:
        """The average vertex of the mean: the default centre of rotation."""
        return self.mean.mean(axis=0)

    @cached_property
    def radius(self) -> float:
        """Root mean square distance of the mean's vertices from their average."""
        return rms_radius(self.mean)

    def mean_shape(self) -> Mesh:
        return Mesh(self.mean, self.cells)

    def instance(self, coefficients: ArrayLike) -> Array:
        """The points for coefficients (..., rank), as (..., n, d)."""
        alpha = np.asarray(coefficients)
        if alpha.shape[-1:] != self.basis.shape[2:]:
            raise ValueError(f"The model has rank {self.rank}, but the coefficients have shape {alpha.shape}.")
        if alpha.ndim == 1:
            return self.mean + self._columns.dot(alpha).reshape(self.mean.shape)
        flat = alpha.reshape(-1, self.rank) @ self._columns.T
        return self.mean + flat.reshape(*alpha.shape[:-1], *self.mean.shape)

    def jacobian(self, coefficients: Array) -> Array:
        """Derivative of `instance`, (n, d, rank)."""
        return self.basis

    def pull_back(self, coefficients: Array, gradient: Array) -> Array:
        """Turn gradients with respect to the points, (b, n, d), into ones for the coefficients, (b, rank)."""
        return gradient.reshape(len(gradient), -1) @ self._columns

    def sample(self, seed: int | np.random.Generator | None = None) -> Mesh:
        """A random subject, with the variation that the basis cannot represent."""
        rng = np.random.default_rng(seed)
        points = self.instance(rng.standard_normal(self.rank))
        return Mesh(points + math.sqrt(self.noise_variance) * rng.standard_normal(points.shape), self.cells)

    def log_density(self, coefficients: ArrayLike | Mesh) -> Any:
        """log N(α; 0, I) for coefficients (..., rank). A Mesh is first projected onto the model."""
        alpha = self.coefficients(coefficients) if isinstance(coefficients, Mesh) else np.asarray(coefficients)
        if alpha.shape[-1:] != self.basis.shape[2:]:
            raise ValueError(f"The model has rank {self.rank}, but the coefficients have shape {alpha.shape}.")
        squared = alpha.dot(alpha) if alpha.ndim == 1 else np.vecdot(alpha, alpha)
        return -0.5 * (squared + alpha.shape[-1] * math.log(2 * math.pi))

    def coefficients(self, shape: ArrayLike | Mesh) -> Array:
        """The coefficients that best explain a shape in the model's frame. It is not aligned first."""
        points = shape.points if isinstance(shape, Mesh) else as_points(shape, "The shape")
        if points.shape != self.mean.shape:
            raise ValueError(
                f"The shape has {describe_domain(points, None)}, but the model {describe_domain(self.mean, None)}. "
                "A shape that is not in correspondence needs a fit."
            )
        gram = self._gram + (self.noise_variance or _PROJECTION_VARIANCE) * np.eye(self.rank)
        return np.linalg.solve(gram, (points - self.mean).ravel() @ self._columns)

    def covariance(self, first: int, second: int | None = None) -> Array:
        """Covariance (d, d) of one point, or between two."""
        i, j = as_ids([first, first if second is None else second], self.n_points)
        return self.basis[i] @ self.basis[j].T + (i == j) * self.noise_variance * np.eye(self.dim)

    def locate(self, where: ArrayLike | Landmarks | Anchors) -> Anchors:
        """Tie vertex ids, or landmarks placed on the mean or on the reference, to the model's vertices."""
        if isinstance(where, Anchors):
            return where
        if not isinstance(where, Landmarks) and np.ndim(where) < 2:
            return Anchors.at_vertices(as_ids(np.atleast_1d(where), self.n_points), self.dim)
        points = as_points(where.points if isinstance(where, Landmarks) else where, "The model's landmark set")
        if points.shape[1] != self.dim:
            raise ValueError(f"The model's landmarks have dimension {points.shape[1]}, but the model {self.dim}.")
        surfaces = [self.mean] if self.reference is self.mean else [self.mean, self.reference]
        options = [anchor(points, vertices, self.cells) for vertices in surfaces]
        return min(options, key=lambda anchors: float(np.linalg.norm(anchors.offsets)))

    def marginal(self, where: ArrayLike | Landmarks | Anchors) -> "ShapeModel":
        """The model of these vertices or landmarks alone, in the order given. α keeps its meaning."""
        anchors = self.locate(where)
        mean = anchors.interpolate(self.mean) + anchors.offsets
        return ShapeModel(mean, anchors.interpolate(self.basis), noise_variance=self.noise_variance)

    def posterior(
        self,
        where: ArrayLike | Landmarks | Anchors,
        target: ArrayLike | Landmarks,
        std: ArrayLike | None = None,
        *,
        cov: ArrayLike | None = None,
    ) -> "ShapeModel":
        """The exact posterior with the pose fixed, given the points `where` seen at `target`, row by row.

        `target` is in the model's frame. The new model has coefficients of its own.
        """
        seen = self.marginal(where)
        points = as_points(target.points if isinstance(target, Landmarks) else target, "The target")
        if points.shape != seen.mean.shape:
            raise ValueError(f"The target has shape {points.shape}, but {seen.mean.shape} is needed.")
        if std is None and cov is None and isinstance(target, Landmarks):
            cov = target.covariances
        whitener = PointNoise.parse(points.shape, std, cov).widened(self.noise_variance).whitener
        design = (whitener @ seen.basis).reshape(-1, self.rank)
        residual = np.einsum("kij,kj->ki", whitener, points - seen.mean).ravel()
        values, vectors = np.linalg.eigh(design.T @ design)
        root = vectors / np.sqrt(1 + np.clip(values, 0, None))
        return ShapeModel(
            self.instance(root @ (residual @ design @ root)),
            self._columns @ root,
            self.cells,
            reference=self.reference,
            noise_variance=self.noise_variance,
        )

    @cached_property
    def _gram(self) -> Array:
        return self._columns.T @ self._columns

    def __repr__(self) -> str:
        return f"ShapeModel(rank {self.rank}, {describe_domain(self.mean, self.cells)})"


def _as_basis(basis: ArrayLike, shape: tuple[int, ...]) -> Array:
    array = np.ascontiguousarray(basis, dtype=np.float64)
    n, dim = shape
    if array.shape[:-1] not in (shape, (n * dim,)) or array.shape[-1] == 0:
        raise ValueError(
            f"The basis must have shape ({n}, {dim}, rank) or ({n * dim}, rank) to go with the mean, "
            f"but its shape is {array.shape}."
        )
    if not np.isfinite(array).all():
        raise ValueError("The model's basis has NaN or infinite values.")
    return array.reshape(n, dim, -1)
