"""Coordinates in one run, x y z x y z ...: MorphoJ's export, and files with one number on each line."""

import re

from mcmc_shape.io.tables import Row, is_number

_NUMBERED = re.compile(r"(?:(?:raw|proc)?[ _]?coord[ _]?|v)(\d+)", re.IGNORECASE)  # R titles bare columns V1, V2.


def are_numbered(titles: list[str]) -> bool:
    return sum(bool(_NUMBERED.fullmatch(title)) for title in titles) > 1


def numbered_axes(titles: list[str], dim: int | None) -> list[str]:
    """The header with x1, y1 and so on for its numbered titles, or x, y and z if there are no more than those."""
    numbers = {index: int(match[1]) - 1 for index, title in enumerate(titles) if (match := _NUMBERED.fullmatch(title))}
    if sorted(numbers.values()) != list(range(count := len(numbers))):
        raise ValueError("its numbered columns do not count up from 1. Title them x1, y1 and so on.")
    size = count if count <= 3 else _dimension(count, "numbered columns", dim)
    axes = {index: "xyz"[own % size] + str(own // size + 1) * (count > 3) for index, own in numbers.items()}
    return [axes.get(index, title) for index, title in enumerate(titles)]


def single_column_rows(rows: list[Row], dim: int | None) -> list[Row]:
    """One row for each point."""
    if len(rows) < 2 or not all(is_number(row.cells[0]) and not any(row.cells[1:]) for row in rows):
        raise ValueError("it has no rows of coordinates, such as 'nose,1.5,2,3'.")
    size = _dimension(len(rows), "lines of one number", dim)
    return [Row(rows[i].line, [row.cells[0] for row in rows[i : i + size]]) for i in range(0, len(rows), size)]


def _dimension(count: int, what: str, dim: int | None) -> int:
    if dim is None:
        raise ValueError(f"its {count} {what} do not say how many make a point. Set dim to 2 or 3.")
    if count % dim:
        raise ValueError(f"its {count} {what} do not make whole points in {dim}D.")
    return dim
