"""The surface of whatever is given as a scan: a mesh, a cloud, a mask, or the file of one."""

import warnings
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from mcmc_shape.geometry.image import Image
from mcmc_shape.geometry.landmarks import Landmarks
from mcmc_shape.geometry.mesh import Mesh
from mcmc_shape.imaging.isosurface import mesh_from_mask
from mcmc_shape.io.images import is_image, read_image
from mcmc_shape.io.meshes import read_mesh
from mcmc_shape.io.space import Space
from mcmc_shape.models.building.coarsening import coarsen

Scan: TypeAlias = Mesh | Image | ArrayLike | str | PathLike[str]

# A mask's surface has a vertex for each face of a voxel, which is more than a model needs.
_MOST_TEMPLATE_POINTS = 5000


def is_mask(scan: object) -> bool:
    if isinstance(scan, str | PathLike):
        return Path(scan).exists() and is_image(Path(scan))
    return isinstance(scan, Image) or (isinstance(scan, np.ndarray) and scan.ndim == 3)


@dataclass(frozen=True)
class ScanReader:
    """`space` is for files of meshes, `spacing` for files of masks, and `labels` for all masks."""

    labels: list[int] | None = None
    space: Space | None = None
    spacing: ArrayLike | None = None

    def surface(self, scan: Scan, name: str, dim: int | None = None) -> Mesh:
        if is_mask(scan):
            mask = read_image(scan, spacing=self.spacing) if isinstance(scan, str | PathLike) else scan
            with warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always")
                mesh = mesh_from_mask(mask, self.labels)
            for warning in caught:
                warnings.warn(f"{name}: {warning.message}", warning.category, stacklevel=2)
            return mesh
        if isinstance(scan, str | PathLike):
            return read_mesh(scan, space=self.space, dim=dim)
        if isinstance(scan, Landmarks):
            return Mesh(scan.points[scan.placed])
        return scan if isinstance(scan, Mesh) else Mesh(scan)

    def template(self, scan: Scan, name: str, dim: int | None = None) -> Mesh:
        mesh = self.surface(scan, name, dim)
        return coarsen(mesh, _MOST_TEMPLATE_POINTS) if is_mask(scan) else mesh
