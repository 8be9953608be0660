"""Abaqus `.inp` and Gmsh `.msh` through meshio, which is given only their nodes and elements.

Left to itself, it follows includes, keeps only the last block of nodes, and refuses sound files over their sets.
"""

import io
import re
import struct
import tempfile
from collections.abc import Callable
from contextlib import redirect_stderr
from pathlib import Path
from typing import Any

import numpy as np

from mcmc_shape.arrays import Array
from mcmc_shape.geometry.mesh import Mesh
from mcmc_shape.io import vtk_cells
from mcmc_shape.io.files import MAX_POINTS, parse_numbers, require_at_most, wrong_format

_MAX_TAG = 50_000_000
_TYPES = {"vertex": vtk_cells.VERTEX, "line": vtk_cells.LINE, "triangle": vtk_cells.TRIANGLE, "quad": vtk_cells.QUAD}
_TYPES |= {"tetra": vtk_cells.TETRA}
# Keywords that make or move nodes, or fetch them from elsewhere.
_NOT_FOLLOWED = ("INCLUDE", "SYSTEM", "NGEN", "NFILL", "NCOPY", "NMAP", "ELGEN", "ELCOPY")
# meshio lists only some of the names under which Abaqus has each shape.
_ALIASES = {r"D?C3D4\w*": "C3D4", r"D?C3D10\w*": "C3D10", r"(?:S|M3D|SFM3D|CP[SE])3[A-Z]*": "S3"}
_ALIASES |= {r"(?:S|R3D|M3D|SFM3D|CP[SE])4[A-Z]*": "S4", r"(?:S|M3D|SFM3D|CP[SE])6[A-Z]*": "STRI65"}


def parse_abaqus(content: bytes) -> tuple[Mesh, str]:
    import meshio

    text = re.sub(r"(?m)^\*\*.*\n?", "", io.TextIOWrapper(io.BytesIO(content), "utf-8-sig").read().upper())
    if max(len(re.findall(rf"(?m)^\*{keyword}\b", text)) for keyword in ("PART", "INSTANCE")) > 1:
        raise ValueError("it has several parts or instances. Export the one that is wanted by itself.")
    nodes, elements = [], []
    # What follows the instance belongs to the assembly, such as its reference points.
    for block in re.split(r"(?m)^[ \t]*\*", re.split(r"(?m)^\*END INSTANCE", text)[0])[1:]:
        line, _, data = block.partition("\n")
        keyword, line = line.partition(",")[0].strip(), line.replace(" ", "")
        is_elsewhere = keyword in ("NODE", "ELEMENT") and re.search("INPUT=|SYSTEM=[CS]", line)
        if keyword in _NOT_FOLLOWED or is_elsewhere or (keyword == "INSTANCE" and re.search("[1-9]", data)):
            raise ValueError(f"its *{line[:40]} moves or adds nodes, which is not supported. Export a flat input file.")
        if keyword == "NODE":
            nodes += [row.rstrip(", ") for row in data.split("\n") if row.strip()]
        elif keyword == "ELEMENT" and (kind := re.search(r"TYPE=(\w+)", line)) and data.strip():
            name = next((name for alias, name in _ALIASES.items() if re.fullmatch(alias, kind[1])), kind[1])
            elements.append(f"*ELEMENT,TYPE={name}\n{data}")
    if not nodes:
        raise wrong_format(content, "an Abaqus input file with nodes")
    require_at_most(len(nodes), MAX_POINTS, "points")
    if len({row.partition(",")[0].strip() for row in nodes}) < len(nodes):
        raise ValueError("some of its nodes have the same number.")
    return _mesh(meshio.abaqus.read, io.StringIO("\n".join(["*NODE", *nodes, *elements]))), ""


