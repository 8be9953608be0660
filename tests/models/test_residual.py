import numpy as np
import pytest
from scipy.optimize import minimize_scalar
from scipy.stats import multivariate_normal

import mcmc_shape as ms
from mcmc_shape.geometry.mesh import cell_sizes, enclosed_volume
from mcmc_shape.models.building import residual, residual_kernel
from tests.models.examples import covariance, draw, ellipse, ellipsoid, landmark_population, scattered
from tests.models.held_out import cut_away, inside_region, lumbar_outlines, prediction_scores

KERNEL = ms.GaussianKernel(2, 50) + ms.MaternKernel(1, 25, 2.5)


@pytest.fixture(scope="module")
def population():
    return ms.build_gp_model(ellipsoid(200), KERNEL, rank=400)


def leave_one_out(shapes, seen, cells=None, count=None, rng=None, **options):
    """Coverage and error over all subjects, each predicted by `count` of the others."""
    scores = []
    for index, truth in enumerate(shapes):
        model = ms.build_model(np.roll(shapes, -index, axis=0)[1:][:count], cells, **options)
        scores.append(prediction_scores(model, truth, seen, rng))
    return np.mean(scores, axis=0)


@pytest.mark.parametrize("rank", [2, None])
def test_the_variance_maximises_the_leave_one_out_density(rank, rng):
    shapes = draw(landmark_population(rng, 6), 9, rng)
    rows = shapes.reshape(9, -1)

    def cost(variance):
        total = 0
        for index, row in enumerate(rows):
            others = ms.build_model(np.delete(shapes, index, axis=0), rank=rank, align=False, residual=False)
            total -= multivariate_normal.logpdf(row, others.mean.ravel(), covariance(others) + variance * np.eye(18))
        return total

    best = minimize_scalar(cost, bounds=(0.01, 10), options={"xatol": 1e-3}).x
    assert ms.build_model(shapes, rank=rank, align=False).noise_variance == pytest.approx(best, rel=0.01)


@pytest.mark.parametrize(("count", "rank"), [(5, None), (25, None), (25, 3), (150, None)])
@pytest.mark.parametrize("dim", [2, 3])
def test_landmark_intervals_hold_on_new_subjects(count, rank, dim, rng):
    truth, scores = landmark_population(rng, 30, dim), []
    for _ in range(12):
        model = ms.build_model(scattered(draw(truth, count, rng), rng), rank=rank)
        scores += [prediction_scores(model, shape, np.arange(0, 30, 3), rng)[0] for shape in draw(truth, 5, rng)]
    assert model.rank < count
    assert 0.85 < np.mean(scores) < 0.96  # The Monte Carlo error is about 0.012.


@pytest.mark.parametrize(("count", "rank"), [(5, None), (20, 3)])
def test_surface_intervals_hold_where_textbook_ones_fail(population, count, rank, rng):
    scores = {True: [], False: []}
    for _ in range(3):
        shapes, subjects = draw(population, count, rng), draw(population, 4, rng)
        for flag, found in scores.items():
            model = ms.build_model(shapes, population.cells, rank=rank, residual=flag)
            found += [[prediction_scores(model, s, np.arange(0, 200, k), rng)[0] for k in (13, 2)] for s in subjects]
    assert np.mean(scores[True], axis=0) == pytest.approx(0.9, abs=0.07)
    assert np.mean(scores[False], axis=0).max() < 0.4


def test_sampled_surfaces_have_the_areas_and_volumes_of_real_ones(rng):
    truth = ms.build_gp_model(ellipsoid(1500), KERNEL, rank=300)
    shapes, cells = draw(truth, 8, rng), truth.cells

    def sizes(surfaces):
        return np.array([(cell_sizes(points, cells).sum(), enclosed_volume(points, cells)) for points in surfaces])

    model = ms.build_model(shapes, cells, residual_rank=90)
    np.testing.assert_allclose(sizes(draw(model, 200, rng)).mean(axis=0), sizes(shapes).mean(axis=0), rtol=0.03)
    crumpled = ms.build_model(shapes, cells, residual="independent")
    assert sizes(draw(crumpled, 20, rng))[:, 0].mean() > 1.2 * sizes(shapes)[:, 0].mean()
    np.testing.assert_allclose(model.basis[..., :7], crumpled.basis, atol=1e-9)


