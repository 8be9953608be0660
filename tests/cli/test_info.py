from pathlib import Path

import numpy as np
import pytest
import typer
from typer.testing import CliRunner

import mcmc_shape as ms
from mcmc_shape.cli.info import info


def run(*arguments):
    app = typer.Typer()
    app.command()(info)
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).output


@pytest.mark.parametrize("name", ["a.h5", "a.h5.json", "a.json"])
def test_a_models_shares_are_those_of_its_covariance(tmp_path, name):
    basis = np.zeros((9, 3))
    basis[0, :2], basis[1, 2] = 2, 1  # Two parallel columns make one component of variance 8.
    ms.write_model(ms.ShapeModel(np.eye(3), basis), tmp_path / name)
    output = run(tmp_path / name)
    assert "rank 3" in output
    assert "Total variance: 9," in output
    assert "88.9%, 11.1%, 0.0%" in output
    assert "implied by its modes" in output


def test_names_are_printed_as_text(tmp_path):
    marks = ms.Landmarks([[1, 2, 3], [np.nan] * 3], ["[red]a[/b]", "\x1b[2J"])
    ms.write_landmarks(marks, tmp_path / "a.mrk.json")
    output = run(tmp_path / "a.mrk.json")
    assert "[red]a[/b]  (1, 2, 3)" in output
    assert r"\x1b[2J" in output
    assert "not placed" in output


def test_several_files(tmp_path):
    ms.write_mesh(ms.Mesh([[0, 0], [3, 0], [0, 4]], [[0, 1], [1, 2], [2, 0]]), tmp_path / "a.ply")
    (tmp_path / "b.tps").write_text("LM=2\n1 2\n-1 -1\nLM=2\n1 2\n3 4\n")
    output = run(tmp_path / "a.ply", tmp_path / "b.tps", "--negative-missing")
    assert "Closed, with length 12, enclosing 6" in output
    assert "2 specimens with 2 landmarks each in 2D" in output
    assert "Missing landmarks: 1 of 4" in output


def test_samples(data):
    assert "Total variance: 208,595" in run(data / "femur/femur_gp_model_50-components.h5")
    folders = ("femur", "asm_torus", "vertebrae", "brain_landmarks", "trilobites", "formats")
    paths = [path for folder in folders for path in (data / folder).iterdir()]
    thigh = run(data / "femur/femur_ct.nii")
    assert "86 x 86 x 182 pixels, with spacing (1.7, 1.7, 3)" in thigh
    assert "centre: (-72.8574, -72.8574, -273)" in thigh
    assert sum(not line.startswith(" ") for line in run(*paths).splitlines()) == len(paths)


def test_a_file_that_cannot_be_read_does_not_hide_the_others(command):
    ms.write_landmarks(ms.Landmarks([[1.0, 2.0]]), "a.csv")
    Path("a.h5").write_text("words")
    status, printed = command("info", "a.h5", "a.csv")
    assert (status, "a.h5: it is not a statismo model" in printed, "a.csv: 1 landmark" in printed) == (1, True, True)
