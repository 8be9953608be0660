"""A posterior with separate modes: which draw is in which, and what to say about them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mcmc_shape.arrays import Array
from mcmc_shape.inference.regions import shape_at
from mcmc_shape.models.sample import Sample
from mcmc_shape.posterior.record import Record

_FIELDS = ("translation", "rotation", "coefficients", "center", "scale")


def alternatives(probabilities: Sequence[float] | Array, samples: Sequence[Sample]) -> list[dict[str, Any]]:
    """The entries of `Record.alternatives`, the most probable first. One mode needs none."""
    entries = [
        {"share": float(share), "sample": {name: np.asarray(getattr(sample, name)).tolist() for name in _FIELDS}}
        for share, sample in sorted(zip(probabilities, samples, strict=True), key=lambda pair: -pair[0])
    ]
    return entries if len(entries) > 1 else []


def mode_shapes(posterior: Any) -> list[Array]:
    entries = posterior.record.alternatives
    return [shape_at(posterior.model, Sample(**entry["sample"]), posterior.planes) for entry in entries]


def within_modes(values: Array, modes: Array) -> Array:
    """Draws (parameter, chain, draw), standardised in each of their `modes` (chain, draw), and sorted by those.

    Where each mode has chains of its own, the gaps between the modes would otherwise hide a chain that mixes badly.
    """
    values = values.copy()
    for mode in np.unique(modes):
        own = values[:, modes == mode]
        spread = np.where(np.ptp(own, axis=1) > 0, own.std(axis=1), np.inf)
        values[:, modes == mode] = (own - own.mean(axis=1, keepdims=True)) / spread[:, None]
    return np.take_along_axis(values, np.argsort(modes, axis=1, kind="stable")[None], axis=2)


def describe_modes(record: Record) -> str:
    count = len(record.alternatives)
    *first, last = (percentage(entry["share"]) for entry in record.alternatives)
    shares, remedy = f"{', '.join(first)} and {last}", "Add landmarks, scan more of the subject, or give a start."
    if record.weighing == "none":
        return (
            f"Not converged, so do not rely on these means or intervals: the data fit the model in {count} separate "
            f"places or more; the best are listed as alternatives. {remedy}"
        )
    if record.weighing == "rough evidence":
        return (
            f"Not converged, so do not rely on these means or intervals: the data fit the model in {count} separate "
            f"places or more. The draws mix them with the probabilities {shares}, but these are rough, and other "
            f"places may fit as well. {remedy}"
        )
    return (
        f"The data fit the model in {count} separate places, with the probabilities {shares}. The draws and intervals "
        "span them, so the mean shape may lie in none; the best in each is listed among the alternatives."
    )


def percentage(probability: float) -> str:
    return "under 1%" if probability < 0.005 else "over 99%" if probability > 0.995 else f"{probability:.0%}"
