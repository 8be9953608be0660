"""VTK's legacy format, `.vtk`: polygonal data and unstructured grids, in text or big-endian binary."""

import codecs
import re
from pathlib import Path
from urllib.parse import quote, unquote

import numpy as np

from mcmc_shape.arrays import Array
from mcmc_shape.geometry.image import Image
from mcmc_shape.geometry.mesh import Mesh
from mcmc_shape.io import vtk_cells
from mcmc_shape.io.files import MAX_POINTS, parse_numbers, require_at_most, wrong_format
from mcmc_shape.io.vtk_cells import Block

_NAMES = {"i1": "char", "u1": "unsigned_char", "i2": "short", "u2": "unsigned_short", "i4": "int"}
_NAMES |= {"u4": "unsigned_int", "i8": "vtktypeint64", "u8": "vtktypeuint64", "f4": "float", "f8": "double"}
_CODES = {name: code for code, name in _NAMES.items()}
_CODES |= {"signed_char": "i1", "long": "i8", "unsigned_long": "u8", "vtkidtype": "i4", "bit": "u1"}
_CODES |= {f"vtktype{np.dtype(code).name}": code for code in _NAMES}
_SECTIONS = {
    "VERTICES": vtk_cells.POLY_VERTEX,
    "LINES": vtk_cells.POLY_LINE,
    "POLYGONS": vtk_cells.POLYGON,
    "TRIANGLE_STRIPS": vtk_cells.STRIP,
}
_COMPONENTS = {"VECTORS": 3, "NORMALS": 3, "TENSORS": 9, "TENSORS6": 6, "GLOBAL_IDS": 1, "PEDIGREE_IDS": 1}
_COMPONENTS |= {"EDGE_FLAGS": 1}
_HEADER = re.compile(rb"# vtk DataFile.*\n(.*)\n\s*(ASCII|BINARY)\s+DATASET\s+(\w+)", re.IGNORECASE)
_LINE = re.compile(rb"\s*+([^\n]{0,1000})\n?")
# It ends at an empty line or with the file, but a component without a name is an empty line too.
_METADATA = rb"\s*+METADATA *\r?\n(?:COMPONENT_NAMES *\r?\n(?:[^\n]*+\n?){%d}+)?(?:[ \r]*+[^\n]++\n?)*+"
_CUT_SHORT = "it is cut short: it has less data than it declares."


