"""How many modes to keep."""

from numbers import Integral

import numpy as np

from mcmc_shape.arrays import Array

# Eigenvalues below this share of the largest are rounding error.
NEGLIGIBLE = 1e-12


def check_size(rank: int | None, variance: float | None, *, required: bool = False) -> None:
    """Check a model's size, which is given as a number of modes or as a share of the variance."""
    if (rank is not None and variance is not None) or (required and rank is None and variance is None):
        raise ValueError("Give either `rank`, a number of modes, or `variance`, a share such as 0.99.")
    if rank is not None and (not isinstance(rank, Integral) or rank < 1):
        raise ValueError(f"rank must be a whole number, 1 or more, but it is {rank}. For a share, use `variance`.")
    if variance is not None and not 0 < variance <= 1:
        raise ValueError(f"variance must be a share above 0 and at most 1, such as 0.99, but it is {variance}.")


def count_modes(variances: Array, rank: int | None, share: float | None, total: float | None = None) -> int:
    """How many of these falling variances to keep: at most `rank`, or enough for a `share` of the total."""
    if share is not None:
        wanted = share * (variances.sum() if total is None else total)
        rank = int(np.searchsorted(np.cumsum(variances), wanted * (1 - 1e-9))) + 1
    return len(variances) if rank is None else min(rank, len(variances))
