"""VTK's XML formats: polygonal data, `.vtp`, and unstructured grids, `.vtu`."""

import base64
import bisect
import lzma
import re
import zlib
from pathlib import Path
from typing import Any, Literal
from xml.etree.ElementTree import Element, ElementTree, SubElement, indent

import numpy as np

from mcmc_shape.arrays import Array
from mcmc_shape.geometry.mesh import Mesh
from mcmc_shape.io import vtk_cells
from mcmc_shape.io.files import MAX_CELLS, MAX_POINTS, parse_numbers, require_at_most, wrong_format
from mcmc_shape.io.safe_xml import parse_xml
from mcmc_shape.io.vtk_cells import Block

MAX_UNPACKED_BYTES = 2_000_000_000
_SECTIONS = {
    "Verts": vtk_cells.POLY_VERTEX,
    "Lines": vtk_cells.POLY_LINE,
    "Polys": vtk_cells.POLYGON,
    "Strips": vtk_cells.STRIP,
    "Cells": None,
}
_DECOMPRESSORS: dict[str, Any] = {
    "vtkZLibDataCompressor": zlib.decompressobj,
    "vtkLZMADataCompressor": lzma.LZMADecompressor,
}
_TYPES = ["Int8", "UInt8", "Int16", "UInt16", "Int32", "UInt32", "Int64", "UInt64", "Float32", "Float64"]


class _Arrays:
    """Decodes a file's arrays, which are text, base64 or raw, in place or appended, and perhaps compressed."""

    def __init__(self, root: Element, appended: bytes) -> None:
        self._order: Literal["<", ">"] = ">" if root.get("byte_order") == "BigEndian" else "<"
        self._word = self._type(root.get("header_type", "UInt32"))
        self._compressor = root.get("compressor")
        tag, _, self._appended = appended.rpartition(b"</AppendedData")[0].partition(b"_")
        self._is_raw = b"raw" in tag
        offsets = [int(element.attrib["offset"]) for element in root.iter() if "offset" in element.attrib]
        self._offsets = sorted([*offsets, len(self._appended)])
        self._unpacked = 0

    def numbers(self, element: Element | None, count: int, what: str) -> Array:
        """The array in `element`, which must have `count` rows."""
        if element is None:
            raise ValueError(f"its array of {what} is missing.")
        dtype, components = self._type(element.attrib["type"]), int(element.get("NumberOfComponents") or 1)
        values = self._values(element, dtype, count * components)
        if len(values) != count * components:
            raise ValueError(
                f"its array of {what} has {len(values):,} values, but {count * components:,} are declared."
            )
        return values.astype(dtype.newbyteorder("=")).reshape((count,) if components == 1 else (count, components))

    def string(self, element: Element) -> str:
        """The first text or number of a field."""
        if element.get("type") != "String":
            return " ".join(map(str, self.numbers(element, int(element.get("NumberOfTuples", 1)), "a field")[:1]))
        return self._values(element, np.dtype("u1"), 1000).astype("u1").tobytes().partition(b"\0")[0].decode("latin-1")

    def _type(self, name: str) -> np.dtype:
        if name not in _TYPES:
            raise ValueError(f"it has an array of the unsupported type {name!r}.")
        return np.dtype(name.lower()).newbyteorder(self._order)

    def _values(self, element: Element, dtype: np.dtype, most: int) -> Array:
        self._unpacked += max(most, 0) * dtype.itemsize
        require_at_most(self._unpacked, MAX_UNPACKED_BYTES, "bytes of arrays")
        text = "".join([element.text or "", *(child.tail or "" for child in element)]).strip()
        if most <= 0 or element.get("format", "ascii") == "ascii":
            return parse_numbers(text if most > 0 else "", np.float64 if dtype.kind == "f" else np.int64)
        if element.get("format") == "appended":
            start = int(element.attrib["offset"])
            end = self._offsets[min(bisect.bisect(self._offsets, start), len(self._offsets) - 1)]
            packed = self._appended[start:end] if self._is_raw else _from_base64(self._appended[start:end])
        else:
            packed = _from_base64(text.encode())
        try:
            return np.frombuffer(self._unpack(packed, most * dtype.itemsize), dtype)
        except (zlib.error, lzma.LZMAError):
            raise ValueError("its compressed data is damaged.") from None

    def _unpack(self, packed: bytes, most: int) -> bytes | bytearray:
        """The data after its header of sizes; never more than `most` bytes and one, whatever that declares."""
        word = self._word.itemsize
        first = int(np.frombuffer(packed, self._word, 1)[0])
        if not self._compressor:
            return packed[word : word + first]
        if self._compressor not in _DECOMPRESSORS:
            raise ValueError(f"it is compressed with {self._compressor}. Save it with ZLib, LZMA or no compression.")
        data, position = bytearray(), (3 + first) * word
        for size in np.frombuffer(packed[3 * word : position], self._word).tolist():
            decompressor = _DECOMPRESSORS[self._compressor]()
            data += decompressor.decompress(packed[position : position + size], most + 1 - len(data))
            position += size
            if len(data) > most or not decompressor.eof:
                raise ValueError("its compressed data does not have the declared size.")
        return data


