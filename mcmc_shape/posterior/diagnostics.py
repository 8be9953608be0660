"""Whether chains have converged."""

import math
from dataclasses import dataclass

import numpy as np

from mcmc_shape.arrays import Array

MOST_RHAT = 1.01
LEAST_ESS = 400
_FEWEST_DRAWS = 8


@dataclass(frozen=True, eq=False)
class Diagnostics:
    """Rank-normalised split R-hat, and bulk and tail effective sample sizes, for each of `names`.

    A parameter is `stuck` if some chain never changed it. ArviZ would give it a full ESS; here it has none.
    """

    names: list[str]
    rhat: Array
    ess_bulk: Array
    ess_tail: Array
    stuck: Array

    @classmethod
    def of(cls, names: list[str], values: Array) -> "Diagnostics":
        """`values` is (parameter, chain, draw)."""
        from arviz_stats.base import array_stats

        stuck = (values == values[:, :, :1]).all(axis=2).any(axis=1)
        rhat, bulk, tail = np.full(len(names), math.inf), np.zeros(len(names)), np.zeros(len(names))
        if values.shape[2] >= _FEWEST_DRAWS and not stuck.all():
            moving = np.ascontiguousarray(values[~stuck])
            half = moving.shape[2] // 2
            # R-hat needs two chains, so a lone chain's halves stand in.
            compared = moving if moving.shape[1] > 1 else moving[:, :, : 2 * half].reshape(len(moving), 2, half)
            with np.errstate(divide="ignore", invalid="ignore"):
                rhat[~stuck] = np.nan_to_num(array_stats.rhat(compared), nan=math.inf, posinf=math.inf)
                bulk[~stuck] = np.nan_to_num(array_stats.ess(moving, method="bulk"))
                tail[~stuck] = np.nan_to_num(array_stats.ess(moving, method="tail", prob=(0.05, 0.95)))
        return cls(names, rhat, bulk, tail, stuck)

    @property
    def worst_rhat(self) -> float:
        return float(self.rhat.max())

    @property
    def least_ess(self) -> float:
        return float(min(self.ess_bulk.min(), self.ess_tail.min()))

    @property
    def converged(self) -> bool:
        return self.worst_rhat <= MOST_RHAT and self.least_ess >= LEAST_ESS

    def faults(self) -> list[str]:
        """Why the chains have not converged, in plain words."""
        if self.stuck.any():
            more = f" and {self.stuck.sum() - 1} more parameters" if self.stuck.sum() > 1 else ""
            return [f"a chain is stuck: it never moved {self.names[self.stuck.argmax()]}{more}"]
        faults = []
        if self.worst_rhat > MOST_RHAT:
            worst = self.names[self.rhat.argmax()]
            faults.append(f"the chains disagree on {worst} (R-hat {self.worst_rhat:.3f}, above {MOST_RHAT})")
        if self.least_ess < LEAST_ESS:
            worst = self.names[np.minimum(self.ess_bulk, self.ess_tail).argmin()]
            faults.append(f"the draws of {worst} are worth {self.least_ess:.0f} independent ones, not {LEAST_ESS}")
        return faults


def monte_carlo_error(values: Array) -> float:
    """Standard error of the mean of draws (chain, draw), allowing for their autocorrelation."""
    from arviz_stats.base import array_stats

    if values.shape[1] < _FEWEST_DRAWS:
        return math.nan
    return float(array_stats.mcse(values)) if np.ptp(values) > 0 else 0.0
