"""The answer is a function of the draws of one density, and does not depend on how the problem is spelled."""

from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from scipy.spatial.transform import Rotation

import mcmc_shape as ms
from mcmc_shape.inference.problem import Problem
from tests.support.checks import MOST_Z, flat_points, largest_z_between
from tests.support.problems import blob

MODEL, WATCHED = blob(noise_variance=0.02), [0, 13, 19]
few = settings(max_examples=3)
noises = pytest.mark.parametrize("std", [0.2, None], ids=["stated", "inferred"])
bone = cache(lambda: ms.datasets.bone(rank=20))


@cache
def seen():
    """Twelve landmarks of a subject that the model cannot represent."""
    rng = np.random.default_rng(5)
    return rng.normal((MODEL.sample(rng).points + 0.4 * np.sin(MODEL.mean / 4))[:12], 0.2)


def clicks(std, points=None, ids=range(12), model=MODEL):
    return ms.CorrespondenceEvaluator(model, ids, (seen() if points is None else points)[list(ids)], std)


@cache
def plain(std):
    return ms.fit(MODEL, clicks(std), draws=2000, seed=0)


def assert_same_answer(std, posterior, back=np.asarray):
    points = back(posterior.points(WATCHED)).reshape(4, posterior.n_draws, -1)
    assert largest_z_between(points, flat_points(plain(std), WATCHED)) < MOST_Z


@noises
def test_the_default_prior_written_out_gives_the_same_draws(std):
    written = ms.fit(MODEL, clicks(std), prior=ms.PriorEvaluator(MODEL), draws=2000, seed=0)
    np.testing.assert_array_equal(written.points(WATCHED), plain(std).points(WATCHED))


def _of_pose_and_shape(sample):
    return -0.5 * sample.coefficients @ sample.coefficients + np.log(abs(np.cos(sample.rotation[1])))


def test_so_does_that_prior_as_a_function_of_ones_own():
    assert_same_answer(0.2, ms.fit(MODEL, clicks(0.2), prior=_of_pose_and_shape, draws=1000, seed=1))


class Rewritten(ms.PriorEvaluator):
    def log_density(self, sample):
        return _of_pose_and_shape(sample)


def _with_a_term_on_points(sample):
    return _of_pose_and_shape(sample) + 1e-12 * (sample.points(MODEL.marginal([0])).sum() + sample["noise_std"])


def _with_a_size(sample):
    return _of_pose_and_shape(sample) - 0.5 * (np.log(sample.scale) / 0.5) ** 2


@pytest.mark.parametrize(
    ("prior", "scale", "stated"),
    [
        (lambda sample: ms.PriorEvaluator(MODEL).log_density(sample), False, None),
        (Rewritten(MODEL), False, "log scale ~ t(3"),
        (_with_a_term_on_points, False, "log scale ~ t(3"),
        (_of_pose_and_shape, True, "log scale ~ norm(0, 0.5)"),
        (_with_a_size, True, None),
    ],
    ids=["wrapped", "a subclass", "with points", "any size", "its own size"],
)
def test_a_prior_of_ones_own_gets_each_missing_factor_once(prior, scale, stated):
    own, usual = (Problem.of(MODEL, [clicks(None)], given, "free", scale) for given in (prior, None))
    draws = plain(None).samples[::400]
    assert np.ptp(own.target.log_densities(draws) - usual.target.log_densities(draws)) < 1e-8
    sizes = [line for line in own.density() if line.startswith("log scale")]
    assert [line.startswith(stated) for line in sizes] == [True] * bool(stated)


@noises
@few
@given(st.permutations(range(12)), st.sets(st.integers(1, 11), min_size=1, max_size=7))
def test_the_data_may_be_split_between_evaluators(std, order, cuts):
    terms = [clicks(std, ids=ids) for ids in np.split(order, sorted(cuts))]
    assert_same_answer(std, ms.fit(MODEL, *terms, draws=1000, seed=1))


@pytest.mark.parametrize("asks", [None, MODEL.marginal([15, 16]), MODEL], ids=["no points", "two", "all"])
def test_a_term_that_is_always_zero_changes_nothing(asks):
    def zero(sample):
        return 0.0 if asks is None else 0.0 * sample.points(asks).sum()

    assert_same_answer(None, ms.fit(MODEL, clicks(None), zero, draws=1000, seed=1))


