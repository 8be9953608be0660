import igl
import numpy as np
import pytest
from scipy import stats

import mcmc_shape as ms
from mcmc_shape.evaluators.surface.likelihood import DIRECTIONS
from mcmc_shape.geometry.mesh import rms_radius
from mcmc_shape.inference.density import SmoothDensity
from mcmc_shape.inference.problem import Problem
from mcmc_shape.models.chart import Chart
from tests.support.checks import finite_differences
from tests.support.problems import blob
from tests.support.scans import cloud, small_bone

IDS = np.arange(0, 20, 2)


def scan_of(model, rng, cells=True):
    points = model.instance(rng.standard_normal(model.rank)) + rng.normal(0, 0.3, model.mean.shape)
    return ms.Mesh(points, model.cells if cells else None)


def some_sample(model, rng):
    start = ms.Sample.initial(model)
    moved = {name: rng.normal(0, 0.2, getattr(start, name).shape) for name in ("translation", "rotation")}
    return start.replace(coefficients=rng.standard_normal(model.rank), **moved)


def libigl_distances(queries, points, cells):
    return np.sqrt(igl.point_mesh_squared_distance(queries, points, cells.astype(np.int64))[0])


def test_with_std_and_ids_each_exact_distance_is_an_independent_normal(rng):
    model = blob()
    scan, sample = scan_of(model, rng), some_sample(model, rng)
    points = sample.points(model)
    outwards = stats.norm(0, 2).logpdf(libigl_distances(points[IDS], scan.points, scan.cells)).sum()
    inwards = stats.norm(0, 2).logpdf(libigl_distances(scan.points[IDS], points, model.cells)).sum()
    assert ms.SurfaceEvaluator(model, scan, 2, point_ids=IDS).log_density(sample) == pytest.approx(outwards)
    reverse = ms.SurfaceEvaluator(model, scan, 2, point_ids=IDS, direction="target_to_model")
    assert reverse.log_density(sample) == pytest.approx(inwards)


