import json
from pathlib import Path

import numpy as np
import pytest

import mcmc_shape as ms
from tests.models.examples import covariance, draw, landmark_population, lumpy, raw_scan, scattered

NAMES = [f"L{row}" for row in range(20)]
IDS = [0, 25, 50, 75]


@pytest.fixture
def shapes(command, rng):
    """Twelve landmark files in the folder `subjects`."""
    found = scattered(draw(landmark_population(rng), 12, rng), rng)
    Path("subjects").mkdir()
    for index, shape in enumerate(found):
        ms.write_landmarks(ms.Landmarks(shape, NAMES), f"subjects/s{index:02}.json")
    return found


@pytest.fixture
def scans(command, rng):
    """A template, and three outlines with their landmarks in the folder `scans`."""
    ms.write_mesh(lumpy(2), "template.vtp")
    ms.write_landmarks(ms.Landmarks(lumpy(2)[IDS], "abcd"), "template.json")
    Path("scans").mkdir()
    for name in ("a.1", "b", "c"):
        scan, truth = raw_scan(2, rng)
        ms.write_mesh(scan, f"scans/{name}.vtp")
        ms.write_landmarks(ms.Landmarks(truth[IDS], "abcd"), f"scans/{name}{'.mrk.json' if name == 'b' else '.csv'}")
    return "build", "scans", "--template", "template.vtp", "--template-landmarks", "template.json", "--out", "m.h5"


def test_a_folder_of_landmarks_gives_a_model_that_can_be_fitted(command, shapes):
    status, text = command("build", "subjects", "--out", "models/m.h5", "--rank", 4, "--quality")
    assert (status, str(ms.model_quality(shapes)) in text) == (0, True)
    model, expected = ms.read_model("models/m.h5"), ms.build_model(shapes, rank=4)
    np.testing.assert_allclose(covariance(model), covariance(expected), atol=1e-4)
    assert model.noise_variance == pytest.approx(expected.noise_variance)
    marks = "--model-landmarks", "models/m.landmarks.json", "--landmarks", "subjects/s03.json"
    assert command("fit", "models/m.h5", *marks, "--std", 1, "--no-report", "--out", "fit")[0] == 0


def test_a_tps_file_with_gaps(command, shapes):
    shapes[2, 5] = -1
    blocks = [["LM3=20", *(" ".join(map(str, row)) for row in shape), f"ID=s{i}"] for i, shape in enumerate(shapes)]
    Path("all.tps").write_text("\n".join(line for block in blocks for line in block))
    status, text = command("build", "all.tps", "--out", "m.h5")
    assert (status, "--no-negative-missing" in text) == (1, True)
    Path("all.tps").write_text(Path("all.tps").read_text().replace("-1.0 -1.0 -1.0", "NA NA NA"))
    assert command("build", "all.tps", "--out", "m.h5")[0] == 0
    assert len(ms.read_landmarks("m.landmarks.json")) == 20


def test_a_faulty_shape_is_named_by_its_file(command, shapes):
    ms.write_landmarks(ms.Landmarks(shapes[7] * 1000, NAMES), "subjects/s07.json")
    status, text = command("build", "subjects", "--out", "m.h5")
    assert (status, text.count("\n"), Path("m.h5").exists()) == (1, 1, False)
    assert "s07.json' is" in text
    assert "add --scale" in text


def test_nothing_is_replaced_unless_asked(command, shapes):
    for name in ("m.h5", "m.landmarks.json"):
        Path(name).write_text("mine")
        assert command("build", "subjects", "--out", "m.h5")[0] == 1
        assert Path(name).read_text() == "mine"
        Path(name).unlink()
    Path("m.h5").write_text("mine")
    assert command("build", "subjects", "--out", "m.h5", "--overwrite")[0] == 0
    assert ms.read_model("m.h5").rank == 11


