"""Trees of arrays in HDF5."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from mcmc_shape.arrays import Array
from mcmc_shape.io.files import MAX_COMPRESSION, in_memory, require_self_contained

_CHECKSUM_BYTES = 4


class Hdf5Tree:
    """An open HDF5 file, as a `statismo.Tree`."""

    def __init__(self, file: h5py.File) -> None:
        require_self_contained(file)
        self._file = file

    def __contains__(self, path: str) -> bool:
        return path in self._file

    def children(self, path: str) -> list[str]:
        return list(self._file[path])

    def attribute(self, path: str, name: str) -> Any:
        return self._file[path].attrs.get(name)

    def shape(self, path: str) -> tuple[int, ...]:
        return self._file[path].shape

    def array(self, path: str) -> Array:
        dataset = self._file[path]
        # HDF5 fills in whatever was declared but never written, so a tiny file can ask for any amount of memory.
        stored = dataset.id.get_storage_size()
        pieces = np.prod(np.ceil(np.divide(dataset.shape, dataset.chunks))) if dataset.chunks else 0
        if (
            dataset.nbytes > stored * MAX_COMPRESSION
            or stored > self._file.id.get_filesize()
            or (pieces and dataset.id.get_num_chunks() < pieces)
        ):
            raise ValueError(f"{path} is declared with shape {dataset.shape}, but the file does not hold that data.")
        # HDF5 crashes on a piece that is too short to hold its checksum.
        if dataset.fletcher32 and dataset.id.chunk_iter(lambda piece: piece.size < _CHECKSUM_BYTES or None):
            raise ValueError(f"{path} is damaged.")
        return np.asarray(dataset[()])


def write_tree(arrays: Mapping[str, Array], groups: Mapping[str, Mapping[str, str]], path: Path) -> None:
    """Write `arrays` by their paths, and `groups` with their attributes as fixed-length ASCII."""
    with in_memory(path) as buffer, h5py.File(buffer, "w") as file:
        for group, attributes in groups.items():
            file.require_group(group)
            for name, text in attributes.items():
                file[group].attrs[name] = np.array([text], dtype=f"S{len(text) + 1}")
        for name, array in arrays.items():
            file[name] = array
