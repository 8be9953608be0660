"""PLY, in text or binary. Further properties of the vertices are the mesh's point arrays."""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

import numpy as np

from mcmc_shape.arrays import Array
from mcmc_shape.geometry.mesh import Mesh
from mcmc_shape.io.cells import triangles_of_polygons, triangles_of_strips
from mcmc_shape.io.files import MAX_CELLS, MAX_POINTS, parse_numbers, require_at_most, wrong_format

_NAMES = {"i1": "char", "u1": "uchar", "i2": "short", "u2": "ushort", "i4": "int", "u4": "uint"}
_NAMES |= {"f4": "float", "f8": "double"}
_CODES = {name: code for code, short in _NAMES.items() for name in (short, np.dtype(code).name)}
_BYTE_ORDERS = {"binary_little_endian": "<", "binary_big_endian": ">", "ascii": None}
_COLOURS = ("red", "green", "blue", "alpha")
_MAX_HEADER_BYTES = 100_000


class _Property(NamedTuple):
    name: str
    code: str
    count_code: str | None = None  # Set for a list, which is led by its length.


@dataclass
class _Element:
    name: str
    count: int
    properties: list[_Property] = field(default_factory=list)


class _Body:
    """The data after the header. Text is first turned into doubles, so that one reader serves both forms."""

    def __init__(self, content: bytes, byte_order: str | None) -> None:
        self._order = byte_order
        self._position = 0
        self._content = content if byte_order else parse_numbers(content).tobytes()

    def read(self, element: _Element) -> dict[str, Array]:
        """Each property's values. Those of a list are run together, with the lengths under `name lengths`."""
        if not element.properties:
            return {}
        self._require(element.count * sum(self._type(p.count_code or p.code).itemsize for p in element.properties))
        parts: dict[str, bytearray] = defaultdict(bytearray)
        remaining, run = element.count, 1
        # A run of rows whose lists have equal lengths is one array of records; usually that is all of them.
        while remaining:
            layout = self._layout(element)
            fitting = (len(self._content) - self._position) // layout.itemsize
            records = np.frombuffer(self._content, layout, min(remaining, fitting, 16 * run), self._position)
            run = len(records)
            for lengths in (records[f"{p.name} lengths"] for p in element.properties if p.count_code):
                run = min(run, int((lengths != lengths[0]).argmax()) or run)
            for name in layout.names or ():
                parts[name] += records[name][:run].tobytes()
            self._position += run * layout.itemsize
            remaining -= run
        return {name: np.frombuffer(part, layout[name].base) for name, part in parts.items()}

    def require_end(self) -> None:
        if self._content[self._position :].strip(b" \r\n\0" if self._order else b""):
            raise ValueError("it has more data than its header declares.")

    def _layout(self, element: _Element) -> np.dtype:
        """The type of the next row."""
        fields: list[tuple[str, np.dtype, tuple[int, ...]]] = []
        size = 0
        for name, code, count_code in element.properties:
            length = 1
            if count_code:
                counter = self._type(count_code)
                self._require(size + counter.itemsize)
                length = int(np.frombuffer(self._content, counter, 1, self._position + size)[0])
                fields.append((f"{name} lengths", counter, ()))
                size += counter.itemsize
            fields.append((name, self._type(code), (length,)))
            size += length * self._type(code).itemsize
            self._require(size)
        return np.dtype(fields)

    def _type(self, code: str) -> np.dtype:
        return np.dtype(self._order + code if self._order else np.float64)

    def _require(self, size: int) -> None:
        if not 0 <= size <= len(self._content) - self._position:
            raise ValueError("it is cut short: it has less data than its header declares.")


def parse(content: bytes) -> tuple[Mesh, str]:
    """The mesh and the file's header."""
    if not content.removeprefix(b"\xef\xbb\xbf").startswith(b"ply"):
        raise wrong_format(content, "a PLY file")
    end = re.search(rb"[\r\n]end_header[ \t]*(\r\n|\n|\r)", content[:_MAX_HEADER_BYTES])
    if end is None:
        raise ValueError("it is cut short: its header has no 'end_header'.")
    header = content[: end.start()].decode("latin-1")
    byte_order, elements = _parse_header(header)
    body = _Body(content[end.end() :], byte_order)
    data = {element.name: body.read(element) for element in elements}
    body.require_end()
    vertices = data.get("vertex", {})
    if not {"x", "y"} <= vertices.keys():
        raise ValueError("it has no vertices with x and y.")
    points = np.column_stack([vertices[axis] for axis in "xyz" if axis in vertices])
    properties = next(element.properties for element in elements if element.name == "vertex")
    extra = {p.name: vertices[p.name].astype(p.code) for p in properties if not p.count_code and p.name not in [*"xyz"]}
    return Mesh(points, _cells(points, data), _regrouped(extra)), header


