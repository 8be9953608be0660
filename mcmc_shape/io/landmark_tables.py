"""Landmarks in tables: Scalismo's CSV, ShapeWorks particles, and whatever people type or export."""

import re
from collections import defaultdict
from dataclasses import replace
from itertools import combinations_with_replacement, groupby, takewhile

import numpy as np

from mcmc_shape.arrays import Array
from mcmc_shape.geometry.landmarks import Landmarks
from mcmc_shape.io.space import MILLIMETRES, stated_space
from mcmc_shape.io.specimens import RawSpecimen
from mcmc_shape.io.tables import Row, Table, column_key, format_table, has_numbers, is_number, parse_table, unguarded

_NAME_KEYS = (
    *("name", "label", "landmark", "landmark_name", "point_name", "names", "labels", "landmarks"),
    *("point", "lm", "landmark_id", "point_id", "id"),
)
_SPECIMEN_KEYS = ("specimen", "specimen_id", "subject", "subject_id", "case", "case_id", "patient", "patient_id")
# Slicer's exported tables name the columns after the coordinate system.
_AXES = {"xyz": None, "lps": "LPS", "ras": "RAS"}
_FILLER = {"pos", "position", "coord", "coords", "coordinate", "axis", "in", "px", "pixel", "pixels", *MILLIMETRES}
_WIDE_KEYS = (re.compile(r"(?P<axis>[xyz])_?(?P<name>\d+)"), re.compile(r"(?P<name>.+)_(?P<axis>[xyz])"))
_ADD_HEADER = "Add a header row that titles its columns, such as name,x,y,z."


def parse_specimens(text: str, space: str | None = None, dim: int | None = None) -> list[RawSpecimen]:
    """The specimens in a table. `space` and `dim`, where the user gave them, settle what the table leaves open."""
    table = parse_table(text, lambda cells: bool(_find_axes(cells) or _wide_columns(cells)))
    if not table.header:
        table = _with_guessed_header(table, dim)
    elif table.separator == " " and table.find(*_NAME_KEYS) == 0:
        table = replace(table, rows=[_join_name(row, len(row.cells) - len(table.header) + 1) for row in table.rows])
    table.require_rows_within_header()
    if not table.rows:
        raise ValueError("it has a header but no landmarks.")
    found = _find_axes(table.header)
    space = space or (found and found[1]) or _space_in_notes(table)
    return _long_specimens(table, found[0], space) if found else _wide_specimens(table, space)


def format_landmarks(landmarks: Landmarks) -> str:
    header, values = list("xyz"[: landmarks.dim]), landmarks.points
    if landmarks.covariances is not None and not landmarks.placeholder_covariances:
        entries = _covariance_keys(landmarks.dim)
        header += entries
        values = np.column_stack([values, *(landmarks.covariances[:, i, j] for i, j in entries.values())])
    if landmarks.names is None:
        return format_table(header, values.tolist())
    rows = [[name, *row] for name, row in zip(landmarks.names, values.tolist(), strict=True)]
    return format_table(["name", *header], rows)


def _bare_key(title: str) -> str:
    """The key of a title without the words around it: `Position X (mm)` gives `x`."""
    return "_".join(word for word in column_key(title).split("_") if word not in _FILLER)


def _find_axes(header: list[str]) -> tuple[list[int], str | None] | None:
    """The columns of the coordinates, and the coordinate system if their titles give it."""
    if has_numbers(header):
        return None
    keys = [_bare_key(title) for title in header]
    for letters, space in _AXES.items():
        axes = letters[:2] if letters == "xyz" and "z" not in keys else letters
        if all(axis in keys for axis in axes):
            return [keys.index(axis) for axis in axes], space
    return None


def _wide_columns(header: list[str]) -> dict[str, list[int]]:
    """Each landmark's columns, in a table with one specimen per row: x1, y1, x2, ... or nose_x, nose_y, ..."""
    found: dict[str, dict[str, int]] = defaultdict(dict)
    for index, title in enumerate(header):
        key = column_key(title)
        if match := _WIDE_KEYS[0].fullmatch(key):
            found[match["name"]][match["axis"]] = index
        elif match := _WIDE_KEYS[1].fullmatch(key):
            found[title[:-1].rstrip("_. -")][match["axis"]] = index
    kinds = {"".join(sorted(axes)) for axes in found.values()}
    if len(found) < 2 or kinds not in ({"xy"}, {"xyz"}):
        return {}
    names = sorted(found, key=int) if all(name.isdecimal() for name in found) else found
    return {name: [found[name][axis] for axis in sorted(found[name])] for name in names}


