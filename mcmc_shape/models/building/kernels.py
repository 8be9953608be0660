"""Covariance functions of deformations, and the ways to combine them."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from numbers import Real
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from mcmc_shape.arrays import Array, as_points, as_positive
from mcmc_shape.models.building.reflection import reflection

# Coefficients, in z = √(2ν)·r/length, of the polynomial that multiplies exp(-z).
_MATERN_POLYNOMIALS = {0.5: [1.0], 1.5: [1.0, 1.0], 2.5: [1 / 3, 1.0, 1.0]}


class Term(NamedTuple):
    """`spatial[i, j]·axes`: one part of the covariance (d, d) between the displacements of points i and j."""

    spatial: Array
    axes: Array


class Kernel(ABC):
    """The covariance between the displacements of two points. Kernels add, and `c * kernel` scales the variance.

    A kernel of your own needs only `terms`.
    """

    __array_ufunc__ = None  # So that a NumPy number times a kernel reaches `__rmul__`.

    @abstractmethod
    def terms(self, first: Array, second: Array) -> list[Term]:
        """The terms that sum to the covariance between points (n, d) and (m, d)."""

    def __call__(self, first: ArrayLike, second: ArrayLike | None = None) -> Array:
        """The covariance matrix (n·d, m·d), ordered x0 y0 z0 x1 …, between two small sets of points."""
        rows = as_points(first, "The first set of points")
        columns = rows if second is None else as_points(second, "The second set of points")
        return np.asarray(sum(np.kron(*term) for term in self.terms(rows, columns)))

    def __add__(self, other: "Kernel") -> "Kernel":
        return _Sum(self, other) if isinstance(other, Kernel) else NotImplemented

    def __radd__(self, other: int) -> "Kernel":
        return self if other == 0 else NotImplemented  # `sum` starts from zero.

    def __mul__(self, factor: float) -> "Kernel":
        if not isinstance(factor, Real):
            return NotImplemented
        return _Spread(self, np.array(math.sqrt(as_positive(factor, "A kernel's factor"))))

    __rmul__ = __mul__

    def per_axis(self, factors: ArrayLike, axes: ArrayLike | None = None) -> "Kernel":
        """Multiply the standard deviation along each axis by its factor. `axes` has one direction per row."""
        spread = np.asarray(factors, dtype=np.float64)
        if spread.shape not in ((2,), (3,)) or not (np.isfinite(spread).all() and spread.min() >= 0 < spread.max()):
            raise ValueError(f"Give one factor per axis, none negative and not all zero, but they are {factors!r}.")
        identity = np.eye(len(spread))
        directions = identity if axes is None else np.asarray(axes, dtype=np.float64)
        if directions.shape != identity.shape or not np.allclose(directions @ directions.T, identity, atol=1e-3):
            raise ValueError(f"`axes` must be {len(spread)} perpendicular unit vectors, but it is {axes!r}.")
        return _Spread(self, directions.T * spread @ directions)

    def symmetric(
        self, normal: str | int | ArrayLike = "x", origin: ArrayLike | None = None, *, strength: float = 1.0
    ) -> "Kernel":
        """Make the two sides of a plane deform as mirror images; `strength` is their correlation, from 0 to 1.

        The plane has this `normal`, an axis or a vector, and passes through `origin`, by default zero.
        """
        if not 0 <= strength <= 1:
            raise ValueError(f"The strength of the symmetry must be from 0 to 1, but it is {strength}.")
        return _Symmetric(self, normal, origin, strength)

    def weighted(self, weight: Callable[[Array], ArrayLike]) -> "Kernel":
        """Multiply the standard deviation at each place by `weight`, a function from points (n, d) to (n,)."""
        if not callable(weight):
            raise ValueError("The weight must be a function from points (n, d) to numbers (n,).")
        return _Weighted(self, weight)

    def blend(self, other: "Kernel", share: Callable[[Array], ArrayLike]) -> "Kernel":
        """This kernel where the function `share` is 0, `other` where it is 1, and a mix of their variances between."""
        if not callable(share):
            raise ValueError("The share must be a function from points (n, d) to numbers (n,) from 0 to 1.")

        def checked(points: Array) -> Array:
            values = _evaluate(share, points)
            if values.min() < 0 or values.max() > 1:
                raise ValueError(f"A blend's share must be from 0 to 1, not {values.min():g} to {values.max():g}.")
            return values

        return self.weighted(lambda x: np.sqrt(1 - checked(x))) + other.weighted(lambda x: np.sqrt(checked(x)))


@dataclass(frozen=True)
class _Radial(Kernel):
    std: float
    length: float

    def __post_init__(self) -> None:
        as_positive(self.std, "A kernel's std")
        as_positive(self.length, "A kernel's length")

    @abstractmethod
    def correlation(self, squared: Array) -> Array:
        """The correlation at these values of r²/length²."""

    def terms(self, first: Array, second: Array) -> list[Term]:
        from scipy.spatial.distance import cdist

        squared = cdist(first / self.length, second / self.length, "sqeuclidean")
        return [Term(self.std**2 * self.correlation(squared), np.eye(first.shape[1]))]


@dataclass(frozen=True)
class GaussianKernel(_Radial):
    """std²·exp(-r²/length²) on each coordinate, as in Scalismo. Both are in the template's length unit."""

    def correlation(self, squared: Array) -> Array:
        # Products of smaller numbers would be denormal, which slows matrix arithmetic many times over.
        return np.exp(-np.minimum(squared, 100.0))


