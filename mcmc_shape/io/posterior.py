"""Posteriors as netCDF: ArviZ's groups, and beside them all that is needed to turn draws into shapes."""

import json
import re
from dataclasses import asdict
from pathlib import Path
from typing import Any

import h5py

from mcmc_shape.arrays import as_ids
from mcmc_shape.evaluators.landmarks.likelihood import CorrespondenceEvaluator
from mcmc_shape.geometry.anchors import Anchors
from mcmc_shape.geometry.landmarks import Landmarks
from mcmc_shape.geometry.noise import PointNoise
from mcmc_shape.io.files import FilePath, atomic_path, in_memory
from mcmc_shape.io.hdf5 import Hdf5Tree
from mcmc_shape.io.latent import latent_from_parts, latent_to_parts
from mcmc_shape.io.tangent_planes import planes_from_parts, planes_to_parts
from mcmc_shape.io.unknowns import unknowns_from_parts, unknowns_to_parts
from mcmc_shape.io.versioned import HEADER, open_versioned, write_versioned
from mcmc_shape.models.base import Model
from mcmc_shape.models.latent import LatentModel
from mcmc_shape.models.linear import ARRAYS, NUMBERS, ShapeModel
from mcmc_shape.models.pairing import Correspondences
from mcmc_shape.models.sample import Samples
from mcmc_shape.posterior.layout import STATS, Group, arviz_groups
from mcmc_shape.posterior.record import Record
from mcmc_shape.sampling.chains import Chains

FORMAT_VERSION = 2
_SHARED, _SHARED_NAME = "shared model", re.compile(r"model-[0-9a-f]+\.h5")


def write_posterior(posterior: Any, path: FilePath, shared_model: str | None = None) -> None:
    """`shared_model` names a file of `write_shared_model` in the folder above, to stand in for a copy of the model."""
    model, samples = posterior.model, posterior.samples
    numbers, model_arrays = ({"shared_model": shared_model}, {}) if shared_model else model_parts(model)
    unknowns, unknown_arrays = unknowns_to_parts(samples)
    groups = {
        "model": model_arrays,
        "unknowns": unknown_arrays,
        "pose": {name: getattr(samples, name) for name in ("translation", "rotation", "scale", "center")},
    }
    header: dict[str, Any] = {
        "format_version": FORMAT_VERSION,
        "record": asdict(posterior.record),
        "unit": model.unit,
        **numbers,
        "unknowns": unknowns,
        "landmarks": [],
        "planes": [],
    }
    for index, planes in enumerate(posterior.planes):
        entry, groups[f"planes_{index}"] = planes_to_parts(planes)
        header["planes"].append(entry)
    for index, term in enumerate(posterior.landmarks):
        pairs, on_model = term.pairs, term.pairs.on_model
        groups[f"landmarks_{index}"] = {
            **pairs.anchors._asdict(),
            **asdict(pairs.noise),
            "target": pairs.target,
            "on_model": None if on_model is None else on_model.points,
        }
        names = {"names": pairs.names, "model_names": None if on_model is None else on_model.names}
        own_names = term.priors.items() if samples.unknowns.priors else []
        names["parameters"] = [samples.unknowns.names[samples.unknowns.index(*pair)] for pair in own_names]
        header["landmarks"].append(
            {**names, "reach": term.noise.reach, "inferred": pairs.inferred, "notes": pairs.notes}
        )

    own: dict[str, Group] = {
        # Each dimension takes a millisecond to write, so arrays share those that are alike.
        group: {
            name: (tuple(f"dim_{axis}_of_{size}" for axis, size in enumerate(array.shape)), array)
            for name, array in arrays.items()
            if array is not None
        }
        for group, arrays in groups.items()
    }
    _write_netcdf(header, arviz_groups(posterior) | own, path)


