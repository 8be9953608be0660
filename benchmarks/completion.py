"""Completing real data sets, beside ridge regression, thin-plate splines and mirroring.

MCMC_SHAPE_DATA=... python -m benchmarks.completion [guenons] [brains] [symmetry] [speed]
"""

import sys
import time
import warnings

import numpy as np
from scipy.interpolate import RBFInterpolator

import mcmc_shape as ms
from benchmarks.measuring import data_folder
from mcmc_shape.geometry.pose import align
from mcmc_shape.geometry.rotations import random_rotations
from mcmc_shape.models.building.procrustes import mean_shape, unit_aligned

# Left and right of the 32 anatomical fiducials, counting from 0. The other ten are on the midline.
BRAIN_PAIRS = np.array([6, 8, 12, 15, 17, 21, 23, 25, 27, 29, 31])[:, None] - [1, 0]


def guenon_crania():
    return np.array([own.points for own in ms.read_specimens(data_folder() / "guenons/landmarks.csv")])


def brain_landmarks():
    return np.array([ms.read_landmarks(path).points for path in sorted(data_folder().glob("brain_landmarks/*.fcsv"))])


def posed(shapes, rng):
    return shapes @ random_rotations(len(shapes), 3, rng) + rng.normal(0, 50, (len(shapes), 1, 3))


