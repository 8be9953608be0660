import numpy as np
import pytest

import mcmc_shape as ms
from mcmc_shape.geometry.outlines import along, rings
from mcmc_shape.inference.density import SmoothDensity
from mcmc_shape.inference.problem import Problem
from mcmc_shape.inference.stage import Stage
from mcmc_shape.models.chart import Chart
from tests.support.checks import finite_differences
from tests.support.joints import PIXEL, circle, gap, latent, linear, true_edges, unseen

WIDTH = ms.datasets.JOINT_SPACE
pytestmark = pytest.mark.filterwarnings("error::mcmc_shape.DataConflictWarning")


def test_a_places_score_is_a_density_of_its_distance():
    model = ms.ShapeModel([[0, 0]], np.ones((1, 2, 1)))
    edges = ms.EdgeEvaluator(model, ms.EdgePotential(np.tile(np.arange(41.0) - 20, (3, 1)), std=1), length=1)
    places = np.linspace(20 - edges.mixture.reach, 20 + edges.mixture.reach, 2001)
    densities = np.exp(edges.score(np.c_[places, np.ones(2001)][:, None]))
    assert np.trapezoid(densities, places) == pytest.approx(1, abs=1e-3)


def test_more_points_on_the_same_outline_do_not_count_for_more():
    potential, scores = ms.EdgePotential.from_outline(circle([30, 30], 20), np.zeros((60, 60)), std=1), []
    for count in (50, 250):
        model = ms.ShapeModel(circle([30, 30], 20, count).points, np.ones((count, 2, 1)), rings([count]))
        edges = ms.EdgeEvaluator(model, potential)
        scores.append(edges.score(edges.part.mean) - edges.score(edges.part.mean + np.array([1, 0])))
    assert scores[0] == pytest.approx(scores[1], rel=0.02)


@pytest.mark.parametrize(("model", "std"), [(latent, 0.1), (linear, 0.1), (latent, 3)])
def test_the_gradient_agrees_with_finite_differences_also_past_the_border(model, std, rng):
    model, joint = model(), unseen()[0]
    potential = ms.EdgePotential.from_mask(joint.mask.around([[0, 0], [24, 22]]))
    sample = ms.adapt(model, potential, joint.start).sample
    edges = ms.EdgeEvaluator(model, potential, std)
    edges = edges.with_noise_for(sample.points(edges.part), 5.0)
    assert not potential.distances.contains(sample.points(edges.part)).all()
    density, chart = SmoothDensity([ms.PriorEvaluator(model), edges]), Chart(sample, model.center, True, False)
    vector = chart.vectors(ms.Sample.stack([sample]))[0]
    vector[3:] += rng.normal(0, 0.2, model.rank)
    expected = finite_differences(lambda own: density.log_density(chart.samples(own[None]))[0], vector, 1e-6)
    np.testing.assert_allclose(density.gradient(chart, vector[None])[0], expected, rtol=1e-3, atol=0.01)


def test_intervals_hold_the_true_width_and_are_narrower_than_the_population():
    model, covered, lengths = latent(), 0, []
    for joint in unseen():
        edges = ms.EdgeEvaluator(model, ms.EdgePotential.from_mask(joint.mask))
        posterior = ms.fit(model, edges, draws=100, progress=False, seed=0)
        low, high = posterior.measure(WIDTH).interval
        covered += low < WIDTH(joint.outline) < high
        lengths.append(high - low)
    # With a true coverage of 90%, fewer than 13 of 20 has a chance of 4 in 10,000.
    assert covered >= 13
    assert np.mean(lengths) < 0.35 * 3.29 * np.std([WIDTH(joint.outline) for joint in unseen()])


@pytest.mark.parametrize("model", [latent, linear])
def test_a_default_fit_converges_on_the_outline_and_survives_saving(model, tmp_path):
    model, joint = model(), unseen()[3]
    edges = ms.EdgeEvaluator(model, ms.EdgePotential.from_hessian(joint.image, kind="bright"))
    posterior = ms.fit(model, edges, start=joint.start, progress=False, seed=0)
    assert posterior.trusted
    assert gap(posterior.point_mean(), joint.outline) < 1.5 * PIXEL
    # One subject's coverage has a std of about 0.12.
    assert posterior.covers(joint.outline).mean() > 0.9 - 3 * 0.12
    posterior.save(tmp_path / "posterior.nc")
    again = ms.read_posterior(tmp_path / "posterior.nc")
    assert type(again.model) is type(model)
    np.testing.assert_array_equal(again.measure(WIDTH).values, posterior.measure(WIDTH).values)


