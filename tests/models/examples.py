"""Small synthetic shapes and populations."""

import numpy as np
from scipy.spatial import ConvexHull

import mcmc_shape as ms
from mcmc_shape.geometry.mesh import area_vectors
from mcmc_shape.geometry.rotations import random_rotations


def ellipsoid(count=300, crowding=1.0):
    """A closed surface with outward triangles; `crowding` above 1 gathers the points at one end."""
    heights = 2 * ((np.arange(count) + 0.5) / count) ** crowding - 1
    angles = np.arange(count) * np.pi * (3 - np.sqrt(5))
    radii = np.sqrt(1 - heights**2)
    points = np.column_stack([radii * np.cos(angles), radii * np.sin(angles), heights])
    cells = ConvexHull(points).simplices
    inward = np.vecdot(area_vectors(points, cells), points[cells[:, 0]]) < 0
    return ms.Mesh(points * [20, 30, 45], np.where(inward[:, None], cells[:, ::-1], cells))


def ellipse(count=60):
    angles = np.linspace(0, 2 * np.pi, count, endpoint=False)
    ids = np.arange(count)
    return ms.Mesh(
        np.column_stack([30 * np.cos(angles), 18 * np.sin(angles)]), np.column_stack([ids, np.roll(ids, -1)])
    )


def landmark_population(rng, count=20, dim=3):
    """A model with a falling spectrum and some independent noise."""
    basis = rng.standard_normal((count, dim, 15)) / np.arange(1, 16) ** 0.7
    return ms.ShapeModel(rng.normal(0, [30, 22, 15][:dim], (count, dim)), basis, noise_variance=0.3)


def draw(model, count, rng):
    return np.array([model.sample(rng).points for _ in range(count)])


def scattered(shapes, rng):
    """The shapes, each in a pose of its own."""
    count, _, dim = shapes.shape
    return shapes @ random_rotations(count, dim, rng) + rng.normal(0, 100, (count, 1, dim))


def covariance(model):
    columns = model.basis.reshape(-1, model.rank)
    return columns @ columns.T


def lumpy(dim, count=400):
    """An outline or a surface with no symmetry, which is the same whatever the `count` of its points."""
    mesh = ellipse(count // 4) if dim == 2 else ellipsoid(count)
    x, y, z = (mesh.points / ([30, 18] if dim == 2 else [20, 30, 45])).T[[0, 1, -1]]
    return mesh.with_points(
        mesh.points * (1 + 0.25 * x * y + 0.2 * np.sin(3 * z + 1) + 0.15 * np.cos(3 * x + 2))[:, None]
    )


def raw_scan(dim, rng, size=1.0):
    """A deformed `lumpy` in a random pose, with other vertices; and the same on the usual ones."""
    waves, shifts = rng.normal(0, 1 / 40, (dim, 4)), rng.normal(0, 0.8, (4, dim))
    turn, place = random_rotations(1, dim, rng)[0], rng.normal(0, 100, dim)
    meshes = lumpy(dim, 900), lumpy(dim)
    return [
        mesh.with_points(size * (mesh.points + np.sin(mesh.points @ waves) @ shifts) @ turn + place) for mesh in meshes
    ]
