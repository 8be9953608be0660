"""All the groups of ArviZ's workflow. Those beyond the draws are worked out only here, and are not saved."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from mcmc_shape.arrays import Array
from mcmc_shape.inference.prior import PriorEvaluator
from mcmc_shape.models.sample import Samples
from mcmc_shape.posterior.layout import AXES, Group, arviz_groups
from mcmc_shape.posterior.measurements import Measures
from mcmc_shape.posterior.predictions import data_of
from mcmc_shape.sampling.chains import Chains

_EACH = "chain", "draw"
_PRIOR_DRAWS = 1000
# ArviZ's smoothing refuses an observation whose values are all equal, as exact ones can be. This tells them apart.
_DITHER = 1e-9


def workflow_groups(posterior: Any, measures: Measures) -> dict[str, Group]:
    rng, groups = np.random.default_rng([posterior.record.seed or 0, 3]), arviz_groups(posterior)
    groups["posterior"] |= _measured(posterior, measures, groups["posterior"])
    if posterior.record.prior:
        prior = _from_prior(posterior, rng)
        groups["prior"] = drawn = arviz_groups(prior)["posterior"]
        drawn |= _measured(prior, measures, drawn)
        if not posterior.record.prior["translation_std"]:
            drawn.pop("translation", None)
    return groups | _data_groups(posterior, rng)


def _measured(posterior: Any, measures: Measures, taken: Group) -> Group:
    group: Group = {}
    for found in posterior.measure_all(measures, max_draws=len(posterior.samples)):
        name = found.name.replace("/", "∕")  # A slash would make it a path in the tree.
        if name in taken:
            raise ValueError(f"{name!r} already names a parameter. Give the measurement another name.")
        group[name] = (*_EACH, *["axis"] * (found.values.ndim - 2)), found.values
    return group


def _from_prior(posterior: Any, rng: np.random.Generator) -> Any:
    """Draws of the prior, as a Posterior without data. A flat translation stays at 0."""
    model, record, like = posterior.model, posterior.record, posterior.samples
    count = posterior.n_chains * min(posterior.n_draws, _PRIOR_DRAWS)
    translation, rotation, scale = PriorEvaluator.from_settings(model, **record.prior).draw_pose(count, rng)
    if record.fixed_pose:
        translation, rotation = (np.repeat(own[:1], count, axis=0) for own in (like.translation, like.rotation))
    coefficients, extras = (rng.standard_normal((count, size)) for size in (model.rank, like.unknowns.size))
    scale = scale if record.free_scale else np.full(count, like.scale[0])
    samples = Samples(translation, rotation, coefficients, like.center, scale, extras, like.unknowns)
    chains = Chains(samples, np.full((posterior.n_chains, count // posterior.n_chains), np.nan))
    return type(posterior)(model, chains, replace(record, alternatives=[], weighing="none"), posterior.landmarks)


def _data_groups(posterior: Any, rng: np.random.Generator) -> dict[str, Group]:
    if not (found := list(data_of(posterior))):
        return {}
    rows = posterior.spaced_rows(math.ceil(min(len(posterior.samples), *(data.most_draws for data in found))))
    draws: Group = {"chain": (("chain",), np.arange(len(rows))), "draw": (("draw",), rows[0])}
    observed, log_likelihood, predictive = Group(), dict(draws), dict(draws)

    def by_chain(values: Array) -> Array:
        return values.reshape(*rows.shape, *values.shape[1:])

    for data in found:
        values, replicates = data.predict(rows.ravel(), rng)
        labels: Group = {data.dim: ((data.dim,), np.array(data.labels or np.arange(values.shape[1])))}
        values = values + _DITHER * rng.random(values.shape)
        log_likelihood |= {data.name: ((*_EACH, data.dim), by_chain(values))} | labels
        if data.observed is None:
            continue
        dims = (data.dim, *(f"{data.name}_axis_{axis}" for axis in range(1, data.observed.ndim)))
        if len(data.observed) != values.shape[1]:
            labels = {}
        if data.observed.shape[1:] == (posterior.model.dim,):
            dims, labels["axis"] = (data.dim, "axis"), (("axis",), np.array(AXES[: posterior.model.dim]))
        observed |= {data.name: (dims, data.observed)} | labels
        if replicates is not None:
            predictive |= {data.name: ((*_EACH, *dims), by_chain(replicates))} | labels
    groups = {"observed_data": observed, "log_likelihood": log_likelihood, "posterior_predictive": predictive}
    return {name: group for name, group in groups.items() if group.keys() - draws.keys()}
