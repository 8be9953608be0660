"""The statismo layout of a shape model, whichever kind of file holds the tree."""

import math
from typing import Any, Protocol

import numpy as np

from mcmc_shape.arrays import Array
from mcmc_shape.io import vtk_legacy
from mcmc_shape.io.files import MAX_CELLS, MAX_POINTS, require_at_most
from mcmc_shape.io.space import in_dimension
from mcmc_shape.models.building.training_scores import with_training_scores
from mcmc_shape.models.linear import ShapeModel

MAX_BASIS_NUMBERS = 500_000_000
MAX_RANK = 20_000
_MOST_SCORES = 2_000_000
_MAX_EMBEDDED_BYTES = 500_000_000
_DATASET_TYPES = {0: "POINT_SET", 2: "LINE_MESH", 3: "POLYGON_MESH", 4: "VOLUME_MESH"}
_OPTIONAL = {
    "discrepancy_std": "modelinfo/discrepancyStd",
    "local_share": "modelinfo/localShare",
    "scale_std": "modelinfo/scaleStd",
}


class Tree(Protocol):
    """Groups and arrays, found by paths such as `/model/mean`."""

    def __contains__(self, path: str) -> bool: ...
    def children(self, path: str) -> list[str]: ...
    def attribute(self, path: str, name: str) -> Any: ...
    def shape(self, path: str) -> tuple[int, ...]: ...
    def array(self, path: str) -> Array: ...


def model_from_tree(tree: Tree, group: str | None = None, expression: bool = False) -> ShapeModel:
    shape = _read_group(tree, _shape_group(tree) if group is None else _normalised(group))
    if not expression:
        return shape
    extra = _read_group(tree, "/expression")
    if extra.mean.shape != shape.mean.shape:
        raise ValueError(f"its shape model has {shape.n_points:,} points, but its expressions {extra.n_points:,}.")
    return ShapeModel(
        shape.mean + extra.mean,
        np.concatenate([shape.basis, extra.basis], axis=2),
        shape.cells,
        reference=shape.reference,
        noise_variance=shape.noise_variance + extra.noise_variance,
    )


def landmarks_json(tree: Tree) -> str:
    """The text of the landmarks that a Basel Face Model file carries."""
    if "/metadata/landmarks/json" not in tree:
        raise ValueError("this model file holds no landmarks. Give a landmark file.")
    return _text(_load(tree, "/metadata/landmarks/json", 1))


def model_to_tree(model: ShapeModel) -> tuple[dict[str, Array], dict[str, dict[str, str]]]:
    """The arrays of version 0.9, in the exact types that Scalismo needs, and the groups with their attributes."""
    # Other programs truncate to the first columns, so these are sorted by variance. They are never rotated, and
    # reading puts them back in order, so that coefficients keep their meaning.
    columns = model.basis.reshape(-1, model.rank)
    lengths = np.sqrt(np.einsum("nr,nr->r", columns, columns))
    order = np.argsort(-lengths, kind="stable")
    numbers = {
        "model/mean": model.mean.ravel(),
        "model/pcaVariance": lengths[order] ** 2,
        "model/noiseVariance": np.array(model.noise_variance),
        "representer/points": model.reference.T,
    }
    if model.noise_length:  # Our own additions, in the group that other readers pass over.
        numbers["modelinfo/noiseLength"] = np.array(model.noise_length)
    for name, path in _OPTIONAL.items():
        numbers |= {} if getattr(model, name) is None else {path: np.array(getattr(model, name))}
    if model.guessed:
        numbers["modelinfo/guessed"] = np.array(1.0)
    if max(np.abs(array).max() for array in numbers.values()) > np.finfo(np.float32).max:
        raise ValueError("the model has numbers too large for the format's single precision.")
    arrays = {name: array.astype(np.float32) for name, array in numbers.items()}
    directions = np.divide(columns, np.where(lengths > 0, lengths, 1), np.empty(columns.shape, "f4"))
    arrays["model/pcaBasis"] = directions.take(order, axis=1)
    if (np.diff(order) < 0).any():
        arrays["modelinfo/componentOrder"] = order.astype(np.int32)
    arrays |= {"version/majorVersion": np.array(0, np.int32), "version/minorVersion": np.array(9, np.int32)}
    # C++ statismo always reads the cells, so each point of a point set is one.
    cells = np.arange(model.n_points)[:, None] if model.cells is None else model.cells
    arrays["representer/cells"] = cells.T.astype(np.int32)
    kind = _DATASET_TYPES[0 if model.cells is None else model.cells.shape[1]]
    representer = {"name": "itkStandardMeshRepresenter", "datasetType": kind}
    return arrays, {"model": {}, "modelinfo": {}, "representer": representer, "version": {}}


def _shape_group(tree: Tree) -> str:
    entries = [f"/catalog/{name}" for name in tree.children("/catalog")] if "/catalog" in tree else []
    listed = {
        _normalised(_text(_load(tree, f"{entry}/modelPath", 1)))
        for entry in entries
        if f"{entry}/modelType" in tree and _text(_load(tree, f"{entry}/modelType", 1)) == "POLYGON_MESH_MODEL"
    }
    if len(listed) == 1:
        return listed.pop()
    for group in ("", "/shape"):
        if f"{group}/model" in tree:
            return group
    others = sorted(listed) or [f"/{name}" for name in tree.children("/") if f"/{name}/model" in tree]
    if others:
        raise ValueError(f"it has models in {', '.join(others)}. Say which is the shape model, with group=.")
    raise ValueError("it is not a statismo model: it has no group /model or /shape/model.")