def test_the_residual_does_not_count_the_variance_of_many_shapes_again(population, rng, monkeypatch):
    shapes = draw(population, 60, rng)

    def total(**options):
        return ms.principal_variances(ms.build_model(shapes, **options)).sum()

    sample, whole, positive_part = total(residual=False), total(), residual._positive_part
    monkeypatch.setattr(residual, "_positive_part", lambda gram, diagonal: positive_part(gram, diagonal.clip(0)))
    assert 0 < whole - sample < 0.5 * (total() - sample)


def test_very_smooth_shapes_do_not_blow_up_the_longest_scale(rng, monkeypatch):
    template = ellipse(80)
    # This length lies between two of the residual's.
    sets = draw(ms.build_gp_model(template, ms.GaussianKernel(1, 9), rank=160), 32, rng).reshape(4, 8, 80, 2)

    def total(**options):
        return sum(ms.principal_variances(ms.build_model(shapes, template.cells, **options)).sum() for shapes in sets)

    sample, bounded = total(residual=False), total()
    monkeypatch.setattr(residual_kernel, "_ceilings", lambda *_: np.inf)
    assert bounded < 3 * sample < total()


def test_columns_that_no_fit_would_resolve_are_left_out(rng, monkeypatch):
    template = ellipsoid(500)
    shapes = draw(ms.build_gp_model(template, ms.GaussianKernel(2, 50) + ms.GaussianKernel(0.5, 20), 300), 8, rng)
    lean = ms.build_model(shapes, template.cells, residual_rank=450)
    monkeypatch.setattr(residual, "_SPARE_SHARE", 1e-9)
    assert lean.rank < 0.7 * ms.build_model(shapes, template.cells, residual_rank=450).rank
    assert lean.noise_variance**0.5 < 0.004 * lean.radius


def test_particles_get_a_smooth_residual_only_if_theirs_is_correlated(population, rng):
    assert ms.build_model(draw(population, 8, rng)).rank > 50
    white = ms.build_model(population.mean + rng.normal(0, 0.5, (8, 200, 3)))
    assert white.rank == 7
    assert white.noise_variance == pytest.approx(0.25 * (1 + 1 / 7), rel=0.1)  # With the error of the mean.


@pytest.mark.parametrize("count", [2, 3, 40])
def test_outlines_of_one_exact_mode_need_no_residual(count, rng):
    template = ellipse()
    shapes = template.points * (1 + np.linspace(-0.1, 0.1, count)[:, None, None] * [1, -1])
    variances = ms.principal_variances(ms.build_model(shapes, template.cells))
    assert variances[0] > 0
    assert count == 2 or variances[1:].sum() < 1e-3 * variances[0]


def test_repeated_scans_do_not_hide_the_residual(rng):
    shapes = draw(landmark_population(rng), 10, rng)
    single = ms.build_model(shapes).noise_variance
    for error, subjects in ((0, None), (0.05, None), (0.3, list("abcdefghij") * 2)):
        twice = np.concatenate([shapes, shapes + rng.normal(0, error, shapes.shape)])
        assert ms.build_model(twice, subjects=subjects).noise_variance > 0.85 * single
    assert ms.build_model(twice, subjects=range(20)).noise_variance < 0.3 * single


def test_the_residual_survives_saving(population, rng, tmp_path):
    model = ms.build_model(draw(population, 5, rng) + rng.normal(0, 0.1, (5, 200, 3)), population.cells)
    ms.write_model(model, tmp_path / "model.h5")
    loaded = ms.read_model(tmp_path / "model.h5")
    assert loaded.noise_variance == pytest.approx(model.noise_variance)
    np.testing.assert_allclose(covariance(loaded), covariance(model), atol=1e-4)


@pytest.fixture
def brains(data):
    return np.array([ms.read_landmarks(path).points for path in sorted(data.glob("brain_landmarks/*.fcsv"))])


@pytest.mark.filterwarnings("ignore::mcmc_shape.DataConflictWarning")  # One subject is unlike all the others.
def test_fitted_intervals_hold_on_real_brains(brains):
    seen = np.arange(0, 32, 4)
    hidden = np.setdiff1d(np.arange(32), seen)
    inside, errors = [], []
    for index, truth in enumerate(brains):
        model = ms.build_model(np.delete(brains, index, axis=0))
        posterior = ms.fit(model, ms.CorrespondenceEvaluator(model, seen, truth[seen], std=0.5), draws=500, seed=index)
        draws = posterior.points(hidden).reshape(-1, 24, 3)
        gaps = truth[hidden] - draws.mean(axis=0)
        inside.append(inside_region(gaps, np.array([np.cov(draws[:, row].T) for row in range(24)])))
        errors.append(np.linalg.norm(gaps, axis=1))
    assert 0.85 <= np.mean(inside) <= 0.95
    assert np.mean(errors) <= 2.6


