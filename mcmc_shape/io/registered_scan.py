"""What became of one scan in a registration, as HDF5, so that an interrupted one can go on."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from mcmc_shape.geometry.mesh import Mesh
from mcmc_shape.io.versioned import open_versioned, write_versioned

FORMAT, FORMAT_VERSION = "registered scan", 1


class Outcome(NamedTuple):
    """The template on the scan, or on its mirror image, and their mean distance; or else the reason for the failure."""

    shape: Mesh | None = None
    distance: float = 0.0
    reflected: bool = False
    failure: str = ""


def write_outcome(outcome: Outcome, path: Path, key: str) -> None:
    """`key` is the digest of all that the outcome depends on."""
    shape, header = outcome.shape, outcome._asdict() | {"shape": outcome.shape is not None, "key": key}
    arrays = {} if shape is None else {"points": shape.points, "cells": np.asarray(shape.cells), **shape.point_data}
    write_versioned(path, FORMAT, FORMAT_VERSION, header, arrays)


def read_outcome(path: Path, key: str) -> Outcome:
    with open_versioned(path, FORMAT, FORMAT_VERSION, "a registered scan") as (header, tree):
        if header["key"] != key:
            raise ValueError("it is of another scan, template or options.")
        if not header["shape"]:
            return Outcome(failure=header["failure"])
        shape = Mesh(tree.array("points"), tree.array("cells"), {"distance": tree.array("distance")})
        return Outcome(shape, header["distance"], header["reflected"])
