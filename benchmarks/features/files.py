"""Files, measurements, pictures, checkpoints and cohorts, on a generated bone."""

import shutil
from pathlib import Path

import numpy as np

import mcmc_shape as ms
from benchmarks.features import Feature
from benchmarks.features.fits import CLICKED, SEED, STD, many_vertices, write_bone, write_landmarks
from benchmarks.files import surface

MESHES = [f"mesh.{suffix}" for suffix in ("ply", "stl", "obj", "vtk", "vtp")]
FILES = [*MESHES, "points.csv", "model.h5"]


def demo():
    model, marks = ms.datasets.bone()
    clicks = ms.datasets.random_subject(model, marks, STD, SEED).landmarks
    assert ms.fit(model, ms.CorrespondenceEvaluator(model, marks, clicks, std=STD), seed=0, progress=False).converged


def write_files(mesh, model):
    for name in MESHES:
        ms.write_mesh(mesh, name)
    ms.write_landmarks(ms.Landmarks(mesh.points.round(4)), "points.csv")
    ms.write_model(model, "model.h5")


def every_file(factor):
    mesh = surface(50_000 * factor)
    basis = np.random.default_rng(SEED).standard_normal((mesh.points.size, 20))
    write_files(mesh, ms.ShapeModel(mesh.points, basis, mesh.cells))


def read_files():
    return [*map(ms.read_mesh, FILES[:-1]), ms.read_model("model.h5")]


def fit(**options):
    model, marks, clicks = ms.read_model("model.h5"), ms.read_landmarks("marks.json"), ms.read_landmarks("clicks.json")
    return ms.fit(model, ms.CorrespondenceEvaluator(model, marks, clicks, std=STD), seed=0, progress=False, **options)


def dense_posterior(factor):
    many_vertices(factor)
    fit().save("posterior.nc")


def long_posterior(factor):
    write_landmarks(*write_bone())
    fit(draws=2000 * factor, checkpoint="run.h5").save("posterior.nc")


def measure():
    measures = [ms.Distance("head", "groove"), ms.Area(), ms.Volume(), lambda shape: np.ptp(shape.points[:, 2])]
    return [each.to_dict() for each in ms.read_posterior("posterior.nc").measure_all(measures)]


def read_and_save():
    posterior = ms.read_posterior("posterior.nc")
    posterior.save("out.nc")
    posterior.to_arviz()


def plot():
    from matplotlib import pyplot

    posterior = ms.read_posterior("posterior.nc")
    for name in ("uncertainty", "draws", "landmarks", "trace", "rank", "convergence"):
        getattr(ms.plots, f"plot_{name}")(posterior).figure.savefig(f"out-{name}.png")
    pyplot.close("all")


def resume():
    draws = ms.read_posterior("posterior.nc").n_draws
    fit(draws=2 * draws, checkpoint=shutil.copy("run.h5", "out.h5"))


def cases(factor):
    model, marks = write_bone()
    ms.write_landmarks(marks, "marks.json")
    for number in range(10 * factor):
        ms.write_landmarks(ms.datasets.random_subject(model, marks, STD, SEED + number).landmarks, f"{number}.json")
    Path("cases.csv").write_text("id,landmarks\n" + "".join(f"{n},{n}.json\n" for n in range(10 * factor)))


def batch():
    options = {"measures": [ms.Distance("head", "groove")], "workers": 1, "overwrite": True, "progress": False}
    assert not ms.fit_cohort("model.h5", "cases.csv", "out", model_landmarks="marks.json", std=STD, **options).failed


FEATURES = [
    Feature("demo", "Generate a bone and fit it; nothing is multiplied", lambda factor: None, demo, "demo --out out"),
    Feature(
        "read",
        "Five mesh formats, a table and a model, 50,000 points",
        every_file,
        read_files,
        f"info {' '.join(FILES)}",
    ),
    Feature(
        "write",
        "The same",
        every_file,
        lambda: write_files(ms.read_mesh("mesh.ply"), ms.read_model("model.h5")),
    ),
    Feature(
        "measure",
        "A distance, area, volume and a function, 2,200 vertices",
        dense_posterior,
        measure,
        f"{CLICKED} --std {STD} --distance head groove --area --volume",
    ),
    Feature("save", "Read, save and `to_arviz`, 2,000 draws a chain", long_posterior, read_and_save),
    Feature("plots", "Six pictures as PNG, 2,200 vertices", dense_posterior, plot),
    Feature(
        "report",
        "From a saved posterior, 2,200 vertices",
        dense_posterior,
        lambda: ms.write_report(ms.read_posterior("posterior.nc"), "out.html", [ms.Distance("head", "groove")]),
    ),
    Feature("resume", "Double a checkpoint's 2,000 draws a chain", long_posterior, resume),
    Feature(
        "batch",
        "Landmarks, with reports, 10 cases",
        cases,
        batch,
        f"batch model.h5 cases.csv --model-landmarks marks.json --std {STD} --distance head groove --out out",
    ),
]
