import numpy as np
import pytest

import mcmc_shape as ms
from mcmc_shape.geometry.closest import FixedSurface
from mcmc_shape.geometry.nonrigid_icp import nonrigid_icp
from mcmc_shape.geometry.scan import points_on
from mcmc_shape.workflows import template_fit
from tests.models.examples import ellipse, ellipsoid, lumpy, raw_scan

SMOOTH = ms.GaussianKernel(1.5, 50)


def gap(shape, truth):
    return np.linalg.norm(shape.points - truth.points, axis=1).mean()


def distances(points, mesh):
    return np.sqrt(FixedSurface(mesh.points, mesh.cells).closest(points).squared_distances)


@pytest.mark.parametrize("dim", [2, 3])
def test_scans_in_any_pose_size_and_meshing_come_into_correspondence(dim, rng):
    template = lumpy(dim)
    scans, truths = zip(*(raw_scan(dim, rng, size) for size in (0.7, 1.0, 1.4)), strict=True)
    found = ms.register(template, scans, rank=60)
    assert found.labels == ["scan 0", "scan 1", "scan 2"]
    assert found.distances.max() < 0.2
    for shape, scan, truth in zip(found, scans, truths, strict=True):
        assert gap(shape, truth) < 0.05 * ms.build_gp_model(truth, SMOOTH, 1).radius
        np.testing.assert_allclose(shape.point_data["distance"], distances(shape.points, scan))
    np.testing.assert_array_equal(ms.build_model(found, scale=True, residual_rank=20).cells, template.cells)


def test_landmarks_settle_a_symmetric_shape_also_on_a_coarse_copy(rng, monkeypatch):
    monkeypatch.setattr(template_fit, "_MOST_FITTED_POINTS", 300)
    template, ids = ellipsoid(700), [0, 200, 350, 500, 699]
    truths = [template.with_points(template.points * turn * 1.1) for turn in ([1, 1, 1], [-1, -1, 1], [1, -1, -1])]
    scan = ms.Mesh(ellipsoid(900).points * 1.1, ellipsoid(900).cells)
    found = ms.register(template, [scan] * 3, ids, [truth[ids] for truth in truths], std=0.5, rank=30)
    assert max(map(gap, found, truths)) < 1.5  # The edges are 5 long, and a wrong turn would give over 30.


def test_a_noisy_cloud_gives_a_surface_nearer_to_the_truth_than_its_points(rng):
    scan, _ = raw_scan(3, rng)
    cloud = points_on(scan, 3000, rng) + rng.normal(0, 0.4, (3000, 3))
    (shape,) = ms.register(ms.build_gp_model(lumpy(3), SMOOTH, 30), [cloud])
    assert distances(points_on(shape, 1000, rng), scan).mean() < 0.6 * distances(cloud, scan).mean()


def test_failed_scans_are_named_and_the_rest_kept(rng, tmp_path):
    scan, _ = raw_scan(3, rng)
    along = (scan.points - scan.points.mean(axis=0)) @ np.linalg.svd(scan.points - scan.points.mean(axis=0))[2][0]
    scans = {
        "cut": ms.Mesh(scan.points, scan.cells[(along[scan.cells] < 10).all(axis=1)]),
        "good": scan,
        "metres": scan.with_points(scan.points / 1000),
        "absent": tmp_path / "absent.ply",
    }
    with pytest.warns(ms.RegistrationWarning, match=r"(?s)cut: .*metres: .*units.*absent: .*no such file"):
        found = ms.register(lumpy(3), scans, rank=45)
    assert (found.labels, list(found.failures)) == (["good"], ["cut", "metres", "absent"])
    assert "Left out cut" in str(found)
    with pytest.raises(ValueError, match=r"No scan could be registered.\nLeft out scan 0"):
        ms.register(lumpy(3), [scans["metres"]], rank=45)


def test_draping_takes_up_detail_but_leaves_a_hole_s_cover_alone():
    mesh = ellipsoid(1500)
    bumps = 0.5 * np.sin(mesh.points[:, 0] / 3) * np.cos(mesh.points[:, 2] / 4)
    whole = mesh.with_points(mesh.points + bumps[:, None] * mesh.normals())
    holed = ms.Mesh(whole.points, whole.cells[(mesh.points[mesh.cells, 2] < 35).all(axis=1)])
    draped, low = nonrigid_icp(mesh, holed, reach=6), mesh.points[:, 2] < 30
    assert distances(draped[low], whole).mean() < 0.25 * distances(mesh[low], whole).mean()
    assert np.abs(draped.points - mesh.points)[mesh.points[:, 2] > 38].max() < 0.5


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ((ellipse().points, [ellipse()]), {}, "with cells"),
        ((ellipse(), ellipse()), {}, "list of scans"),
        ((ellipse(), []), {}, "0 scans"),
        ((ellipse(), ["a.ply", "a.ply"]), {}, "given twice"),
        ((ellipse(), [ellipse()], [0, 1, 2]), {}, "or neither"),
        ((ellipse(), [ellipse()], [0, 1, 2], []), {}, "1 scans but 0 sets"),
        ((ms.build_gp_model(ellipse(), SMOOTH, 4), [ellipse()]), {"kernel": SMOOTH}, "takes no kernel"),
    ],
)
def test_mistakes_are_named(arguments, options, message):
    with pytest.raises(ValueError, match=message):
        ms.register(*arguments, **options)


def test_a_real_vertebra_is_registered_without_landmarks_though_it_is_nearly_symmetric(data):
    paths = data / "vertebrae/ref_20.ply", data / "vertebrae/sub-verse024_segment_20.ply"
    template = ms.read_mesh(paths[0])
    on_template, on_scan = (ms.read_landmarks(path.with_suffix(".json")).points for path in paths)
    found = ms.register(template, paths[1:])
    ids = [np.linalg.norm(template.points - point, axis=1).argmin() for point in on_template]
    assert found.distances[0] < 0.1
    assert np.linalg.norm(found.shapes[0][ids] - on_scan, axis=1).mean() < 5


def test_a_femur_of_the_other_side_is_left_out(data):
    template, target = (ms.read_mesh(data / f"femur/femur_{name}.stl") for name in ("reference", "target"))
    with pytest.warns(ms.RegistrationWarning, match="scan 1: .*mirror image"):
        (shape,) = ms.register(template, [target, target.with_points(target.points * [-1, 1, 1])], rank=120)
    assert gap(shape, target) < 1.5  # The target has the template's vertices, so the true match is known.
