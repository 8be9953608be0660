import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import mcmc_shape as ms
from mcmc_shape.io.files import FileWarning

NAN = [np.nan] * 3
NAMES = st.text("aZ09é字 ,;\"'=+-@#\n", min_size=1, max_size=6).filter(lambda name: name == name.strip())
FCSV = "# Markups fiducial file version = 4.11\n# CoordinateSystem = {}\n# columns = id,x,y,z\n"
ROW = "id,1.5,2,3,0,0,0,1,1,1,0,{},desc,node"


@given(
    names=st.lists(NAMES, min_size=2, max_size=6, unique=True),
    seed=st.integers(0, 1000),
    dim=st.sampled_from([2, 3]),
)
@pytest.mark.parametrize("suffix", [".json", ".mrk.json", ".fcsv", ".csv"])
def test_round_trip(tmp_path_factory, suffix, names, seed, dim):
    rng = np.random.default_rng(seed)
    points = rng.normal(size=(len(names), dim)) * 10.0 ** rng.integers(-8, 8)
    roots = rng.normal(size=(len(names), dim, dim))
    points[1:][rng.random(len(names) - 1) < 0.3] = roots[1:][rng.random(len(names) - 1) < 0.3] = np.nan
    marks = ms.Landmarks(points, names, roots @ roots.mT)
    path = tmp_path_factory.getbasetemp() / f"marks{suffix}"
    ms.write_landmarks(marks, path)
    again = ms.read_landmarks(path, dim=None if suffix in (".json", ".csv") else dim)
    expected = marks.select(np.flatnonzero(marks.placed)) if suffix == ".json" else marks
    assert again.names == expected.names
    assert_array_equal(again.points, expected.points)
    if suffix in (".json", ".csv"):
        assert_allclose(again.covariances, expected.covariances, atol=1e-12)


def test_each_inner_list_is_one_axis_and_turns_with_the_space(saved):
    axes = [[0.6, 0, 0.8], [-0.8, 0, 0.6], [0, -1, 0]]
    entry = {"id": "a", "coordinates": [1, 2, 3], "uncertainty": {"stddevs": [2, 0, 0], "pcvectors": axes}}
    path = saved("a.json", json.dumps([entry, {"id": "b", "coordinates": [0, 0, 0]}]))
    marks = ms.read_landmarks(path)
    assert_allclose(marks.covariances[0], 4 * np.outer(axes[0], axes[0]))
    assert np.isnan(marks.covariances[1]).all()
    assert not marks.placeholder_covariances
    assert_allclose(ms.read_landmarks(path, space="RAS").covariances[0], 4 * np.outer(*[[-0.6, 0, 0.8]] * 2))


@pytest.mark.parametrize(("stated", "sign"), [("RAS", -1), ("0", -1), ("LPS", 1), ("1", 1)])
def test_fcsv_follows_its_header_unless_overridden(saved, stated, sign):
    path = saved("a.fcsv", FCSV.format(stated) + ROW.format('"a, b"'))
    assert ms.read_landmarks(path).names == ["a, b"]
    assert ms.read_landmarks(path).points.tolist() == [[1.5 * sign, 2 * sign, 3]]
    assert ms.read_landmarks(path, space="LPS").points.tolist() == [[1.5, 2, 3]]
    assert ms.read_landmarks(path, space="RAS").points.tolist() == [[-1.5, -2, 3]]


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: text.replace("RAS\n", "RAS,,,,\n").replace("\n", "\r\n"),
        lambda text: text.replace(",", ";").replace("1.5", "1,5"),
        lambda text: "\n".join('"' + line.replace(",", '","') + '"' for line in text.splitlines()),
    ],
)
@pytest.mark.parametrize("name", ["a.fcsv", "a.csv"])
def test_fcsv_saved_again_from_a_spreadsheet(saved, resave, name):
    marks = ms.read_landmarks(saved(name, resave(FCSV.format("RAS") + ROW.format("a"))))
    assert (marks.names, marks.points.tolist()) == (["a"], [[-1.5, -2, 3]])


def test_fcsv_statuses(saved):
    rows = "".join(f"{ROW.format(status)},{status},0\n" for status in range(4))
    assert ms.read_landmarks(saved("a.fcsv", FCSV.format("LPS") + rows)).placed.tolist() == [False, False, True, False]


