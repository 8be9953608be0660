"""The width of the gap between two bones."""

from collections.abc import Iterable

import numpy as np

from mcmc_shape.arrays import Array
from mcmc_shape.posterior.measurements import Place, PointMeasure

_STATISTICS = {"mean": np.mean, "min": np.min}
_PAIRS_AT_ONCE = 2**20


class JointSpaceWidth(PointMeasure):
    """The "mean" or "min" distance from the places `first`, on one bone, to the line through `second`, in order."""

    def __init__(self, first: Iterable[Place], second: Iterable[Place], statistic: str = "mean") -> None:
        near, far = list(first), list(second)
        if not near or len(far) < 2:
            raise ValueError(
                "A joint space needs at least 1 place on one bone and a line of 2 on the other, "
                f"but got {len(near)} and {len(far)}."
            )
        if statistic not in _STATISTICS:
            raise ValueError(f'statistic must be "mean" or "min", not {statistic!r}.')
        super().__init__(*near, *far)
        self._count, self.statistic = len(near), statistic

    def of_points(self, points: Array) -> Array:
        sets = points.reshape(-1, *points.shape[-2:])
        size = max(1, _PAIRS_AT_ONCE // len(self.places) ** 2)
        widths = [self._widths(sets[start : start + size]) for start in range(0, len(sets), size)]
        return np.concatenate(widths).reshape(points.shape[:-2])

    def _widths(self, sets: Array) -> Array:
        near, line = sets[:, : self._count, None], sets[:, None, self._count :]
        offsets, steps = near - line[:, :, :-1], np.diff(line, axis=2)
        along = np.vecdot(offsets, steps) / np.maximum(np.vecdot(steps, steps), np.finfo(float).tiny)
        distances = np.linalg.norm(offsets - np.clip(along, 0, 1)[..., None] * steps, axis=-1).min(axis=2)
        return _STATISTICS[self.statistic](distances, axis=1)