def parse(content: bytes) -> tuple[Mesh, str]:
    """The mesh, and the fields that describe its coordinates as a note."""
    if b"<VTKFile" not in content[:4096]:
        raise wrong_format(content, "a VTK XML file")
    if b"</VTKFile>" not in content[-1024:]:
        raise ValueError("it is cut short: it does not end with </VTKFile>.")
    markup, has_appended, appended = content.partition(b"<AppendedData")  # Raw data is not valid XML.
    root = parse_xml(markup + b"</VTKFile>" if has_appended else markup)
    if root.get("type") not in ("PolyData", "UnstructuredGrid"):
        raise ValueError(f"it holds {root.get('type')}, but a mesh is needed: PolyData or UnstructuredGrid.")
    arrays, points, blocks, point_data, total = _Arrays(root, appended), [], [], [], 0
    for piece in root.iterfind("*/Piece"):
        count = int(piece.attrib["NumberOfPoints"])
        require_at_most(total + count, MAX_POINTS, "points")
        points.append(arrays.numbers(piece.find("Points/DataArray"), count, "points"))
        blocks += [block._replace(ids=block.ids + total) for block in _blocks(piece, arrays)]
        numeric = {item.get("Name", ""): item for item in piece.iterfind("PointData/*") if item.get("type") in _TYPES}
        point_data.append({name: arrays.numbers(item, count, repr(name)) for name, item in numeric.items()})
        total += count
    if total == 0:
        raise ValueError("it has no points.")
    joined = {name: np.concatenate([part[name] for part in point_data]) for name in point_data[0]}
    fields = [item for item in root.iterfind("*/FieldData/*") if item.get("Name") in ("SPACE", "DIMENSION")]
    note = " ".join(f"{item.get('Name')}={arrays.string(item)}" for item in fields)
    vertices = np.concatenate(points)
    return Mesh(vertices, vtk_cells.mesh_cells(vertices, blocks), joined), note


def write(mesh: Mesh, note: str, path: Path) -> None:
    cells = vtk_cells.cells_to_write(mesh)
    count, width = cells.shape
    kind = "UnstructuredGrid" if path.suffix.lower() == ".vtu" else "PolyData"
    section = "Cells" if kind == "UnstructuredGrid" else {1: "Verts", 2: "Lines", 3: "Polys"}[width]
    root = Element("VTKFile", type=kind, version="1.0", byte_order="LittleEndian", header_type="UInt64")
    dataset = SubElement(root, kind)
    fields = SubElement(dataset, "FieldData")
    for name, value in re.findall(r"(\w+)=(\w+)", note):
        if value.isdecimal():
            SubElement(fields, "DataArray", type="Int32", Name=name, NumberOfTuples="1", format="ascii").text = value
        elif kind == "PolyData":  # Slicer's SPACE. meshio refuses a .vtu with text, and Slicer takes LPS without it.
            field = SubElement(fields, "Array", type="String", Name=name, NumberOfTuples="1", format="ascii")
            field.text = " ".join(map(str, value.encode() + b"\0"))
    piece = SubElement(dataset, "Piece", {"NumberOfPoints": str(mesh.n_points), f"NumberOf{section}": str(count)})
    topology = {"connectivity": cells.ravel(), "offsets": width * np.arange(1, count + 1)}
    if section == "Cells":
        topology["types"] = np.full(count, vtk_cells.TYPE_OF_WIDTH[width], np.uint8)
    for tag, arrays in {"PointData": mesh.point_data, "Points": {"Points": mesh.points}, section: topology}.items():
        SubElement(piece, tag).extend(_element(name, values) for name, values in arrays.items())
    indent(root)
    ElementTree(root).write(path, encoding="utf-8", xml_declaration=True)


def _blocks(piece: Element, arrays: _Arrays) -> list[Block]:
    blocks = []
    for section, kind in _SECTIONS.items():
        count = int(piece.get(f"NumberOf{section}", 0))
        require_at_most(count, MAX_CELLS, "cells")
        if count:
            found = {item.get("Name"): item for item in piece.iterfind(f"{section}/DataArray")}
            ends = arrays.numbers(found.get("offsets"), count, "offsets").astype(np.intp)
            ids = arrays.numbers(found.get("connectivity"), int(ends[-1]), "connectivity")
            types = kind or arrays.numbers(found.get("types"), count, "cell types")
            blocks.append(Block.checked(ids, np.diff(ends, prepend=0), types))
    return blocks


def _from_base64(text: bytes) -> bytes:
    """The header and the data may be encoded one after the other, each with padding of its own."""
    return b"".join(base64.b64decode(part + b"==") for part in text.split(b"=") if part.strip())


def _element(name: str, values: Array) -> Element:
    kind = next(kind for kind in _TYPES if kind.lower() == values.dtype.name)
    element = Element("DataArray", type=kind, Name=name, format="binary")
    if values.ndim > 1:  # Told that there is one component, meshio makes a column of the array.
        element.set("NumberOfComponents", str(values.shape[1]))
    data = values.astype(values.dtype.newbyteorder("<")).tobytes()
    element.text = base64.b64encode(len(data).to_bytes(8, "little") + data).decode()
    return element
