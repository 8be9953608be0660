"""Landmarks in tables: Scalismo's CSV, ShapeWorks particles, and whatever people type or export."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from itertools import accumulate, chain, takewhile

import numpy as np

from mcmc_shape.arrays import Array
from mcmc_shape.geometry.landmarks import Landmarks, list_names
from mcmc_shape.io.space import MILLIMETRES, millimetres, stated_space
from mcmc_shape.io.specimens import RawSpecimen
from mcmc_shape.io.table_columns import NAME_KEYS, WIDE_UNIT, bare_key, coordinate_columns, titled_table
from mcmc_shape.io.tables import Table, column_key, format_table, has_numbers, is_number, unguarded

_SPECIMEN = ("specimen", "specimen_id", "subject", "subject_id", "case", "case_id", "patient", "patient_id")
_COVARIANCE = {d: {f"cov_{'xyz'[i]}{'xyz'[j]}": (i, j) for i in range(d) for j in range(i, d)} for d in (2, 3)}
_HARMLESS = re.compile(r"(?i)id|index|no\.?|(note|comment|remark)s?|desc(ription)?|selected|locked|unnamed: 0")
_SUMMARY = re.compile(r"(?i)((grand )?totals?|sum|mean|average|avg|median|std?\W*dev.*|standard (dev|err).*|count):?")
_IN_SUMMARY = re.compile(_SUMMARY.pattern + "|sd|sem?|std|var(iance)?|(min|max)(imum)?|n")  # These may be landmarks.
_NOTED_UNIT = re.compile(r"(?im)^[# ]*units?[ :=]+(\w+) *$")
_UNIT = re.compile(r"(?i)\b([cuµμ]m|inch(es)?|microns?|(centi|micro)?met(er|re)s?)\b")


def parse_specimens(text: str, space: str | None = None, dim: int | None = None) -> list[RawSpecimen]:
    """The specimens in a table. `space` and `dim`, where the user gave them, settle what the table leaves open."""
    table = titled_table(text, dim)
    table.require_rows_within_header()
    columns = coordinate_columns(table.header)
    axes, is_wide = [*chain(*columns.values())], len(columns) > 1
    table = _without_summary(_without_unit_row(table, axes), axes)
    spaces, units = _stating(table, "space|coordinate_?system", {"RAS", "LPS"}), _stating(table, "units?", set())
    by_titles = [own.upper() for own in columns if own in ("ras", "lps") and not is_wide]
    space = space or _space(table.notes, [*by_titles, stated_space(table.notes), *chain(*spaces.values())])
    titles = ["".join(WIDE_UNIT.findall(table.header[i])) if is_wide else table.header[i] for i in axes]
    scale = _scale(titles, [*chain(*units.values()), *_NOTED_UNIT.findall(table.notes)])
    points = table.numbers(axes) * scale
    found, used = _wide_specimens(table, columns, points) if is_wide else _long_specimens(table, axes, points, scale)
    left_out = _left_out(table, {*axes, *used, *spaces, *units})
    return [replace(own, space=space, left_out=left_out) for own in found]


def format_landmarks(landmarks: Landmarks) -> str:
    header, values = list("xyz"[: landmarks.dim]), landmarks.points
    if landmarks.covariances is not None and not landmarks.placeholder_covariances:
        entries = _COVARIANCE[landmarks.dim]
        header += entries
        values = np.column_stack([values, *(landmarks.covariances[:, i, j] for i, j in entries.values())])
    if landmarks.names is None:
        return format_table(header, values.tolist())
    rows = [[name, *row] for name, row in zip(landmarks.names, values.tolist(), strict=True)]
    return format_table(["name", *header], rows)


def _wide_specimens(table: Table, columns: dict[str, list[int]], points: Array) -> tuple[list[RawSpecimen], list[int]]:
    axes = sorted(chain(*columns.values()))
    if short := next((row for row in table.rows if len(row.cells) <= axes[-1]), None):
        raise ValueError(f"line {short.line} has {len(short.cells)} values, but the header {len(table.header)}.")
    titled = table.find(*_SPECIMEN, "id", "name")
    used = sorted({*range(len(table.header))} - {*axes})[:1] if titled is None else [titled]
    ids = [unguarded(cell) for cell in table.column(used[0])] if used else [None] * len(points)
    shapes = points.reshape(len(points), len(columns), -1)
    return [RawSpecimen(shape, list(columns), id=id_) for shape, id_ in zip(shapes, ids, strict=True)], used


def _long_specimens(table: Table, axes: list[int], points: Array, scale: Array) -> tuple[list[RawSpecimen], list[int]]:
    bare = replace(table, header=[bare_key(title) for title in table.header])
    blank = np.array([[not cell for cell in bare.column(bare.find(bare.header[axis]) or 0)] for axis in axes])
    if len(partial := np.flatnonzero(blank.any(axis=0) & ~np.isnan(points).all(axis=1))):
        advice = "Fill it in, write NA if it is unknown, or leave them all empty if the landmark was not placed."
        raise ValueError(f"line {table.rows[partial[0]].line} lacks a coordinate. {advice}")
    if (defined := table.find("defined")) is not None:
        points[[cell.lower() in ("0", "false") for cell in table.column(defined)]] = np.nan
    name_column = _name_column(table, axes)
    names = [""] * len(points) if name_column is None else [unguarded(cell) for cell in table.column(name_column)]
    covariances, uncertain = _covariances(bare, table.header, scale)
    groups, keys = _specimen_rows(table, axes, name_column)
    used = (defined, defined and table.find("visible"), name_column, *uncertain, *keys)  # Slicer's is for display.
    return [
        RawSpecimen(points[own], [names[i] for i in own], covariances[own] if uncertain else None, id=key or None)
        for key, own in zip(map(" ".join, groups), groups.values(), strict=True)
    ], [index for index in used if index is not None]


def _without_unit_row(table: Table, axes: list[int]) -> Table:
    """The table with a first row of units, or of dashes in their place, moved into its titles."""
    below = [column_key(cell) for row in table.rows[:1] for cell in row.cells] + [""] * len(table.header)
    if table.rows and not any(below) and table.find(*NAME_KEYS, *_SPECIMEN) is None:
        raise ValueError(f"line {table.rows[0].line} could be units or a missing point. Delete it, or write NA.")
    if all(below[i] in MILLIMETRES for i in axes) or not any(below):
        titles = [own + f" ({below[i]})" * (below[i] in MILLIMETRES) for i, own in enumerate(table.header)]
        table = replace(table, header=titles, rows=table.rows[1:])
    if not table.rows:
        raise ValueError("it has a header but no landmarks.")
    return table


def _without_summary(table: Table, axes: list[int]) -> Table:
    """The table without its last rows, if a spreadsheet sums up or averages the others in them."""
    naming = [i for i, own in enumerate(table.header) if i < min(axes) or column_key(own) in ("", *NAME_KEYS)]
    columns = [table.column(index) for index in naming]
    labels = [next((cell for cell in cells if cell[:1].isalpha()), "") for cells in zip(*columns, strict=True)]
    if 0 < (tail := len([*takewhile(_IN_SUMMARY.fullmatch, labels[::-1])])) < len(labels):
        points, last = np.split(np.ma.masked_invalid(table.numbers(axes)), [-tail])
        errors = abs(last[:, None] - np.ma.array([points.sum(0), points.mean(0), np.ma.median(points, 0)]))
        if (errors <= min(0.5, 0.05 * np.ma.ptp(points))).all(axis=2).any():
            table, labels = replace(table, rows=table.rows[:-tail]), labels[:-tail]
    if any(named := [bool(_SUMMARY.fullmatch(label)) for label in labels]) and not all(named):
        raise ValueError(f"line {table.rows[named.index(True)].line} is named like a summary. Delete or rename it.")
    return table


def _stating(table: Table, title: str, values: set[str]) -> dict[int, set[str]]:
    """The columns that have such a title, or only such values, with what they hold."""
    titled = {i: bool(re.fullmatch(title, column_key(own))) for i, own in enumerate(table.header)}
    likely = [i for i, cell in enumerate(table.rows[0].cells) if cell.upper() in values]
    held = {i: {*map(str.upper, table.column(i))} - {""} for i in titled if titled[i] or i in likely}
    return {i: own for i, own in held.items() if titled[i] or own <= values}


def _space(notes: str, statements: list[str | None]) -> str | None:
    if len(stated := {*filter(None, statements)}) > 1 or (not stated and re.search(r"\bRAS\b", notes)):
        cause = f"it gives several coordinate systems, {sorted(stated)}" if stated else "its notes mention RAS"
        raise ValueError(f"{cause}. Set space to RAS or LPS, or state one in a line such as '# SPACE=RAS'.")
    return min(stated, default=None)


def _scale(titles: list[str], stated: list[str], default: Array | float = 1.0) -> Array:
    """The millimetres per unit of the columns with these titles. One unit holds for all, unless each has its own."""
    own = [[word for word in column_key(title).split("_") if word in MILLIMETRES][-1:] for title in titles]
    factors = [millimetres(unit) for unit in chain(stated, *own)]
    if len({*factors}) > 1 and (stated or not all(own)):
        raise ValueError(f"it gives several units, {sorted({*chain(stated, *own)})}. Convert all to one of them.")
    return np.array(factors) if all(own) and not stated else np.full(len(titles), factors[0] if factors else default)


def _name_column(table: Table, axes: list[int]) -> int | None:
    free = (i for i, title in enumerate(table.header) if i not in axes and column_key(title) not in _SPECIMEN)
    words = (i for i in free if len({*table.column(i)} - {""}) == len(table.rows))
    titled = table.find(*NAME_KEYS)
    return next((i for i in words if not all(map(is_number, table.column(i)))), None) if titled is None else titled


def _specimen_rows(table: Table, axes: list[int], named: int | None) -> tuple[dict[tuple, list[int]], list[int]]:
    """Each specimen's rows, and the columns that say so: the specimen's and, if names repeat, all before the names."""

    def grouped(columns: list[int]) -> tuple[dict[tuple, list[int]], list[int]]:
        groups = defaultdict(list)  # Cells that were merged are saved with their value in the first row only.
        filled: list[Iterable[str]] = [accumulate(table.column(i), lambda above, cell: cell or above) for i in columns]
        for row, *key in zip(range(len(table.rows)), *filled, strict=True):
            groups[tuple(map(unguarded, key))].append(row)
        return groups, columns

    coarse = grouped([index for index in [table.find(*_SPECIMEN)] if index is not None])
    finer, names = grouped(sorted({*range(named or 0), *coarse[1]} - {*axes})), table.column(named or 0)
    names_repeat = any(len({names[row] for row in rows}) < len(rows) for rows in coarse[0].values())
    return finer if names_repeat and 2 * len(finer[0]) <= len(names) else coarse


def _covariances(table: Table, titles: list[str], scale: Array) -> tuple[Array, list[int]]:
    """The covariances, and their columns if any is given. The table's header has bare keys for these `titles`."""
    dim, entries = len(scale), _COVARIANCE[len(scale)]
    full = [index for key in entries if (index := table.find(key)) is not None]
    stds = [i for axis in "xyz"[:dim] if (i := table.find(f"std_{axis}", f"sd_{axis}", "std", "sd")) is not None]
    if len(full) not in (0, len(entries)) or len(stds) not in (0, dim):
        raise ValueError(f"its columns of uncertainty are incomplete. Give std, std_x and so on, or {[*entries]}.")
    covariances, values = np.zeros((len(table.rows), dim, dim)), table.numbers(full or stds)
    if full:
        i, j = np.array(list(entries.values())).T
        covariances[:, i, j] = covariances[:, j, i] = values * scale[i] * scale[j]
    elif (values < 0).any():
        raise ValueError(f"line {table.rows[(values < 0).any(axis=1).argmax()].line} has a negative std.")
    elif stds:
        covariances = (values * _scale([titles[index] for index in stds], [], scale))[:, None, :] ** 2 * np.eye(dim)
    covariances[np.isnan(covariances).any(axis=(1, 2))] = np.nan
    return covariances, [] if np.isnan(covariances).all() else full or stds


def _left_out(table: Table, used: set[int]) -> tuple[str, ...]:
    """The columns that were not used, and the titles and comments that could be a landmark or a unit."""
    titles = {i: own for i, own in enumerate(table.header) if i not in used and any(table.column(i))}
    columns = [own or f"number {i + 1}" for i, own in titles.items() if not _HARMLESS.fullmatch(own) and (own or i)]
    lines = [
        own for own in _NOTED_UNIT.sub("", table.notes).split("\n") if has_numbers(own.split()) or _UNIT.search(own)
    ]
    return tuple(f"the {what} {list_names(own, 6)}" for what, own in (("columns", columns), ("lines", lines)) if own)
