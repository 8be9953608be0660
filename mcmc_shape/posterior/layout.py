"""A posterior in ArviZ's layout, as plain arrays: saving it should not wait for xarray and pandas to load."""

from typing import Any, TypeAlias

import numpy as np

from mcmc_shape.arrays import Array

AXES, ANGLES = ("x", "y", "z"), ("phi", "theta", "psi")
STATS = "energy", "diverging"
"""What chains may hold about each step."""

Group: TypeAlias = dict[str, tuple[tuple[str, ...], Array]]
"""The dimensions and values of each variable. One that is named after its dimension labels it."""


def arviz_groups(posterior: Any) -> dict[str, Group]:
    each = ("chain", "draw")
    labels = {"chain": np.arange(posterior.n_chains), "draw": np.arange(posterior.n_draws)}
    stats: Group = {"lp": (each, posterior.log_density)} | {name: ((name,), labels[name]) for name in each}
    stats |= {name: (each, own == 1 if name == "diverging" else own) for name, own in posterior.chains.stats.items()}
    if posterior.record.alternatives:
        stats["mode"] = each, posterior.modes
    variables: Group = {}
    if not posterior.record.fixed_pose:
        variables["translation"] = (*each, "axis"), posterior.translation
        variables["rotation"] = (*each, "angle"), posterior.rotation
        labels["axis"] = np.array(AXES[: posterior.model.dim])
        labels["angle"] = np.array(ANGLES[: posterior.rotation.shape[2]])
    variables["coefficients"] = (*each, "component"), posterior.coefficients
    labels["component"] = np.arange(posterior.model.rank)
    if posterior.record.free_scale:
        variables["scale"] = each, posterior.scale
    variables |= {name: (each, posterior[name]) for name in posterior.samples.unknowns.names}
    if not posterior.samples.unknowns.names and (noise := posterior.noise_std) is not None:
        variables["noise_std"] = each, noise
    return {"posterior": variables | {name: ((name,), own) for name, own in labels.items()}, "sample_stats": stats}
