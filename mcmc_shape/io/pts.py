"""iBUG's `.pts`: points in an image, whose pixels are counted from 1."""

import re

import numpy as np

from mcmc_shape.io.specimens import RawSpecimen
from mcmc_shape.io.tables import parse_number


def parse_specimen(text: str) -> RawSpecimen:
    head, opened, rest = text.partition("{")
    body, closed, _ = rest.partition("}")
    declared = re.search(r"n_points\s*:\s*(\d+)", head, re.IGNORECASE)
    if not (declared and opened):
        raise ValueError("it is not an iBUG .pts file, which has a line 'n_points: N' and its points within { }.")
    lines = enumerate(body.split("\n"), head.count("\n") + 1)
    rows = [(number, line.split()) for number, line in lines if line.strip()]
    if not closed or len(rows) != int(declared[1]):
        ending = "" if closed else " and no closing }"
        raise ValueError(f"it declares {declared[1]} points, but has {len(rows)}{ending}.")
    for number, cells in rows:
        if len(cells) != 2:
            raise ValueError(f"line {number} has {len(cells)} values, but x and y are needed.")
    return RawSpecimen(np.array([[parse_number(cell, number) for cell in cells] for number, cells in rows]) - 1)
