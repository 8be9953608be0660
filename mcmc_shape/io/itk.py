"""Single image files through SimpleITK, with the checks that it leaves out."""

import math
import os
import re
import tempfile
import threading
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from mcmc_shape.arrays import Array
from mcmc_shape.extras import import_extra
from mcmc_shape.geometry.image import Image
from mcmc_shape.io import dicom_elements
from mcmc_shape.io.files import MAX_COMPRESSION, first_bytes, require_at_most, wrong_format
from mcmc_shape.io.space import MILLIMETRES

MAX_PIXELS, MAX_BYTES = 1_000_000_000, 4_000_000_000
# SimpleITK's readers that may be used, with the names that people know them by.
FORMATS = {"NiftiImageIO": "NIfTI", "NrrdImageIO": "NRRD", "MetaImageIO": "MetaImage", "GDCMImageIO": "DICOM"}
FORMATS |= {"PNGImageIO": "PNG", "TIFFImageIO": "TIFF", "JPEGImageIO": "JPEG"}
_FOR_VOLUMES = ("NIfTI", "NRRD", "MetaImage")
# What drawing programs write when they know nothing of the subject's size.
_SCREEN_DPI = (72, 96)
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)
_DATA_FILE = re.compile(rb"^\s*(?:data ?file\s*:|ElementDataFile\s*[=:])[ \t]*(.*?)\s*$", re.IGNORECASE | re.MULTILINE)
_NRRD_UNITS = re.compile(rb'^(?:space )?units\s*:\s*"(\w+)"', re.IGNORECASE | re.MULTILINE)
_COMPRESSED = re.compile(rb"^(?:encoding\s*:\s*gz|CompressedData\s*=\s*[T1])", re.IGNORECASE | re.MULTILINE)
# MetaImage's reader aborts the process on other values.
_DIMENSIONS = re.compile(rb"(?:.*\n){0,50}?[ \t]*NDims\s*=\s*[2-4]\s*\n")
_HEADER_BYTES = 2**20
_DAMAGE = re.compile(rb"premature end|corrupt|uncompress failed|not read completely", re.IGNORECASE)
_ONE_AT_A_TIME = threading.Lock()


def checked(file: Path) -> tuple[Any, str]:
    """A reader for the file and the name of its format, after all the checks that need no pixels."""
    sitk = import_extra("SimpleITK", "images")
    name = ""
    dicom_elements.check(file, with_pixels=True)
    _refuse_unsupported(first_bytes(file, _HEADER_BYTES))
    with suppress(RuntimeError), _overheard():
        name = sitk.ImageFileReader.GetImageIOFromFileName(str(file))
    if not name and first_bytes(file, 132)[128:] == b"DICM":
        raise ValueError("it holds no pixels that SimpleITK can decode, or this DICOM file is damaged or cut short.")
    if name not in FORMATS:
        raise wrong_format(first_bytes(file), f"an image in one of the formats VTK, {', '.join(FORMATS.values())}")
    kind, start = FORMATS[name], first_bytes(file, _HEADER_BYTES)
    data = data_file(file, start, kind)
    if kind == "MetaImage" and not _DIMENSIONS.match(start):
        raise ValueError("its header is damaged: it needs a line NDims, from 2 to 4.")
    with explained(kind):
        reader = open_header(file, name)
        _check_header(reader, kind, data.stat().st_size)
        if kind in ("NRRD", "MetaImage") and _COMPRESSED.search(header := _text_header(start, kind)):
            _check_stream(data, len(header) if data == file else 0)
    return reader, kind


def read(reader: Any, kind: str) -> Image:
    """The image of what `checked` returns."""
    start = first_bytes(Path(reader.GetFileName()), _HEADER_BYTES)
    with explained(kind):
        array = pixels(reader)
    dim = min(reader.GetDimension(), 3)
    origin, spacing = np.array(reader.GetOrigin()[:dim]), np.abs(reader.GetSpacing()[:dim])
    axes = np.reshape(reader.GetDirection(), (reader.GetDimension(),) * 2)[:dim, :dim] * np.sign(
        reader.GetSpacing()[:dim]
    )
    if kind in ("TIFF", "JPEG") and np.isclose(25.4 / spacing[0], _SCREEN_DPI, rtol=1e-3).any():
        spacing[:2] = 1.0
    if kind == "NIfTI" and dim == 3 and (sform := _sform(start)) is not None:
        origin, spacing = sform[:, 3], np.linalg.norm(sform[:, :3], axis=0)
        axes = sform[:, :3] / spacing
    if kind == "NRRD" and (unit := _NRRD_UNITS.search(_text_header(start, kind))):
        factor = MILLIMETRES.get(unit[1].decode().lower(), 1.0)
        origin, spacing = factor * origin, factor * spacing
    return Image.from_stack(array.reshape(array.shape[-dim:]), origin, spacing, axes)


def open_header(file: Path, name: str) -> Any:
    """A reader that has read all but the pixels. RuntimeError if it cannot."""
    reader = import_extra("SimpleITK", "images").ImageFileReader()
    reader.SetImageIO(name)
    reader.SetFileName(str(file))
    with _overheard():
        reader.ReadImageInformation()
    return reader


def pixels(reader: Any) -> Array:
    with _overheard():
        image = reader.Execute()
    array = import_extra("SimpleITK", "images").GetArrayFromImage(image)
    return _grey(array) if image.GetNumberOfComponentsPerPixel() > 1 else array


