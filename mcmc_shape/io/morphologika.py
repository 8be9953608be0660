"""Morphologika's text files: sections such as `[individuals]` and `[rawpoints]`, for many specimens."""

import re

from mcmc_shape.io.point_lines import parse_count, parse_points
from mcmc_shape.io.specimens import RawSpecimen
from mcmc_shape.io.tables import Row

SIGNATURE = re.compile(r"^[ \t]*\[(?:individuals|rawpoints)\]", re.IGNORECASE | re.MULTILINE)
_COUNTS = ("individuals", "landmarks", "dimensions")


def parse_specimens(text: str) -> list[RawSpecimen]:
    sections = _sections(text)
    for title in (*_COUNTS, "rawpoints"):
        if not sections.get(title):
            raise ValueError(f"it is a Morphologika file whose section [{title}] is missing or empty.")
    count, landmarks, dim = (parse_count(sections[title][0].cells[0], sections[title][0].line) for title in _COUNTS)
    points = parse_points(sections["rawpoints"], dim)
    if len(points) != count * landmarks:
        raise ValueError(f"it declares {count} individuals of {landmarks} landmarks, but has {len(points)} points.")
    ids = [" ".join(row.cells) for row in sections.get("names", [])] or [""] * count
    if len(ids) != count:
        raise ValueError(f"it declares {count} individuals, but has {len(ids)} names.")
    return [RawSpecimen(own, id=id_ or None) for own, id_ in zip(points.reshape(count, -1, dim), ids, strict=True)]


def _sections(text: str) -> dict[str, list[Row]]:
    sections: dict[str, list[Row]] = {}
    rows: list[Row] = []
    for number, line in enumerate(map(str.strip, text.split("\n")), 1):
        if heading := re.fullmatch(r"\[(\w+)\]", line.lower()):
            if heading[1] in sections:
                raise ValueError(f"line {number} opens a second section {line}. Keep each set in a file of its own.")
            rows = sections[heading[1]] = []
        elif line and line[0] not in "'\"":  # Either quote opens a comment.
            rows.append(Row(number, line.split()))
    return sections
