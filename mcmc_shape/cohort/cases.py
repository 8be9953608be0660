"""The table of cases. Its columns are `id` and the fields of `Case`; any others are carried along.

A file of specimens stands for a table with a row for each.
"""

import difflib
import hashlib
import os
import re
import unicodedata
import warnings
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias, get_args, get_type_hints
from urllib.parse import quote

from mcmc_shape.geometry.landmarks import list_names
from mcmc_shape.io.files import FileError, FilePath, reading
from mcmc_shape.io.landmarks import FORMATS, TABLE_SUFFIXES
from mcmc_shape.io.tables import (
    MAX_TABLE_BYTES,
    MISSING_WORDS,
    Row,
    Table,
    column_key,
    is_number,
    parse_number,
    parse_table,
    unguarded,
)
from mcmc_shape.io.workbook import read_text
from mcmc_shape.workflows.case import Case

Cases: TypeAlias = FilePath | Iterable[Mapping[str, Any]]

FIELDS = {name: (get_args(hint) or [hint])[0] for name, hint in get_type_hints(Case).items()}
"""The type of each input that a case can have."""

_ID_TITLES = ("id", "case_id", "subject_id", "specimen_id", "patient_id", "case", "subject", "specimen", "name")
_OTHER_TITLES = {"landmark": "landmarks", "model_landmark": "model_landmarks", "mesh": "surface"}
_DECORATION = re.compile(r"^(?:path_to_|target_)|_(?:file_?name|file_?path|file|path|mm|px)$")
_NOT_CASES = ("", "total", "sum", "mean", "average")
_TRUTH = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
# What some file system forbids in a name, and what would make it hidden, a device or the study's table.
_UNSAFE = re.compile(
    r'[\x00-\x1f\x7f<>:"/\\|?*%]|^\.|[. ]$|(?<=^study)\.(?=csv$)|^(?=(?:con|prn|aux|nul|com\d|lpt\d)(?:\.|$)).',
    re.IGNORECASE,
)
_LONGEST_NAME, _LONGEST_ID = 150, 1000


@dataclass(frozen=True)
class Entry:
    """One row of the table. With a `fault`, it cannot be fitted."""

    id: str
    case: Case
    carried: dict[str, str]
    fault: str = ""

    @property
    def folder(self) -> str:
        """The id, with %XX for what no folder's name can hold. Different ids give different names."""
        name = _UNSAFE.sub(lambda found: f"%{ord(found[0]):02X}", self.id)
        if len(name.encode()) > _LONGEST_NAME:
            return f"{quote(name, safe='%')[: _LONGEST_NAME // 2]}%-{self._hash('').hex()[:16]}"
        return name

    def seed(self, study_seed: int) -> int:
        return int.from_bytes(self._hash(f"{study_seed}:")[:4])

    def _hash(self, prefix: str) -> bytes:
        return hashlib.sha256((prefix + self.id).encode()).digest()


def read_cases(cases: Cases, shared: Case, dim: int | None = None) -> tuple[list[Entry], list[str]]:
    """The entries, in which `shared` fills the empty cells, and notes on what was passed over. `dim` is the model's."""
    if isinstance(cases, str | os.PathLike) and (found := _from_specimens(Path(cases), shared, dim)):
        return found
    entries, notes = _from_table(cases, shared)
    counts: dict[Path, int] = {}
    return [_with_specimen(entry, dim, counts) for entry in entries], notes


def _from_specimens(file: Path, shared: Case, dim: int | None) -> tuple[list[Entry], list[str]] | None:
    """An entry for each specimen in a file of landmarks; None for a table of cases."""
    suffix = file.suffix.lower()
    if suffix not in FORMATS or (suffix in TABLE_SUFFIXES and _names_files(file)):
        return None
    try:
        specimens = shared.read_specimens(file, dim)
    except FileError as error:
        if suffix not in TABLE_SUFFIXES:
            raise
        try:
            _from_table(file, shared)
        except FileError as as_cases:
            raise FileError(f"{as_cases} Nor is it a file of specimens. {error}") from None
        return None
    case = replace(shared, landmarks=file.absolute())
    ids = [unicodedata.normalize("NFC", specimen.id or "")[:_LONGEST_ID] for specimen in specimens]
    if all(ids) and len({id.casefold() for id in ids}) == len(ids):
        return [Entry(id, replace(case, specimen=id), {}) for id in ids], []
    entries = [
        Entry(f"{file.stem}-{number}", replace(case, specimen=f"number:{number}"), {"specimen": id} if any(ids) else {})
        for number, id in enumerate(ids, 1)
    ]
    return entries, ["The specimens' ids do not tell them apart, so the cases are numbered in the file's order."]


