"""Files of landmarks as morphometricians have them, through every command that reads them."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest

import mcmc_shape as ms
from mcmc_shape.geometry.pose import align
from tests.models.examples import draw, landmark_population, raw_scan, scattered

ON_MODEL = "m.h5 --model-landmarks m.landmarks.json --std 0.5 --no-report --draws 200"
FIT, BATCH = f"fit {ON_MODEL} --out one --overwrite --landmarks", f"batch {ON_MODEL} --out study --workers 1"


def write_tps(path, shapes, ids=None, *, scales=None, curve=0):
    lines = []
    for index, shape in enumerate(shapes):
        rows = [" ".join(map(str, point)) for point in shape]
        lines += [f"LM={len(rows) - curve}", *rows[: len(rows) - curve]]
        lines += ["CURVES=1", f"POINTS={curve}", *rows[-curve:]] if curve else []
        lines += [f"ID={ids[index]}"] if ids else []
        lines += [f"SCALE={scales[index]}"] if scales and scales[index] else []
    Path(path).write_text("\n".join(lines) + "\n")


def fitted(folder="one"):
    return ms.read_mesh(f"{folder}/mean.vtp").points


def study_ids():
    with Path("study/study.csv").open(newline="") as file:
        return [row["id"] for row in csv.DictReader(file)]


@pytest.fixture
def run(command):
    return lambda line: command(*line.split())


@pytest.fixture
def shapes(run, rng):
    """Twelve shapes of 8 points, far apart and with positive coordinates, and their model."""
    found = scattered(draw(landmark_population(rng, 8, 2), 12, rng), rng) + 1000
    write_tps("all.tps", found, [f"s{index}" for index in range(12)])
    assert run("build all.tps --out m.h5")[0] == 0
    return found


@pytest.mark.parametrize(
    ("spoil", "option"),
    [
        (lambda shape: write_tps("x.tps", [np.vstack([[-1, -1], shape[1:]])]), "--negative-missing"),
        (lambda shape: write_tps("x.tps", [shape], curve=4), "--curves"),
        (lambda shape: write_tps("x.tps", [shape + 50, shape], "ab"), "--specimen b"),
        (lambda shape: write_tps("x.tps", [shape, shape], "ab", scales=[2, None]), "--no-tps-scale --specimen a"),
    ],
)
def test_the_option_that_a_refusal_names_gives_the_fit(run, shapes, spoil, option):
    spoil(shapes[3])
    status, printed = run(f"{FIT} x.tps")
    assert (status, option.split()[0] in printed) == (1, True)
    run(f"{FIT} x.tps {option}")
    np.testing.assert_allclose(fitted()[1:], shapes[3, 1:], atol=2)


def test_a_specimen_is_chosen_by_its_position_where_ids_do_not_tell(run, shapes):
    write_tps("x.tps", shapes[:3], "aab")
    for wanted, words in [("a", "2 of its specimens"), ("number:4", "none of its"), ("number:0", "none of its")]:
        assert words in run(f"{FIT} x.tps --specimen {wanted}")[1]
    run(f"{FIT} x.tps --specimen number:2")
    np.testing.assert_allclose(fitted(), shapes[1], atol=2)
    run(f"{BATCH} x.tps")
    assert study_ids() == ["x-1", "x-2", "x-3"]
    np.testing.assert_allclose(fitted("study/x-2"), shapes[1], atol=2)


def test_one_unknown_coordinate_leaves_the_others_to_fit(run, shapes):
    shapes[0, 2, 1] = np.nan
    ms.write_landmarks(ms.Landmarks(shapes[0], "12345678"), "x.csv")
    assert "unknown: '3'" in run(f"{FIT} x.csv")[1]
    assert ms.read_posterior("one/posterior.nc").landmarks[0].pairs.noise.n_observed == 15


def test_names_that_differ_are_paired_by_number_or_on_request_by_order(run, shapes):
    ms.write_landmarks(ms.Landmarks(shapes[0], [f"F_1-{n}" for n in range(1, 9)]).select(range(7, -1, -1)), "x.fcsv")
    run(f"{FIT} x.fcsv")
    np.testing.assert_allclose(fitted(), shapes[0], atol=2)
    ms.write_landmarks(ms.Landmarks(shapes[1], "abcdefgh"), "x.fcsv")
    assert "add --by-order" in run(f"{FIT} x.fcsv")[1]
    run(f"{FIT} x.fcsv --by-order")
    np.testing.assert_allclose(fitted(), shapes[1], atol=2)


def test_the_models_landmarks_have_a_coordinate_system_of_their_own(run, shapes):
    marks = ms.read_landmarks("m.landmarks.json")
    ms.write_landmarks(ms.Landmarks(-marks.points, marks.names), "m.landmarks.json")
    assert "--model-landmarks-space" in run(f"{FIT} all.tps --specimen s2")[1]
    run(f"{FIT} all.tps --specimen s2 --model-landmarks-space RAS --distance 1 2")
    np.testing.assert_allclose(fitted(), shapes[2], atol=2)


def test_a_study_of_specimens_fits_each_and_then_only_those_that_are_new_or_changed(run, shapes):
    write_tps("x.tps", shapes[:3], "abc")
    run(f"{BATCH} x.tps")
    write_tps("x.tps", shapes[[4, 0, 1, 5]], "dabc")
    assert "2 of them had been fitted before" in run(f"{BATCH} x.tps")[1]
    for name, row in zip("dabc", [4, 0, 1, 5], strict=True):
        np.testing.assert_allclose(fitted(f"study/{name}"), shapes[row], atol=2)


def test_a_table_of_coordinates_is_told_from_a_table_of_cases(run, shapes):
    rows = [f"p{index},{row + 1},{x},{y}" for index in range(2) for row, (x, y) in enumerate(shapes[index])]
    Path("x.csv").write_text("\n".join(["specimen,landmark,x,y", *rows]))
    run(f"{BATCH} x.csv")
    Path("cases.csv").write_text("id,landmarks,specimen,x,y\ns5,all.tps,,1,2\nmine,all.tps,s6,3,4\n")
    run(f"{BATCH} cases.csv")
    for name, row in [("p1", 1), ("s5", 5), ("mine", 6)]:
        np.testing.assert_allclose(fitted(f"study/{name}"), shapes[row], atol=2)


def test_another_file_with_the_same_ids_replaces_no_result(run, shapes):
    write_tps("first.tps", shapes[:2], "01")
    write_tps("second.tps", shapes[2:4], "01")
    run(f"{BATCH} first.tps")
    status, printed = run(f"{BATCH} second.tps")
    assert (status, "'0', '1' from another table" in printed) == (1, True)
    np.testing.assert_allclose(fitted("study/0"), shapes[0], atol=2)


def test_specimens_without_a_scale_serve_where_size_does_not_count(run, shapes):
    write_tps("x.tps", shapes, scales=[0.02] * 11 + [None])
    assert "--no-tps-scale" in run("build x.tps --out x.h5")[1]
    assert "12 specimens" in run("info x.tps")[1]
    assert "in pixels" in run("build x.tps --scale --out x.h5")[1]
    np.testing.assert_allclose(ms.read_model("x.h5").mean, ms.build_model(shapes, scale=True).mean, atol=1e-3)
    write_tps("x.tps", shapes, scales=[0.02] * 12)
    run("build x.tps --scale --out x.h5 --overwrite")
    assert ms.read_model("x.h5").radius == pytest.approx(0.02 * ms.build_model(shapes, scale=True).radius, rel=1e-4)


def test_the_other_sides_specimens_are_reflected_on_request(run, shapes):
    shapes[[1, 4], :, 0] *= -1
    write_tps("x.tps", shapes, [f"wing{index}" for index in range(12)])
    for command in ("build x.tps --out x.h5", "calibrate x.tps", "train-latent x.tps --latent-dim 2 --out x.h5"):
        status, printed = run(command)
        assert (status, "'x.tps: wing1', 'x.tps: wing4' are" in printed, "add --reflect" in printed) == (1, True, True)
    assert "Reflected 'x.tps: wing1', 'x.tps: wing4'." in run("build x.tps --reflect --out x.h5")[1]
    np.testing.assert_allclose(ms.read_model("x.h5").mean, ms.read_model("m.h5").mean, atol=1e-3)


def test_a_code_for_a_missing_point_is_named_by_its_specimen(run, shapes):
    shapes[4, 7] = 0
    write_tps("x.tps", shapes, [f"p{index}" for index in range(12)])
    status, printed = run("build x.tps --out x.h5")
    assert (status, "'x.tps: p4' has its 8th point at (0, 0)" in printed) == (1, True)


def test_a_skipped_number_is_named_and_order_pairs_the_files(run, shapes):
    Path("lists").mkdir()
    for index, shape in enumerate(shapes):
        numbers = [1, 2, *range(4, 10)] if index in (0, 5) else range(1, 9)
        ms.write_landmarks(ms.Landmarks(shape, [f"F-{n}" for n in numbers]), f"lists/{index:02}.fcsv")
    status, printed = run("build lists --dim 2 --out x.h5")
    assert (status, "00.fcsv' has 'F-9'" in printed, "05.fcsv" in printed, "--by-order" in printed) == (1, *[True] * 3)
    assert run("build lists --dim 2 --by-order --out x.h5")[0] == 0
    np.testing.assert_allclose(ms.read_model("x.h5").mean, ms.read_model("m.h5").mean, atol=1e-3)
    assert ms.read_landmarks("x.landmarks.json").names == [f"F-{n}" for n in range(1, 9)]


def test_a_specimen_that_is_given_twice_is_named_once(run, shapes):
    write_tps("again.tps", shapes[3:4] + 7)
    printed = run("build all.tps again.tps --quality --out x.h5")[1]
    assert printed.count("'all.tps: s3' and 'again.tps' are the same") == 1


def test_the_specimens_of_one_file_are_given_subjects_by_their_ids(run, shapes):
    Path("who.csv").write_text("file,subject\n" + "".join(f"s{index},{index // 4}\n" for index in range(12)))
    assert run("build all.tps --subjects who.csv --out x.h5")[0] == 0
    expected = ms.build_model(shapes, subjects=np.arange(12) // 4).noise_variance
    assert ms.read_model("x.h5").noise_variance == pytest.approx(expected, rel=1e-4)
    assert ms.read_model("m.h5").noise_variance != pytest.approx(expected, rel=1e-4)


IDS = np.arange(0, 400, 5)


@pytest.fixture(params=[("_local.particles", "_world.particles"), (".lpts", ".wpts")])
def shapeworks(request, run, rng):
    """Four subjects' particles, also aligned and scaled to one size; and their meshes in `groomed`."""
    subjects = [raw_scan(3, rng, size)[1] for size in (0.9, 1.0, 1.05, 1.1)]
    Path("particles").mkdir()
    Path("groomed").mkdir()
    for index, own in enumerate(subjects):
        world = align(own[IDS], subjects[0][IDS], scale=True).apply(own[IDS])
        for ending, points in zip(request.param, (own[IDS], world), strict=True):
            np.savetxt(f"particles/s{index}{ending}", points, fmt="%.6g")
        ms.write_mesh(own, f"groomed/s{index}.ply")
    return subjects


