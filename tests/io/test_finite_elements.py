import meshio
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import mcmc_shape as ms

POINTS = [[0, 0, 0], [2, 0, 0], [0, 3, 0], [0, 0, 4], [5, 5, 5]]
CELLS = [[0, 1, 2, 3], [1, 2, 3, 4]]
ABAQUS = """*Heading
** Job: bone
*Part, name=Bone
*Node
 10, 0., 0., 0.
 20, 2., 0., 0.
** A comment among the nodes
 30, 0., 3., 0.,
*Node, nset=more
 5, 0., 0., 4.
 7, 5., 5., 5.
*Element, type=S3
1, 10, 20, 30
*Element, type=c3d4h
2, 10, 20, 30, 5
** And one among the elements
3, 20, 30, 5, 7
*Nset, nset=all
more
*End Part
*Assembly, name=Assembly
*Instance, name=Bone-1, part=Bone
*End Instance
*Node
 10, 9., 9., 9.
*End Assembly
*Node Output
U
"""
GMSH = """$MeshFormat\n4.1 0 8\n$EndMeshFormat
$Nodes\n1 5 1 5\n3 1 0 5\n1\n2\n3\n4\n5\n0 0 0\n2 0 0\n0 3 0\n0 0 4\n5 5 5\n$EndNodes
$Elements\n2 3 1 3\n2 1 2 1\n1 1 2 3\n3 1 4 2\n2 1 2 3 4\n3 2 3 4 5\n$EndElements
"""


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("name", "text"),
    [("a.inp", ABAQUS), ("a.msh", GMSH), ("a.msh", GMSH.replace("4 2\n", "4 3\n4 1 2 3 4\n"))],
    ids=["Abaqus", "Gmsh", "an element in two groups"],
)
def test_solids_keep_their_nodes_in_order(saved, capfd, name, text, newline):
    mesh = ms.read_mesh(saved(name, text.replace("\n", newline)))
    assert (mesh.points.tolist(), mesh.cells.tolist()) == (POINTS, CELLS)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("name", "options"),
    [("a.inp", {}), ("a.off", {})]
    + [("a.msh", {"file_format": form, "binary": flag}) for form in ("gmsh", "gmsh22") for flag in (True, False)],
)
def test_we_read_what_meshio_writes(tmp_path, rng, name, options):
    points, cells = rng.normal(size=(5, 3)), np.array(CELLS)[:, :3]
    meshio.write(tmp_path / name, meshio.Mesh(points, [("triangle", cells)]), **options)
    mesh = ms.read_mesh(tmp_path / name)
    assert_array_equal(mesh.points, points)
    assert_array_equal(mesh.cells, cells)


def test_quadratic_elements_give_their_corners(tmp_path, rng):
    meshio.write(tmp_path / "a.inp", meshio.Mesh(rng.random((10, 3)), [("tetra10", [range(10)])]))
    assert ms.read_mesh(tmp_path / "a.inp").cells.tolist() == [[0, 1, 2, 3]]


@pytest.mark.parametrize(
    ("name", "text", "fault"),
    [
        ("a.inp", "*Include, input=other.inp\n" + ABAQUS, "INCLUDE.* not supported"),
        ("a.inp", ABAQUS.replace("*End Instance", "1., 0., 0.\n*End Instance"), "INSTANCE.* moves"),
        ("a.inp", ABAQUS * 2, "several parts"),
        ("a.inp", ABAQUS.replace(" 7, 5.", " 5, 5."), "same number"),
        ("a.inp", ABAQUS.replace("5, 7", "5, 8"), "a node or a type, 8,"),
        ("a.inp", ABAQUS.replace("S3\n1,", "C3D8\n1, 5, 7, 5, 7, 5,"), "hexahedron elements"),
        ("a.inp", ABAQUS.replace("S3", "SPRINGA"), "SPRINGA"),
        ("a.inp", "words", "not an Abaqus input file"),
        ("a.msh", '(0 "Fluent")', "ANSYS Fluent"),
        ("a.msh", GMSH.replace("4.1 0", "4 0"), "format 4.0 is not supported"),
        ("a.msh", GMSH.replace("4\n5\n0", "4\n900000000\n0"), "900,000,000 as a node's number"),
        ("a.msh", GMSH[:-30], "cut short"),
        ("a.msh", GMSH.replace("1 5 1 5", "1 6 1 6"), "declares 6 nodes"),
        ("a.msh", GMSH.replace("1 5 1 5", "1 9000000000 1 6"), "the limit is"),
    ],
    ids=lambda value: str(value)[:15],
)
def test_faults_are_named(saved, name, text, fault):
    with pytest.raises(ValueError, match=f"{name}: .*{fault}"):
        ms.read_mesh(saved(name, text))
