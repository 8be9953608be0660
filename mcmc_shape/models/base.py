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
from mcmc_shape.models.fields import FieldKernel
from mcmc_shape.models.noise_field import redundancy

USUAL_SCALE_STD = 0.03
"""The spread of the log size factor, for a model whose modes hold size already."""
LEAST_DISCREPANCY = 0.003
"""As a share of the radius: the `discrepancy_std` of a model that has measured its residual. Data can raise it."""

# As a share of the radius: places this close are the same one, whatever a file's rounding did.
_SAME_PLACE = 1e-4
_SPECTRUM_POINTS = 2000
# A mode counts half at this share of the harmonic mean of the variances before it. A PCA's lie near a third.
_NEGLIGIBLE_MODE = 0.05


class Model(ABC):
    """Turns coefficients α ~ N(0, I) into points, and gives the derivative. That is all that fitting needs.

    `noise_variance` is the residual that the model states: a variance on every coordinate. Points within about
    `noise_length` share it, with correlation exp(−r²/noise_length²); without cells, they share half of it.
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
    discrepancy_std: float | None = None
    """The prior median of the discrepancy's std, beyond the stated residual. If None, the modes imply one."""
    local_share: float | None = None
    """The variance of the coefficients from place to place on a subject. If None, the rank implies one."""
    scale_std: float | None = None
    """The spread of the subjects' log size, if size was taken out of the modes. Fits then always allow for it."""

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

    @property
    def left_out_std(self) -> float:
        """What the modes' spectrum implies that they miss of a new subject, on each coordinate.

        A PCA of r + 1 shapes, with variances λ, leaves one that it has not seen about r²/Σ(1/λ) of squared error.
        """
        return self.effective_rank / math.sqrt(self._spectrum[1])

    @property
    def effective_rank(self) -> float:
        """The rank, in which a mode far smaller than those before it counts for less, as it adds nothing."""
        return self._spectrum[0]

    @cached_property
    def _spectrum(self) -> tuple[float, float]:
        """The effective rank, and Σ(1/λ) with the same weights."""
        modes = self.jacobian(np.zeros(self.rank))[:: math.ceil(self.n_points / _SPECTRUM_POINTS)]
        columns = modes.reshape(-1, self.rank)
        variances = np.linalg.eigvalsh(columns.T @ columns) / len(columns)
        if not variances[-1] > 0:
            return 0.0, math.inf
        count, inverses = 1.0, 1 / variances[-1]
        for variance in np.maximum(variances[-2::-1], 0):
            inverse = variance / (variance**2 + (_NEGLIGIBLE_MODE * count / inverses) ** 2)
            count, inverses = count + variance * inverse, inverses + inverse
        return count, inverses

    def residual_kernel(self) -> FieldKernel:
        """The covariance of the stated residual."""
        share = 0.0 if not self.noise_length else 0.5 if self.cells is None else 1.0
        smooth = np.array([[share * self.noise_variance], [self.noise_length]])[:, : bool(share * self.noise_variance)]
        return FieldKernel(smooth[0], smooth[1], (1 - share) * self.noise_variance, _SAME_PLACE * self.radius)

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
        points, kernel = self.instance(rng.standard_normal(self.rank)), self.residual_kernel()
        waves = kernel.waves(self.mean, rng)
        points = points + waves @ rng.standard_normal((waves.shape[1], self.dim))
        return Mesh(points + math.sqrt(kernel.nugget) * rng.standard_normal(points.shape), self.cells)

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
