"""For subjects drawn from the prior, the truth's rank among the posterior's draws is uniform.

The priors are written here as the manual states them, with none of the package's own maths.
"""

import numpy as np
import pytest
from scipy import stats
from scipy.spatial.distance import cdist
from scipy.spatial.transform import Rotation

import mcmc_shape as ms
from tests.models.examples import ellipse
from tests.support.invariance import BROKEN, SOUND
from tests.support.problems import NOISE_PRIOR, blob, rotation_matrices

_DRAWS, _THIN, _DISCREPANCY, _LOCAL_SHARE = 19, 12, 0.4, 0.5


def gaussian_kernel(points, length):
    return np.exp(-((cdist(points, points) / length) ** 2))


def discrepancy_correlation(model):
    """The kernel at the vertices, per unit of `discrepancy_std`."""
    lengths = 2.0 ** np.arange(1, -7, -1)
    weights = (lengths**2 / (lengths**2 + 0.25)) ** 1.2
    kernel = sum(w * gaussian_kernel(model.mean, own * model.radius) for w, own in zip(weights, lengths, strict=True))
    variances, near = (model.basis**2).sum(axis=(1, 2)), gaussian_kernel(model.mean, 0.15 * model.radius)
    stds = np.sqrt(0.4 + 0.6 * near @ variances / near.sum(axis=1) / variances.mean())
    return kernel / weights.sum() * np.outer(stds, stds)


def local_variation(model, rng):
    """What the coefficients add by varying about their average over the shape."""
    reach = np.sqrt(3) * cdist(model.mean, model.mean) / model.radius
    fields = rng.multivariate_normal(np.zeros(model.n_points), (1 + reach) * np.exp(-reach), model.rank).T
    return np.sqrt(_LOCAL_SHARE) * np.einsum("ndr,nr->nd", model.basis, fields - fields.mean(axis=0))


def bulging_scan(shape, bulge, cells, count, rng):
    """Points on parabolic arcs between the vertices."""
    ends, along = cells[rng.integers(len(cells), size=count)].T, rng.random((count, 1))
    (first, second), normals = shape.points[ends], shape.normals()[ends]
    sagittas = along * (1 - along) * np.vecdot(first - second, normals[0] - normals[1])[:, None] / 2
    return (1 - along) * first + along * second + bulge * sagittas * normals.mean(axis=0)


def amplitude_and_scale(rng):
    return np.sqrt(1 + 8 * np.exp(2 * rng.normal(0, 0.7))) / 3, np.exp(0.03 * rng.standard_t(3))


def field(covariance, rng):
    return rng.multivariate_normal(np.zeros(len(covariance)), covariance, 3, check_valid="ignore").T


def default_errors(model, ids, scale, rng):
    """Also the std and the sharing that were drawn."""
    radius = scale * model.radius
    std, sharing = 0.01 * radius / abs(rng.standard_normal()), rng.random()
    shared = gaussian_kernel(model.mean[ids], 0.3 * model.radius)
    errors = std * field(np.eye(len(ids)) + sharing**2 * shared, rng)
    if rng.random() < 0.01 * len(ids) / (1 + 0.01 * len(ids)):
        errors[rng.integers(len(ids))] += rng.normal(0, 0.25 * radius, 3)
    return errors, {"noise_std": std, "noise_sharing": sharing}


def claiming(model, share):
    return model.changed(discrepancy_std=share * _DISCREPANCY, local_share=share**2 * _LOCAL_SHARE)


def calibration_p_value(rng, subjects, noise, *, residual=0.0, uniform=True, discrepancy=True, claimed=1.0):
    """Bonferroni's p-value over translation, size, named parameters, coefficients, and a seen and an unseen point."""
    model, ids = claiming(blob(noise_variance=residual), claimed), np.arange(8)
    prior = None if uniform else ms.PriorEvaluator(model, translation_std=3.0, rotation_std=0.3)
    kernel = discrepancy * _DISCREPANCY**2 * discrepancy_correlation(model) + residual * np.eye(20)
    ranks = []
    for _ in range(subjects):
        alpha, translation = rng.standard_normal(model.rank), rng.normal(0, 3, 3)
        turn = Rotation.random(rng=rng).as_matrix() if uniform else rotation_matrices(rng.normal(0, 0.3, (1, 3)))[0]
        amplitude, scale = amplitude_and_scale(rng) if discrepancy else (1.0, 1.0)
        named = (
            {"scale": scale, "discrepancy_std": amplitude * np.sqrt(_DISCREPANCY**2 + residual)} if discrepancy else {}
        )
        shape = (
            model.mean
            + model.basis @ alpha
            + amplitude * field(kernel, rng)
            + discrepancy * local_variation(model, rng)
        )
        truth = scale * (shape - model.center) @ turn.T + model.center + translation
        if noise is None:
            (errors, own), given = default_errors(model, ids, scale, rng), {}
        elif noise is NOISE_PRIOR:
            own, given = {"noise_std": noise.rvs(random_state=rng)}, {"std": noise}
            errors = rng.normal(0, own["noise_std"], (8, 3))
        else:
            errors, own, given = rng.multivariate_normal(np.zeros(3), noise, 8), {}, {"cov": noise}
        clicks, named = ms.CorrespondenceEvaluator(model, ids, truth[ids] + errors, **given), named | own
        options = {"prior": prior, "discrepancy": discrepancy, "strict": False, "progress": False}
        posterior = ms.fit(model, clicks, chains=1, draws=_DRAWS * _THIN, seed=rng, **options)
        points, values = posterior.points([0, 15]).reshape(-1, 6), [posterior[name][0] for name in named]
        draws = np.column_stack([posterior.translation[0], posterior.coefficients[0, :, :3], points, *values])
        known = np.concatenate([translation, alpha[:3], truth[[0, 15]].ravel(), [*named.values()]])
        ranks.append((draws[_THIN - 1 :: _THIN] < known).sum(axis=0))
    return rank_p_value(ranks, rng)


