"""The Gaussian that linear-Gaussian likelihoods give to translation, coefficients and discrepancy, given the rest.

With M = scale·R and the targets centred on an offset, point k says M⁻¹yₖ − meanₖ = u + Qₖα + a·Φₖβ + noise, where
u = M⁻¹(translation + center − offset). Only min(rank, coordinates) directions of α reach the points, so the unknowns
are x = (u, those directions) and β. Here Q and α take in the discrepancy's local modes.
"""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np

from mcmc_shape.arrays import Array
from mcmc_shape.inference.landmark_noise import LinearGaussian, NoiseLevel
from mcmc_shape.inference.prior import PriorEvaluator
from mcmc_shape.models.chart import Chart

_MATRIX_ENTRIES_AT_ONCE = 250_000
# Directions of β that the points see less than this, beside the best seen, keep their prior.
_UNSEEN = 1e-9


class Settings(NamedTuple):
    """All that is held, for b draws. `labels` (b, groups) is 0, or 1 + the row of a group's misplaced landmark."""

    matrix: Array
    scale: Array
    amplitude: Array
    stds: Array
    sharings: Array
    labels: Array
    key: Array
    """The coordinates by which draws count as near each other."""

    def select(self, rows: Any) -> "Settings":
        return Settings(*(own[rows] for own in self))


class LinearSystem:
    """The points of all `likelihoods`, one group each, as observations of (x, β, the offsets of misplaced points)."""

    def __init__(self, likelihoods: Sequence[Any], prior: PriorEvaluator, chart: Chart) -> None:
        origin, dim, unknowns = chart.origin, chart.dim, chart.origin.unknowns
        self.forms: list[LinearGaussian] = [term.at(origin).linear_gaussian() for term in likelihoods]
        parts = [term.part for term in likelihoods]
        modes = [np.concatenate([part.jacobian(origin.coefficients), unknowns.local_modes(part)], 2) for part in parts]
        basis = np.concatenate(modes)
        target = np.concatenate([form.target for form in self.forms])
        count, _, rank = basis.shape
        self.directions = np.linalg.qr(basis.reshape(-1, rank).T)[0] if count * dim < rank else None
        """The directions of α that reach the points, or None if all do."""
        self.n_shift = dim if chart.free_pose else 0
        shifts = np.broadcast_to(np.eye(dim)[:, : self.n_shift], (count, dim, self.n_shift))
        fields = np.concatenate([unknowns.basis(part) for part in parts])
        fields = np.einsum("ab,km->kabm", np.eye(dim), fields).reshape(count, dim, -1)
        seen = basis if self.directions is None else basis @ self.directions
        self.design = np.concatenate([shifts, seen, fields], axis=2)
        self.n_linear, self.n_field = self.n_shift + seen.shape[2], fields.shape[2]
        self.fallible = [group for group, form in enumerate(self.forms) if form.noise.reach]
        self.reaches = np.repeat([self.forms[group].noise.reach for group in self.fallible], dim)
        self.size = self.n_linear + self.n_field + len(self.reaches)
        offset = target.mean(axis=0) if chart.free_pose else origin.center + origin.translation
        self.translation_at_zero, self.target = offset - origin.center, target - offset
        self.means = np.concatenate([part.mean for part in parts]) - origin.center
        self.whiteners = np.concatenate([form.whitener for form in self.forms])
        self.bounds = np.cumsum([0, *(part.n_points for part in parts)])
        self.shift_precision = prior.translation_precision

    @cached_property
    def is_isotropic(self) -> bool:
        """Whether the noise looks the same after any rotation."""
        precisions = self.whiteners.mT @ self.whiteners
        return np.allclose(
            precisions, precisions[:, :1, :1] * np.eye(precisions.shape[1]), atol=1e-9 * precisions.max(), rtol=1e-9
        )

    def groups(self) -> list[slice]:
        return [slice(*ends) for ends in zip(self.bounds, self.bounds[1:], strict=False)]

    def whiten(self, columns: Array, stds: Array, sharings: Array) -> Array:
        """Columns (..., k, d, n) of errors, made standard under these levels (..., groups) of noise."""
        levels = (NoiseLevel(stds[..., group], sharings[..., group]) for group in range(len(self.forms)))
        parts = zip(self.forms, self.groups(), levels, strict=True)
        return np.concatenate([form.noise.whiten(columns[..., rows, :, :], own) for form, rows, own in parts], axis=-3)

    def prior_precision(self, scale: Array) -> Array:
        """Diagonal (b, n_linear) of x's prior precision."""
        diagonal = np.ones((len(scale), self.n_linear))
        diagonal[:, : self.n_shift] = self.shift_precision * scale[:, None] ** 2
        return diagonal

    def prior_pull(self) -> Array:
        """(d², n_linear): the entries of M times this is the prior's share of precision·mean."""
        dim = len(self.translation_at_zero)
        pull = np.einsum("i,an->ian", -self.shift_precision * self.translation_at_zero, np.eye(dim, self.n_linear))
        return pull.reshape(dim * dim, -1) * bool(self.n_shift)


