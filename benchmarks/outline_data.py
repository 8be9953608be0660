"""The lumbar and chest sets of the test data, with the starts and error measures of the outline benchmarks."""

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
from mcmc_shape.geometry.outlines import rings
from mcmc_shape.geometry.pose import align

POINTS_PER_BONE = 32
JOINT_CELLS = rings([POINTS_PER_BONE] * 2)
# From the lower edge of the upper vertebra to the upper edge of the lower one.
JOINT_SPACE = ms.JointSpaceWidth(range(17, 24), range(32, 41))
POTENTIALS = ("true", "U-net", "Hessian")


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
        return ms.Mesh(self.bones.reshape(-1, 2), rings([POINTS_PER_BONE] * len(self.bones)))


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


def distances(shape, truth):
    """From each point of each of a shape's outlines to the same outline of the truth. Both are lists of rings."""
    found = [FixedSurface(other, rings([len(other)])).closest(own) for own, other in zip(shape, truth, strict=True)]
    return np.sqrt(np.concatenate([closest.squared_distances for closest in found]))


def outline_error(points, truth):
    """The mean distance from each point to the same outline of the other shape, both ways, for two outlines each."""
    shape, other = np.split(points, 2), np.split(truth, 2)
    return float(distances(shape, other).mean() + distances(other, shape).mean()) / 2


def errors(points, truth):
    """The outline error of a joint, and the signed error of its width."""
    return outline_error(points, truth), JOINT_SPACE(ms.Mesh(points)) - JOINT_SPACE(ms.Mesh(truth))


def potential_of(subject, kind, unet):
    if kind == "true":
        return ms.EdgePotential.from_outline(subject.outline, subject.image)
    if kind == "U-net":
        return ms.EdgePotential.from_unet(unet, subject.image)
    return ms.EdgePotential.from_hessian(subject.image)


def cached_unet(path, cases, **options):
    """The U-net of these cases: trained once, and then read from `path`."""
    if not path.exists():
        ms.train_unet([case.image for case in cases], [case.labels for case in cases], **options).save(path)
    return ms.read_unet(path)


def print_table(header, rows):
    for row in [header, ["---"] * len(header), *rows]:
        print(f"| {' | '.join(map(str, row))} |")
    print(flush=True)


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
