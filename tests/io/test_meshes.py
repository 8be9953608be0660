import struct

import meshio
import numpy as np
import pytest
import pyvista
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from vtkmodules.vtkCommonCore import vtkBitArray
from vtkmodules.vtkIOLegacy import vtkDataSetWriter
from vtkmodules.vtkIOXML import vtkXMLPolyDataWriter

import mcmc_shape as ms
from mcmc_shape.geometry.mesh import area_vectors
from mcmc_shape.io import xyz
from mcmc_shape.io.files import FileWarning

SUFFIXES = [".stl", ".ply", ".obj", ".vtk", ".vtp", ".vtu"]
SQUARE = [[0, 0, 1], [2, 0, 1], [2, 3, 1], [0, 3, 1]]
TRIANGLES = [[0, 1, 2], [0, 2, 3]]


@given(
    seed=st.integers(0, 1000),
    domain=st.sampled_from([(2, 0), (2, 2), (2, 3), (3, 0), (3, 2), (3, 3), (3, 4)]),
    name=st.sampled_from(["std", "x", "std (mm) é", "a[0]", "100%"]),
)
@pytest.mark.parametrize("suffix", SUFFIXES[1:])
def test_round_trip(tmp_path_factory, suffix, seed, domain, name):
    rng, (dim, width) = np.random.default_rng(seed), domain
    points = rng.normal(size=(8, dim))
    points[7] = points[0]
    arrays = {name: rng.random(8), "cov": rng.random((8, 3, 3)), "part": np.arange(8), "seen": points[:, 0] > 0}
    if suffix == ".ply":
        points, arrays = points.astype("f4"), {"red": np.arange(8), "nx": rng.random(8, "f4")}
    mesh = ms.Mesh(points, [rng.permutation(8)[:width] for _ in range(3)], arrays)
    path = tmp_path_factory.getbasetemp() / f"mesh{suffix}"
    ms.write_mesh(mesh, path)
    again = ms.read_mesh(path)
    assert_array_equal(again.points, points)
    assert_array_equal(again.cells, mesh.surface_cells() if width == 4 and suffix not in ".vtk.vtu" else mesh.cells)
    assert again.point_data.keys() == (set() if suffix == ".obj" else arrays.keys())
    for key, values in again.point_data.items():
        assert_array_equal(values.reshape(arrays[key].shape), arrays[key])


@given(seed=st.integers(0, 1000), dim=st.sampled_from([2, 3]))
def test_stl_numbers_vertices_by_first_appearance(tmp_path_factory, seed, dim):
    rng = np.random.default_rng(seed)
    mesh = ms.Mesh(rng.integers(-1, 2, (9, dim)) * rng.choice([-1.0, 1.0], (9, dim)), rng.integers(9, size=(12, 3)))
    path = tmp_path_factory.getbasetemp() / "mesh.stl"
    ms.write_mesh(mesh, path)
    again, corners = ms.read_mesh(path), mesh.points[mesh.cells]
    assert_array_equal(again.points, list(dict.fromkeys(map(tuple, corners.reshape(-1, dim)))))
    assert_array_equal(again.points[again.cells], corners)


@pytest.mark.filterwarnings("ignore::mcmc_shape.io.files.FileWarning")
@pytest.mark.parametrize("suffix", SUFFIXES)
def test_vtk_reads_what_we_write(suffix, tmp_path):
    path = tmp_path / f"é 字{suffix.upper()}"
    ms.write_mesh(ms.Mesh(SQUARE, TRIANGLES, {"std": [1.0, 2, 3, 4]}), path)
    theirs = pyvista.read(path)
    assert theirs.points.tolist() == SQUARE
    assert [cell.point_ids for cell in theirs.cell] == TRIANGLES
    if suffix.startswith(".vt"):
        assert theirs["std"].tolist() == [1, 2, 3, 4]


