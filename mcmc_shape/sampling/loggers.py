"""Loggers that watch a chain's decisions."""

import math
from collections import defaultdict
from typing import Any

import numpy as np

from mcmc_shape.sampling.protocols import Step


class AcceptRejectLogger:
    """Counts each proposal's rejections and acceptances.

    Healthy ratios do not show convergence: small steps are accepted often and still go nowhere.
    """

    def __init__(self) -> None:
        self.counts: defaultdict[str, list[int]] = defaultdict(_no_steps)

    def log(self, step: Step) -> None:
        self.counts[step.proposal][step.accepted] += 1

    def log_many(self, steps: Step) -> None:
        accepted = int(np.count_nonzero(steps.accepted))
        self.counts[steps.proposal][False] += len(steps.accepted) - accepted
        self.counts[steps.proposal][True] += accepted

    def acceptance_ratios(self) -> dict[str, float]:
        return {name: accepted / (rejected + accepted) for name, (rejected, accepted) in self.counts.items()}


class BestSampleLogger:
    """Keeps the `sample` with the highest `log_density` that a chain has been at, its start included."""

    def __init__(self) -> None:
        self.sample: Any = None
        self.log_density = -math.inf

    def start(self, sample: Any, log_density: float) -> None:
        if log_density > self.log_density:
            self.sample, self.log_density = sample, log_density

    def log(self, step: Step) -> None:
        if step.accepted:
            self.start(step.candidate, step.log_density)

    def log_many(self, steps: Step) -> None:
        values = np.where(steps.accepted, steps.log_density, -np.inf)
        best = int(values.argmax())
        self.start(steps.candidate[best], float(values[best]))


def _no_steps() -> list[int]:
    return [0, 0]
