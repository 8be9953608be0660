"""Points, spheres, axes, planes and frames, constructed on each possible subject."""

from typing import Any, NamedTuple

import numpy as np

from mcmc_shape.arrays import Array
from mcmc_shape.geometry.least_squares import centroid, fit_sphere, scatter_axes
from mcmc_shape.geometry.mesh import rms_radius, unit_vectors
from mcmc_shape.posterior.layout import AXES
from mcmc_shape.posterior.measurements import Quantity
from mcmc_shape.posterior.places import Atlas, Construction, NamedPlace, Place, Reader, Where, describe, once
from mcmc_shape.posterior.regions import Region, weighted_points

# Below this ratio of two principal stds on the mean, they would trade places between subjects.
_DISTINCT = 1.2
_ROUNDING = 1e-5


class Ray(NamedTuple):
    """For each subject, a point and a unit vector, (..., d)."""

    center: Array
    direction: Array


class Part(Quantity):
    """Item `index` of what `source` gives."""

    def __init__(self, source: Construction, index: Any, word: str) -> None:
        self._source, self._index, self._word = source, index, word

    @property
    def description(self) -> str:
        return f"the {self._word} of {self._source.description}"

    def bind(self, atlas: Atlas) -> Reader:
        read = self._source.bind(atlas)
        return lambda points: read(points)[self._index]


class Vector(Quantity):
    """A measurement with the components `x`, `y` and, in 3D, `z`."""

    @property
    def x(self) -> Quantity:
        return _Component(self, 0)

    @property
    def y(self) -> Quantity:
        return _Component(self, 1)

    @property
    def z(self) -> Quantity:
        return _Component(self, 2)


class _Component(Part):
    def __init__(self, vector: Vector, axis: int) -> None:
        super().__init__(vector, (..., axis), f"{AXES[axis]} coordinate")
        self._vector = vector

    def unit(self, length: str | None) -> str:
        return self._vector.unit(length)

    def bind(self, atlas: Atlas) -> Reader:
        if self._index[1] >= atlas.mean.dim:
            raise ValueError(f"The model is in 2D, so it lacks {self.description}.")
        return super().bind(atlas)


class _Center(Part, Vector):
    def bind_place(self, atlas: Atlas) -> Reader:
        return self.bind(atlas)


class _Direction(Part, Vector):
    def unit(self, length: str | None) -> str:
        return ""


class _Fitted(Construction):
    """To places given one by one, or as one list, array or Region."""

    def __init__(self, *where: Where | Place, name: str | None = None) -> None:
        self._where, self.label = where[0] if len(where) == 1 else where, name
        if isinstance(self._where, list | tuple | range | np.ndarray) and not len(self._where):
            raise ValueError(f"{type(self).__name__} needs places, but got none.")

    def _fail(self, need: str) -> ValueError:
        return ValueError(f"Cannot construct {self.description}: it needs {need}.")


class Point(_Fitted, Vector):
    """The average of some places, such as the midpoint of two, or the centre of a Region."""

    @property
    def description(self) -> str:
        is_one = isinstance(self._where, str | int | NamedPlace)
        return f"the {'position' if is_one else 'centre'} of {describe(self._where)}"

    @once
    def bind(self, atlas: Atlas) -> Reader:
        read = weighted_points(atlas, self._where)
        return lambda points: centroid(*read(points))

    def bind_place(self, atlas: Atlas) -> Reader:
        return self.bind(atlas)


class Sphere(_Fitted):
    """The least-squares sphere, or circle in 2D, of vertex ids, landmarks or a Region."""

    @property
    def description(self) -> str:
        return f"the sphere fitted to {describe(self._where)}"

    @property
    def center(self) -> Vector:
        return _Center(self, 0, "centre")

    @property
    def radius(self) -> Quantity:
        return Part(self, 1, "radius")

    @property
    def diameter(self) -> Quantity:
        return Part(self, 2, "diameter")

    @once
    def bind(self, atlas: Atlas) -> Reader:
        read = weighted_points(atlas, self._where)
        stds = scatter_axes(*atlas.on_mean(read))[1]
        if stds[0] <= _ROUNDING * stds[-1]:
            raise self._fail("4 places that are not in one plane" if len(stds) == 3 else "3 places not in one line")

        def sphere(points: Array) -> tuple[Array, Array, Array]:
            center, radius = fit_sphere(*read(points))
            return center, radius, 2 * radius

        return sphere


