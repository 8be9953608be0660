import numpy as np
import pytest

import mcmc_shape as ms
from tests.support.scans import small_bone


def fits(rng, bumps, count, **options):
    """Subjects with smooth bumps of that std, which the model lacks, and their fits from 120 landmarks."""
    model = small_bone()[0]
    field = ms.build_gp_model(model.mean_shape(), ms.GaussianKernel(1, 35), rank=120, residual=False)
    for _ in range(count):
        truth = model.sample(rng).points + bumps * (field.sample(rng).points - field.mean)
        ids = rng.choice(model.n_points, 120, replace=False)
        clicks = ms.CorrespondenceEvaluator(model, ids, rng.normal(truth[ids], 0.5))
        yield truth, ms.fit(model, clicks, draws=100, seed=rng, **options)


def coverage(found):
    return np.mean([posterior.covers(truth).mean() for truth, posterior in found])


def test_a_smooth_departure_from_the_model_reaches_the_intervals(rng):
    assert coverage(fits(rng, 1.5, 5)) > 0.85
    assert coverage(fits(rng, 1.5, 5, prior=ms.PriorEvaluator(small_bone()[0]))) < 0.4


def test_subjects_of_the_model_are_seldom_doubted(rng):
    # Sound data reach the Bayes factor of 4 far less than once in four times; about once in a hundred.
    assert sum(bool(posterior.record.misfits) for _, posterior in fits(rng, 0.0, 30)) <= 3


def test_a_fit_with_a_misfit_says_so_and_is_saved_whole(rng, tmp_path):
    ((_, posterior),) = fits(rng, 1.5, 1)
    assert any("share their errors" in note for note in posterior.record.notes)
    posterior.save(tmp_path / "fit.nc")
    again = ms.read_posterior(tmp_path / "fit.nc")
    assert again.points([3, 4]) == pytest.approx(posterior.points([3, 4]))
    assert again.noise_std == pytest.approx(posterior.noise_std)
