"""StereoMorph's shape files: R's matrices between tags that resemble XML."""

import re
from typing import NamedTuple

import numpy as np

from mcmc_shape.arrays import Array
from mcmc_shape.io.point_lines import parse_count, parse_points
from mcmc_shape.io.space import millimetres
from mcmc_shape.io.specimens import RawSpecimen
from mcmc_shape.io.tables import Row

SIGNATURE = re.compile(r"\A\s*<shapes\b")
_OPENING = re.compile(r"<([^<>/]+?) type=(list|matrix)([^<>]*)>")


class _Matrix(NamedTuple):
    within: str
    title: str
    settings: dict[str, str]
    rows: list[Row]


def parse_specimen(text: str, *, curves: bool, scale: bool) -> RawSpecimen:
    """The landmarks in 3D, or else scaled, or else in pixels. `curves` adds the points of the curves of that kind."""
    if not text.rstrip().endswith("</shapes>"):
        raise ValueError("it is cut short: it does not end with </shapes>.")
    matrices = _matrices(text)
    for kind in ("", ".scaled", ".pixel") if scale else ("", ".pixel", ".scaled"):
        marks = [own for own in matrices if (own.within, own.title) == ("shapes", f"landmarks{kind}")]
        lines = [own for own in matrices if own.within == f"curves{kind}"]
        if chosen := marks + (lines if curves or not marks else []):
            names, points = zip(*map(_named_points, chosen), strict=True)
            unit = re.search(r"<scaling\.units [^>]*>\s*([^<\s]+)", text) if kind == ".scaled" else None
            factor = millimetres(unit[1]) if unit and unit[1] != "NA" else 1.0
            return RawSpecimen(factor * np.concatenate(points), [name for own in names for name in own])
    raise ValueError("it is a StereoMorph file with no matrix of landmarks, or with those of several views.")


def _matrices(text: str) -> list[_Matrix]:
    matrices, lists, rows = [], [""], None
    for number, line in enumerate(map(str.strip, text.split("\n")), 1):
        if (tag := _OPENING.fullmatch(line)) and tag[2] == "list":
            lists.append(tag[1])
        elif tag:
            rows = list[Row]()
            matrices.append(_Matrix(lists[-1], tag[1], dict(re.findall(r"([\w.]+)=(\w+)", tag[3])), rows))
        elif rows is None and line == f"</{lists[-1]}>":
            lists.pop()
        elif line.startswith("</"):
            rows = None
        elif line and rows is not None:
            rows.append(Row(number, line.split()))
    return matrices


def _named_points(matrix: _Matrix) -> tuple[list[str], Array]:
    rows = matrix.rows[matrix.settings.get("colnames") == "TRUE" :]
    if str(len(rows)) != matrix.settings["nrow"] or not rows:
        raise ValueError(f"its {matrix.title} declares {matrix.settings['nrow']} rows, but has {len(rows)}.")
    dim = parse_count(matrix.settings["ncol"], rows[0].line - 1)
    if matrix.settings.get("rownames") == "TRUE":
        names = [" ".join(row.cells[:-dim]) for row in rows]
        return names, parse_points([Row(row.line, row.cells[1:][-dim:]) for row in rows], dim)
    is_curve = matrix.within != "shapes"
    return [f"{matrix.title} {step + 1}" if is_curve else "" for step in range(len(rows))], parse_points(rows, dim)
