"""Tables as people type them and spreadsheets save them."""

import csv
import io
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice, pairwise
from typing import NamedTuple

import numpy as np

from mcmc_shape.arrays import Array
from mcmc_shape.io.files import FilePath, atomic_path, reading, require_at_most
from mcmc_shape.io.workbook import read_text

MAX_TABLE_BYTES = 32_000_000
MAX_LINES = 1_000_000
MAX_TABLE_CELLS = 5_000_000
MISSING_WORDS = frozenset({"na", "nan", "n/a", "#n/a", "null", "none", "?", "-"})

_SEPARATORS = "\t;, "  # In order of preference: a comma may be a decimal mark, and a space part of a name.
_ROWS_TO_INSPECT = 200
_NUMBER = re.compile(r"[-+−]?(?:\d+(?:[.,]\d*)?|[.,]\d+)(?:[eE][-+]?\d+)?")
_THOUSANDS = re.compile(r"[-+−]?[1-9]\d{0,2},\d{3}")
_COMMENT = re.compile(r"\s*#(?!N/A|[A-Z/0]+!|NAME\?)")  # But not a spreadsheet's errors.
_FORMULA = re.compile(r"'*(?:[\t\r]|\s*[-+=@])")  # What a spreadsheet would run, with any apostrophes that guard it.


class Row(NamedTuple):
    line: int
    cells: list[str]
    is_comment: bool = False


@dataclass(frozen=True)
class Table:
    """Rows of text under a `header`, which is empty if there is none. `notes` is the text above and in comments."""

    header: list[str]
    rows: list[Row]
    notes: str
    separator: str

    def find(self, *keys: str) -> int | None:
        """The column with the first of these keys (see `column_key`) that the header has."""
        present = [column_key(title) for title in self.header]
        key = next((key for key in keys if key in present), None)
        if key and present.count(key) > 1:
            raise ValueError(f"its header has more than one column {key!r}.")
        return present.index(key) if key else None

    def column(self, index: int) -> list[str]:
        return [row.cells[index] if index < len(row.cells) else "" for row in self.rows]

    def numbers(self, columns: Sequence[int]) -> Array:
        """These columns as floats, (rows, columns), with NaN where a cell is empty or marked as missing."""
        cells = [self.column(index) for index in columns]
        self._require_one_decimal_mark([*chain(*cells)])
        return np.array([[*map(parse_number, part, (row.line for row in self.rows))] for part in cells], float).T

    def require_rows_within_header(self) -> None:
        if row := next((row for row in self.rows if any(row.cells[len(self.header) :])), None):
            fault = f"line {row.line} has {len(row.cells)} values, but the header only {len(self.header)}"
            raise ValueError(f"{fault}. Title every column, and quote any value that contains the separator.")

    def _require_one_decimal_mark(self, cells: list[str]) -> None:
        commas = [cell for cell in cells if "," in cell and _NUMBER.fullmatch(cell)]
        point = next((cell for cell in cells if "." in cell), None)
        could_group = commas and self.separator != ";" and all(map(_THOUSANDS.fullmatch, commas))
        if (commas and point) or (could_group and any(cell.lstrip("-").isdigit() for cell in cells)):
            fault = f"the comma in {commas[0]!r}{f', beside {point!r},' if point else ''} could be a decimal mark"
            raise ValueError(f"{fault} or separate thousands. Use one decimal mark, and no thousands separators.")


def read_table(path: FilePath, required: Sequence[str]) -> Table:
    """Read a table whose header has the `required` column keys, in any order and letter case."""
    with reading(path) as file:
        table = parse_table(read_text(file, MAX_TABLE_BYTES), lambda cells: {*required} <= {*map(column_key, cells)})
        if not table.header:
            raise ValueError(f"no row is a header with the columns {', '.join(required)}.")
        table.require_rows_within_header()
        return table


def parse_table(text: str, is_header: Callable[[list[str]], bool]) -> Table:
    """Find the separator, and the first row that `is_header`. Empty rows and lines that begin with # are left out."""
    require_at_most(text.count("\n"), MAX_LINES, "lines")
    separator = _find_separator(text, is_header)
    if separator != " ":  # Before the cells take up memory.
        require_at_most(text.count(separator), MAX_TABLE_CELLS, "cells")
    rows = list(split_rows(text, separator))
    require_at_most(len(rows) * max((len(row.cells) for row in rows), default=0), MAX_TABLE_CELLS, "cells")
    start, header = _find_header(rows[:_ROWS_TO_INSPECT], is_header)
    notes = [" ".join(row.cells) for index, row in enumerate(rows) if row.is_comment or index < start - 1]
    return Table(header, [row for row in rows[start:] if not row.is_comment], "\n".join(notes), separator)