def _names_files(file: Path) -> bool:
    """Whether a table's cells name files. Its header may not tell: `specimen,landmark` also heads coordinates."""
    with reading(file):
        table = parse_table(read_text(file, MAX_TABLE_BYTES), _is_header)
    keys = {_key(title): index for index, title in enumerate(table.header)}
    if any(FIELDS.get(key) is Path for key in keys.keys() - {"landmarks"}):
        return True
    cells = table.column(keys["landmarks"]) if "landmarks" in keys else []
    return any(cell.strip('"').lower().endswith(tuple(FORMATS)) for cell in cells)


def _with_specimen(entry: Entry, dim: int | None, counts: dict[Path, int]) -> Entry:
    """If the case's file has several specimens, it is the one in the column `specimen`, or else the one with its id."""
    if (file := entry.case.landmarks) is None:
        return entry
    if file not in counts:
        with warnings.catch_warnings(action="ignore"), suppress(ValueError):  # The case's fit will say the same.
            counts[file] = len(entry.case.read_specimens(file, dim))
    if counts.get(file, 1) == 1:
        return entry
    named = next((cell for title, cell in entry.carried.items() if _key(title) == "specimen"), "")
    return replace(entry, case=replace(entry.case, specimen=named or entry.case.specimen or entry.id))


def _from_table(cases: Cases, shared: Case) -> tuple[list[Entry], list[str]]:
    if not isinstance(cases, str | os.PathLike):
        try:
            return _entries(_as_table(cases), Path.cwd(), shared)
        except ValueError as error:
            raise ValueError(f"Cannot use the list of cases: {error}") from None
    with reading(cases) as file:
        text = read_text(file, MAX_TABLE_BYTES)
        table = parse_table(text, _is_header)
        entries, notes = _entries(table, file.absolute().parent, shared)
    if left_out := re.findall(r"^[ \t]*#(?!N/A)", text[text.find(table.header[-1]) :], re.MULTILINE):
        notes.append(f"Lines that begin with # are left out ({len(left_out)} here). Put such an id in quotes.")
    return entries, notes


def shared_case(settings: Mapping[str, Any]) -> Case:
    """The inputs that hold for every case, with paths that mean the same in any working folder."""
    given = {name: value for name, value in settings.items() if value is not None}
    for name, value in given.items():
        if FIELDS[name] is Path and not isinstance(value, str | os.PathLike):
            raise ValueError(f"{name} must be a file's path, but it is a {type(value).__name__}. Write it to a file.")
        if FIELDS[name] in (Path, float):
            given[name] = Path(value).absolute() if FIELDS[name] is Path else float(value)
    return Case(**given)


def _as_table(records: Iterable[Mapping[str, Any]]) -> Table:
    records = list(records)
    if not all(isinstance(record, Mapping) for record in records):
        raise ValueError('each must be a dictionary. For a pandas table, give table.to_dict("records").')
    titles = list(dict.fromkeys(title for record in records for title in record))
    cells = [["" if record.get(title) is None else str(record[title]) for title in titles] for record in records]
    return Table(list(map(str, titles)), [Row(line, row) for line, row in enumerate(cells, 1)], "", ",")


