"""The real femurs, each with models that have not seen its owner."""

import csv
from functools import cache
from typing import NamedTuple

import numpy as np

import mcmc_shape as ms
from benchmarks.measuring import data_folder, femur_model
from mcmc_shape.geometry.closest import FixedSurface

SIX = ["SFH", "SGT", "LT", "MEC", "LEC", "ICN"]
MODELS = ("imported", "published", "built")
_TO_RIGHT = np.array([-1.0, 1.0, 1.0])


class Femur(NamedTuple):
    """One person's clicked side, as a right bone: the raw `scan`, the `registered` template, and rater 1's `clicks`."""

    person: str
    scan: FixedSurface
    registered: np.ndarray
    clicks: ms.Landmarks


def _rows(name):
    with (data_folder() / "femurs" / name).open(newline="") as file:
        return list(csv.DictReader(file))


@cache
def registered():
    return {path.stem: ms.read_mesh(path) for path in sorted((data_folder() / "femurs/registered").glob("*.ply"))}


@cache
def femurs():
    sides, found = {}, []
    for row in _rows("landmarks.csv"):
        if row["rater"] == row["trial"] == "1":
            sides.setdefault((row["subject"], row["side"]), {})[row["name"]] = [float(row[axis]) for axis in "xyz"]
    for (person, side), clicks in sides.items():
        scan, flip = ms.read_mesh(data_folder() / f"femurs/scans/{person}_{side}.ply"), _TO_RIGHT ** (side == "l")
        surface, truth = FixedSurface(scan.points * flip, scan.cells), registered()[f"{person}_{side}"].points
        found.append(Femur(person, surface, truth, ms.Landmarks(np.array([*clicks.values()]) * flip, [*clicks])))
    return found


@cache
def _published(kind):
    """The model, its landmarks, and where the template's vertices lie on it. The kernel model has other landmarks."""
    folder, names = data_folder() / "femurs", _template_landmarks()
    template = ms.read_mesh(folder / "template.ply")
    if kind == "kernel":
        laid = ms.register(template, [(model := femur_model(51)).mean_shape()], progress=False).shapes[0].points
        return model, ms.Landmarks(laid[[*names.values()]], [*names]), laid
    model, marks = ms.read_model(folder / "llp26_femur.h5"), ms.read_landmarks(folder / "llp26_femur.json")
    on_template = ms.Landmarks(template.points[[*names.values()]], [*names])
    laid = ms.register(template, [model.mean_shape()], on_template, [marks], progress=False)
    return model, marks, laid.shapes[0].points


def _template_landmarks():
    return {row["name"]: int(row["vertex"]) for row in _rows("template_landmarks.csv")}


@cache
def model_without(kind, person):
    """A model of one of the kinds in MODELS or "kernel", its landmarks, and where the template's vertices lie on it."""
    if kind in ("published", "kernel"):
        return _published(kind)
    others = [shape for name, shape in registered().items() if not name.startswith(person)]
    model, names = ms.build_model(others, residual=kind == "built"), _template_landmarks()
    return model, ms.Landmarks(model.mean[[*names.values()]], [*names]), model.mean


def scores(femur, points, std_normal):
    """The mean distance to the true surface, the share within the 90% band, and the interval score."""
    distances, half = np.sqrt(femur.scan.closest(points).squared_distances), 1.645 * std_normal
    return distances.mean(), np.mean(distances < half), np.mean(2 * half + 20 * np.maximum(distances - half, 0))
