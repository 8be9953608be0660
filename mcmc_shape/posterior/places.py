"""The ways in which users name places on a fitted model."""

import re
from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from mcmc_shape.arrays import Array, as_ids
from mcmc_shape.geometry.anchors import Anchors
from mcmc_shape.geometry.landmarks import Landmarks, list_names
from mcmc_shape.geometry.mesh import Mesh
from mcmc_shape.geometry.pose import align
from mcmc_shape.models.base import Model
from mcmc_shape.models.pairing import Correspondences

Reader: TypeAlias = Callable[[Array], Any]
"""Takes an Atlas's places on some subjects, (..., k, d), to something of each."""

_MOST_LISTED = 6


class UnnamedLandmarksError(ValueError):
    """A landmark was asked for by name, where none has one."""


class Construction:
    """Something made from places on a subject: a point, a sphere, an angle."""

    label: str | None = None
    """What the user calls it."""

    @property
    def description(self) -> str:
        """What it is, in plain words."""
        raise NotImplementedError

    def bind(self, atlas: "Atlas") -> Reader:
        """Tell `atlas` which places this needs, and return how to compute it from them."""
        raise NotImplementedError

    def bind_place(self, atlas: "Atlas") -> Reader:
        """`bind` where a point (..., d) is needed."""
        raise ValueError(f"A point is needed, but got {self.description}. A sphere, axis or plane has a center.")

    def __repr__(self) -> str:
        return f"<{self.description}>"


class Site(Construction):
    """Places that are fixed on the model."""

    def anchors(self, atlas: "Atlas") -> Anchors:
        raise NotImplementedError


Place: TypeAlias = int | str | ArrayLike | Anchors | Construction
"""A vertex id, the name of one of the model's landmarks, a position on the model's mean, or a constructed point."""
Where: TypeAlias = ArrayLike | Landmarks | Anchors | Site | Sequence[Place]
"""Vertex ids, names of the model's landmarks, landmarks on the model, or a Region."""


class NamedPlace(Site):
    """One of `marks`, in any letter case, or a vertex as in vertex:12. A fit need not have used it."""

    def __init__(self, name: str, model: Model, marks: Landmarks | None) -> None:
        self.label = self._name = name
        self._anchors = Atlas.with_landmarks(model, marks).locate(name)

    @property
    def description(self) -> str:
        return self._name

    def anchors(self, atlas: "Atlas") -> Anchors:
        return self._anchors

    def bind(self, atlas: "Atlas") -> Reader:
        return atlas.place(self._anchors)

    bind_place = bind


class Atlas:
    """Finds places on a model's `mean` and gathers them, so that nothing else of a subject need be drawn."""

    def __init__(self, mean: Mesh, locate: Callable[[Any], Anchors], reference: Array | None = None) -> None:
        self.mean, self.locate, self.reference = mean, locate, mean.points if reference is None else reference
        self.count = 0
        self.regions: dict[str, Array] = {}
        """The vertices of each named region that was asked for."""
        self.readers: dict[Construction, Reader] = {}
        self._parts: list[Anchors] = []
        self._positions: dict[Construction, Array] = {}

    @classmethod
    def of_model(cls, model: Model, find: Callable[[Any], Anchors]) -> "Atlas":
        return cls(model.mean_shape(), find, model.reference)

    @classmethod
    def with_landmarks(cls, model: Model, marks: Landmarks | None) -> "Atlas":
        """For use without a fit, where names are those of `marks`."""
        return cls.of_model(model, lambda where: _locate(model, where, lambda name: _find(name, model, marks)))

    @classmethod
    def of_mesh(cls, shape: Mesh) -> "Atlas":
        def vertices(where: Any) -> Anchors:
            if not _are_ids(where):
                raise ValueError("On a bare mesh, a measurement's places must be vertex ids. Give its model too.")
            return Anchors.at_vertices(as_ids(np.atleast_1d(where), shape.n_points), shape.dim)

        return cls(shape, vertices)

    @property
    def anchors(self) -> Anchors:
        """All that was asked for so far."""
        return Anchors.joined(self._parts)

    def empty(self) -> "Atlas":
        other = Atlas(self.mean, self.locate, self.reference)
        other._positions = self._positions
        return other

    def reserve(self, anchors: Anchors) -> Reader:
        rows = slice(self.count, self.count + len(anchors.ids))
        self._parts.append(anchors)
        self.count = rows.stop
        return lambda points: points[..., rows, :]

    def places(self, where: Any) -> Reader:
        """Of several places, (..., k, d). A region among them counts as its centre."""
        items = [where] if isinstance(where, str | Construction) else where
        if not isinstance(items, list | tuple) or not any(isinstance(item, Construction) for item in items):
            return self.reserve(self.locate(items))
        readers = [self.place(item) for item in items]
        return lambda points: np.stack([read(points) for read in readers], axis=-2)

    def place(self, place: Any) -> Reader:
        """Of one place, (..., d)."""
        if isinstance(place, Construction):
            return place.bind_place(self)
        anchors = self.locate([place])
        if len(anchors.ids) != 1:
            raise ValueError(f"One place is needed, but got {len(anchors.ids)}. Point(...) gives their average.")
        read = self.reserve(anchors)
        return lambda points: read(points)[..., 0, :]

    def on_mean(self, read: Reader) -> Any:
        anchors = self.anchors
        return read(anchors.interpolate(self.mean.points) + anchors.offsets)

    def on_shape(self, read: Reader, shape: Mesh) -> Any:
        """For a shape in any pose, whose points correspond to the mean's."""
        if shape.points.shape != self.mean.points.shape:
            raise ValueError(f"The shape must have the model's points, as in {self.mean!r}, but it is {shape!r}.")
        anchors = self.anchors
        turn = align(self.mean.points, shape.points).matrix if anchors.offsets.any() else np.eye(shape.dim)
        return read(anchors.interpolate(shape.points) + anchors.offsets @ turn.T)

    def position(self, place: Any) -> Array:
        """Where a place lies on the mean. It is not gathered."""
        own = self.empty()
        if not isinstance(place, Construction):
            return own.on_mean(own.place(place))
        if place not in self._positions:
            self._positions[place] = own.on_mean(own.place(place))
        return self._positions[place]