def test_five_brains_or_five_modes_are_enough_but_textbook_pca_is_not(brains):
    seen = np.arange(0, 32, 4)
    assert 0.85 <= leave_one_out(brains, seen, count=5)[0] <= 0.95
    assert 0.85 <= leave_one_out(brains, seen, rank=5)[0] <= 0.95
    assert leave_one_out(brains, seen, residual=False)[0] < 0.6


def test_intervals_hold_on_real_outlines_from_six_subjects(data, rng):
    spines, cells = lumbar_outlines(data)
    assert 0.85 <= leave_one_out(spines[:20], np.arange(0, 160, 4), cells, count=6, rng=rng)[0] <= 0.95


def test_intervals_hold_on_real_outlines_with_a_third_cut_away(data, rng):
    spines, cells = lumbar_outlines(data)
    scores = []
    for held_out in np.array_split(np.arange(37), 6):
        model = ms.build_model(rng.permutation(np.delete(spines, held_out, axis=0))[:8], cells)
        scores += [
            [prediction_scores(model, spines[i], seen, rng)[0] for seen in cut_away(spines[0])] for i in held_out
        ]
    assert 0.85 <= np.mean(scores) <= 0.96  # The Monte Carlo error is about 0.02.
    assert np.mean(scores, axis=0).min() > 0.78


def test_the_residual_is_wide_where_and_along_what_the_subjects_vary(rng):
    template = ellipse(80)
    kernel = ms.GaussianKernel(1, 12).per_axis([1, 0.3]).weighted(lambda points: np.where(points[:, 0] > 0, 1, 0.3))
    shapes = draw(ms.build_gp_model(template, kernel + ms.GaussianKernel(0.1, 6), rank=160), 20, rng)
    variances = (ms.build_model(shapes, template.cells, rank=1, align=False).basis[..., 1:] ** 2).sum(axis=2)
    lively, quiet = variances[template[:, 0] > 15].mean(axis=0), variances[template[:, 0] < -15].mean(axis=0)
    assert lively[0] > 3 * max(lively[1], quiet[0])  # Tenfold in truth, and 1 for a stationary kernel.


def test_hiding_regions_widens_a_kernel_that_is_too_sure_of_itself(rng, monkeypatch):
    template, found, widening = ellipse(80), [], residual_kernel._cut_factor
    monkeypatch.setattr(residual_kernel, "_cut_factor", lambda *given: found.append(widening(*given)) or found[-1])
    shapes = draw(ms.build_gp_model(template, ms.GaussianKernel(1, 15), rank=160), 30, rng)
    ms.build_model(shapes, template.cells, rank=1)
    fit = residual_kernel._fit_amplitudes
    monkeypatch.setattr(residual_kernel, "_fit_amplitudes", lambda *given: (fit(*given)[0] / 2.5, *fit(*given)[1:]))
    ms.build_model(shapes, template.cells, rank=1)
    assert found[0] < 2
    assert found[1] / found[0] == pytest.approx(2.5, rel=0.25)


def test_landmarks_that_err_together_are_not_trusted_one_by_one(rng):
    truth = ms.build_gp_model(ellipse(36).points, ms.GaussianKernel(2, 40) + ms.GaussianKernel(1, 12), rank=72)
    scores = {True: [], "independent": []}
    for _ in range(25):
        shapes, subjects = draw(truth, 10, rng), draw(truth, 5, rng)
        for form, found in scores.items():
            model = ms.build_model(shapes, residual=form)
            found += [prediction_scores(model, s, seen, rng, 0.1)[0] for s in subjects for seen in cut_away(truth.mean)]
    assert np.mean(scores["independent"]) < 0.72 < 0.81 < np.mean(scores[True]) < 0.96  # The Monte Carlo error is 0.02.


def test_a_seen_landmark_is_as_sure_as_its_click_though_neighbours_share_the_residual():
    plain = landmark_population(np.random.default_rng(0))
    model = ms.ShapeModel(plain.mean, plain.basis / 100, noise_variance=4, noise_length=30)
    clicks = ms.CorrespondenceEvaluator(model, np.arange(12), model.mean[:12], std=0.3)
    spread = ms.fit(model, clicks, draws=500, seed=0, discrepancy=False).points(np.arange(12)).std(axis=(0, 1))
    assert spread.mean() == pytest.approx(0.3, rel=0.05)
