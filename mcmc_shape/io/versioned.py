"""Our own HDF5 files: plain arrays, under a header that names the format and its version."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import h5py

from mcmc_shape.arrays import Array
from mcmc_shape.io.files import FilePath, atomic_path, first_bytes, in_memory, reading, wrong_format
from mcmc_shape.io.hdf5 import Hdf5Tree

HEADER = "mcmc_shape"


def write_versioned(
    path: FilePath, kind: str, version: int, header: dict[str, Any], arrays: Mapping[str, Array]
) -> None:
    with atomic_path(path) as temporary, in_memory(temporary) as buffer, h5py.File(buffer, "w") as file:
        file.attrs[HEADER] = json.dumps({"format": kind, "format_version": version, **header})
        for name, array in arrays.items():
            file.create_dataset(name, data=array, fletcher32=array.ndim > 0 and array.size > 0)


@contextmanager
def open_versioned(path: FilePath, kind: str, version: int, what: str) -> Iterator[tuple[dict[str, Any], Hdf5Tree]]:
    """The header and contents of what `write_versioned` wrote. Errors name the file, and say that it is not `what`."""
    with reading(path) as source:
        if not h5py.is_hdf5(source):
            raise wrong_format(first_bytes(source), what)
        with h5py.File(source, "r", locking=False) as file:
            tree = Hdf5Tree(file)
            if (header := read_header(tree, kind, version)) is None:
                raise ValueError(f"it is not {what}.")
            yield header, tree


def read_header(tree: Any, kind: str, version: int) -> dict[str, Any] | None:
    """The header of a file of this kind; None if the file is not one of ours."""
    if (text := tree.attribute("/", HEADER)) is None:
        return None
    header = json.loads(text)
    if (found := header.get("format", "posterior")) != kind:
        raise ValueError(f"it holds a {found}, not a {kind}.")
    if header["format_version"] not in range(1, version + 1):
        raise ValueError(
            f"it has format version {header['format_version']}, and this release reads up to {version}. "
            "Upgrade mcmc_shape."
        )
    return header
