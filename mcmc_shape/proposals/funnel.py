"""How the spread of rotation and size grows with the noise and the discrepancy, as no elliptical distribution's can."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mcmc_shape.arrays import Array
from mcmc_shape.inference.prior import PriorEvaluator
from mcmc_shape.models.sample import Sample
from mcmc_shape.proposals.laplace import Laplace

_WIDEST = 4.0


@dataclass(frozen=True, eq=False)
class Funnel:
    """At the `mode`, `shares` (3, m) of the variance of each turn and of any log scale.

    They are due to the prior of pose and coefficients, to the discrepancy and to the noise. The mode lies at `middle`.
    """

    mode: Sample
    terms: Sequence[Any]
    shares: Array
    middle: Array

    @classmethod
    def at(cls, laplace: Laplace, terms: Sequence[Any], prior: PriorEvaluator) -> "Funnel":
        """With Σ = Σ·precision·Σ, each part of the precision has its part of the variance."""
        chart, own = laplace.chart, slice(laplace.chart.turn.start, laplace.chart.n_pose)
        rows = laplace.root[:, own].T @ laplace.root
        squares = rows * (rows @ prior.body_curvature(chart, chart.origin)) / rows[:, own].diagonal()[:, None]
        extras, unknowns = squares[:, chart.first_extra :], chart.origin.unknowns
        steady = squares[:, : chart.first_extra].sum(axis=1) + extras[:, unknowns.local].sum(axis=1)
        field = extras[:, unknowns.field].sum(axis=1)
        return cls(chart.origin, terms, np.array([steady, field, np.maximum(1 - steady - field, 0)]), laplace.mean[own])

    def mapped(self, settings: Array, power: int) -> tuple[Array, Array]:
        """Settings (b, m + named) in the funnel if `power` is 1, and out of it if -1; and the log determinant."""
        count, result = len(self.middle), settings.copy(order="K")
        factors = self.widths(settings[:, count:]) ** power
        result[:, :count] = self.middle + (settings[:, :count] - self.middle) * factors
        return result, np.log(factors.prod(axis=1))

    def widths(self, named: Array) -> Array:
        """Each std (b, m) as a multiple of the mode's, for the normals (b, n) of the named parameters."""
        unknowns, both = self.mode.unknowns, np.vstack([named, self.mode.extras[: named.shape[1]]])
        levels = [term.given(unknowns, both).level for term in self.terms]
        noise = sum(np.broadcast_to(std**2 * (1 + sharing**2), len(both)) for std, sharing in levels)
        variances = np.column_stack([np.ones(len(both)), unknowns.amplitude(both) ** 2, noise])
        return np.minimum(np.sqrt(variances[:-1] / variances[-1] @ self.shares), _WIDEST)
