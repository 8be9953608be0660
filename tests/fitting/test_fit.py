import warnings
from itertools import count

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import mcmc_shape as ms
from tests.support.checks import MOST_Z, flat_points, largest_z, largest_z_between
from tests.support.invariance import as_table
from tests.support.problems import FIXED, NOISE_PRIOR, PLAIN, REGIMES, blob


def z_from_exact(posterior, problem):
    table, exact = as_table(posterior.samples), as_table(problem.exact_draws)
    varying = np.ptp(exact, axis=0) > 1e-9
    np.testing.assert_allclose(table[:, ~varying], np.broadcast_to(exact[0, ~varying], table[:, ~varying].shape))
    return largest_z_between(table[:, varying].reshape(posterior.n_chains, posterior.n_draws, -1), exact[:, varying])


@pytest.mark.parametrize("problem", REGIMES.values(), ids=REGIMES)
def test_fit_converges_to_the_exact_posterior(problem):
    posterior = problem.fit()
    assert posterior.converged
    assert posterior.n_chains == 4
    assert posterior.diagnostics.worst_rhat <= 1.01
    assert posterior.diagnostics.least_ess >= 400
    assert z_from_exact(posterior, problem) < MOST_Z
    if problem.inferred:
        exact = np.log(problem.exact_draws["noise_std"])[:, None]
        assert largest_z_between(np.log(posterior.noise_std)[..., None], exact) < MOST_Z
    else:
        assert posterior.noise_std is None


@pytest.mark.parametrize("name", ["three landmarks, wide prior", "2D, scale, inferred"])
def test_emcee_reaches_the_exact_posterior_with_one_ensemble_per_chain(name):
    posterior = REGIMES[name].fit(sampler="emcee", chains=2, draws=1500)
    assert posterior.coefficients.shape[:2] == (2, 1500)
    assert z_from_exact(posterior, REGIMES[name]) < MOST_Z


def test_with_the_pose_fixed_points_follow_the_analytic_posterior():
    model, ids = FIXED.model, [0, 7, 19]
    seen = FIXED.pose.inverse().apply(FIXED.seen)
    exact = model.posterior(FIXED.ids, seen, std=1.0)
    posterior = ms.fit(
        model, ms.CorrespondenceEvaluator(model, FIXED.ids, seen, std=1.0), pose="fixed", seed=0, discrepancy=False
    )
    stds = np.sqrt([np.diag(exact.covariance(i)) for i in ids])
    assert largest_z(flat_points(posterior, ids), exact.mean[ids].ravel(), stds.ravel()) < MOST_Z
    assert not posterior.translation.any()
    assert not posterior.rotation.any()


@pytest.mark.parametrize("name", ["flat prior", "anisotropic", "inferred"])
@pytest.mark.parametrize("angles", [(0.4, np.pi / 2, 0), (-2, -np.pi / 2, 1), (np.pi, 0, np.pi), (2.5, 1, -2)])
def test_the_answer_moves_rigidly_with_the_target(name, angles):
    problem, shift = REGIMES[name], np.array([4e4, -900, 37])
    # The subject ends up at exactly these angles.
    turn = Rotation.from_euler("ZYX", angles).as_matrix() @ problem.pose.matrix.T
    noise = (
        {"std": NOISE_PRIOR}
        if problem.inferred
        else {"std": 1.0}
        if problem.cov is None
        else {"cov": turn @ problem.cov @ turn.T}
    )
    clicks = ms.CorrespondenceEvaluator(problem.model, problem.ids, problem.seen @ turn.T + shift, **noise)
    posterior = ms.fit(problem.model, clicks, seed=1, discrepancy=False)
    back = (posterior.points([0, 12]) - shift) @ turn
    exact = problem.exact_draws.points(problem.model)[:, [0, 12]]
    assert posterior.converged
    assert largest_z_between(back.reshape(4, -1, 6), exact.reshape(-1, 6)) < MOST_Z
    np.testing.assert_allclose(posterior.mean_shape().points, posterior.points().mean(axis=(0, 1)))


def test_with_no_data_the_prior_comes_back():
    posterior = ms.fit(blob(), prior=ms.PriorEvaluator(blob(), 5.0, 0.1), draws=1000, seed=0)
    values = np.concatenate([posterior.translation, posterior.rotation, posterior.coefficients], axis=2)
    assert largest_z(values, 0, np.repeat([5, 0.1, 1], [3, 3, 12])) < MOST_Z


