"""STL, whose vertices are numbered as Scalismo does: equal corners are merged, in order of first appearance."""

import codecs
import re
from pathlib import Path

import numpy as np

from mcmc_shape.arrays import Array
from mcmc_shape.geometry.mesh import Mesh, area_vectors
from mcmc_shape.io.files import MAX_CELLS, parse_numbers, require_at_most, wrong_format

_FACET = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("attribute", "<u2")])
_HEADER_BYTES = 84


def parse(content: bytes) -> tuple[Mesh, str]:
    """The mesh and the file's header note."""
    count = int.from_bytes(content[80:_HEADER_BYTES], "little")
    spare = len(content) - _HEADER_BYTES - count * _FACET.itemsize
    start = content[:512].removeprefix(codecs.BOM_UTF8).lstrip()
    # A binary file may also begin with "solid", so its length decides. Some programs pad it by a few bytes.
    if 0 <= spare < _FACET.itemsize:
        require_at_most(count, MAX_CELLS, "triangles")
        corners, note = np.frombuffer(content, _FACET, count, _HEADER_BYTES)["corners"].reshape(-1, 3), content[:80]
    elif start.lower().startswith(b"solid") and b"\0" not in start:
        corners, note = _ascii_corners(content.lower()), start.splitlines()[0]
    elif b"\0" in content[:_HEADER_BYTES] and len(content) >= _HEADER_BYTES and not start.startswith(b"\x89HDF"):
        raise ValueError(
            f"it is cut short, or not an STL file: it declares {count:,} triangles, "
            f"which take {len(content) - spare:,} bytes, but has {len(content):,}."
        )
    else:
        raise wrong_format(content, "a complete STL file")
    if len(corners) == 0:
        raise ValueError("it has no triangles.")
    return _merged(corners), note.decode("latin-1")


def write(mesh: Mesh, note: str, path: Path) -> None:
    if mesh.cells is None or mesh.cells.shape[1] != 3:
        raise ValueError("STL holds only triangles. Write outlines and point clouds as .vtp, .vtk, .ply or .obj.")
    areas = area_vectors(mesh.points, mesh.cells)
    lengths = np.linalg.norm(areas, axis=1, keepdims=True)
    facets = np.zeros(len(mesh.cells), _FACET)
    facets["normal"], facets["corners"] = areas / np.where(lengths > 0, lengths, 1.0), mesh.points[mesh.cells]
    path.write_bytes(note.encode().ljust(80) + len(facets).to_bytes(4, "little") + facets.tobytes())


def _ascii_corners(text: bytes) -> Array:
    if b"endsolid" not in text[-1024:]:
        raise ValueError("it is cut short: it does not end with 'endsolid'.")
    lines = re.findall(rb"\svertex\s+(\S+\s+\S+\s+\S+)", re.sub(rb"solid[^\r\n]*", b"", text))
    if len(lines) != 3 * text.count(b"endloop"):
        raise ValueError("some of its facets do not have three vertices.")
    return parse_numbers(b" ".join(lines)).reshape(len(lines), 3)


def _merged(corners: Array) -> Mesh:
    order = np.lexsort(corners.T)  # Stable, so each run of equal corners begins with its first appearance.
    ordered = corners[order]
    is_first = np.concatenate([[True], (ordered[1:] != ordered[:-1]).any(axis=1)])
    firsts = order[is_first]
    is_vertex = np.zeros(len(corners), dtype=bool)
    is_vertex[firsts] = True
    ids = np.empty(len(corners), dtype=np.intp)
    ids[order] = (np.cumsum(is_vertex) - 1)[firsts][np.cumsum(is_first) - 1]
    return Mesh(corners[is_vertex], ids.reshape(-1, 3))
