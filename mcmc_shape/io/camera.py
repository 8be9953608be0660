"""A camera's 3 × 4 matrix as text."""

import numpy as np

from mcmc_shape.geometry.camera import Camera
from mcmc_shape.io.files import FilePath, reading
from mcmc_shape.io.tables import Table, has_numbers, parse_table
from mcmc_shape.io.workbook import read_text

_MOST_BYTES = 100_000


def read_camera(path: FilePath) -> Camera:
    """Read three rows of four numbers, as typed, saved from a spreadsheet, or printed by NumPy or JSON."""
    with reading(path) as file:
        text = read_text(file, _MOST_BYTES)
        if "[" in text:  # Each inner list is a row, however it is broken into lines.
            rows = [part.rpartition("[")[2] for part in text.split("]") if "[" in part]
            text = "\n".join(" ".join(row.replace(",", " ").split()) for row in rows) if len(rows) > 2 else text
        table = parse_table(text, lambda cells: False)
        table = Table([], [row for row in table.rows if has_numbers(row.cells)], "", table.separator)
        width = max((len(row.cells) for row in table.rows), default=0)
        columns = [index for index in range(width) if any(table.column(index))]
        if (len(table.rows), len(columns)) != (3, 4):
            raise ValueError(
                f"a camera is 3 rows of 4 numbers, but it has {len(table.rows)} rows of up to {len(columns)}."
            )
        if np.isnan(matrix := table.numbers(columns)).any():
            raise ValueError("some of the camera's 12 numbers are missing.")
        return Camera(matrix)
