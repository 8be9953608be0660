"""Building, checking and using models, on populations that no kernel describes."""

from pathlib import Path

import numpy as np

import mcmc_shape as ms
from benchmarks.features import Feature
from benchmarks.features.fits import write_bone, write_landmarks

SEED = 58


def lumpy(points):
    """A closed surface with no symmetry, of about that many points."""
    import pyvista

    side = round(points**0.5)
    sphere = pyvista.Sphere(radius=1, theta_resolution=side, phi_resolution=side + 2)
    x, y, z = sphere.points.T
    radii = 1 + 0.25 * x * y + 0.2 * np.sin(3 * z + 1) + 0.15 * np.cos(3 * x + 2)
    return ms.Mesh(sphere.points * radii[:, None] * [20, 30, 45], sphere.regular_faces)


def subjects(points, count):
    """Stretched and dented copies of the points, each in a pose of its own."""
    from scipy.spatial.transform import Rotation

    rng = np.random.default_rng(SEED)
    for _ in range(count):
        waves = rng.normal(0, 1, (3, 24)) / (lengths := np.geomspace(4, 40, 24))
        moves = np.sin(points @ waves + rng.uniform(0, 7, 24)) @ rng.normal(0, lengths[:, None] / 60, (24, 3))
        turn = Rotation.from_quat(rng.standard_normal(4)).as_matrix()
        yield (points * rng.lognormal(0, 0.05, 3) + moves) @ turn + rng.normal(0, 100, 3)


def write_meshes(count, points):
    template = lumpy(points)
    Path("shapes").mkdir()
    for number, shape in enumerate(subjects(template.points, count)):
        ms.write_mesh(template.with_points(shape), f"shapes/{number:04}.ply")


def write_landmark_sets(count):
    Path("shapes").mkdir()
    rng, names = np.random.default_rng(SEED), [f"point {each}" for each in range(30)]
    for number, shape in enumerate(subjects(rng.permutation(lumpy(900).points)[:30], count)):
        kept = np.flatnonzero(rng.random(30) > 0.03)
        ms.write_landmarks(ms.Landmarks(shape, names).select(kept), f"shapes/{number:04}.json")


def write_scans(factor):
    write_meshes(4, 10_000 * factor)
    ms.write_mesh(lumpy(3000), "template.ply")


def shapes(read):
    return [read(path) for path in sorted(Path("shapes").iterdir())]


def build(read):
    ms.write_model(ms.build_model(shapes(read)), "out.h5")


def build_from_kernel():
    ms.write_model(ms.build_gp_model(ms.read_mesh("template.ply"), rank=200), "out.h5")


def build_from_scans():
    found = ms.register(ms.read_mesh("template.ply"), shapes(Path), progress=False)
    assert not found.failures
    ms.write_model(ms.build_model(found), "out.h5")


def calibrate():
    assert ms.calibrate(shapes(ms.read_landmarks), progress=False).honest


def write_fit(factor):
    model, marks = write_bone(22_000 if factor > 1 else None)
    clicks = write_landmarks(model, marks).landmarks
    ms.fit(model, ms.CorrespondenceEvaluator(model, marks, clicks, 2), seed=0, progress=False).save("posterior.nc")


BUILD = "build shapes --out out.h5"
FEATURES = [
    Feature(
        "build-landmarks",
        "30 landmarks, 3% missing, 50 shapes",
        lambda factor: write_landmark_sets(50 * factor),
        lambda: build(ms.read_landmarks),
        BUILD,
    ),
    Feature(
        "build-meshes",
        "5,000 vertices, 50 shapes",
        lambda factor: write_meshes(50 * factor, 5000),
        lambda: build(ms.read_mesh),
        BUILD,
    ),
    Feature(
        "build-dense",
        "50 shapes, 5,000 vertices",
        lambda factor: write_meshes(50, 5000 * factor),
        lambda: build(ms.read_mesh),
        BUILD,
    ),
    Feature(
        "build-kernel",
        "Rank 200, 5,000 vertices",
        lambda factor: ms.write_mesh(lumpy(5000 * factor), "template.ply"),
        build_from_kernel,
        "build --template template.ply --rank 200 --out out.h5",
    ),
    Feature(
        "build-scans",
        "4 raw scans, no landmarks, 10,000 vertices",
        write_scans,
        build_from_scans,
        f"{BUILD} --template template.ply",
    ),
    Feature(
        "calibrate",
        "90 fits, 30 landmarks, 3% missing, 50 shapes",
        lambda factor: write_landmark_sets(50 * factor),
        calibrate,
        "calibrate shapes",
    ),
    Feature(
        "mirror",
        "Rank 100, 2,200 vertices",
        lambda factor: write_bone(22_000 if factor > 1 else None),
        lambda: ms.write_model(ms.mirror_model(ms.read_model("model.h5")), "out.h5"),
        "mirror model.h5 --out out.h5",
    ),
    Feature(
        "next-landmark",
        "A plan of 3 for the volume, 2,200 vertices",
        write_fit,
        lambda: ms.suggest_landmarks(ms.read_posterior("posterior.nc"), measurement=ms.Volume(), plan=3),
    ),
]
