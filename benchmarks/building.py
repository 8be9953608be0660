"""Time and memory of building large models, and coverage of their intervals on held-out subjects.

python -m benchmarks.building kernel      # a rank-200 kernel model of 50,000 points
python -m benchmarks.building pca         # 500 shapes of 50,000 points, with the default residual
python -m benchmarks.building coverage    # needs the third-party test data in MCMC_SHAPE_DATA
"""

import argparse
import os
import resource
import time
from pathlib import Path

import numpy as np

import mcmc_shape as ms
from tests.models.held_out import lumbar_outlines, prediction_scores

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


def coverage():
    data = Path(os.environ["MCMC_SHAPE_DATA"])
    rng = np.random.default_rng(0)
    brains = np.array([ms.read_landmarks(path).points for path in sorted(data.glob("brain_landmarks/*.fcsv"))])
    spines, outlines = lumbar_outlines(data)
    femur = ms.read_model(data / "femur/femur_gp_model_200-components.h5")
    femurs = femur.instance(rng.standard_normal((120, femur.rank)))
    print("share of hidden points within the 90% regions, and mean error: few seen | some | half | one part hidden")
    for name, shapes, cells, steps, settings in [
        ("brains", brains, None, (9, 4, 2), [(29, {"residual": False}), (29, {}), (29, {"rank": 5}), (5, {})]),
        ("spines", spines, outlines, (27, 4, 2), [(36, {"residual": False}), (36, {}), (6, {})]),
        ("femurs", femurs, femur.cells, (271, 40, 2), [(20, {"residual": False}), (80, {}), (20, {}), (5, {})]),
    ]:
        ids = np.arange(shapes.shape[1])
        centred = shapes[0] - shapes[0].mean(axis=0)
        along = centred @ np.linalg.svd(centred, full_matrices=False)[2][0]
        patterns = [*(ids[::step] for step in steps), ids[along < np.quantile(along, 2 / 3)]]
        for count, options in settings:
            scores = []
            for held_out in np.array_split(np.arange(len(shapes)), 4 if name == "femurs" else len(shapes)):
                training = rng.permutation(np.delete(shapes, held_out, axis=0))[:count]
                model = ms.build_model(training, cells, **options)
                scores += [[prediction_scores(model, shapes[i], seen, rng) for seen in patterns] for i in held_out[:12]]
            columns = " | ".join(f"{share:.0%} {error:.2f}" for share, error in np.mean(scores, axis=0))
            print(f"{name}, {count} shapes {options or ''}: {columns}", flush=True)


if __name__ == "__main__":
    tasks = {"kernel": kernel, "pca": pca, "coverage": coverage}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("task", choices=tasks)
    tasks[parser.parse_args().task]()
