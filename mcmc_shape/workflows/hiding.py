"""Ways to hide part of a shape, to test a model on what was hidden."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

from mcmc_shape.arrays import Array
from mcmc_shape.models.quadrature import spread_points

Pattern: TypeAlias = Callable[[Array, np.random.Generator], Array]
"""From the model's points (n, d), with NaN where the subject lacks one, to the ids that are seen."""

PATTERNS = ("region", "scattered", "most")
# A free pose takes up about this many landmarks' worth of data, beyond the dimension.
_SPARE = 1
_FEW = 3


def named_pattern(name: str, share: float | None) -> Pattern:
    """A region is a third cut away, scattered three quarters at random, and most all but a few spread points."""
    if name not in PATTERNS:
        raise ValueError(f"What to hide must be one of {', '.join(PATTERNS)}, but it is {name!r}.")
    if share is not None and not 0 < share < 1:
        raise ValueError(f"The share to hide must be between 0 and 1, such as 0.3, but it is {share}.")

    def seen(points: Array, rng: np.random.Generator) -> Array:
        ids, dim = rng.permutation(np.flatnonzero(~np.isnan(points[:, 0]))), points.shape[1]
        if name == "most":  # Spread over a random half, they differ from trial to trial.
            ids = ids[: max(len(ids) // 2, dim + _FEW)]
            return ids[spread_points(points[ids], min(dim + _FEW, len(ids) - 1))[0]]
        if name == "region":
            ids = ids[np.argsort(points[ids] @ rng.standard_normal(dim))]
        count = round(len(ids) * (1 - (share or (1 / 3 if name == "region" else 3 / 4))))
        return ids[: min(max(count, dim + _SPARE), len(ids) - 1)]

    return seen


def choose_patterns(
    hide: str | Sequence[str] | None, share: float | None, surface: bool, seen: Array | None
) -> dict[str, Pattern]:
    """The patterns that `calibrate`'s arguments ask for. The ids `seen` are seen on the subjects that have them."""
    if seen is not None:
        if hide is not None or share is not None:
            raise ValueError("Give either the points that are seen, or what to hide.")
        return {"the rest": lambda points, _: seen[~np.isnan(points[seen, 0])]}
    chosen = [hide] if isinstance(hide, str) else list(hide or (["region"] if surface else PATTERNS))
    if surface and chosen != ["region"]:
        raise ValueError("For a surface fit, only a region can be hidden.")
    return {name: named_pattern(name, share) for name in chosen}
