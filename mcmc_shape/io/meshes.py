"""Reading and writing meshes."""

import numpy as np

from mcmc_shape.geometry.mesh import Mesh
from mcmc_shape.io.files import FilePath, atomic_path, reading


def read_mesh(path: FilePath) -> Mesh:
    import pyvista

    with reading(path) as file:
        data = pyvista.read(file)
        cells = data.regular_faces if len(data.faces) else data.lines.reshape(-1, 3)[:, 1:]
        dim = int(data.field_data.get("DIMENSION", [3])[0])
        return Mesh(data.points[:, :dim], cells, dict(data.point_data))


def write_mesh(mesh: Mesh, path: FilePath) -> None:
    import pyvista

    points, cells = np.pad(mesh.points, [(0, 0), (0, 3 - mesh.dim)]), mesh.surface_cells()
    if cells is None:
        data = pyvista.PolyData(points)
    else:
        kind = "lines" if cells.shape[1] == 2 else "faces"
        data = pyvista.PolyData(points, **{kind: pyvista.CellArray.from_regular_cells(cells)})
    data.point_data.update(mesh.point_data)
    data.field_data["DIMENSION"] = [mesh.dim]
    with atomic_path(path) as temporary:
        data.save(temporary)
