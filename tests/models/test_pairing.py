import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import mcmc_shape as ms
from mcmc_shape.models.pairing import pair_landmarks
from tests.support.problems import PLAIN, blob

NAMES = list("abcde")
MARKS, SEEN = ms.Landmarks(blob().mean[:5], NAMES), ms.Landmarks(PLAIN.seen, NAMES)


def with_nan(where):
    points = PLAIN.seen.copy()
    points[where] = np.nan
    return points


@given(st.permutations(range(5)))
def test_names_pair_landmarks_and_their_noise_in_any_order_and_case(order):
    target = ms.Landmarks(PLAIN.seen[order], [f" {NAMES[row].upper()}" for row in order])
    pairs = pair_landmarks(blob(), MARKS, target, std=np.add(order, 1.0))
    np.testing.assert_array_equal(pairs.target, PLAIN.seen[pairs.anchors.nearest])
    np.testing.assert_array_equal(pairs.noise.variances[:, 0], (pairs.anchors.nearest + 1) ** 2)


@pytest.mark.parametrize(
    ("marks", "seen", "words"),
    [
        (MARKS, SEEN.select("abde"), "only the model has them: 'c'"),
        (MARKS.select("abde"), SEEN, "only the target has them: 'c'"),
        (MARKS, ms.Landmarks(with_nan(2), NAMES), "not placed: 'c'"),
        (MARKS, with_nan(2), "not placed: 'c'"),
    ],
)
def test_a_landmark_that_one_side_lacks_is_left_out_with_a_note(marks, seen, words):
    pairs = pair_landmarks(blob(), marks, seen, std=1.0)
    assert pairs.anchors.nearest.tolist() == [0, 1, 3, 4]
    np.testing.assert_array_equal(pairs.target, PLAIN.seen[[0, 1, 3, 4]])
    assert words in pairs.notes[0]


def test_a_coordinate_of_nan_is_one_that_was_not_observed(rng):
    model, points = blob(), with_nan((2, 0))
    unknown = ms.CorrespondenceEvaluator(model, MARKS, ms.Landmarks(points, NAMES), std=1.0)
    masked = ms.CorrespondenceEvaluator(model, MARKS, SEEN, std=1.0, observed=~np.isnan(points))
    guess = PLAIN.seen + rng.normal(size=points.shape)
    assert unknown.score(guess) == masked.score(guess)
    assert unknown.score(guess) == pytest.approx(np.nansum(stats.norm.logpdf(guess - points)))
    assert unknown.describe() == ["Used in part, as some coordinates are unknown: 'c'."]


def test_the_exact_posterior_conditions_on_the_known_coordinates_alone(rng):
    model = blob()
    target = model.mean[:5] + rng.normal(size=(5, 3))
    target[1], target[3, 2] = np.nan, np.nan
    known = ~np.isnan(target)
    design = model.basis[:5][known]
    alpha = np.linalg.solve(np.eye(model.rank) + design.T @ design, design.T @ (target - model.mean[:5])[known])
    np.testing.assert_allclose(model.posterior(range(5), target, std=1.0).mean, model.instance(alpha))


def test_half_a_landmark_in_a_projection_is_left_out():
    seen = ms.ProjectionEvaluator(blob(), MARKS, with_nan((2, 0))[:, :2], np.eye(4)[[0, 1, 3]], std=1.0)
    assert seen.pairs.names == list("abde")


@pytest.mark.parametrize("own", ["F-{}", "{}", "left femur-0{}"])
def test_slicers_default_labels_pair_by_their_numbers(own):
    marks = ms.Landmarks(MARKS.points, [*map(own.format, (1, 2, 3, 4)), "tip"])
    seen = ms.Landmarks(PLAIN.seen, ["F_1-1", "F_1-2", "F_1-3", "F_1-4", "tip"]).select([3, 4, 0, 2])
    pairs = pair_landmarks(blob(), marks, seen, std=1.0)
    assert pairs.anchors.nearest.tolist() == [0, 2, 3, 4]
    np.testing.assert_array_equal(pairs.target, PLAIN.seen[[0, 2, 3, 4]])
    assert f"as in 'F_1-1' with '{own.format(1)}'" in pairs.notes[1]


@pytest.mark.parametrize(
    ("own", "other"),
    [
        ("L-1 L-2 L-3 R-1 R-2", "F-1 F-2 F-3"),
        ("0 1 2 3 4", "F-1 F-2 F-3 F-4"),
        ("a b c d upper-1", "a b c d lower-1"),
        ("F-1 F-2 F-3 F-4 F-5", "G-1 G-2 G-4 G-5 G-6"),
    ],
)
def test_numbers_that_may_mean_other_landmarks_are_not_paired(own, other):
    seen = ms.Landmarks(PLAIN.seen[: len(other.split())], other.split())
    with pytest.raises(ValueError, match="names do not match"):
        pair_landmarks(blob(), ms.Landmarks(MARKS.points, own.split()), seen)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"on_target": ms.Landmarks(PLAIN.seen, "abcdx")}, "only the target has 'x', and only the model has 'e'"),
        ({"on_target": ms.Landmarks(PLAIN.seen, "vwxyz")}, "names do not match"),
        ({"on_target": ms.Landmarks(PLAIN.seen, "abcdd")}, "'d' more than once"),
        ({"on_target": PLAIN.seen[:4]}, "counts must agree"),
        ({"on_target": PLAIN.seen * np.inf}, "infinite"),
        ({"on_target": ms.Landmarks(with_nan(slice(None)), NAMES)}, "None of the landmarks is placed"),
        ({"on_target": PLAIN.seen[:, :2]}, "dimension 2"),
        ({"on_target": PLAIN.seen.T}, "one point per row"),
        ({"on_target": "clicks.json"}, "array of numbers"),
        ({"on_model": ms.Landmarks(MARKS.points[:, :2])}, "dimension 2"),
        ({"on_model": ms.Landmarks(MARKS.points + 500)}, "do not lie on the model"),
        ({"on_model": ms.Landmarks(MARKS.points * [-1, -1, 1])}, "RAS"),
        ({"on_model": [0, 1, 2, 3, 20]}, "include 20"),
        ({"on_model": [0, 1, 2, 3, -1]}, "include -1"),
        ({"on_model": np.arange(5.0)}, "whole numbers"),
        *(({"std": std}, "std must be positive") for std in (0, -1, np.nan, np.inf, [1, 1, 1, 1, 0])),
        ({"std": [1, 2]}, "one per landmark"),
        ({"std": np.eye(3)}, "covariances go in `cov`"),
        ({"std": 1, "cov": np.eye(3)}, "either"),
        ({"cov": np.eye(2)}, "cov must have shape"),
        ({"cov": np.diag([1, 1, -1])}, "positive definite"),
        ({"cov": np.ones((3, 3))}, "positive definite"),
        ({"cov": np.triu(np.ones((3, 3)))}, "symmetric"),
        ({"cov": np.full((3, 3), np.nan)}, "NaN"),
        ({"observed": np.ones((5, 2), dtype=bool)}, "`observed` must be"),
        ({"on_target": ms.Landmarks(PLAIN.seen, NAMES, [np.eye(3)] * 4 + [np.eye(3) * np.nan])}, "but not 'e'"),
    ],
)
def test_bad_input_is_refused_with_its_cause(changes, words):
    with pytest.raises(ValueError, match=words):
        pair_landmarks(blob(), **{"on_model": MARKS, "on_target": SEEN, **changes})
