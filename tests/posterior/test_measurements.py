import numpy as np
import pytest
from scipy.spatial import ConvexHull

import mcmc_shape as ms
from tests.support.problems import blob

CORNER = ms.Mesh([[0, 0, 0], [3, 0, 0], [0, 4, 0], [3, 0, 3]])


def test_distances_and_angles():
    assert ms.Distance(1, 2)(CORNER) == 5
    assert ms.Angle(1, 0, 2)(CORNER) == pytest.approx(90)
    assert ms.Angle(1, 0, 3)(CORNER) == pytest.approx(45)
    assert ms.Angle(0, 1, 3, 0)(CORNER) == pytest.approx(135)


def test_areas_and_volumes():
    hull = ConvexHull(blob().mean)
    assert ms.Volume()(blob().mean_shape()) == pytest.approx(hull.volume)
    assert ms.Volume()(ms.Mesh(CORNER, [[0, 1, 2, 3]])) == pytest.approx(6)
    assert ms.Area()(blob().mean_shape()) == pytest.approx(hull.area)
    assert ms.Area()(blob(2).mean_shape()) == pytest.approx(ConvexHull(blob(2).mean).volume)


@pytest.mark.parametrize(("dim", "measure"), [(2, ms.Area()), (3, ms.Volume())])
def test_a_shape_with_no_clear_inside_is_refused(dim, measure):
    model = blob(dim)
    with pytest.raises(ValueError, match="not closed"):
        measure(ms.Mesh(model.mean, model.cells[1:]))
    with pytest.raises(ValueError, match="face the same way"):
        measure(ms.Mesh(model.mean, np.vstack([model.cells[:1], model.cells])))
    with pytest.raises(ValueError, match="needs triangles"):
        measure(ms.Mesh(model.mean))


@pytest.mark.parametrize(("dim", "measure"), [(2, ms.Area()), (3, ms.Volume())])
def test_separate_pieces_add_up_and_cavities_are_left_out_however_they_are_wound(dim, measure):
    model = blob(dim)
    whole, cells = ConvexHull(model.mean).volume, np.vstack([model.cells, model.cells[:, ::-1] + model.n_points])
    half = (model.mean + model.center) / 2
    assert measure(ms.Mesh(np.vstack([model.mean, half + 100]), cells)) == pytest.approx(whole * (1 + 0.5**dim))
    assert measure(ms.Mesh(np.vstack([model.mean, half]), cells)) == pytest.approx(whole * (1 - 0.5**dim))
    assert measure(ms.Mesh(model.mean, np.vstack([model.cells[:1, ::-1], model.cells[1:]]))) == pytest.approx(whole)


def test_solids_that_touch_along_an_edge_add_up(rng):
    points = np.vstack([CORNER.points, [[0, -4, 0], [3, 0, -3]]])
    cells = ms.Mesh(points, [[0, 1, 2, 3], [0, 1, 4, 5]]).surface_cells()
    for _ in range(10):
        assert ms.Volume()(ms.Mesh(points, rng.permutation(cells))) == pytest.approx(12)


def test_a_measurement_states_its_interval_and_whether_to_trust_it(rng):
    found = ms.Measurement(rng.normal(400, 3, (4, 5000)), 0.95, converged=False)
    assert found.interval == pytest.approx((400 - 5.88, 400 + 5.88), abs=0.3)
    assert found.mcse == pytest.approx(3 / np.sqrt(20_000), rel=0.1)
    assert "95% interval" in repr(found)
    assert "NOT CONVERGED" in repr(found)


@pytest.mark.parametrize("spread", [[[3, 0, 0], [2, 1, 0], [0, 1, 0.2]], [[3, 0, 0], [2, 1, 0], [0, 0, 0]]])
def test_a_vectors_region_holds_its_level_even_if_flat_or_far_from_normal(spread, rng):
    draws, fresh = (100 + rng.standard_t(3, size) @ np.transpose(spread) for size in [(4, 5000, 3), (4000, 3)])
    found = ms.Measurement(draws, 0.8, converged=True, name="Tip", labels=("x", "y", "z"))
    assert np.mean(found.region.distances(fresh) <= 1) == pytest.approx(0.8, abs=0.03)
    assert (found.covers([100, 100, 100]), found.covers([100, 100, 110])) == (True, False)
    np.testing.assert_allclose(found.covariance, np.cov(draws.reshape(-1, 3).T), atol=1e-9)
    second = found.components()[1]
    assert (second.name, second.mean, second.mcse) == ("Tip y", pytest.approx(found.mean[1]), found.mcse[1])
    assert "80% region" in repr(found)
