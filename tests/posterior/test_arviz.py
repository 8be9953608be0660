from dataclasses import replace
from functools import cache

import arviz_stats as azs
import numpy as np
import pytest
from scipy import special, stats

import mcmc_shape as ms
from mcmc_shape.posterior.held_out import HeldOut
from tests.support.checks import MOST_Z, finite_differences, largest_z
from tests.support.problems import FIXED, PLAIN, REGIMES, LandmarkProblem, blob
from tests.support.scans import cloud


@cache
def default_fit(misplaced=False):
    """With a discrepancy, a size and unknown noise."""
    problem = LandmarkProblem(count=6, std=0.2)
    seen = problem.seen + misplaced * np.outer(problem.ids == 2, [0, 5.0, 0])
    return ms.fit(problem.model, ms.CorrespondenceEvaluator(problem.model, problem.ids, seen), draws=500, seed=0)


def test_arviz_gets_the_closed_form_for_a_fixed_pose_where_plain_weights_would_fail():
    problem = replace(FIXED, std=0.05)
    design = (problem.pose.matrix @ problem.model.basis[problem.ids]).reshape(15, -1)
    cov, errors = design @ design.T + 0.05**2 * np.eye(15), problem.seen - problem.pose.apply(problem.model.mean[:5])
    rests = [np.repeat(problem.ids != row, 3) for row in problem.ids]
    exact = stats.multivariate_normal(cov=cov).logpdf(errors.ravel()) - np.array(
        [stats.multivariate_normal(cov=cov[np.ix_(rest, rest)]).logpdf(errors.ravel()[rest]) for rest in rests]
    )
    posterior = problem.fit(draws=200)
    found = azs.loo(posterior.to_arviz(), pointwise=True)
    np.testing.assert_allclose(found.elpd_i, exact, atol=1e-6)
    assert not found.warning
    np.testing.assert_allclose(ms.leave_one_out(posterior).elpd_i, exact, atol=0.01)
    plain = HeldOut(posterior.landmarks).log_densities(posterior.samples)
    assert np.abs(np.log(len(plain)) - special.logsumexp(-plain, axis=0) - exact).max() > 1


@pytest.mark.parametrize(
    "make", [default_fit, lambda: replace(REGIMES["missing coordinates"], rotation_std=0.2).fit(draws=300)]
)
def test_arviz_agrees_with_refits_for_a_free_pose(make):
    posterior = make()
    ours, theirs = ms.leave_one_out(posterior), azs.loo(posterior.to_arviz(), pointwise=True)
    np.testing.assert_allclose(theirs.elpd_i, ours.elpd_i, atol=0.25)
    table = azs.compare({"refitted": ours, "closed form": theirs})
    assert abs(table["elpd_diff"]).max() < 0.5
    assert "elpd_loo" in str(ours)


def test_a_landmarks_density_given_the_others_is_a_ratio_of_likelihoods():
    posterior = default_fit(misplaced=True)
    (term,), samples = posterior.landmarks, posterior.samples[::200]
    held = term.given(samples.unknowns, samples.extras)
    errors = held.errors(samples.points(term.part))
    for row, found in enumerate(HeldOut([term]).log_densities(samples).T):
        seen = held.noise.seen & (np.arange(6) != row)[:, None]
        rest = replace(held.noise, seen=seen).log_density(errors * seen, held.level)
        np.testing.assert_allclose(found, held.noise.log_density(errors, held.level) - rest, atol=1e-6)


def test_leaving_out_refuses_too_few_landmarks_and_other_data():
    with pytest.raises(ValueError, match="without the landmark '0'"):
        ms.leave_one_out(LandmarkProblem(count=3).fit(draws=20))
    with pytest.raises(ValueError, match="landmarks alone"):
        ms.leave_one_out(ms.fit(FIXED.model, FIXED.clicks, lambda sample: 0.0, draws=20, **FIXED.options))


def test_replicates_have_the_stated_noise_and_leave_out_what_was_not_measured():
    problem = REGIMES["missing coordinates"]
    posterior = problem.fit(draws=500)
    tree = posterior.to_arviz()
    np.testing.assert_array_equal(tree.observed_data["landmarks"], np.where(problem.observed, problem.seen, np.nan))
    noise = tree.posterior_predictive["landmarks"].values - posterior.points(problem.ids)
    assert (np.isnan(noise) == ~problem.observed).all()
    whitened = noise[:, :, 2].reshape(-1, 3) @ np.linalg.inv(np.linalg.cholesky(problem.cov)).T
    assert largest_z(whitened, 0, 1) < MOST_Z


def test_the_prior_and_the_measurements_are_there_and_survive_a_file(tmp_path):
    posterior, measures = default_fit(), {"width / mm": ms.Distance(0, 1)}
    posterior.save(tmp_path / "posterior.nc")
    tree, stored = posterior.to_arviz(measures), ms.read_posterior(tmp_path / "posterior.nc").to_arviz(measures)
    assert set(tree) == {
        "posterior",
        "sample_stats",
        "prior",
        "observed_data",
        "log_likelihood",
        "posterior_predictive",
    }
    np.testing.assert_allclose(stored.log_likelihood["landmarks"], tree.log_likelihood["landmarks"], atol=1e-5)
    np.testing.assert_array_equal(tree.posterior["width ∕ mm"], posterior.measure(ms.Distance(0, 1)).values)
    assert tree.prior["width ∕ mm"].std() > 1.5 * tree.posterior["width ∕ mm"].std()
    assert "translation" not in tree.prior
    assert stats.kstest(np.log(tree.prior["scale"].values.ravel()), stats.t(3, 0, 0.03).cdf).pvalue > 1e-4
    assert stats.kstest(tree.prior["noise_sharing"].values.ravel(), "uniform").pvalue > 1e-4
    with pytest.raises(ValueError, match="already names a parameter"):
        posterior.to_arviz({"scale": ms.Volume()})


