"""Evaluators made of other evaluators."""

import math
from collections.abc import Hashable
from typing import Any

import numpy as np

from mcmc_shape.arrays import Array
from mcmc_shape.sampling.batches import Batch, take
from mcmc_shape.sampling.protocols import Evaluator, EvaluatorLike, as_evaluator, log_densities, name_of


class ProductEvaluator:
    """The product of densities. Terms after one that is impossible are not evaluated."""

    def __init__(self, *evaluators: EvaluatorLike) -> None:
        self.parts = [as_evaluator(evaluator) for evaluator in evaluators]

    def log_density(self, sample: Any) -> float:
        total = 0.0
        for part in self.parts:
            total += part.log_density(sample)
            if total == -math.inf:
                break
        return total

    def log_densities(self, samples: Batch) -> Array:
        total = np.zeros(len(samples))
        for part in self.parts:
            possible = np.flatnonzero(total != -np.inf)
            if len(possible) == len(total):
                total += log_densities(part, samples)
            elif len(possible):
                total[possible] += log_densities(part, take(samples, possible))
        return total


class CachedEvaluator:
    """Remembers the last `size` results, by the sample's value.

    The engine never scores a state twice, so this helps only where an evaluator is shared, as in
    delayed acceptance. Samples whose value cannot be told are scored afresh.
    """

    def __init__(self, evaluator: EvaluatorLike, size: int = 10) -> None:
        if size < 1:
            raise ValueError(f"The cache's size must be at least 1, but it is {size}.")
        self.evaluator = as_evaluator(evaluator)
        self.parts = [self.evaluator]
        self.size = size
        self._known: dict[Hashable, float] = {}

    def log_density(self, sample: Any) -> float:
        try:
            key = getattr(sample, "value_key", None) or _value_key(sample)
        except (TypeError, RecursionError):
            return self.evaluator.log_density(sample)
        known = self._known
        value = known.pop(key, None)
        if value is None:
            value = self.evaluator.log_density(sample)
            if len(known) >= self.size:
                del known[next(iter(known))]
        known[key] = value
        return value

    def log_densities(self, samples: Batch) -> Array:
        return log_densities(self.evaluator, samples)


def terms_of(evaluator: EvaluatorLike) -> list[Evaluator]:
    """The evaluators whose product this is, with products and caches taken apart."""
    if type(evaluator) in (ProductEvaluator, CachedEvaluator):
        return [term for part in evaluator.parts for term in terms_of(part)]  # type: ignore[union-attr]
    return [as_evaluator(evaluator)]


def checked_log_densities(evaluator: Evaluator, samples: Batch, where: str = "at a candidate") -> Array:
    """Log densities, of which none may be NaN or +inf."""
    values = log_densities(evaluator, samples)
    if not (values < np.inf).all():
        raise density_error(evaluator, samples[int(np.argmin(values < np.inf))], where)
    return values


def density_error(evaluator: Evaluator, sample: Any, where: str) -> ValueError:
    """The error for a density that is not finite, naming the term at fault."""
    values = ((term, term.log_density(sample)) for term in terms_of(evaluator))
    term, value = next(((term, v) for term, v in values if not math.isfinite(v)), (evaluator, math.nan))
    if value == -math.inf:
        return ValueError(
            f"{name_of(term)} gives a log density of -inf {where}, so the start is impossible. "
            "Start from a sample that it allows."
        )
    return ValueError(
        f"{name_of(term)} gives a log density of {'NaN' if math.isnan(value) else '+inf'} {where}. "
        f"It must return a finite number, or -inf to reject. The sample was {sample!r}."
    )


def _value_key(value: Any) -> Hashable:
    if value is None or isinstance(value, int | float | complex | str | bytes | np.generic):
        return value
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        return value.shape, value.dtype, value.tobytes()
    if isinstance(value, tuple | list):
        return type(value), *map(_value_key, value)
    fields = value if isinstance(value, dict) else vars(value)
    if not fields or hasattr(value, "__slots__"):
        raise TypeError("its value is not all in its fields")
    return type(value), *((name, _value_key(field)) for name, field in fields.items())
