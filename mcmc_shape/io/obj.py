"""Wavefront OBJ. Vertices keep their order, however textures and normals are attached to them."""

import codecs
import io
from array import array
from pathlib import Path

import numpy as np

from mcmc_shape.geometry.mesh import Mesh
from mcmc_shape.io.cells import segments_of_polylines, triangles_of_polygons
from mcmc_shape.io.files import wrong_format


def parse(content: bytes) -> tuple[Mesh, str]:
    """The mesh and the comments before its first vertex."""
    text = content.removeprefix(codecs.BOM_UTF8).replace(b"\r\n", b"\n").replace(b"\r", b"\n").replace(b"\\\n", b" ")
    points, comments = array("d"), []
    cells = {kind: (array("q"), array("q")) for kind in (b"f", b"l")}
    for number, line in enumerate(io.BytesIO(text), 1):
        statement, _, comment = line.partition(b"#")
        kind, *words = statement.split() or [b""]
        try:
            if kind == b"v":
                x, y, z = map(float, words[:3])
                points.extend((x, y, z))
            elif kind in cells:
                # Ids count from 1, or back from the latest vertex if negative.
                ids = [int(word.partition(b"/")[0]) for word in words]
                cells[kind][0].extend(id_ - 1 if id_ >= 0 else len(points) // 3 + id_ for id_ in ids)
                cells[kind][1].append(len(ids))
            elif comment and not points:
                comments.append(comment)
        except (ValueError, OverflowError):
            raise ValueError(f"line {number}, {line[:60].strip()!r}, is not a whole vertex, face or line.") from None
    if not points:
        raise wrong_format(content, "an OBJ file with vertices")
    faces, lines = ([np.asarray(part) for part in cells[kind]] for kind in (b"f", b"l"))
    vertices = np.reshape(points, (-1, 3))
    joined = triangles_of_polygons(vertices, *faces) if len(faces[1]) else segments_of_polylines(*lines)
    return Mesh(vertices, joined), b"".join(comments).decode("latin-1")


def write(mesh: Mesh, note: str, path: Path) -> None:
    with path.open("w", encoding="ascii", newline="\n") as file:
        file.write(f"# {note}\n")
        file.writelines(f"v {x!r} {y!r} {z!r}\n" for x, y, z in mesh.points.tolist())
        if mesh.cells is not None:
            template = "l {} {}\n" if mesh.cells.shape[1] == 2 else "f {} {} {}\n"
            file.writelines(template.format(*cell) for cell in (mesh.cells + 1).tolist())
