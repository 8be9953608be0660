"""Centred coordinates for a discrepancy that the data hold tightly at its nodes.

A scan says where the subject's nodes are, far more surely than how much of that is pose, model or discrepancy. In β,
that is a curved ridge. Here the posed nodes follow the offsets linearly, and β is whatever puts them there.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mcmc_shape.arrays import Array
from mcmc_shape.inference.density import SmoothDensity, design
from mcmc_shape.models.base import Model
from mcmc_shape.models.chart import Chart
from mcmc_shape.models.unknowns import Prior
from mcmc_shape.proposals.laplace import Laplace

_NUDGE = 1e-6


class _Noise(NamedTuple):
    """A std with this `prior`, at this `column` of the extras, gives `shares` of the precision along each axis."""

    column: int
    prior: Prior
    shares: Array


@dataclass(frozen=True, eq=False)
class Centring:
    """A map of a chart's offsets, whose shift is carried, that changes only β.

    At first order the nodes, of which `part` is the model, lie at `home` + `slopes`·offsets.

    Along the `axes` of β that the data leave loose, centring would make a funnel. So what β has beyond its regression
    on all else, offsets·`innovations`, grows with the amplitude in so far as the prior holds it: by its `looseness`.
    Likewise, it grows with each of the landmarks' `noises` in so far as they hold it.
    """

    chart: Chart
    part: Model
    home: Array
    slopes: Array
    axes: Array
    innovations: Array
    looseness: Array
    noises: list[_Noise]

    @classmethod
    def of(cls, laplace: Laplace, density: SmoothDensity) -> "Centring | None":
        chart = laplace.chart
        origin, unknowns = chart.origin, chart.origin.unknowns
        if not (unknowns.discrepancy and unknowns.holds_field) or unknowns.discrepancy.closed:
            return None
        part = density.prior.model.marginal(unknowns.discrepancy.nodes)
        field = slice(chart.first_extra + unknowns.field.start, None)
        values, axes = np.linalg.eigh(laplace.precision[field, field])
        slopes = chart.jacobian(part, origin).reshape(-1, len(chart.free))
        innovations = laplace.precision[:, field] @ axes / values
        noises = []
        for term in density.likelihoods:
            for name, prior in list(term.priors.items())[: term.is_gaussian]:
                shares = ((design(term, chart, origin)[:, field] @ axes) ** 2).sum(axis=0) / values
                noises.append(_Noise(unknowns.index(name, prior), prior, shares))
        looseness = 1 / np.maximum(values, 1.0)
        return cls(chart, part, origin.points(part), slopes, axes, innovations, looseness, noises)

    def forward(self, offsets: Array) -> tuple[Array, Callable[[Array], Array]]:
        """The true offsets, and what turns a gradient there into one of the density in these coordinates."""
        chart, field, count = self.chart, self._field, len(offsets)
        factors, own = np.exp(self._log_factors(offsets)), offsets @ self.innovations
        offsets = offsets.copy()
        offsets[:, field] += ((factors - 1) * own) @ self.axes.T
        nudges = _NUDGE * np.eye(chart.n_pose + 1, chart.n_pose, -1)
        poses = (offsets[:, None, : chart.n_pose] + nudges).reshape(count * len(nudges), -1)
        frames = chart.frames(poses, carried=True).reshape(count, len(nudges), -1, chart.dim)
        unposed = self._unposed(offsets, frames)
        beta, coefficients, amplitude = self._beta(offsets, unposed[:, 0])
        result = offsets.copy()
        result[:, field] = beta - chart.origin_vector[field]

        def pull_back(gradient: Array) -> Array:
            on_beta, total = gradient[:, field], gradient.copy()
            forces = self._weights @ on_beta.reshape(count, chart.dim, -1).mT / amplitude
            total[:, field] = 0
            total[:, : chart.n_pose] += np.einsum("bpkd,bkd->bp", unposed[:, 1:] - unposed[:, :1], forces) / _NUDGE
            total[:, chart.n_pose : chart.first_extra] -= self.part.pull_back(coefficients, forces)
            total[:, self._local] -= forces.reshape(count, -1) @ self._local_modes
            growth = self._growth_slopes(offsets)
            total[:, chart.first_extra :] -= np.vecdot(on_beta, beta)[:, None] * growth[:, chart.first_extra :]
            total += (forces @ np.linalg.inv(frames[:, 0, :-1]).mT).reshape(count, -1) @ self.slopes
            on_own = total[:, field] @ self.axes
            on_logs = on_own * own * factors + 1
            on_growth = on_logs @ self.looseness - len(self.looseness)
            for noise in self.noises:
                ahead, behind = (self._log_std(noise, offsets, nudge) for nudge in (_NUDGE, -_NUDGE))
                total[:, chart.first_extra + noise.column] += on_logs @ noise.shares * (ahead - behind) / (2 * _NUDGE)
            return total + ((factors - 1) * on_own) @ self.innovations.T + on_growth[:, None] * growth

        return result, pull_back

    def inverse(self, offsets: Array) -> Array:
        chart, field, result = self.chart, self._field, offsets.copy()
        result[:, field] = 0
        frames = chart.frames(offsets[:, : chart.n_pose], carried=True)
        beta, _, amplitude = self._beta(result, self._unposed(result, frames[:, None])[:, 0])
        # β's own offsets move the nodes as they would at the origin.
        rest = (offsets[:, field] + chart.origin_vector[field] - beta).reshape(len(offsets), chart.dim, -1)
        at_origin = np.linalg.inv(chart.origin.matrix) / chart.origin.unknowns.amplitude(chart.origin.extras)
        result[:, field] = (at_origin @ frames[:, :-1].mT @ rest * amplitude).reshape(len(offsets), -1)
        result[:, field] -= (-np.expm1(-self._log_factors(result)) * (result @ self.innovations)) @ self.axes.T
        return result

    def log_determinant(self, offsets: Array) -> Array:
        """Of `forward`, at offsets of either kind."""
        return self._log_factors(offsets).sum(axis=1) - self._growth(offsets) * len(self.looseness)

    def _log_factors(self, offsets: Array) -> Array:
        logs = self._growth(offsets)[:, None] * self.looseness
        return sum((self._log_std(noise, offsets)[:, None] * noise.shares for noise in self.noises), logs)

    def _log_std(self, noise: _Noise, offsets: Array, nudge: float = 0.0) -> Array:
        """Less the origin's."""
        normal, offset = self.chart.origin.extras[noise.column], offsets[:, self.chart.first_extra + noise.column]
        return np.log(noise.prior.value(normal + offset + nudge) / noise.prior.value(normal))

    def _growth(self, offsets: Array) -> Array:
        """How much the logarithm of size times amplitude exceeds the origin's."""
        chart, origin = self.chart, self.chart.origin
        amplitudes = self._amplitude(offsets) / origin.unknowns.amplitude(origin.extras)
        return np.log(amplitudes) + (offsets[:, chart.n_pose - 1] if chart.free_scale else 0.0)

    def _growth_slopes(self, offsets: Array) -> Array:
        chart, slopes, extras = self.chart, np.zeros(offsets.shape), slice(self.chart.first_extra, None)
        slopes[:, extras] = chart.origin.unknowns.amplitude_slopes(chart.origin.extras + offsets[:, extras])
        slopes[:, chart.turn.stop : chart.n_pose] = 1.0
        return slopes

    def _amplitude(self, offsets: Array) -> Array:
        return self.chart.origin.unknowns.amplitude(self.chart.origin.extras + offsets[:, self.chart.first_extra :])

    @property
    def _field(self) -> slice:
        return slice(self.chart.first_extra + self.chart.origin.unknowns.field.start, None)

    @property
    def _local(self) -> slice:
        return slice(self.chart.first_extra + self.chart.origin.unknowns.local.start, self._field.start)

    @cached_property
    def _local_modes(self) -> Array:
        return np.concatenate(self.chart.origin.unknowns.local_modes(self.part))

    @property
    def _weights(self) -> Array:
        assert self.chart.origin.unknowns.discrepancy
        return self.chart.origin.unknowns.discrepancy.weights

    def _unposed(self, offsets: Array, frames: Array) -> Array:
        """The nodes (b, p, k, d) in the model's frame, for each of the `frames` (b, p, d + 1, d)."""
        nodes = self.home + (offsets @ self.slopes.T).reshape(len(offsets), 1, *self.home.shape)
        return (nodes - frames[:, :, -1:]) @ np.linalg.inv(frames[:, :, :-1]) + self.chart.pivot

    def _beta(self, offsets: Array, nodes: Array) -> tuple[Array, Array, Array]:
        """The β that puts the nodes at these places of the model's frame; the coefficients; and the amplitude."""
        chart, origin = self.chart, self.chart.origin
        coefficients = origin.coefficients + offsets[:, chart.n_pose : chart.first_extra]
        amplitude = self._amplitude(offsets)[:, None, None]
        nodes = nodes - ((offsets + chart.origin_vector)[:, self._local] @ self._local_modes.T).reshape(nodes.shape)
        beta = (nodes - self.part.instance(coefficients)).mT @ self._weights / amplitude
        return beta.reshape(len(offsets), -1), coefficients, amplitude
