"""Fits to landmarks and scans, on a generated bone."""

import numpy as np

import mcmc_shape as ms
from benchmarks.features import Feature

SEED, RANK, STD, SCAN_NOISE = 41, 100, 2.0, 0.5


def write_bone(points=None):
    """Write and return a model with at least that many points, and its landmarks."""
    model, marks = ms.datasets.bone(RANK)
    if points:
        import pyvista

        coarse = pyvista.PolyData.from_regular_faces(model.mean, model.cells)
        fine = coarse.subdivide(2, "loop")
        fine = fine.decimate(1 - points / fine.n_points)
        kernel = ms.GaussianKernel(std=5, length=300).per_axis([1, 1, 2.5]) + ms.GaussianKernel(std=2, length=70)
        model = ms.build_gp_model(ms.Mesh(fine.points, fine.regular_faces), kernel, RANK, residual=False)
    ms.write_model(model, "model.h5")
    return model, marks


def write_landmarks(model, marks):
    subject = ms.datasets.random_subject(model, marks, STD, SEED)
    ms.write_landmarks(marks, "marks.json")
    ms.write_landmarks(subject.landmarks, "clicks.json")
    return subject


def many_landmarks(factor):
    model, _ = write_bone()
    ids = np.random.default_rng(SEED).choice(model.n_points, 10 * factor, replace=False)
    write_landmarks(model, ms.Landmarks(model.mean[ids], [f"point {each}" for each in ids]))


def many_vertices(factor):
    write_landmarks(*write_bone(22_000 if factor > 1 else None))


def write_scan(model, marks, count):
    """The upper half of a subject as a noisy cloud."""
    subject, rng = write_landmarks(model, marks), np.random.default_rng(SEED)
    corners = subject.shape.points[model.cells[(model.mean[model.cells, 2] > 0).all(axis=1)]]
    areas = np.linalg.norm(np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]), axis=1)
    chosen = corners[rng.choice(len(corners), count, p=areas / areas.sum())]
    points = np.einsum("nk,nkd->nd", rng.dirichlet([1, 1, 1], count), chosen)
    ms.write_mesh(ms.Mesh(points + rng.normal(0, SCAN_NOISE, points.shape)), "scan.ply")


def fit_landmarks():
    model, marks, clicks = ms.read_model("model.h5"), ms.read_landmarks("marks.json"), ms.read_landmarks("clicks.json")
    assert ms.fit(model, ms.CorrespondenceEvaluator(model, marks, clicks), seed=0, progress=False).converged


def fit_scan():
    model = ms.read_model("model.h5")
    assert ms.fit(model, ms.SurfaceEvaluator(model, ms.read_mesh("scan.ply")), seed=0, progress=False).converged


CLICKED = "fit model.h5 --model-landmarks marks.json --landmarks clicks.json --out out"
SCANNED = "fit model.h5 --surface scan.ply --out out"
FEATURES = [
    Feature("landmarks", "Rank 100, unknown noise, 10 landmarks", many_landmarks, fit_landmarks, CLICKED),
    Feature("landmarks-dense", "7 landmarks, 2,200 vertices", many_vertices, fit_landmarks, CLICKED),
    Feature(
        "scan",
        "Half a bone, no landmarks, 50,000 points",
        lambda factor: write_scan(*write_bone(), 50_000 * factor),
        fit_scan,
        SCANNED,
    ),
    Feature(
        "scan-dense",
        "The same, 2,200 vertices",
        lambda factor: write_scan(*write_bone(22_000 if factor > 1 else None), 50_000),
        fit_scan,
        SCANNED,
    ),
]
