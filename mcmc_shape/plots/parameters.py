"""Which of a posterior's many parameters are worth a panel."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from mcmc_shape.arrays import Array
from mcmc_shape.geometry.landmarks import list_names
from mcmc_shape.plots.style import length_unit, with_unit
from mcmc_shape.posterior.diagnostics import LEAST_ESS, MOST_RHAT

if TYPE_CHECKING:
    from mcmc_shape.posterior.posterior import Posterior


class Parameter(NamedTuple):
    """Draws `values` (chain, draw), the `reason` for showing them, and their diagnostics."""

    name: str
    unit: str
    reason: str
    values: Array
    rhat: float
    ess: float

    @property
    def label(self) -> str:
        return with_unit(self.name, self.unit)

    @property
    def healthy(self) -> bool:
        return self.rhat <= MOST_RHAT and self.ess >= LEAST_ESS

    @property
    def health(self) -> str:
        return f"R-hat {self.rhat:.3f}, ESS {self.ess:,.0f}" if np.isfinite(self.rhat) else "no R-hat: stuck or short"


def every_parameter(posterior: "Posterior") -> list[Parameter]:
    found, units = posterior.diagnostics, {"translation": length_unit(posterior.model), "rotation": "rad"}
    units |= dict.fromkeys(("discrepancy_std", "noise_std"), units["translation"])
    rows = zip(*posterior.parameters(), found.rhat, np.minimum(found.ess_bulk, found.ess_tail), strict=True)
    return [
        Parameter(name, units.get(name.split("[")[0], ""), "", values, rhat, ess) for name, values, rhat, ess in rows
    ]


def worst_first(parameters: Sequence[Parameter]) -> list[Parameter]:
    """By how many times longer the chains would have to be."""
    return sorted(parameters, key=lambda p: -max((p.rhat - 1) / (MOST_RHAT - 1), LEAST_ESS / max(p.ess, 1e-9)))


def most_informed(coefficients: Sequence[Parameter]) -> list[Parameter]:
    """By how far the data narrowed them. All have the same prior."""
    return sorted(coefficients, key=lambda parameter: parameter.values.std())


def choose(posterior: "Posterior", names: Sequence[str] | None = None, most: int = 12) -> list[Parameter]:
    """The parameters with these `names`; by default the pose and the named ones, then a few of the coefficients."""
    every = every_parameter(posterior)
    if names is not None:
        known, wanted = {p.name: p for p in every}, [names] if isinstance(names, str) else list(dict.fromkeys(names))
        if not wanted or any(name not in known for name in wanted):
            raise ValueError(f"names must be among {list_names(list(known), 8)}, but they are {list_names(wanted)}.")
        return [known[name] for name in wanted]
    if len(every) <= most:
        return every
    pose, coefficients = every[: -posterior.model.rank], every[-posterior.model.rank :]
    if len(pose) > most - 2:
        pose = worst_first(pose)[: most // 2]
    worst = worst_first(coefficients)[: (most - len(pose) + 1) // 2]
    rest = [p for p in most_informed(coefficients) if all(p is not other for other in worst)]
    informed = rest[: most - len(pose) - len(worst)]
    return [*pose, *(p._replace(reason="worst") for p in worst), *(p._replace(reason="informed") for p in informed)]
