"""Writing many specimens to one file: TPS, or a table with a row for each."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from mcmc_shape.arrays import Array
from mcmc_shape.geometry.landmarks import Landmarks
from mcmc_shape.io.files import FilePath, atomic_path, by_suffix
from mcmc_shape.io.tables import format_table
from mcmc_shape.models.building.training import as_list, stacked


def write_specimens(specimens: Iterable[Landmarks | ArrayLike], path: FilePath) -> None:
    """Write a `.tps` file, or a `.csv` table with a row for each specimen, in LPS and with NA for what is missing.

    Landmarks are paired by name if all have names, which only the table keeps. Specimens without an `id` are numbered.
    """
    items = as_list(specimens)
    if not items:
        raise ValueError("There are no specimens to write.")
    points, names = stacked(items)
    ids = [getattr(item, "id", None) or str(number) for number, item in enumerate(items, 1)]
    with atomic_path(path) as temporary:
        temporary.write_bytes(by_suffix(Path(path), WRITERS, "specimens'")(points, names, ids).encode())


def coordinate_titles(names: list[str] | None, count: int, dim: int) -> list[str]:
    """`nasion_x` and so on; or `x1`, if the landmarks have only numbers."""
    names = names or [str(row + 1) for row in range(count)]
    if len(set(names)) < count:
        raise ValueError("some landmarks share a name, so a table could not tell them apart.")
    pattern = "{axis}{name}" if all(name.isdecimal() for name in names) else "{name}_{axis}"
    return [pattern.format(name=name, axis=axis) for name in names for axis in "xyz"[:dim]]


def _format_table(points: Array, names: list[str] | None, ids: list[str]) -> str:
    rows = [[id_, *shape.ravel().tolist()] for id_, shape in zip(ids, points, strict=True)]
    return format_table(["specimen", *coordinate_titles(names, *points.shape[1:])], rows)


def _format_tps(points: Array, _: list[str] | None, ids: list[str]) -> str:
    lines = []
    for id_, shape in zip(ids, points, strict=True):
        lines.append(f"{'LM3' if shape.shape[1] == 3 else 'LM'}={len(shape)}")
        lines += [" ".join("NA" if np.isnan(value) else repr(value) for value in point) for point in shape.tolist()]
        lines.append(f"ID={' '.join(id_.split())}")
    return "\n".join(lines) + "\n"


WRITERS = {".tps": _format_tps, ".csv": _format_table}