def test_shapeworks_subjects_count_once_with_their_own_size(run, shapeworks):
    expected = ms.principal_variances(ms.build_model([own[IDS] for own in shapeworks]))[:3]
    for given in (["particles"], map(str, sorted(Path("particles").iterdir()))):
        status, printed = run(f"build {' '.join(given)} --out m.h5 --overwrite")
        assert (status, "each subject twice" in printed, "from 4 shapes" in printed) == (0, True, True)
        np.testing.assert_allclose(ms.principal_variances(ms.read_model("m.h5"))[:3], expected, rtol=0.01)
    assert "Taking the world" in run("build particles --no-align --out m.h5 --overwrite")[1]


def test_particles_and_one_mesh_give_a_model_with_a_surface_in_their_correspondence(run, shapeworks):
    assert run("build particles --template groomed/s2.ply --out m.h5")[0] == 0
    model = ms.read_model("m.h5")
    np.testing.assert_array_equal(model.cells, shapeworks[2].cells)
    np.testing.assert_allclose(model.mean, ms.build_model(shapeworks, residual=False).mean, atol=0.2)
    np.testing.assert_allclose(ms.read_landmarks("m.landmarks.json").points, model.mean[IDS], atol=0.01)
    run(f"{FIT} {min(Path('particles').glob('s0*'))} --volume")
    volume = json.loads(Path("one/summary.json").read_text())["measurements"]["Volume"]
    assert volume["mean"] == pytest.approx(ms.Volume()(shapeworks[0]), rel=0.03)


def test_the_particles_coordinate_system_is_their_templates_too(run, shapeworks):
    assert run("build particles --template groomed/s2.ply --space RAS --out m.h5")[0] == 0
    (written,) = Path("m.registered").glob("s2*")
    np.testing.assert_allclose(ms.read_mesh(written).points, shapeworks[2].points * [-1, -1, 1], atol=0.01)


def test_meshes_with_other_cells_are_paired_in_order_on_request(run, shapeworks):
    ms.write_mesh(ms.Mesh(shapeworks[1].points, shapeworks[1].cells[1:]), "groomed/s1.ply")
    assert "add --by-order" in run("build groomed --out m.h5")[1]
    assert run("build groomed --by-order --out m.h5")[0] == 0
    np.testing.assert_array_equal(ms.read_model("m.h5").cells, shapeworks[0].cells)
