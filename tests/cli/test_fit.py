import json
import subprocess
import sys

import numpy as np
import pytest

import mcmc_shape as ms
from tests.support.problems import PLAIN
from tests.support.scans import small_bone, subject

RESULTS = {"posterior.nc", "summary.json", "mean.vtp"}


def test_a_fit_writes_three_files_that_agree(fit, tmp_path):
    status, printed = fit("--no-discrepancy")
    assert status == 0
    assert printed.startswith("Converged")
    assert RESULTS.issubset(path.name for path in (tmp_path / "out").iterdir())
    posterior, mean = ms.read_posterior("out/posterior.nc"), ms.read_mesh("out/mean.vtp")
    assert json.loads((tmp_path / "out/summary.json").read_text())["verdict"] == posterior.verdict
    np.testing.assert_allclose(mean.points, PLAIN.exact_draws.points(PLAIN.model).mean(axis=0), atol=0.3)
    for name, values in posterior.uncertainty().point_data.items():
        np.testing.assert_allclose(mean.point_data[name], values, rtol=1e-5)


def test_an_unconverged_fit_has_its_own_status_and_is_replaced_only_on_request(fit, tmp_path):
    status, printed = fit("--draws", 10)
    assert (status, "Not converged" in printed) == (3, True)
    before = (tmp_path / "out/summary.json").read_text()
    status, printed = fit("--draws", 20)
    assert (status, "--overwrite" in printed) == (1, True)
    assert (tmp_path / "out/summary.json").read_text() == before
    fit("--draws", 20, "--overwrite")
    assert ms.read_posterior("out/posterior.nc").n_draws == 20


def test_contradictory_data_write_nothing_unless_forced(fit, tmp_path):
    status, printed = fit(seen=PLAIN.seen / 1000)
    assert (status, "units" in printed) == (1, True)
    assert not (tmp_path / "out").exists()
    status, printed = fit("--force", "--draws", 20, seen=PLAIN.seen / 1000)
    assert (status, "Do not trust" in printed) == (3, True)


def test_a_missing_file_is_named_without_a_traceback(command):
    status, printed = command("fit", "absent.h5", "--model-landmarks", "a", "--landmarks", "b", "--out", "out")
    assert status == 1
    assert printed.startswith("Error:")
    assert "absent.h5" in printed


@pytest.mark.parametrize("options", [[], ["--std", 3]])
def test_the_femur_is_fitted(command, data, options):
    names = "gp_model_50-components.h5", "reference.json", "target.json"
    model, marks, seen = (data / f"femur/femur_{name}" for name in names)
    assert command("fit", model, "--model-landmarks", marks, "--landmarks", seen, "--out", "out", *options)[0] == 0
    truth = ms.read_mesh(data / "femur/femur_target.stl")
    gaps = np.linalg.norm(ms.read_mesh("out/mean.vtp").points[::10, None] - truth.points, axis=2).min(axis=1)
    assert gaps.mean() < 5


def test_the_demo_needs_no_input_and_compares_with_the_truth(command, tmp_path):
    (tmp_path / "demo-output").mkdir()
    status, printed = command("demo")
    assert (status, "Converged" in printed, "The truth is" in printed) == (0, True, True)
    assert RESULTS.issubset(path.name for path in (tmp_path / "demo-output-2").iterdir())


def test_the_import_and_the_help_load_nothing_heavy():
    script = (
        "import sys; from mcmc_shape.cli.app import app; app(['--help'], standalone_mode=False); print(*sys.modules)"
    )
    printed = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert "Usage" in printed
    assert not {"scipy", "numba", "pyvista", "xarray", "h5py", "emcee"} & set(printed.split())


def test_a_surface_alone_is_fitted_and_one_in_metres_is_refused(command):
    model, truth = small_bone()[0], subject(0).shape
    ms.write_model(model, "bone.h5")
    ms.write_mesh(truth, "scan.ply")
    assert command("fit", "bone.h5", "--surface", "scan.ply", "--out", "out")[0] == 0
    assert np.linalg.norm(ms.read_mesh("out/mean.vtp").points - truth.points, axis=1).mean() < 2
    ms.write_mesh(ms.Mesh(truth.points / 1000, truth.cells), "metres.ply")
    status, printed = command("fit", "bone.h5", "--surface", "metres.ply", "--out", "other")
    assert (status, "units" in printed) == (1, True)


def test_a_folder_that_cannot_be_made_is_refused_before_the_fit(fit, monkeypatch):
    monkeypatch.delattr("mcmc_shape.workflows.case.Case.fit")
    status, printed = fit("--out", "model.h5/out")
    assert (status, "model.h5 is a file" in printed) == (1, True)
