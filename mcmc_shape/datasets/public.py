"""The femur of Madsen, Morel-Forster, Kahr, Rahbani, Vetter and Lüthi (ECCV 2020), under Apache-2.0."""

import os
from pathlib import Path
from typing import NamedTuple, cast

from mcmc_shape.geometry.landmarks import Landmarks
from mcmc_shape.geometry.mesh import Mesh
from mcmc_shape.io.landmarks import read_landmarks
from mcmc_shape.io.meshes import read_mesh
from mcmc_shape.io.models import read_model
from mcmc_shape.models.linear import ShapeModel

BASE_URL = "https://raw.githubusercontent.com/unibas-gravis/icp-proposal/39f4af1249588fadcfd34a6cb9b49500932b2359/data/"
SHA256 = {
    "femur/femur_gp_model_50-components.h5": "90717d30a65f1e0f014271f2cb7015559c98451984dbc79d43399ad23bc9f035",
    "femur/femur_gp_model_200-components.h5": "467763a81714e1dbff6385f2af12480d55f4a66b1e6feff9a527a05bad5c601b",
    "femur/femur_reference.json": "72c5f1a7ed2c072ec6c24360cf6b981c2f20d8a3ed358e37ce9e7a7b5cbe412e",
    "femur/femur_target.json": "fd5ba68e48547a9d62f605610ab23b3217e7e4bf20ffecc80f319a31e5a197d1",
    "femur/femur_target.stl": "251963ee2a944fb72778c127bcb2268d62dd2dcca715036c8cc7055b4dc8c49d",
}


class Femur(NamedTuple):
    """A model with six landmarks, and a target's landmarks and surface; in mm."""

    model: ShapeModel
    model_landmarks: Landmarks
    target_landmarks: Landmarks
    target: Mesh


def femur(rank: int = 51) -> Femur:
    """The public femur model of rank 51 or 201, downloaded once and checked by hash.

    Files are kept in the folder that MCMC_SHAPE_DATA names, or else in the user's cache.
    """
    if rank not in (51, 201):
        raise ValueError(f"The femur model comes in ranks 51 and 201, not {rank}.")
    model = cast(ShapeModel, read_model(fetch(f"femur/femur_gp_model_{rank - 1}-components.h5")))
    model.unit = "mm"
    return Femur(
        model,
        read_landmarks(fetch("femur/femur_reference.json")),
        read_landmarks(fetch("femur/femur_target.json")),
        read_mesh(fetch("femur/femur_target.stl")),
    )


def fetch(name: str) -> Path:
    """The local path of one of the files in SHA256."""
    import pooch

    cache = pooch.create(os.environ.get("MCMC_SHAPE_DATA") or pooch.os_cache("mcmc_shape"), BASE_URL, registry=SHA256)
    try:
        return Path(cache.fetch(name))
    except OSError as error:
        raise OSError(
            f"Cannot get {BASE_URL}{name}. You can put a copy at {cache.abspath / name}. ({error})"
        ) from error
