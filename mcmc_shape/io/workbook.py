"""Excel's `.xlsx`, turned into text so that one reader serves every table."""

import csv
import io
import warnings
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from mcmc_shape.geometry.landmarks import list_names
from mcmc_shape.io.files import first_bytes, require_at_most, warn_left_out, wrong_format
from mcmc_shape.io.foreign import refuse_by_name

MAX_UNPACKED_BYTES = 100_000_000
MAX_CELLS = 2_000_000


def read_text(path: Path, limit: int) -> str:
    """The text of a UTF-8 file or a workbook of at most `limit` bytes, with every kind of line end made a newline."""
    refuse_by_name(path.name)
    require_at_most(path.stat().st_size, limit, "bytes")
    return sheet_text(path) if path.suffix.lower() == ".xlsx" else path.read_text(encoding="utf-8-sig")


def sheet_text(path: Path) -> str:
    """The one visible sheet that has a table, with tabs between its cells and the saved results of its formulas."""
    import openpyxl

    _check_archive(path)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # About styles and extensions, which hold no values.
        with (
            closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as results,
            closing(openpyxl.load_workbook(path, read_only=True)) as formulas,
        ):
            widths = {own.title: _width(own) for own in formulas.worksheets if own.sheet_state == "visible"}
            filled = [title for title, width in widths.items() if width]
            tables = [title for title in filled if widths[title] > 1] or filled  # A sheet of notes has one column.
            if not tables:
                raise ValueError("its sheets are empty.")
            if len(tables) > 1:
                raise ValueError(f"it has several sheets, {list_names(tables)}. Hide all but the one to be read.")
            text = _text(results[tables[0]], formulas[tables[0]])
    warn_left_out(path, [f"the sheet {title!r}" for title in filled if title not in tables])
    return text


def _check_archive(path: Path) -> None:
    start = first_bytes(path)
    if not start.startswith(b"PK"):
        raise wrong_format(start, "an .xlsx workbook")
    with suppress(zipfile.BadZipFile, zlib.error, EOFError), zipfile.ZipFile(path) as archive:
        parts = archive.infolist()
        require_at_most(sum(part.file_size for part in parts), MAX_UNPACKED_BYTES, "bytes when unpacked")
        if sum(part.compress_size for part in parts) <= path.stat().st_size and archive.testzip() is None:
            return
    raise ValueError("this workbook is damaged or cut short.")


def _rows(sheet: Any) -> Iterator[tuple[Any, ...]]:
    sheet.reset_dimensions()  # Some programs declare a smaller sheet than they write.
    count = 0
    for row in sheet.iter_rows():
        require_at_most(count := count + max(len(row), 1), MAX_CELLS, "cells or more")
        yield row


def _width(sheet: Any) -> int:
    """The most cells that one of its rows fills, counted up to two."""
    most = 0
    for row in _rows(sheet):
        if (most := max(most, sum(cell.value is not None for cell in row))) > 1:
            return 2
    return most


def _text(results: Any, formulas: Any) -> str:
    text, blanks = io.StringIO(), set()
    writer = csv.writer(text, delimiter="\t", lineterminator="\n")
    for row in _rows(results):
        writer.writerow("" if cell.value is None else str(cell.value).removesuffix(" 00:00:00") for cell in row)
        require_at_most(text.tell(), MAX_UNPACKED_BYTES, "characters or more")
        blanks |= {getattr(cell, "coordinate", None) for cell in row if cell.value is None and cell.data_type == "n"}
    # A formula that a script wrote has no result yet, and would pass for a landmark that was not placed.
    for row in _rows(formulas) if blanks - {None} else ():
        for cell in row:
            if cell.data_type == "f" and cell.coordinate in blanks:
                raise ValueError(f"the formula in {cell.coordinate} has no result. Open the workbook and save it.")
    return text.getvalue()