class Conditional(Protocol):
    """Maps between the system's unknowns and standard normals, (b, size), and may overwrite what it is given.

    Both directions also return the log determinant of the map to the normals.
    """

    def __call__(self, settings: Settings, given: Array, *, colour: bool) -> tuple[Array, Array]: ...


class SharedConditional:
    """Lets the factorisations at one `anchor` serve every draw, so that a draw costs a few products.

    The rows are turned so that the discrepancy and the noise are both independent at the anchor. Given x, β is then
    diagonal; with β integrated out, so is x in a basis of its own. Elsewhere only these diagonals are brought up to
    date. That is exact for one level of isotropic noise without a discrepancy, and otherwise close.
    """

    def __init__(self, system: LinearSystem, anchor: Settings) -> None:
        self._system, count, linear = system, len(system.means), system.n_linear
        self._rotation = anchor.matrix[0] / anchor.scale[0]
        local, levels = system.whiteners @ self._rotation, (anchor.stds[0], anchor.sharings[0])
        # The data M⁻¹y − mean are linear in the entries of M/scale², and 1.
        by_pose = np.einsum("kca,ki->kcia", local, system.target).reshape(count, local.shape[1], -1)
        columns = np.concatenate([local @ system.design, by_pose, -local @ system.means[..., None]], axis=2)
        columns = system.whiten(columns, *levels).reshape(-1, columns.shape[2])
        rows, columns = np.linalg.qr(columns) if len(columns) > columns.shape[1] else (np.eye(len(columns)), columns)
        self._gains, self._seen = np.zeros(len(columns)), np.empty((0, 0))
        if system.n_field:
            fields = columns[:, linear : linear + system.n_field]
            values, turn = (own[..., ::-1] for own in np.linalg.eigh(fields @ fields.T))
            kept = int((values > _UNSEEN * values[0]).sum())
            self._gains[:kept], self._seen = values[:kept], turn[:, :kept].T @ fields / np.sqrt(values[:kept, None])
            rows, columns = rows @ turn, turn.T @ columns
        self._data = np.ascontiguousarray(columns[:, linear + system.n_field :].T)
        self._rows = system.whiten(rows.reshape(count, local.shape[1], -1), *levels)
        parts = zip(system.forms, system.groups(), strict=True)
        self._variances = np.concatenate([form.noise.variance_parts(self._rows[own]) for form, own in parts])

        weights = 1 / self._row_variances(anchor)[1]
        prior, design = system.prior_precision(anchor.scale)[0], columns[:, :linear]
        gram = (design.T * weights) @ design
        factor = np.linalg.cholesky(np.diag(prior) + gram)
        whitener = np.linalg.inv(factor)
        # In this basis the prior's precision and the data's are both diagonal.
        vectors = np.linalg.eigh(whitener @ gram @ whitener.T)[1]
        self._basis, self._inverse = vectors.T @ whitener, factor @ vectors
        self._log_root = np.log(np.diag(factor)).sum()
        self._design, self._prior = design @ self._basis.T, self._basis**2 @ prior
        self._squares, self._solver = self._design**2, weights.T * self._design
        self._prior_pull = system.prior_pull() @ self._basis.T
        self._means = self._data @ self._solver
        self._steady = np.concatenate(anchor[1:5], axis=None) if not system.n_field + len(system.fallible) else None

    def __call__(self, settings: Settings, given: Array, *, colour: bool) -> tuple[Array, Array]:
        system, count, linear = self._system, len(given), self._system.n_linear
        entries = settings.matrix.reshape(count, -1)
        features = np.column_stack([entries / settings.scale[:, None] ** 2, np.ones(count)])
        pull = entries @ self._prior_pull if system.shift_precision else np.zeros((1, linear))
        if self._steady is not None and (np.column_stack(settings[1:5]) == self._steady).all():
            mean = features @ self._means + pull
            return (given + mean) @ self._basis if colour else given @ self._inverse - mean, np.full(
                count, self._log_root
            )
        noise, total = self._row_variances(settings)
        weights, data = 1 / total, features @ self._data
        precision, log_root = weights @ self._squares + self._prior, np.full(count, self._log_root)
        if system.fallible:
            log_root += self._offsets(
                settings, given[:, linear + system.n_field :], data, weights, precision, pull, colour
            )
        mean, root = self._solve(data, weights, precision, pull), np.sqrt(precision)
        x = mean + given[:, :linear] / root if colour else given[:, :linear] @ self._inverse
        given[:, :linear] = x @ self._basis if colour else (x - mean) * root
        log_root += np.log(root) @ np.ones(linear)
        if kept := len(self._seen):
            field, errors = given[:, linear : linear + system.n_field], data[:, :kept] - x @ self._design[:kept].T
            mean = errors * weights[:, :kept] * np.multiply.outer(settings.amplitude, np.sqrt(self._gains[:kept]))
            spread, along = np.sqrt(noise[:, :kept] * weights[:, :kept]), field @ self._seen.T
            field += ((mean + along * spread if colour else (along - mean) / spread) - along) @ self._seen
            log_root -= np.log(spread) @ np.ones(kept)
        return given, log_root

    def _row_variances(self, settings: Settings) -> tuple[Array, Array]:
        """(b, rows), in the model's frame: of the noise, and of that and the discrepancy together."""
        own = (settings.stds / settings.scale[:, None]) ** 2
        noise = np.stack([own, own * settings.sharings**2], axis=2).reshape(len(own), -1) @ self._variances
        noise += 1e-12  # A row that nothing observes has none.
        return noise, noise + np.multiply.outer(settings.amplitude**2, self._gains)

    def _solve(self, data: Array, weights: Array, precision: Array, pull: Any) -> Array:
        """The mean of x: the anchor's, and one step of Jacobi's method from there."""
        mean = data @ self._solver + pull
        return (
            mean + ((weights * (data - mean @ self._design.T)) @ self._design - self._prior * mean + pull) / precision
        )

    def _offsets(
        self, settings: Settings, given: Array, data: Array, weights: Array, precision: Array, pull: Array, colour: bool
    ) -> Array:
        """Map the offsets of misplaced landmarks, with all else integrated out, and add them to the `data`."""
        system, reaches, dim = self._system, self._system.reaches, len(self._rotation)
        log_root, draws = np.full(len(given), -np.log(reaches).sum()), np.flatnonzero(settings.labels.any(axis=1))
        own = given[draws]
        given *= reaches if colour else 1 / reaches
        if not len(draws):
            return log_root
        settings, weights, precision = settings.select(draws), weights[draws, None], precision[draws, None]
        points, pull = system.bounds[system.fallible] + settings.labels - 1, pull[draws if len(pull) > 1 else 0, None]
        whiteners, turns = system.whiteners[points], (self._rotation @ settings.matrix.mT)[:, None]
        moves = (whiteners @ turns @ np.linalg.pinv(whiteners)).mT * (settings.labels > 0)[..., None, None]
        moves /= settings.scale[:, None, None, None] ** 2
        columns = (moves @ self._rows[points]).reshape(len(draws), len(reaches), -1)
        both = np.concatenate([columns, data[draws, None]], axis=1)
        pulls = np.eye(len(reaches) + 1)[-1, :, None] * pull
        means = self._solve(both, weights, precision, pulls)
        errors = both - means @ self._design.T
        gram = (errors * weights) @ errors.mT + means @ (self._prior * means - pulls).mT
        # What the rows do not span meets the noise alone.
        stds = np.repeat(settings.stds[:, system.fallible] / settings.scale[:, None], dim, axis=1)
        lengths = np.vecdot(moves, moves).reshape(stds.shape) / stds**2
        spanned = np.vecdot(columns, columns / self._row_variances(settings)[0][:, None])
        rest = np.maximum(lengths - spanned, 0) * (self._rows.shape[2] < system.means.size) + reaches**-2.0
        factor = np.linalg.cholesky(gram[:, :-1, :-1] + rest[..., None] * np.eye(len(reaches)))
        given[draws], log_root[draws] = _gaussian_map(factor, -gram[:, :-1, -1], own, colour)
        data[draws] += ((given[draws] if colour else own)[:, None] @ columns)[:, 0]
        return log_root


