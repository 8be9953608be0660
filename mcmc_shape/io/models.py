"""Reading and writing shape models."""

import codecs
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import h5py

from mcmc_shape.io import hdf5, hdf5_json, latent, statismo
from mcmc_shape.io.files import (
    FilePath,
    atomic_path,
    by_suffix,
    first_bytes,
    read_bytes,
    reading,
    require_instance,
    wrong_format,
)
from mcmc_shape.io.versioned import read_header, write_versioned
from mcmc_shape.models.latent import LatentModel
from mcmc_shape.models.linear import ShapeModel

MAX_JSON_BYTES = 1_500_000_000
_WRITERS = {".h5": hdf5.write_tree, ".hdf5": hdf5.write_tree, ".json": hdf5_json.write_tree}


def read_model(path: FilePath, *, group: str | None = None, expression: bool = False) -> ShapeModel | LatentModel:
    """Read a statismo model (0.8, 0.81 or 0.9) from HDF5 or from Scalismo's JSON form, whatever the file's name.

    The shape model is found through the file's catalog, at its root or in `/shape`, unless `group` names it.
    `expression=True` adds a face model's expressions; their coefficients follow the shape's.
    A file that `write_model` made of a latent model gives that model.
    """
    with reading(path) as file, open_tree(file) as tree:
        if isinstance(tree, hdf5.Hdf5Tree) and (header := read_header(tree, latent.FORMAT, latent.FORMAT_VERSION)):
            return latent.latent_from_parts(header, tree)
        return statismo.model_from_tree(tree, group, expression)


def write_model(model: ShapeModel | LatentModel, path: FilePath) -> None:
    """Write statismo 0.9, as HDF5 (`.h5`) or Scalismo's JSON (`.h5.json`). Coefficients keep their meaning.

    Statismo cannot hold a latent model, which gets an HDF5 format of its own.
    """
    if isinstance(model, LatentModel):
        by_suffix(Path(path), dict.fromkeys((".h5", ".hdf5")), latent.FORMAT)
        write_versioned(path, latent.FORMAT, latent.FORMAT_VERSION, *latent.latent_to_parts(model))
        return
    require_instance(model, ShapeModel, "write_model")
    with atomic_path(path) as temporary:
        by_suffix(Path(path), _WRITERS, "model")(*statismo.model_to_tree(model), temporary)


@contextmanager
def open_tree(file: Path) -> Iterator[statismo.Tree]:
    start = first_bytes(file)
    if h5py.is_hdf5(file):
        with h5py.File(file, "r", locking=False) as opened:
            yield hdf5.Hdf5Tree(opened)
    elif start.removeprefix(codecs.BOM_UTF8).lstrip().startswith(b"{"):
        yield hdf5_json.JsonTree(json.loads(read_bytes(file, MAX_JSON_BYTES)))
    else:
        raise wrong_format(start, "a statismo model, in HDF5 or JSON")
