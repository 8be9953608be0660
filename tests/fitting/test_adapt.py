import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mcmc_shape as ms
from mcmc_shape.evaluators.edges.adaptation import Search
from mcmc_shape.geometry.outlines import rings
from mcmc_shape.geometry.pose import align
from mcmc_shape.geometry.raster import inside
from tests.support.checks import finite_differences
from tests.support.joints import PIXEL, gap, latent, linear, true_edges, unseen

PLAIN = {"prior_weight": 0, "cap": math.inf, "midpoints": False}


def lines(joint):
    return ms.EdgePotential.from_hessian(joint.image, kind="bright")


@pytest.mark.parametrize("model", [latent, linear])
@pytest.mark.parametrize(("edges", "most"), [(true_edges, 0.35), (lines, 0.6)])
def test_unseen_joints_are_found_to_a_fraction_of_a_pixel(model, edges, most):
    fits = [(ms.adapt(model(), edges(joint), joint.start), joint) for joint in unseen()]
    assert np.mean([gap(joint.start, joint.outline) for joint in unseen()]) > 2 * PIXEL
    assert np.mean([gap(fit.points, joint.outline) for fit, joint in fits]) < most * PIXEL
    widths = [ms.datasets.JOINT_SPACE(fit.shape) - ms.datasets.JOINT_SPACE(joint.outline) for fit, joint in fits]
    assert np.abs(widths).max() < 2 * PIXEL


@pytest.mark.parametrize("model", [latent, linear])
def test_the_costs_gradient_agrees_with_finite_differences(model, rng):
    joint = unseen()[0]
    potential = true_edges(joint)
    cost = Search(model(), potential, joint.start, 1.0, 50.0, 0.3, 1.0, midpoints=False)
    vector = rng.standard_normal(cost.n_pose + cost.n_shape)
    expected = finite_differences(lambda own: cost.expand(own[None], len(own))[0][0], vector, 1e-5)
    np.testing.assert_allclose(cost.expand(vector[None], len(vector))[1][0], expected, rtol=0.01, atol=0.02)


def test_the_energies_are_the_supplements():
    model, joint = latent(), unseen()[1]
    potential, variances = true_edges(joint), {}
    for energy, weight in [("E1", 0), ("E0", 1e4)]:
        fit = ms.adapt(model, potential, joint.start, energy=energy, variance_weight=1e4, **PLAIN)
        mean, variances[energy] = model.predict(model.position(fit.sample.coefficients))
        assert fit.energy == pytest.approx(potential(fit.points).sum() + weight * variances[energy])
        np.testing.assert_allclose(align(mean, fit.points, scale=True).apply(mean), fit.points, atol=1e-8)
    assert variances["E0"] < 0.8 * variances["E1"]


def test_more_latent_dimensions_fit_better():
    low, high = (
        np.mean([ms.adapt(model, true_edges(joint), joint.start).distance for joint in unseen()[:8]])
        for model in (latent(2), latent())
    )
    assert high < 0.6 * low


def test_several_starts_recover_from_a_poor_one():
    def error(starts):
        fits = [(ms.adapt(latent(), lines(j), j.start + np.array([1.5, 2]), starts=starts), j) for j in unseen()]
        return np.mean([gap(fit.points, joint.outline) for fit, joint in fits])

    assert error(32) < min(0.7 * PIXEL, 0.75 * error(1))


def test_a_missing_bone_does_not_drag_the_other():
    capped, uncapped = [], []
    for joint in unseen()[:6]:
        potential = ms.EdgePotential.from_mask(joint.mask, labels=2)
        for errors, cap in [(capped, None), (uncapped, math.inf)]:
            errors.append(gap(ms.adapt(latent(), potential, joint.start, cap=cap).points[32:], joint.outline))
    assert np.mean(capped) < min(PIXEL, 0.5 * np.mean(uncapped))


