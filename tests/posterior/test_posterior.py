import json
import tracemalloc

import numpy as np
import pytest

import mcmc_shape as ms
from tests.support.problems import FIXED, PLAIN, REGIMES, blob

MODEL = PLAIN.model
MARKS = ms.Landmarks(MODEL.mean[:5], "abcde")


@pytest.fixture(scope="module")
def posterior():
    return ms.fit(
        MODEL, ms.CorrespondenceEvaluator(MODEL, MARKS, PLAIN.seen, std=1.0), draws=500, seed=0, discrepancy=False
    )


def test_arrays_are_by_chain_and_draw_and_points_follow_from_them(posterior):
    assert posterior.translation.shape == posterior.rotation.shape == (4, 500, 3)
    pose = ms.Pose(posterior.translation[2, 7], posterior.rotation[2, 7], MODEL.center)
    expected = pose.apply(MODEL.instance(posterior.coefficients[2, 7]))
    np.testing.assert_allclose(posterior.points([9, 3])[2, 7], expected[[9, 3]])


def test_means_and_covariances_are_those_of_the_posed_points(posterior):
    points = posterior.points().reshape(-1, 20, 3)
    np.testing.assert_allclose(posterior.mean_shape().points, points.mean(axis=0))
    np.testing.assert_allclose(posterior.point_mean(["c", 11]), points[:, [2, 11]].mean(axis=0))
    np.testing.assert_allclose(posterior.point_covariance([11])[0], np.cov(points[:, 11].T))
    np.testing.assert_array_equal(posterior.mean_shape().cells, MODEL.cells)


def test_spread_is_split_along_the_normal_and_across_it(posterior):
    shape = posterior.uncertainty()
    errors = posterior.points().reshape(-1, 20, 3) - shape.points
    along, across = np.vecdot(errors, shape.normals()), np.cross(errors, shape.normals())
    np.testing.assert_allclose(shape.point_data["std_normal"], along.std(axis=0), rtol=1e-3)
    np.testing.assert_allclose(shape.point_data["std_tangent"] ** 2, across.var(axis=0).sum(axis=1) / 2, rtol=1e-3)


def test_the_best_sample_has_the_highest_density(posterior):
    best = posterior.best_sample()
    assert PLAIN.target.log_density(best) == pytest.approx(PLAIN.target.log_densities(posterior.samples).max())
    np.testing.assert_allclose(posterior.best_shape().points, best.points(MODEL))


def test_a_known_pose_would_be_more_certain(posterior):
    free, fixed = posterior.compare_fixed_pose([0, 12])
    turn, exact = posterior.mean_pose().matrix, MODEL.posterior(PLAIN.ids, PLAIN.seen, std=1.0)
    np.testing.assert_allclose(fixed, [turn @ exact.covariance(i) @ turn.T for i in (0, 12)])
    assert (np.linalg.eigvalsh(free - fixed) > 0).all()


def test_measurements_are_taken_draw_by_draw(posterior):
    points = posterior.points([0, 12])
    lengths = np.linalg.norm(points[:, :, 0] - points[:, :, 1], axis=-1)
    for function in ms.Distance("a", 12), ms.Distance(MODEL.mean[0], 12), lambda s: np.linalg.norm(s[0] - s[12]):
        np.testing.assert_allclose(posterior.measure(function).values, lengths)
    volumes = posterior.measure(ms.Volume(), max_draws=40)
    assert volumes.values.shape == (4, 10)
    assert volumes.values[0, 0] == pytest.approx(ms.Volume()(posterior.shapes(1)[0]))


def test_credible_regions_hold_their_share_of_exact_draws():
    posterior = FIXED.fit(draws=1000)
    inside = [posterior.covers(truth[None], [12]) for truth in FIXED.exact_draws[:400].points(MODEL)[:, 12]]
    assert np.mean(inside) == pytest.approx(0.9, abs=0.07)


def test_angles_do_not_jump_at_a_half_turn():
    problem = REGIMES["2D"]
    turned = ms.Pose([0, 0], np.pi - problem.exact_draws.rotation.mean(), [0, 0]).apply(problem.seen)
    posterior = ms.fit(
        blob(2), ms.CorrespondenceEvaluator(blob(2), problem.ids, turned, std=2.0), seed=0, discrepancy=False
    )
    assert posterior.rotation.std() == pytest.approx(problem.exact_draws.rotation.std(), rel=0.1)
    assert abs(posterior.mean_pose().rotation[0]) == pytest.approx(np.pi, abs=0.05)


def test_the_summary_is_json_with_the_verdict_first_and_arviz_reads_the_draws(posterior):
    from arviz_stats import summary

    found = json.loads(json.dumps(posterior.summary(), allow_nan=False))
    assert str(posterior.summary()).startswith("Converged")
    assert [row["name"] for row in found["landmarks"]] == list("abcde")
    theirs, ours = summary(posterior.to_arviz(), round_to="none").loc["rotation[theta]"], found["parameters"]
    assert ours["rotation[theta]"]["mean"] == pytest.approx(theirs["mean"])
    assert ours["rotation[theta]"]["ess_bulk"] == pytest.approx(theirs["ess_bulk"])


def test_chains_run_by_hand_get_the_same_analysis():
    chains = ms.MetropolisHastings(ms.ShapeUpdateProposal(0.3), PLAIN.target).run(PLAIN.exact_draws[:2], 50, seed=0)
    lists = [list(chains[0]), list(chains[1])]
    first, second = (ms.Posterior.from_samples(MODEL, given, PLAIN.target) for given in (chains, lists))
    np.testing.assert_allclose(first.points(), second.points())
    assert first.best_sample() == second.best_sample()
    assert "stuck" in json.dumps(second.summary(), allow_nan=False)
    with pytest.raises(ValueError, match="equally long"):
        ms.Posterior.from_samples(MODEL, [lists[0], lists[1][1:]])
    with pytest.raises(ValueError, match="densities are unknown"):
        ms.Posterior.from_samples(MODEL, lists[0]).best_sample()


def test_a_dense_meshs_summary_never_holds_all_draws_of_all_vertices(rng):
    model = ms.ShapeModel(rng.normal(0, 30, (10_000, 3)), rng.standard_normal((10_000, 3, 4)))
    posterior = ms.fit(model, ms.CorrespondenceEvaluator(model, range(6), model.mean[:6], std=1.0), draws=400, seed=0)
    tracemalloc.start()
    try:
        posterior.uncertainty()
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 1600 * model.mean.nbytes / 3


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda posterior: posterior.points([20]), "from 0 to 19"),
        (lambda posterior: posterior.points("z"), "No landmark of this fit is named 'z'"),
        (lambda posterior: posterior.measure(lambda shape: shape[:2]), "one number"),
        (lambda posterior: posterior.measure(lambda shape: np.nan), "NaN"),
        (lambda posterior: posterior.measure(ms.Volume(), level=90), "probability"),
    ],
)
def test_bad_questions_are_refused(posterior, call, words):
    with pytest.raises(ValueError, match=words):
        call(posterior)
