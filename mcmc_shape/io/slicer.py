"""3D Slicer's markups: `.mrk.json` and `.fcsv`."""

import csv
import io
import json
import re
from dataclasses import replace
from itertools import dropwhile
from typing import Any

import numpy as np

from mcmc_shape.arrays import Array
from mcmc_shape.geometry.landmarks import Landmarks
from mcmc_shape.io.space import in_3d, lps_signs, millimetres
from mcmc_shape.io.specimens import RawSpecimen, names_or_numbers, require_whole_points
from mcmc_shape.io.tables import Row, parse_table

# Slicer goes by the end of this address to recognise the format and its version.
_SCHEMA = (
    "https://raw.githubusercontent.com/slicer/slicer/master/"
    "Modules/Loadable/Markups/Resources/Schema/markups-schema-v1.0.3.json#"
)
_FCSV_HEADER = (
    "# Markups fiducial file version = 5.0\n"
    "# CoordinateSystem = LPS\n"
    "# columns = id,x,y,z,ow,ox,oy,oz,vis,sel,lock,label,desc,associatedNodeID\n"
)
_LABEL, _STATUS = 11, 14


def parse_markups(document: dict[str, Any], space: str | None = None) -> RawSpecimen:
    """All point lists in the file or, if it has none, the control points of its curves, lines and angles."""
    markups = [markup for markup in document["markups"] if markup.get("type", "Fiducial") == "Fiducial"]
    markups = markups or [m for m in document["markups"] if m["type"] in ("Curve", "ClosedCurve", "Line", "Angle")]
    points, names = [], []
    for markup in markups:
        # Each markup has a coordinate system of its own. The result is in the one that the user gave, if any.
        factors = _millimetres(markup) * lps_signs(None if space else markup.get("coordinateSystem"), 3)
        for point in markup.get("controlPoints", []):
            names.append(str(point.get("label") or ""))
            points.append(_position(point) * factors)
    if not points:
        raise ValueError("its markups have no control points.")
    others = {markup.get("type", "Fiducial") for markup in document["markups"] if markup.get("controlPoints")}
    others -= {markup.get("type", "Fiducial") for markup in markups}
    return RawSpecimen(np.array(points), names, left_out=tuple(f"its markups of type {own}" for own in sorted(others)))


def format_markups(landmarks: Landmarks) -> str:
    points = [
        {"id": str(number), "label": name, "positionStatus": "undefined" if position is None else "defined"}
        | ({} if position is None else {"position": position})
        for number, (name, position) in enumerate(_labelled_positions(landmarks), 1)
    ]
    markup = {"type": "Fiducial", "coordinateSystem": "LPS", "coordinateUnits": "mm", "controlPoints": points}
    return json.dumps({"@schema": _SCHEMA, "markups": [markup]}, indent=2) + "\n"


def is_fcsv(text: str) -> bool:
    return bool(re.search(r"# *(Markups fiducial file version|Fiducial List file)", text[:4096], re.IGNORECASE))


def parse_fcsv(text: str, space: str | None = None) -> RawSpecimen:
    # Slicer keeps the carriage return of a Windows file as part of a row, and writes its two newer fields after it.
    text = re.sub(r"(?m)(?<!\n)\n++(?=,[0-3],[01]$)", "", text)
    # A spreadsheet may put quotes around the header lines, and then they no longer look like comments.
    table = parse_table(re.sub(r'(?m)^"#', "#", text), lambda cells: False)
    table = replace(table, rows=list(dropwhile(_is_heading, table.rows)))
    if not table.rows:
        raise ValueError("it has no landmarks.")
    stated = re.search(r"CoordinateSystem[ \"]*=[ \"]*(\w*)", table.notes, re.IGNORECASE)
    space = space or (stated and {"0": "RAS", "1": "LPS", "2": "IJK", "": "blank"}.get(stated[1], stated[1]))
    has_version = "markups fiducial file version" in table.notes.lower()
    is_slicer_3 = not has_version and len(table.rows[0].cells) <= _LABEL
    # Slicer 3's rows end in two flags. Without those or a header, this may be any table under the wrong name.
    is_known = has_version or (is_slicer_3 and (is_fcsv(text) or {*table.column(4), *table.column(5)} <= {"0", "1"}))
    if not (is_known or space):
        raise ValueError("its header lines are missing, so the coordinate system is unknown. Give it as RAS or LPS.")
    needed = 4 if is_slicer_3 else _LABEL + 1
    for row in table.rows:
        if len(row.cells) < needed:
            raise ValueError(f"line {row.line} has {len(row.cells)} values, but a landmark needs at least {needed}.")
    declared = re.search(r"numPoints = (\d+)", table.notes)
    if declared and int(declared[1]) > len(table.rows):
        raise ValueError(f"its header says numPoints = {declared[1]}, but it ends after {len(table.rows)}.")
    points = table.numbers([1, 2, 3])
    for row, status, point in zip(table.rows, table.column(_STATUS), points, strict=True):
        if status in ("0", "1", "3"):
            point[:] = np.nan
        elif status not in ("", "2"):
            raise ValueError(f"line {row.line} has {status!r} where a status from 0 to 3 is needed.")
        elif 0 < np.isnan(point).sum() < 3:
            raise ValueError(f"line {row.line} lacks a coordinate.")
    return RawSpecimen(
        points, table.column(0 if is_slicer_3 else _LABEL), space=space or ("RAS" if is_slicer_3 else "LPS")
    )


def format_fcsv(landmarks: Landmarks) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(
        [number, *(position or [0, 0, 0]), 0, 0, 0, 1, 1, 1, 0, name, "", "", 2 if position else 0, 0]
        for number, (name, position) in enumerate(_labelled_positions(landmarks), 1)
    )
    return _FCSV_HEADER + text.getvalue()


def _is_heading(row: Row) -> bool:
    return not any(re.match(r"-?[\d.]", cell) for cell in row.cells[1:])


def _labelled_positions(landmarks: Landmarks) -> list[tuple[str, list[float] | None]]:
    require_whole_points(landmarks)
    rows = zip(names_or_numbers(landmarks), in_3d(landmarks.points).tolist(), landmarks.placed, strict=True)
    return [(name, position if placed else None) for name, position, placed in rows]


def _millimetres(markup: dict[str, Any]) -> float:
    unit = markup.get("coordinateUnits", "mm")
    return millimetres(unit[0] if isinstance(unit, list) else unit)


def _position(point: dict[str, Any]) -> Array:
    status = point.get("positionStatus", "defined").strip().lower()
    if status not in ("defined", "undefined", "preview", "missing"):
        raise ValueError(f"the point {point.get('label')!r} has the unknown positionStatus {status!r}.")
    if status != "defined" or not {"position", "positionStatus"} & point.keys():
        return np.full(3, np.nan)
    position = np.array(point.get("position"), dtype=np.float64)
    if position.shape != (3,) or not np.isfinite(position).all():
        raise ValueError(f"the position of {point.get('label')!r} is {point.get('position')}, not three numbers.")
    return position
