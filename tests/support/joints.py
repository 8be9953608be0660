"""Generated joints, and models of them that the tests share."""

from functools import cache

import numpy as np

import mcmc_shape as ms
from mcmc_shape.geometry.closest import FixedSurface
from mcmc_shape.geometry.outlines import rings

PIXEL = 0.25


@cache
def training():
    return ms.datasets.joints(40, seed=1)


@cache
def unseen():
    return ms.datasets.joints(20, seed=2)


@cache
def latent(latent_dim=6, bayesian=True):
    shapes = [joint.outline for joint in training()]
    return ms.build_latent_model(shapes, latent_dim=latent_dim, bayesian=bayesian, max_iters=200)


@cache
def linear():
    return ms.build_model([joint.outline for joint in training()])


def true_edges(joint):
    return ms.EdgePotential.from_outline(joint.outline, joint.image)


def gap(points, outline):
    """The mean distance from the points to the outline."""
    return np.sqrt(FixedSurface(outline.points, outline.cells).closest(points).squared_distances).mean()


def circle(center, radius, count=200):
    angles = np.linspace(0, 2 * np.pi, count, endpoint=False)
    return ms.Mesh(center + radius * np.column_stack([np.cos(angles), np.sin(angles)]), rings([count]))


def centres(image):
    """The world position of every pixel, shaped like the array with a last axis of coordinates."""
    return image.to_world(np.moveaxis(np.indices(image.array.shape)[::-1], 0, -1))