def _read_group(tree: Tree, group: str) -> ShapeModel:
    kind = _text(tree.attribute(_required(tree, f"{group}/representer"), "datasetType"))
    if kind == "IMAGE":
        raise ValueError("it is a model of images or deformation fields, but a shape model is needed.")
    scaled = _basis_is_scaled(tree, group)
    size = math.prod(tree.shape(_required(tree, f"{group}/model/mean")))
    rank = math.prod(tree.shape(_required(tree, f"{group}/model/pcaVariance")))
    require_at_most(rank, MAX_RANK, "components")
    require_at_most(size * rank, MAX_BASIS_NUMBERS, "numbers in its basis")
    declared = tree.shape(_required(tree, f"{group}/model/pcaBasis"))
    if declared != (size, rank) and (declared, rank) != ((size,), 1):
        raise ValueError(f"pcaBasis has shape {declared}, but the mean and the variances call for {(size, rank)}.")
    reference, cells = _read_reference(tree, f"{group}/representer")
    if reference.size != size:
        raise ValueError(f"its mean has {size:,} numbers, but its reference points have shape {reference.shape}.")
    variances = _load(tree, f"{group}/model/pcaVariance", MAX_RANK).ravel().astype(np.float64)
    # An eigensolver leaves the variances of a rank-deficient model a rounding error either side of zero.
    if not (variances >= -1e-6 * np.abs(variances).max(initial=0)).all():
        raise ValueError("pcaVariance has negative or NaN values.")
    basis = _load(tree, f"{group}/model/pcaBasis", MAX_BASIS_NUMBERS).reshape(size, rank).astype(np.float64)
    if not scaled:
        basis *= np.sqrt(variances.clip(0))
    basis = _in_original_order(tree, f"{group}/modelinfo/componentOrder", basis)
    noise, length = f"{group}/model/noiseVariance", f"{group}/modelinfo/noiseLength"
    model = ShapeModel(
        in_dimension(_load(tree, f"{group}/model/mean", size).reshape(reference.shape), None),
        basis,
        cells,
        reference=reference,
        noise_variance=_load(tree, noise, 1).item() if noise in tree else 0.0,
        noise_length=_load(tree, length, 1).item() if length in tree else 0.0,
        guessed=f"{group}/modelinfo/guessed" in tree,
        **{name: _load(tree, own, 1).item() for name, path in _OPTIONAL.items() if (own := f"{group}/{path}") in tree},
    )
    # Programs that have no scores to store write a 1×1 matrix.
    stored = tree.shape(path) if (path := f"{group}/modelinfo/scores") in tree else ()
    if model.discrepancy_std or len(stored) != 2 or rank not in stored or math.prod(stored) > _MOST_SCORES:
        return model
    scores = tree.array(path).astype(np.float64)
    return with_training_scores(model, scores.T if stored[0] == rank else scores)


def _in_original_order(tree: Tree, path: str, basis: Array) -> Array:
    """Undo the sorting by variance. `path` lists which coefficient each stored column goes with."""
    if path not in tree:
        return basis
    order = _load(tree, path, MAX_RANK)
    if not np.array_equal(np.sort(order), np.arange(basis.shape[1])):
        raise ValueError(f"{path} does not go with its {basis.shape[1]} components. If they were edited, delete it.")
    return basis.take(np.argsort(order), axis=1)


def _basis_is_scaled(tree: Tree, group: str) -> bool:
    """Whether pcaBasis includes the standard deviations, as it does before version 0.9."""
    place = next((place for place in (f"{group}/version", "/version") if place in tree), None)
    if place is None:
        return True
    major, minor = (_load(tree, f"{place}/{part}Version", 1).item() for part in ("major", "minor"))
    if major != 1 and (major, minor) not in ((0, 8), (0, 81), (0, 9)):
        raise ValueError(f"it has statismo version {major}.{minor}; versions 0.8, 0.81, 0.9 and 1 can be read.")
    return major == 0 and minor != 9


def _read_reference(tree: Tree, representer: str) -> tuple[Array, Array | None]:
    if f"{representer}/points" not in tree and f"{representer}/reference" in tree:
        mesh, _ = vtk_legacy.parse(_load(tree, f"{representer}/reference", _MAX_EMBEDDED_BYTES).tobytes())
        return mesh.points, mesh.cells
    points = _load(tree, f"{representer}/points", 3 * MAX_POINTS)
    if points.ndim != 2 or len(points) not in (2, 3):
        raise ValueError(f"representer/points must have shape (2, n) or (3, n), but it has {points.shape}.")
    cells = _load(tree, f"{representer}/cells", 4 * MAX_CELLS) if f"{representer}/cells" in tree else None
    # A point set may list each point as a cell of its own.
    return points.T, None if cells is None or cells.shape[:1] == (1,) else cells.T


def _load(tree: Tree, path: str, limit: int) -> Array:
    require_at_most(math.prod(tree.shape(_required(tree, path))), limit, f"values in {path}")
    return tree.array(path)


def _required(tree: Tree, path: str) -> str:
    if path not in tree:
        raise ValueError(f"it is not a complete statismo model: {path} is missing.")
    return path


def _normalised(group: str) -> str:
    return "".join(f"/{part}" for part in group.split("/") if part)


def _text(value: Any) -> str:
    """A string, however it was stored: bare or in a list of one, as bytes or as text."""
    item = np.ravel(value)[0]
    return item.decode() if isinstance(item, bytes) else str(item)
