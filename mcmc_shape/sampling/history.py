"""Acceptance as a run goes on."""

from collections import defaultdict

import numpy as np

from mcmc_shape.arrays import Array
from mcmc_shape.sampling.loggers import AcceptRejectLogger
from mcmc_shape.sampling.protocols import Step

_WINDOWS = 64


class AcceptanceHistory(AcceptRejectLogger):
    """An AcceptRejectLogger that also counts in windows of time. They widen as the run grows, so memory does not."""

    def __init__(self) -> None:
        super().__init__()
        self.steps, self._width = 0, 32
        self._windows: defaultdict[str, Array] = defaultdict(_no_windows)

    def log(self, step: Step) -> None:
        super().log(step)
        self._make_room(1)
        self._windows[step.proposal][self.steps // self._width, int(step.accepted)] += 1
        self.steps += 1

    def log_many(self, steps: Step) -> None:
        super().log_many(steps)
        self._make_room(count := len(steps.accepted))
        windows = np.arange(self.steps, self.steps + count) // self._width
        np.add.at(self._windows[steps.proposal], (windows, np.asarray(steps.accepted, dtype=np.intp)), 1)
        self.steps += count

    def over_time(self) -> dict[str, tuple[Array, Array]]:
        """For each proposal: the middle step of each window in which it was tried, and its acceptance ratio there."""
        edges = np.minimum(self._width * np.arange(_WINDOWS + 1), self.steps)
        middles, found = (edges[:-1] + edges[1:]) / 2, {}
        for name, counts in self._windows.items():
            tried = counts.any(axis=1)
            found[name] = middles[tried], counts[tried, 1] / counts[tried].sum(axis=1)
        return found

    def _make_room(self, count: int) -> None:
        while self.steps + count > self._width * _WINDOWS:
            self._width *= 2
            for name, counts in self._windows.items():
                self._windows[name] = np.pad(counts[::2] + counts[1::2], [(0, _WINDOWS // 2), (0, 0)])


def _no_windows() -> Array:
    return np.zeros((_WINDOWS, 2), dtype=np.int64)
