"""Coordinate systems and units. Whatever is read ends up in LPS."""

import re
import unicodedata
from typing import TypeAlias

import numpy as np

from mcmc_shape.arrays import Array

Space: TypeAlias = str
"""LPS or RAS, in either letter case."""

_PREFIXES = {("n", "nano"): 1e-6, ("u", "micro"): 1e-3, ("m", "milli"): 1.0, ("c", "centi"): 10.0, ("", ""): 1000.0}
MILLIMETRES = {
    name: factor
    for (letter, word), factor in _PREFIXES.items()
    for name in (f"{letter}m", f"{word}metre", f"{word}metres", f"{word}meter", f"{word}meters")
}
MILLIMETRES |= dict.fromkeys(("μm", "micron", "microns"), 1e-3) | dict.fromkeys(("in", "inch", "inches"), 25.4)
MILLIMETRES |= dict.fromkeys(("px", "pixel", "pixels"), 1.0)  # These stay as they are.
MAX_COORDINATE = 1e15


def millimetres(unit: str) -> float:
    """The length of a unit that a file names."""
    key = unicodedata.normalize("NFKC", unit).casefold().strip("()[]. ")
    if key not in MILLIMETRES:
        raise ValueError(f"its unit {unit[:40]!r} is not known. Use nm, um, mm, cm, m, in or px.")
    return MILLIMETRES[key]


def lps_signs(space: str | None, dim: int) -> Array:
    """The factors (d,) that take coordinates in `space` to LPS; None is LPS."""
    name = "LPS" if space is None else str(space).upper()
    if name not in ("LPS", "RAS"):
        raise ValueError(f"the coordinate system must be RAS or LPS, but it is {space!r}.")
    return np.array([-1.0, -1.0, 1.0] if name == "RAS" else [1.0, 1.0, 1.0])[:dim]


def stated_space(note: str) -> str | None:
    """The coordinate system in a header such as Slicer's `SPACE=RAS`."""
    match = re.search(r"\b(?:space|coordinate[ _]?system)\W{1,5}(RAS|LPS)\b", note, re.IGNORECASE)
    return match[1].upper() if match else None


def in_dimension(points: Array, dim: int | None) -> Array:
    """The points, checked to have dimension `dim`. Flat 3D points count as 2D."""
    if (np.abs(points) > MAX_COORDINATE).any():
        raise ValueError(f"it has a coordinate beyond {MAX_COORDINATE:g}, so it is probably damaged.")
    if dim is None or dim == points.shape[1]:
        return points
    if dim == 2 and not np.nan_to_num(points[:, 2]).any():
        return points[:, :2]
    raise ValueError(f"its points have dimension {points.shape[1]}, but {dim} is needed.")


def in_3d(points: Array) -> Array:
    """The points with z = 0 added if they are 2D, for formats that know only 3D."""
    return np.pad(points, [(0, 0), (0, 3 - points.shape[1])])
