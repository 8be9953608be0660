"""A walk through a DICOM file's elements, before SimpleITK reads it.

That would fill as much memory as a damaged element claims and, before version 2.6, make up pixels that were cut off.
"""

import mmap
import re
import struct
from collections.abc import Iterator
from pathlib import Path

from mcmc_shape.io.files import first_bytes

# The types with a length of four bytes, and the syntaxes that are big-endian or deflated.
_LONG_TYPES = re.compile(rb"O[BDFLVW]|S[QV]|U[CNRTV]")
_OTHER_SYNTAX = re.compile(rb"1\.2\.840\.10008\.1\.2\.(2|1\.99)\b")
_NO_PICTURE = re.compile(
    rb"1\.2\.840\.10008\.(?:(?P<index>1\.3\.10)|5\.1\.4\.1\.1\.(?:(?P<structure_set>481\.3)|(?P<treatment_plan>481\.5)"
    rb"|(?P<report>88|104)|(?P<presentation_state>11)|(?P<surface>66\.5)))\b"
)
_PIXELS, _ICON, _ITEM = (0x7FE0, 0x0010), (0x0088, 0x0200), (0xFFFE, 0xE000)
_UNDEFINED, _SPARE_BYTES = 0xFFFFFFFF, 2**26
_CUT_SHORT = "this DICOM file is damaged or cut short"


def other_kind(file: Path) -> str | None:
    """What a DICOM file is, if it is one of the usual kinds without a picture."""
    match = _NO_PICTURE.search(first_bytes(file, 256), 132)
    return match and str(match.lastgroup).replace("_", " ")


def check(file: Path, *, with_pixels: bool) -> None:
    """Refuse a DICOM file that is no picture, claims far more than it holds or, `with_pixels`, lacks some of those."""
    start = first_bytes(file, 1024)
    if start[128:132] != b"DICM" or _OTHER_SYNTAX.search(start):
        return
    if kind := other_kind(file):
        raise ValueError(f"it is a DICOM {kind}, not an image.")
    with file.open("rb") as stream, mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as content:
        icons = 0
        for tag, at, length in _elements(content):
            if len(content) + _SPARE_BYTES < length < _UNDEFINED:
                raise ValueError(f"{_CUT_SHORT}: it declares a part of {length:,} bytes.")
            if tag == _PIXELS and with_pixels and _end_of_pixels(content, at, length) > len(content):
                raise ValueError(f"{_CUT_SHORT}: it ends within its pixels.")
            icons += (tag == _ICON) - (tag == _PIXELS)  # An icon has pixels of its own, before the picture's.
            if icons < 0:
                return


def _elements(content: mmap.mmap) -> Iterator[tuple[tuple[int, int], int, int]]:
    """Each element's tag, and where its value starts and how long that is. Sequences and their items are entered."""
    at = 132
    while at + 12 <= len(content):
        group, element, kind, short, long = struct.unpack_from("<2H2sHI", content, at)
        if group != 0xFFFE and _LONG_TYPES.fullmatch(kind):
            at, length = at + 12, long
        elif group != 0xFFFE and kind.isalpha() and kind.isupper():
            at, length = at + 8, short
        else:
            at, length = at + 8, int.from_bytes(content[at + 4 : at + 8], "little")
        if not group and not element and not length:  # Zeros to the end would take long to walk.
            return
        yield (group, element), at, length
        if (group, element) == _PIXELS:
            at = _end_of_pixels(content, at, length)
        elif not (group == 0xFFFE or length == _UNDEFINED or content[at : at + 4] == b"\xfe\xff\x00\xe0"):
            at += length


def _end_of_pixels(content: mmap.mmap, at: int, length: int) -> int:
    """Compressed pixels have no length of their own, but are items that each have one."""
    if length != _UNDEFINED:
        return at + length
    while at + 8 <= len(content) and struct.unpack_from("<2H", content, at) == _ITEM:
        at += 8 + struct.unpack_from("<I", content, at + 4)[0]
    return at + 8
