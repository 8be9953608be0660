"""Numbers computed from a shape, and their posterior."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from mcmc_shape.arrays import Array
from mcmc_shape.geometry.bulge import bulged
from mcmc_shape.geometry.landmarks import Landmarks
from mcmc_shape.geometry.mesh import Mesh, boundary_facets, enclosed_volume
from mcmc_shape.models.base import Model
from mcmc_shape.posterior.diagnostics import monte_carlo_error
from mcmc_shape.posterior.places import Atlas, Construction, Place, Reader, describe

Measures: TypeAlias = Mapping[str, Callable[[Mesh], Any]] | Iterable[Callable[[Mesh], Any]]
"""Things to measure, such as a Distance or any function of a Mesh: by name, or under their own names."""


class Ellipsoid(NamedTuple):
    """About `center`, with the half-lengths `radii` along the rows of `axes`, the longest first."""

    center: Array
    axes: Array
    radii: Array

    def distances(self, points: ArrayLike) -> Array:
        """From the centre, such that the ellipsoid's surface is at 1."""
        return np.linalg.norm((np.asarray(points) - self.center) @ self.axes.T / self.radii, axis=-1)


@dataclass(frozen=True, eq=False)
class Measurement:
    """The posterior of a number, with draws `values` (chain, draw), or of a vector, with draws (chain, draw, k).

    A number has a central `interval` at `level`. A vector has a `region`, and its other figures are for each component.
    """

    values: Array
    level: float
    converged: bool
    name: str = "Measurement"
    unit: str = ""
    contradicted: bool = False
    """Whether the data contradict the model, so that the number is not to be trusted."""
    description: str = ""
    """What was measured, in plain words."""
    labels: tuple[str, ...] = ()
    """The names of a vector's components. By default they are numbered from 1."""

    @property
    def mean(self) -> Any:
        return _plain(self._draws.mean(axis=0))

    @property
    def std(self) -> Any:
        return _plain(self._draws.std(axis=0, ddof=min(1, len(self._draws) - 1)))

    @property
    def interval(self) -> tuple[Any, Any]:
        low, high = np.quantile(self._draws, [(1 - self.level) / 2, (1 + self.level) / 2], axis=0)
        return _plain(low), _plain(high)

    @property
    def mcse(self) -> Any:
        """The Monte Carlo error of `mean`."""
        return np.array([own.mcse for own in self.components()]) if self._is_vector else monte_carlo_error(self.values)

    @property
    def covariance(self) -> Array:
        """(k, k)"""
        centred = (self._draws - self.mean).reshape(len(self._draws), -1)
        return centred.T @ centred / max(len(centred) - 1, 1)

    @property
    def region(self) -> Ellipsoid:
        """The ellipsoid about a vector's mean, with the shape of its covariance, that holds `level` of the draws."""
        if not self._is_vector:
            raise ValueError(f"{self.name} is one number, so it has an interval and not a region.")
        variances, axes = np.linalg.eigh(self.covariance)
        # Draws that keep to a plane or a point still get the thickness of a rounding error.
        rounding = max(1e-7 * math.sqrt(variances[-1]), 1e-12 * np.abs(self.mean).max(), 1e-100)
        stds = np.sqrt(variances[::-1].clip(0))
        shape = Ellipsoid(self.mean, axes.T[::-1], np.maximum(stds, rounding))
        return shape._replace(radii=np.maximum(stds * np.quantile(shape.distances(self._draws), self.level), rounding))

    def covers(self, truth: ArrayLike) -> bool:
        """Whether a value lies in the interval, or a vector in the region."""
        if np.shape(truth) != self.values.shape[2:]:
            raise ValueError(f"{self.name} has shape {self.values.shape[2:]}, but the truth {np.shape(truth)}.")
        low, high = self.interval
        return bool(self.region.distances(truth) <= 1 if self._is_vector else low <= truth <= high)

    def components(self) -> list["Measurement"]:
        """A Measurement for each number of a vector; of a number, just itself."""
        if not self._is_vector:
            return [self]
        return [
            replace(self, values=self.values[..., index], name=f"{self.name} {label}", labels=())
            for index, label in enumerate(self._labels)
        ]

    def to_dict(self) -> dict[str, Any]:
        found = {name: np.asarray(getattr(self, name)).tolist() for name in ("mean", "std")}
        found |= {name: getattr(self, name) for name in ("level", "converged", "contradicted", "unit", "description")}
        if not self._is_vector:
            return {**found, "interval": self.interval, "mcse": error if math.isfinite(error := self.mcse) else None}
        return found | {
            "covariance": self.covariance.tolist(),
            "region": {name: values.tolist() for name, values in self.region._asdict().items()},
            "components": {label: own.to_dict() for label, own in zip(self._labels, self.components(), strict=True)},
        }

    def __repr__(self) -> str:
        return describe_measurement(self.to_dict())

    @property
    def _is_vector(self) -> bool:
        return self.values.ndim == 3

    @property
    def _draws(self) -> Array:
        return self.values.reshape(-1, *self.values.shape[2:]) if self._is_vector else self.values.ravel()

    @property
    def _labels(self) -> Sequence[str]:
        return self.labels or [str(number + 1) for number in range(self.values.shape[2])]


