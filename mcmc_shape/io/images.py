"""Reading images with their place in the world, through SimpleITK."""

import math
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mcmc_shape.arrays import Array
from mcmc_shape.extras import import_extra
from mcmc_shape.geometry.image import Image
from mcmc_shape.io.files import FilePath, first_bytes, reading, require_at_most, wrong_format

MAX_PIXELS = 1_000_000_000
# SimpleITK's readers that may be used, with the names that people know them by.
FORMATS = {"PNGImageIO": "PNG", "TIFFImageIO": "TIFF", "JPEGImageIO": "JPEG", "GDCMImageIO": "DICOM"}
SUFFIXES = (".png", ".tif", ".tiff", ".jpg", ".jpeg", ".dcm")
# What drawing programs write when they know nothing of the subject's size.
_SCREEN_DPI = (72, 96)
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)


def read_image(path: FilePath, *, spacing: ArrayLike | None = None) -> Image:
    """Read a PNG, TIFF, JPEG or DICOM image, with its spacing in millimetres or else a spacing of 1.

    A single slice is 2D, with its first pixel's centre at the origin. Colour becomes grey.
    `spacing`, one number or one for each axis with x first, replaces the file's.
    """
    sitk = import_extra("SimpleITK", "images")
    with reading(path) as file:
        image = _from_itk(sitk, *_load(sitk, file))
    return image if spacing is None else Image(image.array, image.origin, spacing, image.direction)


def _load(sitk: Any, file: Path) -> tuple[Any, str]:
    """The file as SimpleITK's image, and the name of its format."""
    reader = sitk.ImageFileReader()
    kind = reader.GetImageIOFromFileName(str(file))
    if kind not in FORMATS:
        raise wrong_format(first_bytes(file), f"an image in one of the formats {', '.join(FORMATS.values())}")
    reader.SetImageIO(kind)
    reader.SetFileName(str(file))
    try:
        reader.ReadImageInformation()
        require_at_most(math.prod(reader.GetSize()), MAX_PIXELS, "pixels")
        return reader.Execute(), FORMATS[kind]
    except RuntimeError as error:
        raise ValueError(f"this {FORMATS[kind]} file is damaged or cut short, or holds no pixels.") from error


def _from_itk(sitk: Any, image: Any, kind: str) -> Image:
    array, spacing = sitk.GetArrayFromImage(image), np.array(image.GetSpacing())
    if image.GetNumberOfComponentsPerPixel() > 1:
        array = _grey(array)
    if kind in ("TIFF", "JPEG") and np.isclose(25.4 / spacing[0], _SCREEN_DPI, rtol=1e-3).any():
        spacing[:2] = 1.0
    if array.ndim == 2 or len(array) == 1:
        return Image(array.reshape(array.shape[-2:]), spacing=spacing[:2])
    return Image(array, image.GetOrigin(), spacing, image.GetDirection())


def _grey(channels: Array) -> Array:
    """Grey with alpha, RGB or RGBA, as one channel. Grey that was stored as colour keeps its exact values."""
    if channels.shape[-1] == 2 or (channels[..., :3] == channels[..., :1]).all():
        return channels[..., 0]
    return channels[..., :3] @ _LUMA
