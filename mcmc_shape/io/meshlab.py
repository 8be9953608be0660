"""MeshLab's picked points, `.pp`."""

import math
from xml.parsers import expat

import numpy as np

from mcmc_shape.io.specimens import Record
from mcmc_shape.io.tables import parse_number


def parse_record(content: bytes) -> Record:
    parser = expat.ParserCreate()
    tags, names, points = [], [], []

    def start(tag: str, attributes: dict[str, str]) -> None:
        tags.append(tag)
        if tags[0] != "PickedPoints":
            raise ValueError(f"it is XML about {tag!r}, not MeshLab's PickedPoints.")
        if tag == "point":
            names.append(attributes.get("name", ""))
            points.append(_position(attributes, parser.CurrentLineNumber))

    def doctype(name: str, system_id: str | None, public_id: str | None, has_subset: bool) -> None:
        if system_id or has_subset:
            raise ValueError("its DOCTYPE declares entities or refers to another file, which is not allowed.")

    parser.StartElementHandler, parser.StartDoctypeDeclHandler = start, doctype
    try:
        parser.Parse(content, True)
    except expat.ExpatError as error:
        raise ValueError(f"it is not valid XML, or it is cut short: {error}.") from None
    if not points:
        raise ValueError("it has no points.")
    return Record(np.array(points), names)


def _position(attributes: dict[str, str], line: int) -> list[float]:
    if attributes.get("active", "1").strip().lower() in ("0", "false"):
        return [math.nan] * 3
    position = [parse_number(attributes.get(axis, "").strip(), line) for axis in "xyz"]
    if any(map(math.isnan, position)):
        raise ValueError(f"the point on line {line} lacks a coordinate.")
    return position