def as_numbers(measurements: Mapping[str, Mapping[str, Any]]) -> dict[str, Mapping[str, Any]]:
    """A summary's measurements by name, with each vector's components in its place."""
    return {
        f"{name} {label}" if label else name: own
        for name, found in measurements.items()
        for label, own in found.get("components", {"": found}).items()
    }


def to_precision(value: float, std: float) -> str:
    """A value with as many decimals as its spread warrants."""
    return f"{value:.{max(0, 1 - math.floor(math.log10(std))) if std > 0 else 6}f}"


def describe_measurement(found: Mapping[str, Any]) -> str:
    """One line for what `Measurement.to_dict` gives."""
    if "region" in found:
        mean = f"({', '.join(map(to_precision, found['mean'], found['std']))})"
        radii = ", ".join(to_precision(radius, found["region"]["radii"][0]) for radius in found["region"]["radii"])
        doubt = f"region: an ellipsoid with semi-axes {radii}"
    else:
        mean, low, high = (to_precision(value, found["std"]) for value in (found["mean"], *found["interval"]))
        error = "unknown" if found["mcse"] is None else f"{float(format(found['mcse'], '.1g')):g}"
        doubt = f"interval {low} to {high}; Monte Carlo error {error}"
    return (
        f"{mean} {found['unit']}".rstrip()
        + f" ({100 * found['level']:g}% {doubt}){'' if found['converged'] else ', NOT CONVERGED'}"
        + (", DATA CONTRADICT THE MODEL" if found.get("contradicted") else "")
    )


class Quantity(Construction):
    """A number or a vector that depends on some places only, so that no whole shape need be drawn."""

    @property
    def name(self) -> str:
        text = self.description.removeprefix("the ")
        return self.label or text[:1].upper() + text[1:]

    def unit(self, length: str | None) -> str:
        """The number's unit, given the model's."""
        return length or ""

    def __call__(self, shape: Mesh, model: Model | None = None, landmarks: Landmarks | None = None) -> Any:
        """The value on one shape. With the `model` whose points it has, places may also be names of `landmarks`."""
        atlas = Atlas.of_mesh(shape) if model is None else Atlas.with_landmarks(model, landmarks)
        return _plain(atlas.on_shape(self.bind(atlas), shape))


class PointMeasure(Quantity):
    """A number computed straight from its `places`."""

    def __init__(self, *places: Place) -> None:
        self.places = places

    @property
    def name(self) -> str:
        return type(self).__name__

    @property
    def description(self) -> str:
        return f"the {self.name[:1].lower()}{self.name[1:]} at {describe(self.places)}"

    def of_points(self, points: Array) -> Array:
        """The number for each set of posed places, (..., k, d)."""
        raise NotImplementedError

    def bind(self, atlas: Atlas) -> Reader:
        read = atlas.places(self.places)
        return lambda points: self.of_points(read(points))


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

    def of_shape(self, shape: Mesh, cells: Array) -> float:
        return self.of_surface(bulged(shape.points, cells, shape.bulge), cells)

    def __call__(self, shape: Mesh) -> float:
        return self.of_shape(shape, self.cells(shape))


class Volume(SurfaceMeasure):
    """The volume within a closed surface."""

    description = "the volume within the surface"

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

    description = "the area of the surface, or in 2D within the outline"

    def unit(self, length: str | None) -> str:
        return f"{length}²" if length else ""

    def cells(self, shape: Mesh) -> Array:
        return _closed(shape, super().cells(shape)) if shape.dim == 2 else super().cells(shape)

    def of_surface(self, points: Array, cells: Array) -> float:
        return abs(enclosed_volume(points, cells)) if points.shape[1] == 2 else _area_and_volume(points, cells)[0]


def _plain(value: Array) -> Any:
    return value if np.ndim(value) else float(value)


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
