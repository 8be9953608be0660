"""Reading and writing meshes."""

import re
from pathlib import Path

from mcmc_shape.arrays import Array
from mcmc_shape.geometry.landmarks import list_names
from mcmc_shape.geometry.mesh import Mesh
from mcmc_shape.io import finite_elements, obj, off, ply, stl, vtk_legacy, vtk_xml, xyz
from mcmc_shape.io.files import (
    FilePath,
    atomic_path,
    by_suffix,
    first_bytes,
    reading,
    require_at_most,
    require_instance,
    warn_left_out,
)
from mcmc_shape.io.landmarks import TABLE_SUFFIXES, read_landmarks
from mcmc_shape.io.space import Space, in_3d, in_dimension, lps_signs, stated_space

MAX_MESH_BYTES = 1_000_000_000
WRITTEN = {".stl": stl, ".ply": ply, ".obj": obj, ".vtk": vtk_legacy, ".vtp": vtk_xml, ".vtu": vtk_xml}
FORMATS = {suffix: module.parse for suffix, module in WRITTEN.items()}
FORMATS |= {".off": off.parse, ".inp": finite_elements.parse_abaqus, ".msh": finite_elements.parse_gmsh}
_CLOUD_SUFFIXES = (*TABLE_SUFFIXES, ".pts")


def read_mesh(path: FilePath, *, space: Space | None = None, dim: int | None = None) -> Mesh:
    """Read STL, PLY, OBJ, OFF, VTK, VTP, VTU, Abaqus `.inp` or Gmsh `.msh`, or a table of points as a cloud.

    Vertices keep their order, and are in LPS. `space` says which coordinate system the file is in, whatever its
    header claims. `dim` is the dimension that is needed: 2 turns a mesh stored with z = 0 into 2D, which happens by
    itself to those that `write_mesh` wrote.
    """
    with reading(path) as file:
        parse = by_suffix(file, FORMATS | dict.fromkeys(_CLOUD_SUFFIXES), "mesh")
        if file.suffix.lower() == ".xyz" and xyz.is_plain(first_bytes(file)):
            parse = xyz.parse
        require_at_most(file.stat().st_size, MAX_MESH_BYTES, "bytes")
        mesh, note = parse(file.read_bytes()) if parse else (xyz.read_large_table(file), "")
        if mesh is None:
            cloud = read_landmarks(path, space=space, dim=dim)
            return Mesh(cloud.points[cloud.placed])
        if dim is None and re.search(r"\bDIMENSION=2\b", note) and not mesh.points[:, 2:].any():
            dim = 2
        points = in_dimension(mesh.points, dim)
        return Mesh(points * lps_signs(space or stated_space(note), points.shape[1]), mesh.cells, mesh.point_data)


def write_mesh(mesh: Mesh, path: FilePath) -> None:
    """Write the format that the file's name gives, marked as LPS.

    `.vtp`, `.vtk` and `.vtu` hold `point_data`; `.stl` and `.obj` do not. `.ply` holds what Scalismo accepts: single
    precision, normals, colours and texture coordinates. `.vtk` and `.vtu` hold tetrahedra; the others get their
    boundary. STL has no vertex numbers, so it loses correspondence.
    """
    require_instance(mesh, Mesh, "write_mesh")
    with atomic_path(path) as temporary:
        module = by_suffix(Path(path), WRITTEN, "written mesh")
        is_solid = mesh.cells is not None and mesh.cells.shape[1] == 4
        cells = mesh.surface_cells() if is_solid and temporary.suffix.lower() not in (".vtk", ".vtu") else mesh.cells
        arrays = {name: _as_columns(name, values) for name, values in mesh.point_data.items()}
        lost = [name for name, values in arrays.items() if module is ply and not ply.holds(name, values)]
        arrays = {name: values for name, values in arrays.items() if name not in lost}
        note = "SPACE=LPS" + (" DIMENSION=2" if mesh.dim == 2 else "")
        module.write(Mesh(in_3d(mesh.points), cells, arrays), f"mcmc-shape {note}", temporary)
    warn_left_out(path, [f"the point arrays {list_names(lost)}, which .vtp would hold"] if lost else [])


def _as_columns(name: str, values: Array) -> Array:
    """A point array as (n,) or (n, components), in a type that the formats know."""
    if not (name and name.isprintable()) or values.dtype.kind not in "biuf" or values.size == 0:
        raise ValueError(f"each point array needs a name and numbers, but {name!r} has type {values.dtype}.")
    values = values.astype({"b1": "u1", "f2": "f4", "f16": "f8"}.get(values.dtype.str[1:], values.dtype.str[1:]))
    return values if values.ndim == 1 else values.reshape(len(values), -1)
