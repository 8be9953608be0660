"""A model's measurements, defined in TOML. The file is data: nothing in it is run."""

import tomllib
from copy import copy
from pathlib import Path
from typing import Any

from mcmc_shape.geometry.landmarks import Landmarks, list_names
from mcmc_shape.io.files import FilePath, reading
from mcmc_shape.io.meshes import read_mesh
from mcmc_shape.io.workbook import read_text
from mcmc_shape.models.base import Model
from mcmc_shape.posterior.constructions import Axis, Frame, Plane, Point, Sphere
from mcmc_shape.posterior.distances import Angle, Distance
from mcmc_shape.posterior.measurements import Area, Volume
from mcmc_shape.posterior.measuring import check_measures
from mcmc_shape.posterior.places import Atlas, Construction, NamedPlace, describe
from mcmc_shape.posterior.regions import Region

FORMAT_VERSION = 1
_MOST_BYTES = 4_000_000
_SECTIONS = ("regions", "parts", "measurements")
_REGION_KEYS = ("vertices", "mesh", "near", "within", "between", "span")
_KINDS: dict[str, tuple[Any, range | None, tuple[str, ...]]] = {
    "point": (Point, None, ()),
    "sphere": (Sphere, None, ()),
    "axis": (Axis, None, ("towards",)),
    "plane": (Plane, None, ("towards",)),
    "frame": (Frame, range(3, 4), ("axes",)),
    "distance": (Distance, range(2, 3), ()),
    "angle": (Angle, range(2, 5), ("along", "towards")),
    "coordinates": (Frame.coordinates, range(1, 2), ("in",)),
    "area": (Area, range(1), ()),
    "volume": (Volume, range(1), ()),
}
"""For each key that starts a definition: what it makes, of how many things, and its further keys."""
_ATTRIBUTES = ("center", "radius", "diameter", "direction", "normal", "origin", "x", "y", "z")


def read_measurements(path: FilePath, model: Model, landmarks: Landmarks | None = None) -> dict[str, Any]:
    """The measurements that a TOML file defines on a model and its `landmarks`, by name. Each is checked."""
    with reading(path) as file:
        try:
            document = tomllib.loads(read_text(file, _MOST_BYTES))
        except tomllib.TOMLDecodeError as error:
            raise ValueError(f"it is not valid TOML: {error}. Names with spaces need straight quotes.") from None
        if (version := document.pop("version", 1)) not in range(1, FORMAT_VERSION + 1):
            raise ValueError(f"it has version {version!r}, and this release reads up to {FORMAT_VERSION}.")
        for name, section in document.items():
            if name not in _SECTIONS or not isinstance(section, dict):
                raise ValueError(f"it has {name!r} outside the sections [regions], [parts] and [measurements].")
        if not document.get("measurements"):
            raise ValueError("it defines nothing under [measurements].")
        return _Definitions(document, file.parent, model, landmarks).measurements()


class _EntryError(ValueError):
    """Names the entry at fault, so that those which use it need not."""


