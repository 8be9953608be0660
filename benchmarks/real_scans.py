"""How the intervals of fits to scans hold on real femurs, leaving out one person at a time.

MCMC_SHAPE_DATA=... python -m benchmarks.real_scans [MODEL ...] [TASK ...]
"""

import sys
import time
import warnings

import numpy as np
from scipy.spatial.distance import cdist

import mcmc_shape as ms
from benchmarks.femur_data import MODELS, femurs, model_without, scores

_TOP, _BOTTOM, _ALL = ["SFH", "SGT", "LT"], ["MEC", "LEC", "ICN"], (-np.inf, np.inf)
TASKS = {
    "upper": (_TOP, (2 / 3, np.inf), (-np.inf, 0.6)),
    "lower": (_BOTTOM, (-np.inf, 1 / 3), (0.4, np.inf)),
    "headless": (_BOTTOM, (-np.inf, 0.8), (0.85, np.inf)),
    "whole": (["SFH", "MEC", "LEC"], _ALL, _ALL),
}
"""The clicks, and the heights that are scanned and scored: 0 at the intercondylar notch, and 1 on top of the head."""


def within(femur, points, limits):
    low, high = femur.clicks.select(["ICN", "SFH"]).points
    heights = (points - low) @ (high - low) / np.sum((high - low) ** 2)
    return (limits[0] < heights) & (heights < limits[1])


def evaluators(model, marks, femur, task):
    names, scanned, _ = TASKS[task]
    cells = femur.scan.cells[within(femur, femur.scan.points, scanned)[femur.scan.cells].all(axis=1)]
    used, cells = np.unique(cells, return_inverse=True)
    scan = ms.Mesh(femur.scan.points[used], cells.reshape(-1, 3))
    return ms.CorrespondenceEvaluator(model, marks, femur.clicks.select(names)), ms.SurfaceEvaluator(model, scan)


def length(shape):
    """The greatest distance between two vertices."""
    centred = shape.points - shape.points.mean(axis=0)
    ends = centred[np.argsort(centred @ np.linalg.eigh(centred.T @ centred)[1][:, -1])]
    count = shape.n_points // 12
    return cdist(ends[:count], ends[-count:]).max()


def one_fit(kind, femur, task):
    model, marks, _ = model_without(kind, femur.person)
    start = time.process_time()
    posterior = ms.fit(model, *evaluators(model, marks, femur, task), seed=0, progress=False)
    seconds, shape = time.process_time() - start, posterior.uncertainty()
    scored, regions = np.flatnonzero(within(femur, shape.points, TASKS[task][2])), np.nan
    if kind in ("imported", "built"):
        regions = posterior.covers(femur.registered[scored[::4]], scored[::4]).mean()
    truth, held = ms.Mesh(femur.scan.points, femur.scan.cells), []
    for function, value in [(length, length(truth)), (ms.Volume(), abs(ms.Volume()(truth)))]:
        low, high = posterior.measure(function, max_draws=400).interval
        held.append(low <= value <= high)
    found = scores(femur, shape.points[scored], shape.point_data["std_normal"][scored])
    return *found, regions, *held, posterior.trusted, seconds


def main():
    warnings.simplefilter("ignore")
    print("Model | Task | Error, mm | Band | Score, mm | Regions | Length | Volume | Trusted | Median CPU s | Longest")
    for kind in [own for own in (*MODELS, "kernel") if own in sys.argv] or MODELS:
        for task in [own for own in TASKS if own in sys.argv] or TASKS:
            rows = np.array([one_fit(kind, femur, task) for femur in femurs()])
            error, band, score, regions = rows[:, :4].mean(axis=0)
            counts = (f"{count:.0f}" for count in rows[:, 4:7].sum(axis=0))
            shown = f"{error:.2f}", f"{band:.0%}", f"{score:.1f}", f"{regions:.0%}", *counts
            print(kind, task, *shown, f"{np.median(rows[:, 7]):.1f}", f"{rows[:, 7].max():.1f}", sep=" | ", flush=True)


if __name__ == "__main__":
    main()