@pytest.mark.parametrize("binary", [True, False])
@pytest.mark.parametrize("suffix", SUFFIXES)
def test_we_read_what_vtk_writes(suffix, binary, tmp_path):
    theirs = pyvista.Sphere(theta_resolution=5, phi_resolution=4)
    (theirs.cast_to_unstructured_grid() if suffix == ".vtu" else theirs).save(tmp_path / f"a{suffix}", binary=binary)
    mesh = ms.read_mesh(tmp_path / f"a{suffix}")
    assert mesh.n_points == theirs.n_points
    assert_allclose(mesh.points[mesh.cells], theirs.points[theirs.regular_faces], atol=1e-6)


@pytest.mark.parametrize("suffix", SUFFIXES[:4])
def test_slicers_note_is_followed_unless_overridden(suffix, tmp_path):
    path = tmp_path / f"a{suffix}"
    ms.write_mesh(ms.Mesh(SQUARE, TRIANGLES), path)
    path.write_bytes(path.read_bytes().replace(b"SPACE=LPS", b"SPACE=RAS"))
    assert_array_equal(ms.read_mesh(path).points, np.multiply(SQUARE, [-1, -1, 1]))
    assert_array_equal(ms.read_mesh(path, space="LPS").points, SQUARE)


def test_slicers_field_in_vtp(tmp_path):
    theirs = pyvista.PolyData(np.array(SQUARE, float))
    theirs.field_data["SPACE"] = ["RAS"]
    theirs.save(tmp_path / "a.vtp")
    assert_array_equal(ms.read_mesh(tmp_path / "a.vtp").points, np.multiply(SQUARE, [-1, -1, 1]))


POINT_LINES = "".join(f"{x} {y} {z}\n" for x, y, z in SQUARE)
LEGACY = "# vtk DataFile Version 3.0\ntitle\nASCII\nDATASET POLYDATA\nPOINTS 4 float\n" + POINT_LINES
PLY = (
    "ply\nformat {} 1.0\nelement vertex 4\nproperty float x\nproperty float y\nproperty float z\n"
    "element face 2\nproperty list uchar int vertex_indices\nproperty uchar red\nend_header\n"
)
STRIPS = PLY.format("ascii").replace("face 2", "tristrips {}") + POINT_LINES
OBJ = "".join(f"v {line} 1 0 0\n" for line in POINT_LINES.splitlines())
BIG_ENDIAN = np.array(SQUARE, ">f4").tobytes() + struct.pack(">B3iBB4iB", 3, 1, 2, 3, 9, 4, 0, 1, 2, 3, 9)


@pytest.mark.parametrize(
    ("name", "content", "cells"),
    [
        ("a.obj", OBJ + "vt 0 0\nvt 1 1\nf 1/1 2/1 3/1 # first\nf 1/2/1 -2/2/1 \\\n-1/2/1", TRIANGLES),
        ("a.obj", OBJ + "l 1 2 3\n", [[0, 1], [1, 2]]),
        ("a.ply", PLY.format("ascii") + POINT_LINES + "4 0 1 2 3 9\n3 1 2 3 9\n", [*TRIANGLES, [1, 2, 3]]),
        ("a.ply", PLY.format("binary_big_endian").encode() + BIG_ENDIAN, [[1, 2, 3], *TRIANGLES]),
        ("a.vtk", LEGACY + "POLYGONS 1 5\n4 0 1 2 3\n", TRIANGLES),
        ("a.vtk", LEGACY + "TRIANGLE_STRIPS 1 5\n4 0 1 3 2\n", [[0, 1, 3], [3, 1, 2]]),
        ("a.vtk", LEGACY + "LINES 1 4\n3 0 1 2\n", [[0, 1], [1, 2]]),
        ("a.ply", STRIPS.format(1) + "7 0 1 3 -1 3 1 2 9\n", [[0, 1, 3], [3, 1, 2]]),
        ("a.ply", STRIPS.format(2) + "5 0 1 3 2 -1 9\n4 0 0 2 1 9\n", [[0, 1, 3], [3, 1, 2], [2, 0, 1]]),
        ("a.off", "OFF\n# note\n\n4 1 0\n" + POINT_LINES + "4 0 1 2 3\n", TRIANGLES),
        ("a.off", "COFF 4  1 0\n" + POINT_LINES.replace("\n", " 9 9 9 9\n") + "3 0 1 2 .5 .5 .5\n", [[0, 1, 2]]),
        ("a.off", "OFF\n4 0 0\n" + POINT_LINES, None),
        ("a.xyz", POINT_LINES, None),
        ("a.xyz", POINT_LINES.replace("\n", " 0 0 1\n"), None),
        ("a.csv", "x,y,z\n" + POINT_LINES.replace(" ", ","), None),
    ],
    ids=lambda value: str(value)[:6],
)
def test_polygons_strips_lines_and_clouds(saved, name, content, cells):
    windows = content.replace("\n", "\r\n") if isinstance(content, str) else content
    for variation in (content, windows):
        mesh = ms.read_mesh(saved(name, variation))
        assert mesh.points.tolist() == SQUARE
        assert_array_equal(mesh.cells, cells)


