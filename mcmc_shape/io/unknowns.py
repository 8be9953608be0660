"""A sample's extras and what they stand for, as numbers and arrays within a posterior's file."""

from typing import Any

import numpy as np

from mcmc_shape.io.hdf5 import Hdf5Tree
from mcmc_shape.models.discrepancy import Discrepancy
from mcmc_shape.models.fields import FieldKernel
from mcmc_shape.models.sample import Samples
from mcmc_shape.models.unknowns import NORMALS, Prior, Unknowns

_KERNEL = ("variances", "lengths", "nugget", "tolerance")


def unknowns_to_parts(samples: Samples) -> tuple[dict[str, Any], dict[str, Any]]:
    """What the header says of them, and their arrays."""
    priors, field = samples.unknowns.priors, samples.unknowns.discrepancy
    if not samples.unknowns.size:
        return {}, {}
    numbers: dict[str, Any] = {"priors": {name: prior.text for name, prior in priors.items()}}
    arrays = {"extras": samples.extras} | {f"quantiles_{row}": own.quantiles for row, own in enumerate(priors.values())}
    if field:
        numbers["kernel"] = {name: np.asarray(getattr(field.kernel, name)).tolist() for name in _KERNEL}
        numbers["closed"] = field.closed
        arrays |= {"nodes": field.nodes, "weights": field.weights}
    return numbers, arrays


def unknowns_from_parts(numbers: dict[str, Any], tree: Hdf5Tree, dim: int) -> dict[str, Any]:
    """The arguments `extras` and `unknowns` of Samples."""
    priors, field = {}, None
    for row, (name, text) in enumerate(numbers["priors"].items()):
        priors[name] = Prior(tree.array(f"unknowns/quantiles_{row}").reshape(NORMALS.shape), text)
    if "kernel" in numbers:
        variances, lengths, nugget, tolerance = (numbers["kernel"][name] for name in _KERNEL)
        kernel = FieldKernel(np.array(variances, float), np.array(lengths, float), float(nugget), float(tolerance))
        nodes = tree.array("unknowns/nodes").reshape(-1, dim)
        field = Discrepancy(kernel, nodes, tree.array("unknowns/weights").reshape(len(nodes), -1), numbers["closed"])
    unknowns = Unknowns(priors, field)
    return {"extras": tree.array("unknowns/extras").reshape(-1, unknowns.size), "unknowns": unknowns}
