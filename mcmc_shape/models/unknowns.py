"""What a sample holds beside its pose and coefficients: named parameters, and the discrepancy.

Each is stored as a standard normal, like a coefficient, so every move for coefficients serves them too.
"""

import math
import re
import uuid
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from mcmc_shape.arrays import Array
from mcmc_shape.models.base import Model
from mcmc_shape.models.discrepancy import (
    MEAN_SQUARE_AMPLITUDE,
    Discrepancy,
    amplitude_at,
    describe_amplitude,
    log_amplitude_slope,
)

AMPLITUDE = "discrepancy_std"
NORMALS = np.linspace(-8, 8, 1025)
"""The standard normal values at which a prior's quantiles are tabulated."""

_RESERVED = ("translation", "rotation", "coefficients", "scale", "chain", "draw", "axis", "angle", "component")
_MOST_REMEMBERED = 64
_SOURCES: WeakKeyDictionary[Any, str] = WeakKeyDictionary()


@dataclass(frozen=True, eq=False)
class Prior:
    """A distribution of one number, as its `quantiles` at the probabilities of NORMALS. `text` names it."""

    quantiles: Array
    text: str
    source: str = field(default_factory=lambda: uuid.uuid4().hex)
    """Whose it is. Two objects that a user gives stand for two unknowns, even if their distributions are equal."""

    @classmethod
    def of(cls, distribution: Any, name: str) -> "Prior":
        """From a frozen, continuous distribution of scipy.stats."""
        if isinstance(distribution, Prior):
            return distribution
        if not (is_distribution(distribution) and hasattr(distribution.dist, "pdf")):
            raise ValueError(
                f"The prior of {name!r} must be a continuous distribution of scipy.stats with its parameters, "
                f"such as stats.norm(0, 3), but it is {distribution!r}."
            )
        from scipy.special import ndtr

        given = [*map(repr, distribution.args), *(f"{key}={own!r}" for key, own in distribution.kwds.items())]
        text, tails = f"{distribution.dist.name}({', '.join(given)})", ndtr(NORMALS[: len(NORMALS) // 2 + 1])
        if np.ndim(median := distribution.median()) or not np.isfinite(median):
            raise ValueError(f"The prior of {name!r} must describe one number, but {text} has the median {median}.")
        quantiles = np.concatenate([distribution.ppf(tails), distribution.isf(tails[-2::-1])])
        # Some distributions cannot work out their farthest quantiles.
        finite = np.isfinite(quantiles)
        source = _SOURCES.setdefault(distribution, uuid.uuid4().hex)
        return cls(np.interp(NORMALS, NORMALS[finite], quantiles[finite]), text, source)

    @classmethod
    def log_normal(cls, median: float, spread: float) -> "Prior":
        return cls(median * np.exp(spread * NORMALS), f"lognorm({spread:g}, scale={median:.3g})")

    def value(self, normal: Any) -> Any:
        return np.interp(normal, NORMALS, self.quantiles)

    def likeness(self, other: "Prior") -> tuple[bool, bool]:
        """Whether it has the same source, and the same quantiles."""
        return self.source == other.source, np.array_equal(self.quantiles, other.quantiles)


def is_distribution(value: object) -> bool:
    return isinstance(value, Prior) or (hasattr(value, "dist") and hasattr(value, "ppf"))


class Unknowns:
    """The layout of a sample's `extras`: one normal for each of `priors`, then the `discrepancy`'s.

    Those of its local modes lie at `local`, and its β, axis by axis, at `field`.
    """

    def __init__(self, priors: dict[str, Prior] | None = None, discrepancy: Discrepancy | None = None) -> None:
        self.priors, self.discrepancy = priors or {}, discrepancy
        self.names = list(self.priors)
        local = discrepancy.local.size if discrepancy and discrepancy.local else 0
        self.local = slice(len(self.priors), len(self.priors) + local)
        self.size = self.local.stop + (discrepancy.size if discrepancy else 0)
        self.field = slice(self.local.stop, self.size)
        self.holds_field, self.displaces = self.size > self.local.stop, self.size > len(self.priors)
        self._amplitude = self.names.index(AMPLITUDE) if discrepancy and AMPLITUDE in self.priors else None
        self._bases: dict[Model, tuple[Array, Array]] = {}

    @classmethod
    def of(cls, named: Iterable[tuple[str, Prior]], discrepancy: Discrepancy | None, uncertain: bool) -> "Unknowns":
        """One name with the very same prior is one unknown; with another, it gets a number.

        If `uncertain`, the discrepancy's amplitude is an unknown too.
        """
        priors: dict[str, Prior] = {}
        if discrepancy and uncertain:
            median = math.sqrt(discrepancy.kernel.variance)
            priors[AMPLITUDE] = Prior(median * amplitude_at(NORMALS), describe_amplitude(median))
        for name, prior in named:
            if not (isinstance(name, str) and name.isidentifier()) or name in (*_RESERVED, AMPLITUDE):
                raise ValueError(f"{name!r} cannot name a parameter. Use letters, digits and _, and a name of its own.")
            spellings = (f"{name}_{number}" if number > 1 else name for number in range(1, len(priors) + 2))
            next(own for own in spellings if all(priors.setdefault(own, prior).likeness(prior)))
        return cls(priors, discrepancy)

    def index(self, name: str, prior: Prior | None = None) -> int:
        """Where a parameter lies in `extras`. Its `prior` tells it from others of the same name."""
        if name not in self.priors:
            raise ValueError(
                f"There is no parameter {name!r}, " + (f"only {', '.join(self.names)}." if self.names else "nor any.")
            )
        if prior is not None and f"{name}_2" in self.priors:
            spellings = [own for own in self.names if re.fullmatch(rf"{name}(_\d+)?", own)]
            name = max(spellings, key=lambda own: self.priors[own].likeness(prior))
        return self.names.index(name)

    def value(self, name: str, extras: Array) -> Any:
        """A parameter's value for `extras` (..., size)."""
        normal = extras[..., self.index(name)]
        return self.priors[name].value(normal)

    def amplitude(self, extras: Array) -> Array:
        """The discrepancy's amplitude (...), as a multiple of its prior median."""
        if self._amplitude is None:
            return np.ones(extras.shape[:-1])
        return amplitude_at(extras[..., self._amplitude])

    def amplitude_slopes(self, extras: Array) -> Array:
        """The gradient (..., size) of its logarithm."""
        slopes = np.zeros(extras.shape)
        if self._amplitude is not None:
            slopes[..., self._amplitude] = log_amplitude_slope(extras[..., self._amplitude])
        return slopes

    @property
    def mean_square(self) -> float:
        """Of the amplitude, under its prior."""
        return 1.0 if self._amplitude is None else MEAN_SQUARE_AMPLITUDE

    def basis(self, part: Model) -> Array:
        """The discrepancy's basis at the points of `part`."""
        return self._at(part)[0]

    def local_modes(self, part: Model) -> Array:
        """The local modes there, (k, d, local)."""
        return self._at(part)[1].T.reshape(*part.mean.shape, self.local.stop - self.local.start)

    def _at(self, part: Model) -> tuple[Array, Array]:
        if part not in self._bases:
            if len(self._bases) >= _MOST_REMEMBERED:
                self._bases.clear()
            field, none = self.discrepancy, np.empty((*part.mean.shape, 0))
            modes = field.local.at(part) if field and field.local else none
            self._bases[part] = (
                field.basis(part.mean) if field else none[:, 0],
                modes.reshape(part.mean.size, modes.shape[2]).T,
            )
        return self._bases[part]

    def displaced(self, part: Model, instances: Array, extras: Array) -> Array:
        """`instances` (..., k, d) of `part`, plus the discrepancy there."""
        if not self.displaces:
            return instances
        basis, modes = self._at(part)
        if len(modes):
            instances = instances + (extras[..., self.local] @ modes).reshape(*extras.shape[:-1], *part.mean.shape)
        if not self.holds_field:
            return instances
        weights = extras[..., self.field] * self.amplitude(extras)[..., None]
        moves = weights.reshape(-1, basis.shape[1]) @ basis.T
        return instances + moves.reshape(*extras.shape[:-1], -1, len(basis)).mT

    def jacobian(self, part: Model, extras: Array) -> Array:
        """Derivative (k, d, size) of `displaced` with respect to `extras` (size,)."""
        jacobian = np.zeros((*part.mean.shape, self.size))
        jacobian[..., self.local] = self.local_modes(part)
        if self.holds_field:
            basis = self.basis(part) * self.amplitude(extras)
            for axis, start in enumerate(range(self.field.start, self.size, basis.shape[1])):
                jacobian[:, axis, start : start + basis.shape[1]] = basis
            if self._amplitude is not None:
                field = basis @ extras[self.field].reshape(part.dim, -1).T
                jacobian[..., self._amplitude] = log_amplitude_slope(extras[self._amplitude]) * field
        return jacobian

    def pull_back(self, part: Model, extras: Array, gradient: Array) -> Array:
        """Turn gradients with respect to `displaced`, (b, k, d), into ones for `extras`, (b, size)."""
        result = np.zeros(extras.shape)
        if self.local.stop > self.local.start:
            result[:, self.local] = gradient.reshape(len(extras), -1) @ self._at(part)[1].T
        if self.holds_field:
            on_field = (gradient.mT @ self.basis(part)).reshape(len(extras), -1) * self.amplitude(extras)[:, None]
            result[:, self.field] = on_field
            result += self.amplitude_slopes(extras) * np.vecdot(on_field, extras[:, self.field])[:, None]
        return result

    def __reduce__(self) -> Any:
        return "NO_UNKNOWNS" if self is NO_UNKNOWNS else (Unknowns, (self.priors, self.discrepancy))


NO_UNKNOWNS = Unknowns()
