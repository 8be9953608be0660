"""Reading and writing images with their place in the world, in LPS."""

import gzip
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from mcmc_shape.geometry.image import Image
from mcmc_shape.io import dicom, itk, vtk_legacy
from mcmc_shape.io.files import (
    FilePath,
    atomic_path,
    by_suffix,
    first_bytes,
    read_bytes,
    reading,
    require_at_most,
    require_instance,
)
from mcmc_shape.io.foreign import refuse_by_name

SUFFIXES: tuple[str, ...] = (".png", ".tif", ".tiff", ".jpg", ".jpeg", ".dcm", ".nii", ".nrrd", ".nhdr", ".mha", ".mhd")
SUFFIXES += (".nii.gz", ".vtk.gz", ".nrrd.gz", ".mha.gz", ".dcm.gz")
_WRITTEN = (".nii", ".nii.gz", ".nrrd", ".mha", ".png", ".tif", ".tiff")
_MOST_VTK_BYTES = 1_500_000_000


def read_image(path: FilePath, *, spacing: ArrayLike | None = None, series: str | int | None = None) -> Image:
    """Read NIfTI, NRRD, MetaImage, VTK, PNG, TIFF, JPEG or DICOM, or a folder that holds a DICOM series.

    A volume has its origin, spacing and direction in LPS and in millimetres. A single slice is 2D, with its first
    pixel's centre at the origin. Colour becomes grey. Where a file gives no spacing, that is 1.
    `spacing`, one number or one for each axis with x first, replaces the file's. `series` chooses among the
    series in a folder, by number or UID.
    """
    with reading(path, folder=True) as source:
        if source.is_dir():
            image = dicom.read_series(source, series, spacing is not None)
        elif series is not None:
            raise ValueError("a series is chosen from a folder of DICOM files, and this is one file.")
        else:
            refuse_by_name(source.name)
            with _unpacked(source) as file:
                image = _read_file(file, spacing is not None)
    return image if spacing is None else Image(image.array, image.origin, spacing, image.direction)


def write_image(image: Image, path: FilePath) -> None:
    """Write NIfTI (`.nii`, `.nii.gz`), NRRD or MetaImage (`.mha`), or a 2D image as PNG or TIFF."""
    require_instance(image, Image, "write_image")
    with atomic_path(path) as temporary:
        suffix = by_suffix(Path(path), {suffix: suffix for suffix in _WRITTEN}, "written image")
        if suffix in (".png", ".tif", ".tiff") and image.dim != 2:
            raise ValueError(f"a {suffix} file cannot hold a volume's place in the world. Use .nii.gz or .nrrd.")
        if suffix == ".png" and image.array.dtype not in (np.bool_, np.uint8, np.uint16):
            raise ValueError(f"PNG cannot hold values of type {image.array.dtype}. Use .tif or .nrrd.")
        if ".nii" in suffix and not np.allclose(image.direction.T @ image.direction, np.eye(image.dim), atol=1e-4):
            raise ValueError("few programs open a NIfTI file whose slices lean, as this image's do. Use .nrrd.")
        # SimpleITK goes by the name's ending, and may not notice a full disk, so what it wrote is checked:
        # a volume by its length or checksum, which takes no memory, and a picture by reading it.
        with tempfile.TemporaryDirectory(dir=temporary.parent, prefix=".") as folder:
            file = Path(folder, f"image{suffix}")
            itk.write(image, file)
            with reading(file), _unpacked(file) as plain:
                reader, kind = itk.checked(plain)
                if image.dim == 2:
                    itk.read(reader, kind)
            file.replace(temporary)


def is_image(path: Path) -> bool:
    """Whether this is for `read_image`, going by its name and, since `.vtk` may be a mesh, its first bytes."""
    if path.is_dir() or path.name.lower().endswith(SUFFIXES):
        return True
    start = first_bytes(path, 2048)
    return vtk_legacy.holds_image(start) or start[128:132] == b"DICM"


def _read_file(file: Path, has_spacing: bool) -> Image:
    if file.suffix.lower() == ".vtk":
        return vtk_legacy.parse_image(read_bytes(file, _MOST_VTK_BYTES))
    reader, kind = itk.checked(file)
    return dicom.read_file(reader, has_spacing) if kind == "DICOM" else itk.read(reader, kind)


@contextmanager
def _unpacked(file: Path) -> Iterator[Path]:
    """The file itself or, if it is gzipped, an unpacked copy. SimpleITK would not check the checksum."""
    if first_bytes(file, 2) != b"\x1f\x8b":
        yield file
        return
    with tempfile.TemporaryDirectory() as folder:
        plain = Path(folder, "image" + Path(file.name.lower().removesuffix(".gz")).suffix)
        try:
            with gzip.open(file) as packed, plain.open("wb") as copy:
                while part := packed.read(2**24):
                    require_at_most(copy.tell() + len(part), itk.MAX_BYTES, "bytes or more when unpacked")
                    copy.write(part)
        except (EOFError, zlib.error, gzip.BadGzipFile):
            raise ValueError("its compressed data is damaged or cut short.") from None
        yield plain
