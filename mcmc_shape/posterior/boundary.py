"""The discrepancy that scans and images show, drawn for each sample from its conditional."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from mcmc_shape.arrays import Array
from mcmc_shape.geometry.mesh import Mesh
from mcmc_shape.models.base import Model
from mcmc_shape.models.sample import Samples
from mcmc_shape.models.tangent_planes import TangentPlanes

_AT_ONCE, _DRAWS_FOR_CURVATURE = 256, 256


class Conditioned:
    """For the `rows` of `samples` that belong to one set of `planes`.

    `prior` draws the rest of the discrepancy, posed, at vertices of the model for rows of the samples, and `normals`
    draws so many independent normals for them. Kriging what those leave of the distances gives a draw from the
    conditional (Matheron's rule).
    """

    def __init__(
        self,
        planes: TangentPlanes,
        samples: Samples,
        rows: Array,
        prior: Callable[[Array, Array], Array],
        normals: Callable[[Array, int], Array],
    ) -> None:
        self.planes, self.rows, self._samples, self._prior, self._normals = planes, rows, samples, prior, normals
        self._part: Model = planes.model.marginal(planes.anchors)
        # Pages that are never written take no memory.
        self._drawn = np.empty((len(samples), len(planes.normals)), np.float32)
        self._is_drawn = np.zeros(len(samples), dtype=bool)

    def pulls(self, rows: Array, scatter: bool) -> Array:
        """The planes' pulls (rows, q) that complete the draws of `prior` or, without `scatter`, their expectation."""
        if not scatter:
            return self._expected(rows) + self._usual_bend
        for own in _parts(rows[~self._is_drawn[rows]]):
            self._drawn[own], self._is_drawn[own] = sum(self._draw(own)), True
        return self._drawn[rows]

    @cached_property
    def total_pull(self) -> Array:
        """The sum (1, q) of the expected pulls over all rows."""
        return np.sum([self.pulls(own, False).sum(axis=0, keepdims=True) for own in _parts(self.rows)], axis=0)

    def _expected(self, rows: Array) -> Array:
        samples, planes = self._samples[rows], self.planes
        levels = planes.levels(samples.__getitem__, len(rows))
        return planes.pulls(planes.distances(samples.points(self._part), levels), levels)

    @cached_property
    def _usual_bend(self) -> Array:
        return self._draw(self.rows[:: -(-len(self.rows) // _DRAWS_FOR_CURVATURE)])[1].mean(axis=0)

    def _draw(self, rows: Array) -> tuple[Array, Array]:
        """The pulls for the planes, and those that bend each slide from its plane to the surface."""
        samples, planes, spectrum = self._samples[rows], self.planes, self.planes.spectrum
        levels, prior = planes.levels(samples.__getitem__, len(rows)), self._prior(planes.vertices, rows)
        between = planes.shares @ prior.swapaxes(0, 1).reshape(len(planes.vertices), -1)
        points = samples.points(self._part) + between.reshape(-1, len(rows), prior.shape[2]).swapaxes(0, 1)
        errors = self._normals(rows, len(planes.normals)) @ spectrum.axes * np.sqrt(planes.noise(levels))
        gains = levels.amplitude**2 / planes.variances(levels)
        pulls = ((planes.distances(points, levels) @ spectrum.basis - errors) * gains) @ spectrum.basis.T
        if self._surface is None:
            return pulls, np.zeros(pulls.shape)
        return pulls, planes.pulls(-self._curvature(points + planes.moves(planes.coupling, pulls)), levels)

    def _curvature(self, points: Array) -> Array:
        """How much further (b, q) outside the surface these points lie than outside its tangent planes.

        A point that slides by t in its plane leaves a surface of curvature κ by κt²/2, always outwards where that is
        convex. The density can ignore so small a distance beside the discrepancy, but a volume would add it up.
        """
        planes, (surface, normals) = self.planes, self._surface
        closest, slides = surface.closest(points), points - planes.anchors.interpolate(planes.surface)
        outward = np.einsum("bqc,bqcd->bqd", closest.weights, normals[surface.cells[closest.cells]])
        heights = np.einsum("bqd,bqd->bq", points - closest.points, outward)
        # Beyond a right angle, the closest point is on another side of a thin part.
        return (heights - np.vecdot(slides, planes.normals)) * (np.vecdot(outward, planes.normals) > 0)

    @cached_property
    def _surface(self) -> Any:
        from mcmc_shape.geometry.closest import FixedSurface
        from mcmc_shape.geometry.normals import VertexNormals

        shape = Mesh(self.planes.surface, self.planes.model.cells)
        if (normals := VertexNormals.if_any(self.planes.model.mean_shape())) is None:
            return None
        return FixedSurface(shape.points, shape.surface_cells()), normals.at(shape.points)


def _parts(rows: Array) -> list[Array]:
    return [rows[start : start + _AT_ONCE] for start in range(0, len(rows), _AT_ONCE)]