class NearestConditional:
    """For each draw, the SharedConditional of the nearest of a few `anchors`."""

    def __init__(self, system: LinearSystem, anchors: Settings, spreads: Array) -> None:
        self._spreads, self._keys = spreads, anchors.key / spreads
        self._shared = [SharedConditional(system, anchors.select([row])) for row in range(len(anchors.key))]

    def __call__(self, settings: Settings, given: Array, *, colour: bool) -> tuple[Array, Array]:
        nearest = (settings.key / self._spreads @ self._keys.T - np.vecdot(self._keys, self._keys) / 2).argmax(axis=1)
        parts = [(self._shared[index], np.flatnonzero(nearest == index)) for index in np.unique(nearest)]
        return _in_parts(parts, settings, given, colour)


class ExactConditional:
    """Factorises the precision anew for each draw, which any noise allows."""

    def __init__(self, system: LinearSystem) -> None:
        self._system = system

    def __call__(self, settings: Settings, given: Array, *, colour: bool) -> tuple[Array, Array]:
        size = max(8, _MATRIX_ENTRIES_AT_ONCE // self._system.size**2)
        parts = [(self._map, slice(start, start + size)) for start in range(0, len(given), size)]
        return _in_parts(parts, settings, given, colour)

    def _map(self, settings: Settings, given: Array, *, colour: bool) -> tuple[Array, Array]:
        system, count, linear = self._system, len(given), self._system.n_linear
        local, dim = system.whiteners @ settings.matrix[:, None], settings.matrix.shape[1]
        columns = np.zeros((count, *system.means.shape, system.size + 1))
        columns[..., : linear + system.n_field] = local @ system.design
        columns[..., linear : linear + system.n_field] *= settings.amplitude[:, None, None, None]
        columns[..., -1:] = system.whiteners @ system.target[..., None] - local @ system.means[..., None]
        for index, (group, labels) in enumerate(zip(system.fallible, settings.labels.T, strict=True)):
            draws, first = np.flatnonzero(labels), linear + system.n_field + index * dim
            rows, seen = labels[draws] - 1, system.forms[group].noise.seen
            columns[draws, system.bounds[group] + rows, :, first : first + dim] = -(np.eye(dim) * seen[rows, None])
        columns = system.whiten(columns, settings.stds, settings.sharings).reshape(count, -1, system.size + 1)
        gram, prior = columns.mT @ columns, np.ones((count, system.size))
        prior[:, :linear], prior[:, linear + system.n_field :] = (
            system.prior_precision(settings.scale),
            system.reaches**-2.0,
        )
        gram[:, range(system.size), range(system.size)] += prior
        gram[:, :linear, -1] += settings.matrix.reshape(count, -1) @ system.prior_pull()
        return _gaussian_map(np.linalg.cholesky(gram[:, :-1, :-1]), gram[:, :-1, -1], given, colour)


def _in_parts(
    parts: Sequence[tuple[Callable[..., Any], Any]], settings: Settings, given: Array, colour: bool
) -> tuple[Array, Array]:
    log_root = np.empty(len(given))
    for conditional, rows in parts:
        given[rows], log_root[rows] = conditional(settings.select(rows), given[rows], colour=colour)
    return given, log_root


def _gaussian_map(factor: Array, pull: Array, given: Array, colour: bool) -> tuple[Array, Array]:
    """A Conditional's answer for normal distributions with the precisions factor·factorᵀ, and precision·mean `pull`."""
    centre, log_root = _forward(factor, pull), np.log(np.diagonal(factor, axis1=1, axis2=2)).sum(axis=1)
    if colour:
        return _forward(factor.mT[:, ::-1, ::-1], (centre + given)[:, ::-1])[:, ::-1], log_root
    return (given[:, None] @ factor)[:, 0] - centre, log_root


def _forward(lower: Array, right: Array) -> Array:
    """Solve a batch of lower-triangular systems, by whichever loop is shorter: over rows or over the batch."""
    count, size = right.shape
    if count < size:
        from scipy.linalg.blas import dtrsv

        return np.array([dtrsv(matrix.T, vector, trans=True) for matrix, vector in zip(lower, right, strict=True)])
    solution = np.empty((count, size))
    for row in range(size):
        known = np.einsum("bj,bj->b", lower[:, row, :row], solution[:, :row])
        solution[:, row] = (right[:, row] - known) / lower[:, row, row]
    return solution
