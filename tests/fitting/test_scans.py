import copy
import pickle
import warnings

import igl
import numpy as np
import pytest
from scipy import stats

import mcmc_shape as ms
from mcmc_shape.evaluators.surface.likelihood import DIRECTIONS
from mcmc_shape.fitting.initialisation import initialise
from mcmc_shape.inference.problem import Problem
from tests.support.checks import MOST_Z, largest_z, largest_z_between
from tests.support.femur import known_parameters
from tests.support.invariance import as_table
from tests.support.problems import blob
from tests.support.scans import cloud, outline_problem, piece, slow_squares, small_bone, subject


def surface_error(points, shape):
    return np.sqrt(igl.point_mesh_squared_distance(points, shape.points, shape.cells.astype(np.int64))[0]).mean()


def upper_half(truth):
    return piece(truth.shape, lambda z: z > 0)


def clicks_on(truth):
    model, marks = small_bone()
    return ms.CorrespondenceEvaluator(model, marks, truth.landmarks.select(marks.names[:3]), 1.0)


@pytest.mark.parametrize(
    ("sampler", "draws"), [("auto", 500), ("closest_point", 400), ("crank_nicolson", 3000), ("emcee", 500)]
)
def test_each_sampler_matches_exact_draws_of_an_outline(sampler, draws):
    prior, surface, exact = outline_problem("model_to_target")
    posterior = ms.fit(surface.model, surface, prior=prior, sampler=sampler, draws=draws, discrepancy=False, seed=0)
    columns = [0, 1, 3, 7, 8]
    table = as_table(posterior.samples)[:, columns].reshape(4, draws, -1)
    assert largest_z_between(table, as_table(exact)[:, columns]) < MOST_Z


@pytest.mark.parametrize("seed", range(3))
def test_a_complete_surface_in_any_pose_needs_no_landmarks(seed):
    model, truth = small_bone()[0], subject(seed).shape
    mode = ms.find_mode(model, ms.SurfaceEvaluator(model, truth))
    assert surface_error(mode.points, truth) < 0.2
    assert np.linalg.norm(mode.points - truth.points, axis=1).mean() < 2


@pytest.mark.parametrize("direction", DIRECTIONS)
@pytest.mark.parametrize("meshed", [True, False])
def test_half_a_bone_keeps_its_length_in_every_direction(direction, meshed, rng):
    model, truth = small_bone()[0], subject(4)
    scan = upper_half(truth) if meshed else cloud(upper_half(truth), 3000, 0.3, rng)
    surface = ms.SurfaceEvaluator(model, scan, direction=direction, max_points=400)
    posterior = ms.fit(model, clicks_on(truth), surface, draws=100, seed=0)
    length = bone_length()
    values = posterior.measure(length).values
    assert not posterior.record.conflicts
    assert abs(values.mean() - length(truth.shape)) < 4 * values.std() < 100


def test_outliers_do_not_pull_the_fit(rng):
    model, truth = small_bone()[0], subject(5)
    points = cloud(upper_half(truth), 600, 0.5, rng)
    outliers = truth.shape.points[rng.choice(model.n_points, 60)] + rng.normal(0, 20, (60, 3))
    clean, dirty = (
        ms.fit(model, clicks_on(truth), ms.SurfaceEvaluator(model, scan), draws=200, seed=0)
        for scan in (points, np.vstack([points, outliers]))
    )
    gaps = np.linalg.norm(dirty.point_mean() - clean.point_mean(), axis=1)
    # A few outliers lie on the surface by chance and are kept, so single vertices may move by more.
    assert np.mean((gaps / clean.uncertainty().point_data["std"]) ** 2) < 1  # A draw's is 3.
    assert dirty.covers(truth.shape.points).mean() > 0.9


def test_a_finer_mesh_of_the_same_surface_makes_us_no_surer():
    model, truth = small_bone()[0], subject(6).shape
    fits = (
        ms.fit(model, ms.SurfaceEvaluator(model, scan), start=truth, draws=150, seed=0)
        for scan in (truth, ms.Mesh(*igl.upsample(truth.points, truth.cells.astype(np.int64), 2)))
    )
    coarse, fine = (posterior.uncertainty().point_data["std_normal"].mean() for posterior in fits)
    assert fine == pytest.approx(coarse, rel=0.2)


