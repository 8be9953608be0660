"""Profiles, thresholds and masks: what they score, and what `fit` makes of them."""

from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import ndimage

import mcmc_shape as ms
from mcmc_shape.geometry.pose import align
from mcmc_shape.sampling.protocols import log_densities
from tests.support.checks import finite_differences
from tests.support.invariance import BROKEN, SOUND, WithoutCorrection, invariance_p_value
from tests.support.volumes import TURN, distances, pebble, picture, profiles, subject

KINDS = {
    "gradient": lambda model, image: ms.ProfileEvaluator(model, profiles(model.dim), image),
    "intensity": lambda model, image: ms.ProfileEvaluator(model, profiles(model.dim, "intensity"), image),
    "threshold": lambda model, image: ms.ThresholdEvaluator(model, image, 500),
}
every_kind = pytest.mark.parametrize("kind", KINDS)
pytestmark = pytest.mark.filterwarnings("error::mcmc_shape.DataConflictWarning")


def best(kind, image, start, **options):
    model = pebble(image.dim)
    return ms.find_mode(model, KINDS[kind](model, image), start=start, **options)


def centres(image):
    return image.to_world(np.moveaxis(np.indices(image.array.shape)[::-1], 0, -1))


@every_kind
@pytest.mark.parametrize("dim", [2, 3])
def test_the_boundary_is_found_to_a_fraction_of_a_pixel(kind, dim):
    truth, start = subject(pebble(dim), 1)
    assert distances(start, truth).mean() > 1.2
    assert distances(best(kind, picture(truth), start).points, truth).mean() < 0.25


@every_kind
def test_the_truth_scores_best_and_leaving_the_image_earns_nothing(kind):
    truth = subject(pebble(), 2)[0]
    evaluator = KINDS[kind](pebble(), picture(truth))
    points = truth.points[np.isin(pebble().mean[:, 0], evaluator.part.mean[:, 0])]
    scores = evaluator.score(points + np.multiply.outer([0, 1, 4, 1000], [[1.0, 0.5, 0.5]]))
    assert (np.diff(scores) < 0).all()
    assert scores[-1] == 0


@pytest.mark.parametrize("dim", [2, 3])
def test_gradients_of_fixed_rays(rng, dim):
    model, (truth, start) = pebble(dim), subject(pebble(dim), 3)
    evaluator = KINDS["gradient"](model, picture(truth, noise=200))
    sample = ms.find_mode(model, evaluator, start=start).sample
    for term in (evaluator.coarse(sample, 0.5), evaluator.fixed_at(sample).with_noise_for(truth.points + 0.3, 5)):
        points = sample.points(term.part) + rng.normal(0, 0.3, term.part.mean.shape)
        directions = rng.standard_normal((*points.shape, 5))
        value, gradient = term.score_and_gradient(points[None])
        slopes = finite_differences(lambda by: term.score(points + directions @ by), np.zeros(5), 1e-7)  # noqa: B023
        assert_allclose(value[0], term.score(points))
        assert_allclose(np.einsum("kd,kdj->j", gradient[0], directions), slopes, rtol=1e-4, atol=1e-4)


@every_kind
def test_the_grid_does_not_matter(kind):
    truth, start = subject(pebble(), 4)
    image = picture(truth)
    image = ms.Image(image.array[::2], image.origin, image.spacing * [1, 1, 2])
    expected = best(kind, image, start).points
    for other in restacked(image):
        assert_allclose(best(kind, other, start).points, expected, atol=1e-3)
    turned = ms.Image(image.array, TURN @ image.origin, image.spacing, TURN)
    assert_allclose(best(kind, turned, start @ TURN.T).points @ TURN, expected, atol=0.05)


def restacked(image):
    yield ms.Image(image.array[:, ::-1], image.to_world([0, image.size[1] - 1, 0]), image.spacing, np.diag([1, -1, 1]))
    yield ms.Image(image.array.T, image.origin, image.spacing[::-1], np.eye(3)[::-1])


