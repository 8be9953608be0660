"""Numbers computed from a shape, and their posterior."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from mcmc_shape.arrays import Array
from mcmc_shape.geometry.mesh import Mesh, boundary_facets, enclosed_volume
from mcmc_shape.posterior.diagnostics import monte_carlo_error
from mcmc_shape.posterior.places import Place

Measures: TypeAlias = Mapping[str, Callable[[Mesh], float]] | Iterable[Callable[[Mesh], float]]
"""Things to measure, such as a Distance or any function of a Mesh: by name, or under their own names."""


@dataclass(frozen=True, eq=False)
class Measurement:
    """The posterior of one number: its draws `values` (chain, draw), and a central interval at `level`."""

    values: Array
    level: float
    converged: bool
    name: str = "Measurement"
    unit: str = ""
    contradicted: bool = False
    """Whether the data contradict the model, so that the number is not to be trusted."""

    @property
    def mean(self) -> float:
        return float(self.values.mean())

    @property
    def std(self) -> float:
        return float(self.values.std(ddof=min(1, self.values.size - 1)))

    @property
    def interval(self) -> tuple[float, float]:
        low, high = np.quantile(self.values, [(1 - self.level) / 2, (1 + self.level) / 2])
        return float(low), float(high)

    @property
    def mcse(self) -> float:
        """The Monte Carlo error of `mean`."""
        return monte_carlo_error(self.values)

    def to_dict(self) -> dict[str, Any]:
        names = "mean", "std", "interval", "level", "converged", "contradicted", "unit"
        found = {name: getattr(self, name) for name in names}
        return {**found, "mcse": error if math.isfinite(error := self.mcse) else None}

    def __repr__(self) -> str:
        return describe_measurement(self.to_dict())


def to_precision(value: float, std: float) -> str:
    """A value with as many decimals as its spread warrants."""
    return f"{value:.{max(0, 1 - math.floor(math.log10(std))) if std > 0 else 6}f}"


def describe_measurement(found: Mapping[str, Any]) -> str:
    """One line for what `Measurement.to_dict` gives."""
    mean, low, high = (to_precision(value, found["std"]) for value in (found["mean"], *found["interval"]))
    error = "unknown" if found["mcse"] is None else f"{float(format(found['mcse'], '.1g')):g}"
    return (
        f"{mean} {found['unit']}".rstrip() + f" ({100 * found['level']:g}% interval {low} to {high}; "
        f"Monte Carlo error {error}){'' if found['converged'] else ', NOT CONVERGED'}"
        + (", DATA CONTRADICT THE MODEL" if found.get("contradicted") else "")
    )


class PointMeasure:
    """A number that depends on a few `places` only, so that no whole shape need be posed."""

    def __init__(self, *places: Place) -> None:
        self.places = places

    @property
    def name(self) -> str:
        return type(self).__name__

    def unit(self, length: str | None) -> str:
        """The number's unit, given the model's."""
        return length or ""

    def of_points(self, points: Array) -> Array:
        """The number for each set of posed places, (..., k, d)."""
        raise NotImplementedError

    def __call__(self, shape: Mesh) -> float:
        if not all(isinstance(place, int | np.integer) for place in self.places):
            raise ValueError("On a bare mesh, a measurement's places must be vertex ids.")
        return float(self.of_points(shape[np.array(self.places)]))


class Distance(PointMeasure):
    """The straight distance between two places."""

    def __init__(self, first: Place, second: Place) -> None:
        super().__init__(first, second)

    @property
    def name(self) -> str:
        return _named("Distance", self.places)

    def of_points(self, points: Array) -> Array:
        return np.linalg.norm(points[..., 0, :] - points[..., 1, :], axis=-1)


class Angle(PointMeasure):
    """In degrees: for three places the angle at the middle one, and for four that between two lines."""

    def __init__(self, first: Place, second: Place, third: Place, fourth: Place | None = None) -> None:
        super().__init__(*((second, first, second, third) if fourth is None else (first, second, third, fourth)))
        self._given = (first, second, third) if fourth is None else self.places

    @property
    def name(self) -> str:
        return _named("Angle", self._given)

    def unit(self, length: str | None) -> str:
        return "degrees"

    def of_points(self, points: Array) -> Array:
        lines = points[..., 1::2, :] - points[..., ::2, :]
        first, second = np.moveaxis(lines / np.linalg.norm(lines, axis=-1, keepdims=True), -2, 0)
        return np.degrees(
            2 * np.arctan2(np.linalg.norm(first - second, axis=-1), np.linalg.norm(first + second, axis=-1))
        )


class SurfaceMeasure:
    """A number summed over the surface's cells, which are checked once for all draws."""

    @property
    def name(self) -> str:
        return type(self).__name__

    def cells(self, shape: Mesh) -> Array:
        cells = shape.surface_cells()
        if cells is None or cells.shape[1] != shape.dim:
            raise ValueError(f"{type(self).__name__} needs triangles in 3D or an outline in 2D, but this is {shape!r}.")
        return cells

    def of_surface(self, points: Array, cells: Array) -> float:
        raise NotImplementedError

    def __call__(self, shape: Mesh) -> float:
        return self.of_surface(shape.points, self.cells(shape))