def test_a_bare_shaft_is_not_reported_with_confidence(rng, tmp_path):
    model = small_bone()[0]
    shaft = cloud(piece(subject(7).shape, lambda z: np.abs(z + 10) < 50), 400, 0.5, rng)
    with pytest.warns(ms.ConvergenceWarning, match="separate places"):
        posterior = ms.fit(model, ms.SurfaceEvaluator(model, shaft), max_steps=20, seed=0)
    posterior.save(tmp_path / "posterior.nc")
    stored = ms.read_posterior(tmp_path / "posterior.nc")
    assert not stored.converged
    (_, first), (_, second), *_ = stored.alternatives()
    assert np.linalg.norm(first.points - second.points, axis=1).mean() > 5
    assert max(surface_error(shaft, first), surface_error(shaft, second)) < 1


def test_the_other_sides_bone_is_refused():
    model, truth = small_bone()[0], subject(8).shape
    with pytest.raises(ms.DataConflictError, match="mirror image"):
        ms.find_mode(model, ms.SurfaceEvaluator(model, ms.Mesh(truth.points * [-1, 1, 1], truth.cells)))


def test_a_scan_of_something_else_is_not_trusted(rng):
    model = small_bone()[0]
    with pytest.warns(ms.DataConflictWarning):
        ms.find_mode(model, ms.SurfaceEvaluator(model, rng.uniform(-80, 80, (400, 3))), strict=False)


def test_the_femurs_surface_problem_has_its_known_answer(data):
    model, target = ms.read_model(data / "femur/femur_gp_model_50-components.h5"), data / "femur/femur_target.stl"
    surface = ms.SurfaceEvaluator(model, ms.read_mesh(target), 2.0, point_ids=np.arange(0, model.n_points, 4))
    posterior = ms.fit(model, surface, prior=ms.PriorEvaluator(model, 50.0, 0.1), discrepancy=False, seed=0)
    means = np.array([23.42, 24.56, 26.01, -0.0135, -0.0054, -0.0025, 0.034, 1.226])
    stds = np.array([1.56, 1.57, 4.48, 0.0263, 0.0091, 0.0093, 0.747, 0.410])
    assert posterior.converged
    assert largest_z(known_parameters(posterior), means, stds, 0.02 * stds, 0.02 * stds) < MOST_Z


def test_the_real_femur_is_found_to_be_the_other_sides(data):
    model = ms.read_model(data / "femur/femur_gp_model_50-components.h5")
    scan, other = ms.read_mesh(data / "femur/VSD001_femur.vtk"), ms.mirror_model(model)
    with pytest.raises(ms.DataConflictError, match="mirror image"):
        ms.find_mode(model, ms.SurfaceEvaluator(model, scan))
    assert surface_error(ms.find_mode(other, ms.SurfaceEvaluator(other, scan)).points, scan) < 1.2


def test_a_real_bare_shaft_is_not_placed_with_confidence(data):
    model = ms.mirror_model(ms.read_model(data / "femur/femur_gp_model_50-components.h5"))
    scan = ms.read_mesh(data / "femur/VSD001_femur.vtk")
    centred = scan.points - scan.points.mean(axis=0)
    height = centred @ np.linalg.svd(centred, full_matrices=False)[2][0]
    for middle in (-50, 50):
        shaft = ms.Mesh(scan.points, scan.cells[(np.abs(height - middle) < 25)[scan.cells].all(axis=1)])
        found = initialise(Problem.of(model, [ms.SurfaceEvaluator(model, shaft)], None, "free", False), None, False)
        assert len(found.separate_modes) > 1


def test_a_few_points_are_not_taken_to_be_exact(rng):
    model, covered = small_bone()[0], []
    for seed in range(6):
        truth = subject(seed).shape
        scan = ms.SurfaceEvaluator(model, cloud(truth, 25, 1.5, rng))
        covered.append(ms.fit(model, scan, start=truth, draws=50, seed=0).covers(truth).mean())
    # A subject's coverage has a std of about 0.15.
    assert np.mean(covered) > 0.9 - 3 * 0.15 / np.sqrt(6)


