"""Whether chains have converged."""

import math
from dataclasses import dataclass

import numpy as np

from mcmc_shape.arrays import Array
from mcmc_shape.posterior.mixing import ess, rhat_and_ess, split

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
        stuck = (values == values[:, :, :1]).all(axis=2).any(axis=1)
        rhat, bulk, tail = np.full(len(names), math.inf), np.zeros(len(names)), np.zeros(len(names))
        if values.shape[2] >= _FEWEST_DRAWS and not stuck.all():
            moving = values[~stuck]
            rhat[~stuck], bulk[~stuck], tail[~stuck] = rhat_and_ess(moving)
            if moving.shape[1] == 1:  # A lone chain's halves stand in for two.
                rhat[~stuck] = rhat_and_ess(split(moving))[0]
        return cls(names, np.where(np.isnan(rhat), math.inf, rhat), bulk, tail, stuck)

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


def effective_draws(values: Array) -> float:
    """How many independent draws these (chain, draw) are worth, for their mean; at most their number."""
    if values.shape[1] < _FEWEST_DRAWS:
        return float(len(values))
    return float(min(ess(split(values[None]))[0], values.size))


def monte_carlo_error(values: Array) -> float:
    """Standard error of the mean of draws (chain, draw), allowing for their autocorrelation."""
    if values.shape[1] < _FEWEST_DRAWS:
        return math.nan
    return float(values.std(ddof=1) / np.sqrt(ess(split(values[None]))[0])) if np.ptp(values) > 0 else 0.0
