"""DICOM: a picture, or the slices in a folder or a multi-frame file as one volume.

The slices are stacked by their own positions. SimpleITK's series reader would close the gap that a lost slice
leaves and straighten a tilted gantry's stack, both of which bend the anatomy.
"""

import itertools
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from mcmc_shape.arrays import Array
from mcmc_shape.geometry.image import Image
from mcmc_shape.geometry.landmarks import list_names
from mcmc_shape.io import dicom_elements, dicom_frames, itk
from mcmc_shape.io.files import first_bytes, require_at_most, warn_left_out

MAX_FILES = 20_000
_UID, _NUMBER, _DESCRIPTION, _POSITION = "0020|000e", "0020|0011", "0008|103e", "0020|0032"
# As a share of the distance between slices: how far one may be from its place in an even stack.
_UNEVEN = 0.1
# In order of preference, after DICOM PS3.3 10.7.1.1.
_SPACINGS = {
    "0028|0030": "Pixel Spacing",
    "0018|1164": "Imager Pixel Spacing, which is at the detector: the anatomy is magnified",
    "0018|2010": "Nominal Scanned Pixel Spacing, which is on the film: the anatomy is magnified",
}


class Picture(Image):
    """One DICOM picture, with a `note` on where its spacing comes from."""

    note = ""


def read_file(reader: Any, has_spacing: bool) -> Image:
    """A picture, or a multi-frame volume. Frames that do not say where they lie need the user to give a spacing."""
    if reader.GetSize()[2] == 1:
        spacing, note = _pixel_spacing(reader)
        picture = Picture(itk.read(reader, "DICOM").array, spacing=spacing)
        picture.note = note
        return picture
    frames = dicom_frames.read_frames(reader)
    if frames.origins is None:
        if not (has_spacing or frames.is_volume):
            raise ValueError("its frames do not say where they lie, as in a film. If they are slices, set spacing.")
        return itk.read(reader, "DICOM")
    names = [f"frame {number + 1}" for number in range(len(frames.origins))]
    order, step = _stacking(frames.origins, frames.axes, names)
    with itk.explained("DICOM"):
        array = frames.rescaled(itk.pixels(reader))[order]
    return _volume(array, frames.origins[order[0]], frames.spacing, frames.axes, step)


def read_series(folder: Path, series: str | int | None, has_spacing: bool) -> Image:
    stacks, unread = _stacks(folder)
    slices = _chosen(stacks, series)
    # A slice that is lost at either end of the stack leaves no gap.
    for file in unread:
        if (uid := _tag(slices[0], _UID)) and uid.encode() in first_bytes(file, 2**20):
            with _naming(file):
                dicom_elements.check(file, with_pixels=True)
    if unread:
        warn_left_out(folder, [f"the DICOM files {list_names([file.name for file in unread])}, which cannot be read"])
    if len(slices) == 1:
        return read_file(itk.checked(Path(slices[0].GetFileName()))[0], has_spacing)
    if not all(_tag(own, _POSITION) for own in slices):
        raise ValueError("its pictures do not say where they lie, so they make no volume. Give one file.")
    first = slices[0]
    axes = np.reshape(first.GetDirection(), (3, 3))
    files, origins = [Path(own.GetFileName()) for own in slices], np.array([own.GetOrigin() for own in slices])
    order, step = _stacking(origins, axes, [file.name for file in files])
    require_at_most(len(slices) * int(np.prod(first.GetSize())), itk.MAX_PIXELS, "pixels")
    require_at_most(sum(map(itk.declared_bytes, slices)), itk.MAX_BYTES, "bytes of pixels")

    array = np.empty((len(slices), *first.GetSize()[1::-1]), np.bool_)
    for row, index in enumerate(order):
        with _naming(files[index]), itk.explained("DICOM"):
            dicom_elements.check(files[index], with_pixels=True)
            values = itk.pixels(slices[index])[0]
        # Each slice has its own rescaling, which can make doubles of what were 16 bits.
        dtype = np.result_type(array.dtype, np.float32 if values.dtype.kind == "f" else values.dtype)
        array = array.astype(dtype, copy=False)
        array[row] = values
    return _volume(array, origins[order[0]], _pixel_spacing(first)[0], axes, step)


