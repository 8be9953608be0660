import numpy as np
import pytest
from scipy.spatial import ConvexHull, Delaunay

import mcmc_shape as ms
from mcmc_shape.geometry.mesh import boundary_facets, enclosed_volume
from tests.support.problems import blob


@pytest.mark.parametrize("dim", [2, 3])
@pytest.mark.parametrize("kind", ["outwards", "inwards", "solid"])
def test_normals_point_out_of_a_closed_shape(dim, kind):
    model = blob(dim)
    cells = {"outwards": model.cells, "inwards": model.cells[:, ::-1], "solid": Delaunay(model.mean).simplices}[kind]
    mesh = ms.Mesh(model.mean, cells)
    np.testing.assert_allclose(np.linalg.norm(mesh.normals(), axis=1), 1)
    assert (np.vecdot(mesh.normals(), model.mean - model.center) > 0).all()
    assert abs(enclosed_volume(mesh.points, mesh.surface_cells())) == pytest.approx(ConvexHull(model.mean).volume)


def test_a_hole_has_a_rim_and_a_cloud_has_no_normals():
    assert len(boundary_facets(blob().cells)) == 0
    assert set(boundary_facets(blob().cells[1:]).ravel()) == set(blob().cells[0])
    assert ms.Mesh(blob().mean).normals() is None


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ([np.zeros((3, 4))], "dimension 2 or 3"),
        ([[[0, 0, np.nan]]], "NaN"),
        ([np.zeros((0, 3))], "empty"),
        ([np.eye(3), [[0, 1, 3]]], "include 3"),
        ([np.eye(3), [[0.0, 1.0, 2.0]]], "whole numbers"),
        ([np.eye(3), [0, 1, 2]], "per row"),
        ([np.eye(3), None, {"std": [1, 2]}], "point_data"),
    ],
)
def test_bad_meshes_are_refused(arguments, words):
    with pytest.raises(ValueError, match=words):
        ms.Mesh(*arguments)
