import struct

import numpy as np
import pytest
import pyvista
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from vtkmodules.vtkIOLegacy import vtkDataSetWriter
from vtkmodules.vtkIOXML import vtkXMLPolyDataWriter

import mcmc_shape as ms
from mcmc_shape.io import xyz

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
    if suffix != ".vtk":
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
