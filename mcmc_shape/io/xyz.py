"""Point clouds from scanners: x, y and z on each line. In `.xyz`, a normal or a colour may follow."""

import io
import re
from pathlib import Path

import numpy as np

from mcmc_shape.geometry.mesh import Mesh
from mcmc_shape.io.files import first_bytes

# Smaller tables are read by the reader that knows every form, which is many times slower.
_LARGE_BYTES = 1_000_000
_COLUMN_NUMBERS = re.compile(rb"(?:\xef\xbb\xbf)?0\W1\W2[\r\n]")  # As pandas titles them.
_TITLES = re.compile(rb'(?:\xef\xbb\xbf)?"?x"?\W+y"?\W+z"?\s*\n', re.IGNORECASE)


def is_plain(start: bytes) -> bool:
    """Whether a file that begins like this is such a cloud, and not a table with names, a header or commas."""
    return not _COLUMN_NUMBERS.match(start) and bool(
        re.match(rb"(?:[ \t]*+[-+.\deE]++){3}(?:(?:[ \t]++[-+.\deE]++){3,})?[ \t]*[\r\n]", start)
    )


def parse(content: bytes) -> tuple[Mesh, str]:
    return Mesh(np.loadtxt(io.TextIOWrapper(io.BytesIO(content), "utf-8"), ndmin=2)[:, :3]), ""


def read_large_table(path: Path) -> Mesh | None:
    """A large table that has nothing but x, y and z, perhaps under those titles. None if it is any other."""
    if path.stat().st_size < _LARGE_BYTES:
        return None
    start = first_bytes(path)
    titles, separator = int(bool(_TITLES.match(start))), "," if b"," in start else None
    try:
        points = np.loadtxt(path, comments=None, delimiter=separator, skiprows=titles, ndmin=2, encoding="utf-8-sig")
        # Whole numbers in the first column could number points in 2D.
        is_clear = points.shape[1] == 3 and (points[:, 0] % 1).any() and not _COLUMN_NUMBERS.match(start)
        return Mesh(points) if is_clear else None
    except ValueError:
        return None