@noises
@few
@given(st.integers(1, 2**31), st.floats(-7, 7))
def test_seed_unit_and_rigid_motion_change_nothing(std, seed, log_unit):
    rng, unit = np.random.default_rng(seed), np.exp(log_unit)
    turn, shift = Rotation.random(rng=rng).as_matrix(), rng.normal(0, 300, 3)
    model = ms.move_model(MODEL, np.diag([unit, unit, unit, 1]))
    moved = clicks(std and std * unit, unit * (seen() @ turn.T + shift), model=model)
    assert_same_answer(std, ms.fit(model, moved, draws=1000, seed=seed), lambda points: (points / unit - shift) @ turn)


@noises
@pytest.mark.parametrize("size", [0.5, 2.0])
def test_with_a_free_size_the_discrepancy_grows_with_the_subject(std, size):
    usual = ms.fit(MODEL, clicks(std), scale=True, draws=1000, seed=0)
    scaled = ms.fit(MODEL, clicks(std and std * size, size * seen()), scale=True, draws=1000, seed=1)
    assert largest_z_between(flat_points(scaled, WATCHED) / size, flat_points(usual, WATCHED)) < MOST_Z


@pytest.mark.filterwarnings("ignore::mcmc_shape.DataConflictWarning")
def test_the_answer_changes_smoothly_as_a_landmark_strays():
    """As it comes to count as misplaced, the fit lets go of it. A switch would put all that into one half-step."""

    @cache
    def place(shift):
        points = seen() + np.outer(np.arange(12) == 4, [shift, 0, 0])
        return ms.fit(MODEL, clicks(None, points), draws=500, seed=0, strict=False).point_mean([4])[0, 0]

    start, step = 0.0, 4.0
    assert place(0.5) > place(0.0) > place(step)
    while step > 0.5:
        step /= 2
        start = max(start, start + step, key=lambda own: place(own) - place(own + step))
    assert place(start) - place(start + step / 2) == pytest.approx((place(start) - place(start + step)) / 2, rel=0.6)


def test_the_log_density_is_the_targets_and_the_summary_states_it():
    posterior = plain(None)
    np.testing.assert_allclose(posterior.target.log_densities(posterior.samples), posterior.log_density.ravel())
    text = repr(posterior.summary())
    assert all(f"{name} ~ " in text for name in ("log scale", "discrepancy_std", "noise_std", "noise_sharing"))


def test_a_volumes_spread_does_not_depend_on_the_seed():
    model = ms.truncate_model(bone()[0], 3)
    terms = ms.CorrespondenceEvaluator(model, range(0, 2000, 50), model.mean[:2000:50], std=0.5)
    found = [ms.fit(model, terms, seed=seed).measure(ms.Volume(), max_draws=1000) for seed in range(3)]
    # The std of a thousand draws is good to 2.5%.
    assert np.ptp([np.log(own.std) for own in found]) < MOST_Z * 0.025


def test_drawn_meshes_have_no_spikes_at_the_landmarks():
    model, ids = ms.truncate_model(bone()[0], 3), np.arange(0, 2000, 100)
    truth = bone()[0].sample(0).points
    shapes = ms.fit(model, ms.CorrespondenceEvaluator(model, ids, truth[ids], std=0.1), draws=50, seed=0).shapes(20)
    moves = np.array([shape.points for shape in shapes]) - model.mean
    edges = model.cells[:, :2]
    steps, at_landmark = np.linalg.norm(moves[:, edges[:, 0]] - moves[:, edges[:, 1]], axis=2), np.isin(edges, ids)
    assert steps[:, at_landmark.any(axis=1)].mean() < 1.3 * steps.mean()


@pytest.mark.parametrize("whole", [False, True], ids=["of a marginal", "of the whole model"])
def test_a_users_hard_limit_holds_in_every_measured_draw(whole):
    model, marks = bone()
    terms, ends = ms.CorrespondenceEvaluator(model, marks, marks.select(range(4)), std=2.0), [5, 2100]
    limit, part = ms.Distance(*ends)(model.mean_shape()), model.marginal(ends)

    def shorter(sample):
        first, second = sample.points(model)[ends] if whole else sample.points(part)
        return 0.0 if np.linalg.norm(first - second) < limit else -np.inf

    posterior = ms.fit(model, terms, shorter, draws=200, seed=0)
    assert posterior.measure(ms.Distance(*ends)).values.max() < limit
    assert posterior.measure(lambda shape: np.linalg.norm(shape[5] - shape[2100])).values.max() < limit


