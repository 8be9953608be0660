"""The width of the gap between two bones."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from mcmc_shape.arrays import Array
from mcmc_shape.geometry.mesh import Mesh
from mcmc_shape.geometry.outlines import paths
from mcmc_shape.models.base import Model
from mcmc_shape.posterior.measurements import PointMeasure
from mcmc_shape.posterior.places import Place

_STATISTICS: dict[str, Any] = {"mean": np.mean, "min": np.min}
_PAIRS_AT_ONCE = 2**20
# A point faces a bone if the way there has this cosine with its normal, and is in this lowest share of the range.
_FACING, _NEAR = 0.9, 0.25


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

    @classmethod
    def between(
        cls, model: Model | Mesh, first: int = 0, second: int = 1, statistic: str = "mean"
    ) -> "JointSpaceWidth":
        """From the points of the 2D outline number `first` that face the outline `second`, on the model's mean."""
        shape = model.mean_shape() if isinstance(model, Model) else model
        segments = shape.surface_cells()
        lines = [] if segments is None or shape.dim != 2 else paths(segments)
        if first == second or not (0 <= first < len(lines) and 0 <= second < len(lines)):
            raise ValueError(
                f"A joint space lies between two different 2D outlines, but got the numbers {first} and {second}, "
                f"and {shape!r} has {len(lines)}, counted from 0."
            )
        near, normals = np.unique(lines[first]), shape.normals()
        assert normals is not None
        gaps = _gaps(shape[near], shape[lines[second]])
        gaps = gaps[np.arange(len(near)), np.vecdot(gaps, gaps).argmin(axis=1)]
        distances = np.linalg.norm(gaps, axis=1)
        facing = np.abs(np.vecdot(gaps, normals[near])) >= _FACING * distances
        facing &= distances <= distances.min() + _NEAR * np.ptp(distances)
        if not facing.any():
            raise ValueError(f"No point of outline {first} faces outline {second}. Give the places on each yourself.")
        return cls(near[facing].tolist(), lines[second].tolist(), statistic)

    @property
    def name(self) -> str:
        return "Joint space width" if self.statistic == "mean" else "Least joint space width"

    def of_points(self, points: Array) -> Array:
        sets = points.reshape(-1, *points.shape[-2:])
        size = max(1, _PAIRS_AT_ONCE // len(self.places) ** 2)
        widths = [self._widths(sets[start : start + size]) for start in range(0, len(sets), size)]
        return np.concatenate(widths).reshape(points.shape[:-2])

    def _widths(self, sets: Array) -> Array:
        distances = np.linalg.norm(_gaps(sets[:, : self._count], sets[:, self._count :]), axis=-1).min(axis=-1)
        return _STATISTICS[self.statistic](distances, axis=1)


def _gaps(points: Array, line: Array) -> Array:
    """From the closest place on each segment of the line (..., m, d) to each point (..., k, d): (..., k, m − 1, d)."""
    offsets, steps = points[..., None, :] - line[..., None, :-1, :], np.diff(line, axis=-2)[..., None, :, :]
    along = np.vecdot(offsets, steps) / np.maximum(np.vecdot(steps, steps), np.finfo(float).tiny)
    return offsets - np.clip(along, 0, 1)[..., None] * steps