def _wide_specimens(table: Table, space: str | None) -> list[RawSpecimen]:
    columns = _wide_columns(table.header)
    used = [index for indices in columns.values() for index in indices]
    for row in table.rows:
        if len(row.cells) <= max(used):
            raise ValueError(f"line {row.line} has {len(row.cells)} values, but the header {len(table.header)}.")
    table, scale = _units(table, used, [""] * len(used))  # These titles hold names, which could pass for units.
    table = _without_total(table, used)
    points = (table.numbers(used) * scale).reshape(len(table.rows), len(columns), -1)
    others = sorted({*range(len(table.header))} - {*used})
    ids = [unguarded(cell) for cell in table.column(others[0])] if others else [None] * len(points)
    return [RawSpecimen(shape, list(columns), space=space, id=id_) for shape, id_ in zip(points, ids, strict=True)]


def _long_specimens(table: Table, axes: list[int], space: str | None) -> list[RawSpecimen]:
    keys = [_bare_key(title) for title in table.header]
    for axis in axes:
        if keys.count(keys[axis]) > 1:
            raise ValueError(f"its header has more than one column {keys[axis]!r}.")
    table, scale = _units(table, axes, [table.header[axis] for axis in axes])
    table = _without_total(table, axes)
    points = table.numbers(axes) * scale
    blank = np.array([[not cell for cell in table.column(axis)] for axis in axes])
    partial = np.flatnonzero(blank.any(axis=0) & ~np.isnan(points).all(axis=1))
    if len(partial):
        raise ValueError(
            f"line {table.rows[partial[0]].line} lacks a coordinate. Fill it in, write NA if it is unknown, "
            "or leave them all empty if the landmark was not placed."
        )
    if (defined := table.find("defined")) is not None:
        points[[cell.lower() in ("0", "false") for cell in table.column(defined)]] = np.nan
    name_column = _name_column(table, axes)
    names = None if name_column is None else [unguarded(cell) for cell in table.column(name_column)]
    covariances = _covariances(table, scale)
    return [
        RawSpecimen(
            points[rows],
            names and [names[row] for row in rows],
            None if covariances is None else covariances[rows],
            space,
            " ".join(key) or None,
        )
        for key, rows in _specimen_rows(table, axes, name_column).items()
    ]


def _units(table: Table, axes: list[int], titles: list[str]) -> tuple[Table, Array]:
    """The table without its row of units, if it has one, and the millimetres per unit of each axis."""
    below = [column_key(table.column(axis)[0]) for axis in axes]
    if any(key in _FILLER for key in below) and not any(re.search(r"\d", key) for key in below):
        table, titles = replace(table, rows=table.rows[1:]), below
    elif table.find(*_NAME_KEYS, *_SPECIMEN_KEYS) is not None and not any(map(column_key, table.rows[0].cells)):
        table = replace(table, rows=table.rows[1:])  # Only dashes.
    words = [column_key(title).split("_") for title in titles]
    if any(parts[-1] == "in" for parts in words):
        return table, np.full(len(axes), 25.4)
    return table, np.array([next((MILLIMETRES[word] for word in parts if word in MILLIMETRES), 1.0) for parts in words])


def _without_total(table: Table, axes: list[int]) -> Table:
    """The table without a last row in which a spreadsheet sums up or averages the others."""
    if len(table.rows) > 2 and {*map(column_key, table.rows[-1].cells)} & {"total", "sum", "mean", "average"}:
        points = table.numbers(axes)
        if any(np.allclose(points[-1], f(np.nan_to_num(points[:-1]), axis=0), atol=0.5) for f in (np.sum, np.mean)):
            return replace(table, rows=table.rows[:-1])
    return table


def _name_column(table: Table, axes: list[int]) -> int | None:
    if (titled := table.find(*_NAME_KEYS)) is not None:
        return titled
    for index, title in enumerate(table.header):
        if index not in axes and column_key(title) not in _SPECIMEN_KEYS:
            cells = table.column(index)
            if all(cells) and len(set(cells)) == len(cells) and not all(map(is_number, cells)):
                return index
    return None


def _specimen_rows(table: Table, axes: list[int], name_column: int | None) -> dict[tuple[str, ...], list[int]]:
    """The rows of each specimen: by the specimen column or, if names still repeat, by all columns before the names."""

    def grouped(columns: list[int]) -> dict[tuple[str, ...], list[int]]:
        groups = defaultdict(list)
        for row, (_, *key) in enumerate(zip(table.rows, *map(table.column, columns), strict=True)):
            groups[tuple(map(unguarded, key))].append(row)
        return groups

    titled = table.find(*_SPECIMEN_KEYS)
    groups = grouped([] if titled is None else [titled])
    if name_column is not None:
        names = table.column(name_column)
        if any(len({names[row] for row in rows}) < len(rows) for rows in groups.values()):
            finer = grouped(sorted({*range(name_column), *([] if titled is None else [titled])} - {*axes}))
            return finer if 2 * len(finer) <= len(names) else groups
    return groups