def scan_p_value(rng, subjects, claimed=1.0):
    """The same for a noisy scan of two thirds of an outline, with three landmarks."""
    ring = ms.build_gp_model(ellipse(60), ms.GaussianKernel(0.4, 15), rank=8, residual=False)
    model, ids, ranks = claiming(ring, claimed), [2, 20, 38], []
    kernel, noise_prior = _DISCREPANCY**2 * discrepancy_correlation(model), stats.lognorm(0.3, scale=0.1)
    for _ in range(subjects):
        alpha, std = rng.standard_normal(model.rank), noise_prior.rvs(random_state=rng)
        amplitude, scale = amplitude_and_scale(rng)
        shape = model.instance(alpha) + amplitude * field(kernel, rng)[:, :2] + local_variation(model, rng)
        truth = ms.Pose(rng.normal(0, 3, 2), rng.uniform(-3, 3, 1), model.center, scale).apply(shape)
        subject = model.mean_shape().with_points(truth, bulge := rng.normal(1, 0.5))
        scan = bulging_scan(subject, bulge, model.cells[:40], 80, rng) + rng.normal(0, std, (80, 2))
        clicks = ms.CorrespondenceEvaluator(model, ids, rng.normal(truth[ids], 0.3), 0.3)
        options = {"chains": 1, "draws": 2 * _DRAWS, "strict": False, "progress": False, "seed": rng}
        posterior = ms.fit(model, clicks, ms.SurfaceEvaluator(model, scan, noise_prior), **options)
        named = [posterior[name][0] for name in ("scale", "discrepancy_std", "scan_std", "bulge")]
        points, area = posterior.points([10, 50]).reshape(-1, 4), posterior.measure(ms.Area()).values[0]
        draws = np.column_stack([posterior.coefficients[0, :, :2], points, area, *named])
        known = [*alpha[:2], *truth[[10, 50]].ravel(), ms.Area()(subject)]
        ranks.append((draws[1::2] < [*known, scale, amplitude * _DISCREPANCY, std, bulge]).sum(axis=0))
    return rank_p_value(ranks, rng)


def rank_p_value(ranks, rng):
    uniforms = (np.array(ranks) + rng.random(np.shape(ranks))) / (_DRAWS + 1)
    # Folding about the middle makes intervals of the wrong width show as a shift.
    both = np.hstack([uniforms, np.abs(2 * uniforms - 1)])
    return min(1.0, stats.kstest(both, "uniform", axis=0).pvalue.min() * both.shape[1])


CASES = {
    "the defaults": {"noise": None},
    "a prior on the noise and on the pose": {"noise": NOISE_PRIOR, "uniform": False, "residual": 0.05},
    "the model at its word": {"noise": np.diag([0.1, 0.5, 2.0]), "residual": 0.3, "discrepancy": False},
}

pytestmark = pytest.mark.filterwarnings("ignore::mcmc_shape.DataConflictWarning")


@pytest.mark.parametrize("case", CASES)
def test_the_truths_ranks_are_uniform(case, rng):
    assert calibration_p_value(rng, 100, **CASES[case]) > SOUND


def test_an_understated_discrepancy_is_noticed(rng):
    assert calibration_p_value(rng, 60, np.eye(3), claimed=0.25) < BROKEN


def test_the_ranks_are_uniform_for_scans(rng):
    assert scan_p_value(rng, 60) > SOUND


def test_an_understated_discrepancy_is_noticed_in_scans(rng):
    assert scan_p_value(rng, 25, claimed=0.05) < SOUND