class _Stream:
    """The lines of keywords in a file, and the arrays between them."""

    def __init__(self, content: bytes, position: int, is_binary: bool) -> None:
        self._content, self._position, self.is_binary = content, position, is_binary
        self._components = 1  # Of the last array.

    def words(self) -> list[str]:
        """The words of the next line that has any; none at the end of the file."""
        self._skip(re.compile(_METADATA % self._components))
        return self._skip(_LINE).decode("latin-1").split()

    def is_at(self, keyword: str) -> bool:
        return bool(re.compile(rb"\s*+%s\s" % keyword.encode(), re.IGNORECASE).match(self._content, self._position))

    def array(self, kind: str, count: int, components: int = 1) -> Array:
        size, is_packed = count * components, self.is_binary and kind.lower() == "bit"
        if not 0 <= size <= (len(self._content) - self._position) * (8 if is_packed else 1):
            raise ValueError(_CUT_SHORT)
        self._components = min(max(components, 1), len(self._content))
        if kind.lower() in ("string", "utf8_string"):
            return np.array([self._string() for _ in range(size)], dtype=object)
        if kind.lower() not in _CODES:
            raise ValueError(f"it has an array of the unsupported type {kind!r}.")
        dtype = np.dtype(_CODES[kind.lower()])
        if is_packed:
            values = np.unpackbits(np.frombuffer(self._take((size + 7) // 8), dtype), count=size)
        elif self.is_binary:
            values = np.frombuffer(self._take(size * dtype.itemsize), dtype.newbyteorder(">"))
        else:
            text = self._skip(re.compile(rb"(?:\s*+[-+.\dEeNnAaIiFf]++(?!\S)){%d}+" % size))
            values = parse_numbers(text, np.float64 if dtype.kind == "f" else np.int64)
            if len(values) != size:
                raise ValueError(_CUT_SHORT)
        return values.astype(dtype).reshape((count,) if components == 1 else (count, components))

    def _string(self) -> str:
        if not self.is_binary:
            return unquote(self._skip(re.compile(rb"[^\n]*\n?")).decode("latin-1").strip())
        first = self._take(1)[0]  # Its top two bits say how many bytes the length takes.
        length = int.from_bytes(bytes([first & 0x3F]) + self._take((8 >> (first >> 6)) - 1))
        return self._take(length).decode("latin-1")

    def _take(self, size: int) -> bytes:
        if size > len(self._content) - self._position:
            raise ValueError(_CUT_SHORT)
        self._position += size
        return self._content[self._position - size : self._position]

    def _skip(self, pattern: re.Pattern[bytes]) -> bytes:
        match = pattern.match(self._content, self._position)
        self._position = match.end() if match else self._position
        return match[0] if match else b""


def parse(content: bytes) -> tuple[Mesh, str]:
    """The mesh and the file's title line."""
    content = content.removeprefix(codecs.BOM_UTF8)
    header = _HEADER.match(content[:2048])
    if header is None:
        if content.startswith(b"# vtk"):
            raise ValueError("its header is damaged: it needs lines for version, title, ASCII or BINARY, and DATASET.")
        raise wrong_format(content, "a legacy VTK file")
    title, form, dataset = (part.decode("latin-1") for part in header.groups())
    if dataset.upper() not in ("POLYDATA", "UNSTRUCTURED_GRID"):
        held = "an image" if dataset.upper() == "STRUCTURED_POINTS" else dataset
        raise ValueError(f"it holds {held}, but a mesh is needed: POLYDATA or UNSTRUCTURED_GRID.")
    stream = _Stream(content, header.end(), form.upper() == "BINARY")
    point_data: dict[str, Array] = {}
    points, blocks, owner, count = None, [], "", 0
    while words := stream.words():
        match [words[0].upper(), *words[1:]]:
            case ["POINTS", number, kind] if points is None:
                require_at_most(int(number), MAX_POINTS, "points")
                points = stream.array(kind, int(number), 3)
            case [section, number, size] if section in _SECTIONS:
                blocks.append(Block.checked(*_cells(stream, int(number), int(size)), _SECTIONS[section]))
            case ["CELLS", number, size]:
                ids, sizes = _cells(stream, int(number), int(size))
                blocks.append(Block.checked(ids, sizes, stream.array("int", int(_after(stream, "CELL_TYPES")))))
            case ["POINT_DATA" | "CELL_DATA" as section, number]:
                owner, count = section, int(number)
            case line:
                arrays = _attributes(stream, line, count)
                if owner == "POINT_DATA":
                    point_data |= {unquote(name): values for name, values in arrays.items() if values.dtype != object}
    if points is None:
        raise ValueError("it has no POINTS.")
    return Mesh(points, vtk_cells.mesh_cells(points, blocks), point_data), title


def holds_image(start: bytes) -> bool:
    """Whether a file that begins so holds STRUCTURED_POINTS."""
    header = _HEADER.match(start.removeprefix(codecs.BOM_UTF8))
    return header is not None and header[3].upper() == b"STRUCTURED_POINTS"


def parse_image(content: bytes) -> Image:
    """The first array of STRUCTURED_POINTS. VTK has no anatomical axes, so they are taken for LPS."""
    header = _HEADER.search(content[:2048])
    if header is None or not holds_image(content[:2048]):
        raise wrong_format(content, "an image: a legacy VTK file of STRUCTURED_POINTS")
    stream = _Stream(content, header.end(), header[2].upper() == b"BINARY")
    grid = {"ORIGIN": np.zeros(3), "SPACING": np.ones(3), "DIMENSIONS": np.zeros(3)}
    count, in_cells = 0, False
    while words := stream.words():
        match [words[0].upper().replace("ASPECT_RATIO", "SPACING"), *words[1:]]:
            case [name, *numbers] if name in grid:
                grid[name] = parse_numbers(" ".join(numbers)).reshape(grid[name].shape)
            case ["POINT_DATA" | "CELL_DATA" as section, number]:
                count, in_cells = int(number), section == "CELL_DATA"
            case line if (arrays := _attributes(stream, line, count)) and count:
                size = np.maximum(grid["DIMENSIONS"].astype(int) - in_cells, 1)
                values = next(iter(arrays.values()))
                if values.shape != (size.prod(),):
                    raise ValueError(f"its array has shape {values.shape}, not one value for each of {size.tolist()}.")
                origin = grid["ORIGIN"] + in_cells * grid["SPACING"] / 2
                axes = np.diag(np.sign(grid["SPACING"]))
                return Image.from_stack(values.reshape(size[::-1]), origin, np.abs(grid["SPACING"]), axes)
    raise ValueError("it is cut short: it has no array of values.")


def write(mesh: Mesh, note: str, path: Path) -> None:
    """Write binary version 3.0, which every VTK, ITK and Scalismo reads."""
    cells = vtk_cells.cells_to_write(mesh)
    count, width = cells.shape
    section = {1: "VERTICES", 2: "LINES", 3: "POLYGONS", 4: "CELLS"}[width]
    dataset = "UNSTRUCTURED_GRID" if width == 4 else "POLYDATA"
    counted = np.column_stack([np.full(count, width), cells]).astype(np.int32)
    parts = [(f"POINTS {mesh.n_points} double", mesh.points), (f"{section} {count} {counted.size}", counted)]
    if width == 4:
        parts.append((f"CELL_TYPES {count}", np.full(count, vtk_cells.TETRA, np.int32)))
    opening = f"POINT_DATA {mesh.n_points}\nFIELD FieldData {len(mesh.point_data)}\n"
    for name, values in mesh.point_data.items():
        layout = f"{values[0].size} {mesh.n_points} {_NAMES[values.dtype.str[1:]]}"
        parts.append((f"{opening}{quote(name)} {layout}", values))
        opening = ""
    with path.open("wb") as file:
        file.write(f"# vtk DataFile Version 3.0\n{note}\nBINARY\nDATASET {dataset}\n".encode())
        for line, values in parts:
            file.writelines([f"{line}\n".encode(), values.astype(values.dtype.newbyteorder(">")).tobytes(), b"\n"])


def _after(stream: _Stream, keyword: str) -> str:
    words = stream.words()
    if len(words) != 2 or words[0].upper() != keyword:
        raise ValueError(f"it is cut short or damaged: {keyword} is missing.")
    return words[1]


def _cells(stream: _Stream, count: int, size: int) -> tuple[Array, Array]:
    """The point ids of a section's cells, and how many belong to each."""
    if stream.is_at("OFFSETS"):  # From version 5.
        offsets = stream.array(_after(stream, "OFFSETS"), count)
        return stream.array(_after(stream, "CONNECTIVITY"), size), np.diff(offsets.astype(np.intp))
    values = stream.array("int", size)  # Each cell is led by its count.
    if 0 < count <= size and size % count == 0 and (values[:: size // count] == size // count - 1).all():
        starts = np.arange(0, size, size // count)
    else:
        found, position = [], 0
        while position < size:
            found.append(position)
            position += 1 + max(0, values.item(position))
        starts = np.array(found, dtype=np.intp)
    if len(starts) != count:
        raise ValueError(f"it declares {count:,} cells, but lists {len(starts):,}.")
    return np.delete(values, starts), values[starts]


def _attributes(stream: _Stream, words: list[str], count: int) -> dict[str, Array]:
    """The arrays that follow this line of keywords, in a section about `count` points or cells."""
    colour = "unsigned_char" if stream.is_binary else "float"
    match words:
        case ["SCALARS", name, kind, *components]:
            if stream.is_at("LOOKUP_TABLE"):
                stream.words()
            return {name: stream.array(kind, count, int(components[0]) if components else 1)}
        case [keyword, name, kind] if keyword in _COMPONENTS:
            return {name: stream.array(kind, count, _COMPONENTS[keyword])}
        case ["TEXTURE_COORDINATES", name, dim, kind]:
            return {name: stream.array(kind, count, int(dim))}
        case ["COLOR_SCALARS", name, channels]:
            return {name: stream.array(colour, count, int(channels))}
        case ["LOOKUP_TABLE", _, size]:
            stream.array(colour, int(size), 4)
            return {}
        case ["FIELD", _, number]:
            arrays = {}
            for _ in range(int(number)):
                match stream.words():
                    case [name, width, length, kind]:
                        arrays[name] = stream.array(kind, int(length), int(width))
                    case line if line != ["NULL_ARRAY"]:
                        raise ValueError("it is cut short or damaged: an array of a FIELD is missing.")
            return arrays
    raise ValueError(f"it is cut short or damaged: {' '.join(words)[:40]!r} does not begin a section.")