def test_raw_scans_are_refused_without_a_template_and_registered_with_one(command, scans):
    status, text = command("build", "scans", "template.vtp", "--out", "m.h5")
    assert (status, "with --template" in text) == (1, True)
    assert command(*scans)[0] == 0
    assert sorted(path.name for path in Path("m.registered").iterdir()) == ["a.1.vtp", "b.vtp", "c.vtp"]
    model = ms.read_model("m.h5")
    np.testing.assert_allclose(ms.read_landmarks("m.landmarks.json").points, model.mean[IDS], atol=1e-3)
    assert command("build", "m.registered", "--out", "again.h5")[0] == 0
    np.testing.assert_allclose(ms.read_model("again.h5").mean, model.mean, atol=1e-3)

    Path("scans/c.vtp").write_text("damaged")
    status, text = command(*scans, "--overwrite")
    assert (status, "Left out scans/c.vtp" in text, "from 2 shapes" in text) == (3, True, True)
    assert not Path("m.registered/c.vtp").exists()


def test_a_scan_needs_exactly_one_landmark_file(command, scans):
    Path("scans/c.csv").rename("scans/b.csv")
    assert "goes with the scans 'c.vtp'" in command(*scans)[1]
    Path("scans/c.vtp").unlink()
    assert "could both be" in command(*scans)[1]


def test_a_template_alone_gives_a_kernel_model(command, scans):
    assert command("build", *scans[2:], "--kernel", "5/50", "--kernel", " .5 / 1e1", "--rank", 12)[0] == 0
    expected = ms.build_gp_model(lumpy(2), ms.GaussianKernel(5, 50) + ms.GaussianKernel(0.5, 10), 12)
    np.testing.assert_allclose(covariance(ms.read_model("m.h5")), covariance(expected), atol=1e-3)
    assert command("build", "--template", "template.vtp", "--out", "default.h5")[0] == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("build --out m.h5", "or --template"),
        ("build subjects --out m.vtk", "ends in .h5"),
        ("build subjects subjects/s01.json --out m.h5", "given twice"),
        ("build subjects/s01.json --out m.h5", "`mcmc-shape build`, as --template"),
        ("build subjects --kernel 5/50 --out m.h5", "--kernel needs --template"),
        ("build --template t.ply --kernel 5,50 --out m.h5", "as in 5/50"),
        ("build --template t.ply --scale --out m.h5", "--scale needs files"),
        ("build subjects --rank 3 --variance 0.9 --out m.h5", "either --rank"),
        ("calibrate subjects --out c.txt", "ends in .json"),
        ("calibrate subjects --out subjects/s01.json", "already exists"),
        ("calibrate subjects --level 90", "probabilities"),
        ("calibrate subjects --model-landmarks subjects/s01.json", "needs a model"),
    ],
)
def test_mistakes_get_one_message(command, shapes, arguments, message):
    status, text = command(*arguments.split())
    assert (status, text.count("\n")) == (1, 1)
    assert message in text


def test_calibrating_shapes_gives_the_library_s_figures(command, shapes):
    status, text = command("calibrate", "subjects", "--hide", "most", "--level", 0.9, "--trials", 12, "--out", "c.json")
    written = json.loads(Path("c.json").read_text())
    assert (written["format_version"], written["subjects"][0]) == (1, "subjects/s00.json")
    assert (status, f"{written['score']:.3g}" in text) == (0 if written["honest"] else 3, True)
    assert written["coverage"] == pytest.approx(ms.calibrate(shapes, hide="most", levels=[0.9], trials=12).coverage)
    assert f"{written['coverage'][0]:.0%}" in text


def test_calibrating_a_model_that_is_too_sure_ends_with_status_3(command, shapes):
    model = ms.build_model(shapes[:4], residual=False)
    ms.write_model(model, "m.h5")
    ms.write_landmarks(ms.Landmarks(model.mean[:6], NAMES[:6]), "marks.json")
    options = "--model-landmarks", "marks.json", "--trials", 12, "--no-discrepancy"
    status, text = command("calibrate", "m.h5", *options)
    assert (status, "simulated" in text) == (0, True)
    status, text = command("calibrate", "m.h5", "subjects", *options)
    assert (status, "too narrow" in text, "interval score" in text) == (3, True, True)


def test_an_unclear_calibration_ends_with_status_3(command, shapes):
    status, text = command("calibrate", "subjects", "--hide", "most", "--trials", 1)
    assert (status, "cannot tell" in text) == (3, True)