def _key(title: str) -> str:
    key = column_key(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", title))
    key = key if key in FIELDS else _DECORATION.sub("", key)
    return _OTHER_TITLES.get(key, key)


def _is_header(cells: list[str]) -> bool:
    keys = {_key(cell) for cell in cells}
    return not keys.isdisjoint(_ID_TITLES) and any(FIELDS.get(key) is Path for key in keys)


class _Columns(NamedTuple):
    """Where the ids are, each field of `Case` by name, and the other columns by title."""

    id: int
    fields: dict[str, int]
    others: dict[str, int]

    @classmethod
    def of(cls, table: Table) -> "_Columns":
        if not _is_header(table.header):
            files = ", ".join(name for name, kind in FIELDS.items() if kind is Path)
            raise ValueError(f"it needs a header with the column id and at least one of {files}.")
        keyed = replace(table, header=[_key(title) for title in table.header])
        of_id = keyed.find(*_ID_TITLES) or 0
        # A column `specimen` may be the ids, or a note on files with one specimen each; see `_with_specimen`.
        inputs = [name for name in FIELDS if name != "specimen"]
        fields = {name: index for name in inputs if (index := keyed.find(name)) is not None}
        # Near a switch's name, a title such as `curve` is more likely a trait of the subject.
        unused = [name for name in inputs if name not in fields and FIELDS[name] is not bool]
        others = {title: i for i, title in enumerate(table.header) if title and i not in (of_id, *fields.values())}
        for title in others:
            for meant in difflib.get_close_matches(_key(title), unused, 1, 0.8):
                raise ValueError(f"its column {title!r} would not be used. Call it {meant!r}, or something unlike it.")
        return cls(of_id, fields, others)

    def holding(self, kind: type) -> list[int]:
        return [index for name, index in self.fields.items() if FIELDS[name] is kind]


def _entries(table: Table, folder: Path, shared: Case) -> tuple[list[Entry], list[str]]:
    columns = _Columns.of(table)
    table.require_rows_within_header()
    for index in columns.holding(float):
        readable = [row for row, cell in zip(table.rows, table.column(index), strict=True) if is_number(cell)]
        replace(table, rows=readable).numbers([index])  # Refuses a comma that could separate thousands.
    entries, passed_over, files = [], [], columns.holding(Path)
    lines: dict[str, int] = {}
    for row in (row for row in table.rows if row.cells != table.header):
        cells = [*map(unguarded, row.cells), *[""] * (len(table.header) - len(row.cells))]
        if column_key(cells[columns.id]) in _NOT_CASES and not any(cells[index] for index in files):
            passed_over.append(str(row.line))
            continue
        entries.append(entry := _entry(Row(row.line, cells), columns, folder, shared))
        # Most laptops' file systems ignore letter case.
        if entry.id and (first := lines.setdefault(entry.folder.casefold(), row.line)) != row.line:
            raise ValueError(
                f"lines {first} and {row.line} have the same id, {entry.id[:80]!r}, apart from letter case at most. "
                "Give each case its own."
            )
    if not entries:
        raise ValueError("it has no cases under its header. Lines that begin with # are left out.")
    notes = {
        "Columns copied to the results, and not used in fitting": [t for t in columns.others if _key(t) != "specimen"],
        "Lines with no case": passed_over,
    }
    return entries, [f"{what}: {list_names(list(names))}." for what, names in notes.items() if names]


def _entry(row: Row, columns: _Columns, folder: Path, shared: Case) -> Entry:
    name = unicodedata.normalize("NFC", row.cells[columns.id])
    entry = Entry(name[:_LONGEST_ID], shared, {title: row.cells[index] for title, index in columns.others.items()})
    try:
        if not 0 < len(name) <= _LONGEST_ID:
            raise ValueError(f"line {row.line} needs an id, of at most {_LONGEST_ID} characters.")
        given = {field: _value(row.cells[index], field, row.line, folder) for field, index in columns.fields.items()}
    except ValueError as error:
        return replace(entry, fault=f"In the table of cases, {error}")
    return replace(entry, case=replace(shared, **{key: value for key, value in given.items() if value is not None}))


def _value(cell: str, field: str, line: int, folder: Path) -> Any:
    kind = FIELDS[field]
    if not cell or cell.lower() in MISSING_WORDS:
        return None
    if kind is Path:
        return _path(cell, folder)
    if kind is float:
        return parse_number(cell, line)
    if kind is bool and cell.lower() in _TRUTH:
        return _TRUTH[cell.lower()]
    if kind is str or (kind is int and cell.isdecimal()):
        return kind(cell)
    raise ValueError(f"line {line} has {cell[:40]!r}, which is not a value for {field}.")


def _path(cell: str, folder: Path) -> Path:
    """The file that a cell names, also with Windows' backslashes or the quotes of its "Copy as path"."""
    spellings = [cell, cell.strip('"').replace("\\", "/")]
    paths = [folder / os.path.expanduser(spelling) for spelling in spellings]
    return next(filter(os.path.exists, paths), paths[-1])
