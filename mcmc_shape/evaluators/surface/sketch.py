"""A light copy of a model, on which hundreds of poses and shapes can be tried at once."""

import math
from functools import cached_property, lru_cache

import numpy as np

from mcmc_shape.arrays import Array
from mcmc_shape.geometry.closest import Closest, FixedSurface, MovingSurface
from mcmc_shape.geometry.mesh import area_vectors, unit_vectors
from mcmc_shape.geometry.pose import align
from mcmc_shape.geometry.scan import Neighbours, points_on
from mcmc_shape.models.base import Model
from mcmc_shape.models.quadrature import spread_points

_MOST_VERTICES, _MOST_MODES = 2500, 48
# The size is a mode too, with this std of its logarithm. A larger change is for the search's `scale`.
_SIZE_STD = 0.04
_TRIAL_SHAPES, _TRIAL_CELLS, _FEW_TURNED = 8, 200, 0.01


class Sketch:
    """The mean's surface, with few vertices, and the largest `modes` (n, d, k) of the model's tangent there.

    The first mode is the size. `directions` (rank, k − 1) turns weights of the others into coefficients.
    """

    def __init__(self, model: Model) -> None:
        shape = model.mean_shape()
        self.model, self.surface_points = model, points_on(shape, 1000, np.random.default_rng(0))
        ids, self.cells = _clustered(shape.points, shape.surface_cells())
        self.mean = shape.points[ids]
        self._fixed, self._moving = FixedSurface(self.mean, self.cells), MovingSurface(self.mean, self.cells)
        modes = model.marginal(ids).jacobian(np.zeros(model.rank))
        columns = modes[:: math.ceil(len(ids) / 500)].reshape(-1, model.rank)
        self.directions = np.linalg.eigh(columns.T @ columns)[1][:, ::-1][:, :_MOST_MODES]
        self.modes = np.dstack([_SIZE_STD * (self.mean - model.center), modes @ self.directions])

    def shapes(self, weights: Array) -> Array:
        """The vertices (b, n, d), for `weights` (b, k) of the first k modes."""
        columns = self.modes.reshape(self.mean.size, -1)[:, : weights.shape[1]]
        return self.mean + (weights @ columns.T).reshape(len(weights), *self.mean.shape)

    def closest(self, weights: Array, queries: Array) -> Closest:
        """To queries (b, q, d), each on its own shape."""
        return self._moving.closest(self.shapes(weights), queries) if weights.size else self._fixed.closest(queries)

    def on_mean(self, weights: Array, queries: Array) -> Array:
        """The places of the mean that correspond to those closest points."""
        closest = self.closest(weights, queries)
        return np.einsum("bqc,bqcd->bqd", closest.weights, self.mean[self._fixed.cells[closest.cells]])

    def slopes(self, cells: Array, directions: Array, count: int) -> Array:
        """How far (b, q, count) each mode moves the middles of these `cells` along `directions` (b, q, d)."""
        return np.einsum("bqd,bqdk->bqk", directions.astype(np.float32), self._cell_modes[cells, :, :count])

    def size_and_coefficients(self, weights: Array) -> tuple[float, Array]:
        size = max(1 + _SIZE_STD * weights[0], 0.5)
        return size, self.directions[:, : len(weights) - 1] @ weights[1:] / size

    @cached_property
    def can_slip(self) -> bool:
        """Whether parts of a random subject, laid on the mean, are nearest to a side that faces the other way.

        Closest points lead such parts astray: fingers that spread by more than their width, but not a long bone.
        """
        cells = self._fixed.cells
        if cells.shape[1] != self.model.dim:
            return False
        rng, turned = np.random.default_rng(0), []
        rows, normals = rng.choice(len(cells), _TRIAL_CELLS), unit_vectors(area_vectors(self.mean, cells))
        for shape in self.shapes(rng.standard_normal((_TRIAL_SHAPES, self.modes.shape[2]))):
            laid = align(shape, self.mean).apply(shape)
            nearest = self._fixed.closest(laid[cells[rows]].mean(axis=1)).cells
            turned.append(np.vecdot(normals[rows], normals[nearest]) < -0.5)
        return bool(np.mean(turned) > _FEW_TURNED)

    @cached_property
    def spacing(self) -> float:
        """A wide gap between the points of a model without cells, by which even an exact scan lies off them."""
        gaps = Neighbours.among(self.mean, 4).distances if self.cells is None else np.zeros(0)
        return float(np.quantile(gaps, 0.9)) if gaps.size else 0.0

    @cached_property
    def _cell_modes(self) -> Array:
        return self.modes.astype(np.float32)[self._fixed.cells].mean(axis=1)


sketch_of = lru_cache(maxsize=1)(Sketch)


def _clustered(points: Array, cells: Array | None) -> tuple[Array, Array | None]:
    """The ids of evenly spread vertices, and the cells that are left when each of the others joins its nearest."""
    ids = np.arange(len(points)) if cells is None else np.unique(cells)
    owners = np.arange(len(ids))
    cells = None if cells is None else np.searchsorted(ids, cells)
    if len(ids) > _MOST_VERTICES:
        chosen, owners = spread_points(points[ids], _MOST_VERTICES)
        ids = ids[chosen]
    if cells is None:
        return ids, None
    cells = owners[cells]
    return ids, cells[(cells != np.roll(cells, 1, axis=1)).all(axis=1)]
