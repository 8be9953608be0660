"""Made-up sets of landmarks with two sides."""

import numpy as np

from mcmc_shape.geometry.rotations import random_rotations

SIDE = 7
PAIRS = [(row, row + SIDE) for row in range(SIDE)]
NAMES = [*(f"{side}{row}" for side in "LR" for row in range(SIDE)), "front", "back"]


def two_sided(count, seed=0, dim=3, asymmetry=0.1):
    """Shapes (count, 16, dim) of radius 25 in random poses. Three modes and each landmark vary alike on both sides."""
    fixed, rng = np.random.default_rng(1), np.random.default_rng(seed)
    flip = np.array([-1, 1, 1])[:dim]
    mean = fixed.uniform([5, -30, -20][:dim], [25, 30, 20][:dim], (SIDE + 2, dim))
    half = mean + np.tensordot(rng.normal(0, 1, (count, 3)), fixed.normal(0, 0.8, (3, *mean.shape)), 1)
    half += rng.normal(0, 0.5, half.shape)
    shapes = np.concatenate([half[:, :SIDE], half[:, :SIDE] * flip, half[:, SIDE:] * (flip > 0)], axis=1)
    shapes = rng.normal(shapes, asymmetry) * np.exp(rng.normal(0, 0.1, (count, 1, 1)))
    return shapes @ random_rotations(count, dim, rng) + rng.normal(0, 40, (count, 1, dim))


def with_gaps(shapes, share=0.15, seed=0):
    gaps = np.random.default_rng(seed).random(shapes.shape[:2]) < share
    return np.where(gaps[..., None], np.nan, shapes)
