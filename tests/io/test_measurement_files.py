import re
from pathlib import Path

import numpy as np
import pytest

import mcmc_shape as ms
from tests.support.problems import blob

MODEL = blob()
MARKS = ms.Landmarks(MODEL.mean[:4], ["a", "b", "c", "d.x"])


@pytest.fixture
def read(tmp_path):
    def written(text):
        (tmp_path / "defined.toml").write_bytes(text.encode())
        return ms.read_measurements(tmp_path / "defined.toml", MODEL, MARKS)

    return written


def test_a_file_defines_what_python_would(read, tmp_path):
    ms.write_mesh(ms.Mesh(MODEL.mean[5:11]), tmp_path / "piece.ply")
    text = """version = 1
        [regions]
        cap = { near = "a", within = 15, between = ["a", "b"], span = [-1, inf] }
        listed = [4, 5, 6, 7]
        cut = { mesh = "piece.ply" }
        [parts]
        knee = { frame = ["A", "long", "floor.normal"], axes = "zx" }
        ball = { sphere = "cap" }
        long = { axis = ["ball.centre", "listed"], towards = "b" }
        floor = { plane = ["a", "b", 9] }
        [measurements]
        Radius = "ball.radius"
        Twist = { angle = [{ axis = ["c", "d.x"] }, "knee.x"], along = "long", towards = 11 }
        "Höhe" = { coordinates = { point = "cut" }, in = "knee" }
        Depth = "c.z"
        Offset = { distance = ["vertex:12", "floor"] }
        Size = { volume = true }
    """
    ball, floor = ms.Sphere(ms.Region(near=0, within=15, between=(0, 1), span=(-1, np.inf))), ms.Plane(0, 1, 9)
    long = ms.Axis(ball.center, ms.Region([4, 5, 6, 7]), towards=1)
    knee = ms.Frame(0, long, floor.normal, "zx")
    expected = {
        "Radius": ball.radius,
        "Twist": ms.Angle(ms.Axis(2, 3), knee.x, along=long, towards=11),
        "Höhe": knee.coordinates(ms.Region(range(5, 11))),
        "Depth": ms.Point(2).z,
        "Offset": ms.Distance(12, floor),
    }
    shape = MODEL.sample(0)
    for spelling in (text, "\ufeff" + text.replace("\n", "\r\n")):
        found = read(spelling)
        assert found.pop("Size")(shape) == ms.Volume()(shape)
        assert list(found) == list(expected)
        for name, measure in expected.items():
            np.testing.assert_allclose(found[name](shape, MODEL), measure(shape, MODEL), atol=1e-9)
    assert found["Offset"].description == "the distance between vertex:12 and floor"


def test_a_part_is_made_once_however_often_it_is_used(read):
    doubling = "".join(f'p{n + 1} = {{ point = ["p{n}", "p{n}"] }}\n' for n in range(40))
    found = read('[measurements]\nm = "p40"\n[parts]\np0 = "a"\n' + doubling)
    np.testing.assert_allclose(found["m"](MODEL.mean_shape(), MODEL), MODEL.mean[0])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Head radius = 1", "not valid TOML"),
        ("", "defines nothing"),
        ('m = "a"\n[measurement]', "outside the sections"),
        ('m = { distance = ["a", "z"] }', "in 'm'.*'z'.*'a', 'b'"),
        ('m = { distance = ["a"] }', "takes 2"),
        ('m = { distance = ["a", 20] }', "run from 0 to 19"),
        ('m = { distance = ["a", 1.5] }', "neither a name"),
        ('m = { angle = ["a", "b", "c"], alng = "a" }', "'alng' is not known"),
        ('m = { sphere = ["a", "b", "c", 7] }', "Take its center"),
        ('m = { coordinates = "a", in = "b" }', "need a frame"),
        ('m = { volume = "a" }', "whole shape"),
        ('m = "a.__class__"', "none of the model's landmarks"),
        ('m = "p.radius"\n[parts]\np = { axis = [0, 1] }', "p has no radius. It has center, direction"),
        ('m = "p"\n[parts]\np = { point = "q" }\nq = { point = "p" }', "defined by itself"),
        ('m = "a"\n[parts]\nunused = { sphere = [0, 1] }', "in 'unused'.*4 places"),
        ('m = "a"\n[regions]\na = [1, 2]', "more than one"),
        ('m = "a"\n[regions]\nr = { near = "a", within = "5 mm" }', "without quotes or a unit"),
        ('m = "a"\n[regions]\nr = { mesh = "absent.ply" }', "absent.ply"),
    ],
)
def test_a_slip_is_named(read, text, message):
    with pytest.raises(ValueError, match=f"defined.toml.*{message}"):
        read("[measurements]\n" + text)


def test_a_newer_version_is_refused(read):
    with pytest.raises(ValueError, match="version 2"):
        read('version = 2\n[measurements]\nm = "a"')


def test_the_manuals_file_suits_the_demos_model(tmp_path):
    manual = (Path(__file__).parents[2] / "docs/measuring.md").read_text(encoding="utf-8")
    (tmp_path / "femur.toml").write_text(re.search(r"```toml\n(.*?)```", manual, re.DOTALL)[1])
    model, marks = ms.datasets.bone(rank=5)
    found = ms.read_measurements(tmp_path / "femur.toml", model, marks)
    # The generated head is a ball of radius 22.
    assert found["Head radius"](model.mean_shape(), model) == pytest.approx(22, abs=1)
    assert 110 < found["Neck-shaft angle"](model.mean_shape(), model) < 140
