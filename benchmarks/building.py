"""Time and memory of building large models, and coverage of their intervals on held-out subjects.

python -m benchmarks.building kernel        # a rank-200 kernel model of 50,000 points
python -m benchmarks.building pca           # 500 shapes of 50,000 points, with the default residual
python -m benchmarks.building coverage      # this and the rest need the third-party test data in MCMC_SHAPE_DATA
python -m benchmarks.building registration  # six real vertebrae, with and without their landmarks
python -m benchmarks.building choice        # suggested against random landmarks, on the femur
"""

import argparse
import os
import resource
import time
from pathlib import Path

import numpy as np

import mcmc_shape as ms
from tests.models.held_out import cut_away, lumbar_outlines, prediction_scores
from tests.support.landmark_choice import narrowing

KERNEL = ms.GaussianKernel(5, 50) + ms.GaussianKernel(3, 20) + ms.GaussianKernel(1, 10)


def ellipsoid():
    import pyvista

    sphere = pyvista.Sphere(radius=1, theta_resolution=250, phi_resolution=202)
    return ms.Mesh(sphere.points * [30, 45, 80], sphere.regular_faces)


def measure(build):
    start = time.process_time()
    model = build()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9  # Linux counts KiB.
    print(f"{model}: {time.process_time() - start:.1f} s of processor time, peak {peak:.2f} GB with the input")


def kernel():
    template = ellipsoid()
    measure(lambda: ms.build_gp_model(template, KERNEL, rank=200))
    measure(lambda: ms.build_gp_model(template, KERNEL.symmetric("x", strength=0.8), rank=200))


def pca():
    template = ellipsoid()
    # More modes than shapes, so that there is a residual to find.
    shapes = ms.build_gp_model(template, KERNEL, rank=900).instance(np.random.default_rng(0).normal(size=(500, 900)))
    measure(lambda: ms.build_model(shapes, template.cells))


def data_folder():
    if not (root := os.environ.get("MCMC_SHAPE_DATA")):
        raise SystemExit("Set MCMC_SHAPE_DATA to the folder of test data.")
    return Path(root)


def registered_vertebrae(with_landmarks=True):
    folder = data_folder() / "vertebrae"
    template, scans = ms.read_mesh(folder / "ref_20.ply"), sorted(folder.glob("sub-*.ply"))
    marks = ms.read_landmarks(folder / "ref_20.json"), [scan.with_suffix(".json") for scan in scans]
    return template, ms.register(template, scans, *marks * with_landmarks, progress=False), marks


def registration():
    for with_landmarks in (True, False):
        start = time.process_time()
        template, found, (marks, files) = registered_vertebrae(with_landmarks)
        seconds = (time.process_time() - start) / len(files)
        ids = [np.linalg.norm(template.points - point, axis=1).argmin() for point in marks.points]
        misses = [shape[ids] - ms.read_landmarks(file).points for shape, file in zip(found, files, strict=True)]
        print(
            f"landmarks {with_landmarks}: {seconds:.1f} s a scan, distance {found.distances.mean():.3f} (at most "
            f"{found.distances.max():.3f}), landmarks {np.linalg.norm(misses, axis=2).mean():.2f} off"
        )


def choice():
    rng = np.random.default_rng(0)
    for suggested in (True, False):
        runs = np.array([narrowing(data_folder(), 8, rng, suggested=suggested) for _ in range(20)])
        for name, values in zip(("std", "mean error"), runs.T, strict=True):
            cells = [f"{k}: {values[k].mean():.2f} ± {values[k].std(ddof=1) / 20**0.5:.2f}" for k in (0, 1, 2, 4, 8)]
            print(f"suggested {suggested}, {name} after so many more landmarks: {' | '.join(cells)}")


def coverage():
    data, rng = data_folder(), np.random.default_rng(0)
    brains = np.array([ms.read_landmarks(path).points for path in sorted(data.glob("brain_landmarks/*.fcsv"))])
    spines, outlines = lumbar_outlines(data)
    template, found, _ = registered_vertebrae()
    vertebrae = np.array([template, *found])
    femur = ms.read_model(data / "femur/femur_gp_model_200-components.h5")
    femurs = femur.instance(rng.standard_normal((120, femur.rank)))
    textbook = {"residual": False}
    print("share of hidden points in the 90% regions, and mean error: few seen | some | half | a third cut | worst cut")
    for name, shapes, cells, steps, settings in [
        ("brains", brains, None, (9, 4, 2), [(29, textbook), (29, {}), (29, {"rank": 5}), (5, {})]),
        ("spines", spines, outlines, (27, 4, 2), [(36, textbook), (36, {}), (36, {"truncate": 20}), (6, {})]),
        ("vertebrae", vertebrae, template.cells, (834, 40, 2), [(6, textbook), (6, {})]),
        ("femurs", femurs, femur.cells, (271, 40, 2), [(20, textbook), (80, {}), (20, {}), (5, {})]),
    ]:
        patterns = [*(np.arange(shapes.shape[1])[::step] for step in steps), *cut_away(shapes[0])]
        for count, options in settings:
            scores = []
            for held_out in np.array_split(np.arange(len(shapes)), 4 if name == "femurs" else len(shapes)):
                training = rng.permutation(np.delete(shapes, held_out, axis=0))[:count]
                model = ms.build_model(training, cells, **{k: v for k, v in options.items() if k != "truncate"})
                model = ms.truncate_model(model, options["truncate"]) if "truncate" in options else model
                scores += [[prediction_scores(model, shapes[i], seen, rng) for seen in patterns] for i in held_out[:8]]
            means = np.mean(scores, axis=0)
            columns = " | ".join(f"{share:.0%}, {error:.2f}" for share, error in [*means[:3], means[3:].mean(axis=0)])
            print(f"{name}, {count} shapes {options or ''}: {columns} | {means[3:, 0].min():.0%}", flush=True)


if __name__ == "__main__":
    tasks = {task.__name__: task for task in (kernel, pca, coverage, registration, choice)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("task", choices=tasks)
    tasks[parser.parse_args().task]()
