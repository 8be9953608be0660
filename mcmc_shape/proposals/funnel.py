"""How the rotation's spread grows with the noise and the discrepancy, which no elliptical distribution can follow."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mcmc_shape.arrays import Array
from mcmc_shape.models.sample import Sample
from mcmc_shape.proposals.laplace import Laplace

_WIDEST = 4.0


@dataclass(frozen=True, eq=False)
class Funnel:
    """At the `mode`, `shares` (3, turns) of each turn's variance are due to modes, discrepancy and noise."""

    mode: Sample
    terms: Sequence[Any]
    shares: Array

    @classmethod
    def at(cls, laplace: Laplace, terms: Sequence[Any]) -> "Funnel":
        """With Σ = Σ·precision·Σ, each part of the precision has its part of the variance."""
        chart = laplace.chart
        rows = laplace.root[:, chart.turn].T @ laplace.root
        squares = rows**2 / rows[:, chart.turn].diagonal()[:, None]
        modes = squares[:, chart.n_pose : chart.first_extra].sum(axis=1)
        field = squares[:, chart.first_extra :][:, chart.origin.unknowns.field].sum(axis=1)
        return cls(chart.origin, terms, np.array([modes, field, np.maximum(1 - modes - field, 0)]))

    def widths(self, named: Array) -> Array:
        """Each turn's std (b, turns) as a multiple of the mode's, for the normals (b, n) of the named parameters."""
        unknowns, both = self.mode.unknowns, np.vstack([named, self.mode.extras[: named.shape[1]]])
        levels = [term.given(unknowns, both).level for term in self.terms]
        noise = sum(np.broadcast_to(std**2 * (1 + sharing**2), len(both)) for std, sharing in levels)
        variances = np.column_stack([np.ones(len(both)), unknowns.amplitude(both) ** 2, noise])
        return np.minimum(np.sqrt(variances[:-1] / variances[-1] @ self.shares), _WIDEST)
