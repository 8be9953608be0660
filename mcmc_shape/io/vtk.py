"""VTK's legacy and XML formats, through VTK itself.

Its readers trust the sizes that a file declares, and report faults only to a log, so both are checked here.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from vtkmodules import vtkCommonCore as core
from vtkmodules import vtkCommonDataModel as model
from vtkmodules.util.numpy_support import numpy_to_vtk, vtk_to_numpy

from mcmc_shape.arrays import Array
from mcmc_shape.geometry.mesh import Mesh
from mcmc_shape.io.cells import segments_of_polylines, triangles_of_polygons, triangles_of_strips
from mcmc_shape.io.files import MAX_CELLS, MAX_COMPRESSION, MAX_POINTS, require_at_most, wrong_format

_CELL_TYPES = {1: model.VTK_VERTEX, 2: model.VTK_LINE, 3: model.VTK_TRIANGLE, 4: model.VTK_TETRA}
_POLYGONS = [model.VTK_TRIANGLE, model.VTK_QUAD, model.VTK_POLYGON]
_LINES = [model.VTK_LINE, model.VTK_POLY_LINE]
_OTHERS = [model.VTK_TETRA, model.VTK_TRIANGLE_STRIP, model.VTK_VERTEX, model.VTK_POLY_VERTEX]
_LEGACY_COUNT = re.compile(
    rb"(?<![a-z_])(points|vertices|lines|polygons|triangle_strips|cells|cell_types|point_data|cell_data)"
    rb"[ \t]+(-?\d+)(?:[ \t]+(-?\d+))?",
    re.IGNORECASE,
)
_XML_COUNT = re.compile(rb"NumberOf(Points|Cells|Verts|Lines|Strips|Polys|Tuples|Components)\s*=\s*[\"']\s*(-?\d+)")
_NOTE_FIELDS = ("SPACE", "DIMENSION")


def parse_legacy(content: bytes) -> tuple[Mesh, str]:
    """The mesh in a `.vtk` file, and the file's header note."""
    from vtkmodules import vtkIOLegacy

    if not content.startswith(b"# vtk DataFile"):
        raise wrong_format(content, "a legacy VTK file")
    dataset = re.search(rb"(?im)^\s*dataset\s+(\w+)", content[:1024])
    kind = dataset[1].decode().upper() if dataset else "nothing"
    if kind not in ("POLYDATA", "UNSTRUCTURED_GRID"):
        held = "an image" if kind == "STRUCTURED_POINTS" else kind
        raise ValueError(f"it holds {held}, but a mesh is needed: POLYDATA or UNSTRUCTURED_GRID.")
    _, title, body = content.split(b"\n", 2)
    for match in _LEGACY_COUNT.finditer(body):
        for count in filter(None, match.groups()[1:]):
            _require_plausible(int(count), match[1].decode(), len(content))
    reader = vtkIOLegacy.vtkPolyDataReader() if kind == "POLYDATA" else vtkIOLegacy.vtkUnstructuredGridReader()
    for attribute in ("Scalars", "Vectors", "Normals", "Tensors", "Fields"):
        getattr(reader, f"ReadAll{attribute}On")()
    reader.ReadFromInputStringOn()
    reader.SetBinaryInputString(content, len(content))
    mesh, note = _read(reader)
    return mesh, f"{title.decode('latin-1')} {note}"


