"""From samples to the subject's points."""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import combinations_with_replacement
from typing import Any

import numpy as np

from mcmc_shape.arrays import Array
from mcmc_shape.geometry.anchors import Anchors
from mcmc_shape.geometry.mesh import Mesh
from mcmc_shape.inference.regions import Regions
from mcmc_shape.models.base import Model
from mcmc_shape.models.discrepancy import Discrepancy
from mcmc_shape.models.fields import FieldKernel
from mcmc_shape.models.linear import ShapeModel
from mcmc_shape.models.sample import Samples
from mcmc_shape.models.tangent_planes import BULGE, TangentPlanes
from mcmc_shape.posterior.boundary import Conditioned
from mcmc_shape.posterior.integrated import IntegratedOut
from mcmc_shape.posterior.random_fields import RandomFields
from mcmc_shape.posterior.record import Record

COORDINATES_AT_ONCE, _PLACES_AT_ONCE = 2**18, 256
# Each part reads the whole basis, which a few subjects would not repay.
_FEWEST_AT_ONCE = 32
_SMOOTH, _AT_VERTICES, _AT_NODES, _MISFIT, _OFFSET, _NOISE = range(6)


class Subjects:
    """One possible subject for each of `samples`.

    A sample holds the discrepancy at its nodes. The rest is drawn here, given those values and the tangent `planes`.

    A `record` of release 0.2.0 or earlier may ask for more. Each of its `misfits` adds a smooth field and an offset,
    of mean zero, and `widening` moves each instance of a linear model that many times as far from the mean.
    """

    def __init__(
        self, model: Model, samples: Samples, landmarks: Sequence[Any], planes: Sequence[TangentPlanes], record: Record
    ) -> None:
        self.model, self.samples, self._random = model, samples, RandomFields(record.seed or 0, len(samples))
        self.integrated, self._planes = IntegratedOut(model, samples, landmarks, record.seed or 0), planes
        unseen = Discrepancy(model.residual_kernel(), model.mean[:0], np.empty((0, 0)))
        self._field = samples.unknowns.discrepancy or unseen
        stds, lengths, offsets = np.reshape(record.misfits, (-1, 3)).T
        self._misfit, self._offset_std = FieldKernel(stds[stds > 0] ** 2, lengths[stds > 0]), math.hypot(*offsets)
        self._widening = record.widening if isinstance(model, ShapeModel) else 1.0

    def points(self, anchors: Anchors | None, rows: Array, *, scatter: bool = True) -> Array:
        """The subjects `rows`, at these places or at every vertex: (rows, k, d).

        Without `scatter`, what the samples leave open is at its expectation, and is not drawn.
        """
        return np.concatenate(list(self.in_parts(anchors, rows, scatter=scatter)))

    def in_parts(self, anchors: Anchors | None, rows: Array, *, scatter: bool = True) -> Iterator[Array]:
        """`points`, a few subjects at a time."""
        part = self.model if anchors is None else self.model.marginal(anchors)
        places = self.model.locate(np.arange(part.n_points)) if anchors is None else anchors
        size = max(_FEWEST_AT_ONCE, COORDINATES_AT_ONCE // part.mean.size)
        crosses = [given.planes.cross(part.mean).astype(np.float32) for given in self._conditioned]
        for own in (rows[start : start + size] for start in range(0, len(rows), size)):
            points = self.samples[own].points(part)
            rest = self._rest(part, places, own) if scatter else 0.0
            if self.integrated.has_residual:
                rest = self.integrated.conditioned(rest + np.zeros(points.shape), places, own)
            for given, cross in zip(self._conditioned, crosses, strict=True):
                if (members := np.isin(own, given.rows)).any():
                    points[members] += given.planes.moves(cross, given.pulls(own[members], scatter))
            if scatter:
                self._add_allowances(points, part, places, own)
            points += rest
            yield points

    def shapes(self, rows: Array, *, scatter: bool = True) -> Iterator[Mesh]:
        """The subjects `rows`, whole."""
        every = (points for part in self.in_parts(None, rows, scatter=scatter) for points in part)
        return map(self.shape, every, rows)

    def shape(self, points: Array, rows: Any) -> Mesh:
        """The mesh of these vertices, which bulges between them as the subjects `rows` do on average."""
        return self._template.with_points(points, float(self._bulges[rows].mean()))

    def mean(self) -> Array:
        """The average of every vertex over all subjects, (n, d)."""
        return self._mean.copy()

    @cached_property
    def _mean(self) -> Array:
        model = self.model
        if not isinstance(model, ShapeModel):
            return self.mean_at(None)
        mean = self._linear_mean(model)
        for given in self._conditioned:
            mean += given.planes.moves_of_vertices(given.total_pull / len(self.samples))
        for term in self.integrated.landmarks if self.integrated.has_residual else []:
            vertices = term.pairs.anchors.nearest
            mean[vertices] = self.mean_at(model.locate(vertices))
        return mean

    def mean_at(self, anchors: Anchors | None) -> Array:
        parts = self.in_parts(anchors, np.arange(len(self.samples)), scatter=False)
        return np.sum([part.sum(axis=0) for part in parts], axis=0) / len(self.samples)

    def covariances(self, anchors: Anchors, rows: Array) -> Array:
        """The covariance of each place over the subjects `rows`, (k, d, d), a few places at a time."""
        starts = range(0, len(anchors.ids), _PLACES_AT_ONCE)
        return np.concatenate([self._covariances(anchors.select(slice(i, i + _PLACES_AT_ONCE)), rows) for i in starts])

    def unsampled_covariances(self, anchors: Anchors) -> Array:
        """The covariance (k, d, d) of what the samples leave open of the discrepancy."""
        places = self.model.marginal(anchors).mean
        variances = self._field.rest_variance(places, self._field.basis(places))
        growth = np.mean((self.samples.scale * self.samples.unknowns.amplitude(self.samples.extras)) ** 2)
        return growth * variances[:, None, None] * np.eye(self.model.dim)

    def _covariances(self, anchors: Anchors, rows: Array) -> Array:
        # What is independent of the draws adds its known covariance, which is quicker and steadier than drawing it.
        drawn = self.integrated.has_residual or bool(self._offset_std or self._planes)
        near = self.points(anchors, rows[:1], scatter=False)[0]  # Sums about a point close by lose no digits.
        sums, products = np.zeros(near.shape), np.zeros((*near.shape, self.model.dim))
        for points in self.in_parts(anchors, rows, scatter=drawn):
            points -= near
            sums += points.sum(axis=0)
            for i, j in combinations_with_replacement(range(self.model.dim), 2):
                products[:, i, j] += np.einsum("bk,bk->k", points[..., i], points[..., j])
                products[:, j, i] = products[:, i, j]
        sampled = (products - sums[:, :, None] * sums[:, None] / len(rows)) / max(len(rows) - 1, 1)
        if drawn:
            return sampled
        misfit = self._misfit.variance * np.eye(self.model.dim)
        return self._widening**2 * sampled + self.unsampled_covariances(anchors) + misfit

    def _rest(self, part: Model, places: Anchors, rows: Array) -> Any:
        """The discrepancy beyond its values at the nodes, posed: a prior draw, less its interpolant."""
        field, unknowns, dim = self._field, self.samples.unknowns, part.dim
        basis = unknowns.basis(part) if unknowns.discrepancy else np.empty((part.n_points, 0))
        is_open = field.rest_variance(part.mean, basis) > 0
        if not is_open.any():
            return 0.0
        drawn = self._random.smooth(field.kernel, np.concatenate([part.mean, field.nodes]), rows, _SMOOTH)
        rest, at_nodes = drawn[:, : part.n_points], drawn[:, part.n_points :]
        if nugget := math.sqrt(field.kernel.nugget):
            rest += nugget * self._random.normals(rows, places.nearest, dim, _AT_VERTICES)
            at_nodes += nugget * self._random.normals(rows, np.arange(len(field.nodes)), dim, _AT_NODES)
        seen = (at_nodes.mT @ field.weights).reshape(len(rows) * dim, basis.shape[1])
        rest = (rest.mT - (seen @ basis.T).reshape(len(rows), dim, -1)) * is_open
        growth = unknowns.amplitude(self.samples.extras[rows])[:, None, None]
        if self._planes:  # Their density has it at the size of their mode.
            scales = np.array([planes.scale for planes in self._planes])[self._modes[rows]]
            growth = growth * (scales / self.samples.scale[rows])[:, None, None]
        if self.integrated.has_residual:  # That density has it in the target's unit.
            growth = growth / self.samples.scale[rows, None, None]
        return (growth * self.samples.matrix[rows] @ rest).mT

    @cached_property
    def _modes(self) -> Array:
        """For each sample, which set of planes it is nearest to."""
        if len(self._planes) < 2:
            return np.zeros(len(self.samples), dtype=int)
        return Regions(self.model, [own.surface for own in self._planes]).of(self.samples)

    @cached_property
    def _conditioned(self) -> list[Conditioned]:
        def prior(vertices: Array, rows: Array) -> Array:
            places = self.model.locate(vertices)
            return self._rest(self.model.marginal(places), places, rows) + np.zeros((len(rows), *places.offsets.shape))

        def normals(rows: Array, count: int) -> Array:
            return self._random.normals(rows, np.arange(count), 1, _NOISE)[..., 0]

        members = [(own, np.flatnonzero(self._modes == index)) for index, own in enumerate(self._planes)]
        wanted = [(own, rows) for own, rows in members if len(rows) and self._field.kernel.variance]
        return [Conditioned(own, self.samples, rows, prior, normals) for own, rows in wanted]

    def _add_allowances(self, points: Array, part: Model, places: Anchors, rows: Array) -> None:
        if self._widening != 1:
            points += (self._widening - 1) * (points - self._linear_mean(part))
        if self._misfit.variance:
            points += self._random.smooth(self._misfit, part.mean, rows, _MISFIT)
        if self._offset_std and self._normals is not None:
            offsets = self._offset_std * self._random.normals(rows, np.zeros(1, int), 1, _OFFSET)
            points += offsets * (self.samples.matrix[rows] @ places.interpolate(self._normals).T).mT

    @cached_property
    def _template(self) -> Mesh:
        return self.model.mean_shape()

    @cached_property
    def _bulges(self) -> Array:
        prior = self.samples.unknowns.priors.get("bulge")
        return self.samples["bulge"] if prior and prior.text == BULGE.text else np.zeros(len(self.samples))

    @cached_property
    def _normals(self) -> Array | None:
        return self._template.normals()

    def _linear_mean(self, part: Any) -> Array:
        samples, (matrix, of_modes, of_field) = self.samples, self._moments
        modes = np.concatenate([part.basis, samples.unknowns.local_modes(part)], axis=2).reshape(part.n_points, -1)
        mean = (part.mean - samples.center) @ matrix.T + modes @ of_modes.T
        if samples.unknowns.holds_field:
            mean += samples.unknowns.basis(part) @ of_field.T
        return mean + samples.center + samples.translation.mean(axis=0)

    @cached_property
    def _moments(self) -> tuple[Array, Array, Array]:
        """E[M], E[M⊗α], where α takes in the local modes, and E[a·M·β]: all that the mean needs."""
        samples, count, dim = self.samples, len(self.samples), self.model.dim
        entries, unknowns = samples.matrix.reshape(count, -1).T / count, samples.unknowns
        of_field = (entries * unknowns.amplitude(samples.extras)) @ samples.extras[:, unknowns.field]
        of_field = np.einsum("iaam->im", of_field.reshape(dim, dim, dim, of_field.shape[1] // dim))
        return samples.matrix.mean(axis=0), (entries @ samples.mode_weights).reshape(dim, -1), of_field
