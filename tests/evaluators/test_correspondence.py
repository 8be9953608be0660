import numpy as np
import pytest
from scipy import stats

import mcmc_shape as ms
from tests.support.checks import finite_differences
from tests.support.problems import PLAIN, REGIMES, blob, rotation_matrices

COV = np.array([[2.0, 0.9, 0.2], [0.9, 1.0, -0.3], [0.2, -0.3, 4.0]])
EACH = np.arange(1.0, 6.0)


@pytest.mark.parametrize("model_noise", [0.0, 0.7])
@pytest.mark.parametrize("missing", [False, True])
@pytest.mark.parametrize(
    ("options", "covariances"),
    [
        ({"std": 2}, [4 * np.eye(3)] * 5),
        ({"std": EACH}, [std**2 * np.eye(3) for std in EACH]),
        ({"std": np.outer(EACH, [1, 2, 3])}, [std**2 * np.diag([1, 4, 9]) for std in EACH]),
        ({"cov": COV}, [COV] * 5),
        ({"cov": np.multiply.outer(EACH, COV)}, np.multiply.outer(EACH, COV)),
    ],
)
def test_the_likelihood_is_normal_in_the_observed_coordinates(options, covariances, missing, model_noise):
    model, draws, observed = blob(noise_variance=model_noise), PLAIN.exact_draws[:3], np.ones((5, 3), dtype=bool)
    observed[[0, 2, 2], [1, 0, 2]] = not missing
    target = np.where(observed, PLAIN.seen, np.nan)
    clicks = ms.CorrespondenceEvaluator(model, PLAIN.ids, target, observed=observed, **options)
    expected = []
    for sample, matrix in zip(draws, rotation_matrices(draws.rotation), strict=True):
        shape = model.mean[:5] + model.basis[:5] @ sample.coefficients
        errors = (shape - model.center) @ matrix.T + model.center + sample.translation - target
        expected.append(
            sum(
                stats.multivariate_normal(cov=(cov + model_noise * np.eye(3))[seen][:, seen]).logpdf(error[seen])
                for error, cov, seen in zip(errors, covariances, observed, strict=True)
            )
        )
    np.testing.assert_allclose(clicks.log_densities(draws), expected)
    np.testing.assert_allclose([clicks.log_density(sample) for sample in draws], expected)


@pytest.mark.parametrize("name", ["missing coordinates", "inferred", "inferred above the model's noise", "2D"])
def test_the_gradient_of_the_points_matches_finite_differences(name):
    clicks = REGIMES[name].clicks.at(REGIMES[name].exact_draws[0])
    points = REGIMES[name].exact_draws[:2].points(clicks.part)
    expected = [finite_differences(clicks.score, own) for own in points]
    np.testing.assert_allclose(clicks.score_and_gradient(points)[1], expected, atol=1e-6)


def test_a_long_batch_is_scored_in_parts_to_the_same_values(rng):
    clicks = ms.CorrespondenceEvaluator(PLAIN.model, rng.integers(20, size=600), rng.normal(size=(600, 3)), std=9.0)
    draws = PLAIN.exact_draws[:150]
    np.testing.assert_allclose(clicks.log_densities(draws), [clicks.log_density(sample) for sample in draws])


def test_an_explicit_std_wins_over_the_files_and_with_neither_it_is_inferred():
    def value(target, **options):
        return ms.CorrespondenceEvaluator(PLAIN.model, PLAIN.ids, target, **options).log_density(PLAIN.exact_draws[0])

    stated = ms.Landmarks(PLAIN.seen, covariances=[COV] * 5)
    placeholder = ms.Landmarks(PLAIN.seen, covariances=[np.eye(3)] * 5, placeholder_covariances=True)
    assert value(stated) == value(PLAIN.seen, cov=COV)
    assert value(stated, std=3) == value(PLAIN.seen, std=3)
    assert value(placeholder) == value(PLAIN.seen) != value(PLAIN.seen, std=1)


def test_the_prior_on_inferred_noise_scales_with_the_model():
    def differences(unit):
        model = ms.ShapeModel(PLAIN.model.mean * unit, PLAIN.model.basis * unit)
        draws = PLAIN.exact_draws[:5]
        draws = draws.replace(translation=draws.translation * unit, center=draws.center * unit)
        return np.diff(ms.CorrespondenceEvaluator(model, PLAIN.ids, PLAIN.seen * unit).log_densities(draws))

    np.testing.assert_allclose(differences(1e-3), differences(1.0))


@pytest.mark.parametrize("dim", [2, 3])
@pytest.mark.parametrize("count", [3, 20])
def test_a_long_batch_is_scored_as_its_samples_are_one_by_one(dim, count, rng):
    model, size = blob(dim), 150
    target = model.mean[:count] + 1e4 + rng.standard_normal((count, dim))
    samples = ms.Samples(
        1e4 + rng.standard_normal((size, dim)),
        rng.standard_normal((size, 1 if dim == 2 else 3)),
        rng.standard_normal((size, model.rank)),
        model.center + 1,
        rng.uniform(0.5, 2, size),
    )
    for std in (None, rng.uniform(0.1, 2, count)):
        clicks = ms.CorrespondenceEvaluator(model, np.arange(count), target, std)
        np.testing.assert_allclose(clicks.log_densities(samples), list(map(clicks.log_density, samples)), rtol=1e-9)


def test_a_subclass_that_scores_in_its_own_way_is_followed_in_long_batches():
    class Halved(ms.CorrespondenceEvaluator):
        def score(self, points):
            return super().score(points) / 2

    draws = PLAIN.exact_draws[:200]
    halved = Halved(PLAIN.model, PLAIN.ids, PLAIN.seen, PLAIN.std)
    np.testing.assert_allclose(halved.log_densities(draws), PLAIN.clicks.log_densities(draws) / 2)
