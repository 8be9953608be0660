"""Posteriors as netCDF: ArviZ's groups, and beside them all that is needed to turn draws into shapes."""

import json
from dataclasses import asdict
from typing import Any

import h5py

from mcmc_shape.arrays import as_ids
from mcmc_shape.evaluators.correspondence import CorrespondenceEvaluator
from mcmc_shape.geometry.anchors import Anchors
from mcmc_shape.geometry.landmarks import Landmarks
from mcmc_shape.geometry.noise import PointNoise
from mcmc_shape.io.files import FilePath, atomic_path, first_bytes, reading, wrong_format
from mcmc_shape.io.hdf5 import Hdf5Tree
from mcmc_shape.io.latent import latent_from_parts, latent_to_parts
from mcmc_shape.io.versioned import HEADER, read_header
from mcmc_shape.models.base import Model
from mcmc_shape.models.latent import LatentModel
from mcmc_shape.models.linear import ShapeModel
from mcmc_shape.models.pairing import Correspondences
from mcmc_shape.models.sample import Samples
from mcmc_shape.posterior.posterior import Posterior
from mcmc_shape.posterior.record import Record
from mcmc_shape.sampling.chains import Chains

FORMAT_VERSION = 1


def write_posterior(posterior: Posterior, path: FilePath) -> None:
    import xarray

    model, samples = posterior.model, posterior.samples
    numbers, model_arrays = _model_parts(model)
    groups = {
        "model": model_arrays,
        "pose": {name: getattr(samples, name) for name in ("translation", "rotation", "scale", "center")},
    }
    header: dict[str, Any] = {
        "format_version": FORMAT_VERSION,
        "record": asdict(posterior.record),
        "unit": model.unit,
        **numbers,
        "landmarks": [],
    }
    for index, pairs in enumerate(term.pairs for term in posterior.landmarks):
        on_model = pairs.on_model
        groups[f"landmarks_{index}"] = {
            **pairs.anchors._asdict(),
            **asdict(pairs.noise),
            "target": pairs.target,
            "on_model": None if on_model is None else on_model.points,
        }
        names = {"names": pairs.names, "model_names": None if on_model is None else on_model.names}
        header["landmarks"].append({**names, "inferred": pairs.inferred, "notes": pairs.notes})

    tree = posterior.to_arviz()
    tree.attrs[HEADER] = json.dumps(header)
    for group, arrays in groups.items():
        tree[group] = xarray.Dataset(
            {
                name: ([f"{name}_dim_{axis}" for axis in range(array.ndim)], array)
                for name, array in arrays.items()
                if array is not None
            }
        )
    with atomic_path(path) as temporary:
        tree.to_netcdf(temporary, engine="h5netcdf")


def _model_parts(model: Model) -> tuple[dict[str, Any], dict[str, Any]]:
    """What the header says of the model, and its arrays."""
    if isinstance(model, LatentModel):
        numbers, arrays = latent_to_parts(model)
        return {"latent": numbers}, arrays
    if not isinstance(model, ShapeModel):
        raise ValueError(f"A posterior of a {type(model).__name__} cannot be saved.")
    names = ("mean", "basis", "cells", "reference")
    noise = {"noise_variance": model.noise_variance, "noise_length": model.noise_length}
    return noise, {name: getattr(model, name) for name in names}


def read_posterior(path: FilePath) -> Posterior:
    """Read what `Posterior.save` wrote."""
    with reading(path) as source:
        if not h5py.is_hdf5(source):
            raise wrong_format(first_bytes(source), "a saved posterior")
        with h5py.File(source, "r") as file:
            return _read(Hdf5Tree(file))


def _read(tree: Hdf5Tree) -> Posterior:
    if (header := read_header(tree, "posterior", FORMAT_VERSION)) is None:
        raise ValueError("it is not a posterior that mcmc_shape saved.")

    def array(name: str) -> Any:
        return tree.array(name) if name in tree else None

    model: Model
    if "latent" in header:
        model = latent_from_parts(header["latent"], tree, "model/")
    else:
        model = ShapeModel(
            *(array(f"model/{name}") for name in ("mean", "basis", "cells")),
            reference=array("model/reference"),
            noise_variance=header["noise_variance"],
            noise_length=header["noise_length"],
        )
    model.unit = header.get("unit")
    log_density = tree.array("sample_stats/lp")
    pose = {name: array(f"pose/{name}") for name in ("translation", "rotation", "scale", "center")}
    samples = Samples(coefficients=tree.array("posterior/coefficients").reshape(log_density.size, model.rank), **pose)
    if not len(samples.translation) == len(samples.rotation) == len(samples) == log_density.size:
        raise ValueError("its poses and its coefficients differ in number.")
    landmarks = []
    for index, entry in enumerate(header["landmarks"]):
        ids, weights, offsets, axes, variances, target, on_model = (
            array(f"landmarks_{index}/{name}")
            for name in ("ids", "weights", "offsets", "axes", "variances", "target", "on_model")
        )
        pairs = Correspondences(
            entry["names"],
            Anchors(as_ids(ids, model.n_points), weights, offsets),
            target,
            PointNoise(axes, variances),
            entry["inferred"],
            tuple(entry["notes"]),
            None if on_model is None else Landmarks(on_model, entry["model_names"]),
        )
        landmarks.append(CorrespondenceEvaluator.from_pairs(model, pairs))
    return Posterior(model, Chains(samples, log_density), Record(**header["record"]), landmarks)
