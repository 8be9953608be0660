"""The linear, Gaussian shape model."""

import math
from functools import cached_property
from typing import Any, final

import numpy as np
from numpy.typing import ArrayLike

from mcmc_shape.arrays import Array, as_ids, as_points, as_positive
from mcmc_shape.geometry.anchors import Anchors
from mcmc_shape.geometry.landmarks import Landmarks
from mcmc_shape.geometry.mesh import Mesh, as_cells, describe_domain
from mcmc_shape.geometry.noise import PointNoise
from mcmc_shape.models.base import Model

# Scalismo's noise variance when projecting a shape; it keeps a rank-deficient basis solvable.
_PROJECTION_VARIANCE = 1e-5
_WORTH_FACTORING = 40_000

ARRAYS = ("mean", "basis", "cells", "reference")
NUMBERS = ("noise_variance", "noise_length", "guessed", "discrepancy_std", "local_share", "scale_std")
"""With ARRAYS, all that makes up a ShapeModel."""


@final
class ShapeModel(Model):
    """Shapes `mean + basis·α` with α ~ N(0, I), in 2D or 3D.

    `mean` is (n, d). `basis` is (n, d, rank) or (n·d, rank); it includes the standard deviations and
    need not be orthogonal. `reference` is the mesh that the model was built on, by default the mean.
    `noise_variance` is what the model cannot represent: a variance on every coordinate, independent unless
    `noise_length` gives the distance over which it is shared. `guessed` marks a model of a chosen kernel.
    `discrepancy_std` is the usual std of what else a subject may have, `local_share` the variance of its coefficients
    from place to place, and `scale_std` the spread of its log size if the modes leave size out. See `build_model`.
    """

    def __init__(
        self,
        mean: ArrayLike,
        basis: ArrayLike,
        cells: ArrayLike | None = None,
        *,
        reference: ArrayLike | None = None,
        noise_variance: float = 0.0,
        noise_length: float = 0.0,
        guessed: bool = False,
        discrepancy_std: float | None = None,
        local_share: float | None = None,
        scale_std: float | None = None,
    ) -> None:
        self.guessed = bool(guessed)
        self.discrepancy_std = None if discrepancy_std is None else as_positive(discrepancy_std, "discrepancy_std")
        self.local_share = None if local_share is None else float(local_share)
        self.scale_std = None if scale_std is None else as_positive(scale_std, "scale_std")
        self.mean = as_points(mean, "The model's mean")
        self.basis = _as_basis(basis, self.mean.shape)
        self.cells = as_cells(cells, len(self.mean))
        self.reference = self.mean if reference is None else as_points(reference, "The model's reference")
        self.noise_variance, self.noise_length = float(noise_variance), float(noise_length)
        if self.reference.shape != self.mean.shape:
            raise ValueError(f"The reference has shape {self.reference.shape}, but the mean {self.mean.shape}.")
        for name in ("noise_variance", "noise_length", "local_share"):
            if not 0 <= (value := getattr(self, name) or 0.0) < math.inf:
                raise ValueError(f"{name} must be zero or positive, but it is {value}.")

    @property
    def rank(self) -> int:
        return self.basis.shape[2]

    def instance(self, coefficients: ArrayLike) -> Array:
        """The points for coefficients (..., rank), as (..., n, d)."""
        alpha = np.asarray(coefficients)
        if alpha.shape[-1:] != self.basis.shape[2:]:
            raise ValueError(f"The model has rank {self.rank}, but the coefficients have shape {alpha.shape}.")
        if alpha.ndim == 1:
            return self.mean + self._columns.dot(alpha).reshape(self.mean.shape)
        return self._instances(alpha, self._columns.T)

    def jacobian(self, coefficients: Array) -> Array:
        """Derivative of `instance`, (n, d, rank)."""
        return self.basis

    def pull_back(self, coefficients: Array, gradient: Array) -> Array:
        """Turn gradients with respect to the points, (b, n, d), into ones for the coefficients, (b, rank)."""
        return gradient.reshape(len(gradient), -1) @ self._columns

    def coefficients(self, shape: ArrayLike | Mesh, std: float | None = None) -> Array:
        """The coefficients that best explain a shape in the model's frame. It is not aligned first.

        `std` is the noise on the shape's coordinates, by default next to none.
        """
        points = shape.points if isinstance(shape, Mesh) else as_points(shape, "The shape")
        if points.shape != self.mean.shape:
            raise ValueError(
                f"The shape has {describe_domain(points, None)}, but the model {describe_domain(self.mean, None)}. "
                "A shape that is not in correspondence needs a fit."
            )
        gram = self._gram + (self.noise_variance + (std or 0.0) ** 2 or _PROJECTION_VARIANCE) * np.eye(self.rank)
        return np.linalg.solve(gram, (points - self.mean).ravel() @ self._columns)

    def covariance(self, first: int, second: int | None = None) -> Array:
        """Covariance (d, d) of one point, or between two."""
        i, j = as_ids([first, first if second is None else second], self.n_points)
        return self.basis[i] @ self.basis[j].T + (i == j) * self.noise_variance * np.eye(self.dim)

    def marginal(self, where: ArrayLike | Landmarks | Anchors) -> "ShapeModel":
        """The model of these vertices or landmarks alone, in the order given. α keeps its meaning."""
        anchors = self.locate(where)
        mean = anchors.interpolate(self.mean) + anchors.offsets
        kept = {name: getattr(self, name) for name in ("noise_variance", "discrepancy_std", "local_share", "scale_std")}
        return ShapeModel(mean, anchors.interpolate(self.basis), **kept)

    def posterior(
        self,
        where: ArrayLike | Landmarks | Anchors,
        target: ArrayLike | Landmarks,
        std: ArrayLike | None = None,
        *,
        cov: ArrayLike | None = None,
    ) -> "ShapeModel":
        """The exact posterior with the pose fixed, given the points `where` seen at `target`, row by row.

        `target` is in the model's frame, with NaN for what was not seen. The new model has coefficients of its own.
        """
        seen = self.marginal(where)
        points = as_points(target.points if isinstance(target, Landmarks) else target, "The target", allow_nan=True)
        if points.shape != seen.mean.shape:
            raise ValueError(f"The target has shape {points.shape}, but {seen.mean.shape} is needed.")
        if std is None and cov is None and isinstance(target, Landmarks):
            cov = target.covariances
        noise = PointNoise.parse(points.shape, std, cov, ~np.isnan(points))
        noise = noise.widened(self.shared_noise_variance(seen.mean))
        return self.given(seen, np.nan_to_num(points), noise.whitener)

    def given(self, seen: "ShapeModel", points: Array, whitener: Array) -> "ShapeModel":
        """The posterior if the marginal `seen` lies at `points`, with errors that `whitener` makes standard."""
        design = (whitener @ seen.basis).reshape(-1, self.rank)
        residual = np.einsum("kij,kj->ki", whitener, points - seen.mean).ravel()
        values, vectors = np.linalg.eigh(design.T @ design)
        root = vectors / np.sqrt(1 + np.clip(values, 0, None))
        return self.changed(mean=self.instance(root @ (residual @ design @ root)), basis=self._columns @ root)

    def changed(self, **changes: Any) -> "ShapeModel":
        """A model with these arguments in place of this one's."""
        other = ShapeModel(**{name: getattr(self, name) for name in (*ARRAYS, *NUMBERS)} | changes)
        other.unit = self.unit
        return other

    def _few_instances(self, coefficients: Array) -> Array:
        return self._instances(coefficients, self._factor)

    def _instances(self, coefficients: Array, rows: Any) -> Array:
        flat = coefficients.reshape(-1, self.rank) @ rows
        flat += self.mean.ravel()
        return flat.reshape(*coefficients.shape[:-1], *self.mean.shape)

    @cached_property
    def _columns(self) -> Array:
        return self.basis.reshape(-1, self.rank)

    @cached_property
    def _factor(self) -> Any:
        from mcmc_shape.geometry.products import Factor

        return Factor(self._columns.T)

    @cached_property
    def rough(self) -> Any:
        if self.basis.size < _WORTH_FACTORING:
            return self
        from mcmc_shape.models.factored import FactoredModel

        return FactoredModel(self.mean, self.basis)

    @cached_property
    def _gram(self) -> Array:
        return self._columns.T @ self._columns

    def __getstate__(self) -> dict[str, Any]:
        """Without what is derived from the basis, which would be stored as several more copies of it."""
        return {name: own for name, own in vars(self).items() if name not in ("_columns", "_factor", "_gram", "rough")}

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
