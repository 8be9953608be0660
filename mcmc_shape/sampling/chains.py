"""The draws of several chains."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mcmc_shape.arrays import Array
from mcmc_shape.sampling.batches import Batch, empty, put, take


@dataclass(frozen=True, eq=False)
class Chains:
    """`samples` holds the first chain's draws, then the second's, and so on; `log_density` is (chain, draw).

    Indexing gives one chain's samples. `interrupted` tells that Ctrl-C cut the run short.
    """

    samples: Batch
    log_density: Array
    interrupted: bool = False
    stats: dict[str, Array] = field(default_factory=dict)
    """More numbers (chain, draw) about each step, NaN where there are none."""

    def __len__(self) -> int:
        return len(self.log_density)

    def __getitem__(self, chain: int) -> Any:
        return take(self.samples, self._rows()[chain])

    @property
    def n_draws(self) -> int:
        return self.log_density.shape[1]

    @property
    def last(self) -> Batch:
        """Where each chain ended."""
        return take(self.samples, np.arange(1, len(self) + 1) * self.n_draws - 1)

    def keep(self, draws: slice) -> "Chains":
        return self._at(self._rows()[:, draws])

    def picked(self, draws: Array) -> "Chains":
        """Of each chain, the draws in its row of `draws`."""
        return self._at(np.take_along_axis(self._rows(), draws, axis=1))

    def with_room_for(self, draws: int) -> "Chains":
        """Longer chains that begin with these. `place` fills in the rest."""
        longer = Chains(empty(self.samples, len(self) * draws), np.empty((len(self), draws)))
        longer.place(self, 0)
        return longer

    def place(self, part: "Chains", start: int) -> None:
        """Store the draws of `part`, from the draw `start` on."""
        draws = np.arange(start, start + part.n_draws)
        put(self.samples, (np.arange(len(self))[:, None] * self.n_draws + draws).ravel(), part.samples)
        self.log_density[:, draws] = part.log_density
        for name, own in part.stats.items():
            if name not in self.stats:
                self.stats[name] = np.full(self.log_density.shape, np.nan)
            self.stats[name][:, draws] = own

    def _at(self, rows: Array) -> "Chains":
        stats = {name: own.ravel()[rows] for name, own in self.stats.items()}
        return Chains(take(self.samples, rows.ravel()), self.log_density.ravel()[rows], self.interrupted, stats)

    def _rows(self) -> Array:
        return np.arange(self.log_density.size).reshape(self.log_density.shape)
