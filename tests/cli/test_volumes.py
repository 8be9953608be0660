import json
from pathlib import Path

import numpy as np
import pytest

import mcmc_shape as ms
from tests.support.volumes import distances, pebble, picture, subject, write_series

QUICK = ("--out", "out", "--draws", 20)


@pytest.fixture
def truth(command):
    shape, start = subject(pebble(), 1)
    ms.write_model(pebble(), "model.h5")
    ms.write_image(picture(shape), "ct.nii.gz")
    ms.write_mesh(shape.with_points(start), "start.ply")
    return shape


def error_of(truth, folder="out"):
    return distances(ms.read_mesh(f"{folder}/mean.vtp").points, truth).mean()


def test_train_then_fit_a_dicom_folder(command, truth):
    Path("cases").mkdir()
    for seed in (2, 3):
        ms.write_mesh(shape := subject(pebble(), seed)[0], f"cases/s{seed}.vtk")
        ms.write_image(picture(shape), f"cases/s{seed}.nii.gz")
    train = ("train-profiles", "model.h5", "cases", "cases", "--out", "profiles.h5")
    assert command(*train)[0] == 0
    assert "already exists" in command(*train)[1]
    write_series(image := picture(truth), Path("scan"))
    printed = command(
        "fit", "model.h5", "--image", "scan", "--profiles", "profiles.h5", "--start-mesh", "start.ply", *QUICK
    )[1]
    assert "fit_label.nrrd, fit_probability.nrrd" in printed
    assert error_of(truth) < 0.2
    labels, chances = (ms.read_image(f"out/fit_{name}.nrrd") for name in ("label", "probability"))
    np.testing.assert_allclose(labels.origin, image.origin, atol=1e-4)
    assert np.mean(labels.array == ms.label_map(truth, image).array) > 0.998
    assert np.abs(chances.array - labels.array).mean() < 0.002
    assert "three planes" in Path("out/report.html").read_text(encoding="utf-8")
    assert "a posterior of 4 chains with 20 draws" in command("info", "out/posterior.nc")[1]
    assert "a 3D image of" in command("info", "scan")[1]


def test_a_threshold_and_a_mask_in_a_table(command, truth):
    ms.write_image(ms.label_map(truth, picture(truth)), "mask.nrrd")
    Path("cases.csv").write_text("id,image,threshold,start_mesh\na,ct.nii.gz,500,start.ply\nb,mask.nrrd,,\n")
    command("batch", "model.h5", "cases.csv", "--workers", 1, "--no-report", *QUICK)
    for case in "ab":
        assert error_of(truth, f"out/{case}") < 0.3
        assert Path(f"out/{case}/fit_label.nrrd").exists()


def test_two_x_rays(command, truth):
    ms.write_landmarks(ms.Landmarks(pebble().mean[:8], "abcdefgh"), "marks.json")
    options = ["--model-landmarks", "marks.json", "--xray-std", 0.5, "--no-report"]
    for name, source in [("xray", [900, 0, 0]), ("xray2", [0, 900, 0])]:
        camera = ms.Camera.facing(source, [60, 50, 40], 2000)
        np.savetxt(f"{name}.txt", camera.matrix)
        ms.write_landmarks(ms.Landmarks(camera.project(truth[:8]), "abcdefgh"), f"{name}.csv")
        options += [f"--{name}-landmarks", f"{name}.csv", f"--{name}-camera", f"{name}.txt"]
    assert command("fit", "model.h5", *options, "--out", "out")[0] == 0
    assert error_of(truth) < 0.4
    assert json.loads(Path("out/summary.json").read_text())["inputs"]["xray2_camera"] == "xray2.txt"


@pytest.mark.parametrize(
    ("options", "fault"),
    [
        (["--image", "ct.nii.gz"], "Say how to find the boundary"),
        (["--threshold", 500], "Give --image"),
        (["--image", "ct.nii.gz", "--threshold", 500, "--profiles", "model.h5"], "either"),
        (["--image", "ct.nii.gz", "--profiles", "model.h5"], "holds no profiles"),
        (["--mask", "ct.nii.gz", "--mask-labels", "femur"], "whole numbers"),
        (["--xray-landmarks", "a.csv"], "needs --xray-camera"),
    ],
)
def test_options_that_do_not_go_together(command, truth, options, fault):
    status, printed = command("fit", "model.h5", *options, *QUICK)
    assert (status, printed.count("\n")) == (1, 1)
    assert fault in printed


def test_a_map_in_the_folder_is_not_replaced_unasked(command, truth):
    Path("out").mkdir()
    Path("out/fit_label.nrrd").write_text("edited")
    assert "already holds" in command("fit", "model.h5", "--image", "ct.nii.gz", "--threshold", 500, *QUICK)[1]