def test_the_thinly_sampled_part_of_a_cloud_is_used_and_a_distant_object_is_not(rng):
    model, truth = small_bone()[0], subject(9).shape
    head, rest = cloud(piece(truth, lambda z: z > 170), 40_000, 0.3, rng), cloud(truth, 800, 0.3, rng)
    for scan in (np.vstack([head, rest]), np.vstack([rest, rng.normal(1500, 8, (150, 3))])):
        mode = ms.find_mode(model, ms.SurfaceEvaluator(model, scan))
        assert np.linalg.norm(mode.points - truth.points, axis=1).max() < 4


def test_a_fixed_pose_does_not_hide_the_other_side_or_another_frame():
    model, truth = small_bone()[0], subject(10)
    aligned = truth.pose.inverse().apply(truth.shape.points)
    with pytest.raises(ms.DataConflictError, match="mirror image"):
        ms.find_mode(model, ms.SurfaceEvaluator(model, ms.Mesh(aligned * [-1, 1, 1], model.cells)), pose="fixed")
    with pytest.warns(ms.DataConflictWarning) as caught:
        ms.find_mode(model, ms.SurfaceEvaluator(model, truth.shape), pose="fixed")
    assert any("Check the fixed pose" in str(warning.message) for warning in caught)


@pytest.mark.parametrize(("factor", "units"), [(0.1, "millimetres and centimetres"), (2.54, "centimetres and inches")])
def test_half_a_bone_in_another_unit_is_refused(factor, units, rng):
    model = small_bone()[0]
    with pytest.raises(ms.DataConflictError, match=units):
        ms.find_mode(model, ms.SurfaceEvaluator(model, factor * cloud(upper_half(subject(11)), 1000, 0.3, rng)))


@pytest.mark.parametrize(("scale_std", "factor"), [(0.04, 1 / 2.54), (0.04, 2.54), (None, 2.54)])
def test_another_unit_is_told_from_a_large_subject(scale_std, factor):
    model, truth = copy.copy(small_bone()[0]), subject(12).shape
    model.scale_std = scale_std
    with pytest.raises(ms.DataConflictError, match="centimetres and inches"):
        ms.find_mode(model, ms.SurfaceEvaluator(model, truth.with_points(factor * truth.points)))
    with warnings.catch_warnings(action="error"):
        large = ms.find_mode(model, ms.SurfaceEvaluator(model, truth.with_points(1.4 * truth.points)))
    assert np.linalg.norm(large.points - 1.4 * truth.points, axis=1).mean() < 2


def test_a_small_bone_is_fitted_if_the_scale_is_free():
    model, truth = small_bone()[0], subject(12).shape
    mode = ms.find_mode(model, ms.SurfaceEvaluator(model, ms.Mesh(0.4 * truth.points, truth.cells)), scale=True)
    assert np.linalg.norm(mode.points - 0.4 * truth.points, axis=1).mean() < 1


def test_a_model_without_cells_is_measured_from_its_points():
    model, truth = small_bone()[0], subject(13).shape
    bare = ms.ShapeModel(model.mean, model.basis)
    assert surface_error(ms.find_mode(bare, ms.SurfaceEvaluator(bare, truth)).points, truth) < 0.2


def test_a_single_point_cannot_give_the_pose():
    model = small_bone()[0]
    with pytest.raises(ValueError, match="too few distinct points"):
        ms.fit(model, ms.SurfaceEvaluator(model, model.mean[[0] * 20]))


def test_a_free_scale_does_not_grow_to_make_deformations_cheap(rng):
    model = ms.build_gp_model(blob().mean_shape(), ms.GaussianKernel(4, 20) + ms.GaussianKernel(1, 5), rank=50)
    truth = ms.Mesh(model.instance(rng.standard_normal(model.rank)), model.cells)
    mode = ms.find_mode(model, ms.SurfaceEvaluator(model, truth, max_points=300), start=truth, scale=True)
    assert abs(np.log(mode.sample.scale)) < 0.4