def test_binary_stl_may_begin_with_solid(tmp_path, saved):
    ms.write_mesh(ms.Mesh(SQUARE, TRIANGLES), tmp_path / "a.stl")
    assert ms.read_mesh(saved("b.stl", b"solid " + (tmp_path / "a.stl").read_bytes()[6:])).cells.tolist() == TRIANGLES


@pytest.mark.parametrize(
    ("name", "content", "fault"),
    [
        ("a.stl", bytes(80) + b"\xff" * 54, "declares 4,294,967,295 triangles"),
        ("a.stl", PLY.format("ascii"), "seems to be a PLY"),
        ("a.ply", "version https://git-lfs", "Git LFS"),
        ("a.ply", PLY.format("ascii").replace("vertex 4", "vertex 9000000000"), "the limit is"),
        ("a.ply", PLY.format("ascii").replace("vertex 4", "vertex 9000000") + POINT_LINES, "cut short"),
        ("a.obj", OBJ + "f 1 2 5", "include 4"),
        ("a.obj", OBJ + "f 0 1 2", "include -1"),
        ("a.obj", OBJ + "f 1 2 3 5", "include 4"),
        ("a.off", "OFF\n4 2 0\n" + POINT_LINES + "3 0 1 2\n", "2 faces, but has 5 lines"),
        ("a.off", "OFF\n4 1 0\n" + POINT_LINES + "4 0 1 2\n", "incomplete"),
        ("a.off", "OFF BINARY\n", "binary OFF"),
        ("a.wrl", "#VRML V2.0 utf8", "VRML format is not supported"),
        ("a.xyz", "0 1 2\n" + POINT_LINES, "pandas"),
        ("a.obj", "v 1 2\n", "line 1"),
        ("a.vtk", LEGACY.replace("POINTS 4", "POINTS 9000000"), "cut short"),
        ("a.vtk", LEGACY.replace("POLYDATA", "STRUCTURED_POINTS"), "an image"),
        ("a.vtk", LEGACY + "POLYGONS 1 4\n3 0 1 7\n", "include 7"),
        ("a.vtp", '<!DOCTYPE a [<!ENTITY b "c">]><VTKFile type="PolyData"></VTKFile>', "entities"),
        ("a.vtp", '<VTKFile type="PolyData"><a><Piece NumberOfPoints="9000000000"/></a></VTKFile>', "the limit is"),
    ],
    ids=lambda value: str(value)[:15],
)
def test_faults_are_named_and_nothing_is_printed(saved, capfd, name, content, fault):
    with pytest.raises(ValueError, match=f"{name}: .*{fault}"):
        ms.read_mesh(saved(name, content))
    assert capfd.readouterr() == ("", "")


