"""What every shape model offers."""

import math
from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from mcmc_shape.arrays import Array, as_ids, as_points
from mcmc_shape.display import card
from mcmc_shape.geometry.anchors import Anchors, anchor
from mcmc_shape.geometry.landmarks import Landmarks
from mcmc_shape.geometry.mesh import Mesh, rms_radius
from mcmc_shape.models.description import model_table
from mcmc_shape.models.noise_field import redundancy, wave_basis


class Model(ABC):
    """Turns coefficients α ~ N(0, I) into points, and gives the derivative. That is all that fitting needs.

    `noise_variance` is what the model cannot represent: a variance on every coordinate. Points within about
    `noise_length` share it. On cells it is then drawn as a field with correlation exp(−r²/noise_length²).
    """

    mean: Array
    reference: Array
    unit: str | None = None
    """What results and pictures call the length unit, such as "mm". Model files do not say, so it is yours to set."""
    cells: Array | None
    noise_variance: float
    noise_length: float = 0.0
    guessed: bool = False
    """Whether the variation comes from a kernel that someone chose, and not from examples."""

    @property
    @abstractmethod
    def rank(self) -> int:
        """The number of coefficients."""

    @abstractmethod
    def instance(self, coefficients: ArrayLike) -> Array:
        """The points for coefficients (..., rank), as (..., n, d)."""

    @abstractmethod
    def jacobian(self, coefficients: Array) -> Array:
        """Derivative (n, d, rank) of `instance` at coefficients (rank,)."""

    @abstractmethod
    def pull_back(self, coefficients: Array, gradient: Array) -> Array:
        """Turn gradients with respect to the points, (b, n, d), into ones for the coefficients, (b, rank)."""

    @abstractmethod
    def coefficients(self, shape: ArrayLike | Mesh, std: float | None = None) -> Array:
        """The coefficients that best explain a shape in the model's frame, whose coordinates have noise `std`."""

    @abstractmethod
    def marginal(self, where: ArrayLike | Landmarks | Anchors) -> Self:
        """The model of these vertices or landmarks alone, in the order given. α keeps its meaning."""

    @property
    def rough(self) -> Any:
        """Something whose `instance` and `pull_back` for batches are quicker, and right to five digits."""
        return self

    def _few_instances(self, coefficients: Array) -> Array:
        """`instance`, but quicker for a few chains at the cost of loading numba."""
        return self.instance(coefficients)

    @property
    def n_points(self) -> int:
        return len(self.mean)

    @property
    def dim(self) -> int:
        return self.mean.shape[1]

    @cached_property
    def center(self) -> Array:
        """The average vertex of the mean: the default centre of rotation."""
        return self.mean.mean(axis=0)

    @cached_property
    def radius(self) -> float:
        """Root mean square distance of the mean's vertices from their average."""
        return rms_radius(self.mean)

    def shared_noise_variance(self, places: Array) -> float:
        """`noise_variance` for a likelihood of these places on the mean: more, if they are close enough to share it."""
        if not self.noise_length:
            return self.noise_variance
        return self.noise_variance * float(redundancy(places, np.array([self.noise_length]))[0])

    def _repr_html_(self) -> str:
        return card(repr(self), [], [model_table(self)])

    def mean_shape(self) -> Mesh:
        return Mesh(self.mean, self.cells)

    def sample(self, seed: int | np.random.Generator | None = None) -> Mesh:
        """A random subject, with the variation that the basis cannot represent."""
        rng = np.random.default_rng(seed)
        points = self.instance(rng.standard_normal(self.rank))
        if self.noise_length and self.cells is not None:
            waves = wave_basis(self.mean, self.noise_length, rng)
            noise = waves @ rng.standard_normal((waves.shape[1], self.dim))
        else:
            noise = rng.standard_normal(points.shape)
        return Mesh(points + math.sqrt(self.noise_variance) * noise, self.cells)

    def log_density(self, coefficients: ArrayLike | Mesh) -> Any:
        """log N(α; 0, I) for coefficients (..., rank). A Mesh is first projected onto the model."""
        alpha = self.coefficients(coefficients) if isinstance(coefficients, Mesh) else np.asarray(coefficients)
        if alpha.shape[-1:] != (self.rank,):
            raise ValueError(f"The model has rank {self.rank}, but the coefficients have shape {alpha.shape}.")
        squared = alpha.dot(alpha) if alpha.ndim == 1 else np.vecdot(alpha, alpha)
        return -0.5 * (squared + alpha.shape[-1] * math.log(2 * math.pi))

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

    def locate_among(self, landmarks: Landmarks, row: int) -> Anchors:
        """`locate` for one landmark. All of them decide whether they lie on the mean or on the reference."""
        if not landmarks.placed[row]:
            return self.locate(landmarks.select([row]))
        return self.locate(landmarks.points[landmarks.placed]).select(np.array([landmarks.placed[:row].sum()]))