def write(image: Image, file: Path) -> None:
    sitk = import_extra("SimpleITK", "images")
    made = sitk.GetImageFromArray(image.array.view(np.uint8) if image.array.dtype == bool else image.array, False)
    made.SetOrigin(image.origin.tolist())
    made.SetSpacing(image.spacing.tolist())
    made.SetDirection(image.direction.ravel().tolist())
    try:
        sitk.WriteImage(made, str(file), useCompression=file.suffix != ".nii", compressionLevel=1)
    except RuntimeError as error:
        raise ValueError(f"SimpleITK could not write values of type {image.array.dtype} there.") from error


def declared_bytes(reader: Any) -> int:
    """The memory that the pixels will take, after checking it against the limits."""
    sitk = import_extra("SimpleITK", "images")
    require_at_most(count := math.prod(reader.GetSize()), MAX_PIXELS, "pixels")
    size = count * reader.GetNumberOfComponents() * sitk.Image(1, 1, reader.GetPixelID()).GetSizeOfPixelComponent()
    require_at_most(size, MAX_BYTES, "bytes of pixels")
    return size


@contextmanager
def explained(kind: str) -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        if "orthonormal" in str(error):
            raise ValueError(f"its axes are not perpendicular, which is not supported in {kind}. Use NRRD.") from error
        raise ValueError(
            f"this {kind} file cannot be decoded. Either SimpleITK lacks its kind of pixels or compression, "
            "or it is damaged or cut short."
        ) from error


def _refuse_unsupported(start: bytes) -> None:
    """Name the sound files that SimpleITK takes for damaged ones."""
    if start[4:8] in (b"n+2\0", b"ni2\0"):
        raise ValueError("the NIfTI-2 format is not supported. Save it as NIfTI-1, for example with nibabel.")
    if start.startswith(b"NRRD") and re.search(rb"(?im)^encoding\s*:\s*bz", _text_header(start, "NRRD")):
        raise ValueError("NRRD compressed with bzip2 is not supported. Save it with gzip or no compression.")


@contextmanager
def _overheard() -> Iterator[None]:
    """Keep the C libraries' remarks off the terminal. Some report damage only so, and return made-up pixels."""
    with _ONE_AT_A_TIME, tempfile.TemporaryFile() as log:
        saved = {stream: os.dup(stream) for stream in (1, 2)}
        try:
            for stream in saved:
                os.dup2(log.fileno(), stream)
            yield
        finally:
            for stream, copy in saved.items():
                os.dup2(copy, stream)
                os.close(copy)
        log.seek(0)
        if complaint := _DAMAGE.search(log.read(_HEADER_BYTES)):
            raise RuntimeError(complaint[0].decode())


def _check_header(reader: Any, kind: str, stored: int) -> None:
    size, declared = reader.GetSize(), declared_bytes(reader)
    layers = math.prod(size[3:]) * (reader.GetNumberOfComponents() if kind in _FOR_VOLUMES else 1)
    if layers > 1:
        raise ValueError(f"it holds {layers:,} values for each pixel, such as times or layers. Save one by itself.")
    if kind == "NIfTI":
        if reader.GetMetaData("nifti_type") not in ("1", "4"):
            raise ValueError("it is an Analyze or two-file image, whose left and right are in doubt. Save it as .nii.")
        needed = float(reader.GetMetaData("vox_offset")) + math.prod(size) * int(reader.GetMetaData("bitpix")) // 8
    else:
        needed = declared / MAX_COMPRESSION if kind in (*_FOR_VOLUMES, "DICOM") else 0
    if stored < needed:
        raise ValueError(f"it is cut short: it declares {' x '.join(map(str, size))} pixels, but has {stored:,} bytes.")


def _text_header(start: bytes, kind: str) -> bytes:
    end = re.search(rb"\n\r?\n" if kind == "NRRD" else rb"ElementDataFile.*\n", start)
    return start[: end.end()] if end else start


def _check_stream(file: Path, offset: int) -> None:
    """Unpack to the end, where the checksum is. SimpleITK stops once it has enough bytes, right or wrong."""
    stream, total = zlib.decompressobj(zlib.MAX_WBITS | 32), 0
    with file.open("rb") as source, suppress(zlib.error):
        source.seek(offset)
        while not stream.eof and (packed := source.read(2**16)):
            require_at_most(total := total + len(stream.decompress(packed)), MAX_BYTES, "bytes or more when unpacked")
    if not stream.eof:
        raise ValueError("its compressed data is damaged or cut short.")


def data_file(file: Path, start: bytes, kind: str) -> Path:
    """The file with the pixels. A header may name only one, and only beside itself."""
    named = _DATA_FILE.search(_text_header(start, kind)) if kind in ("NRRD", "MetaImage") else None
    if named is None or named[1].upper() == b"LOCAL":
        return file
    name = named[1].decode().removeprefix("./")
    if Path(name).name != name or not file.with_name(name or ".missing").is_file():
        raise ValueError(f"its pixels are said to be in {name[:80]!r}, which is not one file in the same folder.")
    return file.with_name(name)


def _sform(start: bytes) -> Array | None:
    """NIfTI-1's sform (3, 4) in LPS and millimetres, if it is set. SimpleITK alone may prefer the qform."""
    for order in "<>":
        if np.frombuffer(start, f"{order}i4", 1)[0] == 348 and np.frombuffer(start, f"{order}i2", 1, 254)[0] > 0:
            unit = {1: 1000.0, 3: 0.001}.get(start[123] & 7, 1.0)
            return np.frombuffer(start, f"{order}f4", 12, 280).reshape(3, 4) * np.array([[-unit], [-unit], [unit]])
    return None


def _grey(channels: Array) -> Array:
    """Grey with alpha, RGB or RGBA, as one channel. Grey that was stored as colour keeps its exact values."""
    if channels.shape[-1] == 2 or (channels[..., :3] == channels[..., :1]).all():
        return channels[..., 0]
    return channels[..., :3] @ _LUMA