def test_stl_cannot_hold_an_outline(tmp_path):
    with pytest.raises(ValueError, match="only triangles"):
        ms.write_mesh(ms.Mesh(SQUARE, [[0, 1]]), tmp_path / "a.stl")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("model", "meshes"),
    [("femur/femur_gp_model_50-components.h5", "femur/*.stl"), ("asm_torus/model.h5", "asm*/*.stl")],
)
def test_sample_stls_give_their_models_triangles(data, model, meshes):
    cells = ms.read_model(data / model).cells
    assert {np.array_equal(ms.read_mesh(path).cells, cells) for path in data.glob(meshes)} == {True}


@pytest.mark.parametrize(
    ("name", "points", "cells"),
    [
        ("femur/VSD001_femur.vtk", 18_934, (37_864, 3)),
        ("formats/tetraMesh.vtk", 55, (160, 4)),
        ("formats/linemesh.vtk", 2382, (2382, 2)),
        ("vertebrae/ref_20.ply", 5000, (10_000, 3)),
    ],
)
def test_samples(data, name, points, cells):
    mesh = ms.read_mesh(data / name)
    assert (mesh.n_points, mesh.cells.shape) == (points, cells)


def test_sample_landmarks_lie_on_their_meshes(data):
    paths = [*data.glob("vertebrae/*.ply"), data / "femur/femur_target.stl"]
    assert len(paths) == 8
    for path in paths:
        offsets = ms.read_mesh(path).points[:, None] - ms.read_landmarks(path.with_suffix(".json")).points
        assert np.linalg.norm(offsets, axis=2).min(axis=0).max() < 1e-3


@pytest.fixture
def decorated():
    """A surface with every kind of array that VTK attaches."""
    data = pyvista.Plane(i_resolution=2, j_resolution=1)
    data.point_data["the id"] = np.arange(6)
    data.point_data["colour"] = np.arange(18, dtype=np.uint8).reshape(6, 3)
    data.point_data["words"] = ["a b", "", "c" * 100, "d", "e", "f"]
    data.cell_data["part"] = [1.0, 2.0]
    data.field_data["note"] = ["text"]
    data.GetPoints().GetData().GetRange(-1)  # Leaves METADATA in the file.
    return data


def assert_same_surface(mesh, data):
    assert_allclose(mesh.points, data.points, atol=1e-6)
    assert_array_equal(mesh.cells, data.regular_faces[:, TRIANGLES].reshape(-1, 3))
    assert mesh.point_data.keys() == set(data.point_data.keys()) - {"words"}
    assert mesh.point_data["the id"].tolist() == list(range(6))


@pytest.mark.parametrize("version", [42, 51])
@pytest.mark.parametrize("form", ["ASCII", "Binary"])
@pytest.mark.parametrize("as_grid", [False, True])
def test_every_form_of_legacy_vtk(decorated, tmp_path, version, form, as_grid):
    writer = vtkDataSetWriter()
    writer.SetFileVersion(version)
    getattr(writer, f"SetFileTypeTo{form}")()
    writer.SetInputData(decorated.cast_to_unstructured_grid() if as_grid else decorated)
    writer.SetFileName(str(tmp_path / "a.vtk"))
    writer.Write()
    assert_same_surface(ms.read_mesh(tmp_path / "a.vtk"), decorated)


@pytest.mark.parametrize("mode", ["DataModeToAscii", "DataModeToBinary", "DataModeToAppended", "raw"])
@pytest.mark.parametrize("compressor", ["None", "ZLib", "LZMA"])
@pytest.mark.parametrize("option", ["HeaderTypeToUInt32", "HeaderTypeToUInt64", "ByteOrderToBigEndian"])
def test_every_form_of_vtp(decorated, tmp_path, mode, compressor, option):
    writer = vtkXMLPolyDataWriter()
    for setting in (mode.replace("raw", "DataModeToAppended"), f"CompressorTypeTo{compressor}", option):
        getattr(writer, f"Set{setting}")()
    writer.SetEncodeAppendedData(mode != "raw")
    writer.SetBlockSize(32)
    writer.SetInputData(decorated)
    writer.SetFileName(str(tmp_path / "a.vtp"))
    writer.Write()
    assert_same_surface(ms.read_mesh(tmp_path / "a.vtp"), decorated)