def bone_length():
    heights = small_bone()[0].mean[:, 2]
    return ms.Distance(int(heights.argmin()), int(heights.argmax()))


@pytest.mark.parametrize("size", [0.85, 1.0, 1.15])
def test_half_a_bone_of_another_size_is_completed_at_that_size(size, rng):
    model, truth, length = small_bone()[0], subject(4), bone_length()
    scan = size * cloud(upper_half(truth), 2000, 0.3, rng)
    found = ms.fit(model, ms.SurfaceEvaluator(model, scan, max_points=400), draws=60, seed=0).measure(length)
    assert abs(found.mean - size * length(truth.shape)) < 4 * found.std < 100


def test_the_completion_of_half_a_bone_grows_smoothly_with_the_subject(rng):
    model, truth, length = small_bone()[0], subject(4), bone_length()
    scan, sizes = cloud(upper_half(truth), 2000, 0.3, rng), np.arange(0.92, 1.085, 0.01)
    found = [
        length(ms.find_mode(model, ms.SurfaceEvaluator(model, size * scan, max_points=400)).shape) for size in sizes
    ]
    # Each step adds 4.3 mm to the truth.
    np.testing.assert_allclose(np.diff(found) / (0.01 * length(truth.shape)), 1, atol=0.5)


def test_a_sampled_offset_and_std_match_their_posterior_on_a_grid(rng):
    outline, ids = blob(2), np.arange(20)
    model = ms.ShapeModel(outline.mean, 1e-6 * outline.basis, outline.cells)
    normals, priors = (
        model.mean_shape().normals(),
        {"offset": stats.norm(0.3, 0.2), "std": stats.lognorm(0.5, scale=0.3)},
    )
    scan = model.mean + rng.normal(0.6, 0.2, (model.n_points, 1)) * normals
    surface = ms.SurfaceEvaluator(model, scan, direction="target_to_model", point_ids=ids, **priors)
    posterior = ms.fit(model, surface, pose="fixed", discrepancy=False, seed=0)
    offsets, stds = grid = np.array(np.meshgrid(np.linspace(0, 1.2, 200), np.linspace(0.05, 1, 200), indexing="ij"))
    squares = slow_squares(scan[ids], model.mean + offsets[:, :1, None] * normals, model.cells).sum(
        axis=1, keepdims=True
    )
    weights = (
        priors["offset"].pdf(offsets) * priors["std"].pdf(stds) * np.exp(-squares / (2 * stds**2)) / stds ** len(ids)
    )
    means = np.average(grid, axis=(1, 2), weights=weights)
    spreads = np.sqrt(np.average(grid**2, axis=(1, 2), weights=weights) - means**2)
    assert largest_z(np.stack([posterior["offset"], posterior["scan_std"]], axis=-1), means, spreads) < MOST_Z


@pytest.mark.parametrize("offset", [1.5, stats.norm(1, 1)], ids=["held", "sampled"])
def test_a_scan_that_lies_outside_the_bone_gives_the_bones_own_volume(offset, rng):
    model, truth = small_bone()[0], subject(3).shape
    scan = cloud(truth.with_points(truth.points + 1.5 * truth.normals()), 1000, 0.3, rng)
    found, naive = (ms.find_mode(model, ms.SurfaceEvaluator(model, scan, offset=own)).shape for own in (offset, 0))
    assert ms.Volume()(found) == pytest.approx(ms.Volume()(truth), rel=0.02)
    assert ms.Volume()(naive) > 1.05 * ms.Volume()(truth)


def test_a_model_that_was_fitted_to_a_scan_pickles_to_one_basis(rng):
    model = ms.datasets.bone(rank=15)[0]
    ms.fit(model, ms.SurfaceEvaluator(model, model.sample(rng), max_points=200), start=model.mean, draws=1, seed=0)
    stored = pickle.dumps(model)
    assert len(stored) < 1.5 * model.basis.nbytes
    np.testing.assert_array_equal(pickle.loads(stored).instance(np.ones(15)), model.instance(np.ones(15)))