def parse_gmsh(content: bytes) -> tuple[Mesh, str]:
    import meshio

    if content.lstrip().startswith(b"("):
        raise ValueError("the ANSYS Fluent format is not supported. Convert it to .vtu, for example with meshio.")
    if b"$MeshFormat" not in content[:65536]:
        raise wrong_format(content, "a Gmsh file of version 2 or 4.1")
    form, nodes, elements = (_section(content, name) for name in (b"MeshFormat", b"Nodes", b"Elements"))
    _check_nodes(form.split()[1], form.split()[2] == b"1", nodes.partition(b"\n")[2].rpartition(b"$EndNodes")[0])
    with tempfile.TemporaryDirectory() as folder:  # NumPy reads its numbers only from a real file.
        (file := Path(folder, "mesh.msh")).write_bytes(form + nodes + elements)
        return _mesh(meshio.gmsh.read, file), ""


def _section(content: bytes, name: bytes) -> bytes:
    start, end = content.find(b"$" + name), content.find(b"$End" + name)
    if not 0 <= start < end:
        raise ValueError(f"it is cut short, or has no section ${name.decode()}.")
    return content[start:end] + b"$End" + name + b"\n"


def _check_nodes(version: bytes, is_binary: bool, nodes: bytes) -> None:
    """meshio would make up nodes that are declared and not listed, and fill an array as long as the highest number."""
    if version in (b"4", b"4.0"):
        raise ValueError("Gmsh's format 4.0 is not supported. Save it again in Gmsh.")
    if version.startswith(b"2"):
        count, _, listed = nodes.partition(b"\n")
        declared, tags = int(count), np.arange(len(listed) // 28) if is_binary else parse_numbers(listed)[::4]
    else:
        declared, tags = _binary_tags(nodes) if is_binary else _text_tags(parse_numbers(nodes))
    require_at_most(declared, MAX_POINTS, "points")
    if len(tags) != declared:
        raise ValueError(f"it declares {declared:,} nodes, but lists {len(tags):,}.")
    require_at_most(int(tags.max(initial=0)), _MAX_TAG, "as a node's number")


def _text_tags(numbers: Array) -> tuple[int, Array]:
    """The count of nodes in format 4.1, and their numbers. A block has 4 values, then its numbers, then its points."""
    at, blocks = 4, [np.empty(0)]
    while at + 4 <= len(numbers):
        count = max(int(numbers[at + 3]), 0)
        blocks.append(numbers[at + 4 : at + 4 + count])
        at += 4 + 4 * count
    return int(numbers[1]), np.concatenate(blocks)


def _binary_tags(nodes: bytes) -> tuple[int, Array]:
    at, blocks = 32, [np.empty(0)]
    while at + 20 <= len(nodes):
        count = min(struct.unpack_from("=Q", nodes, at + 12)[0], (len(nodes) - at - 20) // 32)
        blocks.append(np.frombuffer(nodes, np.uint64, count, at + 20))
        at += 20 + 32 * count
    return struct.unpack_from("=Q", nodes, 8)[0], np.concatenate(blocks)


def _mesh(read: Callable[[Any], Any], source: object) -> Mesh:
    import meshio

    try:
        with redirect_stderr(io.StringIO()):  # Its remarks are about tags, which are not used.
            found = read(source)
    except KeyError as error:
        raise ValueError(f"its elements refer to a node or a type, {error.args[0]}, that is not known.") from None
    except MemoryError:  # NumPy makes room for a declared count before it reads.
        raise ValueError("it declares more elements than memory can hold, so it is probably damaged.") from None
    except (meshio.ReadError, ValueError, IndexError) as error:
        raise ValueError(f"meshio cannot read its nodes and elements. {error}") from None
    blocks = []
    for block in found.cells:
        if (shape := block.type.rstrip("0123456789")) not in _TYPES:
            raise ValueError(f"it has {shape} elements. Convert them to tetrahedra or triangles.")
        ids = block.data[:, : vtk_cells.CORNERS[_TYPES[shape]]]  # Corners come before the nodes on edges.
        blocks.append(vtk_cells.Block.checked(ids.ravel(), np.full(len(ids), ids.shape[1]), _TYPES[shape]))
    cells = vtk_cells.mesh_cells(found.points, blocks)
    if cells is not None:  # An element is listed once for each group that it is in.
        cells = cells[np.sort(np.unique(cells, axis=0, return_index=True)[1])]
    return Mesh(found.points, cells)