def test_two_poses_that_look_alike_in_projection_are_both_found_in_equal_shares():
    flat = ms.ShapeModel(blob().mean * [1, 1, 0], blob().basis * np.array([0.3, 0.3, 0])[:, None])
    seen = flat.mean[:6] @ Rotation.from_euler("y", 0.9).as_matrix().T
    observed = np.array([[True, True, True]] + [[True, True, False]] * 5)
    posterior = ms.fit(flat, ms.CorrespondenceEvaluator(flat, range(6), seen, std=0.1, observed=observed), seed=0)
    assert posterior.converged
    assert np.abs(posterior.rotation[..., 1]).min() > 0.5
    assert abs(np.mean(posterior.rotation[..., 1] > 0) - 0.5) < MOST_Z * 0.5 / np.sqrt(posterior.diagnostics.least_ess)


@pytest.mark.parametrize("std", [1e-6, 1e4])
def test_extreme_noise_is_fitted(std):
    seen = PLAIN.exact_draws[0].points(blob())[:5]
    posterior = ms.fit(blob(), ms.CorrespondenceEvaluator(blob(), range(5), seen, std=std), seed=0)
    assert posterior.converged
    assert np.sqrt(np.mean((posterior.points(range(5)) - seen) ** 2)) < 1.2 * std


def test_many_landmarks_far_more_exact_than_the_models_own_noise_are_fitted(rng):
    model = ms.ShapeModel(rng.normal(0, 30, (600, 3)), rng.standard_normal((600, 3, 3)), noise_variance=4.0)
    clicks = ms.CorrespondenceEvaluator(model, range(600), model.mean + 5, std=0.01)
    posterior = ms.fit(model, clicks, seed=0, discrepancy=False)
    assert posterior.converged
    rest = 4 * 400 / 600  # The residual is held at 200 landmarks, and the mean of what is left joins the noise.
    assert posterior.translation.std(axis=(0, 1)) == pytest.approx((200 / (4 + rest) + 400 / rest) ** -0.5, rel=0.1)


@pytest.mark.parametrize("sampler", ["auto", "tutorial", "emcee"])
def test_the_same_seed_gives_the_same_draws(sampler):
    def points(seed):
        options = {"chains": 1, "draws": 2} if sampler == "emcee" else {"draws": 20}
        return REGIMES["2D"].fit(sampler=sampler, seed=seed, **options).points()

    np.testing.assert_array_equal(first := points(3), points(3))
    assert (first != points(4)).any()


def test_a_seed_that_was_made_up_is_recorded():
    first = PLAIN.fit(seed=None, draws=10)
    np.testing.assert_array_equal(first.coefficients, PLAIN.fit(seed=first.record.seed, draws=10).coefficients)


def test_chains_start_apart_and_warm_up_is_logged_apart():
    logger = ms.AcceptRejectLogger()
    posterior = PLAIN.fit(draws=7, chains=3, loggers=logger)
    assert len(np.unique(posterior.translation[:, 0, 0])) == 3
    assert sum(map(sum, logger.counts.values())) == 21
    assert posterior.record.acceptance == logger.acceptance_ratios() != posterior.record.warmup_acceptance


def test_with_draws_the_diagnostics_wait_until_needed_and_then_tell_the_truth():
    posterior = PLAIN.fit(draws=30)
    assert "diagnostics" not in vars(posterior)
    assert not posterior.converged
    assert str(posterior.summary()).startswith("Not converged")


def test_a_spent_budget_is_reported():
    with pytest.warns(ms.ConvergenceWarning, match="Not converged"):
        posterior = PLAIN.fit(sampler="tutorial", max_steps=300)
    assert posterior.n_draws == 300
    assert not posterior.trusted


def test_a_stuck_sampler_is_not_called_converged():
    with pytest.warns(ms.ConvergenceWarning, match="stuck: it never moved translation"):
        PLAIN.fit(sampler=ms.ShapeUpdateProposal(0.3), max_steps=100)


