"""Smooth coordinates for samples near one rotation, and the chain rule through the pose."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import Any, Protocol

import numpy as np

from mcmc_shape.arrays import Array
from mcmc_shape.geometry.pose import transform
from mcmc_shape.geometry.rotations import (
    GENERATORS,
    angles_from_matrix,
    log_turn_density,
    log_uniform_density,
    matrix_from_angles,
    matrix_from_turn,
    n_angles,
    turn_from_matrix,
    turn_jacobian,
)
from mcmc_shape.models.base import Model
from mcmc_shape.models.sample import Sample, Samples
from mcmc_shape.models.unknowns import Unknowns


class PointTerm(Protocol):
    """A function of the posed points of `part`, and of named parameters."""

    part: Model

    def gradients(self, points: Array, unknowns: Unknowns, extras: Array) -> tuple[Array, Any]:
        """With respect to `points` (b, k, d) and, with those held, to `extras` (b, size)."""


@dataclass(frozen=True, eq=False)
class Chart:
    """Vectors (position of the pivot, turn from the origin's rotation, log scale, coefficients, extras).

    Unlike Euler angles, these are regular at any pose. `pivot` is a point in the model's frame: turning
    about the part that the data hold keeps position and turn nearly independent. Whatever is not free
    is left out of the vector and keeps the origin's value.

    Derivatives are first gathered in *body terms*: a shift of the pivot, a turn about the body's own
    axes, log scale, the coefficients and the extras. `free` picks from those.
    """

    origin: Sample
    pivot: Array
    free_pose: bool = True
    free_scale: bool = False

    @cached_property
    def base(self) -> Array:
        return matrix_from_angles(self.origin.rotation)

    @property
    def dim(self) -> int:
        return len(self.pivot)

    @cached_property
    def turn(self) -> slice:
        """Where the turn lies in a vector."""
        return slice(self.dim, self.dim + n_angles(self.dim)) if self.free_pose else slice(0, 0)

    @cached_property
    def n_pose(self) -> int:
        return self.turn.stop + self.free_scale

    @cached_property
    def free(self) -> Array:
        rigid, rank = self.dim + n_angles(self.dim), len(self.origin.normals)
        return np.flatnonzero([self.free_pose] * rigid + [self.free_scale] + [True] * rank)

    @cached_property
    def origin_vector(self) -> Array:
        logs = [np.log(self.origin.scale)] if self.free_scale else []
        pose = [*self._origin_frame[-1], *np.zeros(n_angles(self.dim))] if self.free_pose else []
        return np.concatenate([pose, logs, self.origin.normals])

    @cached_property
    def first_extra(self) -> int:
        """Where the extras begin in a vector."""
        return self.n_pose + len(self.origin.coefficients)

    def about(self, origin: Sample) -> "Chart":
        return replace(self, origin=origin)

    def turned(self, turns: Array) -> Array:
        """The rotations (b, d, d) that these turns lead to."""
        entries = matrix_from_turn(turns).transpose(1, 2, 0)
        return (self.base @ entries.reshape(self.dim, -1)).reshape(entries.shape).transpose(2, 0, 1)

    def samples(self, vectors: Array) -> Samples:
        count, origin = len(vectors), self.origin
        scale = np.exp(vectors[:, self.turn.stop]) if self.free_scale else np.full(count, origin.scale)
        rest = vectors[:, self.n_pose : self.first_extra], origin.center, scale, vectors[:, self.first_extra :]
        if not self.free_pose:
            translation, angles = np.tile(origin.translation, (count, 1)), np.tile(origin.rotation, (count, 1))
            return Samples(translation, angles, *rest, origin.unknowns)
        rotation = self.turned(vectors[:, self.turn])
        matrix = rotation * scale[:, None, None]
        translation = vectors[:, : self.dim] - origin.center - matrix @ (self.pivot - origin.center)
        return Samples(translation, angles_from_matrix(rotation), *rest, origin.unknowns).knowing(matrix)

    def vectors(self, samples: Samples) -> Array:
        parts = [np.log(samples.scale)[:, None]] if self.free_scale else []
        if self.free_pose:
            position = transform(self.pivot[None], samples.matrix, samples.center, samples.translation)[:, 0]
            parts = [position, turn_from_matrix(self.base.T @ samples.matrix / samples.scale[:, None, None]), *parts]
        return np.hstack([*parts, samples.coefficients, samples.extras])

    def covers(self, vectors: Array) -> Array:
        """Whether each vector is the one that `vectors` would give for its sample."""
        return np.isfinite(vectors).all(axis=1) & (np.vecdot(vectors[:, self.turn], vectors[:, self.turn]) < 16)

    def log_jacobian(self, vectors: Array, samples: Samples) -> Array:
        """What to add to a density of samples to get the density of their vectors."""
        if not self.free_pose:
            return np.zeros(len(vectors))
        return log_turn_density(vectors[:, self.turn]) - log_uniform_density(samples.rotation)

    def frames(self, poses: Array, *, carried: bool = False) -> Array:
        """F (b, d + 1, d), which poses x as (x − pivot, 1)·F.

        `poses` are the first `n_pose` entries of vectors, less the origin's. A `carried` shift turns with the body.
        """
        frames, dim = np.empty((len(poses), self.dim + 1, self.dim)), self.dim
        frames[:] = self._origin_frame
        if self.free_pose:
            rotations, shifts = self.turned(poses[:, self.turn]), poses[:, :dim]
            frames[:, dim] += self.carry(shifts, rotations) if carried else shifts
            np.multiply(rotations.mT, self.origin.scale, out=frames[:, :dim])
        if self.free_scale:
            frames[:, :dim] *= np.exp(poses[:, -1, None, None])
        return frames

    def carry(self, shifts: Array, rotations: Array) -> Array:
        """Shifts (b, d), turned as the body is from the origin's rotation to each of `rotations`."""
        return np.vecdot(rotations, (shifts @ self.base)[:, None])

    def pull_back(
        self, terms: Sequence[PointTerm], frames: Array, normals: Array, *, rough: bool = False
    ) -> tuple[Array, Array]:
        """The gradient of the sum of `terms` with respect to `frames` and to `normals`; if `rough`, to five digits."""
        on_frames, on_normals, dim = np.zeros(frames.shape), np.zeros(normals.shape), self.dim
        unknowns, rank = self.origin.unknowns, len(self.origin.coefficients)
        coefficients, extras = normals[:, :rank], normals[:, rank:]
        for term in terms:
            model = term.part.rough if rough else term.part
            points = unknowns.displaced(term.part, model.instance(coefficients), extras)
            arms = np.empty((len(frames), dim + 1, points.shape[1]))
            arms[:, dim] = 1
            np.subtract(points.mT, self.pivot[:, None], out=arms[:, :dim])
            gradient, on_extras = term.gradients(arms.mT @ frames, unknowns, extras)
            on_frames += arms @ gradient
            on_points = (frames[:, :dim] @ gradient.mT).mT
            on_normals[:, :rank] += model.pull_back(coefficients, on_points)
            if unknowns.size:
                on_normals[:, rank:] += unknowns.pull_back(term.part, extras, on_points) + on_extras
        return on_frames, on_normals

    def in_body_terms(self, frames: Array, on_frames: Array) -> Array:
        """A gradient with respect to frames, as one with respect to the pose's body terms."""
        return np.concatenate([on_frames[:, -1], self._moments(frames[:, :-1].mT, on_frames[:, :-1].mT)], axis=1)

    def jacobian(self, model: Model, sample: Sample) -> Array:
        """Derivative (k, d, free) of the posed points, in body terms."""
        ids = np.repeat(np.arange(model.n_points), self.dim)[:, None]
        axes = np.tile(np.eye(self.dim), (model.n_points, 1))[:, None]
        return self.derivatives(model, sample, ids, axes).reshape(model.n_points, self.dim, -1)

    def derivatives(self, model: Model, sample: Sample, ids: Array, vectors: Array) -> Array:
        """Derivative (q, free), in body terms, of each Σⱼ vectors[i, j]·(posed point ids[i, j])."""
        unknowns, first = sample.unknowns, self.first_extra
        arms = unknowns.displaced(model, model.instance(sample.coefficients), sample.extras)[ids] - self.pivot
        bases = [(slice(self.n_pose, first), model.jacobian(sample.coefficients))]
        if unknowns.displaces:
            bases.append((slice(first, None), unknowns.jacobian(model, sample.extras)))
        local = vectors @ sample.matrix
        pose = np.concatenate([vectors.sum(axis=1), self._moments(local, arms)], axis=1)
        result = np.zeros((len(ids), len(self.free)))
        result[:, : self.n_pose] = pose[:, self.free[: self.n_pose]]
        for (columns, basis), corner in product(bases, range(ids.shape[1])):
            result[:, columns] += (local[:, corner, None] @ basis[ids[:, corner]])[:, 0]
        return result

    def translation_jacobian(self, samples: Samples) -> Array:
        """Derivative (b, d, pose) of the translation with respect to the pose's body terms."""
        turns = samples.matrix @ (self._motions @ (samples.center - self.pivot)).T
        return np.concatenate([np.broadcast_to(np.eye(self.dim), samples.matrix.shape), turns], axis=2)

    def from_body(self, vectors: Array, gradient: Array) -> Array:
        """A gradient in body terms, as one with respect to the vectors."""
        gradient = gradient[:, self.free]
        if self.free_pose:
            gradient[:, self.turn] = (gradient[:, None, self.turn] @ turn_jacobian(vectors[:, self.turn]))[:, 0]
        return gradient

    def _moments(self, forces: Array, arms: Array) -> Array:
        """The work that forces (b, k, d) at `arms` do in each turn and in growth."""
        return (forces.mT @ arms).reshape(len(arms), -1) @ self._motions.reshape(len(self._motions), -1).T

    @cached_property
    def _origin_frame(self) -> Array:
        return np.vstack([self.origin.matrix.T, self.origin.matrix @ self.pivot + self.origin.shift])

    @cached_property
    def _motions(self) -> Array:
        """The velocity fields, as matrices, of each turn and of growth."""
        return np.concatenate([GENERATORS[self.dim], np.eye(self.dim)[None]])