class Volume(SurfaceMeasure):
    """The volume within a closed surface."""

    def unit(self, length: str | None) -> str:
        return f"{length}³" if length else ""

    def cells(self, shape: Mesh) -> Array:
        if shape.dim == 2:
            raise ValueError("A 2D shape has no volume; use Area.")
        return _closed(shape, super().cells(shape))

    def of_surface(self, points: Array, cells: Array) -> float:
        return abs(_area_and_volume(points, cells)[1])


class Area(SurfaceMeasure):
    """The area of a surface in 3D, or the area within a closed outline in 2D."""

    def unit(self, length: str | None) -> str:
        return f"{length}²" if length else ""

    def cells(self, shape: Mesh) -> Array:
        return _closed(shape, super().cells(shape)) if shape.dim == 2 else super().cells(shape)

    def of_surface(self, points: Array, cells: Array) -> float:
        return abs(enclosed_volume(points, cells)) if points.shape[1] == 2 else _area_and_volume(points, cells)[0]


def _named(kind: str, places: Iterable[Place]) -> str:
    labels = [f"vertex:{place}" if isinstance(place, int | np.integer) else place for place in places]
    return f"{kind}({', '.join(map(str, labels))})" if all(isinstance(label, str) for label in labels) else kind


def _area_and_volume(points: Array, cells: Array) -> tuple[float, float]:
    from mcmc_shape.geometry.sizes import area_and_volume

    return area_and_volume(np.ascontiguousarray(points), cells)


def _closed(shape: Mesh, cells: Array) -> Array:
    """The cells, all facing outwards: a separate piece that is wound the other way would be subtracted."""
    from mcmc_shape.geometry.rays import outward_cells

    if open_facets := len(boundary_facets(cells)):
        raise ValueError(f"The shape is not closed, so it encloses nothing: it has {open_facets} open edges or ends.")
    forth, back = _passages(cells)
    if 2 * len(np.unique(np.minimum(forth, back) if shape.dim == 3 else cells)) == cells.size:
        cells = outward_cells(shape)  # Where more than two cells meet, only their given order tells the inside.
    if not np.array_equal(*np.sort(_passages(cells))):
        raise ValueError("The shape's cells cannot all face the same way, so its inside is unknown. Repair it first.")
    return cells


def _passages(cells: Array) -> Array:
    """Keys of each edge, or end, forth and back. Neighbours that agree on the outside pass theirs in opposite ways."""
    if cells.shape[1] == 2:
        return cells.T
    edges = cells[:, [[0, 1], [1, 2], [2, 0]]].reshape(-1, 2)
    return np.array([[cells.max() + 1, 1], [1, cells.max() + 1]]) @ edges.T
