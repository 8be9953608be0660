import warnings
from functools import cache
from itertools import combinations

import numpy as np
import pytest

import mcmc_shape as ms

bone = cache(ms.datasets.bone)
noises = pytest.mark.parametrize("std", [2.0, None], ids=["std given", "std inferred"])


@pytest.fixture(scope="module", params=["bone", "femur"])
def case(request):
    """A model, its landmarks, and where they are on a subject: a real one for the femur."""
    if request.param == "bone":
        return *bone(), ms.datasets.random_subject(*bone(), seed=1).landmarks.points
    folder = request.getfixturevalue("data") / "femur"
    marks, seen = (ms.read_landmarks(folder / f"femur_{side}.json") for side in ("reference", "target"))
    return ms.read_model(folder / "femur_gp_model_50-components.h5"), marks, seen.select(marks.names).points


def fit(model, marks, points, std, **options):
    clicks = ms.CorrespondenceEvaluator(model, marks, ms.Landmarks(points, marks.names), std=std)
    return ms.fit(model, clicks, **{"draws": 10, "seed": 0, **options})


@noises
@pytest.mark.parametrize("scale", [False, True])
@pytest.mark.parametrize(("factor", "words"), [(1e-3, "1000 times too small"), (1e3, "1000 times too large")])
def test_metres_for_millimetres(case, std, scale, factor, words):
    model, marks, points = case
    with pytest.raises(ms.DataConflictError, match=f"{words}.* units"):
        fit(model, marks, points * factor, std, scale=scale)


@noises
@pytest.mark.parametrize(("factor", "words"), [(0.1, "centimetres"), (1 / 25.4, "inches"), (10, "centimetres")])
def test_other_units(case, std, factor, words):
    model, marks, points = case
    with pytest.raises(ms.DataConflictError, match=words):
        fit(model, marks, points * factor, std)


@noises
def test_a_left_bone_for_a_right_one(case, std):
    model, marks, points = case
    with pytest.raises(ms.DataConflictError, match="mirror image"):
        fit(model, marks, points * [1, -1, 1], std)


@noises
def test_each_swapped_pair_is_named(case, std):
    model, marks, points = case
    for first, second in combinations(range(len(points)), 2):
        swapped = points.copy()
        swapped[[first, second]] = points[[second, first]]
        with pytest.raises(ms.DataConflictError, match=f"'{marks.names[first]}' and '{marks.names[second]}' are swap"):
            fit(model, marks, swapped, std)


@noises
def test_a_swap_among_many_landmarks_is_named(std):
    model = bone()[0]
    marks = ms.Landmarks(model.mean[:: model.n_points // 60])
    points = ms.datasets.random_subject(model, marks, seed=0).landmarks.points
    points[[5, 40]] = points[[40, 5]]
    with pytest.raises(ms.DataConflictError, match="'5' and '40' are swapped"):
        fit(model, marks, points, std)


@noises
def test_sound_subjects_raise_no_alarm(case, std):
    model, marks, points = case
    subjects = [ms.datasets.random_subject(model, marks, seed=seed).landmarks.points for seed in range(15)]
    with warnings.catch_warnings(action="error"):
        assert not any(fit(model, marks, seen, std).record.conflicts for seen in [points, *subjects])


@pytest.mark.parametrize("std", [5.0, None])
@pytest.mark.parametrize("factor", [0.42, 2.4])
def test_a_size_that_the_scales_prior_allows_is_not_taken_for_inches(case, std, factor):
    model, marks, points = case
    posterior = fit(model, marks, points * factor, std, scale=True, draws=100)
    assert not posterior.record.conflicts
    assert posterior.scale.mean() == pytest.approx(factor, rel=0.2)


@noises
@pytest.mark.parametrize("mistake", ["scrambled", "half the size", "one far off"])
def test_other_contradictions_never_give_a_trusted_fit(case, std, mistake):
    model, marks, points = case
    wrong = {
        "scrambled": np.roll(points, 2, axis=0),
        "half the size": points * 0.55,
        "one far off": points + np.outer(np.arange(len(points)) == 1, [150, 0, 0]),
    }[mistake]
    with pytest.warns(ms.DataConflictWarning):
        posterior = fit(model, marks, wrong, std, strict=False)
    assert posterior.verdict.startswith("Do not trust")
    assert "CONTRADICT" in repr(posterior.measure(ms.Distance(0, 1)))


@noises
def test_a_prior_or_fixed_pose_that_contradicts_the_landmarks_is_reported(std):
    model, marks = bone()
    for options in {"prior": ms.PriorEvaluator(model, 5.0, 0.1)}, {"pose": "fixed"}:
        with pytest.warns(ms.DataConflictWarning, match="pose contradicts the landmarks"):
            assert not fit(model, marks, marks.points + np.array([60, 0, 0]), std, **options).trusted


@noises
@pytest.mark.parametrize("count", [12, 30])
def test_one_misplaced_landmark_is_named_and_not_taken_for_a_swap(count, std, rng):
    model = bone()[0]
    for _ in range(4):
        ids = rng.choice(model.n_points, count, replace=False)
        points = rng.normal(model.sample(rng).points[ids], 2.0)
        points[3] += [0, 70, 70]
        with pytest.warns(ms.DataConflictWarning, match="'3'") as caught:
            ms.find_mode(model, ms.CorrespondenceEvaluator(model, ids, points, std), strict=False)
        assert "swapped" not in str(caught[0].message)
