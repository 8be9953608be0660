"""What every reader and writer shares: one kind of error, limits on size, and atomic writes."""

import io
import json
import os
import re
import shutil
import textwrap
import uuid
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias, TypeVar

import numpy as np

from mcmc_shape.arrays import Array
from mcmc_shape.io.foreign import refuse_by_name

if TYPE_CHECKING:
    import h5py

FilePath: TypeAlias = str | os.PathLike[str]
T = TypeVar("T")

MAX_POINTS = 20_000_000
MAX_CELLS = 40_000_000
# Deflate cannot shrink data further than this, so a file that declares more does not hold it.
MAX_COMPRESSION = 1100
SAVE_AS_UTF8 = "Save it with the encoding UTF-8 in a text editor, or as 'CSV UTF-8' in a spreadsheet."

_LEFTOVER = re.compile(r"\.[0-9a-f]{32}(\.\w+)?")
_SIGNATURES = {
    b"\x89HDF": "an HDF5 file, such as a model",
    b"ply": "a PLY mesh",
    b"solid ": "an STL mesh",
    b"# vtk": "a legacy VTK file",
    b"PK\x03\x04": "a zip archive or a spreadsheet workbook; unpack it, or give it the ending .xlsx",
    b"\xd0\xcf\x11\xe0": "a workbook in the binary Excel format, or with a password; save it as plain .xlsx",
    b"<stata_dta>": "a Stata dataset; export it as CSV",
    b"\x1f\x8b": "compressed with gzip; unpack it",
    b"version https://git-lfs": "a Git LFS pointer; fetch the real file with `git lfs pull`",
    b"<!doctype html": "a web page; download the file itself",
}


class FileError(ValueError):
    """A file could not be read or written. The message names the file and the fault."""


class FileWarning(UserWarning):
    """Part of a file was not read, or part of an object not written. The message names the part."""


def warn_left_out(path: FilePath, parts: Sequence[str]) -> None:
    if parts:
        warnings.warn(f"{path}: left out {'; '.join(parts)}.", FileWarning, stacklevel=3)


@contextmanager
def reading(path: FilePath, *, folder: bool = False) -> Iterator[Path]:
    """Yield `path` as a Path, and turn any failure in the block into one error that names the file."""
    with _blaming("read", path):
        file = Path(path)
        if not file.exists():
            raise ValueError("there is no such file.")
        if not file.is_file() and not (folder and file.is_dir()):
            raise ValueError("it is a folder or a device, not a file.")
        if file.is_file() and file.stat().st_size == 0:
            raise ValueError("the file is empty.")
        with np.errstate(all="ignore"):  # Damaged numbers overflow; they are refused once converted.
            yield file


@contextmanager
def atomic_path(path: FilePath) -> Iterator[Path]:
    """Yield a temporary path with the same suffix, which replaces `path` only if the block succeeds."""
    with _blaming("write", path):
        destination = Path(path).resolve()  # A symbolic link keeps pointing at the result.
        if not destination.parent.is_dir():
            raise ValueError(f"the folder {destination.parent} does not exist.")
        temporary = destination.with_name(f".{uuid.uuid4().hex}{Path(path).suffix}")
        try:
            yield temporary
            with temporary.open("rb+") as written:  # Or a power cut could leave the name without the data.
                os.fsync(written.fileno())
            temporary.replace(destination)
        finally:
            temporary.unlink(missing_ok=True)


@contextmanager
def in_memory(path: Path) -> Iterator[io.BytesIO]:
    """Yield a buffer that is then written to `path`. HDF5 loses errors, and can crash, if it meets a full disk."""
    with io.BytesIO() as buffer:
        yield buffer
        path.write_bytes(buffer.getvalue())


