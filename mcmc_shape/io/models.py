"""Reading and writing shape models."""

import h5py
import numpy as np

from mcmc_shape.io.files import FilePath, atomic_path, reading, require_self_contained
from mcmc_shape.models.linear import ShapeModel


def read_model(path: FilePath) -> ShapeModel:
    """Read a statismo 0.9 model."""
    with reading(path) as file, h5py.File(file, "r") as tree:
        require_self_contained(tree)
        reference = tree["representer/points"][()].T
        return ShapeModel(
            tree["model/mean"][()].reshape(reference.shape),
            tree["model/pcaBasis"][()] * np.sqrt(tree["model/pcaVariance"][()].astype(float)),
            tree["representer/cells"][()].T if "representer/cells" in tree else None,
            reference=reference,
            noise_variance=tree["model/noiseVariance"][()].item(),
        )


def write_model(model: ShapeModel, path: FilePath) -> None:
    """Write a statismo 0.9 model. Coefficients keep their meaning."""
    columns = model.basis.reshape(-1, model.rank)
    lengths = np.linalg.norm(columns, axis=0)
    with atomic_path(path) as temporary, h5py.File(temporary, "w") as tree:
        tree["model/mean"] = model.mean.ravel().astype("f4")
        tree["model/pcaBasis"] = (columns / np.where(lengths > 0, lengths, 1)).astype("f4")
        tree["model/pcaVariance"] = (lengths**2).astype("f4")
        tree["model/noiseVariance"] = np.float32(model.noise_variance)
        tree["representer/points"] = model.reference.T.astype("f4")
        if model.cells is not None:
            tree["representer/cells"] = model.cells.T.astype("i4")
        tree["version/majorVersion"], tree["version/minorVersion"] = np.int32(0), np.int32(9)
