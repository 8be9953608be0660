"""Straightening the curved ridge on which a shape lies when a scan holds it tightly.

A shape can slide millimetres along a scan, or turn while its coefficients turn it back, and yet be held
to a fiftieth of a millimetre across it. Second-order terms then bend the posterior into a banana many
standard deviations deep. The maps here undo that. Each has a constant determinant and an exact inverse,
so a move in the straightened coordinates needs no further correction, however good or bad the maps are.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from mcmc_shape.arrays import Array
from mcmc_shape.geometry.rotations import GENERATORS, matrix_from_turn, turn_jacobian
from mcmc_shape.proposals.laplace import Laplace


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
        return gradient + (slopes @ self._picks[0].mT).sum(axis=0) @ self.loose.T

    def _entries(self, values: Array) -> Array:
        """(3, b, terms)"""
        return values @ self.loose @ self._picks[0] + self._picks[1]

    @cached_property
    def _picks(self) -> tuple[Array, Array]:
        """`factors` as matrices that pick from s, and what they pick from the 1."""
        picks = np.eye(self.loose.shape[1] + 1, dtype=self.loose.dtype)[self.factors.T].mT
        return np.ascontiguousarray(picks[:, :-1]), np.ascontiguousarray(picks[:, -1:])


@dataclass(frozen=True, eq=False)
class Twist:
    """z ↦ z + Σᵢ ωᵢ·z·`shears`[:, i], for the turn ω = z·`turns`. Each shear moves only later coordinates."""

    turns: Array
    shears: Array

    def forward(self, values: Array) -> Array:
        return values + ((values @ self.turns)[:, None] @ self._sheared(values))[:, 0]

    def inverse(self, values: Array) -> Array:
        from scipy.linalg.blas import dtrsv

        shears = (turn @ self.shears for turn in values @ self.turns)
        return np.array([dtrsv(shear.T, row, lower=True, diag=True) for shear, row in zip(shears, values, strict=True)])

    def pull_back(self, values: Array, gradient: Array) -> Array:
        size = values.shape[1]
        back = (gradient @ self.shears.reshape(-1, size).T).reshape(len(values), size, -1)
        by_turn = (values[:, None] @ back)[:, 0]
        return gradient + (back @ (values @ self.turns)[..., None])[..., 0] + by_turn @ self.turns.T

    def _sheared(self, values: Array) -> Array:
        return (values @ self.shears.reshape(values.shape[1], -1)).reshape(len(values), -1, values.shape[1])


@dataclass(frozen=True, eq=False)
class Ridge(Laplace):
    """A Laplace approximation with curved coordinates: `layers` in order, then z ↦ mode + z·`axes`.

    Last, the shift of the pose is turned with the body, as is the part of the shape that cancels it.
    """

    axes: Array
    axes_inverse: Array
    layers: tuple[Layer, ...] = ()

    def with_layers(self, *layers: Layer) -> "Ridge":
        return replace(self, layers=layers)

    def colour(self, whitened: Array) -> Array:
        return self._colour(whitened)[0]

    def whiten(self, vectors: Array) -> Array:
        offsets = vectors - self.mean
        if self.chart.free_pose:
            shift = slice(self.chart.dim)
            offsets[:, shift] = (offsets[:, None, shift] @ self._turned(offsets))[:, 0] @ self.chart.base.T
        values = offsets @ self.axes_inverse
        for layer in reversed(self.layers):
            values = layer.inverse(values)
        return values

    def colour_for_gradient(self, whitened: Array) -> tuple[Array, Callable[[Array], Array]]:
        return self._rough._colour(whitened.astype(np.float32))

    @cached_property
    def _rough(self) -> "Ridge":
        """The same maps in single precision, which is plenty for a gradient and halves the memory to read."""
        return replace(self, axes=self.axes.astype(np.float32), layers=tuple(map(_in_single_precision, self.layers)))

    def _colour(self, whitened: Array) -> tuple[Array, Callable[[Array], Array]]:
        chart, shift = self.chart, slice(self.chart.dim)
        inputs = [whitened]
        for layer in self.layers:
            inputs.append(layer.forward(inputs[-1]))
        offsets = (inputs.pop() @ self.axes).astype(np.float64, copy=False)
        if chart.free_pose:
            rotations, local = self._turned(offsets), offsets[:, shift] @ chart.base
            offsets[:, shift] = (rotations @ local[..., None])[..., 0]

        def pull_back(gradient: Array) -> Array:
            if chart.free_pose:
                force, gradient = (gradient[:, None, shift] @ rotations)[:, 0], gradient.copy()
                torque = np.einsum("bi,aij,bj->ba", force, GENERATORS[chart.dim], local)
                gradient[:, chart.turn] += (torque[:, None] @ turn_jacobian(offsets[:, chart.turn]))[:, 0]
                gradient[:, shift] = force @ chart.base.T
            gradient = gradient.astype(self.axes.dtype) @ self.axes.T
            for layer, values in zip(reversed(self.layers), reversed(inputs), strict=True):
                gradient = layer.pull_back(values, gradient)
            return gradient

        return self.mean + offsets, pull_back

    def _turned(self, offsets: Array) -> Array:
        return self.chart.base @ matrix_from_turn(offsets[:, self.chart.turn])


def _in_single_precision(layer: Any) -> Layer:
    fields = {name: own for name in layer.__dataclass_fields__ if isinstance(own := getattr(layer, name), np.ndarray)}
    return replace(layer, **{name: own.astype(np.float32) for name, own in fields.items() if own.dtype.kind == "f"})
