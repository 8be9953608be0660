import numpy as np
import pytest

from mcmc_shape.geometry.anchors import Anchors, anchor
from tests.support.problems import blob


@pytest.mark.parametrize("dim", [2, 3])
@pytest.mark.parametrize("count", [5, 60])
def test_a_point_on_a_cell_follows_that_cell(dim, count, rng):
    model = blob(dim)
    corners, weights = model.cells[rng.integers(len(model.cells), size=count)], rng.dirichlet(np.ones(dim), count)
    anchors = anchor(np.einsum("kj,kjd->kd", weights, model.mean[corners]), model.mean, model.cells)
    deformed = model.sample(rng).points
    np.testing.assert_allclose(anchors.offsets, 0, atol=1e-9)
    np.testing.assert_allclose(anchors.interpolate(deformed), np.einsum("kj,kjd->kd", weights, deformed[corners]))


@pytest.mark.parametrize("cells", [blob().cells, None])
def test_any_point_is_reproduced_and_never_further_than_the_nearest_vertex(cells, rng):
    vertices, points = blob().mean, rng.normal(0, 10, (30, 3))
    anchors = anchor(points, vertices, cells)
    np.testing.assert_allclose(anchors.interpolate(vertices) + anchors.offsets, points)
    nearest = np.linalg.norm(points[:, None] - vertices, axis=2).min(axis=1)
    assert (np.linalg.norm(anchors.offsets, axis=1) <= nearest + 1e-12).all()


def test_joined_anchors_keep_their_places():
    between = Anchors(np.array([[1, 2]]), np.array([[0.25, 0.75]]), np.zeros((1, 2)))
    joined = Anchors.joined([Anchors.at_vertices(np.array([3]), 2), between])
    assert joined.interpolate(np.arange(4.0)).tolist() == [3, 1.75]
    assert joined.nearest.tolist() == [3, 2]
    np.testing.assert_allclose(joined.overlap(Anchors.at_vertices(np.array([3, 2]), 2)), [1, 3 / np.sqrt(10)])