def test_a_precise_reading_gives_a_precise_length():
    part, length = MODEL.marginal([13, 19]), ms.Distance(13, 19)
    before = plain(0.2).measure(length)

    def callipers(sample):
        return -0.5 * ((np.linalg.norm(np.subtract(*sample.points(part))) - before.mean) / (before.std / 15)) ** 2

    posterior = ms.fit(MODEL, clicks(0.2), callipers, seed=0)
    assert posterior.trusted
    assert posterior.measure(length).std == pytest.approx(before.std / 15, rel=MOST_Z / np.sqrt(2 * 400))


def test_a_named_unknown_is_sampled_saved_and_reported_alike_everywhere(tmp_path):
    def reading(sample):
        return stats.norm.logpdf(2.0, sample["bias"], 4.0)

    options = {"parameters": {"bias": stats.norm(0, 3)}, "seed": 0, "checkpoint": tmp_path / "run.h5"}
    short = ms.fit(MODEL, clicks(None), reading, draws=100, **options)
    posterior = ms.fit(MODEL, clicks(None), reading, draws=1000, **options)
    np.testing.assert_array_equal(posterior["bias"][:, :100], short["bias"])
    exact = stats.norm(2 * 9 / 25, 12 / 5).rvs((20_000, 1), random_state=0)
    assert largest_z_between(posterior["bias"][..., None], exact) < MOST_Z

    posterior.save(tmp_path / "posterior.nc")
    read = ms.read_posterior(tmp_path / "posterior.nc")
    np.testing.assert_array_equal(read.points(), posterior.points())
    assert read.summary() == posterior.summary()
    for name in ("bias", "noise_std", "discrepancy_std", "scale"):
        assert float(read.to_arviz().posterior[name].std()) == pytest.approx(read.summary()["parameters"][name]["sd"])


@pytest.mark.parametrize(
    ("parameters", "fault"),
    [
        ({"bias": stats.norm}, "with its parameters"),
        ({"bias": stats.poisson(3)}, "continuous"),
        ({"bias": stats.norm([0, 1], 1)}, "one number"),
        ({"bias": stats.norm(0, -1)}, "one number"),
        ({"scale": stats.norm(0, 1)}, "cannot name"),
        ([stats.norm(0, 1)], "map names"),
        ({"bais": stats.norm(0, 1)}, "no parameter 'bias'"),
    ],
)
def test_bad_parameters_are_named(parameters, fault):
    with pytest.raises(ValueError, match=fault):
        ms.fit(MODEL, clicks(0.2), lambda sample: sample["bias"], parameters=parameters)


def test_a_proposal_that_drops_the_unknowns_is_refused():
    def anew(sample, rng):
        return ms.Sample(sample.translation, sample.rotation, sample.coefficients, sample.center), 0.0

    with pytest.raises(ValueError, match=r"sample\.replace"):
        ms.fit(MODEL, clicks(0.2), proposal=anew)


def test_a_model_built_without_size_remembers_its_range_of_sizes(rng, tmp_path):
    shapes = [MODEL.sample(rng).points * np.exp(rng.normal(0, 0.5)) for _ in range(30)]
    ms.write_model(ms.build_model(shapes, scale=True), tmp_path / "model.h5")
    model = ms.read_model(tmp_path / "model.h5")
    assert model.scale_std == pytest.approx(0.5, rel=MOST_Z / np.sqrt(60))
    for discrepancy in (True, False):
        posterior = ms.fit(model, clicks(None, 2.54 * model.mean, model=model), discrepancy=discrepancy, seed=0)
        assert posterior.trusted
        assert posterior.scale.mean() == pytest.approx(2.54, rel=0.05)


def test_a_discrepancy_that_never_moves_is_stuck():
    mode = ms.find_mode(MODEL, clicks(0.2), pose="fixed", discrepancy=False)

    def verdict(*more):
        moves = ms.MixtureProposal([(1.0, move) for move in (ms.ShapeUpdateProposal(0.05), *more)])
        chains = ms.MetropolisHastings(moves, mode.target).run([mode.sample] * 2, 200, seed=0)
        return ms.Posterior.from_samples(MODEL, chains, mode.target, fixed_pose=True).summary()["verdict"]

    assert "never moved discrepancy" in verdict()
    assert "never moved" not in verdict(ms.ExtrasUpdateProposal(0.1))
