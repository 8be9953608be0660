"""A folder of DICOM slices as one volume.

The slices are stacked by their own positions. SimpleITK's series reader would close the gap that a lost slice
leaves and straighten a tilted gantry's stack, both of which bend the anatomy.
"""

import itertools
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from mcmc_shape.arrays import Array
from mcmc_shape.geometry.image import Image
from mcmc_shape.io import itk
from mcmc_shape.io.files import first_bytes, require_at_most

MAX_FILES = 20_000
_UID, _NUMBER, _DESCRIPTION, _POSITION = "0020|000e", "0020|0011", "0008|103e", "0020|0032"
# As a share of the distance between slices: how far one may be from its place in an even stack.
_UNEVEN = 0.1


def read_series(folder: Path, series: str | int | None) -> Image:
    slices = _chosen(_stacks(folder), series)
    if len(slices) == 1:
        return itk.read(Path(slices[0].GetFileName()))
    if not all(_tag(own, _POSITION) for own in slices):
        raise ValueError("its pictures do not say where they lie, so they make no volume. Give one file.")
    first = slices[0]
    axes = np.reshape(first.GetDirection(), (3, 3))
    slices.sort(key=lambda own: axes[:, 2] @ own.GetOrigin())
    origins = np.array([own.GetOrigin() for own in slices])
    step = (origins[-1] - origins[0]) / (len(slices) - 1)
    _check_even(origins, step, slices)
    require_at_most(len(slices) * int(np.prod(first.GetSize())), itk.MAX_PIXELS, "pixels")
    require_at_most(sum(map(itk.declared_bytes, slices)), itk.MAX_BYTES, "bytes of pixels")

    array = np.empty((len(slices), *first.GetSize()[1::-1]), np.bool_)
    for row, reader in enumerate(slices):
        try:
            values = itk.pixels(reader)[0]
        except RuntimeError as error:
            raise ValueError(f"its file {Path(reader.GetFileName()).name} is damaged or cut short.") from error
        # Each slice has its own rescaling, which can make doubles of what were 16 bits.
        dtype = np.result_type(array.dtype, np.float32 if values.dtype.kind == "f" else values.dtype)
        array = array.astype(dtype, copy=False)
        array[row] = values
    axes[:, 2] = step / np.linalg.norm(step)
    return Image(array, origins[0], [*first.GetSpacing()[:2], np.linalg.norm(step)], axes)


def _stacks(folder: Path) -> list[list[Any]]:
    """Readers of the pictures in the folder and below it, grouped by series, size and orientation."""
    paths = list(itertools.islice(folder.rglob("*"), MAX_FILES + 1))
    require_at_most(len(paths), MAX_FILES, "files or more")
    stacks = defaultdict(list)
    for path in sorted(paths):
        if not path.is_file() or not (path.suffix.lower() == ".dcm" or first_bytes(path, 132)[128:] == b"DICM"):
            continue
        try:
            itk.check_dicom_lengths(path)
            reader = itk.open_header(path, "GDCMImageIO")
        except (RuntimeError, ValueError):  # An index or a report. If it was a slice, the gap shows.
            continue
        grid = np.round([*reader.GetDirection(), *reader.GetSpacing()[:2]], 3) + 0.0
        stacks[_tag(reader, _UID), reader.GetSize(), grid.tobytes()].append(reader)
    if not stacks:
        raise ValueError("it is a folder with no DICOM pictures in it.")
    return list(stacks.values())


def _chosen(stacks: list[list[Any]], series: str | int | None) -> list[Any]:
    wanted = [own for own in stacks if series is None or str(series) in (_tag(own[0], _NUMBER), _tag(own[0], _UID))]
    # Scouts and screenshots come as one or two pictures.
    wanted = [own for own in wanted if _depth(own) > 2] or wanted
    if len(wanted) == 1 and (len(wanted[0]) == 1 or _depth(wanted[0]) == len(wanted[0])):
        return wanted[0]
    listed = "; ".join(map(_described, (wanted or stacks)[:12]))
    fault = "several stacks of slices" if wanted else f"no series {series}"
    raise ValueError(f"it holds {fault}. Choose one series by its number, or put it in a folder by itself: {listed}.")


def _check_even(origins: Array, step: Array, slices: list[Any]) -> None:
    gaps = np.linalg.norm(np.diff(origins, axis=0), axis=1)
    usual = float(np.median(gaps))
    strays = np.linalg.norm(origins - origins[0] - np.arange(len(origins))[:, None] * step, axis=1)
    if gaps.min() > 0 and strays.max() <= _UNEVEN * np.linalg.norm(step):
        return
    row = int(gaps.argmin() if gaps.min() < 1e-3 else np.abs(gaps - usual).argmax())
    pair = " and ".join(Path(own.GetFileName()).name for own in slices[row : row + 2])
    if gaps[row] < 1e-3:
        raise ValueError(f"{pair} lie in the same place: it holds copies, or several times or echoes. Keep one set.")
    raise ValueError(
        f"its slices are not evenly spaced: {pair} are {gaps[row]:.4g} apart, and most are {usual:.4g}. "
        "A slice may be missing or damaged. If the scan is like that, resample it to an even grid."
    )


def _described(stack: list[Any]) -> str:
    name = _tag(stack[0], _NUMBER) or _tag(stack[0], _UID)
    return f"{name} ({_tag(stack[0], _DESCRIPTION) or 'no name'}, {_depth(stack)} slices)"


def _depth(stack: list[Any]) -> int:
    return sum(reader.GetSize()[2] for reader in stack)


def _tag(reader: Any, key: str) -> str:
    return reader.GetMetaData(key).strip(" \0") if reader.HasMetaDataKey(key) else ""
