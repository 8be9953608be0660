import hashlib
import json
from pathlib import Path

import numpy as np
import pytest

import mcmc_shape as ms


def test_measurements_are_printed_and_saved_and_agree_with_the_draws(fit, tmp_path):
    status, printed = fit("--distance", "a", "B", "--distance", "a", "vertex:6", "--angle", *"abc", "--unit", "mm")
    found = json.loads((tmp_path / "out/summary.json").read_text())["measurements"]
    assert (status, list(found)) == (0, ["Distance(a, B)", "Distance(a, vertex:6)", "Angle(a, b, c)"])
    posterior = ms.read_posterior("out/posterior.nc")
    a, b, c, vertex = np.moveaxis(posterior.points([0, 1, 2, 6]), 2, 0)
    cosine = np.vecdot(a - b, c - b) / np.linalg.norm(a - b, axis=-1) / np.linalg.norm(c - b, axis=-1)
    expected = np.linalg.norm(a - b, axis=-1), np.linalg.norm(a - vertex, axis=-1), np.degrees(np.arccos(cosine))
    for row, values in zip(found.values(), expected, strict=True):
        np.testing.assert_allclose([row["mean"], *row["interval"]], [values.mean(), *np.quantile(values, [0.05, 0.95])])
    assert [row["unit"] for row in found.values()] == ["mm", "mm", "degrees"]
    assert f"Distance(a, B): {posterior.measure(ms.Distance('a', 'b'))}" in printed


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--distance", "a", "z"], "'a', 'b', 'c', 'd', 'e'"),
        (["--distance", "a", "vertex:99999"], "99999"),
        (["--angle", "a", "a", "b"], "different places"),
    ],
)
def test_a_measurement_that_cannot_be_made_is_refused_before_the_fit(fit, monkeypatch, options, message):
    monkeypatch.setattr("mcmc_shape.workflows.case.fit", None)
    status, printed = fit(*options)
    assert (status, message in printed) == (1, True)


def test_a_run_too_short_for_an_error_estimate_is_still_written(fit, tmp_path):
    status, printed = fit("--distance", "a", "b", "--draws", 3)
    assert (status, "NOT CONVERGED" in printed) == (3, True)
    assert json.loads((tmp_path / "out/summary.json").read_text())["measurements"]["Distance(a, b)"]["mcse"] is None


def test_area_and_volume_have_their_units(fit):
    fit("--area", "--volume", "--unit", "cm", "--draws", 50)
    posterior, found = ms.read_posterior("out/posterior.nc"), json.loads(Path("out/summary.json").read_text())
    for measure, unit in [(ms.Area(), "cm²"), (ms.Volume(), "cm³")]:
        row = found["measurements"][measure.name]
        assert (row["mean"], row["unit"]) == (pytest.approx(np.mean(list(map(measure, posterior.shapes(200))))), unit)


def test_the_report_shows_the_command_and_never_outlives_its_fit(fit):
    fit("--distance", "a", "b", "--draws", 20)
    assert "--distance a b --draws 20" in Path("out/report.html").read_text(encoding="utf-8")
    assert hashlib.sha256(Path("seen.json").read_bytes()).hexdigest() in Path("out/report.html").read_text("utf-8")
    _, printed = fit("--draws", 30, "--no-report", "--overwrite")
    assert (Path("out/report.html").exists(), "report.html" in printed) == (False, False)


def test_the_demo_leaves_a_model_of_the_users_alone(command):
    Path("model.h5").write_text("mine")
    status, printed = command("demo", "--out", ".")
    assert (status, "model.h5 already exists" in printed, Path("model.h5").read_text()) == (1, True, "mine")