def test_gradient_profiles_ignore_brightness_and_contrast_but_intensities_do_not():
    truth, start = subject(pebble(), 5)
    image = picture(truth)
    other = image.with_array(0.01 * image.array + 3000)
    assert_allclose(best("gradient", other, start).points, best("gradient", image, start).points, atol=1e-3)
    with pytest.raises(ValueError, match="no boundary near the model"):
        best("intensity", other, start)


def test_a_dark_object():
    truth, start = subject(pebble(2), 5)
    image = picture(truth)
    dark = ms.ThresholdEvaluator(pebble(2), image.with_array(-image.array), -500, dark=True)
    assert_allclose(ms.find_mode(pebble(2), dark, start=start).points, best("threshold", image, start).points)


@every_kind
def test_a_neighbour_and_a_piece_of_metal_do_not_pull(kind):
    truth, start = subject(pebble(), 6)
    image, outwards = picture(truth), truth.points + 4 * truth.normals()
    beside = (centres(image)[..., 0] > truth.points[:, 0].mean() + 10) & ~ms.label_map(
        truth.with_points(outwards), image
    ).array.astype(bool)
    image.array[beside & ms.label_map(truth.with_points(outwards + 3 * truth.normals()), image).array.astype(bool)] = (
        1100
    )
    image.array[np.linalg.norm(centres(image) - truth.points[truth.points[:, 0].argmin()], axis=-1) < 6] = 3000
    assert distances(best(kind, image, start).points, truth).mean() < 0.3


