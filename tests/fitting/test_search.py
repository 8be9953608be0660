"""Finding the subject in a scan: among clutter, among similar parts, and on a shaft; and naming what is wrong."""

import igl
import numpy as np
import pytest
from scipy import stats
from scipy.spatial.transform import Rotation

import mcmc_shape as ms
from mcmc_shape.evaluators.surface.placing import place_scan
from mcmc_shape.evaluators.surface.sketch import Sketch
from mcmc_shape.fitting.initialisation import initialise
from mcmc_shape.geometry.mesh import principal_axes
from mcmc_shape.geometry.pose import align
from mcmc_shape.geometry.scan import points_on
from mcmc_shape.inference.mirrored import reflect
from mcmc_shape.inference.problem import Problem
from tests.support.scans import cloud, fingers, joined, piece, small_bone, subject, table_under

pytestmark = pytest.mark.filterwarnings("error::mcmc_shape.DataConflictWarning")
RAS = np.array([-1.0, -1.0, 1.0])


def mode_of(*data, **options):
    model = small_bone()[0]
    terms = [own if hasattr(own, "pairs") else ms.SurfaceEvaluator(model, own, max_points=300) for own in data]
    return ms.find_mode(model, *terms, **options)


def clicks(points):
    return ms.CorrespondenceEvaluator(*small_bone(), points)


def error(points, truth):
    return np.linalg.norm(points - truth.points, axis=1).mean()


def beside(truth, other, mirrored=False):
    """`other`, laid 200 mm to the side of `truth`."""
    points = align(other.points, truth.points).apply(other.points)
    side, middle = principal_axes(truth.points)[1], truth.points.mean(axis=0)
    return other.with_points(reflect(points, middle + 100 * side, side) if mirrored else points + 200 * side)


@pytest.mark.parametrize(("meshed", "gap"), [(True, 30), (False, 0)])
def test_a_table_is_set_aside_and_the_fit_trusted(meshed, gap, rng):
    model, truth = small_bone()[0], subject(1).shape
    scan = joined(truth, table_under(truth, gap))
    surface = ms.SurfaceEvaluator(model, scan if meshed else cloud(scan, 20_000, 0.3, rng), max_points=300)
    posterior = ms.fit(model, surface, seed=0)
    assert posterior.trusted
    assert error(posterior.point_mean(), truth) < 2
    assert "set aside as other objects" in " ".join(posterior.record.notes)


def test_the_other_sides_bone_is_set_aside():
    truth = subject(2).shape
    assert error(mode_of(joined(truth, beside(truth, subject(3).shape, mirrored=True))).points, truth) < 2


def test_a_second_bone_of_the_same_kind_is_a_doubt_unless_landmarks_choose():
    truth = subject(2)
    scan = joined(truth.shape, beside(truth.shape, subject(3).shape))
    with pytest.warns(ms.DataConflictWarning, match="two objects"):
        mode_of(scan)
    assert error(mode_of(clicks(truth.landmarks), scan).points, truth.shape) < 2


def test_a_table_does_not_hide_the_wrong_side():
    truth = subject(8).shape
    left = truth.with_points(truth.points * [-1, 1, 1])
    with pytest.raises(ms.DataConflictError, match="mirror image"):
        mode_of(joined(left, table_under(left, 20)))


def bent(points, heights, degrees):
    """In the model's frame, with all that lies below the middle turned."""
    turned = Rotation.from_euler("x", degrees, degrees=True).apply(points)
    return np.where(heights[:, None] < -20, turned, points)


def test_a_bend_is_named_in_a_scan_and_in_landmarks():
    (model, marks), truth = small_bone(), subject(4)
    back = truth.pose.inverse()
    with pytest.warns(ms.DataConflictWarning, match=r"turned by [56]\d°: a bent joint"):
        mode_of(ms.Mesh(bent(back.apply(truth.shape.points), model.mean[:, 2], 60), model.cells))
    with pytest.warns(ms.DataConflictWarning, match=r"turned by [89]\d° against them: a bent joint"):
        mode_of(clicks(bent(back.apply(truth.landmarks.points), marks.points[:, 2], 90)), strict=False)


@pytest.mark.parametrize(
    ("moved", "cause"),
    [(lambda points: points * RAS, "one is in RAS"), (lambda points: points * RAS + [0, 400, 0], "cause is unknown")],
    ids=["RAS", "another frame"],
)
def test_ras_is_blamed_only_if_it_makes_the_data_agree(moved, cause):
    truth = subject(4)
    upper, lower = piece(truth.shape, lambda z: z > 60), piece(truth.shape, lambda z: z < -60)
    with pytest.raises(ms.DataConflictError, match=f"scan and the landmarks disagree.*{cause}"):
        mode_of(clicks(moved(truth.landmarks.points)), upper)
    with pytest.raises(ms.DataConflictError, match=f"Scans 1 and 2 disagree.*{cause}"):
        mode_of(upper, lower.with_points(moved(lower.points)))


