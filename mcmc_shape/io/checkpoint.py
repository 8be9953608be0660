"""Checkpoints as HDF5: the draws so far as plain arrays, and the rest as JSON."""

from dataclasses import dataclass
from typing import Any

from mcmc_shape.arrays import Array
from mcmc_shape.io.files import FilePath
from mcmc_shape.io.versioned import open_versioned, write_versioned
from mcmc_shape.models.sample import Samples
from mcmc_shape.posterior.layout import STATS
from mcmc_shape.sampling.chains import Chains

FORMAT, FORMAT_VERSION = "checkpoint", 2
_SAMPLE_ARRAYS = ("translation", "rotation", "coefficients", "center", "scale", "extras")


@dataclass(frozen=True, eq=False)
class Saved:
    """A run part of the way: what it is for (`settings` and `marks`), its `chains`, and the `state` to go on from."""

    settings: dict[str, Any]
    marks: Array
    chains: Chains
    state: dict[str, Any]
    release: str | None
    """The version that wrote it, which 0.1.0 did not record."""


def write_checkpoint(saved: Saved, path: FilePath) -> None:
    arrays = {name: getattr(saved.chains.samples, name) for name in _SAMPLE_ARRAYS}
    arrays |= {"log_density": saved.chains.log_density, "marks": saved.marks} | saved.chains.stats
    header = {"settings": saved.settings, "state": saved.state, "release": saved.release}
    write_versioned(path, FORMAT, FORMAT_VERSION, header, arrays)


def read_checkpoint(path: FilePath) -> Saved:
    with open_versioned(path, FORMAT, FORMAT_VERSION, "a checkpoint") as (header, tree):
        # Version 1 has no extras. What they stand for is not stored, as the fit that goes on works that out again.
        arrays: Any = {name: tree.array(name) for name in _SAMPLE_ARRAYS if name != "extras" or name in tree}
        log_density = tree.array("log_density")
        stats = {name: tree.array(name).reshape(log_density.shape) for name in STATS if name in tree}
        chains = Chains(Samples(**arrays), log_density, stats=stats)
        if chains.log_density.shape != (header["settings"]["chains"], len(chains.samples) / len(chains)):
            raise ValueError("its draws and their densities differ in number.")
        return Saved(header["settings"], tree.array("marks"), chains, header["state"], header.get("release"))