@pytest.mark.parametrize("dim", [2, 3])
@pytest.mark.parametrize("direction", DIRECTIONS)
@pytest.mark.parametrize("kind", ["plain", "unknown noise", "estimated noise", "cloud", "mirrored"])
def test_the_gradient_matches_finite_differences(kind, direction, dim, rng):
    model = blob(dim)
    scan, sample = scan_of(model, rng, cells=kind != "cloud"), some_sample(model, rng)
    options = {"std": 1.0, "point_ids": IDS} if kind == "plain" else {"max_points": 60}
    surface = ms.SurfaceEvaluator(model, scan, direction=direction, **options)
    if kind in ("estimated noise", "mirrored"):
        surface = surface.with_noise_for(sample.points(surface.part), 5.0)
    if kind == "mirrored":
        surface = surface.coarse(sample, 1.0).reflected(model.center, np.eye(dim)[0])
    density, chart = SmoothDensity([ms.PriorEvaluator(model), surface]), Chart(sample, model.center)
    vector = chart.vectors(ms.Sample.stack([sample]))[0]
    expected = finite_differences(lambda moved: density.log_density(chart.samples(moved[None]))[0], vector, 1e-7)
    np.testing.assert_allclose(density.gradient(chart, vector[None])[0], expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("dim", [2, 3])
@pytest.mark.parametrize("direction", DIRECTIONS)
def test_the_gradient_with_a_sampled_offset_and_std_matches_finite_differences(direction, dim, rng):
    model = blob(dim)
    options = {"offset": stats.norm(1, 0.3), "direction": direction, "max_points": 60}
    surface = ms.SurfaceEvaluator(model, scan_of(model, rng), stats.lognorm(0.3), **options)
    problem = Problem.of(model, [surface], None, "free", False)
    chart = problem.chart(some_sample(model, rng))
    density, vector = problem.smooth, chart.origin_vector + 0.01 * rng.standard_normal(len(chart.free))
    expected = finite_differences(lambda moved: density.log_density(chart.samples(moved[None]))[0], vector, 1e-7)
    np.testing.assert_allclose(density.gradient(chart, vector[None])[0], expected, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("inside_out", [False, True])
@pytest.mark.parametrize("dim", [2, 3])
def test_an_offset_moves_the_surface_outwards(dim, inside_out, rng):
    model = blob(dim)
    model = ms.ShapeModel(model.mean, model.basis, model.cells[:, ::-1] if inside_out else model.cells)
    scan = ms.Mesh(model.mean + 0.5 * model.mean_shape().normals(), model.cells)
    assert rms_radius(scan.points) > model.radius
    for direction in DIRECTIONS[:2]:
        surface = ms.SurfaceEvaluator(model, scan, 0.1, offset=0.5, direction=direction, point_ids=IDS)
        assert surface.log_density(ms.Sample.initial(model)) == pytest.approx(len(IDS) * stats.norm(0, 0.1).logpdf(0))


def test_bad_offsets_and_stds_are_refused():
    model = blob()
    for options, fault in [
        ({"offset": np.nan}, "one finite number"),
        ({"offset": [1, 2]}, "one finite number"),
        ({"std": stats.norm(1, 1)}, "allows negative values"),
    ]:
        with pytest.raises(ValueError, match=fault):
            ms.SurfaceEvaluator(model, model.mean, **options)
    with pytest.raises(ValueError, match="needs normals"):
        ms.SurfaceEvaluator(ms.ShapeModel(model.mean, model.basis), model.mean, offset=1.0)


def test_the_density_depends_on_the_sample_alone(rng):
    model = blob()
    surface = ms.SurfaceEvaluator(model, scan_of(model, rng), direction="both")
    samples = [some_sample(model, rng) for _ in range(5)]
    first = [surface.log_density(sample) for sample in samples]
    assert first == [surface.log_density(sample) for sample in samples[::-1]][::-1]
    np.testing.assert_allclose(surface.log_densities(ms.Sample.stack(samples)), first)


def test_noise_and_outliers_are_estimated(rng):
    model = small_bone()[0]
    points = cloud(model.mean_shape(), 1000, 1.0, rng)
    points[:100] += rng.choice([-1, 1], (100, 3)) * rng.uniform(40, 80, (100, 3))
    fitted = ms.SurfaceEvaluator(model, points).with_noise_for(model.mean, 0.0)
    assert fitted.inlier_std == pytest.approx(1.0, abs=4 / np.sqrt(2 * 900) + 0.1)
    assert fitted.outlier_share == pytest.approx(0.1, abs=0.02)
    assert not fitted.shares_errors


def test_errors_that_neighbours_share_count_for_less_in_a_search(rng):
    model = small_bone()[0]
    points = cloud(model.mean_shape(), 1000, 0.1, rng)
    points[:, 0] += 1.5 * np.sin(points[:, 2] / 20)
    fitted = ms.SurfaceEvaluator(model, points).with_noise_for(model.mean, 0.0)
    assert fitted.noise_std > 2 * fitted.inlier_std
    assert fitted.shares_errors


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda points: points[:0], "(?i)no points|empty"),
        (lambda points: np.where(np.arange(len(points))[:, None] == 3, np.nan, points), "NaN"),
        (lambda points: points / 1000, "millimetres and metres"),
        (lambda points: points / 10, "millimetres and centimetres"),
        (lambda points: points * 25.4, "millimetres and inches"),
        (lambda points: points[:, :2], "dimension"),
    ],
)
def test_a_bad_scan_is_refused_with_the_cause(change, message):
    model = small_bone()[0]
    with pytest.raises(ValueError, match=message):
        ms.SurfaceEvaluator(model, change(model.mean))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"direction": "up"}, "direction"),
        ({"std": 0}, "std"),
        ({"point_ids": [1, 1]}, "twice"),
        ({"point_ids": [99]}, "99"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        ms.SurfaceEvaluator(blob(), blob().mean_shape(), **options)