def gaps(shapes, pattern, rng):
    """On a third of the specimens: a tenth of the landmarks at random, or the quarter that is nearest to one."""
    count, n, _ = shapes.shape
    missing = np.zeros((count, n), bool)
    for index in rng.choice(count, count // 3, replace=False):
        near = np.linalg.norm(shapes[index] - shapes[index, rng.integers(n)], axis=1).argsort()
        missing[index, near[: n // 4] if pattern == "broken" else rng.choice(n, n // 10, replace=False)] = True
    return missing


def ridge(whole, shape, gap):
    """Regression on log size and the aligned landmarks seen, with the penalty of least leave-one-out error."""
    shapes = np.concatenate([whole, shape[None]])
    centers = shapes[:, ~gap].mean(axis=1, keepdims=True)
    seen = unit_aligned(shapes[:, ~gap], mean_shape(whole[:, ~gap]))
    matrices = np.linalg.pinv(shapes[:, ~gap] - centers) @ seen
    x = np.column_stack([seen.reshape(len(shapes), -1), np.log(np.linalg.norm(matrices, axis=(1, 2)))])
    y = ((whole[:, gap] - centers[:-1]) @ matrices[:-1]).reshape(len(whole), -1)
    x, middle = x - x[:-1].mean(axis=0), y.mean(axis=0)
    left, values, right = np.linalg.svd(x[:-1], full_matrices=False)
    along = left.T @ (y - middle)

    def error(penalty):
        gains = values**2 / (values**2 + penalty)
        return (((y - middle - left * gains @ along).T / (1 - 1 / len(y) - left**2 @ gains)) ** 2).sum()

    penalty = min(np.mean(values**2) * np.geomspace(1e-3, 1e2, 21), key=error)
    found = middle + (right @ x[-1] * values / (values**2 + penalty)) @ along
    return found.reshape(-1, 3) @ np.linalg.inv(matrices[-1]) + centers[-1]


def spline(whole, shape, gap):
    """The mean, warped onto the landmarks seen by the thin-plate spline of three dimensions, whose kernel is r."""
    mean = mean_shape(whole)
    return RBFInterpolator(mean[~gap], shape[~gap], kernel="linear", degree=1)(mean[gap])


def mirroring(shape, gap, pairs):
    """The specimen's own relabelled mirror image, laid on it by the landmarks that both have."""
    partners = np.arange(len(shape))
    partners[pairs] = pairs[:, ::-1]
    image, shared = shape[partners] * [-1, 1, 1], ~gap & ~gap[partners]
    return align(image[shared], shape[shared]).apply(image[gap])


def trial(truth, missing, rivals, **options):
    """For each missing landmark: whether it is covered, our error, and each rival's."""
    given, whole = np.where(missing[..., None], np.nan, truth), truth[~missing.any(axis=1)]
    found = ms.complete(given, check=False, **options)
    broken = [(shape, gap) for shape, gap in zip(given, missing, strict=True) if gap.any()]
    guesses = [found.points[missing], *(np.concatenate([rival(whole, *own) for own in broken]) for rival in rivals)]
    return np.column_stack([found.covers(truth), *np.linalg.norm(guesses - truth[missing], axis=2)])


def accuracy(shapes, sizes):
    print("Specimens | Gaps | Landmarks hidden | In 90% regions | Mean error | Ridge | Spline")
    for count, repeats in sizes:
        for pattern in ("scattered", "broken"):
            rng, rows = np.random.default_rng(count), []
            for _ in range(repeats):
                truth = posed(shapes[rng.choice(len(shapes), count, replace=False)], rng)
                rows.extend(trial(truth, gaps(truth, pattern, rng), [ridge, spline]))
            covered, *errors = np.mean(rows, axis=0)
            print(count, pattern, len(rows), f"{covered:.1%}", *(f"{own:.3f}" for own in errors), sep=" | ", flush=True)


def guenons():
    accuracy(guenon_crania(), [(15, 6), (60, 3), (360, 1)])


def brains():
    accuracy(brain_landmarks(), [(12, 10), (30, 6)])


def symmetry():
    """Each brain in turn loses its five outermost landmarks on one side, and is completed with the help of others."""
    print("Others | Method | In 90% regions | Mean error")
    shapes, rng = brain_landmarks(), np.random.default_rng(0)
    for count in (8, 29):
        rows = {}
        for index, truth in enumerate(posed(shapes, rng)):
            others = rng.permutation(np.delete(shapes, index, axis=0))[:count]
            gap = np.isin(np.arange(len(truth)), BRAIN_PAIRS[5:10, index % 2])
            given, seen, hidden = np.where(gap[:, None], np.nan, truth), np.flatnonzero(~gap), np.flatnonzero(gap)
            found = {"Mirroring": (np.nan, mirroring(given, gap, BRAIN_PAIRS))}
            for name, pairs in [("", None), (", with symmetry", BRAIN_PAIRS)]:
                filled = ms.complete([given, *others], symmetry=pairs, check=False)
                found["complete" + name] = filled.covers(np.array([truth, *others])).mean(), filled.points[0, gap]
                model = ms.build_model(others, symmetry=pairs, check=False)
                term = ms.CorrespondenceEvaluator(model, seen, truth[seen], std=0.1)
                fitted = ms.fit(model, term, draws=150, seed=0, strict=False, progress=False)
                found["build_model and fit" + name] = (
                    fitted.covers(truth[gap], hidden).mean(),
                    fitted.point_mean(hidden),
                )
            for name, (covered, points) in found.items():
                rows.setdefault(name, []).append([covered, np.linalg.norm(points - truth[gap], axis=1).mean()])
        for name, own in rows.items():
            print(count, name, "{:.0%} | {:.2f}".format(*np.mean(own, axis=0)), sep=" | ", flush=True)


def speed():
    """The crania, each about three times with 0.3 mm of noise, and every one without a tenth of its landmarks."""
    rng, crania = np.random.default_rng(0), guenon_crania()
    shapes = posed(rng.normal(crania[np.arange(1000) % len(crania)], 0.3), rng)
    shapes[rng.random(shapes.shape[:2]) < 0.1] = np.nan
    start = time.process_time()
    print(ms.complete(shapes, draws=20), f"With 20 draws, that took {time.process_time() - start:.1f} CPU s.")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for study in (guenons, brains, symmetry, speed):
        if study.__name__ in sys.argv or len(sys.argv) == 1:
            study()