@contextmanager
def _naming(file: Path) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"at {file.name}, {error}") from error


def _volume(array: Array, origin: Array, spacing: Array, axes: Array, step: Array) -> Image:
    distance = np.linalg.norm(step)
    return Image(array, origin, [*spacing, distance], np.column_stack([axes[:, :2], step / distance]))


def _pixel_spacing(reader: Any) -> tuple[Array, str]:
    """The spacing, x first, and its source. For radiographs SimpleITK passes over the one that was calibrated."""
    for key, source in _SPACINGS.items():
        with suppress(ValueError):  # It is absent or empty.
            spacing = np.array(_tag(reader, key).split("\\")[::-1], float)  # The distance between rows comes first.
            if spacing.shape == (2,) and (spacing > 0).all():
                return spacing, f"The spacing is the file's {source}"
    spacing = np.abs(reader.GetSpacing()[:2])
    return spacing, "The file seems to give no spacing, so lengths are in pixels" if (spacing == 1).all() else ""


def _stacks(folder: Path) -> tuple[list[list[Any]], list[Path]]:
    """Readers of the pictures in and below the folder, by series, size and orientation; and the files that fail."""
    paths = list(itertools.islice(folder.rglob("*"), MAX_FILES + 1))
    require_at_most(len(paths), MAX_FILES, "files or more")
    stacks, unread = defaultdict(list), []
    for path in sorted(paths):
        if not path.is_file() or not (path.suffix.lower() == ".dcm" or first_bytes(path, 132)[128:] == b"DICM"):
            continue
        try:
            dicom_elements.check(path, with_pixels=False)
            reader = itk.open_header(path, "GDCMImageIO")
        except (RuntimeError, ValueError):
            unread += [] if dicom_elements.other_kind(path) else [path]
            continue
        grid = np.round([*reader.GetDirection(), *_pixel_spacing(reader)[0]], 3) + 0.0
        stacks[_tag(reader, _UID), reader.GetSize(), grid.tobytes()].append(reader)
    if not stacks:
        raise ValueError("it is a folder with no DICOM pictures in it.")
    return list(stacks.values()), unread


def _chosen(stacks: list[list[Any]], series: str | int | None) -> list[Any]:
    wanted = [own for own in stacks if series is None or str(series) in (_tag(own[0], _NUMBER), _tag(own[0], _UID))]
    # Scouts and screenshots come as one or two pictures.
    wanted = [own for own in wanted if _depth(own) > 2] or wanted
    if len(wanted) == 1 and (len(wanted[0]) == 1 or _depth(wanted[0]) == len(wanted[0])):
        return wanted[0]
    listed = "; ".join(map(_described, (wanted or stacks)[:12]))
    fault = "several stacks of slices" if wanted else f"no series {series}"
    raise ValueError(f"it holds {fault}. Choose one series by its number, or put it in a folder by itself: {listed}.")


def _stacking(origins: Array, axes: Array, names: list[str]) -> tuple[Array, Array]:
    """The order of the slices along their normal, and the step from one to the next, which must be even."""
    order = np.argsort(origins @ np.cross(axes[:, 0], axes[:, 1]), kind="stable")
    origins = origins[order]
    step = (origins[-1] - origins[0]) / (len(origins) - 1)
    gaps = np.linalg.norm(np.diff(origins, axis=0), axis=1)
    usual = float(np.median(gaps))
    strays = np.linalg.norm(origins - origins[0] - np.arange(len(origins))[:, None] * step, axis=1)
    if gaps.min() > 0 and strays.max() <= _UNEVEN * np.linalg.norm(step):
        return order, step
    row = int(gaps.argmin() if gaps.min() < 1e-3 else np.abs(gaps - usual).argmax())
    pair = " and ".join(names[index] for index in order[row : row + 2])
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
