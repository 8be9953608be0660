"""Morphologika, NTS, Landmark Editor, Amira and StereoMorph."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mcmc_shape as ms

SHAPES = np.arange(24).reshape(2, 4, 3) * 1.25 - 7


def lines(points, names=None, separator=" "):
    return "".join(
        separator.join(map(str, [*([names[i]] if names else []), *row])) + "\n" for i, row in enumerate(points)
    )


def morphologika(comment="'one\n"):
    head = "[Individuals]\n2\n[landmarks]\n4\n[dimensions]\n3\n[names]\nskull a\nskull b\n[labels]\nsex\n[rawpoints]\n"
    return head + "".join(comment + lines(shape) for shape in SHAPES) + "[wireframe]\n1 2\n2 3\n"


def amira(count=1):
    sets = "".join(f"Markers {{ float[3] Coordinates{'2' * i} }} @{i + 1}\n" for i in range(count))
    data = "".join(f"@{i + 1}\n{lines(SHAPES[i])}\n" for i in range(count))
    return f'# AmiraMesh 3D ASCII 2.0\ndefine Markers 4\nParameters {{\n ContentType "LandmarkSet"\n}}\n{sets}{data}'


def matrix(title, points, names=None):
    sizes = f"rownames={str(bool(names)).upper()} colnames=FALSE nrow={len(points)} ncol={len(points[0])}"
    body = lines(points, names, "\t")
    return f"\t<{title} type=matrix {sizes} as.numeric=TRUE >\n{body}\t</{title}>\n"


def stereomorph(*parts):
    return "<shapes type=list>\n" + "".join(parts) + "</shapes>\n\n"


@pytest.fixture(params=["\n", "\r\n"], ids=["unix", "windows"])
def read(request, saved):
    return lambda name, text, **options: ms.read_specimens(saved(name, text.replace("\n", request.param)), **options)


@pytest.mark.parametrize(
    ("name", "text", "ids"),
    [
        ("a.txt", morphologika(), ["skull a", "skull b"]),
        ("a.txt", morphologika(""), ["skull a", "skull b"]),
        ("a.nts", '" two skulls\n1 2L 12 0 dim=3\na b\n' + lines(SHAPES.reshape(2, -1)), ["a", "b"]),
        ("a.nts", "1 2 12L 0 DIM=3\n" + "v " * 12 + "\n" + lines(SHAPES.reshape(4, -1)), [None, None]),
        ("a.dta", "'DTA\n1 2L 12 1 9999 Dim=3\n\nskull 1\n7\n\n" + lines(SHAPES.reshape(-1, 3)), ["skull 1", "7"]),
        ("a.landmarkAscii", amira(2), ["Coordinates", "Coordinates2"]),
    ],
    ids=lambda value: str(value)[:12],
)
def test_many_specimens(read, name, text, ids):
    found = read(name, text)
    assert [own.id for own in found] == ids
    assert_array_equal([own.points for own in found], SHAPES)


@pytest.mark.parametrize(
    ("name", "text", "names"),
    [
        ("a.pts", "Version 1.0\n4\n" + lines(SHAPES[0], "abcd"), list("abcd")),
        ("a.pts", "version: 1\nn_points: 4\n{\n" + lines(SHAPES[0]) + "}\n", None),
        ("a.nts", "1 4L 3 0\na b c d\n" + lines(SHAPES[0]), list("abcd")),
        ("a.landmarkAscii", amira(), None),
        ("a.txt", stereomorph(matrix("landmarks", SHAPES[0], ["a 1", *"bcd"])), ["a 1", *"bcd"]),
    ],
    ids=lambda value: str(value)[:12],
)
def test_one_specimen(read, name, text, names):
    (marks,) = read(name, text)
    assert marks.names == names
    assert_array_equal(marks.points, SHAPES[0])


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.nts", "1 1 6 1 -999 DIM=3\n1 2 3 -999 -999.0 -999"),
        ("a.nts", "1 1 6 1 DIM=3 9999\n1 2 3 9999 9999 9999"),
        ("a.pts", "Version 1.0\n2\nS000 1 2 3\nS001 9.999e+003 9.999e+003 9.999e+003"),
        ("a.txt", "Version 1.0\n2\nS000 1 2 3\nS001 9999 9999 9999"),
        ("a.txt", stereomorph(matrix("landmarks", [[1, 2, 3], ["NA"] * 3], "ab"))),
    ],
)
def test_codes_for_missing_points(read, name, text):
    assert_array_equal(read(name, text)[0].points, [[1, 2, 3], [np.nan] * 3])


def test_nts_without_a_dimension_takes_the_given_one(read):
    assert read("a.nts", "1 1 6 0\n1 2 3 4 5 6", dim=2)[0].points.tolist() == [[1, 2], [3, 4], [5, 6]]


def test_stereomorph_prefers_scaled_points_and_adds_curves_on_request(read):
    text = stereomorph(
        "\t<scaling.units type=vector names=FALSE length=1 as.numeric=FALSE >cm</scaling.units>\n",
        matrix("landmarks.pixel", [[100, 200]], ["tip"]),
        matrix("landmarks.scaled", [[1, -2]], ["tip"]),
        matrix("ruler.points", [[5, 5], [6, 6]]),
        f"<curves.pixel type=list>\n{matrix('rim', [[300, 400]])}</curves.pixel>\n",
        f"<curves.scaled type=list>\n{matrix('rim', [[3, -4]])}</curves.scaled>\n",
    )
    assert_allclose(read("a.txt", text)[0].points, [[10, -20]])
    assert_allclose(read("a.txt", text, scale=False, curves=True)[0].points, [[100, 200], [300, 400]])
    (marks,) = read("a.txt", text, curves=True)
    assert (marks.names, marks.points.tolist()) == (["tip", "rim 1"], [[10, -20], [30, -40]])


@pytest.mark.parametrize(
    ("name", "text", "fault"),
    [
        ("a.txt", morphologika().replace("]\n2", "]\n3"), "3 individuals of 4 landmarks, but has 8 points"),
        ("a.txt", morphologika().replace("skull b\n", ""), "has 1 names"),
        ("a.txt", morphologika().replace("]\n3", "]\n2"), "line 14 has 3 coordinates"),
        ("a.txt", morphologika().replace("[dimensions]\n3\n", ""), r"\[dimensions\] is missing"),
        ("a.txt", morphologika() * 2, "second section"),
        ("a.nts", "1 1 6 0\n1 2 3 4 5 6", "Set dim"),
        ("a.nts", "1 2 6 0 DIM=3\n1 2 3 4 5 6", "2 rows of 6 numbers, but has 6"),
        ("a.nts", "2 3 3 0\n1 2 3 4 5 6", "rectangular"),
        ("a.pts", "Version 1.0\n3\nS000 1 2 3\n", "declares 3 points, but has 1"),
        ("a.landmarkAscii", amira().replace("Markers 4", "Markers 5"), "5 markers, but @1 has 4"),
        ("a.txt", "# AmiraMesh 3D ASCII 2.0\ndefine Lattice 2 2 2\n", "not an Amira landmark set"),
        ("a.txt", stereomorph(matrix("landmarks", SHAPES[0]))[:-12], "cut short"),
        ("a.txt", stereomorph(matrix("landmarks", SHAPES[0])).replace("nrow=4", "nrow=5"), "declares 5 rows"),
        ("a.txt", stereomorph(matrix("ruler.points", SHAPES[0])), "no matrix of landmarks"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_faults_are_named(read, name, text, fault):
    with pytest.raises(ValueError, match=f"{name}: .*{fault}"):
        read(name, text)
