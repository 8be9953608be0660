import numpy as np
import pytest
from scipy import stats

import mcmc_shape as ms
from mcmc_shape.models.quadrature import point_weights
from tests.models.examples import draw, ellipse, ellipsoid

KERNEL = ms.GaussianKernel(2, 50) + ms.GaussianKernel(1.5, 18)


@pytest.fixture(scope="module")
def whole():
    return ms.build_gp_model(ellipsoid(900), KERNEL, rank=450)


@pytest.fixture(scope="module", params=["built", "truncated"])
def short(request, whole):
    if request.param == "built":
        return ms.build_gp_model(whole.mean_shape(), KERNEL, rank=12)
    return ms.truncate_model(ms.truncate_model(whole, 40), 12)


def mean_area(model, shapes):
    return np.mean([ms.Area()(ms.Mesh(points, model.cells)) for points in shapes])


def test_a_model_of_low_rank_keeps_the_kernel_s_variance(short):
    in_modes = point_weights(short.mean, short.cells) @ (short.basis**2).sum(axis=2).mean(axis=1)
    assert short.noise_variance > 1
    assert in_modes + short.noise_variance == pytest.approx(2**2 + 1.5**2, rel=0.02)


def test_the_rest_can_be_dropped_and_a_full_rank_has_none():
    assert ms.build_gp_model(ellipse(), KERNEL, rank=4, residual=False).noise_variance == 0
    assert ms.build_gp_model(ellipse(8), KERNEL, rank=16).noise_variance == 0


def test_the_rest_is_as_rough_as_the_modes_that_it_stands_for(whole, short, rng):
    expected, shapes = mean_area(whole, draw(whole, 200, rng)), draw(short, 200, rng)
    assert mean_area(short, shapes) == pytest.approx(expected, rel=0.02)  # The Monte Carlo error is 0.005.
    assert shapes.var(axis=0).mean() == pytest.approx(6.25, rel=0.1)
    white = ms.ShapeModel(short.mean, short.basis, short.cells, noise_variance=short.noise_variance)
    assert mean_area(white, draw(white, 20, rng)) > 1.15 * expected


def test_a_fit_s_intervals_carry_the_rest_and_its_surfaces_stay_smooth(whole, short, rng):
    seen, covered, areas = np.arange(0, 900, 45), [], []
    for seed, truth in enumerate(draw(whole, 8, rng)):
        clicks = ms.CorrespondenceEvaluator(short, seen, truth[seen] + rng.normal(0, 0.5, (20, 3)), std=0.5)
        posterior = ms.fit(short, clicks, draws=100, seed=seed)
        covered.append(posterior.covers(truth).mean())
        areas.append(posterior.measure(ms.Area(), max_draws=20).mean / mean_area(whole, [truth]))
    assert 0.84 < np.mean(covered) < 0.97  # The Monte Carlo error is about 0.015.
    assert np.mean(areas) == pytest.approx(1, abs=0.03)


@pytest.mark.parametrize("name", ["model.h5", "model.h5.json"])
def test_the_length_survives_editing_and_saving(name, tmp_path):
    model = ms.build_gp_model(ellipse(), KERNEL, rank=4)
    edited = ms.move_model(ms.mirror_model(ms.decimate_model(model, 40)), np.diag([2.0, 2, 1]))
    ms.write_model(edited.posterior([0], edited.mean[:1], std=1), tmp_path / name)
    assert model.noise_length > 0
    assert ms.read_model(tmp_path / name).noise_length == pytest.approx(2 * model.noise_length)


def test_a_saved_posterior_gives_the_same_subjects(tmp_path):
    model = ms.build_gp_model(ellipse(), KERNEL, rank=4)
    posterior = ms.fit(model, ms.CorrespondenceEvaluator(model, [0, 20, 40], model.mean[::20], std=1), draws=20, seed=0)
    posterior.save(tmp_path / "posterior.nc")
    np.testing.assert_allclose(ms.read_posterior(tmp_path / "posterior.nc").points(), posterior.points())


def test_close_landmarks_do_not_count_the_shared_rest_many_times(whole, short, rng):
    seen, hidden = np.flatnonzero(whole.mean[:, 2] < 15)[::6], np.flatnonzero(whole.mean[:, 2] >= 15)
    white = ms.ShapeModel(short.mean, short.basis, short.cells, noise_variance=short.noise_variance)

    def covered(model, truth):
        clicks = ms.CorrespondenceEvaluator(model, seen, truth[seen], std=0.1)
        return ms.fit(model, clicks, discrepancy=False, draws=100, seed=0).covers(truth[hidden], hidden).mean()

    shares = np.array([[covered(model, truth) for model in (short, white)] for truth in draw(whole, 12, rng)])
    shortfalls = (0.9 - shares.mean(axis=0)) / stats.sem(shares)
    assert shortfalls[0] < 3.5 < shortfalls[1]
