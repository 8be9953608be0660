"""Distances and angles between places, axes and planes."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from mcmc_shape.arrays import Array
from mcmc_shape.geometry.mesh import unit_vectors
from mcmc_shape.posterior.constructions import Axis, Line, Plane, across, as_line, require_crossing
from mcmc_shape.posterior.measurements import PointMeasure
from mcmc_shape.posterior.places import Atlas, Place, Reader, describe, label_of


class Distance(PointMeasure):
    """The straight distance between two places, or from a place to an Axis or a Plane.

    From a plane it is signed: positive on the side of the normal.
    """

    def __init__(self, first: Place, second: Place) -> None:
        super().__init__(first, second)

    @property
    def name(self) -> str:
        return _named("Distance", self.places)

    @property
    def description(self) -> str:
        return f"the distance between {describe(self.places)}"

    def of_points(self, points: Array) -> Array:
        return np.linalg.norm(points[..., 0, :] - points[..., 1, :], axis=-1)

    def bind(self, atlas: Atlas) -> Reader:
        place, other = sorted(self.places, key=lambda own: isinstance(own, Line | Plane))
        if not isinstance(other, Line | Plane):
            return super().bind(atlas)
        read_place, read_other = atlas.place(place), other.bind(atlas)

        def distance(points: Array) -> Array:
            center, direction = read_other(points)
            gap = read_place(points) - center
            if isinstance(other, Plane):
                return np.vecdot(gap, direction)
            return np.linalg.norm(across(gap, direction), axis=-1)

        return distance


class Angle(PointMeasure):
    """In degrees: between two axes or planes, at the middle one of three places, or between the lines of four.

    It runs from 0 to 180, between the axes' directions or the planes' normals. Between an axis and a plane it runs
    from −90 to 90, and is positive on the side of the normal.

    Args:
        along: An axis to look along. The angle is then signed: from the first line to the second, by the right-hand
            rule about that axis.
        towards: A place that sets the sign instead: turning the first line towards it is positive. A mirrored model
            then gives the same sign. In 2D it needs no `along`.
    """

    def __init__(
        self,
        first: Place,
        second: Place,
        third: Place | None = None,
        fourth: Place | None = None,
        *,
        along: Line | None = None,
        towards: Place | None = None,
    ) -> None:
        self._given = tuple(own for own in (first, second, third, fourth) if own is not None)
        super().__init__(*((second, first, second, self._given[2]) if len(self._given) == 3 else self._given))
        if len(self._given) == 2 and not all(isinstance(own, Line | Plane) for own in self._given):
            raise ValueError(f"An angle needs two axes or planes, or 3 or 4 places, but got {describe(self._given)}.")
        self._along, self._towards = along and as_line(along, "along"), towards
        if self._is_signed and any(isinstance(own, Plane) for own in self._given):
            raise ValueError("A signed angle lies between two axes. For a plane, give its normal.")

    @property
    def name(self) -> str:
        return _named("Angle", self._given)

    @property
    def description(self) -> str:
        names = list(map(describe, self._given))
        forms = {2: "between {} and {}", 3: "at {1} between {0} and {2}", 4: "between the lines {} to {} and {} to {}"}
        seen = f", seen along {describe(self._along)}" if self._along else ""
        return f"the angle {forms[len(names)].format(*names)}{seen}"

    def unit(self, length: str | None) -> str:
        return "degrees"

    def of_points(self, points: Array) -> Array:
        return _between(*np.moveaxis(unit_vectors(points[..., 1::2, :] - points[..., ::2, :]), -2, 0))

    def bind(self, atlas: Atlas) -> Reader:
        lines: Any = self.places if len(self.places) == 2 else [Axis(*self.places[:2]), Axis(*self.places[2:])]
        first, second = (line.bind(atlas) for line in lines)
        if self._is_signed:
            return self._bind_signed(atlas, first, second)
        to_plane = sum(isinstance(line, Plane) for line in lines) == 1

        def angle(points: Array) -> Array:
            degrees = _between(first(points).direction, second(points).direction)
            return 90 - degrees if to_plane else degrees

        return angle

    @property
    def _is_signed(self) -> bool:
        return self._along is not None or self._towards is not None

    def _bind_signed(self, atlas: Atlas, first: Reader, second: Reader) -> Reader:
        if (self._along is None) != (atlas.mean.dim == 2):
            raise ValueError(f"To be signed, {self.description} needs an axis to look along in 3D, and none in 2D.")
        view = self._along.bind(atlas) if self._along else None
        for line in (first, second) if view else ():
            require_crossing(atlas, line, view, self.description)  # type: ignore[arg-type]

        def turn(points: Array, to: Array) -> Array:
            start = first(points).direction
            if view is None:
                return np.degrees(np.arctan2(np.linalg.det(np.stack([start, to], axis=-2)), np.vecdot(start, to)))
            axis = view(points).direction
            return np.degrees(np.arctan2(np.vecdot(np.cross(start, to), axis), np.vecdot(across(start, axis), to)))

        sign = 1.0
        if self._towards is not None:
            ahead = atlas.position(self._towards) - atlas.on_mean(first).center
            side = np.sin(np.radians(atlas.on_mean(lambda points: turn(points, ahead)))) * np.linalg.norm(ahead)
            if abs(side) <= 1e-5 * np.ptp(atlas.mean.points, axis=0).max():
                raise ValueError(f"For {self.description}, {describe(self._towards)} must lie beside the first line.")
            sign = np.sign(side)

        def signed(points: Array) -> Array:
            return sign * turn(points, second(points).direction)

        # Within half a turn of the mean's angle, so that draws on both sides of 180 do not average to 0.
        lowest = atlas.on_mean(signed) - 180
        return lambda points: (signed(points) - lowest) % 360 + lowest


def _between(first: Array, second: Array) -> Array:
    """Of unit vectors. Unlike the arccosine, this is exact near 0 and 180."""
    return np.degrees(2 * np.arctan2(np.linalg.norm(first - second, axis=-1), np.linalg.norm(first + second, axis=-1)))


def _named(kind: str, places: Iterable[Place]) -> str:
    labels = list(map(label_of, places))
    return kind if None in labels else f"{kind}({', '.join(map(str, labels))})"