def test_markups_have_their_own_space_units_and_statuses(saved):
    first = [{"label": "a", "position": [1000, 2000, 3000]}, {"label": "b", "positionStatus": "undefined"}]
    second = [{"label": "c", "position": [1, 2, 3], "positionStatus": status} for status in ("preview", "defined")]
    markups = [
        {"type": "Fiducial", "coordinateSystem": "RAS", "coordinateUnits": ["um", "UCUM", ""], "controlPoints": first},
        {"type": "ROI", "controlPoints": second},
        {"type": "Fiducial", "controlPoints": second},
    ]
    path = saved("a.json", json.dumps({"markups": markups}))
    for space, last in [(None, [1, 2, 3]), ("RAS", [-1, -2, 3])]:
        with pytest.warns(FileWarning, match="markups of type ROI"):
            assert_allclose(ms.read_landmarks(path, space=space).points, [[-1, -2, 3], NAN, NAN, last])


def test_fcsv_with_a_carriage_return_within_its_rows(saved):
    rows = "".join(f"{ROW.format(status)}\r,{status},0\n" for status in (2, 0))
    assert_array_equal(ms.read_landmarks(saved("a.fcsv", FCSV.format("LPS") + rows)).points, [[1.5, 2, 3], NAN])


@pytest.mark.parametrize("name", ["a.tps", "a.txt"])
def test_one_tps_specimen_with_an_empty_scale_or_a_curve(saved, name):
    text = "LM=1\n1 2\nCURVES=1\nPOINTS=1\n5 6\nID=Mühle\nSCALE="
    assert ms.read_landmarks(saved(name, text)).points.tolist() == [[1, 2]]
    marks = ms.read_landmarks(saved(name, text + "2"), curves=True, scale=False)
    assert (marks.id, marks.points.tolist()) == ("Mühle", [[1, 2], [5, 6]])


def test_tps_specimens_scales_curves_and_missing_points(saved):
    text = "lm=2\n1 2\nNA NA\nCURVES=1\nPOINTS=1\n5 6\nID=a=b\nSCALE=0,5\nLM=2\n-1 -1\n3 4\nscale=2\nLM=0\nIMAGE=c"
    path = saved("a.tps", text)
    with pytest.raises(ValueError, match=r"line 9 .* tpsDig"):
        ms.read_specimens(path)
    first, second, third = ms.read_specimens(path, negative_missing=True)
    assert (first.id, second.id, third.id) == ("a=b", None, "c")
    assert_array_equal([first.points, second.points], [[[0.5, 1], NAN[:2]], [NAN[:2], [6, 8]]])
    assert third.placed.tolist() == [False, False]
    first, second, _ = ms.read_specimens(path, negative_missing=False, curves=True, scale=False)
    assert (first.points[2].tolist(), second.points[0].tolist()) == ([5, 6], [-1, -1])
    with pytest.raises(ValueError, match="3 specimens"):
        ms.read_landmarks(path, negative_missing=True)


@pytest.mark.parametrize(
    ("name", "text", "fault"),
    [
        ("a.json", '[{"id": "a", "coordinates": [1, null, 3]}]', "NaN"),
        ("a.json", '[{"id": "a"}]', "entry 1"),
        ("a.json", '[{"id": "a", "coord', "cut short"),
        ("a.json", "[" * 100_000, "RecursionError"),
        ("a.json", '{"a": 1}', "neither"),
        ("a.fcsv", FCSV.format("2") + ROW.format("a"), "IJK"),
        ("a.fcsv", FCSV.format("0") + "id,1,2,3,0", "line 4 has 5 values"),
        ("a.fcsv", ROW.format("a"), "coordinate system is unknown"),
        ("a.pp", '<!DOCTYPE PickedPoints [<!ENTITY a "1">]><PickedPoints/>', "entities"),
        ("a.pp", '<!DOCTYPE PickedPoints SYSTEM "other.dtd"><PickedPoints/>', "another file"),
        ("a.pp", '<PickedPoints><point x="1" y="2"/></PickedPoints>', "lacks a coordinate"),
        ("a.pts", "n_points: 99999999999\n{\n1 2\n}", "but has 1"),
        ("a.tps", "LM=99999999999\n1 2\n", "but 1 follow"),
        ("a.tps", "LM=1\n1 2\nSCALE=2\nLM=1\n1 2\n", "line 4 has no positive SCALE"),
        ("a.csv", "name,x,y\né,1,2".encode("cp1252"), "CSV UTF-8"),
        ("a.csv", b"PK\x03\x04", "workbook"),
        ("a.csv", "1,2\n" * 1_000_001, "the limit is"),
        ("a.csv", "1,2" + ",3" * 10_000 + "\n1,2" * 1000, "the limit is"),
        ("a.tps", "LM=1\n1 2\nID=Mühle".encode("cp1252"), "line 3 is not UTF-8.*text editor"),
        ("a.tps", "LM=1\n1 2\nSCALE=2\nLM=1\n1 2\nSCALE=", "line 4 has no positive SCALE"),
        ("a.ljson", '{"version": 3}', "LJSON .* not supported"),
        ("a.pcd", "VERSION .7", "Point Cloud Library.* not supported"),
        ("a.xls", b"\xd0\xcf\x11\xe0", "binary Excel .* Save it as .xlsx"),
        ("a.dta", "<stata_dta>", "Stata"),
        ("a.pts", "1\n1 2 3 -100 0 0 0\n", "laser scanner's PTS"),
        ("a.docx", "1,2,3", "must end in"),
    ],
    ids=lambda value: str(value)[:25],
)
def test_faults_are_named(saved, name, text, fault):
    with pytest.raises(ValueError, match=f"{name}: .*{fault}"):
        ms.read_specimens(saved(name, text))