def split_rows(text: str, separator: str) -> Iterator[Row]:
    """The rows, with their cells stripped, but for empty ones and Markdown's fences. A space means any white space."""
    lines = enumerate(io.StringIO(text), 1)
    for number, line in lines:
        line = " ".join(line.split()) if separator == " " else line
        is_comment, cells = bool(_COMMENT.match(line)), line.split(separator)
        if '"' in line and not is_comment:  # A quoted cell may run on over further lines.
            source = chain([line], (more for _, more in islice(lines, _ROWS_TO_INSPECT)), ["\0"])
            cells = next(csv.reader(source, delimiter=separator, skipinitialspace=True))
            if cells[-1].endswith("\0"):
                raise ValueError(f"line {number} opens a quotation that does not end.")
        if any(cells := [cell.strip() for cell in cells]) and not line.startswith("```"):
            yield Row(number, cells, is_comment)


def column_key(title: str) -> str:
    """A column's title without letter case and punctuation: `Model Landmarks` gives `model_landmarks`."""
    return "_".join(re.findall(r"[^\W_]+", unicodedata.normalize("NFKC", title).casefold()))


def is_number(cell: str) -> bool:
    """Whether the cell is a number, or says that one is missing."""
    return bool(_NUMBER.fullmatch(cell)) or cell.lower() in MISSING_WORDS


def parse_number(cell: str, line: int) -> float:
    """The value of a cell with either decimal mark; NaN if it is empty or marked as missing."""
    if _NUMBER.fullmatch(cell):
        return float(cell.replace(",", ".").replace("−", "-"))
    if not cell or cell.lower() in MISSING_WORDS:
        return np.nan
    raise ValueError(f"line {line} has {cell[:40]!r} where a number is needed.")


def has_numbers(cells: list[str]) -> bool:
    """Whether two numbers stand side by side, as in any row of coordinates."""
    return any(first and second for first, second in pairwise(map(is_number, cells)))


def write_table(header: Sequence[str], rows: Iterable[Sequence[object]], path: FilePath) -> None:
    """Write a CSV file, atomically, that is safe to open in a spreadsheet."""
    with atomic_path(path) as temporary:
        temporary.write_bytes(format_table(header, rows).encode())


def format_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """CSV in which text is quoted and never a formula. None is left empty, and NaN is written as NA."""
    text = "".join(",".join(map(_format_cell, row)) + "\n" for row in [header, *rows])
    return text if text.isascii() else "\ufeff" + text  # Excel takes a file for UTF-8 only with this mark.


def unguarded(cell: str) -> str:
    """The text of a cell, without the apostrophe that keeps a spreadsheet from running it."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def _format_cell(value: object) -> str:
    if value is None or isinstance(value, int | float | np.number | np.bool_):
        return "" if value is None else "NA" if np.isnan(value) else str(value)
    text = "'" + str(value) if _FORMULA.match(str(value)) else str(value)
    return '"' + text.replace('"', '""') + '"'


def _find_separator(text: str, is_header: Callable[[list[str]], bool]) -> str:
    def evidence(separator: str) -> tuple[bool, int]:
        try:
            rows = list(islice(split_rows(text[:1_000_000], separator), _ROWS_TO_INSPECT))
        except (ValueError, csv.Error):
            return False, 0
        start, header = _find_header(rows, is_header)
        if header and not rows[start - 1].is_comment and separator != " ":
            return True, 0
        return False, 2 * sum(has_numbers(row.cells) for row in rows if not row.is_comment) + bool(header)

    return max(_SEPARATORS, key=evidence)


def _find_header(rows: list[Row], is_header: Callable[[list[str]], bool]) -> tuple[int, list[str]]:
    """The index of the row after the header, and the header; 0 and nothing if there is none."""
    options = [(index + 1, row.cells) for index, row in enumerate(rows) if not row.is_comment]
    first = options[0][0] - 1 if options else 0
    for row in reversed(rows[:first]):  # NumPy writes the header as a comment, and people title row numbers "#".
        cells = [row.cells[0].lstrip("# "), *row.cells[1:]]
        options += [(first, own) for own in (cells, cells[not cells[0] :]) if len(own) == len(rows[first].cells)]
    return next(((start, cells) for start, cells in options if is_header(cells)), (0, []))
