import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import mcmc_shape as ms
from tests.support.masks import labelled

BUILD = "build", "masks", "--labels", "1,2", "--out", "m.h5"


def write_masks(count, dim, rng, suffix=".nii.gz"):
    """Masks in the folder `masks`, and their images in `images`."""
    for folder in ("masks", "images"):
        Path(folder).mkdir()
    for index in range(count):
        mask, _ = labelled(dim, rng)
        ms.write_image(mask, f"masks/s.{index}{suffix}")
        brightness = rng.normal(np.isin(mask.array, [1, 2]), 0.1).astype(np.float32)
        ms.write_image(mask.with_array(brightness), f"images/s.{index}.nrrd")


def test_masks_give_a_model_and_then_profiles_though_one_is_empty(command, rng):
    write_masks(4, 3, rng)
    ms.write_image(ms.Image(np.zeros((4, 4, 4), np.uint8)), "masks/s.3.nii.gz")
    Path("masks/cases.csv").write_text("id,age\ns.0,50\n")
    status, text = command(*BUILD)
    assert (status, "Left out masks/s.3.nii.gz" in text, "most typical" in text) == (3, True, True)
    assert sorted(path.name for path in Path("m.registered").iterdir()) == ["s.0.vtp", "s.1.vtp", "s.2.vtp"]
    mask = ms.read_image("masks/s.1.nii.gz")
    found, truth = ms.label_map(ms.read_mesh("m.registered/s.1.vtp"), mask).array > 0, np.isin(mask.array, [1, 2])
    assert (found != truth).sum() < 0.04 * truth.sum()
    status, text = command("train-profiles", "m.h5", "images", "m.registered", "--out", "p.h5")
    assert (status, "Passing over 's.3.nrrd'" in text) == (0, True)


def test_a_picture_can_be_the_template_and_takes_a_spacing(command, rng):
    write_masks(3, 2, rng, ".png")
    assert command(*BUILD, "--template", "masks/s.0.png")[0] == 0
    alone = "build", "--template", "masks/s.0.png", "--labels", "1,2", "--rank", 5
    for spacing in (1, 3):
        assert command(*alone, "--spacing", spacing, "--out", f"{spacing}.h5")[0] == 0
    assert ms.read_model("3.h5").radius == pytest.approx(3 * ms.read_model("1.h5").radius)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("masks", "several labels: 1, 2, 3. Say which of them make up the subject, with --labels."),
        ("masks --labels 7", "does not have the labels [7]"),
        ("masks --labels front", "whole numbers"),
        ("images", "more like an image"),
        ("masks --labels 1 --template-landmarks a.json", "needs --template"),
        ("a.json --labels 1", "--labels needs masks"),
    ],
)
def test_mistakes_get_one_message_and_leave_nothing_behind(command, rng, arguments, message):
    write_masks(3, 2, rng, ".nrrd")
    Path("a.json").write_text("[]")
    status, text = command("build", *arguments.split(), "--out", "m.h5")
    assert (status, text.count("\n")) == (1, 1)
    assert message in text
    assert sorted(path.name for path in Path().iterdir()) == ["a.json", "images", "masks"]


def test_a_folder_of_the_user_s_own_is_not_taken_for_unfinished_work(command, rng):
    write_masks(3, 2, rng, ".nrrd")
    Path("m.registered").mkdir()
    Path("m.registered/mine.vtp").write_text("mine")
    status, text = command(*BUILD)
    assert (status, "already exists" in text, Path("m.registered/mine.vtp").read_text()) == (1, True, "mine")


def test_a_killed_build_goes_on_from_the_scans_that_it_finished(command, rng):
    write_masks(8, 2, rng, ".nrrd")
    work = Path("m.registered/.checkpoint")
    with subprocess.Popen([sys.executable, "-c", "from mcmc_shape.cli.app import main; main()", *BUILD]) as victim:
        while victim.poll() is None and len(list(work.glob("[!.]*.h5"))) < 2:
            time.sleep(0.005)
        victim.kill()
    finished = len(list(work.glob("[!.]*.h5")))
    assert (2 <= finished < 8, Path("m.h5").exists()) == (True, False)
    status, text = command(*BUILD)
    assert (status, f"had finished {finished} of the scans" in text) == (0, True)
    assert list(Path().rglob(".*")) == []
    assert command(*BUILD[:-1], "unbroken.h5")[0] == 0
    np.testing.assert_array_equal(ms.read_model("m.h5").mean, ms.read_model("unbroken.h5").mean)