@pytest.mark.parametrize("suffix", [".vtk", ".vtp", ".vtu"])
@pytest.mark.parametrize("width", [0, 2, 4])
def test_vtk_reads_our_clouds_outlines_and_solids(tmp_path, capfd, suffix, width):
    arrays = {"a <b> é": np.arange(4), "normal": np.eye(4, 3, dtype="f4")}
    ms.write_mesh(ms.Mesh(np.eye(4, 3), [range(width)], arrays), tmp_path / f"a{suffix}")
    theirs = pyvista.read(tmp_path / f"a{suffix}")
    kinds = {0: ["VERTEX"] * 4, 2: ["LINE"], 4: ["TRIANGLE"] * 4 if suffix == ".vtp" else ["TETRA"]}
    assert [cell.type.name for cell in theirs.cell] == kinds[width]
    for name, values in arrays.items():
        assert_array_equal(theirs.point_data[name], values)
    if suffix == ".vtp":
        assert list(theirs.field_data["SPACE"]) == ["LPS"]
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize(
    ("head", "separator", "tail", "factors", "quick"),
    [
        ("", ",", "", 1, True),
        ('\ufeff"X","Y","Z"\r\n', ",", "\n", 1, True),
        ("x y z\n", "\t", "", 1, True),
        ("x,y,z\n", ",", "nan,nan,nan\n", 1, False),
        ("x;y;z\n", ";", "", 1, False),
        ("# SPACE=RAS\n", ",", "", [-1, -1, 1], False),
        ("x (cm),y (cm),z (cm)\n", ",", "", 10, False),
    ],
)
def test_a_large_table_of_points_reads_as_a_small_one(saved, monkeypatch, rng, head, separator, tail, factors, quick):
    points = rng.normal(0, 50, (20, 3))
    path = saved("a.csv", head + "".join(separator.join(map(str, row)) + "\n" for row in points.tolist()) + tail)
    monkeypatch.setattr(xyz, "_LARGE_BYTES", 0)
    assert (xyz.read_large_table(path) is not None) == quick
    np.testing.assert_allclose(ms.read_mesh(path, dim=3).points, points * factors)


def test_a_large_table_under_pandas_titles_gains_no_point(saved, monkeypatch):
    monkeypatch.setattr(xyz, "_LARGE_BYTES", 0)
    with pytest.raises(ValueError, match="pandas"):
        ms.read_mesh(saved("a.csv", "0,1,2\n1.5,2,3\n4,5,6\n"))


@pytest.mark.parametrize("suffix", [".obj", ".off", ".ply", ".vtk", ".vtp"])
def test_concave_polygons_are_filled_without_folds(saved, tmp_path, suffix):
    ell, dart = [[2, 0], [2, 1], [1, 1], [1, 2], [0, 2], [0, 0]], [[0, 0], [2, 1], [4, 0], [2, 3]]
    points = np.insert(np.array([*ell, *dart], float), 1, 7, axis=1)
    faces = [np.roll(face, shift).tolist() for face in (range(6), range(6, 10)) for shift in range(len(face))]
    lines = "".join(f"{x} {y} {z}\n" for x, y, z in points)
    if suffix == ".obj":
        rows = [["v", *point] for point in points] + [["f", *np.add(face, 1)] for face in faces]
        saved("a.obj", "\n".join(" ".join(map(str, row)) for row in rows))
    elif suffix == ".off":
        saved("a.off", f"OFF\n10 10 0\n{lines}" + "\n".join(" ".join(map(str, [len(own), *own])) for own in faces))
    else:
        pyvista.PolyData.from_irregular_faces(points, faces).save(tmp_path / f"a{suffix}", recompute_normals=False)
    mesh = ms.read_mesh(tmp_path / f"a{suffix}")
    areas = -area_vectors(mesh.points, mesh.cells)[:, 1]
    assert (areas >= 0).all()
    assert_allclose([*areas[:24].reshape(6, 4).sum(axis=1), *areas[24:].reshape(4, 2).sum(axis=1)], [3] * 6 + [4] * 4)