@contextmanager
def atomic_files(folder: Path, names: Sequence[str]) -> Iterator[Path]:
    """Yield an empty folder whose files replace these `names` in `folder`, only if the block succeeds.

    The last name is the first to go and the last to come, so the files beside it always belong together.
    """
    staging = folder / f".{uuid.uuid4().hex}"
    with _blaming("write", folder):
        staging.mkdir(parents=True)
    try:
        yield staging
        (folder / names[-1]).unlink(missing_ok=True)
        for name in names:
            if (staging / name).exists():
                (staging / name).replace(folder / name)
            else:
                (folder / name).unlink(missing_ok=True)
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def remove_leftovers(folder: Path) -> None:
    """Delete the temporary files of writes that were killed. Nobody else may be writing in the folder."""
    for path in folder.glob(".*"):
        if _LEFTOVER.fullmatch(path.name):
            (shutil.rmtree if path.is_dir() else os.unlink)(path)


def require_self_contained(file: "h5py.File") -> None:
    """Refuse an HDF5 file that draws on other files, through links, external storage or virtual datasets."""
    import h5py

    def outside(name: str, link: object) -> str | None:
        if isinstance(link, h5py.SoftLink):
            return None
        item = file[name] if isinstance(link, h5py.HardLink) else None
        return name if item is None or (isinstance(item, h5py.Dataset) and (item.external or item.is_virtual)) else None

    if name := file.visititems_links(outside):
        raise ValueError(f"its entry {name!r} refers to another file. Save a copy that holds all of its own data.")


def require_at_most(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise ValueError(f"it has {count:,} {what}, and the limit is {limit:,}.")


def require_instance(value: object, kind: type, writer: str) -> None:
    if not isinstance(value, kind):
        raise ValueError(f"{writer} takes a {kind.__name__} and then a path, but got a {type(value).__name__} first.")


def by_suffix(path: Path, choices: Mapping[str, T], what: str) -> T:
    """The choice for the first of these endings that the file's name has, in any letter case."""
    for suffix, choice in choices.items():
        if path.name.lower().endswith(suffix):
            return choice
    refuse_by_name(path.name)
    raise ValueError(f"the name of a {what} file must end in one of {', '.join(choices)}.")


def wrong_format(start: bytes, expected: str) -> ValueError:
    """The error for a file that begins with `start` and is not what it should be."""
    for signature, kind in _SIGNATURES.items():
        if start[:64].lstrip().lower().startswith(signature.lower()):
            return ValueError(f"it is not {expected}. It seems to be {kind}.")
    return ValueError(f"it is not {expected}. It begins with {start[:24]!r}.")


def first_bytes(path: Path, count: int = 4096) -> bytes:
    with path.open("rb") as file:
        return file.read(count)


def read_bytes(path: Path, limit: int) -> bytes:
    require_at_most(path.stat().st_size, limit, "bytes")
    return path.read_bytes()


def parse_numbers(text: str | bytes, dtype: type = np.float64) -> Array:
    """The numbers in a text that has only numbers and white space."""
    try:
        return np.fromstring(text.strip(), dtype, sep=" ")
    except ValueError:
        raise ValueError("it has something other than a number among its data, or is cut short.") from None


@contextmanager
def _blaming(action: str, path: FilePath) -> Iterator[None]:
    try:
        yield
    except FileError:
        raise
    except Exception as error:
        raise FileError(f"Cannot {action} {path}: {textwrap.shorten(_fault(error)[:2000], 600)}") from error


def _fault(error: Exception) -> str:
    if isinstance(error, UnicodeDecodeError):
        line = error.object.count(b"\n", 0, error.start) + 1
        return f"line {line} is not UTF-8 text. {SAVE_AS_UTF8}"
    if isinstance(error, json.JSONDecodeError):
        return f"it is not valid JSON, or it is cut short: {error}."
    if isinstance(error, ValueError | OSError):
        return getattr(error, "strerror", None) or str(error)
    if isinstance(error, KeyError):
        return f"the entry {error} is missing."
    if isinstance(error, MemoryError):
        return "there is not enough memory."
    return f"its content is not what the format requires ({type(error).__name__}: {error})."