def _write_netcdf(header: dict[str, Any], groups: dict[str, Group], path: FilePath) -> None:
    import h5netcdf

    with atomic_path(path) as temporary, in_memory(temporary) as buffer, h5netcdf.File(buffer, "w") as file:
        file.attrs[HEADER] = json.dumps(header)
        for title, variables in groups.items():
            group = file.create_group(title)
            group.dimensions = {
                dim: size for dims, values in variables.values() for dim, size in zip(dims, values.shape, strict=True)
            }
            for name, (dims, values) in variables.items():
                kind = {"U": h5py.string_dtype(), "b": "int8"}.get(values.dtype.kind, values.dtype)
                variable = group.create_variable(name, dims, kind, data=values.astype(kind, copy=False))
                if values.dtype == bool:  # netCDF has no such type, and this is how xarray marks one.
                    variable.attrs["dtype"] = "bool"


def write_shared_model(model: Model, folder: Path, digest: str) -> str:
    """Store the model exactly, once for the posteriors in the folders within `folder`. Returns the file's name."""
    path = folder / f"model-{digest}.h5"
    if not path.exists():
        numbers, arrays = model_parts(model)
        present = {f"model/{name}": array for name, array in arrays.items() if array is not None}
        write_versioned(path, _SHARED, FORMAT_VERSION, numbers, present)
    return path.name


def model_parts(model: Model) -> tuple[dict[str, Any], dict[str, Any]]:
    """What the header says of the model, and its arrays."""
    if isinstance(model, LatentModel):
        numbers, arrays = latent_to_parts(model)
        return {"latent": numbers}, arrays
    if not isinstance(model, ShapeModel):
        raise ValueError(f"A posterior of a {type(model).__name__} cannot be saved.")
    numbers = {name: own for name in NUMBERS if (own := getattr(model, name)) is not None}
    return numbers, {name: getattr(model, name) for name in ARRAYS}


def read_posterior_parts(path: FilePath) -> tuple[Model, Chains, Record, list[Any], list[Any]]:
    """What a Posterior is made of. Version 1 has no unknowns beside pose and coefficients."""
    with open_versioned(path, "posterior", FORMAT_VERSION, "a posterior that mcmc_shape saved") as (header, tree):
        return _read(header, tree, Path(path).absolute().parent.parent)


def _model(header: dict[str, Any], tree: Hdf5Tree) -> Model:
    if "latent" in header:
        return latent_from_parts(header["latent"], tree, "model/")
    arrays: dict[str, Any] = {name: tree.array(f"model/{name}") for name in tree.children("model") if name in ARRAYS}
    return ShapeModel(**arrays, **{name: header[name] for name in NUMBERS if name in header})


def _shared_model(folder: Path, name: str) -> Model:
    if not (_SHARED_NAME.fullmatch(name) and (folder / name).is_file()):
        raise ValueError(f"it shares its model with the rest of its study, so it needs {name} in {folder}.")
    with open_versioned(folder / name, _SHARED, FORMAT_VERSION, "a study's model") as (header, tree):
        return _model(header, tree)


def _read(header: dict[str, Any], tree: Hdf5Tree, above: Path) -> Any:
    def array(name: str) -> Any:
        return tree.array(name) if name in tree else None

    model = _shared_model(above, header["shared_model"]) if "shared_model" in header else _model(header, tree)
    model.unit = header.get("unit")
    log_density = tree.array("sample_stats/lp")
    pose = {name: array(f"pose/{name}") for name in ("translation", "rotation", "scale", "center")}
    if header.get("unknowns"):
        pose |= unknowns_from_parts(header["unknowns"], tree, model.dim)
    samples = Samples(coefficients=tree.array("posterior/coefficients").reshape(log_density.size, model.rank), **pose)
    if not len(samples.translation) == len(samples.rotation) == len(samples.extras) == len(samples) == log_density.size:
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
        landmarks.append(term := CorrespondenceEvaluator.from_pairs(model, pairs))
        if names := entry.get("parameters"):
            term.use_priors({name: samples.unknowns.priors[name] for name in names}, entry["reach"])
    field: Any = samples.unknowns.discrepancy
    entries = enumerate(header.get("planes", []))
    planes = [planes_from_parts(entry, tree, f"planes_{index}", model, field) for index, entry in entries]
    stats = {
        name: own.reshape(log_density.shape) for name in STATS if (own := array(f"sample_stats/{name}")) is not None
    }
    return model, Chains(samples, log_density, stats=stats), Record(**header["record"]), landmarks, planes