def test_where_edges_are_missing_the_fit_says_so_and_is_less_sure():
    model, joint = latent(), unseen()[0]
    edges = ms.EdgeEvaluator(model, ms.EdgePotential.from_mask(joint.mask, labels=2))
    with pytest.warns(ms.DataConflictWarning, match="has no edge within"):
        posterior = ms.fit(model, edges, start=joint.start, draws=200, progress=False, seed=0)
    spread = posterior.uncertainty().point_data["std_normal"]
    assert posterior.record.conflicts
    assert spread[:32].mean() > 2 * spread[32:].mean()


def test_among_dense_edges_the_fit_stays_put_and_its_band_holds(rng):
    model, joint = latent(), unseen()[1]
    clutter = rng.uniform(0, [24, 32], (500, 2))
    dense = np.concatenate([along(ring, np.arange(300) / 300) for ring in np.split(joint.outline.points, 2)])
    potential = ms.EdgePotential.from_outline(np.concatenate([dense, clutter]), joint.image, std=1)
    posterior = ms.fit(model, ms.EdgeEvaluator(model, potential), start=joint.start, draws=100, progress=False, seed=0)
    assert gap(posterior.point_mean(), joint.outline) < 2 * PIXEL
    assert posterior.covers(joint.outline).mean() > 0.7


def test_a_start_far_off_finds_the_joint_or_is_doubted():
    model, joint = latent(), unseen()[2]
    edges = ms.EdgeEvaluator(model, ms.EdgePotential.from_hessian(joint.image, kind="bright"))
    start = joint.start + np.array([0, 0.5 * model.radius])
    found = edges.starts(Stage(Problem.of(model, [edges], None, "free", False), [edges], start))[0].points(model)
    assert gap(found, joint.outline) < 0.5 * PIXEL < gap(ms.adapt(model, edges.potential, start).points, joint.outline)
    # Half way between two joints, the start cannot say which is meant.
    step = np.array([1.4 * model.radius, 0])
    both = [along(ring + by, np.arange(300) / 300) for ring in np.split(joint.outline.points, 2) for by in (0, step)]
    wide = ms.Image(np.zeros((128, 200)), spacing=PIXEL)
    edges = ms.EdgeEvaluator(model, ms.EdgePotential.from_outline(np.concatenate(both), wide, std=PIXEL))
    with pytest.warns(ms.DataConflictWarning, match="give a closer start"):
        ms.find_mode(model, edges, start=joint.outline.points + step / 2)
    assert gap(ms.find_mode(model, edges, start=joint.start).points, joint.outline) < PIXEL


def test_landmarks_stand_in_for_a_start(rng):
    model, joint, ids = latent(), unseen()[4], [5, 21, 53]
    clicks = ms.CorrespondenceEvaluator(model, ids, rng.normal(joint.outline[ids], 0.5), std=0.5)
    edges = ms.EdgeEvaluator(model, ms.EdgePotential.from_hessian(joint.image, kind="bright"))
    assert gap(ms.find_mode(model, clicks, edges).points, joint.outline) < PIXEL


def test_an_image_of_unknown_spacing_needs_a_free_scale():
    model, joint = latent(), unseen()[0]
    edges = ms.EdgeEvaluator(model, ms.EdgePotential.from_mask(joint.mask.array))
    with pytest.raises(ValueError, match="Check the image's spacing"):
        ms.fit(model, edges)
    assert gap(PIXEL * ms.find_mode(model, edges, scale=True).points, joint.outline) < 0.5 * PIXEL


def test_a_start_outside_the_image_is_refused():
    joint = unseen()[0]
    with pytest.raises(ValueError, match="start lies outside the image"):
        ms.fit(latent(), ms.EdgeEvaluator(latent(), true_edges(joint)), start=joint.start - 40)