@dataclass(frozen=True)
class MaternKernel(_Radial):
    """The Matérn kernel in z = √(2·nu)·r/length, rougher than the Gaussian. `nu` is 0.5, 1.5 or 2.5."""

    nu: float = 1.5

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.nu not in _MATERN_POLYNOMIALS:
            raise ValueError(f"nu must be 0.5, 1.5 or 2.5, but it is {self.nu}. For smoother, use GaussianKernel.")

    def correlation(self, squared: Array) -> Array:
        z = np.minimum(np.sqrt(2 * self.nu * squared), 100.0)
        return np.polyval(_MATERN_POLYNOMIALS[self.nu], z) * np.exp(-z)


@dataclass(frozen=True)
class _Sum(Kernel):
    left: Kernel
    right: Kernel

    def terms(self, first: Array, second: Array) -> list[Term]:
        return _merged(self.left.terms(first, second) + self.right.terms(first, second))

    def __repr__(self) -> str:
        return f"{self.left} + {self.right}"


@dataclass(frozen=True, eq=False)
class _Spread(Kernel):
    """Displacements multiplied by a number or a symmetric matrix."""

    kernel: Kernel
    factor: Array

    def terms(self, first: Array, second: Array) -> list[Term]:
        terms = self.kernel.terms(first, second)
        if self.factor.ndim == 0:
            return [Term(self.factor**2 * spatial, axes) for spatial, axes in terms]
        if len(self.factor) != first.shape[1]:
            raise ValueError(f"The kernel has {len(self.factor)} axes, but the points have dimension {first.shape[1]}.")
        return [Term(spatial, self.factor @ axes @ self.factor) for spatial, axes in terms]


@dataclass(frozen=True, eq=False)
class _Symmetric(Kernel):
    kernel: Kernel
    normal: str | int | ArrayLike
    origin: ArrayLike | None
    strength: float

    def terms(self, first: Array, second: Array) -> list[Term]:
        # The covariance of a·u(x) + b·M·u(x′), averaged over swapping a and b, where x′ is the mirror image,
        # a² + b² = 1 and 2ab = strength. Far from the plane the variance is unchanged.
        mirror, shift = reflection(self.normal, self.origin, first.shape[1])
        identity = np.eye(len(mirror))
        return _merged(
            Term((0.5 if left is right else 0.5 * self.strength) * spatial, left @ axes @ right)
            for rows, left in ((first, identity), (first @ mirror + shift, mirror))
            for columns, right in ((second, identity), (second @ mirror + shift, mirror))
            for spatial, axes in self.kernel.terms(rows, columns)
        )


@dataclass(frozen=True)
class _Weighted(Kernel):
    kernel: Kernel
    weight: Callable[[Array], ArrayLike]

    def terms(self, first: Array, second: Array) -> list[Term]:
        weights = np.outer(_evaluate(self.weight, first), _evaluate(self.weight, second))
        return [Term(weights * spatial, axes) for spatial, axes in self.kernel.terms(first, second)]


def _evaluate(function: Callable[[Array], ArrayLike], points: Array) -> Array:
    values = np.asarray(function(points), dtype=np.float64)
    if values.shape != (len(points),) or not np.isfinite(values).all():
        raise ValueError(
            f"A kernel's weight or share must give one finite number per point, but for {len(points)} points "
            f"it gave shape {values.shape}, with {np.sum(~np.isfinite(values))} values NaN or infinite."
        )
    return values


def _merged(terms: Iterable[Term]) -> list[Term]:
    """Add up terms with the same axes. A kernel left with one term is decomposed d times more cheaply."""
    merged: list[Term] = []
    for term in terms:
        for index, (spatial, axes) in enumerate(merged):
            if np.abs(axes - term.axes).max() <= 1e-12 * np.abs(axes).max():
                merged[index] = Term(spatial + term.spatial, axes)
                break
        else:
            merged.append(term)
    return merged
