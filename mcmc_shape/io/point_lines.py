"""What the text formats of morphometrics share: declared counts, and lines that each hold one point."""

from collections.abc import Sequence

import numpy as np

from mcmc_shape.arrays import Array
from mcmc_shape.io.tables import Row, parse_number


def parse_count(text: str, line: int) -> int:
    if not text.isdecimal():
        raise ValueError(f"line {line} has {text[:40]!r} where a count is needed.")
    return int(text)


def parse_points(rows: Sequence[Row], dim: int) -> Array:
    for row in rows:
        if len(row.cells) != dim:
            raise ValueError(f"line {row.line} has {len(row.cells)} coordinates, but a point needs {dim}.")
    return np.array([[parse_number(cell, row.line) for cell in row.cells] for row in rows])