@pytest.mark.parametrize("binary", [True, False])
def test_legacy_vtk_with_bits_and_partly_named_components(tmp_path, saved, binary):
    data, bits = pyvista.PolyData(np.eye(11, 3)), vtkBitArray()
    bits.SetName("bits")
    for row in range(11):
        bits.InsertNextValue(row % 3 == 0)
    data.GetPointData().AddArray(bits)
    for name in ("first", "last"):
        data.point_data.set_array(np.ones((11, 3)), name)
        data.GetPointData().GetArray(name).SetComponentName(0, "X")
        data.GetPointData().GetArray(name).SetComponentName(2, "Z")
    data.save(tmp_path / "a.vtk", binary=binary)
    content = (tmp_path / "a.vtk").read_bytes()
    assert content.count(b"X\n\nZ") == 2
    for variation in (content, content.rstrip()):
        arrays = ms.read_mesh(saved("a.vtk", variation)).point_data
        assert list(arrays) == ["bits", "first", "last"]
        assert np.flatnonzero(arrays["bits"]).tolist() == [0, 3, 6, 9]


def test_quadratic_cells_give_their_corners(tmp_path, rng):
    cells = [("triangle6", [range(6)]), ("tetra10", [range(10), range(2, 12)])]
    meshio.write(tmp_path / "a.vtu", meshio.Mesh(rng.random((12, 3)), cells))
    assert ms.read_mesh(tmp_path / "a.vtu").cells.tolist() == [[0, 1, 2, 3], [2, 3, 4, 5]]


@pytest.mark.parametrize("cells", [None, TRIANGLES])
def test_ply_has_only_what_scalismo_accepts(tmp_path, cells):
    with pytest.warns(FileWarning, match="left out the point arrays 'std', 'green', which .vtp"):
        ms.write_mesh(ms.Mesh(SQUARE, cells, {"std": [1] * 4, "red": [9] * 4, "green": [0.5] * 4}), tmp_path / "a.ply")
    assert (tmp_path / "a.ply").read_bytes().partition(b"end_header")[0].decode().splitlines()[3:] == [
        "element vertex 4",
        *(f"property float {axis}" for axis in "xyz"),
        "property uchar red",
        f"element face {len(cells or [])}",
        "property list uchar int vertex_indices",
    ]


def test_further_properties_of_ply_are_point_arrays(saved):
    titles = "property double std%20x\nproperty int id[0]\nproperty int id[1]\nend_header\n"
    text = PLY.format("ascii").partition("element face")[0] + titles + POINT_LINES.replace("\n", " .1 2 3\n")
    arrays = ms.read_mesh(saved("a.ply", text)).point_data
    assert {name: values[0].tolist() for name, values in arrays.items()} == {"std x": 0.1, "id": [2, 3]}


@pytest.mark.parametrize(
    ("suffix", "dim", "width"),
    [(".vtu", 3, 4), (".vtu", 3, 3), (".vtu", 2, 2), (".vtk", 3, 4), (".ply", 3, 3), (".obj", 3, 3)],
)
def test_meshio_reads_what_we_write(tmp_path, suffix, dim, width):
    arrays = {"std": np.arange(4.0), "shift": np.eye(4, 3)} if suffix.startswith(".vt") else {}
    ms.write_mesh(ms.Mesh(np.eye(4, dim), [range(width)], arrays), tmp_path / f"a{suffix}")
    theirs = meshio.read(tmp_path / f"a{suffix}")
    assert_array_equal(theirs.points[:, :dim], np.eye(4, dim))
    assert theirs.cells[0].data.tolist() == [list(range(width))]
    for name, values in arrays.items():
        assert_array_equal(theirs.point_data[name], values)
