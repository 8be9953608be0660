"""How clinical measurements and their intervals hold on real femurs, leaving out one person at a time.

MCMC_SHAPE_DATA=... python -m benchmarks.real_measurements [MODEL ...] [TASK ...]
"""

import sys
import time
import warnings

import numpy as np

import mcmc_shape as ms
from benchmarks.femur_data import MODELS, femurs, model_without
from benchmarks.real_scans import TASKS, evaluators
from mcmc_shape.geometry.closest import FixedSurface
from mcmc_shape.geometry.scan import points_on

_HEAD = ms.Sphere("AFH", "IFH", "LFH", "MFH", "PFH", "SFH").center
_ISTHMUS = ms.Point("ANI", "INI", "PNI", "SNI")
REGIONS = (
    ms.Region(near=_HEAD, within=30, between=(_ISTHMUS, _HEAD), span=(0.8, np.inf)),
    ms.Region(near=_ISTHMUS, within=25, between=(_ISTHMUS, _HEAD), span=(-0.3, 0.3)),
    ms.Region(between=("ICN", "SFH"), span=(0.25, 0.75)),
)
"""The head, a band around the neck, and the middle half of the shaft."""
_MARKS = ["PLC", "PMC", "ICN"]
_DENSE_POINTS = 600_000


def clinical(head, neck, shaft, lateral, medial, notch):
    ball, shaft = ms.Sphere(head), ms.Axis(shaft, towards=notch)
    neck = ms.Axis(ms.Point(neck), ball.center)
    return {
        "Head radius": ball.radius,
        "Head centre": ball.center,
        "Neck-shaft angle": ms.Angle(neck, shaft),
        "Anteversion": ms.Angle(ms.Axis(lateral, medial), neck, along=shaft, towards=notch),
    }


def truths(femur):
    """Measured on points spread evenly over the raw surface. The registered template only says which are whose."""
    model, marks, _ = model_without("imported", femur.person)
    dense = points_on(ms.Mesh(femur.scan.points, femur.scan.cells), _DENSE_POINTS, np.random.default_rng(0))
    corners = model.cells[FixedSurface(femur.registered, model.cells).closest(dense).cells]
    groups = [np.flatnonzero(np.isin(corners, own.vertices(model, marks)).all(axis=1)) for own in REGIONS]
    places = femur.scan.closest(femur.registered[model.locate(marks.select(_MARKS)).nearest]).points
    shape = ms.Mesh(np.concatenate([dense, places]))
    return [measure(shape) for measure in clinical(*groups, *range(len(dense), shape.n_points)).values()]


def one_fit(kind, femur, task, truth):
    """For each measurement: its error, the half-width of its interval, and whether that holds the truth."""
    model, marks, _ = model_without(kind, femur.person)
    posterior = ms.fit(model, *evaluators(model, marks, femur, task), seed=0, progress=False)
    measures = clinical(*REGIONS, *_MARKS) | {"Radius of vertices": ms.Sphere(REGIONS[0].vertices(model, marks)).radius}
    start, rows = time.process_time(), {}
    for found, true in zip(posterior.measure_all(measures), [*truth, truth[0]], strict=True):
        half = found.region.radii[0] if np.ndim(true) else np.ptp(found.interval) / 2
        error = np.linalg.norm(found.mean - true) if np.ndim(true) else found.mean - true
        rows[found.name] = error, half, found.covers(true)
    return rows, time.process_time() - start, posterior.trusted


def main():
    warnings.simplefilter("ignore")
    known = [(femur, truths(femur)) for femur in femurs()]
    for kind in [own for own in MODELS if own in sys.argv] or ["imported"]:
        for task in [own for own in TASKS if own in sys.argv] or ["whole", "headless"]:
            rows, seconds, trusted = zip(*(one_fit(kind, femur, task, truth) for femur, truth in known), strict=True)
            print(
                f"\n{kind}, {task}: {sum(trusted)} of {len(rows)} trusted; measured in {np.median(seconds):.1f} CPU s"
            )
            print("Measurement | Bias | Mean error | Largest | Half-width | Held")
            for name in rows[0]:
                errors, halves, held = np.array([row[name] for row in rows]).T
                figures = errors.mean(), np.abs(errors).mean(), np.abs(errors).max(), halves.mean()
                print(name, *(f"{own:.2f}" for own in figures), f"{held.sum():.0f}", sep=" | ", flush=True)


if __name__ == "__main__":
    main()