def once(bind: Callable[[Any, Atlas], Reader]) -> Callable[[Any, Atlas], Reader]:
    """For the `bind` of a costly construction: however many others use it, it is computed once for each batch."""

    @wraps(bind)
    def shared(construction: Construction, atlas: Atlas) -> Reader:
        if construction not in atlas.readers:
            read, last = bind(construction, atlas), [None, None]

            def remembered(points: Any) -> Any:
                if last[0] is not points:
                    last[:] = points, read(points)
                return last[1]

            atlas.readers[construction] = remembered
        return atlas.readers[construction]

    return shared


def label_of(place: Any) -> str | None:
    """A short name for a place, if it has one."""
    if isinstance(place, Construction):
        return place.label
    return f"vertex:{place}" if isinstance(place, int | np.integer) else place if isinstance(place, str) else None


def describe(where: Any) -> str:
    """A place, several, or a construction, within a sentence."""
    if isinstance(where, Construction):
        return where.label or where.description
    if isinstance(where, Landmarks | Anchors):
        count = len(where.ids) if isinstance(where, Anchors) else len(where)
        where = getattr(where, "names", None) or ["a place on the model"] * count
    if isinstance(where, str | int | np.integer):
        return str(label_of(where))
    if not 0 < len(where) <= _MOST_LISTED:
        return f"{len(where):,} places"
    if any(isinstance(item, float | np.floating) for item in where):
        return f"the place at ({', '.join(f'{item:g}' for item in where)}) on the model"
    *others, last = map(describe, where)
    return f"{', '.join(others)} and {last}" if others else last


def locate(model: Model, landmarks: Sequence[Correspondences], where: Where) -> Anchors:
    """Names are those of the model's landmarks in a fit."""
    return _locate(model, where, lambda name: _find_in_fit(name, model, landmarks))


def _locate(model: Model, where: Any, find: Callable[[str], Anchors]) -> Anchors:
    def one(place: Any) -> Anchors:
        if isinstance(place, Site):
            return place.anchors(Atlas.of_model(model, lambda own: _locate(model, own, find)))
        if isinstance(place, Construction):
            raise ValueError(f"Places on the model are needed, but got {place.description}. Use measure for that.")
        if isinstance(place, str):
            vertex = re.fullmatch(r"vertex:(\d{1,12})", place)
            return model.locate([int(vertex[1])]) if vertex else find(place)
        return model.locate(place if isinstance(place, Landmarks | Anchors) else [place])

    places: Any = [where] if isinstance(where, str | Construction) else where
    if isinstance(places, Anchors) or not isinstance(places, list | tuple):
        return model.locate(places)
    if all(isinstance(place, int | np.integer) for place in places):
        return model.locate(np.array(places, dtype=np.intp))
    return Anchors.joined([one(place) for place in places])


def _are_ids(where: Any) -> bool:
    if isinstance(where, list | tuple):
        return all(isinstance(place, int | np.integer) for place in where)
    return not isinstance(where, Landmarks) and np.ndim(where) < 2


def _rows_named(name: str, names: Sequence[str]) -> list[int]:
    """Letter case and surrounding spaces count only where they tell names apart."""
    alike = [row for row, known in enumerate(names) if known.strip().casefold() == name.strip().casefold()]
    return alike if len(alike) == 1 else [row for row in alike if names[row] == name]


def _find_in_fit(name: str, model: Model, landmarks: Sequence[Correspondences]) -> Anchors:
    for pairs in landmarks:
        if pairs.on_model is not None and (rows := _rows_named(name, pairs.on_model.names or [])):
            return model.locate_among(pairs.on_model, rows[0])
        if rows := _rows_named(name, pairs.names):
            return pairs.anchors.select(np.array(rows[:1]))
    if not landmarks:
        raise ValueError(
            f"No landmark of this fit is named {name!r}: it had none. Give the place itself, as in "
            f"model_landmarks.select([{name!r}])."
        )
    known = [name for pairs in landmarks for name in pairs.names]
    raise ValueError(f"No landmark of this fit is named {name!r}. The names are {list_names(known)}.")


def _find(name: str, model: Model, marks: Landmarks | None) -> Anchors:
    if marks is None:
        raise UnnamedLandmarksError(f"To measure at {name!r}, give the model's landmarks, or a vertex as in vertex:12.")
    names = marks.names or [str(row) for row in range(len(marks))]
    rows = _rows_named(name, names)
    if len(rows) != 1:
        raise (ValueError if marks.names else UnnamedLandmarksError)(
            f"Cannot measure at {name!r}: {len(rows) or 'none'} of the model's landmarks have that name. They are "
            f"{list_names(names, 40)}. Put a name with spaces in quotes, and give a vertex as vertex:12."
        )
    if not marks.placed[rows[0]]:
        raise ValueError(f"Cannot measure at {name!r}: it is not placed on the model.")
    return model.locate_among(marks, rows[0])