@pytest.mark.parametrize("draws", [None, 5000])
def test_ctrl_c_keeps_the_draws_so_far(draws):
    class Impatient:
        steps = count()

        def log(self, step):
            if next(self.steps) == 3000:
                raise KeyboardInterrupt

    with pytest.warns(ms.ConvergenceWarning, match="interrupted after"):
        posterior = PLAIN.fit(draws=draws, loggers=Impatient())
    assert 0 < posterior.n_draws <= 750
    np.testing.assert_allclose(posterior.log_density.ravel(), PLAIN.target.log_densities(posterior.samples))


def test_progress_shows_only_on_long_runs(capsys, monkeypatch):
    PLAIN.fit(draws=10, progress=False)
    monkeypatch.setattr("mcmc_shape.fitting.progress._QUIET_SECONDS", 1e6)
    PLAIN.fit(draws=10)
    assert capsys.readouterr() == ("", "")
    monkeypatch.setattr("mcmc_shape.fitting.progress._QUIET_SECONDS", 0)
    PLAIN.fit(draws=10)
    assert "steps" in capsys.readouterr().err


@pytest.mark.parametrize("kind", ["points", "pose", "sample"])
def test_a_poor_start_does_no_harm(kind):
    sample = ms.Sample([30, 0, 0], [3, 0.2, 1], np.ones(12), [0, 0, 0])
    start = {"points": sample.points(PLAIN.model), "pose": sample.pose, "sample": sample}[kind]
    assert z_from_exact(PLAIN.fit(start=start, draws=500), PLAIN) < MOST_Z


def test_the_mode_alone_is_the_highest_point(rng):
    problem = REGIMES["normal prior"]
    mode = ms.find_mode(problem.model, problem.clicks, **problem.options)
    assert problem.target.log_densities(mode.laplace.draw(200, rng, spread=0.2)).max() < mode.log_density + 0.01
    np.testing.assert_allclose(mode.points, mode.sample.points(problem.model))


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"chains": 0}, "chains must be"),
        ({"draws": 2.5}, "draws must be"),
        ({"draws": 10**9}, "8 GB"),
        ({"sampler": "nuts"}, "sampler must be"),
        ({"sampler": "emcee", "loggers": ms.AcceptRejectLogger()}, "emcee makes its own"),
        ({"pose": "loose"}, "pose must be"),
        ({"pose": REGIMES["2D"].pose}, "dimension 2"),
        ({"start": np.zeros((3, 3))}, "start must be"),
        ({"prior": ms.PriorEvaluator(blob(rank=5))}, "another model"),
        ({"prior": ms.ProductEvaluator(PLAIN.prior, PLAIN.prior)}, "twice"),
        ({"prior": "flat"}, "log_density"),
    ],
)
def test_bad_options_are_refused(options, words):
    with warnings.catch_warnings(action="error"), pytest.raises(ValueError, match=words):
        PLAIN.fit(**options)


def test_missing_parts_are_refused():
    with pytest.raises(ValueError, match="no data"):
        ms.fit(blob())
    with pytest.raises(ValueError, match="first argument must be a model"):
        ms.fit(PLAIN.clicks)


def test_ctrl_c_in_emcee_keeps_the_draws_so_far_and_prints_nothing(capsys):
    class Impatient:
        batches = count()

        def log_density(self, sample):
            return 0.0

        def log_densities(self, samples):
            if len(samples) == 16 and next(self.batches) == 1500:  # Half of the walkers move at a time.
                raise KeyboardInterrupt
            return np.zeros(len(samples))

    problem = REGIMES["2D"]
    with pytest.warns(ms.ConvergenceWarning, match="interrupted after"):
        posterior = ms.fit(
            problem.model,
            problem.clicks,
            Impatient(),
            sampler="emcee",
            discrepancy=False,
            chains=1,
            draws=10**5,
            seed=0,
        )
    assert 0 < posterior.n_draws < 10**5
    assert "Traceback" not in "".join(capsys.readouterr())


def test_the_draws_of_a_funnel_are_not_held_up_in_its_tail():
    """With three landmarks and unknown noise, the pose's spread grows with the noise."""
    model, ids = ms.ShapeModel(blob().mean, blob().basis / 3), [2, 3, 4]
    clicks = ms.CorrespondenceEvaluator(model, ids, model.mean[ids])
    sizes = [ms.fit(model, clicks, scale=True, draws=2000, seed=seed).diagnostics.least_ess for seed in range(7)]
    # About 2,400; and 1,100 if the size's spread does not follow the noise.
    assert np.median(sizes) > 1700
