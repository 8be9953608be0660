"""Taking measurements on the draws of a posterior."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from mcmc_shape.arrays import Array
from mcmc_shape.geometry.mesh import Mesh
from mcmc_shape.posterior.measurements import Measurement, PointMeasure, SurfaceMeasure
from mcmc_shape.posterior.subjects import Subjects


def measure(
    posterior: Any, subjects: Subjects, functions: Sequence[Any], level: float, max_draws: int
) -> list[Measurement]:
    """Those `functions` that need whole shapes share them, as posing a shape costs more than most do."""
    if not 0 < level < 1:
        raise ValueError(f"level is a probability such as 0.9, but it is {level}.")
    rows = posterior.spaced_rows(max_draws)
    of_shapes = iter(_on_shapes(subjects, rows, [own for own in functions if not isinstance(own, PointMeasure)]))
    found = []
    for function in functions:
        is_local = isinstance(function, PointMeasure)
        values = function.of_points(posterior.points(function.places)) if is_local else next(of_shapes)
        if not np.isfinite(values).all():
            raise ValueError(
                f"The measurement is NaN or infinite for {np.mean(~np.isfinite(values)):.1%} of the draws."
            )
        name = getattr(function, "name", None) or getattr(function, "__name__", "<lambda>")
        unit = getattr(function, "unit", None)
        name, unit = (
            "Measurement" if name == "<lambda>" else name,
            unit(posterior.model.unit) if callable(unit) else unit,
        )
        found.append(
            Measurement(values, level, posterior.converged, name, unit or "", bool(posterior.record.conflicts))
        )
    return found


def _on_shapes(subjects: Subjects, rows: Array, functions: Sequence[Any]) -> Array:
    """(function, chain, draw)"""
    if not functions:
        return np.empty(0)
    takers = [_of_points(function, subjects.model.mean_shape()) for function in functions]
    shapes = (points for part in subjects.in_parts(None, rows.ravel()) for points in part)
    numbers = [[_one_number(take(points)) for take in takers] for points in shapes]
    return np.array(numbers, np.float64).T.reshape(-1, *rows.shape)


def _of_points(function: Any, template: Mesh) -> Callable[[Array], float]:
    if isinstance(function, SurfaceMeasure):
        return partial(function.of_surface, cells=function.cells(template))
    return lambda points: function(template.with_points(points.copy()))


def _one_number(value: Any) -> float:
    if np.ndim(value) != 0:
        raise ValueError(f"A measurement must be one number, but it has shape {np.shape(value)}.")
    return value
