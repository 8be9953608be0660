"""MeshLab's picked points, `.pp`."""

import math
from xml.etree.ElementTree import Element

import numpy as np

from mcmc_shape.io.safe_xml import parse_xml
from mcmc_shape.io.specimens import RawSpecimen


def parse_specimen(content: bytes) -> RawSpecimen:
    root = parse_xml(content)
    if root.tag != "PickedPoints":
        raise ValueError(f"it is XML about {root.tag!r}, not MeshLab's PickedPoints.")
    points = root.findall("point")
    if not points:
        raise ValueError("it has no points.")
    return RawSpecimen(np.array([_position(point) for point in points]), [point.get("name", "") for point in points])


def _position(point: Element) -> list[float]:
    if point.get("active", "1").strip().lower() in ("0", "0.0", "false"):
        return [math.nan] * 3
    try:
        return [float(point.attrib[axis]) for axis in "xyz"]
    except (KeyError, ValueError):
        raise ValueError(f"the point {point.attrib} lacks a coordinate, or has one that is not a number.") from None