class Line(Construction):
    """What has a `center` and a `direction` on each subject."""

    @property
    def center(self) -> Vector:
        return _Center(self, 0, "centre")

    @property
    def direction(self) -> Vector:
        """A unit vector."""
        return _Direction(self, 1, "direction")


class _Principal(_Fitted):
    def __init__(self, *where: Where | Place, towards: "Place | None" = None, name: str | None = None) -> None:
        super().__init__(*where, name=name)
        self._towards = towards

    def _side(self, atlas: Atlas, usual: Ray, default: float) -> float:
        """1 or −1: the sign for `usual`, on the mean. Without `towards` or a `default`, it is up the nearest axis."""
        if self._towards is None:
            return float(np.sign(default or usual.direction[np.abs(usual.direction).argmax()]))
        ahead = (atlas.position(self._towards) - usual.center) @ usual.direction
        if abs(ahead) <= _ROUNDING * rms_radius(atlas.mean.points):
            raise self._fail(f"a place to one side of its centre to point towards, and not {describe(self._towards)}")
        return float(np.sign(ahead))


class Axis(_Principal, Line):
    """The line through two places, or the least-squares line of more or along a Region.

    It points `towards` that place, by default from the first place to the last. A Region has no order: without
    `towards`, its axis points up the nearest coordinate axis of the model.
    """

    @property
    def description(self) -> str:
        return f"the axis {'along' if isinstance(self._where, Region) else 'through'} {describe(self._where)}"

    @once
    def bind(self, atlas: Atlas) -> Reader:
        read = weighted_points(atlas, self._where)
        places, weights = atlas.on_mean(read)
        center, stds, axes = scatter_axes(places, weights)
        if stds[-1] <= max(_DISTINCT * stds[-2], _ROUNDING * rms_radius(atlas.mean.points)):
            raise self._fail("two different places, or a region that is clearly longer than it is wide")
        along = (places - center) @ axes[-1]
        along *= self._side(
            atlas, Ray(center, axes[-1]), 0 if isinstance(self._where, Region) else along[-1] - along[0]
        )

        def axis(points: Array) -> Ray:
            own, shares = read(points)
            center, _, axes = scatter_axes(own, shares)
            ahead = (weights * along) @ own
            return Ray(center, _facing(axes[..., -1, :], ahead))

        return axis


class Plane(_Principal):
    """The plane through three places, or the least-squares plane of more or of a Region.

    Its normal points `towards` that place. By default, three places go round it anticlockwise; for more, it points
    up the nearest coordinate axis of the model.
    """

    @property
    def description(self) -> str:
        return f"the plane through {describe(self._where)}"

    @property
    def center(self) -> Vector:
        return _Center(self, 0, "centre")

    @property
    def normal(self) -> Line:
        """The axis through the centre, at right angles to the plane."""
        return _Normal(self)

    @once
    def bind(self, atlas: Atlas) -> Reader:
        if atlas.mean.dim != 3:
            raise self._fail("a model in 3D; in 2D, use an axis")
        read = weighted_points(atlas, self._where)
        places, weights = atlas.on_mean(read)
        center, stds, axes = scatter_axes(places, weights)
        if stds[1] <= max(_DISTINCT * stds[0], _ROUNDING * stds[2]):
            raise self._fail("three places that are not in one line, or a region that is clearly flat")
        turn = np.cross(places[1] - places[0], places[2] - places[0]) @ axes[0] if len(places) == 3 else 0
        side = self._side(atlas, Ray(center, axes[0]), turn) * np.sign(np.linalg.det(axes))
        across = weights * (axes[1:] @ (places - center).T)

        def plane(points: Array) -> Ray:
            own, shares = read(points)
            center, _, axes = scatter_axes(own, shares)
            spans = across @ own
            return Ray(center, _facing(axes[..., 0, :], side * np.cross(spans[..., 0, :], spans[..., 1, :])))

        return plane


class _Normal(Line):
    def __init__(self, plane: Plane) -> None:
        self._plane = plane

    @property
    def description(self) -> str:
        return f"the normal of {describe(self._plane)}"

    def bind(self, atlas: Atlas) -> Reader:
        return self._plane.bind(atlas)


