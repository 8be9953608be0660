"""Geomview's OFF, with polygons, colours and normals. meshio reads only bare triangles."""

import codecs
import re

import numpy as np

from mcmc_shape.geometry.mesh import Mesh
from mcmc_shape.io.cells import triangles_of_polygons
from mcmc_shape.io.files import MAX_CELLS, MAX_POINTS, parse_numbers, require_at_most, wrong_format

_HEADER = re.compile(rb"\s*(?:ST)?C?N?OFF\s*(\d+)[ \t]+(\d+)[^\r\n]*")
_COMMENT = re.compile(rb"#[^\r\n]*")


def parse(content: bytes) -> tuple[Mesh, str]:
    """The mesh and the comments at its start."""
    text = _COMMENT.sub(b"", content.removeprefix(codecs.BOM_UTF8))
    header = _HEADER.match(text)
    if header is None:
        if re.match(rb"\s*\w*(?:OFF\s+BINARY|[4n]OFF)", text):
            raise ValueError("binary OFF, and OFF in other dimensions than 3, are not supported. Convert it to .ply.")
        raise wrong_format(content, "an OFF file, which begins with OFF and its numbers of vertices and faces")
    n_points, n_faces = map(int, header.groups())
    require_at_most(n_points, MAX_POINTS, "points")
    require_at_most(n_faces, MAX_CELLS, "faces")
    lines = [line for line in text[header.end() :].splitlines() if line.strip()]
    if len(lines) != n_points + n_faces:
        raise ValueError(f"it declares {n_points:,} vertices and {n_faces:,} faces, but has {len(lines):,} lines.")
    coordinates = parse_numbers(b" ".join(word for line in lines[:n_points] for word in line.split()[:3]))
    sizes = parse_numbers(b" ".join(line.split()[0] for line in lines[n_points:]), np.int64)
    faces = zip(lines[n_points:], sizes.tolist(), strict=True)
    ids = parse_numbers(b" ".join(b" ".join(line.split()[1 : size + 1]) for line, size in faces), np.int64)
    if len(coordinates) != 3 * n_points or len(ids) != sum(sizes.tolist()):
        raise ValueError("one of its vertices or faces is incomplete.")
    points = coordinates.reshape(-1, 3)
    note = b" ".join(_COMMENT.findall(content[:4096])).decode("latin-1")
    return Mesh(points, triangles_of_polygons(points, ids, sizes)), note
