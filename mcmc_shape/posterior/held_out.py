"""The density of each landmark given the others.

A supple subject passes through each of its landmarks, so importance sampling cannot take one out of the draws. Here all
that is linear is integrated out first, and only the size and the named parameters are left to be reweighted.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from mcmc_shape.arrays import Array
from mcmc_shape.geometry.rotations import GENERATORS, angle_rates
from mcmc_shape.inference.landmark_noise import MISPLACED_ODDS
from mcmc_shape.inference.prior import PriorEvaluator
from mcmc_shape.models.sample import Samples
from mcmc_shape.sampling.student import log_sum_exp

# In radii, or in radians: a std that is as good as a flat prior.
_FLAT = 30.0
_ENTRIES_AT_ONCE = 500_000


class HeldOut:
    """For the landmarks of `terms`, of which at most one allows for a misplacement.

    With a `prior`, the landmarks are the only data and the model is linear. The coefficients and the discrepancy are
    then integrated out, and with `free_pose` so are the translation and, to first order about each draw, the rotation.
    Without one, the density is that given the draw's subject.
    """

    def __init__(self, terms: Sequence[Any], prior: PriorEvaluator | None = None, free_pose: bool = False) -> None:
        self._terms, self._prior, self._free_pose = terms, prior, free_pose
        self._seen = np.concatenate([term.noise.seen for term in terms])
        self._reaches = np.concatenate([np.full(term.part.n_points, term.noise.reach) for term in terms])
        self._model_covariances: list[Array] | None = None

    def log_densities(self, samples: Samples) -> Array:
        """(b, k)"""
        size = max(1, _ENTRIES_AT_ONCE // self._seen.size**2)
        return np.concatenate([self._of_batch(samples[row : row + size]) for row in range(0, len(samples), size)])

    def _of_batch(self, samples: Samples) -> Array:
        (count, width), seen = self._seen.shape, self._seen
        terms = [term.given(samples.unknowns, samples.extras) for term in self._terms]
        points = [samples.points(term.part) for term in terms]
        parts = [term.errors(own) for term, own in zip(terms, points, strict=True)]
        errors, covariance, first = np.concatenate(parts, axis=1), np.zeros((len(samples), seen.size, seen.size)), 0
        for term, own in zip(terms, parts, strict=True):
            rows, first = slice(first, first + own[0].size), first + own[0].size
            covariance[:, rows, rows] = term.noise.covariance(term.level_at(own))
        whiteners = np.concatenate([term.whitener for term in terms])
        if self._prior:
            moves, more = self._linear_part(samples, np.concatenate(points, axis=1), whiteners)
            errors, covariance = errors - moves, covariance + more
        precision = np.linalg.inv(covariance).reshape(-1, count, width, seen.size)
        pulls = np.einsum("bkcm,bm->bkc", precision, errors.reshape(len(errors), -1))
        blocks = np.einsum("bkckd->bkcd", precision.reshape(-1, count, width, count, width))
        roots = np.linalg.cholesky(blocks)
        inverse_roots = np.linalg.inv(roots)
        normals = np.einsum("bkcd,bkd->bkc", inverse_roots, pulls)
        stretches = np.where(seen, np.linalg.norm(whiteners, axis=2), 1.0) * np.diagonal(roots, axis1=2, axis2=3)
        values = ((np.log(stretches) - 0.5 * (normals**2 + math.log(2 * math.pi))) * seen).sum(axis=2)
        if not self._reaches.any():
            return values
        # What each landmark's absence takes from the precision and the pull at every other.
        taken = (inverse_roots @ precision).reshape(-1, count, width, count, width)
        blocks, pulls = np.einsum("bjcd->cdjb", blocks * seen[..., None]), np.einsum("bjc->cjb", pulls)
        taken = np.ascontiguousarray(np.einsum("biajc->acjbi", taken * seen))
        fewer_blocks = blocks[..., None] - sum(own[:, None] * own for own in taken)
        fewer_pulls = pulls[..., None] - sum(own * normals[..., axis] for axis, own in enumerate(taken))
        with_all = self._log_misplacement(blocks[..., None], pulls[..., None])
        return values + with_all - self._log_misplacement(fewer_blocks, fewer_pulls)

    def _log_misplacement(self, blocks: Array, pulls: Array) -> Array:
        """What a misplaced landmark adds to the log density (b, n), from precisions (c, c, k, b, n) and their pulls."""
        rows, width = np.flatnonzero(self._reaches), len(pulls)
        reach, log_odds = self._reaches[rows[0]], math.log(MISPLACED_ODDS)
        blocks, pulls = reach**2 * blocks[:, :, rows], reach * pulls[:, rows]
        for axis in range(width):  # Gaussian elimination, for all at once.
            pivot = 1 + blocks[axis, axis]
            log_odds = log_odds + 0.5 * (pulls[axis] ** 2 / pivot - np.log(pivot))
            later, shares = slice(axis + 1, None), blocks[axis, axis + 1 :] / pivot
            pulls[later] -= shares * pulls[axis]
            blocks[later, later] -= shares[:, None] * blocks[axis, later]
        return np.logaddexp(0.0, log_sum_exp(np.asarray(log_odds)))

    def _linear_part(self, samples: Samples, points: Array, whiteners: Array) -> tuple[Array, Array]:
        """What the unknowns that are integrated out add to the errors (b, k, c), and its covariance (b, kc, kc)."""
        if self._model_covariances is None:
            self._model_covariances = self._in_model(samples)
        count, size, (fixed, varying) = len(samples), self._seen.size, self._model_covariances
        local, amplitude = whiteners @ samples.matrix[:, None], samples.unknowns.amplitude(samples.extras)
        covariance = fixed + amplitude[:, None, None] ** 2 * varying
        for _ in range(2):
            covariance = (local @ covariance.reshape(count, *self._seen.shape, size)).reshape(count, size, size).mT
        means = np.concatenate([term.part.mean for term in self._terms]) - samples.center
        arms = points - (samples.center + samples.translation)[:, None]
        moves = arms - means @ samples.matrix.mT
        if self._free_pose:
            columns, normals = self._pose_columns(samples, arms)
            moves += np.einsum("bkdn,bn->bkd", columns, normals)
            columns = (whiteners @ columns).reshape(count, size, -1)
            covariance = covariance + columns @ columns.mT
        return np.einsum("kcd,bkd->bkc", whiteners, moves), covariance

    def _in_model(self, samples: Samples) -> list[Array]:
        """The covariances of the points in the model's frame: what the amplitude leaves alone, and what it scales."""
        unknowns, parts = samples.unknowns, [term.part for term in self._terms]
        extras = np.concatenate([unknowns.jacobian(part, np.zeros(unknowns.size)) for part in parts])
        fixed = np.dstack([np.concatenate([part.basis for part in parts]), extras[..., : unknowns.field.start]])
        columns = (own.reshape(self._seen.size, own.shape[2]) for own in (fixed, extras[..., unknowns.field]))
        return [own @ own.T for own in columns]

    def _pose_columns(self, samples: Samples, arms: Array) -> tuple[Array, Array]:
        """How the points (b, k, d, n) follow the pose's standard normals, and the draws' own values (b, n) of those."""
        prior, dim = self._prior, arms.shape[2]
        assert prior
        shift = prior.translation_std or _FLAT * prior.model.radius
        columns = [np.broadcast_to(shift * np.eye(dim), (*arms.shape, dim))]
        normals = [samples.translation / shift * bool(prior.translation_std)]
        if arms.shape[1] > dim:  # With fewer, the others leave the rotation too loose for a first order.
            rotations = samples.matrix / samples.scale[:, None, None]
            turns = np.einsum("bij,ajl,bkl->bkia", rotations, GENERATORS[dim], arms @ rotations, optimize=True)
            if prior.rotation_std:
                turns = turns @ np.linalg.inv(angle_rates(samples.rotation))[:, None]
            columns.append((prior.rotation_std or _FLAT) * turns)
            normals.append(samples.rotation * math.sqrt(prior.rotation_precision))
        return np.concatenate(columns, axis=3), np.hstack(normals)
