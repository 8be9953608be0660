"""From samples to the subject's points, which also carry what the model cannot represent."""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import combinations_with_replacement

import numpy as np

from mcmc_shape.arrays import Array
from mcmc_shape.evaluators.landmarks.likelihood import CorrespondenceEvaluator
from mcmc_shape.geometry.anchors import Anchors
from mcmc_shape.geometry.pose import Pose
from mcmc_shape.models.base import Model
from mcmc_shape.models.linear import ShapeModel
from mcmc_shape.models.noise_field import wave_basis
from mcmc_shape.models.sample import Samples

COORDINATES_AT_ONCE, _PLACES_AT_ONCE = 2**18, 256
# Each part reads the whole basis, which a few subjects would not repay.
_FEWEST_AT_ONCE = 32
# Beyond the random numbers of any field.
_OFFSET_COUNTER = 2**27


class Subjects:
    """One possible subject for each of `samples`.

    A subject is the posed instance plus the model's independent residual, which the likelihood had
    integrated out. That is drawn here: from its prior at most vertices, and given the landmark's error
    at a vertex that was seen, or partly seen through a landmark between vertices. It is a function of
    (seed, draw, vertex), so every query agrees.
    `misfits` are smooth departures from the model that a scan revealed; each adds a field and an offset, of mean zero.
    `widening` moves each instance of a linear model that many times as far from their mean.
    """

    def __init__(
        self,
        model: Model,
        samples: Samples,
        landmarks: Sequence[CorrespondenceEvaluator],
        seed: int,
        misfits: Sequence[Sequence[float]] = (),
        widening: float = 1.0,
    ) -> None:
        self.model, self.samples, self.landmarks, self._seed = model, samples, landmarks, seed
        self._misfits, self._widening = [(std, length) for std, length, _ in misfits if std], widening
        self._offset_std = math.hypot(*(offset for *_, offset in misfits))

    @cached_property
    def noise_variances(self) -> list[Array | None]:
        """For each set of landmarks with unknown noise, a draw of its variance for each sample."""
        rng = np.random.default_rng([self._seed, 1])
        return [
            term.unknown_noise.draw(term.batch_squares(self.samples), rng) if term.unknown_noise else None
            for term in self.landmarks
        ]

    @cached_property
    def _offsets(self) -> Array | None:
        """How far each vertex moves along its normal when the whole surface is one std further out."""
        normals = self.model.mean_shape().normals() if self._offset_std else None
        return None if normals is None else self._offset_std * normals

    def points(self, anchors: Anchors | None, rows: Array, *, scatter: bool = True) -> Array:
        """The subjects `rows`, at these places or at every vertex: (rows, k, d).

        Without `scatter`, the residual is its expectation and not a draw.
        """
        samples = self.samples[rows]
        part = self.model if anchors is None else self.model.marginal(anchors)
        points = samples.points(part)
        if scatter and self._widening != 1 and isinstance(part, ShapeModel):
            points += (self._widening - 1) * (points - self._mean_instance(part))
        if scatter and self._misfits:
            points += self._fields(self._misfits, part.mean, rows, stream=1)
        if scatter and (offsets := self._offsets) is not None:
            own = offsets if anchors is None else anchors.interpolate(offsets)
            points += self._normals(rows, np.array([_OFFSET_COUNTER]), stream=1)[..., :1] * (samples.matrix @ own.T).mT
        if not self.model.noise_variance:
            return points
        places = self.model.locate(np.arange(self.model.n_points)) if anchors is None else anchors
        vertices = places.nearest
        residual = np.zeros(points.shape)
        if scatter and self.model.noise_length and self.model.cells is not None:
            field = math.sqrt(self.model.noise_variance), self.model.noise_length
            residual = self._fields([field], self.model.mean[vertices], rows, stream=0)
        elif scatter:
            residual = math.sqrt(self.model.noise_variance) * self._normals(rows, vertices)
        for term, variances in zip(self.landmarks, self.noise_variances, strict=True):
            noise = 1.0 if variances is None else variances[rows, None, None]
            columns, seen, overlap, gain = self._seen_through(term, places, noise)
            if len(seen):
                errors = term.pairs.target[seen] - samples.points(term.part.marginal(seen))
                axes = term.noise.axes[seen]
                along = overlap * gain * np.einsum("kij,bkj->bki", axes, errors)
                along += np.sqrt(np.maximum(1 - overlap**2 * gain, 0)) * np.einsum(
                    "kij,bkj->bki", axes, residual[:, columns]
                )
                residual[:, columns] = np.einsum("kij,bki->bkj", axes, along)
        return points + residual

    def in_parts(self, anchors: Anchors | None, rows: Array, *, scatter: bool = True) -> Iterator[Array]:
        """`points`, a few subjects at a time."""
        count = len(anchors.ids) if anchors else self.model.n_points
        size = max(_FEWEST_AT_ONCE, COORDINATES_AT_ONCE // (self.model.dim * count))
        for start in range(0, len(rows), size):
            yield self.points(anchors, rows[start : start + size], scatter=scatter)

    def mean(self) -> Array:
        """The average of every vertex over all subjects, (n, d)."""
        model = self.model
        if not isinstance(model, ShapeModel):
            return self.mean_at(None)
        mean = self._mean_instance(model)
        for term in self.landmarks if model.noise_variance else []:
            vertices = term.pairs.anchors.nearest
            mean[vertices] = self.mean_at(model.locate(vertices))
        return mean

    def _mean_instance(self, model: ShapeModel) -> Array:
        samples, (matrix, moments) = self.samples, self._moments
        mean = (model.mean - samples.center) @ matrix.T + model.basis.reshape(model.n_points, -1) @ moments.T
        return mean + samples.center + samples.translation.mean(axis=0)

    @cached_property
    def _moments(self) -> tuple[Array, Array]:
        """E[M] and E[M⊗α], which are all that E[M·(mean + Qα)] needs."""
        samples = self.samples
        products = samples.matrix.reshape(len(samples), -1).T @ samples.coefficients / len(samples)
        return samples.matrix.mean(axis=0), products.reshape(self.model.dim, -1)

    def mean_at(self, anchors: Anchors | None) -> Array:
        parts = self.in_parts(anchors, np.arange(len(self.samples)), scatter=False)
        return np.sum([part.sum(axis=0) for part in parts], axis=0) / len(self.samples)

    def covariances(self, anchors: Anchors, rows: Array) -> Array:
        """The covariance of each place over the subjects `rows`, (k, d, d), a few places at a time."""
        starts = range(0, len(anchors.ids), _PLACES_AT_ONCE)
        return np.concatenate([self._covariances(anchors.select(slice(i, i + _PLACES_AT_ONCE)), rows) for i in starts])

    def _covariances(self, anchors: Anchors, rows: Array) -> Array:
        near = self.points(anchors, rows[:1])[0]  # Sums about a point close by lose no digits.
        sums, products = np.zeros(near.shape), np.zeros((*near.shape, self.model.dim))
        for points in self.in_parts(anchors, rows):
            points -= near
            sums += points.sum(axis=0)
            for i, j in combinations_with_replacement(range(self.model.dim), 2):
                products[:, i, j] += np.einsum("bk,bk->k", points[..., i], points[..., j])
                products[:, j, i] = products[:, i, j]
        return (products - sums[:, :, None] * sums[:, None] / len(rows)) / max(len(rows) - 1, 1)

    def fixed_pose_covariances(self, anchors: Anchors, pose: Pose) -> Array:
        """Covariances (k, d, d) under the exact posterior of the landmarks with this pose, at the mean noise."""
        matrix, whiteners = pose.scale * pose.matrix, []
        for term, variances in zip(self.landmarks, self.noise_variances, strict=True):
            whiteners.append(term.noise.whitener @ matrix / (1.0 if variances is None else math.sqrt(variances.mean())))
        seen = self._linear(Anchors.joined([term.pairs.anchors for term in self.landmarks]))

        def basis_at(places: Anchors) -> Array:
            return matrix @ self._linear(places).given(seen, seen.mean, np.concatenate(whiteners)).basis

        basis, unseen = basis_at(anchors), np.tile(np.eye(self.model.dim), (len(anchors.ids), 1, 1))
        for term, variances in zip(self.landmarks, self.noise_variances, strict=True):
            columns, rows, overlap, gain = self._seen_through(
                term, anchors, 1.0 if variances is None else variances.mean()
            )
            if len(rows) and self.model.noise_variance:  # As in `points`, the residual takes up part of the error.
                axes = term.noise.axes[rows]
                taken = axes.mT @ ((overlap * gain)[..., None] * axes)
                basis[columns] -= taken @ basis_at(term.pairs.anchors.select(rows))
                unseen[columns] -= overlap[..., None] * taken @ unseen[columns]
        return basis @ basis.mT + self.model.noise_variance * unseen

    def _seen_through(self, term: CorrespondenceEvaluator, places: Anchors, noise: Array | float) -> tuple[Array, ...]:
        """The places that share a vertex with a landmark, those landmarks, and their overlap.

        Last comes the share of each landmark's error, along its noise's axes, that is the model's residual.
        """
        landmark_at = np.full(self.model.n_points, -1)
        landmark_at[term.pairs.anchors.nearest] = np.arange(term.part.n_points)
        columns = np.flatnonzero(landmark_at[places.nearest] >= 0)
        seen = landmark_at[places.nearest[columns]]
        # One landmark alone shares nothing.
        total = term.noise.variances[seen] * noise - (term.residual - self.model.noise_variance)
        overlap = places.select(columns).overlap(term.pairs.anchors.select(seen))[:, None]
        return columns, seen, overlap, np.minimum(self.model.noise_variance / total, 1.0)

    def _fields(self, fields: Sequence[Sequence[float]], places: Array, rows: Array, stream: int) -> Array:
        """The sum of smooth random fields, each a std and a length, at `places` on the mean: (rows, k, d)."""
        rng = np.random.default_rng([self._seed, 3 - stream])
        basis = np.hstack([std * wave_basis(places, length, rng) for std, length in fields])
        weights = self._normals(rows, np.arange(basis.shape[1]), stream).mT
        return (weights.reshape(-1, basis.shape[1]) @ basis.T).reshape(len(rows), -1, len(places)).mT

    def _linear(self, anchors: Anchors) -> ShapeModel:
        """The marginal there, linearised at the mean coefficients if it is not linear already."""
        part = self.model.marginal(anchors)
        return ShapeModel(part.mean, part.jacobian(self.samples.coefficients.mean(axis=0)))

    def _normals(self, rows: Array, vertices: Array, stream: int = 0) -> Array:
        from scipy.special import ndtri

        dim = self.model.dim
        counters = ((((2 * rows[:, None] + stream) << 28) + vertices)[..., None] * dim + np.arange(dim)).astype(
            np.uint64
        )
        # SplitMix64: NumPy's generators cannot jump to many scattered positions at once.
        state = counters * np.uint64(0x9E3779B97F4A7C15) + np.random.SeedSequence(self._seed).generate_state(
            1, np.uint64
        )
        state = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
        state = (state ^ (state >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
        return ndtri((((state ^ (state >> np.uint64(31))) >> np.uint64(12)) + 0.5) * 2.0**-52)