def parse_xml(content: bytes) -> tuple[Mesh, str]:
    """The mesh in a `.vtp` or `.vtu` file, and its fields as a note."""
    from vtkmodules import vtkIOXML

    markup = content.partition(b"<AppendedData")[0]
    if re.search(rb"<!(DOCTYPE|ENTITY)", markup):
        raise ValueError("it has a DOCTYPE or declares entities, which is not allowed.")
    kind = re.search(rb"<VTKFile[^>]*\stype\s*=\s*[\"'](PolyData|UnstructuredGrid)", markup[:4096])
    if kind is None:
        raise wrong_format(content, "a VTK XML file of PolyData or an UnstructuredGrid")
    if b"</VTKFile>" not in content[-1024:]:
        raise ValueError("it is cut short: it does not end with </VTKFile>.")
    room = len(content) * (MAX_COMPRESSION if b"compressor" in markup[:4096] else 1)
    for name, count in _XML_COUNT.findall(markup):
        _require_plausible(int(count), name.decode(), room // 12 if name == b"Points" and room > len(content) else room)
    reader = getattr(vtkIOXML, f"vtkXML{kind[1].decode()}Reader")()
    reader.ReadFromInputStringOn()
    reader.SetInputString(content)
    return _read(reader)


def write_legacy(mesh: Mesh, note: str, path: Path) -> None:
    from vtkmodules.vtkIOLegacy import vtkDataSetWriter

    writer = vtkDataSetWriter()
    writer.SetHeader(note)
    writer.SetFileTypeToBinary()
    writer.SetFileVersion(42)  # Scalismo and ITK cannot read version 5.
    _write(writer, _to_vtk(mesh, as_grid=mesh.cells is not None and mesh.cells.shape[1] == 4), path)


def write_xml(mesh: Mesh, note: str, path: Path) -> None:
    from vtkmodules import vtkIOXML

    as_grid = path.suffix.lower() == ".vtu"
    data = _to_vtk(mesh, as_grid)
    for name, value in re.findall(r"(\w+)=(\w+)", note):  # Slicer keeps its SPACE in a field like these.
        array = core.vtkStringArray()
        array.SetName(name)
        array.InsertNextValue(value)
        data.GetFieldData().AddArray(array)
    for name in mesh.point_data:
        if re.search(r'[<>&"\x00-\x1f]', name):  # VTK writes names into the XML as they are.
            raise ValueError(f"the name of the point array {name!r} may not contain <, >, & or quotes.")
    _write(vtkIOXML.vtkXMLUnstructuredGridWriter() if as_grid else vtkIOXML.vtkXMLPolyDataWriter(), data, path)


def _require_plausible(count: int, what: str, room: int) -> None:
    require_at_most(count, MAX_POINTS if what.lower() == "points" else 5 * MAX_CELLS, what.lower())
    if not 0 <= count <= room:
        raise ValueError(f"it is cut short or damaged: it declares {count:,} {what.lower()}, more than it can hold.")


@contextmanager
def _raising_faults() -> Iterator[None]:
    """Raise the first error or warning that VTK reports within the block, in place of printing it."""
    previous, log = core.vtkOutputWindow.GetInstance(), core.vtkStringOutputWindow()
    verbosity, shown = core.vtkLogger.GetCurrentVerbosityCutoff(), core.vtkObject.GetGlobalWarningDisplay()
    core.vtkOutputWindow.SetInstance(log)
    core.vtkLogger.SetStderrVerbosity(core.vtkLogger.VERBOSITY_OFF)
    core.vtkObject.GlobalWarningDisplayOn()
    try:
        yield
    finally:
        core.vtkOutputWindow.SetInstance(previous)
        core.vtkLogger.SetStderrVerbosity(verbosity)
        core.vtkObject.SetGlobalWarningDisplay(shown)
    if report := log.GetOutput():
        lines = (report if isinstance(report, str) else report.decode("latin-1")).strip().splitlines()
        fault = re.sub(r"^\w+ \(\w+\): ", "", lines[min(1, len(lines) - 1)])
        raise ValueError(f"it is cut short or damaged. VTK says: {fault[:200]!r}.")


def _read(reader: Any) -> tuple[Mesh, str]:
    with _raising_faults():
        reader.Update()
    data = reader.GetOutput()
    if data.GetNumberOfPoints() == 0:
        raise ValueError("it has no points.")
    point_data, fields = data.GetPointData(), data.GetFieldData()
    arrays = filter(None, map(point_data.GetArray, range(point_data.GetNumberOfArrays())))
    mesh = Mesh(
        vtk_to_numpy(data.GetPoints().GetData()),
        _polydata_cells(data) if data.IsA("vtkPolyData") else _grid_cells(data),
        {str(array.GetName()): vtk_to_numpy(array).copy() for array in arrays if not array.IsA("vtkBitArray")},
    )
    stated = filter(None, map(fields.GetAbstractArray, _NOTE_FIELDS))
    return mesh, " ".join(f"{a.GetName()}={a.GetVariantValue(0).ToString()}" for a in stated if a.GetNumberOfValues())


def _ids_and_sizes(cells: Any) -> tuple[Array, Array]:
    ids, offsets = vtk_to_numpy(cells.GetConnectivityArray()), vtk_to_numpy(cells.GetOffsetsArray())
    sizes = np.diff(offsets)
    if (sizes < 0).any() or sizes.sum() != len(ids):
        raise ValueError("its list of cells is damaged.")
    return ids.astype(np.intp), sizes


def _polydata_cells(data: Any) -> Array:
    polygons, strips = _ids_and_sizes(data.GetPolys()), _ids_and_sizes(data.GetStrips())
    triangles = np.concatenate([triangles_of_polygons(*polygons), triangles_of_strips(*strips)])
    return triangles if len(triangles) else segments_of_polylines(*_ids_and_sizes(data.GetLines()))


def _grid_cells(data: Any) -> Array | None:
    """The cells of the highest dimension: meshers also list a solid's boundary and edges."""
    if data.GetCells() is None:
        return None
    ids, sizes = _ids_and_sizes(data.GetCells())
    types = np.fromiter(map(data.GetCellType, range(len(sizes))), np.intp, len(sizes))
    if len(unknown := np.setdiff1d(types, _POLYGONS + _LINES + _OTHERS)):
        raise ValueError(f"it has cells of VTK type {unknown[0]}. Convert them to tetrahedra, triangles or lines.")

    def of_type(*kinds: int) -> tuple[Array, Array]:
        chosen = np.isin(types, kinds)
        return ids[np.repeat(chosen, sizes)], sizes[chosen]

    corners, counts = of_type(model.VTK_TETRA)
    if (counts != 4).any():
        raise ValueError("it has a tetrahedron that does not have 4 points.")
    if len(counts):
        return corners.reshape(-1, 4)
    polygons, strips = of_type(*_POLYGONS), of_type(model.VTK_TRIANGLE_STRIP)
    triangles = np.concatenate([triangles_of_polygons(*polygons), triangles_of_strips(*strips)])
    return triangles if len(triangles) else segments_of_polylines(*of_type(*_LINES))


def _to_vtk(mesh: Mesh, as_grid: bool) -> Any:
    # Viewers draw only cells, so each point of a cloud becomes one.
    cells = np.arange(mesh.n_points)[:, None] if mesh.cells is None else mesh.cells
    width = cells.shape[1]
    points, cell_array = core.vtkPoints(), model.vtkCellArray()
    points.SetData(numpy_to_vtk(mesh.points, deep=True))
    cell_array.SetData(width, numpy_to_vtk(cells.ravel(), deep=True, array_type=core.VTK_ID_TYPE))
    data = model.vtkUnstructuredGrid() if as_grid else model.vtkPolyData()
    data.SetPoints(points)
    if as_grid:
        data.SetCells(_CELL_TYPES[width], cell_array)
    else:
        {1: data.SetVerts, 2: data.SetLines, 3: data.SetPolys}[width](cell_array)
    for name, values in mesh.point_data.items():
        array = numpy_to_vtk(np.ascontiguousarray(values), deep=True)
        array.SetName(name)
        data.GetPointData().AddArray(array)
    return data


def _write(writer: Any, data: Any, path: Path) -> None:
    path.touch()  # Python says better than VTK why a file cannot be made.
    writer.SetInputData(data)
    writer.SetFileName(str(path))
    with _raising_faults():
        writer.Write()
