import numpy as np
import pytest

import mcmc_shape as ms
from mcmc_shape.geometry.closest import FixedSurface
from mcmc_shape.geometry.nonrigid_icp import nonrigid_icp
from mcmc_shape.geometry.scan import points_on
from mcmc_shape.workflows import template_fit
from mcmc_shape.workflows.template_choice import most_typical
from tests.models.examples import ellipse, ellipsoid, lumpy, raw_scan
from tests.support.masks import labelled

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


@pytest.mark.parametrize("template", [lumpy(2), ms.build_gp_model(lumpy(2), SMOOTH, 2)], ids=["mesh", "model"])
def test_a_rank_too_low_to_follow_a_scan_does_not_drop_it(template):
    scan = lumpy(2, 900)
    scan = scan.with_points(scan.points + 2 * np.sin(scan.points[:, ::-1] / 6))
    close, smooth = (ms.register(template, [scan], rank=2, detail=flag) for flag in (True, False))
    assert close.distances[0] < 0.1
    assert smooth.distances[0] > 0.5  # Without the last step, the shape keeps to the rank.


def test_masks_are_registered_in_the_world_to_the_most_typical_of_them(rng, tmp_path):
    masks, scans = zip(*(labelled(2, rng, size) for size in (0.8, 1.25, 1.0)), strict=True)
    found = ms.register(None, masks, labels=[1, 2], rank=40)
    assert (found.template, len(found)) == ("scan 2", 3)
    assert max(distances(shape.points, scan).mean() for shape, scan in zip(found, scans, strict=True)) < 0.2
    again = ms.register(masks[2], masks[:1], labels=[1, 2], rank=40)
    np.testing.assert_array_equal(again.shapes[0].points, found.shapes[0].points)


def test_a_mask_with_a_stray_tunnel_does_not_become_the_template():
    radii = np.linalg.norm(np.indices((24, 24, 24)).T - 11.5, axis=-1)
    balls = [radii < radius for radius in (7, 8, 9, 10, 11)]
    assert most_typical(map(ms.mesh_from_mask, balls)) == 2
    balls[2][11, 11] = False
    assert most_typical(map(ms.mesh_from_mask, balls)) in (1, 3)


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
        ((ellipse(), [ellipse()]), {"labels": [1]}, "are for masks"),
        ((ellipse(), [ellipse()]), {"rank": 0}, "whole number"),
        ((None, [ellipse().points]), {}, "cloud cannot be the template"),
        ((None, [ellipse()], [0, 1, 2], [None]), {}, "need the template"),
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


def test_a_real_vertebra_is_kept_at_a_low_rank(data):
    found = ms.register(data / "vertebrae/ref_20.ply", [data / "vertebrae/sub-verse016_segment_20.ply"], rank=30)
    assert found.distances[0] < 0.1


def test_a_left_talus_is_named_or_reflected(data):
    template, right, left = (data / f"ankles/{case}/talus.ply" for case in ("R01", "R04", "L01"))
    with pytest.warns(ms.RegistrationWarning, match="L01.*mirror image"):
        assert ms.register(template, [right, left]).labels == [str(right)]
    assert ms.register(template, [right, left], rank=60, reflect=True).reflected == (str(left),)


def test_a_femur_of_the_other_side_is_left_out(data):
    template, target = (ms.read_mesh(data / f"femur/femur_{name}.stl") for name in ("reference", "target"))
    with pytest.warns(ms.RegistrationWarning, match="scan 1: .*mirror image"):
        (shape,) = ms.register(template, [target, target.with_points(target.points * [-1, 1, 1])], rank=120)
    assert gap(shape, target) < 1.5  # The target has the template's vertices, so the true match is known.
