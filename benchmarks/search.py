"""Whether the search finds the subject: on bare shafts, from five contours, and from part of two lungs' outlines.

python -m benchmarks.search shafts|contours|lungs [COUNT]

All but the shafts need the third-party test data in MCMC_SHAPE_DATA.
"""

import argparse
import time
import warnings

import numpy as np

import mcmc_shape as ms
from benchmarks import femur_data, outline_data
from mcmc_shape.fitting.initialisation import initialise
from mcmc_shape.geometry.closest import FixedSurface
from mcmc_shape.geometry.scan import points_on
from mcmc_shape.inference.problem import Problem

HEIGHTS = (0.08, 0.3, 0.5, 0.7, 0.92)
"""Of the contours: 0 at the intercondylar notch, and 1 on top of the head."""
# In mm, over the scanned part. A quarter turn about the shaft moves it by 20.
SAME_PLACE = 10.0
LUNG_FOLDS, LUNG_SHARE = 4, 0.6


def shafts(count):
    """Shafts of the generated bone, 100 and 200 mm long in turn, with 0.5 mm of noise."""
    (model, marks), found = ms.datasets.bone(), 0
    for seed in range(count or 50):
        truth, rng = ms.datasets.random_subject(model, marks, seed=seed).shape, np.random.default_rng(seed)
        seen = np.abs(model.mean[:, 2] + 10) < (50, 100)[seed % 2]
        scan = points_on(ms.Mesh(truth.points, model.cells[seen[model.cells].all(axis=1)]), 1000, rng)
        surface = ms.SurfaceEvaluator(model, rng.normal(scan, 0.5))
        modes = initialise(Problem.of(model, [surface], None, "free", False), None, False).separate_modes
        gaps = [np.linalg.norm(mode.sample.points(model) - truth.points, axis=1)[seen].mean() for mode in modes]
        found += min(gaps) < SAME_PLACE
        print(f"{np.round(gaps).astype(int)}: the true mode is listed for {found} of {seed + 1}", flush=True)


def contours(count):
    import pyvista

    def cases():
        for femur in femur_data.femurs()[:count]:
            low, high = femur.clicks.select(["ICN", "SFH"]).points
            surface = pyvista.PolyData.from_regular_faces(femur.scan.points, femur.scan.cells)
            rings = [surface.slice(high - low, low + height * (high - low)).points for height in HEIGHTS]
            yield femur_data.model_without("imported", femur.person)[0], np.vstack(rings), femur.scan, None

    _report(cases())


def lungs(count):
    chests = outline_data.chests()
    folds = np.unique([case.patient for case in chests], return_inverse=True)[1] % LUNG_FOLDS

    def cases():
        for fold in range(LUNG_FOLDS):
            others = (case.labels for case, own in zip(chests, folds, strict=True) if own != fold)
            model = ms.build_model(ms.outlines_from_masks(others), scale=True)
            for row in np.flatnonzero(folds == fold)[: count and count // LUNG_FOLDS]:
                truth = ms.outlines_from_masks([chests[row].labels], points=400)[0]
                upper = truth.points[:, 1] < (cut := np.quantile(truth.points[:, 1], LUNG_SHARE))
                scan = ms.Mesh(truth.points, truth.cells[upper[truth.cells].all(axis=1)])
                yield model, scan, FixedSurface(truth.points, truth.cells), cut

    _report(cases())


def _report(cases):
    """Each case is a model, a scan, the true surface and, if not all is scored, the y beyond which it is."""
    rows = []
    for model, scan, truth, cut in cases:
        start = time.process_time()
        posterior = ms.fit(model, ms.SurfaceEvaluator(model, scan), seed=0, strict=False, progress=False)
        seconds, shape = time.process_time() - start, posterior.uncertainty()
        scored = slice(None) if cut is None else shape.points[:, 1] > cut
        distances = np.sqrt(truth.closest(shape.points[scored]).squared_distances)
        band = np.mean(distances < 1.645 * shape.point_data["std_normal"][scored])
        rows.append((distances.mean(), band, posterior.trusted, seconds))
        print("Error {:.2f}, band {:.0%}, trusted {}, {:.1f} s".format(*rows[-1]), flush=True)
    print("On average: error {:.2f}, band {:.0%}, trusted {:.0%}, {:.1f} s".format(*np.mean(rows, axis=0)))


def main():
    parts = {part.__name__: part for part in (shafts, contours, lungs)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=parts)
    parser.add_argument("count", type=int, nargs="?")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    parts[arguments.part](arguments.count)


if __name__ == "__main__":
    main()