def _covariance_keys(dim: int) -> dict[str, tuple[int, int]]:
    return {f"cov_{'xyz'[i]}{'xyz'[j]}": (i, j) for i, j in combinations_with_replacement(range(dim), 2)}


def _covariances(table: Table, scale: Array) -> Array | None:
    dim = len(scale)
    table = replace(table, header=[_bare_key(title) for title in table.header])
    entries = _covariance_keys(dim)
    full = [index for key in entries if (index := table.find(key)) is not None]
    stds = [
        index for axis in "xyz"[:dim] if (index := table.find(f"std_{axis}", f"sd_{axis}", "std", "sd")) is not None
    ]
    if len(full) not in (0, len(entries)) or len(stds) not in (0, dim):
        raise ValueError(f"its columns of uncertainty are incomplete. Give std, std_x and so on, or {[*entries]}.")
    covariances = np.zeros((len(table.rows), dim, dim))
    if full:
        i, j = np.array(list(entries.values())).T
        covariances[:, i, j] = covariances[:, j, i] = table.numbers(full)
    elif stds:
        values = table.numbers(stds)
        if (values < 0).any():
            raise ValueError(f"line {table.rows[(values < 0).any(axis=1).argmax()].line} has a negative std.")
        covariances = values[:, None, :] ** 2 * np.eye(dim)
    else:
        return None
    covariances[np.isnan(covariances).any(axis=(1, 2))] = np.nan
    return None if np.isnan(covariances).all() else covariances * np.outer(scale, scale)


def _space_in_notes(table: Table) -> str | None:
    space = stated_space(table.notes)
    if space is None and re.search(r"\bRAS\b", table.notes):
        raise ValueError(
            "its title or comments mention RAS, so the coordinate system is unclear. "
            "Give the space as RAS or LPS, or add the line '# SPACE=RAS' or '# SPACE=LPS'."
        )
    return space


def _join_name(row: Row, words: int) -> Row:
    """The row with its first cells joined again, where the spaces in a name were taken for separators."""
    if words < 2 or is_number(row.cells[0]):
        return row
    return row._replace(cells=[" ".join(row.cells[:words]), *row.cells[words:]])


def _with_guessed_header(table: Table, dim: int | None) -> Table:
    """Give titles to the columns of a table that has none, if they can mean only one thing."""
    above = list(takewhile(lambda row: not has_numbers(row.cells), table.rows))
    rows = table.rows[len(above) :]
    if not rows:
        raise ValueError("it has no rows of coordinates, such as 'nose,1.5,2,3'.")
    if above and sum(map(bool, above[-1].cells)) == sum(map(bool, rows[0].cells)):
        raise ValueError(
            f"line {above[-1].line}, {above[-1].cells[:6]}, is neither a landmark nor a header with columns x and y."
        )
    if table.separator == " ":
        rows = [_join_name(row, len(list(takewhile(lambda cell: not is_number(cell), row.cells)))) for row in rows]
    table = replace(table, rows=rows, notes="\n".join([table.notes, *(" ".join(row.cells) for row in above)]))
    filled = [[cell for cell in table.column(index) if cell] for index in range(max(len(row.cells) for row in rows))]
    numeric = [2 * sum(map(is_number, cells)) >= len(cells) > 0 for cells in filled]
    axes = max(
        (list(run) for kind, run in groupby(range(len(filled)), numeric.__getitem__) if kind), key=len, default=[]
    )
    names = next((index for index, cells in enumerate(filled) if cells and not numeric[index]), None)
    if len(axes) == 2 and any(re.match(r"[-+.]*\d", cell) for cell in table.column(axes[1] + 1)):
        axes.append(axes[1] + 1)  # A z with a fault in it must not make the rest pass for 2D.
    if len(axes) > 2 and not any(filled[: axes[0]]):
        first = filled[axes[0]]
        are_labels = all(cell.isdecimal() for cell in first) and len(set(first)) == len(rows)
        if are_labels and len(axes) == 3 and dim is None and len(rows) > 2 and _counts_up(first):
            raise ValueError(f"its first column could be x, or could number landmarks in 2D. {_ADD_HEADER}")
        if are_labels and (len(axes) == 4 or (dim == 2 and any(cell.strip("0.,-") for cell in filled[axes[2]]))):
            names, axes = axes[0], axes[1:]
    if len(axes) not in (2, 3):
        raise ValueError(f"it has {len(axes)} columns of numbers, and coordinates need 2 or 3. {_ADD_HEADER}")
    if names is not None and names > axes[0]:
        raise ValueError(f"its names follow its numbers, so these could be x, y, z or z, y, x. {_ADD_HEADER}")
    titles = {names: "name"} | dict(zip(axes, "xyz", strict=False))
    return replace(table, header=[titles.get(index, "") for index in range(len(filled))])


def _counts_up(cells: list[str]) -> bool:
    return any(cells == [str(start + step) for step in range(len(cells))] for start in (0, 1))
