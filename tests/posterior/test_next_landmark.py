import numpy as np
import pytest

import mcmc_shape as ms
from tests.models.examples import landmark_population, lumpy
from tests.support.landmark_choice import narrowing

SEEN = [0, 1, 2, 3]


@pytest.fixture(scope="module")
def model():
    return landmark_population(np.random.default_rng(1))


def fitted(model, ids=SEEN, **options):
    return ms.fit(
        model, ms.CorrespondenceEvaluator(model, ids, model.mean[ids], std=0.5), draws=1000, seed=0, **options
    )


def exact_std(model, ids):
    """With a fixed pose, from the covariance of all the coordinates."""
    columns = model.basis.reshape(-1, model.rank)
    prior = columns @ columns.T + model.noise_variance * np.eye(len(columns))
    rows = (3 * np.array(ids)[:, None] + np.arange(3)).ravel()
    gain = np.linalg.solve(prior[np.ix_(rows, rows)] + 0.25 * np.eye(len(rows)), prior[rows])
    return np.sqrt((prior - prior[:, rows] @ gain).diagonal().mean())


def test_the_spreads_are_the_exact_ones_singly_and_in_a_plan(model):
    posterior = fitted(model, pose="fixed", discrepancy=False)
    found, plan = ms.suggest_landmarks(posterior), ms.suggest_landmarks(posterior, plan=6)
    assert sorted(found.ids) == list(range(4, 20))
    assert found.std == pytest.approx(exact_std(model, SEEN), rel=0.01)  # The Monte Carlo error is 0.003.
    np.testing.assert_allclose(found.std_after, [exact_std(model, [*SEEN, i]) for i in found.ids], rtol=0.01)
    np.testing.assert_allclose(
        plan.std_after, [exact_std(model, [*SEEN, *plan.ids[:k]]) for k in range(1, 7)], rtol=0.01
    )
    assert (np.diff(found.std_after) >= 0).all()
    assert plan.ids[0] == found.ids[0]


def test_the_pose_counts_so_a_far_landmark_wins_on_a_rigid_shape():
    points = np.column_stack([np.linspace(0, 100, 21), np.arange(21) % 2])
    rigid = ms.ShapeModel(points, np.full((42, 1), 1e-3))
    found = ms.suggest_landmarks(fitted(rigid, discrepancy=False))
    assert found.ids[0] >= 18
    refitted = ms.suggest_landmarks(fitted(rigid, [*SEEN, found.ids[0]], discrepancy=False))
    assert found.std_after[0] == pytest.approx(refitted.std, rel=0.05)
    assert found.std_after[0] < 0.3 * found.std


@pytest.mark.parametrize("measurement", [ms.Distance(0, 11), lambda shape: np.linalg.norm(shape[0] - shape[11])])
def test_a_measurement_asks_for_its_own_end(model, measurement):
    clicks = ms.CorrespondenceEvaluator(model, SEEN, model.mean[SEEN], std=0.5)
    found = ms.suggest_landmarks(ms.fit(model, clicks, draws=1500, seed=0), measurement=measurement)
    assert found.names[0] == "vertex:11"
    assert found.std_after[0] == pytest.approx(fitted(model, [*SEEN, 11]).measure(measurement).std, rel=0.06)


def test_named_candidates_skip_those_placed_and_say_where_to_look():
    model = ms.build_gp_model(lumpy(3), rank=30)
    marks = ms.Landmarks(model.mean[::50] * 1.01, "abcdefgh")
    clicks = ms.CorrespondenceEvaluator(model, marks, ms.Landmarks(marks.points[::2] + 100, "aceg"))
    posterior = ms.fit(model, clicks, draws=200, seed=0)
    found = ms.suggest_landmarks(posterior, marks)
    assert sorted(found.names) == list("bdfh")
    assert ms.suggest_landmarks(posterior, list("abdfh")).names == found.names
    np.testing.assert_allclose(found.on_model.points, marks.select(found.names).points)
    np.testing.assert_allclose(found.expected, found.on_model.points + 100, atol=1.5)
    assert (ms.suggest_landmarks(posterior, marks, std=30).std_after > found.std_after).all()
    assert f"\n{found.names[0]} " in str(found)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"candidates": SEEN}, "every candidate"),
        ({"candidates": ["nose"]}, "named 'nose'"),
        ({"plan": 17}, "from 1 to 16"),
        ({"std": 0}, "std"),
        ({"measurement": lambda shape: 1.0}, "no doubt"),
    ],
)
def test_mistakes_are_named(model, options, message):
    with pytest.raises(ValueError, match=message):
        ms.suggest_landmarks(fitted(model), **options)


def test_suggested_landmarks_narrow_the_femur_faster_than_random_ones(data, rng):
    suggested = narrowing(data, 4, rng, suggested=True)[:, 0]
    random = np.array([narrowing(data, 4, rng, suggested=False)[:, 0] for _ in range(6)])
    error = random.std(axis=0, ddof=1) / np.sqrt(6)
    assert (suggested < random.mean(axis=0) - 2 * error)[2:].all()
