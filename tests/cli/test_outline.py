import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import SimpleITK

import mcmc_shape as ms
from tests.support.joints import PIXEL, gap, latent, training, unseen

FIT = "outline", "model.h5", "image.tif", "--out", "out", "--no-report"


def save(image, path):
    Path(path).parent.mkdir(exist_ok=True)
    written = SimpleITK.GetImageFromArray(image.array)
    written.SetSpacing(image.spacing)
    SimpleITK.WriteImage(written, path)


@pytest.fixture
def joint(command):
    joint = unseen()[3]
    ms.write_model(latent(), "model.h5")
    save(joint.image, "image.tif")
    save(joint.mask, "mask.png")
    return joint


@pytest.fixture
def folders(command):
    for index, joint in enumerate(training()[:12]):
        save(joint.image, f"images/Case {index}.tif")
        save(joint.mask, f"masks/case {index}_mask.png")
    Path("masks/._case 0_mask.png").write_text("What macOS leaves behind")
    Path("masks/people.csv").write_text("Subject;File\n" + "".join(f"p{i // 2};Case {i}.tif\n" for i in range(12)))


def test_from_masks_to_a_measured_and_drawn_outline(command, joint, folders):
    training = "train-latent", "masks", "--out", "model.h5", "--spacing", PIXEL, "--latent-dim", 5, "--points", 32
    assert "already exists" in command(*training)[1]
    assert command(*training, "--subjects", "masks/people.csv", "--overwrite")[0] == 0
    status, printed = command(*FIT, "--mask", "mask.png", "--joint-space", 0, 1, "--unit", "mm")
    assert status == 0
    assert "Joint space 0 to 1" in printed
    width = json.loads(Path("out/summary.json").read_text())["measurements"]["Joint space 0 to 1"]
    assert width["mean"] == pytest.approx(ms.datasets.JOINT_SPACE(joint.outline), abs=PIXEL)
    assert gap(ms.read_mesh("out/mean.vtp").points, joint.outline) < 0.5 * PIXEL
    assert ms.read_image("out/outline.png").size.min() > 300
    assert "already holds a result" in command(*FIT, "--mask", "mask.png")[1]


def test_lines_are_fitted_from_a_box_in_pixels_or_from_a_start(command, joint):
    corners = np.r_[joint.outline.points.min(axis=0), joint.outline.points.max(axis=0)] / PIXEL
    ms.write_landmarks(ms.Landmarks(joint.start), "start.csv")
    for start in [("--box", *corners.round()), ("--start", "start.csv")]:
        command(*FIT, "--lines", "bright", *start, "--joint-space", "2-8", "32-42", "--draws", 100, "--overwrite")
        posterior = ms.read_posterior("out/posterior.nc")
        assert gap(posterior.point_mean(), joint.outline) < 1.5 * PIXEL
        width = json.loads(Path("out/summary.json").read_text())["measurements"]["Joint space 2-8 to 32-42"]
        assert width["mean"] == pytest.approx(posterior.measure(ms.datasets.JOINT_SPACE).mean)


def test_a_latent_model_is_trained_from_meshes_or_from_one_file_of_specimens(command):
    Path("shapes").mkdir()
    for index, joint in enumerate(training()[:8]):
        ms.write_mesh(joint.outline, f"shapes/{index}.vtp")
    rows = [
        f"{i},p{k},{x},{y}\n" for i, joint in enumerate(training()[:8]) for k, (x, y) in enumerate(joint.outline[::8])
    ]
    Path("all.csv").write_text("specimen,name,x,y\n" + "".join(rows))
    for source, count in [("shapes", 64), ("all.csv", 8)]:
        assert (
            "from 8 shapes"
            in command("train-latent", source, "--out", f"{count}.h5", "--latent-dim", 2, "--no-bayesian")[1]
        )
        assert ms.read_model(f"{count}.h5").n_points == count


def test_a_unet_is_trained_and_used(command, joint, folders):
    pytest.importorskip("torch", reason="the U-net needs torch: pip install 'mcmc-shape[unet]'").set_num_threads(1)
    options = "--out", "net.h5", "--epochs", 12, "--shrink", 1.5, "--subjects", "masks/people.csv"
    assert "on 4 images left out" in command("train-unet", "images", "masks", *options)[1]
    command(*FIT, "--unet", "net.h5", "--draws", 100)
    assert gap(ms.read_mesh("out/mean.vtp").points, joint.outline) < PIXEL


def test_mistakes_in_training_are_named(command, folders):
    Path("few.csv").write_text("file,subject\ncase 0,a\n")
    shutil.copytree("masks", "fewer", ignore=shutil.ignore_patterns("case 7*"))
    for arguments, message in [
        (("train-latent", "masks", "--latent-dim", 11), "Too few training shapes"),
        (("train-latent", "masks", "--labels", "1,3"), "case 0_mask.png has no pixel with the label 3"),
        (("train-latent", "masks", "--labels", "1-2"), "takes whole numbers"),
        (("train-latent", "masks", "--subjects", "few.csv"), "gives no subject for 'case 10_mask.png'"),
        (("train-latent", "images"), "more like a picture"),
        (("train-latent", "nowhere"), "neither a file nor a folder"),
        (("train-unet", "images", "fewer"), "goes with the images 'Case 7.tif'"),
    ]:
        status, printed = command(*arguments, "--out", "new.h5")
        assert (status, message in printed) == (1, True), printed
    assert "ends in .h5" in command("train-latent", "masks", "--out", "new.txt")[1]
    assert not Path("new.h5").exists()


def test_mistakes_in_fitting_are_named(command, joint):
    for options, message in [
        ((), "exactly one source of edges"),
        (("--lines", "bright"), "do not say where to look"),
        (("--lines", "bright", "--box", 500, 500, 540, 590), "start lies outside the image"),
        (("--mask", "mask.png", "--spacing", 1), "Check the image's spacing"),
        (("--mask", "mask.png", "--labels", "7"), "no edges"),
        (("--mask", "mask.png", "--joint-space", "2-8", "60-70"), "vertices 0-63"),
        (("--mask", "mask.png", "--joint-space", 1, 2), "has 2, counted from 0"),
    ]:
        status, printed = command(*FIT, *options)
        assert (status, message in printed) == (1, True), printed
    assert not Path("out").exists()
