"""Small volumes, their files, and subjects to find in them."""

from functools import cache

import numpy as np
import pyvista
import SimpleITK as sitk
from scipy.spatial.transform import Rotation

import mcmc_shape as ms
from mcmc_shape.geometry.closest import FixedSurface

TURN = Rotation.from_rotvec([0.3, -0.4, 0.5]).as_matrix()


def ramp(direction=TURN, dtype=np.int16):
    return ms.Image(np.arange(120).reshape(6, 5, 4).astype(dtype), [10, -20, 30], [0.5, 0.75, 2], direction)


def write_series(image, folder, number=1, prefix=""):
    """One DICOM file for each slice, named out of order. Returns their paths from the first slice to the last."""
    folder.mkdir(exist_ok=True)
    writer, paths = sitk.ImageFileWriter(), []
    writer.KeepOriginalImageUIDOn()
    writer.SetImageIO("GDCMImageIO")
    for index, plane in enumerate(image.array):
        picture = sitk.GetImageFromArray(plane[None])
        picture.SetSpacing(image.spacing)
        values = {
            "0008|0060": "CT",
            "0008|103e": f"series {number}",
            "0020|000e": f"2.25.{number}",
            "0020|0011": str(number),
            "0020|0032": "\\".join(f"{x:.6f}" for x in image.to_world([0, 0, index])),
            "0020|0037": "\\".join(f"{x:.8f}" for x in image.direction.T[:2].ravel()),
        }
        for key, value in values.items():
            picture.SetMetaData(key, value)
        paths.append(folder / f"{prefix}IM{index * 7919 % 1009}")
        writer.SetFileName(str(paths[-1]))
        writer.Execute(picture)
    return paths


@cache
def pebble(dim=3, rank=12):
    """A lopsided closed shape about 60 across."""
    if dim == 3:
        sphere = pyvista.Icosphere(nsub=2)
        unit, cells = np.array(sphere.points, float), sphere.regular_faces
    else:
        angles = np.linspace(0, 2 * np.pi, 40, endpoint=False)
        unit, cells = np.column_stack([np.cos(angles), np.sin(angles)]), (np.arange(40)[:, None] + [0, 1]) % 40
    bumps = 1 + 0.25 * unit[:, :1] * unit[:, 1:2] ** 2 + 0.25 * np.maximum(unit @ np.ones((dim, 1)) / 1.6, 0) ** 4
    points = unit * bumps * [32, 20, 14][:dim] + [60, 50, 40][:dim]
    basis = ms.build_gp_model(ms.Mesh(points, cells), ms.GaussianKernel(std=1.5, length=40), rank).basis
    return ms.ShapeModel(points, basis, cells)


def subject(model, seed):
    """A true shape a little turned from the model, and a start some way off."""
    rng = np.random.default_rng(seed)
    pose = ms.Pose(rng.normal(0, 5, model.dim), rng.normal(0, 0.3, 2 * model.dim - 3), model.center)
    return ms.Mesh(pose.apply(model.sample(rng).points), model.cells), pose.apply(model.mean) + 2.0


def picture(shape, seed=0, noise=30.0):
    return ms.datasets.ct_image(shape, 1.5, noise, seed)


@cache
def profiles(dim=3, feature="gradient"):
    shapes = [subject(pebble(dim), seed)[0] for seed in (101, 102, 103)]
    images = [picture(shape, seed) for seed, shape in enumerate(shapes)]
    return ms.train_profiles(pebble(dim), images, shapes, feature=feature, count=100 * dim)


def distances(points, truth):
    return np.sqrt(FixedSurface(truth.points, truth.cells).closest(np.asarray(points)).squared_distances)
