"""Straightening the curved ridge on which a shape lies when a scan holds it tightly.

A shape can slide millimetres along a scan, or turn while its coefficients turn it back, and yet be held
to a fiftieth of a millimetre across it. Second-order terms then bend the posterior into a banana many
standard deviations deep. The maps here undo that. Each has a known determinant and an exact inverse,
so a move in the straightened coordinates is valid however good or bad the maps are.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from mcmc_shape.arrays import Array
from mcmc_shape.proposals.centring import Centring
from mcmc_shape.proposals.laplace import Laplace

_WORTH_COMPILING = 100


class Layer(Protocol):
    """A map of whitened vectors (b, size)."""

    def forward(self, values: Array) -> Array: ...

    def inverse(self, values: Array) -> Array: ...

    def pull_back(self, values: Array, gradient: Array) -> Array:
        """A gradient with respect to `forward(values)`, as one with respect to `values`."""


@dataclass(frozen=True, eq=False)
class Stretch:
    """z ↦ shift + z·matrix."""

    shift: Array
    matrix: Array
    matrix_inverse: Array

    def after(self, shift: Array, matrix: Array) -> "Stretch":
        """This stretch, following another."""
        return Stretch(self.forward(shift), both := matrix @ self.matrix, np.linalg.inv(both))

    def forward(self, values: Array) -> Array:
        return self.shift + values @ self.matrix

    def inverse(self, values: Array) -> Array:
        return (values - self.shift) @ self.matrix_inverse

    def pull_back(self, values: Array, gradient: Array) -> Array:
        return gradient @ self.matrix.T


@dataclass(frozen=True, eq=False)
class Bend:
    """Adds a polynomial of the loose coordinates s = z·`loose`, in directions that leave s alone.

    Each row of `factors` names the three entries of (s, 1) whose product is one term.
    """

    loose: Array
    factors: Array
    weights: Array

    def terms(self, values: Array) -> Array:
        first, second, third = self._entries(values)
        return first * second * third

    def forward(self, values: Array) -> Array:
        return values + self.terms(values) @ self.weights

    def inverse(self, values: Array) -> Array:
        return values - self.terms(values) @ self.weights

    def pull_back(self, values: Array, gradient: Array) -> Array:
        first, second, third = self._entries(values)
        slopes = np.array([second * third, first * third, first * second]) * (gradient @ self.weights.T)
        return gradient + (slopes @ self._picks).sum(axis=0) @ self.loose.T

    def _entries(self, values: Array) -> Array:
        """(3, b, terms)"""
        entries = np.ones((len(values), self.loose.shape[1] + 1), values.dtype)
        entries[:, :-1] = values @ self.loose
        return entries.take(self.factors.T, axis=1).swapaxes(0, 1)

    @cached_property
    def _picks(self) -> Array:
        """(3, terms, s): 1 where a factor is that entry of s."""
        return np.eye(self.loose.shape[1] + 1, self.loose.shape[1], dtype=self.loose.dtype)[self.factors.T]


@dataclass(frozen=True, eq=False)
class Twist:
    """z ↦ z + Σᵢ ωᵢ·z·Sᵢ for the turn ω = z·`turns`, where each Sᵢ moves only later coordinates.

    `shears` holds the Sᵢ side by side, `transposed` their transposes, and `flattened` each as one row.
    """

    turns: Array
    shears: Array
    transposed: Array
    flattened: Array

    @classmethod
    def of(cls, turns: Array, shears: Array) -> "Twist":
        return cls(turns, np.hstack(list(shears)), np.hstack(list(shears.mT)), shears.reshape(len(shears), -1))

    def forward(self, values: Array) -> Array:
        return values + ((values @ self.turns)[:, None] @ self._sheared(values))[:, 0]

    def inverse(self, values: Array) -> Array:
        from scipy.linalg.blas import dtrsv

        shears = ((turn @ self.flattened).reshape(len(self.turns), -1) for turn in values @ self.turns)
        return np.array([dtrsv(shear.T, row, lower=True, diag=True) for shear, row in zip(shears, values, strict=True)])

    def pull_back(self, values: Array, gradient: Array) -> Array:
        back = (gradient @ self.transposed).reshape(len(values), -1, values.shape[1])
        by_turn = np.vecdot(back, values[:, None])
        return gradient + ((values @ self.turns)[:, None] @ back)[:, 0] + by_turn @ self.turns.T

    def _sheared(self, values: Array) -> Array:
        return (values @ self.shears).reshape(len(values), -1, values.shape[1])


@dataclass(frozen=True, eq=False)
class TransportMap(Laplace):
    """A Laplace approximation with curved coordinates: `layers` in order, then z ↦ mode + z·`axes`, and `centring`.

    Last, the shift of the pose is turned with the body, as is the part of the shape that cancels it.
    """

    axes: Array
    axes_inverse: Array
    layers: tuple[Layer, ...] = ()
    centring: Centring | None = None

    def with_layers(self, *layers: Layer) -> "TransportMap":
        return replace(self, layers=layers)

    def colour(self, whitened: Array) -> Array:
        offsets, chart = self._exact._offsets(whitened)[0], self.chart
        if chart.free_pose:
            offsets[:, : chart.dim] = chart.carry(offsets[:, : chart.dim], chart.turned(offsets[:, chart.turn]))
        return self.mean + offsets

    def whiten(self, vectors: Array) -> Array:
        offsets, chart = vectors - self.mean, self.chart
        if chart.free_pose:
            shifts = offsets[:, None, : chart.dim] @ chart.turned(offsets[:, chart.turn])
            offsets[:, : chart.dim] = shifts[:, 0] @ chart.base.T
        offsets = self.centring.inverse(offsets) if self.centring else offsets
        values = offsets @ self._exact.axes_inverse
        for layer in reversed(self._exact.layers):
            values = layer.inverse(values)
        return values

    def log_determinant(self, vectors: Array) -> Any:
        return self.centring.log_determinant(vectors - self.mean) if self.centring else 0.0

    def rough_offsets(self, whitened: Array) -> tuple[Array, Callable[[Array], Array]]:
        return self._rough._offsets(whitened.astype(np.float32))

    def frames(self, poses: Array) -> Array:
        return self.chart.frames(poses, carried=True)

    @cached_property
    def _rough(self) -> "TransportMap":
        """The same maps in single precision, which is plenty for a gradient and halves the memory to read."""
        return _prepared(self, np.float32)

    @cached_property
    def _exact(self) -> "TransportMap":
        return _prepared(self, np.float64)

    def _offsets(self, whitened: Array) -> tuple[Array, Callable[[Array], Array]]:
        inputs = [whitened]
        for layer in self.layers:
            inputs.append(layer.forward(inputs[-1]))
        offsets = (inputs.pop() @ self.axes).astype(np.float64, copy=False)
        offsets, uncentre = self.centring.forward(offsets) if self.centring else (offsets, np.asarray)

        def pull_back(gradient: Array) -> Array:
            gradient = uncentre(gradient).astype(self.axes.dtype) @ self.axes.T
            for layer, values in zip(reversed(self.layers), reversed(inputs), strict=True):
                gradient = layer.pull_back(values, gradient)
            return gradient

        return offsets, pull_back


def _prepared(owner: Any, precision: type) -> Any:
    """A copy of a map or a layer, with its matrices in that precision and ready to be multiplied by a few rows."""
    names = ["axes", "axes_inverse"] if isinstance(owner, TransportMap) else owner.__dataclass_fields__
    arrays = {name: own for name in names if isinstance(own := getattr(owner, name), np.ndarray)}
    changes: Any = {
        name: _factor(own.astype(precision, copy=False)) for name, own in arrays.items() if own.dtype.kind == "f"
    }
    if isinstance(owner, TransportMap):
        changes["layers"] = tuple(_prepared(layer, precision) for layer in owner.layers)
    return replace(owner, **changes)


def _factor(array: Array) -> Any:
    if array.ndim != 2 or min(array.shape) < _WORTH_COMPILING:
        return array
    from mcmc_shape.geometry.products import Factor

    return Factor(array)