def holds(name: str, values: Array) -> bool:
    """Whether a point array can be written. Scalismo refuses a file with any but normals, colours and texture."""
    if name in _COLOURS:
        return values.ndim == 1 and np.array_equal(values.astype(np.uint8), values)
    return values.ndim == 1 and name in ("nx", "ny", "nz", "s", "t", "u", "v", "texture_u", "texture_v")


def write(mesh: Mesh, note: str, path: Path) -> None:
    """Write single precision, as Scalismo needs."""
    columns = dict(zip("xyz", mesh.points.T, strict=True)) | mesh.point_data
    codes = {name: "u1" if name in _COLOURS else "f4" for name in columns}
    lines = ["ply", "format binary_little_endian 1.0", f"comment {note}", f"element vertex {mesh.n_points}"]
    lines += [f"property {_NAMES[code]} {name}" for name, code in codes.items()]
    body = np.rec.fromarrays(
        list(columns.values()), dtype=[(name, "<" + code) for name, code in codes.items()]
    ).tobytes()
    if mesh.cells is not None and mesh.cells.shape[1] == 2:
        lines += [f"element edge {len(mesh.cells)}", "property int vertex1", "property int vertex2"]
        body += mesh.cells.astype("<i4").tobytes()
    else:  # Scalismo needs the element for a cloud too.
        cells = np.empty((0, 3)) if mesh.cells is None else mesh.cells
        lines += [f"element face {len(cells)}", "property list uchar int vertex_indices"]
        faces = np.empty(len(cells), [("length", "u1"), ("ids", "<i4", 3)])
        faces["length"], faces["ids"] = 3, cells
        body += faces.tobytes()
    path.write_bytes("\n".join([*lines, "end_header\n"]).encode() + body)


def _parse_header(header: str) -> tuple[str | None, list[_Element]]:
    form, elements = None, []
    for line in re.split(r"[\r\n]+", header)[1:]:
        match line.split():
            case ["format", name, _] if name in _BYTE_ORDERS:
                form = name
            case ["element", name, count] if count.isdecimal():
                require_at_most(int(count), MAX_POINTS if name == "vertex" else MAX_CELLS, f"{name} elements")
                elements.append(_Element(name, int(count)))
            case ["property", "list", count, kind, name] if elements and {count, kind} <= _CODES.keys():
                elements[-1].properties.append(_Property(name, _CODES[kind], _CODES[count]))
            case ["property", kind, name] if elements and kind in _CODES:
                elements[-1].properties.append(_Property(name, _CODES[kind]))
            case ["format" | "element" | "property", *_]:
                raise ValueError(f"its header line {line[:60]!r} is not valid PLY.")
    if form is None:
        raise ValueError("its header has no 'format' line.")
    return _BYTE_ORDERS[form], elements


def _cells(points: Array, data: dict[str, dict[str, Array]]) -> Array | None:
    triangles = []
    if faces := data.get("face"):
        triangles.append(triangles_of_polygons(points, *_lists(faces)))
    if strips := data.get("tristrips"):
        triangles.append(_triangles_of_strips(*_lists(strips)))
    if triangles:
        return np.concatenate(triangles)
    if edges := data.get("edge"):
        return _whole(np.column_stack([edges["vertex1"], edges["vertex2"]]))
    return None


def _lists(element: dict[str, Array]) -> tuple[Array, Array]:
    name = "vertex_index" if "vertex_index" in element else "vertex_indices"
    return _whole(element[name]), _whole(element[f"{name} lengths"])


def _triangles_of_strips(ids: Array, sizes: Array) -> Array:
    """Within a list, -1 ends a strip, and a repeated vertex turns it without making a triangle."""
    ids = np.insert(ids, np.cumsum(sizes), -1)
    sizes = np.diff(np.flatnonzero(ids == -1), prepend=-1) - 1
    triangles = triangles_of_strips(ids[ids != -1][np.repeat(sizes > 2, sizes)], sizes[sizes > 2])
    return triangles[(triangles != np.roll(triangles, 1, axis=1)).all(axis=1)]


def _whole(values: Array) -> Array:
    ids = values.astype(np.intp)
    if (ids != values).any():
        raise ValueError("its cells have vertex ids that are not whole numbers.")
    return ids


def _regrouped(columns: dict[str, Array]) -> dict[str, Array]:
    """Point arrays by their real names, with the properties `name[0]`, `name[1]`, ... joined again."""
    arrays, components = {}, defaultdict(list)
    for title, values in columns.items():
        if match := re.fullmatch(r"(.*)\[\d+\]", title):
            components[unquote(match[1])].append(values)
        else:
            arrays[unquote(title)] = values
    return arrays | {name: np.column_stack(parts) for name, parts in components.items()}
