"""Many samples, held together.

Any samples can go in a list. A sample type with a classmethod `stack` gets whatever that returns
instead: an object indexed like an array along its first axis, with `empty(count)` to make another.
"""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from mcmc_shape.arrays import Array

Batch: TypeAlias = Any


def stack(samples: Sequence[Any]) -> Batch:
    kind = type(samples[0])
    return kind.stack(samples) if hasattr(kind, "stack") else list(samples)


def as_batch(samples: Any) -> Batch:
    return samples if hasattr(samples, "empty") else stack(list(samples))


def empty(like: Batch, count: int) -> Batch:
    return [None] * count if isinstance(like, list) else like.empty(count)


def take(batch: Batch, rows: Array) -> Batch:
    return [batch[row] for row in rows] if isinstance(batch, list) else batch[rows]


def put(batch: Batch, rows: Array, values: Batch) -> None:
    if isinstance(batch, list):
        for row, value in zip(rows, values, strict=True):
            batch[row] = value
    else:
        batch[rows] = values


def where(condition: Array, chosen: Batch, other: Batch) -> Batch:
    """A batch with the samples of `chosen` where `condition` holds, and those of `other` elsewhere."""
    if condition.all():
        return chosen
    if not condition.any():
        return other
    merged, rows = take(other, np.arange(len(other))), np.flatnonzero(condition)
    put(merged, rows, take(chosen, rows))
    return merged
