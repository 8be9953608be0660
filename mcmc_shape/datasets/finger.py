"""Made-up radiographs of a finger joint, whose true outlines are known."""

import math
from typing import NamedTuple

import numpy as np

from mcmc_shape.arrays import Array
from mcmc_shape.geometry.image import Image
from mcmc_shape.geometry.mesh import Mesh
from mcmc_shape.geometry.outlines import rings
from mcmc_shape.geometry.pose import Pose
from mcmc_shape.posterior.joint_space import JointSpaceWidth

_POINTS, _ALONG_JOINT, _ALONG_SIDE = 32, 11, 9
_SHAPE, _SPACING = (128, 96), 0.25

JOINT_SPACE = JointSpaceWidth(range(2, _ALONG_JOINT - 2), range(_POINTS, _POINTS + _ALONG_JOINT))
"""The width of the gap in the outlines that `joints` makes."""


class Joint(NamedTuple):
    """An `image`, its `mask` (1 is the upper bone, 2 the lower), the true `outline`, and a rough `start` for a fit."""

    image: Image
    mask: Image
    outline: Mesh
    start: Array


def joints(count: int = 40, seed: int | np.random.Generator | None = 0) -> list[Joint]:
    """Joints that differ in build, bend and gap. Images are 96 × 128 pixels of 0.25 mm, with bright cortical lines.

    The outlines are in correspondence: 32 points on the upper bone, then 32 on the lower.
    """
    rng, cells = np.random.default_rng(seed), rings([_POINTS] * 2)
    grid = Image(np.zeros(_SHAPE, np.uint8), spacing=_SPACING)
    middle, typical = grid.to_world((grid.size - 1) / 2), _bones(np.zeros(9))
    made = []
    for _ in range(count):
        shift, turn, size = middle + rng.normal(0, 0.5, 2), rng.normal(0, 0.08, 1), math.exp(rng.normal(0, 0.05))
        points = Pose(shift, turn, np.zeros(2), size).apply(_bones(rng.standard_normal(9).clip(-2.5, 2.5)))
        start = Pose(shift + rng.uniform(-0.8, 0.8, 2), turn + rng.uniform(-0.1, 0.1), np.zeros(2)).apply(typical)
        made.append(Joint(*_radiograph(points, grid, rng), Mesh(points, cells), start))
    return made


def _bones(traits: Array) -> Array:
    """Both outlines, in mm about the middle of the joint, for standard normal `traits`."""
    spreads = [0.08, 0.2, 0.25, 0.1, 0.1, 0.05, 0.05, 0.04]
    width, curve, gap, upper_shaft, lower_shaft, upper_length, lower_length, flare = np.exp(traits[:8] * spreads)
    upper = _bone(5.0 * width * flare, -0.045 * curve, 2.7 * upper_shaft, 9.5 * upper_length)
    lower = _bone(4.6 * width, 0.06 * curve, 3.0 * lower_shaft, 10.5 * lower_length)
    # The upper bone is the lower's kind turned half round, and it swings about the middle of the lower's head.
    bend = Pose(np.zeros(2), 0.1 * traits[8:], np.array([0.0, 6.0]))
    return np.concatenate([bend.apply(-upper - [0, 1.7 * gap]), lower])


def _bone(width: float, curve: float, shaft: float, length: float) -> Array:
    """From the left end of the joint surface y = curve·x², clockwise, with the shaft below it."""
    across, depth = np.linspace(-width, width, _ALONG_JOINT), np.linspace(0, 1, _ALONG_SIDE + 1)[1:]
    rim = curve * width**2
    side = np.column_stack([shaft + (width - shaft) * np.exp(-((depth / 0.45) ** 3)), rim + (length - rim) * depth])
    end = np.column_stack([shaft * np.array([0.55, 0, -0.55]), length + np.array([0.5, 0.7, 0.5])])
    points = np.concatenate([np.column_stack([across, curve * across**2]), side, end, side[::-1] * [-1, 1]])
    return 0.6 * points + 0.2 * (np.roll(points, 1, axis=0) + np.roll(points, -1, axis=0))


def _radiograph(points: Array, grid: Image, rng: np.random.Generator) -> tuple[Image, Image]:
    from scipy.ndimage import gaussian_filter
    from scipy.special import expit

    from mcmc_shape.imaging.potential import EdgePotential

    def texture(pixels: float) -> Array:
        field = gaussian_filter(rng.standard_normal(_SHAPE), pixels, mode="wrap")
        return field / field.std()

    bones = [Mesh(own, rings([_POINTS])) for own in np.split(points, 2)]
    upper, lower = (EdgePotential.from_outline(bone, grid).distances.array for bone in bones)
    outside = np.minimum(upper, lower)
    tissue = 30 + 45 * expit((5 - gaussian_filter(outside, 8)) / 1.5) + 4 * texture(6)
    marrow = expit(-outside / 0.3) * (40 + 7 * texture(1))
    # The cortex fades here and there, so that parts of the outline must come from the model.
    cortex = np.exp(-0.5 * (outside / 0.3) ** 2) * 80 * expit(1.5 + 1.5 * texture(7))
    values = (tissue + marrow + cortex + rng.normal(0, 5, _SHAPE)).clip(0, 255).astype(np.uint8)
    return grid.with_array(values), grid.with_array(np.select([upper < 0, lower < 0], [1, 2]).astype(np.uint8))