class _Definitions:
    def __init__(self, document: dict[str, Any], folder: Path, model: Model, marks: Landmarks | None) -> None:
        self._folder, self._model, self._marks = folder, model, marks
        self._regions, self._parts, self._wanted = (document.get(section, {}) for section in _SECTIONS)
        self._open: list[str] = []
        self._made: dict[str, Any] = {}
        self._landmark_names = (marks and marks.names) or []
        names = [*self._regions, *self._parts]
        if twice := [name for name in names if names.count(name) > 1 or name in self._landmark_names]:
            raise ValueError(f"{twice[0]!r} names more than one region, part or landmark. Give each its own name.")

    def measurements(self) -> dict[str, Any]:
        for name in [*self._regions, *self._parts]:
            self._entry(name, lambda name=name: self._named(name).bind(Atlas.with_landmarks(self._model, self._marks)))
        return {name: self._entry(name, lambda own=own: self._measurement(own)) for name, own in self._wanted.items()}

    def _entry(self, name: str, make: Any) -> Any:
        try:
            return make()
        except _EntryError:
            raise
        except ValueError as error:
            raise _EntryError(f"in {name!r}: {error}") from None

    def _measurement(self, given: Any) -> Any:
        found = self._thing(given)
        found = Point(found) if isinstance(found, NamedPlace) else found
        check_measures([found], self._model, self._marks)
        return found

    def _named(self, name: str) -> Any:
        if name in self._made:
            return self._made[name]
        if name in self._open:
            raise ValueError(f"it is defined by itself, through {list_names(self._open[self._open.index(name) :])}.")
        self._open.append(name)
        if name in self._regions:
            found = self._entry(name, lambda: self._region(self._regions[name]))
        else:
            found = self._entry(name, lambda: self._part(self._parts[name]))
        self._made[name] = found = copy(found)  # It may be another part, under a second name.
        found.label = self._open.pop()
        return found

    def _part(self, given: Any) -> Construction:
        if not isinstance(found := self._thing(given), Construction):
            raise ValueError("an area or a volume is no part of anything else. Put it under [measurements].")
        return found

    def _thing(self, given: Any) -> Any:
        if isinstance(given, dict):
            return self._definition(given)
        if type(given) is int:
            given = f"vertex:{given}"
        if not isinstance(given, str):
            raise ValueError(f"{given!r} is neither a name, a vertex id nor a definition such as {{ point = [...] }}.")
        if given in self._regions or given in self._parts:
            return self._named(given)
        owner, _, attribute = given.rpartition(".")
        attribute = attribute.replace("centre", "center")
        if attribute in _ATTRIBUTES and owner and given not in self._landmark_names:
            found = self._thing(owner)
            found = Point(found) if isinstance(found, NamedPlace) else found
            if not hasattr(found, attribute):
                known = ", ".join(own for own in _ATTRIBUTES if hasattr(found, own))
                raise ValueError(f"{describe(found)} has no {attribute}." + f" It has {known}." * bool(known))
            return getattr(found, attribute)
        try:
            return NamedPlace(given, self._model, self._marks)
        except ValueError as error:
            others = [*self._regions, *self._parts]
            raise ValueError(f"{error}" + f" The file defines {list_names(others)}." * bool(others)) from None

    def _things(self, given: Any) -> list[Any]:
        return list(map(self._thing, given if isinstance(given, list) else [given]))

    def _definition(self, given: dict[str, Any]) -> Any:
        if len(kinds := [key for key in given if key in _KINDS]) != 1:
            raise ValueError(f"a definition needs one of {', '.join(_KINDS)}, but it has {list_names(list(given))}.")
        kind = kinds[0]
        make, counts, keys = _KINDS[kind]
        _refuse_other_keys(given, (kind, *keys))
        if counts == range(1):
            if given[kind] is not True:
                raise ValueError(f"{kind} is of the whole shape. Write {{ {kind} = true }}.")
            return make()
        things = self._things(given[kind])
        if counts and len(things) not in counts:
            raise ValueError(f"{kind} takes {' or '.join(map(str, counts))} in its list, but it has {len(things)}.")
        options = {key: given[key] if key == "axes" else self._part(given[key]) for key in keys if key in given}
        if not all(isinstance(thing, Construction) for thing in things):
            raise ValueError(f"{kind} cannot be made of an area or a volume.")
        if kind == "coordinates":
            if not isinstance(frame := options.get("in"), Frame):
                raise ValueError('coordinates need a frame, as in { coordinates = "tip", in = "knee" }.')
            return frame.coordinates(*things)
        return make(*things, **options)

    def _region(self, given: Any) -> Region:
        given = given if isinstance(given, dict) else {"vertices": given}
        _refuse_other_keys(given, _REGION_KEYS)
        if "vertices" in given and "mesh" in given:
            raise ValueError("a region has vertices or a mesh, not both.")
        where: Any = given.get("vertices")
        if "mesh" in given:
            where = read_mesh(self._folder / str(given["mesh"]), dim=self._model.dim)
        elif where is not None and not (isinstance(where, list) and all(type(own) is int for own in where)):
            where = self._things(where)
        for key in ("within", "span"):
            numbers = given.get(key, 1)
            if not all(type(own) in (int, float) for own in (numbers if isinstance(numbers, list) else [numbers])):
                raise ValueError(f"{key} takes numbers, without quotes or a unit, but it is {numbers!r}.")
        return Region(
            where,
            near=self._part(given["near"]) if "near" in given else None,
            between=self._things(given["between"]) if "between" in given else None,  # type: ignore[arg-type]
            **{key: given[key] for key in ("within", "span") if key in given},
        )


def _refuse_other_keys(given: dict[str, Any], known: tuple[str, ...]) -> None:
    if others := [key for key in given if key not in known]:
        raise ValueError(f"{others[0]!r} is not known here. The keys are {', '.join(known)}.")
