"""The draws of several chains."""

from dataclasses import dataclass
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
        return Chains(take(self.samples, self._rows()[:, draws].ravel()), self.log_density[:, draws], self.interrupted)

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

    def _rows(self) -> Array:
        return np.arange(self.log_density.size).reshape(self.log_density.shape)
