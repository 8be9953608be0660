"""The lumbar set of the test data, with the starts and error measures of the outline benchmarks."""

import csv
import math
import os
from collections import defaultdict
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

import mcmc_shape as ms
from mcmc_shape.geometry.closest import FixedSurface
from mcmc_shape.geometry.pose import align

POINTS_PER_BONE = 32
# The lower edge of the upper vertebra, and the upper edge of the lower one.
UPPER_EDGE, LOWER_EDGE = range(17, 24), range(32, 41)
# The columns that hold the spine, as two corners.
SPINE = [[48, 0], [175, 223]]


def rings(count, size=POINTS_PER_BONE):
    """The cells of `count` closed outlines."""
    ring = np.column_stack([np.arange(size), np.roll(np.arange(size), -1)])
    return np.concatenate([ring + size * index for index in range(count)])


def folder(name):
    if not (root := os.environ.get("MCMC_SHAPE_DATA")):
        raise SystemExit("Set MCMC_SHAPE_DATA to the folder of test data.")
    return Path(root, "outlines", name)


class Subject(NamedTuple):
    name: str
    image: ms.Image
    labels: ms.Image
    bones: np.ndarray

    @property
    def joints(self):
        return np.concatenate([self.bones[:-1], self.bones[1:]], axis=1)

    @property
    def outline(self):
        return ms.Mesh(self.bones.reshape(-1, 2), rings(len(self.bones)))


@cache
def lumbar():
    root, points = folder("lumbar-mri"), defaultdict(list)
    with (root / "landmarks.csv").open(newline="") as file:
        for row in csv.DictReader(file):
            points[row["subject"]].append((float(row["x"]), float(row["y"])))
    return [
        Subject(
            name,
            *(ms.read_image(root / kind / f"{name}.png") for kind in ("images", "labels")),
            np.reshape(own, (-1, POINTS_PER_BONE, 2)),
        )
        for name, own in sorted(points.items())
    ]


def reference_split():
    """The odd-numbered subjects for training, and the rest for testing."""
    return [[subject for subject in lumbar() if int(subject.name[1:]) % 2 == odd] for odd in (1, 0)]


def joints_of(subjects):
    """Every joint, and the name of its subject."""
    names = [subject.name for subject in subjects for _ in subject.joints]
    return np.concatenate([subject.joints for subject in subjects]), names


def rough_start(mean, truth, rng):
    """The mean shape posed on the truth, then off by up to 10% in size, 10° and 4 px on each axis."""
    growth, turn, *shift = rng.uniform(-1, 1, 4)
    posed = align(mean, truth, scale=True).apply(mean)
    return ms.Pose(4 * np.array(shift), math.radians(10) * turn, posed.mean(axis=0), math.exp(0.1 * growth)).apply(
        posed
    )


def outline_error(points, truth, size=POINTS_PER_BONE):
    """The mean distance from each point to the same outline of the other shape, both ways."""
    pairs = list(zip(points.reshape(-1, size, 2), truth.reshape(-1, size, 2), strict=True))
    found = [FixedSurface(b, rings(1, size)).closest(a) for pair in pairs for a, b in (pair, pair[::-1])]
    return float(np.mean([np.sqrt(closest.squared_distances) for closest in found]))


class Chest(NamedTuple):
    patient: str
    image: ms.Image
    labels: ms.Image


@cache
def chests():
    root = folder("chest-xray")
    with (root / "cases.csv").open(newline="", encoding="utf-8") as file:
        return [
            Chest(row["patient"], *(ms.read_image(root / kind / f"{row['case']}.png") for kind in ("images", "labels")))
            for row in csv.DictReader(file)
        ]
