"""The one likelihood of all that scans and images show of the subject's boundary."""

import copy
import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from mcmc_shape.arrays import Array
from mcmc_shape.geometry.anchors import Anchors
from mcmc_shape.inference.likelihood import PointLikelihood, Sensitivity
from mcmc_shape.models.chart import Chart
from mcmc_shape.models.sample import Sample
from mcmc_shape.models.tangent_planes import Levels, TangentPlanes
from mcmc_shape.models.unknowns import Unknowns

_NORMAL_STEP, _BEND_STEP = 1e-4, 0.1


class BoundaryLikelihood(PointLikelihood):
    """The density of the distances from tangent planes, with the rest of the discrepancy integrated out.

    Each mode has its own set of `planes`, and their likelihoods add: each is negligible near the other modes.
    """

    is_dense = _takes_arrays = is_smooth = True

    def __init__(self, planes: Sequence[TangentPlanes], unknowns: Unknowns, notes: Sequence[str] = ()) -> None:
        self.planes, self._notes, first = list(planes), list(notes), planes[0]
        self._names = [name for group in first.parameters for name in group]
        parameters = {name: unknowns.priors[name] for name in self._names if isinstance(name, str)}
        super().__init__(first.model, Anchors.joined([own.anchors for own in planes]), parameters)
        ends = np.cumsum([len(own.normals) for own in planes])
        self._rows = [slice(end - len(own.normals), end) for own, end in zip(planes, ends, strict=True)]
        self._bases = [_quick(own.spectrum.basis) for own in planes]

    @property
    def evidence_error(self) -> float:
        """Real anatomy is no draw of the discrepancy, so each direction that this explains may mislead by about one."""
        planes, levels = self.planes[0], self._levels(1)
        return 1 + math.sqrt((1 - planes.noise(levels) / planes.variances(levels)).sum())

    def variance_parameters(self, sample: Sample) -> list[str]:
        return [name for name in self.priors if name not in self.planes[0].parameters[-1]][::-1]

    def score(self, points: Array) -> Any:
        batch = points.reshape(-1, *points.shape[-2:])
        values = [self._errors(index, batch)[0] for index in range(len(self.planes))]
        return np.logaddexp.reduce(values).reshape(points.shape[:-2])[()]

    def score_and_gradient(self, points: Array) -> tuple[Array, Array]:
        return self._slopes(points)[:2]

    def gradients(self, points: Array, unknowns: Unknowns, extras: Array) -> tuple[Array, Any]:
        _, on_points, on_levels = self.given(unknowns, extras)._slopes(points)
        return on_points, (on_levels[:, None] @ self._level_slopes(unknowns, extras))[:, 0]

    def information(self, design: Array, chart: Chart) -> Array:
        origin = chart.origin
        planes, levels = self.planes[self._nearest(origin.points(self.part))], self._levels(1)
        slopes, spectrum = self._level_slopes(origin.unknowns, origin.extras[None])[0], planes.spectrum
        variances, count, extras = planes.variances(levels), len(planes.shifts), slice(chart.first_extra, None)
        design[:, extras] += (planes.shifts @ spectrum.basis / np.sqrt(variances)).T @ slopes[-count:]
        spreads = np.vstack([levels.amplitude * spectrum.signal, levels.stds.T * spectrum.noise[:-1]]) / variances
        information = design.T @ design
        information[extras, extras] += slopes[:-count].T @ (2 * spreads @ spreads.T) @ slopes[:-count]
        # Where the data press a std against its least value, its prior's map bends; their slope then balances z's.
        for name in self.variance_parameters(origin):
            normal = origin.extras[column := origin.unknowns.names.index(name)]
            below, here, above = np.log(self.priors[name].value(normal + _BEND_STEP * np.arange(-1, 2)))
            bend = 2 * (above - 2 * here + below) / (_BEND_STEP * (above - below) + 1e-300)
            information[chart.first_extra + column, chart.first_extra + column] += max(-normal * bend, 0.0)
        return information

    @cached_property
    def rough(self) -> "BoundaryLikelihood":
        other = copy.copy(self)
        other._bases = [_quick(own.rough_basis) for own in self.planes]
        return other

    def sensitivities(self, points: Array) -> list[Sensitivity]:
        index = self._nearest(points)
        return [Sensitivity(np.arange(len(points))[self._rows[index], None], self.planes[index].normals[:, None])]

    def decorrelate(self, design: Array, points: Array) -> Array:
        planes = self.planes[self._nearest(points)]
        return planes.rough_basis.T @ design.astype(np.float32) / np.sqrt(planes.variances(self._levels(1))).T

    def expected_shape(self, sample: Sample) -> Array:
        """The subject's vertices, with the rest of the discrepancy at its expectation."""
        term, points = self.at(sample), sample.points(self.part)
        index, levels = term._nearest(points), term._levels(1)
        planes = self.planes[index]
        pulls = planes.pulls(planes.distances(points[None, self._rows[index]], levels), levels)
        return sample.points(self.model) + planes.moves_of_vertices(pulls)

    def focus(self, points: Array) -> Array:
        return np.median(points[self._rows[0]], axis=0)

    def describe(self) -> list[str]:
        return self._notes

    def _levels(self, count: int) -> Levels:
        return self.planes[0].levels(self.__getitem__, count)

    def _level_slopes(self, unknowns: Unknowns, extras: Array) -> Array:
        """The derivative (b, levels, size) of the levels of `_names` with respect to `extras`."""
        slopes = np.zeros((len(extras), len(self._names), unknowns.size))
        for row, name in enumerate(self._names):
            if isinstance(name, str):
                column = unknowns.names.index(name)
                ahead, behind = self.priors[name].value(extras[:, column] + [[_NORMAL_STEP], [-_NORMAL_STEP]])
                slopes[:, row, column] = (ahead - behind) / (2 * _NORMAL_STEP)
        return slopes

    def _nearest(self, points: Array) -> int:
        indices = range(len(self.planes))
        return max(indices, key=lambda index: self._errors(index, points[None])[0][0]) if indices[1:] else 0

    def _errors(self, index: int, points: Array) -> tuple[Array, Array, Array]:
        """For one set of planes: the log densities (b,), and the independent errors and their variances (b, q)."""
        planes, levels = self.planes[index], self._levels(len(points))
        errors = planes.distances(points[:, self._rows[index]], levels) @ self._bases[index]
        variances = planes.variances(levels)
        outliers = sum(own.contacts.outlier_log_density for own in planes.sources)
        squares = (errors**2 / variances + np.log(2 * math.pi * variances)).sum(axis=1)
        return outliers - 0.5 * (squares + planes.spectrum.log_determinant), errors, variances

    def _slopes(self, points: Array) -> tuple[Array, Array, Array]:
        """The scores, and their gradients with respect to the points and to the levels of `_names`."""
        found, levels = [self._errors(index, points) for index in range(len(self.planes))], self._levels(len(points))
        total = np.logaddexp.reduce([own[0] for own in found])
        on_points, on_levels = np.empty(points.shape), np.zeros((len(points), len(self._names)))
        for planes, rows, basis, (values, errors, variances) in zip(
            self.planes, self._rows, self._bases, found, strict=True
        ):
            shares, spectrum = np.exp(values - total)[:, None], planes.spectrum
            forces = (shares * errors / variances) @ basis.T
            on_points[:, rows] = forces[..., None] * planes.normals
            excess = shares * (errors**2 / variances - 1) / variances
            on_amplitude = levels.amplitude * (excess @ spectrum.signal)[:, None]
            on_stds = levels.stds * (excess @ spectrum.noise[:-1].T)
            on_levels += np.hstack([on_amplitude, on_stds, forces @ planes.shifts.T])
        return total, on_points, on_levels


def planes_in(terms: Sequence[object]) -> list[TangentPlanes]:
    return [planes for term in terms if isinstance(term, BoundaryLikelihood) for planes in term.planes]


def _quick(matrix: Array) -> Any:
    from mcmc_shape.geometry.products import Factor

    return Factor(matrix)
