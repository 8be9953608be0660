from functools import cache

import numpy as np
import pytest

import mcmc_shape as ms
from mcmc_shape.posterior.subjects import Subjects
from tests.support.scans import small_bone, subject


def test_measurements_that_share_their_shapes_are_those_taken_alone():
    def spoiler(shape):
        shape.points[:] *= 2
        return shape.points[0, 0]

    model, marks = small_bone()
    posterior = ms.fit(model, ms.CorrespondenceEvaluator(model, marks, subject(0).landmarks, 1.0), draws=20, seed=0)
    measures = [spoiler, ms.Distance(0, 1), ms.Area(), lambda shape: shape.points[3, 1]]
    for together, function in zip(posterior.measure_all(measures), measures, strict=True):
        np.testing.assert_array_equal(together.values, posterior.measure(function).values)


@cache
def clicked():
    model, marks = small_bone()
    return ms.fit(model, ms.CorrespondenceEvaluator(model, marks, subject(0).landmarks, 1.0), draws=20, seed=0)


HEAD = ms.Region(near="head", within=42, name="the head")
SHAFT = ms.Axis(ms.Region(between=("groove", "head"), span=(0.2, 0.8)), towards="head")
NECK = ms.Axis(ms.Region(near="greater trochanter", within=25), ms.Sphere(HEAD).center)


def test_constructions_are_those_of_the_whole_shapes():
    posterior, shapes = clicked(), clicked().shapes(80)
    twist = ms.Angle(ms.Axis(*posterior.locate(["lateral condyle", "medial condyle"]).nearest), NECK, along=SHAFT)
    measures = [ms.Sphere(HEAD).center, ms.Sphere(HEAD).radius, ms.Angle(NECK, SHAFT), twist]
    for found, measure in zip(posterior.measure_all(measures), measures, strict=True):
        slow = np.array([measure(shape, *small_bone()) for shape in shapes])
        np.testing.assert_allclose(found.values.reshape(slow.shape), slow, atol=1e-3)
    center = posterior.measure(ms.Sphere(HEAD).center)
    assert (center.name, center.unit) == ("Centre of the sphere fitted to the head", "mm")
    by_function = posterior.measure(lambda shape: measures[0](shape, *small_bone()))
    np.testing.assert_allclose(by_function.values, center.values, atol=1e-3)


def test_only_the_places_that_are_needed_are_drawn_and_each_once(monkeypatch):
    asked, in_parts = [], Subjects.in_parts
    posterior, shaft = clicked(), ms.Region(between=("groove", "head"), span=(0.2, 0.8))
    monkeypatch.setattr(
        Subjects, "in_parts", lambda self, at, rows: asked.append(len(at.ids)) or in_parts(self, at, rows)
    )
    posterior.measure_all([SHAFT.center, ms.Distance("head", SHAFT), ms.Point("groove")])
    assert sorted(asked) == [1, len(shaft.vertices(*small_bone())) + 1]


def test_a_construction_that_is_no_number_says_what_to_take():
    with pytest.raises(ValueError, match="Take its center, radius"):
        clicked().measure(ms.Sphere(HEAD))
