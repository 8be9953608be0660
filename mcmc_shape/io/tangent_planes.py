"""Tangent planes, as numbers and arrays within a posterior's file."""

from typing import Any

import numpy as np

from mcmc_shape.arrays import as_ids
from mcmc_shape.geometry.anchors import Anchors
from mcmc_shape.io.hdf5 import Hdf5Tree
from mcmc_shape.models.base import Model
from mcmc_shape.models.discrepancy import Discrepancy
from mcmc_shape.models.tangent_planes import Contacts, Source, TangentPlanes

_ARRAYS = ("targets", "normals", "shared_stds", "sagittas")
_NUMBERS = ("shared_length", "common_std", "outliers", "reach")


def planes_to_parts(planes: TangentPlanes) -> tuple[dict[str, Any], dict[str, Any]]:
    """What the header says of them, and their arrays."""
    sources, arrays = [], {"surface": planes.surface}
    for index, (contacts, *parameters) in enumerate(planes.sources):
        sources.append({"parameters": parameters, **{name: getattr(contacts, name) for name in _NUMBERS}})
        own = contacts.anchors._asdict() | {name: getattr(contacts, name) for name in _ARRAYS}
        arrays |= {f"{name}_{index}": np.atleast_1d(array) for name, array in own.items()}
    return {"amplitude": planes.amplitude, "scale": planes.scale, "sources": sources}, arrays


def planes_from_parts(
    numbers: dict[str, Any], tree: Hdf5Tree, group: str, model: Model, field: Discrepancy
) -> TangentPlanes:
    sources = []
    for index, entry in enumerate(numbers["sources"]):
        ids, weights, offsets = (tree.array(f"{group}/{name}_{index}") for name in Anchors._fields)
        fields: dict[str, Any] = {name: tree.array(f"{group}/{name}_{index}") for name in _ARRAYS}
        fields |= {name: entry[name] for name in _NUMBERS}
        contacts = Contacts(Anchors(as_ids(ids, model.n_points), weights, offsets), **fields)
        sources.append(Source(contacts, *entry["parameters"]))
    surface = tree.array(f"{group}/surface").reshape(model.mean.shape)
    return TangentPlanes(model, field, sources, numbers["amplitude"], surface, numbers["scale"])
