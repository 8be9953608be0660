"""Which columns of a table hold the coordinates: by their titles or, without those, by what they can only mean."""

import re
from collections import defaultdict
from dataclasses import replace
from itertools import groupby, takewhile

from mcmc_shape.io.coordinate_runs import are_numbered, numbered_axes, single_column_rows
from mcmc_shape.io.space import MILLIMETRES
from mcmc_shape.io.tables import Row, Table, column_key, has_numbers, is_number, parse_table

NAME_KEYS = ["name", "label", "landmark", "landmark_name", "point_name", "names", "labels", "landmarks", "point", "lm"]
NAME_KEYS += ["landmark_id", "point_id", "id"]
_FILLER = {"pos", "position", "coord", "coords", "coordinate", "axis", *MILLIMETRES}
_WIDE_TITLES = (r"(?i)(?P<name>.+?)[_. -]*(?P<axis>[xyz])", r"(?i)(?P<axis>[xyz])[_. -]*(?P<name>.+)")
# A landmark's name could end in m or in, so those are units only within brackets.
WIDE_UNIT = re.compile(rf"(?i)(?<=..)(?: ?[(\[](?:{'|'.join(MILLIMETRES)})[)\]]|[_ ](?:[mcu]m|px))$")
_ADD_HEADER = "Add a header row that titles its columns, such as name,x,y,z."


def titled_table(text: str, dim: int | None) -> Table:
    """The table, with a header in which `coordinate_columns` finds some."""
    if not re.search(r"(?m)^\d", text):  # Among plain numbers, #7 is a row that was commented out.
        text = re.sub(r"(?m)^(#\d+)(?=[,;\t ].{0,200}\d[,;\t ]+[-\d])", r'"\1"', text)
    table = parse_table(text, lambda cells: bool(coordinate_columns(cells)) or are_numbered(cells))
    if not table.header:
        return _with_guessed_header(table, dim)
    table = table if coordinate_columns(table.header) else replace(table, header=numbered_axes(table.header, dim))
    if _has_row_names(table, text):
        return replace(table, header=["", *table.header])
    if table.separator == " " and table.find(*NAME_KEYS) == 0:
        return replace(table, rows=[_join_name(row, len(row.cells) - len(table.header) + 1) for row in table.rows])
    return table


def bare_key(title: str) -> str:
    """The key of a title without the words around it: `Position X (mm)` gives `x`."""
    return "_".join(word for word in column_key(title).split("_") if word not in _FILLER)


def coordinate_columns(header: list[str]) -> dict[str, list[int]]:
    """The columns of each landmark, where a row is a specimen. Where it is a landmark, one entry such as `xyz`."""
    if has_numbers(header):
        return {}
    keys = [bare_key(title) for title in header]
    for axes in ("xyz", "xy", "lps", "ras"):  # Slicer's exported tables name the columns after the coordinate system.
        if all(axis in keys for axis in axes):
            return {axes: [keys.index(axis) for axis in axes]}
    return max((_wide_columns(header, pattern) for pattern in _WIDE_TITLES), key=len)


def _wide_columns(header: list[str], pattern: str) -> dict[str, list[int]]:
    found: dict[str, dict[str, int]] = defaultdict(dict)
    for index, title in enumerate(header):
        if match := re.fullmatch(pattern, WIDE_UNIT.sub("", title[:200])):
            found[match["name"]][match["axis"].lower()] = index
    names = [name for name, axes in found.items() if len(axes) > 1 or name.isdecimal()]  # Not Sex or Year.
    if len(names) < 2 or {"".join(sorted(found[name])) for name in names} not in ({"xy"}, {"xyz"}):
        return {}
    names = sorted(names, key=int) if all(name.isdecimal() for name in names) else names
    return {name: [found[name][axis] for axis in sorted(found[name])] for name in names}


def _has_row_names(table: Table, text: str) -> bool:
    """Whether each row begins with a name that has no title, as R writes it."""
    first, is_axis = table.column(0), any(0 in own for own in coordinate_columns(table.header).values())
    are_names = is_axis and (_counts_up(first) or not any(map(is_number, first)))
    return (are_names or '\n"1"' in text) and all(len(row.cells) == len(table.header) + 1 for row in table.rows)


def _join_name(row: Row, words: int) -> Row:
    """The row with its first cells joined again, where the spaces in a name were taken for separators."""
    is_split = words > 1 and not is_number(row.cells[0])
    return row._replace(cells=[" ".join(row.cells[:words]), *row.cells[words:]]) if is_split else row


def _with_guessed_header(table: Table, dim: int | None) -> Table:
    above = list(takewhile(lambda row: not has_numbers(row.cells), table.rows))
    rows = table.rows[len(above) :] or single_column_rows(table.rows, dim)
    if rows[0].cells in (["0", "1"], ["0", "1", "2"], ["", "0", "1"], ["", "0", "1", "2"]):
        raise ValueError(f"line {rows[0].line} could be pandas' titles or a point. Put x,y,z in its place or above it.")
    if above and sum(map(bool, above[-1].cells)) == sum(map(bool, rows[0].cells)):
        raise ValueError(
            f"line {above[-1].line} is neither a landmark nor a header with columns x and y. {_ADD_HEADER}"
        )
    if table.separator == " ":
        rows = [_join_name(row, len(list(takewhile(lambda cell: not is_number(cell), row.cells)))) for row in rows]
    table = replace(table, rows=rows, notes="\n".join([table.notes, *(" ".join(row.cells) for row in above)]))
    filled = [[cell for cell in table.column(index) if cell] for index in range(max(len(row.cells) for row in rows))]
    numeric = [2 * sum(map(is_number, cells)) >= len(cells) > 0 for cells in filled]
    runs = [list(run) for kind, run in groupby(range(len(filled)), numeric.__getitem__) if kind]
    axes = max(runs, key=len, default=[])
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
