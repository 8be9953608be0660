import numpy as np
import pytest

import mcmc_shape as ms
from mcmc_shape.sampling.protocols import log_densities
from tests.support.problems import PLAIN


class Counting:
    def __init__(self, function):
        self.function, self.calls = function, 0

    def log_density(self, sample):
        self.calls += 1
        return self.function(sample)


def test_a_product_adds_built_in_and_users_terms_alike_singly_and_in_batches():
    def above_table(sample):
        return -sample.translation[2] if sample.translation[2] > 1.5 else -np.inf

    draws, last = PLAIN.exact_draws[:40], Counting(PLAIN.clicks.log_density)
    expected = [PLAIN.prior.log_density(s) + above_table(s) + PLAIN.clicks.log_density(s) for s in draws]
    product = ms.ProductEvaluator(PLAIN.prior, ms.ProductEvaluator(above_table, last))
    np.testing.assert_allclose([product.log_density(sample) for sample in draws], expected)
    np.testing.assert_allclose(product.log_densities(draws), expected)
    assert 0 < last.calls == 2 * np.isfinite(expected).sum() < 80


def test_the_cache_goes_by_value_and_forgets_the_least_recent():
    inner = Counting(lambda sample: float(sample.coefficients[0]))
    cached, start = ms.CachedEvaluator(inner, size=2), ms.Sample.initial(PLAIN.model)
    for value, calls in [(1, 1), (1, 1), (2, 2), (1, 2), (3, 3), (1, 3), (2, 4)]:
        assert cached.log_density(start.replace(coefficients=np.full(12, value))) == value
        assert inner.calls == calls


@pytest.mark.parametrize("field", ["translation", "rotation", "coefficients", "center", "scale"])
def test_the_cache_notices_a_change_of_any_field(field):
    cached, start = ms.CachedEvaluator(PLAIN.target), PLAIN.exact_draws[0]
    moved = start.replace(**{field: getattr(start, field) + 0.1})
    assert cached.log_density(start) != cached.log_density(moved) == PLAIN.target.log_density(moved)


def test_the_cache_is_not_fooled_by_samples_changed_in_place():
    class Plain:
        pass

    class Slotted:
        __slots__ = ("value",)

    cached = ms.CachedEvaluator(lambda sample: float(sample.value[0]))
    for sample in Plain(), Slotted():
        sample.value = np.zeros(2)
        assert cached.log_density(sample) == 0
        sample.value[0] = 5
        assert cached.log_density(sample) == 5


@pytest.mark.parametrize("kind", [ms.PriorEvaluator, ms.CorrespondenceEvaluator])
def test_overriding_log_density_also_changes_the_batch(kind):
    class Halved(kind):
        def log_density(self, sample):
            return super().log_density(sample) / 2

    arguments = [PLAIN.model] if kind is ms.PriorEvaluator else [PLAIN.model, PLAIN.ids, PLAIN.seen, 1.0]
    draws = PLAIN.exact_draws[:5]
    np.testing.assert_allclose(log_densities(Halved(*arguments), draws), log_densities(kind(*arguments), draws) / 2)
