"""The two kinds of `.pts`: iBUG's points in an image, and Landmark Editor's on a surface."""

import re

import numpy as np

from mcmc_shape.io.point_lines import parse_points
from mcmc_shape.io.specimens import RawSpecimen
from mcmc_shape.io.tables import Row

EDITOR_SIGNATURE = re.compile(r"\A\s*Version 1\.0[ \t]*\n\s*(\d+)[ \t]*\n", re.IGNORECASE)
_EDITOR_MISSING = 9999


def parse_specimen(text: str) -> RawSpecimen:
    if head := EDITOR_SIGNATURE.match(text):
        rows = _rows(head[0], text[head.end() :], int(head[1]))
        points = parse_points([Row(row.line, row.cells[1:][-3:]) for row in rows], 3)
        return RawSpecimen(np.where(points == _EDITOR_MISSING, np.nan, points), [" ".join(r.cells[:-3]) for r in rows])
    before, opened, rest = text.partition("{")
    body, closed, after = rest.partition("}")
    declared = re.search(r"n_points\s*:\s*(\d+)", before, re.IGNORECASE)
    if not (declared and opened):
        raise ValueError(
            "it is neither iBUG's .pts, with 'n_points: N' and points within { }, nor Landmark Editor's, which begins "
            "with 'Version 1.0'. A laser scanner's PTS format is not supported; convert that to .ply."
        )
    if not closed or "{" in after:
        raise ValueError("it needs one list of points, which ends with }.")
    rows = _rows(before, body, int(declared[1]))
    # Pixels are counted from 1. Points in 3D are not pixels.
    return RawSpecimen(parse_points(rows, 3) if len(rows[0].cells) == 3 else parse_points(rows, 2) - 1)


def _rows(head: str, body: str, declared: int) -> list[Row]:
    lines = enumerate(body.split("\n"), head.count("\n") + 1)
    rows = [Row(number, line.split()) for number, line in lines if line.strip()]
    if len(rows) != declared or not rows:
        raise ValueError(f"it declares {declared} points, but has {len(rows)}.")
    return rows