@pytest.mark.parametrize(
    ("name", "count", "key", "point"),
    [
        ("formats/landmarks.json", 2, "two", [2, 3, 4]),
        ("formats/landmarks2.json", 2, "one", [1, 2, 3]),
        ("formats/landmarks.csv", 4, "landmark4", [3, 1, 4]),
        ("formats/made_femur_target.pp", 6, "L4", NAN),
        ("formats/mni_afids.fcsv", 32, 0, [0.231, -2.93275, -4.899]),
        ("formats/mni_afids.mrk.json", 32, 0, [0.231, -2.93275, -4.899]),
        ("formats/001_T1_CB.mrk.json", 7, "Ba", [-2.751, 11.548, 2.631]),
        ("formats/midsag.fcsv", 56, "midsag2", [-12.5, 93.5, 7.5]),
        ("formats/takeo.pts", 68, 0, [31.310, 98.612]),
        ("formats/sample_curve_data.tps", 1, 0, [3.75, 6.25]),
        ("formats/LA_01_groomed_local.particles", 128, 0, [15.742, -31.118, 15.274]),
        ("formats/LA_01_groomed_world.particles", 128, 0, [4.567, 4.637, 27.301]),
        ("femur/VSD001-lm.csv", 4, "A", [585.142, 490.425, -242.974]),
    ],
)
def test_samples(data, name, count, key, point):
    marks = ms.read_landmarks(data / name)
    assert len(marks) == count
    assert_allclose(marks.select([key]).points[0], point, atol=1e-3)


def test_sample_uncertainties(data):
    assert_allclose(ms.read_landmarks(data / "formats/landmarks.json").covariances[1], np.diag([1, 4, 9]))
    assert ms.read_landmarks(data / "vertebrae/ref_20.json").placeholder_covariances
    assert ms.read_landmarks(data / "femur/femur_target.json").covariances is None


def test_sample_collections(data):
    assert [len(ms.read_landmarks(path)) for path in (data / "brain_landmarks").iterdir()] == [32] * 30
    for name, shape in [
        ("trilobites/Phacops_flat_20230619.tps", (144, 21, 3)),
        ("outlines/lumbar-mri/landmarks.csv", (185, 32, 2)),
    ]:
        assert np.shape([specimen.points for specimen in ms.read_specimens(data / name)]) == shape


def test_sample_brains_have_their_known_variances(data):
    shapes = np.array([ms.read_landmarks(path).points for path in sorted((data / "brain_landmarks").iterdir())])
    shapes -= shapes.mean(axis=1, keepdims=True)
    for _ in range(5):  # Rigid Procrustes alignment.
        left, _, right = np.linalg.svd(shapes.mT @ shapes.mean(axis=0))
        shapes = shapes @ left @ right
    variances = np.linalg.eigvalsh(np.cov(shapes.reshape(30, -1).T))[::-1]
    assert_allclose([*variances[:3], variances.sum()], [162.58, 54.61, 35.54, 426.16], atol=0.01)


def test_sample_femur_landmarks_meet_their_vertices(data):
    mean = ms.read_model(data / "femur/femur_gp_model_50-components.h5").mean
    distances = np.linalg.norm(mean[:, None] - ms.read_landmarks(data / "femur/femur_reference.json").points, axis=2)
    assert sorted(distances.argmin(axis=0)) == [415, 524, 620, 1244, 1363, 1524]
