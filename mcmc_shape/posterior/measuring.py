"""Taking measurements on the draws of a posterior."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from mcmc_shape.arrays import Array
from mcmc_shape.geometry.landmarks import Landmarks
from mcmc_shape.geometry.mesh import Mesh
from mcmc_shape.models.base import Model
from mcmc_shape.posterior.constructions import Vector
from mcmc_shape.posterior.layout import AXES
from mcmc_shape.posterior.measurements import Measurement, Quantity, SurfaceMeasure
from mcmc_shape.posterior.places import Atlas, Construction, UnnamedLandmarksError
from mcmc_shape.posterior.subjects import Subjects

# A measurement of at most this many places is cheap enough for every draw.
_FEW_PLACES = 64


def measure(
    posterior: Any, subjects: Subjects, functions: Sequence[Any], level: float, max_draws: int
) -> list[Measurement]:
    """Only the places that `functions` need are drawn. Those that need many share them, as drawing costs the most."""
    if not 0 < level < 1:
        raise ValueError(f"level is a probability such as 0.9, but it is {level}.")
    atlas, rows = Atlas.of_model(posterior.model, posterior.locate), posterior.spaced_rows(max_draws)
    values, of_regions, of_shapes = {}, {}, {}
    for index, function in enumerate(map(_measurable, functions)):
        if not isinstance(function, Quantity):
            of_shapes[index] = function
            continue
        own = atlas.empty()
        read = function.bind(own)
        if own.count <= _FEW_PLACES:
            [values[index]] = _on_places(subjects, posterior.spaced_rows(len(posterior.samples)), own, [read])
        else:
            of_regions[index] = function.bind(atlas)
    if of_regions:
        values |= zip(of_regions, _on_places(subjects, rows, atlas, list(of_regions.values())), strict=True)
    if of_shapes:
        values |= zip(of_shapes, _on_shapes(subjects, rows, list(of_shapes.values())), strict=True)
    return [_result(posterior, function, values[index], level) for index, function in enumerate(functions)]


def check_measures(functions: Iterable[Any], model: Model, marks: Landmarks | None) -> Atlas:
    """Refuse what cannot be measured on the model, so that a slip does not cost a fit. Returns what they need."""
    atlas = Atlas.with_landmarks(model, marks)
    for function in map(_measurable, functions):
        if isinstance(function, SurfaceMeasure):
            function.cells(atlas.mean)
        elif isinstance(function, Quantity):
            with suppress(UnnamedLandmarksError):  # Each subject's files may bring the names.
                function.bind(atlas)
    return atlas


def true_value(posterior: Any, function: Any, truth: Mesh) -> Any:
    """Of a shape that has the model's points, with places as the posterior names them."""
    if not isinstance(function, Quantity):
        return function(truth)
    atlas = Atlas.of_model(posterior.model, posterior.locate)
    return atlas.on_shape(function.bind(atlas), truth)


def _measurable(function: Any) -> Any:
    if isinstance(function, Construction) and not callable(function):
        raise ValueError(
            f"Cannot measure {function.description} itself. Take its center, radius or direction, or use it in a "
            "Point, a Distance or an Angle."
        )
    if not callable(function):
        raise ValueError(f"A measure must be a function of a Mesh, such as Volume(), but one is {function!r}.")
    return function


def _result(posterior: Any, function: Any, values: Array, level: float) -> Measurement:
    if not np.isfinite(values).all():
        raise ValueError(f"The measurement is NaN or infinite for {np.mean(~np.isfinite(values)):.1%} of the draws.")
    name = getattr(function, "name", None) or getattr(function, "__name__", "<lambda>")
    unit = getattr(function, "unit", None)
    return Measurement(
        values,
        level,
        posterior.converged,
        "Measurement" if name == "<lambda>" else name,
        (unit(posterior.model.unit) if callable(unit) else unit) or "",
        bool(posterior.record.conflicts),
        str(getattr(function, "description", "")),
        AXES[: values.shape[2]] if isinstance(function, Vector) else (),
    )


def _on_places(subjects: Subjects, rows: Array, atlas: Atlas, readers: Sequence[Any]) -> list[Array]:
    """For each reader, (chain, draw, ...). A place that several need is drawn once."""
    wanted = atlas.anchors
    _, first, again = np.unique(np.hstack(wanted), axis=0, return_index=True, return_inverse=True)
    parts = (points[:, again] for points in subjects.in_parts(wanted.select(first), rows.ravel()))
    found = [[read(points) for read in readers] for points in parts]
    return [_by_chain(np.concatenate(own), rows) for own in zip(*found, strict=True)]


def _on_shapes(subjects: Subjects, rows: Array, functions: Sequence[Any]) -> list[Array]:
    takers = [_of_shapes(function, subjects.model.mean_shape()) for function in functions]
    found = [[np.array(take(shape), np.float64) for take in takers] for shape in subjects.shapes(rows.ravel())]
    for own in zip(*found, strict=True):
        if len(sizes := {value.shape for value in own}) > 1 or own[0].ndim > 1 or not own[0].size:
            raise ValueError(
                f"A measurement must be one number, or a vector of one length, but has shape {max(sizes)}."
            )
    return [_by_chain(np.array(own), rows) for own in zip(*found, strict=True)]


def _of_shapes(function: Any, template: Mesh) -> Callable[[Mesh], Any]:
    if isinstance(function, SurfaceMeasure):
        return partial(function.of_shape, cells=function.cells(template))
    return lambda shape: function(shape.with_points(shape.points.copy(), shape.bulge))


def _by_chain(values: Array, rows: Array) -> Array:
    return values.reshape(*rows.shape, *values.shape[1:])
