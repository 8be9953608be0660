import csv
import json
from pathlib import Path

import numpy as np
import pytest

import mcmc_shape as ms
from mcmc_shape.workflows.case import Case
from tests.support.cohort import Cohort
from tests.support.problems import PLAIN

DEFINED = """
[regions]
cap = { near = "a", within = 16 }
[parts]
ball = { sphere = "cap" }
[measurements]
Centre = "ball.center"
"=Radius" = "ball.radius"
"""
QUICK = "--draws", 30, "--no-report"


def files(folder="out"):
    return {path.name for path in Path(folder).glob("[!.]*")}


def test_the_exports_and_a_files_measurements_are_those_of_the_draws(fit):
    Path("defined.toml").write_text(DEFINED)
    _, printed = fit("--measurements", "defined.toml", "--export", "all", "--export-draws", 3, "--draws", 30)
    posterior, summary = ms.read_posterior("out/posterior.nc"), json.loads(Path("out/summary.json").read_text())
    cap = ms.Region(near="a", within=16)
    centre = posterior.measure(ms.Sphere(cap).center)
    np.testing.assert_allclose(summary["measurements"]["Centre"]["region"]["radii"], centre.region.radii)
    assert f"Centre: {centre}" in printed
    assert "Centre z" in Path("out/report.html").read_text(encoding="utf-8")

    mean = posterior.point_mean()
    np.testing.assert_allclose(ms.read_mesh("out/mean.ply").points, mean, atol=1e-4)
    assert ms.Volume()(ms.read_mesh("out/mean.stl")) == pytest.approx(ms.Volume()(posterior.mean_shape()), rel=1e-5)
    np.testing.assert_allclose(ms.read_mesh("out/draw_003.ply").points, posterior.shapes(3)[2].points, atol=1e-4)
    table, markups = (ms.read_landmarks(f"out/predicted_landmarks.{ending}") for ending in ("csv", "mrk.json"))
    assert table.names == markups.names == list("abcde")
    np.testing.assert_allclose(markups.points, mean[:5], atol=1e-4)
    np.testing.assert_allclose(table.covariances, posterior.point_covariance(list("abcde")), atol=1e-6)
    np.testing.assert_array_equal(
        np.flatnonzero(ms.read_mesh("out/regions.vtp").point_data["cap"]), posterior.locate(cap).nearest
    )
    assert files() - set(summary["exports"]) == {
        "checkpoint.h5",
        "mean.vtp",
        "posterior.nc",
        "report.html",
        "summary.json",
    }
    assert "pose.tfm" in summary["exports"]


def test_residuals_are_positive_outside_the_fit(tmp_path):
    from mcmc_shape.report.exports import Exports

    model = PLAIN.model
    posterior = ms.Posterior.from_samples(model, [ms.Sample.initial(model)], fixed_pose=True)
    corners = model.mean[model.cells]
    normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    heights = np.linspace(-0.01, 2, len(corners))
    scan = corners.mean(axis=1) + heights[:, None] * normals / np.linalg.norm(normals, axis=1, keepdims=True)
    posterior.likelihoods = [ms.SurfaceEvaluator(model, ms.Mesh(scan))]
    Exports.of("residuals").write(posterior, model.mean_shape(), tmp_path)
    np.testing.assert_allclose(ms.read_mesh(tmp_path / "residuals.vtp").point_data["residual"], heights, atol=1e-4)


def test_exports_never_outlive_their_fit_and_replace_no_file_of_the_users(fit):
    fit("--export", "draws,pose", "--export-draws", 3, *QUICK)
    Path("out/mean.stl").write_text("mine")
    status, printed = fit("--export", "stl", "--resume", *QUICK)
    assert (status, "no fit exported it" in printed) == (1, True)
    fit("--export", "draws", "--export-draws", 1, "--resume", *QUICK)
    assert files() & {"draw_001.ply", "draw_002.ply", "pose.tfm"} == {"draw_001.ply"}
    fit("--overwrite", *QUICK)
    assert ("draw_001.ply" in files(), Path("out/mean.stl").read_text()) == (False, "mine")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--export", "obj"], "stl, ply"),
        (["--export", "residuals"], "needs a scan"),
        (["--export", "draws", "--export-draws", 0], "1 to 999"),
        (["--measurements", "absent.toml"], "absent.toml"),
    ],
)
def test_what_cannot_be_exported_is_refused_before_the_fit(fit, monkeypatch, options, message):
    monkeypatch.setattr("mcmc_shape.workflows.case.fit", None)
    status, printed = fit(*options)
    assert (status, message in printed) == (1, True)


def test_a_study_measures_and_exports_from_its_saved_draws(command, tmp_path, monkeypatch):
    cohort = Cohort(tmp_path, 1)
    Path("defined.toml").write_text(DEFINED)
    typed = "batch", "model.h5", "cases.csv", "--model-landmarks", "marks.json", "--out", "out", "--workers", 1, *QUICK
    command(*typed)
    monkeypatch.delattr(Case, "fit")
    typed += "--measurements", "defined.toml", "--export", "stl,landmarks"
    command(*typed)
    with Path("out/study.csv").open(encoding="utf-8-sig") as table:
        (row,) = csv.DictReader(table)
    sphere, posterior = ms.Sphere(ms.Region(near="a", within=16)), ms.read_posterior("out/s0/posterior.nc")
    assert float(row["Centre y mean"]) == pytest.approx(posterior.measure(sphere.center.y).mean)
    assert "'=Radius 95%" in row
    before = cohort.finished()
    command(*typed)
    assert cohort.finished() == before
    Path("out/s0/mean.stl").unlink()
    command(*typed)
    assert {"mean.stl", "predicted_landmarks.csv"} <= files("out/s0")