def test_the_energy_of_a_normal_posterior_is_a_gamma_distribution(tmp_path):
    FIXED.fit(sampler="hamiltonian", draws=50, checkpoint=tmp_path / "run.h5")
    posterior = FIXED.fit(sampler="hamiltonian", draws=300, checkpoint=tmp_path / "run.h5")
    posterior.save(tmp_path / "posterior.nc")
    found, rank = ms.read_posterior(tmp_path / "posterior.nc").to_arviz().sample_stats, FIXED.model.rank
    least = -FIXED.target.log_density(FIXED.laplace.chart.origin)
    assert largest_z(found["energy"].values[..., None] - least, rank, np.sqrt(rank)) < MOST_Z
    assert found["diverging"].dtype == bool
    assert not found["diverging"].any()


def test_trajectories_that_are_lost_count_as_divergences():
    stiff = replace(FIXED.laplace, precision=FIXED.laplace.precision / 400)
    posterior = FIXED.fit(
        sampler="crank_nicolson", proposal=ms.HamiltonianProposal(stiff, FIXED.target, 0.5), draws=100
    )
    assert posterior.to_arviz().sample_stats["diverging"].mean() == pytest.approx(0.25, abs=0.15)


def test_a_scans_points_are_each_predicted_from_the_others(rng):
    model = blob(2, rank=3)
    truth = ms.Mesh(model.instance([1.0, -0.5, 0.3]), model.cells)
    posterior = ms.fit(model, ms.SurfaceEvaluator(model, cloud(truth, 60, 0.1, rng)), start=truth, draws=20, seed=0)
    tree, (planes,), sample = posterior.to_arviz(), posterior.planes, posterior.samples[0]
    levels, inverse = planes.levels(sample.__getitem__, 1), np.linalg.inv(planes.spectrum.basis)
    cov = inverse.T * planes.variances(levels) @ inverse
    distances = planes.distances(sample.points(model.marginal(planes.anchors))[None], levels)[0]
    whole, rest = (stats.multivariate_normal(cov=cov[own, own]).logpdf(distances[own]) for own in np.s_[:, 1:])
    assert tree.log_likelihood["boundary"][0, 0, 0] == pytest.approx(whole - rest, abs=1e-6)
    gaps = (tree.posterior_predictive["boundary"] - tree.observed_data["boundary"]).values
    assert np.sqrt((gaps**2).sum(axis=-1).mean()) == pytest.approx(0.1 * np.sqrt(2), rel=0.4)


def test_a_users_likelihood_and_an_x_ray_have_their_own_variables():
    class Heights(ms.PointLikelihood):
        observations = PLAIN.seen[:2, 2]

        def pointwise(self, points):
            return -0.5 * (points[..., 2] - self.observations) ** 2

        def simulate(self, points, rng):
            return rng.normal(points[..., 2])

    model, camera = PLAIN.model, ms.Camera([[500, 0, 0, 0], [0, 500, 0, 0], [0, 0, 1, 200]])
    view = ms.ProjectionEvaluator(model, PLAIN.ids, pixels := camera.project(PLAIN.seen), camera, 2.0)
    posterior = ms.fit(model, PLAIN.clicks, view, Heights(model, [0, 1]), draws=20, discrepancy=False, seed=0)
    tree, points = posterior.to_arviz(), posterior.points(PLAIN.ids)
    np.testing.assert_allclose(tree.observed_data["pixels"], pixels)
    expected = stats.norm.logpdf(camera.project(points), pixels, 2.0).sum(axis=-1)
    np.testing.assert_allclose(tree.log_likelihood["pixels"], expected, atol=1e-6)
    expected = -0.5 * (points[..., :2, 2] - Heights.observations) ** 2
    np.testing.assert_allclose(tree.log_likelihood["Heights"], expected, atol=1e-6)
    assert tree.posterior_predictive["Heights"].shape == (4, 20, 2)


def test_the_flat_density_has_the_posteriors_weights_and_its_own_gradient(rng):
    flat = ms.FlatDensity(ms.find_mode(PLAIN.model, PLAIN.clicks))
    vector = rng.standard_normal(flat.size)
    np.testing.assert_allclose(flat.gradient(vector), finite_differences(flat.log_density, vector), atol=1e-4)

    problem = LandmarkProblem(dim=2, count=3, std=6.0)  # The rotation is loose enough for its Jacobian to matter.
    mode = ms.find_mode(problem.model, problem.clicks, **problem.options)
    flat = ms.FlatDensity(mode)
    cover = stats.multivariate_t(np.zeros(flat.size), df=8)
    vectors = cover.rvs(40_000, rng)
    total = special.logsumexp(flat.log_density(vectors) - cover.logpdf(vectors)) - np.log(len(vectors))
    assert total + mode.laplace.log_volume == pytest.approx(problem.fit().log_evidence().value, abs=0.04)
    flat = ms.FlatDensity(ms.find_mode(problem.model, problem.clicks, lambda sample: 0.0))
    with pytest.raises(ValueError, match="no gradient of <lambda>"):
        flat.gradient(np.zeros(flat.size))
