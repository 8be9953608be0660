import numpy as np
import pytest
from scipy import stats

import mcmc_shape as ms
from tests.support.problems import REGIMES, blob


@pytest.mark.parametrize("name", ["scale", "2D, scale, inferred"])
def test_the_prior_is_a_product_of_normals(name):
    draws = REGIMES[name].exact_draws[:10]
    prior = ms.PriorEvaluator(REGIMES[name].model, translation_std=5.0, rotation_std=0.1, scale_std=0.3)
    parts = [
        (draws.translation, 5),
        (draws.rotation, 0.1),
        (np.log(draws.scale)[:, None], 0.3),
        (draws.coefficients, 1),
        (draws.extras, 1),
    ]
    expected = sum(stats.norm(0, std).logpdf(values).sum(axis=1) for values, std in parts)
    np.testing.assert_allclose(prior.log_densities(draws), expected)
    np.testing.assert_allclose([prior.log_density(sample) for sample in draws], expected)


def test_the_default_is_flat_in_translation_and_uniform_over_rotations():
    prior, start = ms.PriorEvaluator(blob()), ms.Sample.initial(blob())
    moved = start.replace(translation=[1e4, 0, -50], rotation=[2.0, 1.0, -3.0])
    assert prior.log_density(moved) - prior.log_density(start) == pytest.approx(np.log(np.cos(1.0)))
    assert prior.log_densities(ms.Sample.stack([moved]))[0] == pytest.approx(prior.log_density(moved))


@pytest.mark.parametrize("name", ["translation_std", "rotation_std", "scale_std"])
@pytest.mark.parametrize("value", [0, -1, np.nan])
def test_a_bad_std_is_named(name, value):
    with pytest.raises(ValueError, match=name):
        ms.PriorEvaluator(blob(), **{name: value})
