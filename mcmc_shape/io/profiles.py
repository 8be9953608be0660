"""Trained profiles: our own HDF5 files, and those within Scalismo's Active Shape Models."""

import math

import numpy as np

from mcmc_shape.arrays import Array, as_ids
from mcmc_shape.geometry.anchors import Anchors
from mcmc_shape.geometry.mesh import area_vectors
from mcmc_shape.geometry.rays import outward_cells
from mcmc_shape.imaging.profiles import FORMAT, FORMAT_VERSION, MAX_LENGTH, MAX_PROFILES, Profiles
from mcmc_shape.io import statismo
from mcmc_shape.io.files import FilePath, reading, require_at_most
from mcmc_shape.io.models import open_tree
from mcmc_shape.io.versioned import read_header

SCALISMO_GROUP = "/activeShapeModel"
_MOST_NUMBERS = 100_000_000
# In spacings. Scalismo's file does not say how well its profiles do, so this is that of middling ones.
_ASSUMED_ERROR = (0.3, 1.0)


def read_profiles(path: FilePath) -> Profiles:
    """Read what `Profiles.save` wrote, or the profiles of Scalismo's Active Shape Model, in HDF5 or JSON."""
    with reading(path) as file, open_tree(file) as tree:
        if header := read_header(tree, FORMAT, FORMAT_VERSION):
            ids, weights, offsets, means, covariances = (
                _load(tree, f"/{name}") for name in (*Anchors._fields, "means", "covariances")
            )
            settings = (header["spacing"], header["feature"], header["width"], tuple(header["error"]))
            # Version 1 has only the overall error.
            local = (_load(tree, "/misses"), header["bias"]) if "bias" in header else ()
            return Profiles(Anchors(ids, weights, offsets), header["n_points"], means, covariances, *settings, *local)
        if SCALISMO_GROUP not in tree:
            raise ValueError("it holds no profiles. Make them with train_profiles, or `mcmc-shape train-profiles`.")
        return _from_scalismo(tree)


def _from_scalismo(tree: statismo.Tree) -> Profiles:
    root, model = SCALISMO_GROUP, statismo.model_from_tree(tree)
    if (version := _attribute(tree, root, "majorVersion")) != "1":
        raise ValueError(f"its Active Shape Model has version {version}, and only version 1 can be read.")
    if (extractor := _attribute(tree, f"{root}/featureExtractor", "identifier")) != "builtin::NormalDirection":
        raise ValueError(f"its feature extractor is {extractor!r}, and only builtin::NormalDirection can be used.")
    spacing = float(_load(tree, f"{root}/featureExtractor/spacing").item())
    match _attribute(tree, f"{root}/imagePreprocessor", "identifier"):
        case "builtin::Identity":
            feature, width = "intensity", 0.0
        case "builtin::GaussianGradient":
            feature, width = "gradient", float(_load(tree, f"{root}/imagePreprocessor/stddev").item())
        case other:
            raise ValueError(f"its image preprocessor is {other!r}, and only Scalismo's built-in ones can be used.")

    ids = as_ids(_load(tree, f"{root}/profiles/pointIds").ravel(), model.n_points, "its pointIds")
    means, covariances = (_load(tree, f"{root}/profiles/{name}") for name in ("means", "covariances"))
    require_at_most(len(ids), MAX_PROFILES, "profiles")
    length = means.shape[-1]
    require_at_most(length, MAX_LENGTH, "values in a profile")
    if means.shape != (len(ids), length) or covariances.shape != (len(ids) * length, length):
        raise ValueError(
            f"it has {len(ids)} profiles, but means of {means.shape} and covariances of {covariances.shape}."
        )
    covariances = covariances.reshape(len(ids), length, length)
    # Scalismo's normals follow the order of the corners, and ours point outwards.
    outward = outward_cells(model.mean_shape())
    if np.vdot(area_vectors(model.mean, outward), area_vectors(model.mean, np.asarray(model.cells))) < 0:
        means, covariances = means[:, ::-1] * (-1 if feature == "gradient" else 1), covariances[:, ::-1, ::-1]
    error = (_ASSUMED_ERROR[0] * spacing, _ASSUMED_ERROR[1] * spacing)
    anchors = Anchors.at_vertices(ids, model.dim)
    return Profiles(anchors, model.n_points, means, covariances, spacing, feature, width, error)


def _load(tree: statismo.Tree, path: str) -> Array:
    if path not in tree:
        raise ValueError(f"its entry {path} is missing.")
    require_at_most(math.prod(tree.shape(path)), _MOST_NUMBERS, f"values in {path}")
    return tree.array(path)


def _attribute(tree: statismo.Tree, path: str, name: str) -> str:
    value = np.asarray(tree.attribute(path, name)).ravel()[0]
    return value.decode() if isinstance(value, bytes) else str(value)