@settings(max_examples=10)
@given(st.floats(-math.pi, math.pi), st.floats(0.01, 100))
def test_the_fit_follows_the_images_place_and_unit(angle, size):
    joint, pose = unseen()[2], ms.Pose(np.array([30.0, -7.0]), np.array([angle]), np.zeros(2), size)
    mask = ms.Image(joint.mask.array, pose.translation, PIXEL * size, pose.matrix)
    fit = ms.adapt(latent(), ms.EdgePotential.from_mask(mask), pose.apply(joint.start))
    assert gap(pose.inverse().apply(fit.points), joint.outline) < 0.5 * PIXEL


def test_a_region_or_a_box_stands_in_for_a_start():
    model = latent()
    for joint in unseen()[:5]:
        corners = joint.outline.points.max(axis=0), joint.outline.points.min(axis=0)
        for start in (None, ms.start_in_box(model, corners)):
            assert gap(ms.adapt(model, true_edges(joint), start).points, joint.outline) < 0.5 * PIXEL


def test_size_can_be_held():
    model, joint = linear(), unseen()[0]
    start = align(model.mean, joint.start).apply(model.mean)
    assert ms.adapt(model, true_edges(joint), start, scale=False).sample.scale == pytest.approx(1)


def test_a_surface_adapts_to_a_volume():
    model = ms.datasets.bone(rank=8)[0]
    truth = ms.Mesh(model.sample(0).points + np.array([90, 70, 290]), model.cells)
    grid = ms.Image(np.zeros((150, 36, 42), bool), spacing=4)
    fit = ms.adapt(model, ms.EdgePotential.from_mask(inside(truth, grid), grid))
    assert gap(fit.points, truth) < 1


def test_bad_input_is_refused():
    model, joint = latent(), unseen()[0]
    potential, three = true_edges(joint), np.tile(np.pad(np.ones((9, 9)), 3), 3)
    one_ring = ms.ShapeModel(model.mean[:32], np.ones((32, 2, 1)), rings([32]))
    for arguments, options, message in [
        ((model, potential, joint.start + 100), {}, "start lies outside the image: 100%"),
        ((model, potential, joint.start[:9]), {}, "model's points, posed"),
        ((model, potential, np.ones((64, 2))), {}, "in one place"),
        ((model, lines(joint)), {}, "do not say where to look"),
        ((model, ms.EdgePotential.from_mask(three)), {}, "shows 3 regions, and the model has 2"),
        ((one_ring, potential), {}, "shows 2 regions, and the model has 1"),
        ((model, joint.image, joint.start), {}, "must be an EdgePotential"),
        ((model, ms.EdgePotential(np.ones((3, 3, 3))), joint.start), {}, "dimension 2, but the image 3"),
        ((model, potential), {"energy": "E2"}, "energy must be"),
        ((model, potential), {"starts": 0}, "starts must be"),
        ((model, potential), {"variance_weight": -1}, "zero or positive"),
        ((model, potential), {"cap": 0}, "cap must be"),
    ]:
        with pytest.raises(ValueError, match=message):
            ms.adapt(*arguments, **options)
    with pytest.raises(ValueError, match="two opposite corners"):
        ms.start_in_box(model, [[0, 0], [0, 5]])


def test_the_lumbar_reference_figures_hold(data):
    from benchmarks import outline_data

    train, test = outline_data.reference_split()
    model = ms.build_latent_model(outline_data.joints_of(train)[0], outline_data.JOINT_CELLS)
    found = {}
    for kind in ("true", "Hessian"):
        rng, errors = np.random.default_rng(0), []
        for subject in test:
            potential = outline_data.potential_of(subject, kind, None)
            for truth in subject.joints:
                fit = ms.adapt(model, potential, outline_data.rough_start(model.mean, truth, rng))
                errors.append(outline_data.errors(fit.points, truth))
        found[kind] = np.abs(errors).mean(axis=0)
    assert (found["true"] < [0.52, 0.35]).all()
    assert found["Hessian"][0] < 1.36
