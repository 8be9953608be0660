"""A made-up long bone, with subjects whose true shape is known."""

from typing import NamedTuple

import numpy as np

from mcmc_shape.arrays import Array
from mcmc_shape.geometry.landmarks import Landmarks
from mcmc_shape.geometry.mesh import Mesh
from mcmc_shape.geometry.pose import Pose
from mcmc_shape.geometry.rotations import angles_from_matrix, random_rotations
from mcmc_shape.models.base import Model
from mcmc_shape.models.building.gaussian_process import build_gp_model
from mcmc_shape.models.building.kernels import GaussianKernel
from mcmc_shape.models.linear import ShapeModel

# The bone is a blend of tapered rods: (one end, its radius, the other end, its radius), in mm.
_RODS = [
    ((0, 0, -165), 21, (2, -6, -80), 14),  # lower shaft
    ((2, -6, -80), 14, (4, -7, 60), 13),
    ((4, -7, 60), 13, (8, 0, 160), 18),  # upper shaft
    ((8, 0, 160), 16, (-26, -4, 190), 12),  # neck
    ((-36, -5, 198), 22, (-37, -5, 199), 22),  # head
    ((12, 2, 165), 17, (17, 5, 190), 11),  # greater trochanter
    ((2, 6, 140), 8, (-10, 15, 136), 6),  # lesser trochanter
    ((-19, -8, -186), 17, (-23, 16, -192), 18),  # condyles
    ((18, -10, -185), 17, (21, 15, -190), 17),
]
_LANDMARKS = {
    "head": (-50, -6, 220),
    "greater trochanter": (20, 6, 205),
    "lesser trochanter": (-16, 20, 134),
    "shaft": (3, -25, 0),
    "medial condyle": (-45, 10, -192),
    "lateral condyle": (42, 10, -190),
    "groove": (0, -30, -185),
}
_BLEND, _VOXEL = 4.0, 6.0


class Subject(NamedTuple):
    """A subject's true `shape` and `pose`, and its `landmarks` as someone might have clicked them."""

    shape: Mesh
    pose: Pose
    landmarks: Landmarks


def bone(rank: int = 60) -> tuple[ShapeModel, Landmarks]:
    """A model of a thigh-like bone about 430 mm long, and seven named landmarks on its mean."""
    import pyvista

    grid = pyvista.ImageData(dimensions=(23, 16, 78), spacing=(_VOXEL,) * 3, origin=(-70.3, -42.1, -224.2))
    surface = grid.contour([0.0], _signed_distance(np.array(grid.points)), method="flying_edges")
    template = Mesh(surface.points, surface.regular_faces)
    kernel = GaussianKernel(std=5, length=300).per_axis([1, 1, 2.5]) + GaussianKernel(std=2, length=70)
    nearest = [np.linalg.norm(template.points - place, axis=1).argmin() for place in _LANDMARKS.values()]
    model = build_gp_model(template, kernel, rank, residual=False)
    model.unit = "mm"
    return model, Landmarks(template.points[nearest], _LANDMARKS)


def random_subject(
    model: Model, landmarks: Landmarks, std: float = 2.0, seed: int | np.random.Generator | None = None
) -> Subject:
    """A random subject of any model in a random pose, with noise `std` on the `landmarks` placed on that model."""
    rng = np.random.default_rng(seed)
    angles = angles_from_matrix(random_rotations(1, model.dim, rng)[0])
    pose = Pose(rng.normal(0, model.radius, model.dim), angles, model.center)
    shape, anchors = model.sample(rng), model.locate(landmarks)
    clicked = pose.apply(anchors.interpolate(shape.points) + anchors.offsets) + rng.normal(
        0, std, landmarks.points.shape
    )
    return Subject(Mesh(pose.apply(shape.points), model.cells), pose, Landmarks(clicked, landmarks.names))


def _signed_distance(points: Array) -> Array:
    distances = []
    for first, first_radius, second, second_radius in _RODS:
        axis = np.subtract(second, first)
        along = np.clip((points - first) @ axis / (axis @ axis), 0, 1)
        radius = first_radius + along * (second_radius - first_radius)
        distances.append(np.linalg.norm(points - first - np.outer(along, axis), axis=1) - radius)
    return -_BLEND * np.logaddexp.reduce(-np.array(distances) / _BLEND)
