"""The `.tps` files of tpsDig and geomorph: many specimens, each with landmarks, curves and a scale."""

import re
from dataclasses import dataclass, field

import numpy as np

from mcmc_shape.arrays import Array
from mcmc_shape.io.files import require_at_most
from mcmc_shape.io.point_lines import parse_count
from mcmc_shape.io.specimens import RawSpecimen
from mcmc_shape.io.tables import MAX_LINES, MISSING_WORDS, is_number, parse_number

SIGNATURE = re.compile(r"\A\s*LM3? *=", re.IGNORECASE)
_KEYWORD = re.compile(r"([A-Za-z]\w*)\s*=\s*(.*)")


@dataclass
class _Block:
    """The coordinate lines that follow LM= or POINTS=."""

    line: int
    declared: int
    points: list[list[float]] = field(default_factory=list)


@dataclass
class _Entry:
    blocks: list[_Block]  # The landmarks, then the curves.
    fields: dict[str, str]
    scale: float | None = None


def parse_specimens(text: str, *, negative_missing: bool | None, curves: bool, scale: bool) -> list[RawSpecimen]:
    entries = _parse_entries(text)
    curves = curves or not any(entry.blocks[0].points for entry in entries)
    shapes = [[point for block in entry.blocks[: None if curves else 1] for point in block.points] for entry in entries]
    widths = {len(point) for shape in shapes for point in shape}
    if len(widths) != 1:
        raise ValueError("it mixes points in 2D and 3D." if widths else "it has no points.")
    most = max(map(len, shapes))
    require_at_most(most * len(shapes), MAX_LINES, "points")
    unplaced = [[np.nan] * widths.pop()] * most
    return [
        RawSpecimen(
            _without_missing(np.array(shape or unplaced), negative_missing, entry) * factor,
            id=entry.fields.get("ID") or entry.fields.get("NAME") or entry.fields.get("IMAGE") or None,
        )
        for entry, shape, factor in zip(
            entries, shapes, _scales(entries) if scale else [1.0] * len(shapes), strict=True
        )
    ]


def _parse_entries(text: str) -> list[_Entry]:
    entries: list[_Entry] = []
    for number, line in enumerate(map(str.strip, text.split("\n")), 1):
        if not line or line.startswith("#"):
            continue
        match = _KEYWORD.fullmatch(line)
        key, value = (match[1].upper(), match[2]) if match else ("", line)
        if key in ("LM", "LM3"):
            count, *name = value.split(maxsplit=1) or [""]
            entries.append(_Entry([_Block(number, parse_count(count, number))], {"NAME": "".join(name)}))
        elif not entries:
            raise ValueError(f"line {number} is {line[:40]!r}, but a TPS file begins with LM= or LM3=.")
        elif key == "POINTS":
            entries[-1].blocks.append(_Block(number, parse_count(value, number)))
        elif key == "SCALE":
            entries[-1].scale = parse_number(value, number) if value and value.lower() not in MISSING_WORDS else None
        elif key in ("CURVES", "OUTLINES"):
            entries[-1].fields[key] = str(parse_count(value, number))
        elif key:
            entries[-1].fields[key] = value
        elif "COMMENT" not in entries[-1].fields or is_number(line.split()[0]):  # A comment may run on.
            point = [parse_number(cell, number) for cell in line.split()]
            if len(point) not in (2, 3):
                raise ValueError(f"line {number} has {len(point)} values, but a point needs 2 or 3.")
            entries[-1].blocks[-1].points.append(point)
    for entry in entries:
        _require_complete(entry)
    return entries


def _require_complete(entry: _Entry) -> None:
    for block in entry.blocks:
        if len(block.points) != block.declared:
            raise ValueError(f"line {block.line} declares {block.declared} points, but {len(block.points)} follow.")
    declared = int(entry.fields.get("CURVES", 0)) + int(entry.fields.get("OUTLINES", 0))
    if declared > len(entry.blocks) - 1:
        raise ValueError(f"the specimen on line {entry.blocks[0].line} has fewer than its {declared} curves.")


def _scales(entries: list[_Entry]) -> list[float]:
    if any(entry.scale is not None for entry in entries):
        for entry in entries:
            if any(block.points for block in entry.blocks) and not (entry.scale or 0) > 0:
                raise ValueError(
                    f"the specimen on line {entry.blocks[0].line} has no positive SCALE, so its size is unknown. "
                    "Add one, or ignore them all with scale=False."
                )
    return [entry.scale or 1.0 for entry in entries]


def _without_missing(points: Array, negative_missing: bool | None, entry: _Entry) -> Array:
    if negative_missing is None and (points == -1).all(axis=1).any():
        raise ValueError(
            f"the specimen on line {entry.blocks[0].line} has a point at -1, -1, which is how tpsDig marks a missing "
            "one. Write NA for it, or set negative_missing to True (missing) or False (a real position)."
        )
    if negative_missing:
        points[(points < 0).any(axis=1)] = np.nan
    return points