def test_sources_that_agree_pass_and_a_small_move_between_them_does_not():
    truth = subject(5)
    halves = piece(truth.shape, lambda z: z > 60), piece(truth.shape, lambda z: z < -60)
    assert error(mode_of(clicks(truth.landmarks), *halves).points, truth.shape) < 2
    with pytest.warns(ms.DataConflictWarning, match="scan and the landmarks disagree"):
        mode_of(clicks(truth.landmarks.points + np.array([25, 0, 0])), truth.shape)


@pytest.mark.parametrize("code", [9999.0, -999.0])
def test_a_missing_value_code_is_named(code):
    truth = subject(1)
    marked, points = truth.landmarks.points.copy(), truth.shape.points.copy()
    marked[2] = points[7] = code
    with pytest.raises(ms.DataConflictError, match=r"'lesser trochanter' .* missing-value code"):
        mode_of(clicks(marked))
    with pytest.raises(ValueError, match=r"Point 7 .* missing-value code"):
        mode_of(truth.shape.with_points(points))


def test_a_size_that_no_unit_explains_is_not_blamed_on_one():
    truth = subject(1).shape
    with pytest.raises(ValueError, match="no usual unit"):
        mode_of(truth.with_points(300 * truth.points))
    with pytest.raises(ms.DataConflictError, match=r"5(\.\d+)? times|4\.9\d* times"):
        mode_of(truth.with_points(5 * truth.points))


def test_similar_fingers_are_not_confused(rng):
    model = ms.build_model([fingers(rng) for _ in range(20)])
    assert Sketch(model).can_slip
    assert not Sketch(small_bone()[0]).can_slip
    for missing in range(5):
        truth = fingers(rng)
        seen = np.arange(truth.n_points) // 30 != missing
        scan = ms.Mesh(truth.points, truth.cells[seen[truth.cells].all(axis=1)])
        found = ms.find_mode(model, ms.SurfaceEvaluator(model, scan, max_points=250)).points
        # Neighbouring sides of fingers are 12 apart, or more.
        assert np.linalg.norm(found - truth.points, axis=1)[seen].mean() < 4


def test_a_bare_shafts_true_place_is_among_its_modes(rng):
    model = small_bone()[0]
    seen = np.abs(model.mean[:, 2]) < 100
    for seed in range(3):
        truth = subject(seed).shape
        shaft = ms.SurfaceEvaluator(model, cloud(piece(truth, lambda z: np.abs(z) < 100), 300, 0.5, rng))
        modes = initialise(Problem.of(model, [shaft], None, "free", False), None, True).separate_modes
        # A quarter turn moves the shaft's points by 20.
        assert min(error(mode.sample.points(model)[seen], ms.Mesh(truth.points[seen])) for mode in modes) < 10


def test_a_fine_model_is_placed_through_its_sketch(rng):
    model, marks = ms.datasets.bone(rank=15)
    flat = np.concatenate([model.mean, model.basis.reshape(model.n_points, -1)], axis=1)
    columns, cells = igl.upsample(flat, model.cells.astype(np.int64), 1)
    fine = ms.ShapeModel(columns[:, :3], columns[:, 3:].reshape(-1, 3, model.rank), cells)
    assert len(Sketch(fine).mean) < fine.n_points / 3
    truth = ms.datasets.random_subject(fine, marks, seed=0).shape
    assert error(place_scan(fine, points_on(truth, 300, rng))[0].sample.points(fine), truth) < 3


def test_percentiles_of_the_models_own_subjects_are_uniform_and_a_rare_one_is_noted():
    model, marks = small_bone()

    def seen(points):
        return ms.CorrespondenceEvaluator(model, marks, points, 1.0)

    found = [ms.find_mode(model, seen(subject(seed).landmarks), discrepancy=False).percentile for seed in range(80)]
    assert stats.kstest(found, stats.uniform(0, 100).cdf).pvalue > 1e-3
    for size, noted in [(0.5, False), (1.45, True)]:
        ids = np.arange(0, model.n_points, 10)
        points = ms.CorrespondenceEvaluator(model, ids, model.instance(np.full(model.rank, size))[ids], 0.1)
        notes = ms.fit(model, points, discrepancy=False, draws=10, seed=0).record.notes
        assert any("percentile 99." in note for note in notes) == noted