@pytest.mark.parametrize("kind", ["gradient", "threshold"])
def test_what_the_image_cuts_off_is_uncertain_and_covered(kind):
    truth, start = subject(pebble(), 7)
    whole = picture(truth, noise=100)
    image = ms.Image(whole.array[..., : whole.size[0] // 2], whole.origin, whole.spacing)
    posterior = ms.fit(pebble(), KINDS[kind](pebble(), image), start=start, draws=150, seed=0)
    shape, seen = posterior.uncertainty(), image.contains(truth.points)
    errors, stds = distances(shape.points, truth), shape.point_data["std_normal"]
    assert "lie outside the image" in posterior.record.notes[0]
    assert errors[seen].mean() < 0.3
    assert stds[truth.points[:, 0].argmax()] > 3 * np.median(stds[seen])
    assert (errors < 4 * stds).all()


def test_the_band_holds_in_heavy_noise_that_training_did_not_have():
    model, shares = pebble(2), []
    for seed in range(16):
        truth, start = subject(model, seed)
        evaluator = KINDS["gradient"](model, picture(truth, seed, noise=250))
        shape = ms.fit(model, evaluator, start=start, draws=60, seed=seed).uncertainty()
        shares.append(np.mean(distances(shape.points, truth) < 1.645 * shape.point_data["std_normal"]))
    assert np.mean(shares) > 0.9 - 3 * np.std(shares) / 4
    assert np.mean(shares) < 0.995


def misplaced(truth, seed, left, everywhere=0.0):
    """A picture whose edge lies off the true outline, by normal errors with these stds."""
    side, whole = np.random.default_rng(seed).normal(0, [left, everywhere])
    offsets = whole + side * (pebble(2).mean[:, :1] < 45)
    return picture(truth.with_points(truth.points + offsets * truth.normals()), seed)


def test_profiles_know_where_they_miss_and_the_band_is_wider_there():
    model, left = pebble(2), pebble(2).mean[:, 0] < 40
    shapes = [subject(model, seed)[0] for seed in range(20, 30)]
    trained = ms.train_profiles(model, [misplaced(shape, seed, 2.5) for seed, shape in enumerate(shapes)], shapes)
    across = trained.anchors.interpolate(model.mean)[:, 0]
    assert trained.misses[across < 40].min() > 1 > 3 * trained.misses[across > 55].max()
    truth, start = subject(model, 1)
    posterior = ms.fit(
        model, ms.ProfileEvaluator(model, trained, misplaced(truth, 11, 2.5)), start=start, draws=100, seed=0
    )
    stds = posterior.uncertainty().point_data["std_normal"]
    assert stds[left].mean() > 1.5 * stds[model.mean[:, 0] > 55].mean()


def test_outlines_drawn_further_in_or_out_widen_the_interval_of_an_area():
    model, shapes = pebble(2), [subject(pebble(2), seed)[0] for seed in range(20, 30)]
    trained = ms.train_profiles(model, [misplaced(shape, seed, 0, 1.0) for seed, shape in enumerate(shapes)], shapes)
    truth, start = subject(model, 1)
    posterior = ms.fit(model, ms.ProfileEvaluator(model, trained, picture(truth)), start=start, draws=100, seed=0)
    perimeter = np.linalg.norm(np.diff(truth.points[truth.cells], axis=1), axis=2).sum()
    assert posterior.measure(ms.Area()).std / perimeter == pytest.approx(1, abs=0.5)


@pytest.mark.parametrize("repeats", [1, 3])
def test_a_lone_image_is_not_judged_by_its_own_profiles(repeats):
    truth = subject(pebble(2), 1)[0]
    image = picture(truth.with_points(truth.points + np.sin(np.arange(40) * np.pi / 10)[:, None] * truth.normals()))
    assert ms.train_profiles(pebble(2), [image] * repeats, [truth] * repeats).error[0] > 0.6


def test_a_threshold_far_from_half_height_still_finds_the_boundary():
    truth, start = subject(pebble(2), 8)
    image = picture(truth, noise=0)
    image = image.with_array(ndimage.gaussian_filter(1000.0 * ms.label_map(truth, image).array, 1.2))
    shape = ms.fit(
        pebble(2), ms.ThresholdEvaluator(pebble(2), image, 200), start=start, draws=100, seed=0
    ).uncertainty()
    errors = distances(shape.points, truth)
    assert errors.mean() < 0.3  # The threshold itself lies over 1 outside.
    assert np.mean(errors < 1.645 * shape.point_data["std_normal"]) > 0.7


@pytest.mark.parametrize("guide", ["landmarks", "scan"])
def test_other_data_give_the_start(guide):
    model, ids = pebble(), [0, 3, 5, 8, 11]
    truth = ms.Mesh((subject(model, 9)[0].points + 200) @ TURN @ TURN, model.cells)
    if guide == "scan":
        other = ms.SurfaceEvaluator(model, truth, max_points=200)
    else:
        other = ms.CorrespondenceEvaluator(model, ids, truth[ids] + 2, std=3)
    assert distances(ms.find_mode(model, KINDS["gradient"](model, picture(truth)), other).points, truth).mean() < 0.2


@pytest.mark.parametrize(
    ("factor", "signs", "shift", "hint"),
    [(1, -1, 0, "RAS"), (0.001, 1, 0, "1000 times too small"), (1000, 1, 0, "1000 times too large"), (1, 1, 900, "")],
)
def test_a_model_that_misses_the_image_is_told_why(factor, signs, shift, hint):
    model = pebble()
    image, axes = picture(model.mean_shape()), np.diag([signs, signs, 1])
    moved = ms.Image(image.array, factor * axes @ image.origin + shift, factor * image.spacing, axes)
    for attempt in (
        lambda: ms.fit(model, ms.ThresholdEvaluator(model, moved, 500)),
        lambda: ms.train_profiles(model, [moved], [model.mean]),
    ):
        with pytest.raises(ValueError, match=rf"points span \(.*\), and the image \(.*{hint}") as caught:
            attempt()
        assert ("probably" in str(caught.value)) == bool(hint)


@pytest.mark.parametrize("kind", ["gradient", "threshold"])
def test_noise_alone_is_not_taken_for_the_subject(rng, kind):
    image = picture(pebble().mean_shape())
    noise = image.with_array(ndimage.gaussian_filter(rng.normal(400, 2000, image.array.shape), 1.0))
    with pytest.raises((ms.DataConflictError, ms.DataConflictWarning), match="does not fit the image"):
        best(kind, noise, None)


def test_a_start_upside_down_is_overruled_and_so_is_ras_when_there_is_none():
    bone, image = long_bone()
    upside_down = (bone.mean - bone.center) * [1, -1, -1] + bone.center
    found = ms.find_mode(bone, ms.ThresholdEvaluator(bone, image, 500), start=upside_down).points
    assert distances(found, bone.mean_shape()).mean() < 0.6
    ras = ms.Image(image.array, image.origin * [-1, -1, 1], image.spacing, np.diag([-1, -1, 1]))
    found = ms.find_mode(bone, ms.ThresholdEvaluator(bone, ras, 500)).points
    assert distances(found * [-1, -1, 1], bone.mean_shape()).mean() < 0.6


def test_the_other_side_is_refused():
    bone, image = long_bone()
    other = ms.Image(image.array, image.origin * [-1, 1, 1], image.spacing, np.diag([-1, 1, 1]))
    with pytest.raises(ms.DataConflictError, match="mirror image"):
        ms.find_mode(bone, ms.ThresholdEvaluator(bone, other, 500), start=bone.mean)


@cache
def long_bone():
    model = ms.datasets.bone(rank=15)[0]
    return ms.ShapeModel(model.mean, model.basis, model.cells), ms.datasets.ct_image(model.mean_shape(), 3.0, seed=0)


def test_bad_arguments():
    model, image = pebble(), picture(pebble().mean_shape())
    blank, cloud = image.with_array(0 * image.array), ms.ShapeModel(model.mean, model.basis)
    shuffled = ms.Mesh(model.mean, np.roll(np.arange(model.n_points), 1)[model.cells])
    for attempt, fault in [
        (lambda: ms.ThresholdEvaluator(model, image, 5000), "within the image's values"),
        (lambda: ms.ThresholdEvaluator(model, image.array[20], 500), "dimension 3, but the image 2"),
        (lambda: ms.ThresholdEvaluator(cloud, image, 500), "needs normals"),
        (lambda: ms.ProfileEvaluator(model, image, profiles()), "second argument"),
        (lambda: ms.ProfileEvaluator(model, profiles(2), image), "for a model of 40 points"),
        (lambda: ms.train_profiles(model, [image, image], [model.mean]), "meshes run out"),
        (lambda: ms.train_profiles(model, [], []), "no images"),
        (lambda: ms.train_profiles(model, [blank], [model.mean]), "Image 1 is blank"),
        (lambda: ms.train_profiles(model, [image], [model.mean[1:]]), "not in correspondence"),
        (lambda: ms.train_profiles(model, [image], [shuffled]), "not in correspondence"),
        (lambda: ms.MaskEvaluator(model, blank), "no border"),
        (lambda: ms.MaskEvaluator(model, image), "or a threshold"),
    ]:
        with pytest.raises(ValueError, match=fault):
            attempt()


def test_one_training_image_that_cuts_the_subject_off_is_enough():
    model, (truth, start) = pebble(), subject(pebble(), 10)
    image = picture(model.mean_shape())
    part = ms.Image(image.array[..., : image.size[0] // 2], image.origin, image.spacing)
    evaluator = ms.ProfileEvaluator(model, ms.train_profiles(model, [part], [model.mean], count=300), picture(truth))
    assert distances(ms.find_mode(model, evaluator, start=start).points, truth).mean() < 0.25


def test_a_mask_needs_no_start_and_may_be_hollow_among_other_labels():
    model = pebble()
    truth = ms.Mesh(subject(model, 11)[0].points @ TURN @ TURN - 300, model.cells)
    mask = ms.label_map(truth, picture(truth))
    mask.array[:] = 3 * (mask.array & ~ndimage.binary_erosion(mask.array, iterations=2))
    mask.array[:4, :4] = 1
    with pytest.raises(ValueError, match="several labels: 1, 3"):
        ms.MaskEvaluator(model, mask)
    found = [ms.find_mode(model, ms.MaskEvaluator(model, own, 3)).points for own in (mask, next(restacked(mask)))]
    assert distances(found[0], truth).mean() < 0.15
    assert_allclose(*found, atol=1e-3)
    with pytest.raises(ValueError, match="does not overlap the image"):
        ms.fit(model, ms.MaskEvaluator(model, mask, 3), pose="fixed")


@pytest.mark.parametrize("move", [ms.HamiltonianProposal, ms.ClosestPointProposal])
def test_moves_informed_by_an_image_leave_its_posterior_alone(rng, move):
    model = ms.truncate_model(pebble(2), 2)
    image = picture(model.sample(rng), noise=400)
    evaluator = ms.ProfileEvaluator(model, profiles(2).select(np.arange(30)), image)
    mode = ms.find_mode(model, evaluator, pose="fixed", discrepancy=False)
    # With two coefficients and the noise, a fine grid gives exact draws.
    whitened = np.indices((60, 60, 60)).reshape(3, -1).T / 5 - 6
    chances = np.exp(
        log_densities(mode.target, mode.laplace.chart.samples(mode.laplace.colour(whitened))) - mode.log_density
    )
    whitened = rng.choice(whitened, 1000, p=chances / chances.sum()) + rng.uniform(-0.1, 0.1, (1000, 3))
    exact, proposal = mode.laplace.chart.samples(mode.laplace.colour(whitened)), move(mode.laplace, mode.target, 0.8)
    assert invariance_p_value(proposal, mode.target, exact, rng, steps=2) > SOUND
    assert invariance_p_value(WithoutCorrection(proposal), mode.target, exact, rng, steps=2) < BROKEN


def test_a_torus_left_out_of_training(data):
    model, folder = ms.read_model(data / "asm_torus/model.h5"), data / "asm_torus"
    *meshes, truth = (ms.read_mesh(folder / f"{case}.stl") for case in (1, 2, 3, 4, 0))
    *images, image = (ms.read_image(folder / f"{case}.vtk.gz") for case in (1, 2, 3, 4, 0))
    evaluator = ms.ProfileEvaluator(model, ms.train_profiles(model, images, meshes), image)
    shape = ms.find_mode(model, evaluator, start=align(model.mean, truth.points).apply(model.mean)).shape
    found, wanted = (ms.label_map(own, image).array for own in (shape, truth))
    assert 2 * (found & wanted).sum() / (found.sum() + wanted.sum()) > 0.97
    assert distances(shape.points, truth).mean() < 0.5


def test_starts_agree_on_a_real_thigh_and_lie_on_its_cortex(data):
    model, image = (
        ms.read_model(data / "femur/femur_gp_model_50-components.h5"),
        ms.read_image(data / "femur/femur_ct.nii"),
    )
    poses = [ms.Pose([6 * sign, -6, 5], [0, 0.06 * sign, 0.06], model.center) for sign in (1, -1)]
    first, second = (ms.find_mode(model, ms.ThresholdEvaluator(model, image, 250), start=pose).shape for pose in poses)
    assert distances(first.points, second).mean() < 0.3
    within, beyond = (image.interpolate(first.points + side * first.normals())[0] for side in (-2.5, 2.5))
    assert np.mean(within > beyond + 100) > 0.8


def test_a_thresholds_offset_reaches_the_interval_of_a_volume():
    model, marks = ms.datasets.bone(rank=15)
    truth = ms.datasets.random_subject(model, marks, seed=1).shape
    edges = ms.ThresholdEvaluator(model, ms.datasets.ct_image(truth, seed=1), 500)
    volume = ms.fit(model, edges, start=truth, draws=50, seed=0).measure(ms.Volume())
    assert abs(volume.mean - ms.Volume()(truth)) < 2 * volume.std < 0.1 * volume.mean
