import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

import mcmc_shape as ms
from mcmc_shape.inference.bagging import Contributions, bootstrap_covariance, point_table, probabilities
from mcmc_shape.posterior.diagnostics import Diagnostics
from mcmc_shape.posterior.modes import within_modes
from tests.support.scans import OVAL_ANGLE, oval

ANGLE, ROTATION_STD = OVAL_ANGLE, 1.3
# The two poses explain the scan equally well, so the prior of the angle alone weighs them.
SHARES = special.softmax(stats.norm.logpdf([ANGLE, ANGLE - np.pi], 0, ROTATION_STD))


def fit_oval(*terms, **options):
    model, scan = oval()
    prior = ms.PriorEvaluator(model, rotation_std=ROTATION_STD)
    return ms.fit(model, ms.SurfaceEvaluator(model, scan), *terms, **{"prior": prior, "seed": 0, **options})


def upright(posterior):
    return np.cos(posterior.rotation[..., 0] - ANGLE) > 0


@pytest.mark.parametrize("discrepancy", [False, True])
def test_one_posterior_mixes_two_modes_with_their_known_weights(discrepancy, tmp_path):
    posterior = fit_oval(discrepancy=discrepancy)
    assert posterior.trusted
    (first, shape), (second, _) = posterior.alternatives()
    assert [first, second] == pytest.approx(SHARES, abs=0.04)
    assert upright(posterior).mean(axis=1) == pytest.approx(first, abs=0.02)
    np.testing.assert_array_equal(posterior.modes == 0, upright(posterior))
    assert f"2 separate places, with the probabilities {first:.0%} and {second:.0%}" in posterior.verdict
    np.testing.assert_allclose(posterior.target.log_densities(posterior.samples), posterior.log_density.ravel())

    tips = posterior.measure(lambda subject: subject.points[0, 0], max_draws=400)
    assert tips.interval[0] < -5 < shape.points[0, 0] - 5 < tips.interval[1]
    posterior.save(tmp_path / "posterior.nc")
    stored = ms.read_posterior(tmp_path / "posterior.nc")
    assert stored.verdict == posterior.verdict


def test_a_term_of_the_users_weighs_the_modes_or_walls_one_off():
    def hint(sample):
        return -3.0 * (np.cos(sample.rotation[0] - ANGLE) > 0)

    shares = special.softmax(np.log(SHARES) - [3, 0])
    assert upright(fit_oval(hint, discrepancy=False, draws=200)).mean() == pytest.approx(shares[0], abs=0.04)
    walled = fit_oval(lambda sample: -np.inf if hint(sample) else 0.0, discrepancy=False, draws=50)
    assert not upright(walled).any()
    assert not walled.alternatives()


def test_the_evidence_is_that_of_all_the_modes():
    def only_upright(sample):
        return 0.0 if np.cos(sample.rotation[0] - ANGLE) > 0 else -np.inf

    both, one = (fit_oval(*terms, discrepancy=False, draws=300).log_evidence() for terms in ([], [only_upright]))
    assert one.value - both.value == pytest.approx(np.log(SHARES[0]), abs=0.12)


def test_a_mixture_goes_on_from_its_checkpoint_to_the_same_draws(tmp_path):
    options = {"discrepancy": False, "checkpoint": tmp_path / "run.h5"}
    fit_oval(draws=50, **options)
    resumed, whole = fit_oval(draws=100, **options), fit_oval(draws=100, discrepancy=False)
    assert len(whole.alternatives()) == 2
    np.testing.assert_array_equal(resumed.coefficients, whole.coefficients)


def test_the_gap_between_modes_does_not_hide_chains_that_barely_move(rng):
    modes = rng.integers(2, size=(4, 1000))
    sluggish, sound = (
        100.0 * modes + own for own in (rng.normal(size=(4, 1000)).cumsum(axis=1) / 50, rng.normal(size=(4, 1000)))
    )
    assert not Diagnostics.of(["x"], within_modes(sluggish[None], modes)).converged
    assert Diagnostics.of(["x"], within_modes(sound[None], modes)).converged


@given(st.lists(st.floats(-20, 20), min_size=2, max_size=5), st.integers(0, 99))
def test_bagging_changes_nothing_where_all_points_fit_alike(values, seed):
    table = np.tile(np.random.default_rng(seed).normal(size=50), (len(values), 1))
    found = probabilities(np.array(values), bootstrap_covariance(table))
    np.testing.assert_allclose(found, special.softmax(values), atol=1e-4)


def test_bagging_is_the_average_over_resampled_points(rng):
    table = rng.normal(size=(3, 400))
    resampled = table[:, rng.integers(400, size=(4000, 400))].sum(axis=2)
    found = probabilities(table.sum(axis=1), bootstrap_covariance(table))
    np.testing.assert_allclose(found, special.softmax(resampled, axis=0).mean(axis=1), atol=0.04)


def test_only_the_same_points_are_compared_whichever_are_outliers(rng):
    points, values = rng.normal(size=(10, 3)), np.arange(10.0)
    first, second = Contributions(points[:9], values[:9], 1, -7.0), Contributions(points[:1:-1], values[:1:-1], 2, -8.0)
    np.testing.assert_array_equal(point_table([first, second]), [[*values[:9], -7], [-8, -8, *values[2:]]])
    assert point_table([first, second._replace(outliers=3)]) is None
    assert point_table([first, second._replace(points=second.points + 0.01)]) is None
