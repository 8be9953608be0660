"""A sample's extras and what they stand for, as numbers and arrays within a posterior's file."""

from typing import Any

import numpy as np

from mcmc_shape.io.hdf5 import Hdf5Tree
from mcmc_shape.models.discrepancy import Discrepancy
from mcmc_shape.models.fields import FieldKernel, Pattern
from mcmc_shape.models.local_modes import LocalModes
from mcmc_shape.models.sample import Samples
from mcmc_shape.models.unknowns import NORMALS, Prior, Unknowns

_KERNEL = ("variances", "lengths", "nugget", "tolerance", "even")
_LOCAL = ("nodes", "modes", "weights")


def unknowns_to_parts(samples: Samples) -> tuple[dict[str, Any], dict[str, Any]]:
    """What the header says of them, and their arrays."""
    priors, field = samples.unknowns.priors, samples.unknowns.discrepancy
    if not (priors or field):
        return {}, {}
    numbers: dict[str, Any] = {"priors": {name: prior.text for name, prior in priors.items()}}
    arrays = {"extras": samples.extras} | {f"quantiles_{row}": own.quantiles for row, own in enumerate(priors.values())}
    if field:
        numbers["kernel"] = {name: np.asarray(getattr(field.kernel, name)).tolist() for name in _KERNEL}
        numbers["closed"] = field.closed
        if pattern := field.kernel.pattern:
            numbers["pattern_length"] = pattern.length
            arrays |= {"pattern_nodes": pattern.nodes, "pattern_levels": pattern.levels}
        if local := field.local:
            numbers["local_length"] = local.length
            arrays |= {f"local_{name}": getattr(local, name) for name in _LOCAL}
        arrays |= {"nodes": field.nodes, "weights": field.weights}
    return numbers, arrays


def unknowns_from_parts(numbers: dict[str, Any], tree: Hdf5Tree, dim: int) -> dict[str, Any]:
    """The arguments `extras` and `unknowns` of Samples."""
    priors, field = {}, None
    for row, (name, text) in enumerate(numbers["priors"].items()):
        priors[name] = Prior(tree.array(f"unknowns/quantiles_{row}").reshape(NORMALS.shape), text)
    if "kernel" in numbers:
        variances, lengths, nugget, tolerance, even = (numbers["kernel"][name] for name in _KERNEL)
        pattern = local = None
        if length := numbers.get("local_length"):
            places, modes, weights = (tree.array(f"unknowns/local_{name}") for name in _LOCAL)
            local = LocalModes(places, modes.reshape(len(places), dim, -1), weights.reshape(places.size, -1), length)
        if length := numbers.get("pattern_length"):
            places = tree.array("unknowns/pattern_nodes").reshape(-1, dim)
            pattern = Pattern(places, tree.array("unknowns/pattern_levels").reshape(len(places)), float(length))
        terms = np.array(variances, float), np.array(lengths, float)
        kernel = FieldKernel(*terms, float(nugget), float(tolerance), int(even), pattern)
        nodes = tree.array("unknowns/nodes").reshape(-1, dim)
        field = Discrepancy(kernel, nodes, tree.array("unknowns/weights"), numbers["closed"], local)
    unknowns = Unknowns(priors, field)
    return {"extras": tree.array("unknowns/extras"), "unknowns": unknowns}