class Frame(Construction):
    """A right-handed anatomical frame at the place `origin`, from two axes.

    `axes` names them: the `first` is kept, and the `second` is turned to lie at right angles to it.
    """

    def __init__(self, origin: Place, first: Line, second: Line, axes: str = "xy", *, name: str | None = None) -> None:
        if not (isinstance(axes, str) and len(axes) == len(set(axes) & set(AXES)) == 2):
            raise ValueError(f'A frame\'s axes are two of x, y and z, such as "zx", but got {axes!r}.')
        self._origin, self._lines = origin, (as_line(first, "A frame"), as_line(second, "A frame"))
        self._axes, self.label = [AXES.index(letter) for letter in axes], name

    @property
    def description(self) -> str:
        first, second = (f"{AXES[i]} along {describe(line)}" for i, line in zip(self._axes, self._lines, strict=True))
        return f"the frame at {describe(self._origin)} with {first} and {second}"

    @property
    def origin(self) -> Vector:
        return _Center(self, 0, "origin")

    @property
    def x(self) -> Line:
        return _FrameAxis(self, 0)

    @property
    def y(self) -> Line:
        return _FrameAxis(self, 1)

    @property
    def z(self) -> Line:
        return _FrameAxis(self, 2)

    def coordinates(self, place: Place) -> Vector:
        """Where a place lies in this frame, which does not depend on the subject's pose."""
        return _Coordinates(self, place)

    @once
    def bind(self, atlas: Atlas) -> Reader:
        """Gives the origin, and the axes as rows (..., d, d)."""
        dim, (first, second) = atlas.mean.dim, self._axes
        if max(first, second) >= dim:
            raise ValueError(f"The model is in 2D, so it lacks {self.description}.")
        origin, lines = atlas.place(self._origin), [line.bind(atlas) for line in self._lines]
        require_crossing(atlas, lines[0], lines[1], self.description)

        def frame(points: Array) -> tuple[Array, Array]:
            kept, turned = (read(points).direction for read in lines)
            rows = {first: kept, second: unit_vectors(across(turned, kept))}
            if dim == 3:
                last = 3 - first - second
                rows[last] = np.cross(rows[(last + 1) % 3], rows[(last + 2) % 3])
            return origin(points), np.stack([rows[index] for index in range(dim)], axis=-2)

        return frame


class _FrameAxis(Line):
    def __init__(self, frame: Frame, axis: int) -> None:
        self._frame, self._axis = frame, axis

    @property
    def description(self) -> str:
        return f"the {AXES[self._axis]} axis of {describe(self._frame)}"

    def bind(self, atlas: Atlas) -> Reader:
        if self._axis >= atlas.mean.dim:
            raise ValueError(f"The model is in 2D, so it lacks {self.description}.")
        read = self._frame.bind(atlas)

        def axis(points: Array) -> Ray:
            origin, rows = read(points)
            return Ray(origin, rows[..., self._axis, :])

        return axis


class _Coordinates(Vector):
    def __init__(self, frame: Frame, place: Place) -> None:
        self._frame, self._place = frame, place

    @property
    def description(self) -> str:
        return f"the position of {describe(self._place)} in {describe(self._frame)}"

    def bind(self, atlas: Atlas) -> Reader:
        frame, place = self._frame.bind(atlas), atlas.place(self._place)

        def coordinates(points: Array) -> Array:
            origin, rows = frame(points)
            return np.matvec(rows, place(points) - origin)

        return coordinates


def as_line(given: Any, user: str) -> Line:
    if not isinstance(given, Line):
        raise ValueError(
            f"{user} needs an axis, such as Axis(first, second) or a plane's normal, not {describe(given)}."
        )
    return given


def across(vectors: Array, direction: Array) -> Array:
    """The part of `vectors` at right angles to a unit vector."""
    return vectors - np.vecdot(vectors, direction)[..., None] * direction


def require_crossing(atlas: Atlas, first: Reader, second: Reader, what: str) -> None:
    if np.linalg.norm(across(atlas.on_mean(first).direction, atlas.on_mean(second).direction)) <= _ROUNDING:
        raise ValueError(f"Cannot construct {what}: two of its axes are parallel.")


def _facing(directions: Array, ahead: Array) -> Array:
    return directions * np.copysign(1.0, np.vecdot(directions, ahead))[..., None]
