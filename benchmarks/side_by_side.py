"""CPU seconds of converged default fits to real scans: this release, an earlier one, and GIAS3's fit without intervals.

MCMC_SHAPE_DATA=... python -m benchmarks.side_by_side femurs|vertebrae EARLIER_CHECKOUT
MCMC_SHAPE_DATA=... python -m benchmarks.side_by_side gias

Each release builds its own model, and first compiles on a fit that is not timed.
"""

import subprocess
import sys
import time
import warnings
from itertools import islice

import numpy as np

import mcmc_shape as ms
from benchmarks.femur_data import femurs, model_without, scores
from benchmarks.real_scans import TASKS, evaluators, within
from benchmarks.scans import each_vertebra, without_rear

_IN_CHECKOUT = (
    "import sys; sys.path.insert(0, sys.argv[2]); import mcmc_shape; del sys.path[0]; "
    "from benchmarks.side_by_side import time_fits; time_fits(sys.argv[1])"
)


def femur_cases():
    for femur, task in zip(femurs()[2:], ["upper", "lower", "headless"], strict=False):
        model, marks, _ = model_without("built", femur.person)
        yield f"Femur, {task}", model, lambda own=(model, marks, femur, task): evaluators(*own)


def vertebra_cases():
    [(_, model, on_model, scan, marks)] = islice(each_vertebra(2), 1, None)
    for name, (surface, clicks, *_) in {"whole": (scan, marks), "cut": without_rear(on_model, scan, marks)}.items():
        for direction in ("target_to_model", "both"):

            def terms(surface=surface, clicks=clicks, direction=direction):
                landmarks = ms.CorrespondenceEvaluator(model, on_model, clicks)
                return landmarks, ms.SurfaceEvaluator(model, surface, direction=direction)

            yield f"Vertebra, {name}, {direction}", model, terms


def time_fits(kind):
    warnings.simplefilter("ignore")
    bone = ms.datasets.bone()[0]
    ms.fit(bone, ms.SurfaceEvaluator(bone, bone.sample(0)), draws=5, progress=False)
    for name, model, terms in femur_cases() if kind == "femurs" else vertebra_cases():
        start = time.process_time()
        converged = ms.fit(model, *terms(), seed=0, progress=False).converged
        print(ms.__version__, name, f"{time.process_time() - start:.1f}", converged, sep=" | ", flush=True)


def gias(femur):
    """All of the imported model's modes, from the three clicks' rigid alignment, on 1,000 of the scan's points."""
    from gias3.learning.PCA import PrincipalComponents
    from gias3.registration.shapemodel import fitSSMTo3DPoints

    from mcmc_shape.geometry.pose import align

    (model, marks, _), (names, _, scored) = model_without("imported", femur.person), TASKS["upper"]
    scan, start = evaluators(model, marks, femur, "upper")[1].target.points, time.process_time()
    model = ms.move_model(model, align(marks.select(names).points, femur.clicks.select(names).points))
    variances, columns = ms.principal_variances(model), model.basis.reshape(-1, model.rank)
    components = PrincipalComponents(model.mean.ravel(), variances, columns / np.sqrt(variances))
    points = fitSSMTo3DPoints(scan, components, list(range(model.rank)), "ts", mw=0.1, sample=1000)[1]
    return scores(femur, points[within(femur, points, scored)], 1.0)[0], time.process_time() - start


if __name__ == "__main__":
    if sys.argv[1] == "gias":
        errors, seconds = np.transpose([gias(femur) for femur in femurs()])
        print(f"GIAS3, upper: {errors.mean():.1f} mm off in {np.median(seconds):.1f} CPU s")
    else:
        time_fits(sys.argv[1])
        subprocess.run([sys.executable, "-c", _IN_CHECKOUT, *sys.argv[1:]], check=True)
