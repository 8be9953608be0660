"""The rows that earlier runs left in a study's table."""

import csv
import math
from pathlib import Path
from typing import Any

from mcmc_shape.io.files import reading
from mcmc_shape.io.tables import unguarded

_TEXT = ("id", "status", "verdict", "version", "folder", "table")
_WORDS = {"": None, "True": True, "False": False, "NA": math.nan}


def read_rows(path: Path) -> list[tuple[dict[str, Any], dict[str, str]]]:
    """For each row, the study's own cells by title, and those that it copied from a table of cases."""
    with reading(path), path.open(encoding="utf-8-sig", newline="") as file:
        titles, *rows = ([*map(unguarded, row)] for row in csv.reader(file) if row)
        try:
            end = titles.index("format_version") + 1
            return [
                (
                    {title: _value(title, cell) for title, cell in zip(titles[:end], row[:end], strict=True)},
                    dict(zip(titles[end:], row[end:], strict=True)),
                )
                for row in rows
            ]
        except ValueError:
            raise ValueError("it has been edited. Rename it, or choose another folder.") from None


def _value(title: str, cell: str) -> Any:
    if title in _TEXT:
        return cell or None
    return _WORDS[cell] if cell in _WORDS else int(cell) if cell.isdecimal() else float(cell)
