"""Named points."""

from collections import Counter
from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

from mcmc_shape.arrays import Array, as_points


class Landmarks:
    """Points (k, d), with optional `names` and `covariances` (k, d, d).

    A landmark that was never placed is a row of NaN, and one without a stated uncertainty has a
    covariance of NaN. `placeholder_covariances` marks covariances that a program wrote by default,
    which fitting does not take for a measurement.
    """

    def __init__(
        self,
        points: ArrayLike,
        names: Iterable[str] | None = None,
        covariances: ArrayLike | None = None,
        *,
        placeholder_covariances: bool = False,
    ) -> None:
        self.points = as_points(points, "The set of landmarks", allow_nan=True)
        self.names = None if names is None else [str(name) for name in names]
        self.covariances = None if covariances is None else np.array(covariances, dtype=np.float64)
        self.placeholder_covariances = placeholder_covariances
        if self.names is not None and len(self.names) != len(self):
            raise ValueError(f"There are {len(self)} landmarks but {len(self.names)} names.")
        expected = (len(self), self.dim, self.dim)
        if self.covariances is not None and self.covariances.shape != expected:
            raise ValueError(f"The landmarks' covariances must have shape {expected}, not {self.covariances.shape}.")

    def __len__(self) -> int:
        return len(self.points)

    @property
    def dim(self) -> int:
        return self.points.shape[1]

    @property
    def placed(self) -> Array:
        """Whether each landmark has a position, (k,)."""
        return np.logical_not(np.isnan(self.points).all(axis=1))

    def select(self, which: Iterable[int | str]) -> "Landmarks":
        """The landmarks with these names or row numbers, in the order given."""
        rows = [self.index(key) if isinstance(key, str) else key for key in which]
        return Landmarks(
            self.points[rows],
            None if self.names is None else [self.names[row] for row in rows],
            None if self.covariances is None else self.covariances[rows],
            placeholder_covariances=self.placeholder_covariances,
        )

    def index(self, name: str) -> int:
        """The row of the landmark with this name."""
        if self.names is None or name not in self.names:
            raise ValueError(f"No landmark is named {name!r}. The names are {list_names(self.names or [])}.")
        return self.names.index(name)

    def __repr__(self) -> str:
        names = "" if self.names is None else f": {list_names(self.names)}"
        return f"Landmarks({len(self)} in {self.dim}D{names})"


def pair_by_name(first: list[str], second: list[str], sides: tuple[str, str]) -> tuple[list[int], list[int]]:
    """Rows of the names that both lists have, in the first's order. `sides` names the lists in errors.

    Letter case and surrounding spaces are ignored, unless they are all that tells two names apart.
    """
    keys = [[name.strip().casefold() for name in names] for names in (first, second)]
    if any(len(set(side)) < len(side) for side in keys):
        keys = [first, second]
    for side, names in zip(sides, keys, strict=True):
        repeated = [name for name, count in Counter(names).items() if count > 1]
        if repeated:
            raise ValueError(
                f"The {side} landmarks use the name {list_names(repeated)} more than once, "
                "so they cannot be paired by name."
            )
    row_in_second = {key: row for row, key in enumerate(keys[1])}
    rows = [row for row, key in enumerate(keys[0]) if key in row_in_second]
    return rows, [row_in_second[keys[0][row]] for row in rows]


def list_names(names: list[str], most: int = 12) -> str:
    """Names for a message, cut short if there are many."""
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return (", ".join(map(repr, names[:most])) or "not given") + rest
