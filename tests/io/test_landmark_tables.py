import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mcmc_shape as ms

NAMES, POINTS = ["épine", "left eye"], [[1.5, -2, 30], [4, 5.25, 6]]
ROWS = "épine,1.5,-2,30\nleft eye,4,5.25,6\n"
CLEAN = "name,x,y,z\n" + ROWS

NAMED = {
    "clean": CLEAN,
    "no header": ROWS,
    "semicolons": CLEAN.replace(",", ";").replace(".", ","),
    "semicolons, no header": ROWS.replace(",", ";").replace(".", ","),
    "tabs": CLEAN.replace(",", "\t"),
    "tabs, decimal commas": ROWS.replace(",", "\t").replace(".", ","),
    "spaces": CLEAN.replace(",", "   "),
    "spaces, no header": ROWS.replace(",", " "),
    "spaces, decimal commas": ROWS.replace(",", " ").replace(".", ","),
    "quoted decimal commas": 'name,x,y,z\n"épine","1,5",-2,30\n"left eye",4,"5,25",6',
    "padded": CLEAN.replace(",", " , "),
    "order and case": "Z,X,Label,Y\n30,1.5,épine,-2\n6,4,left eye,5.25",
    "fenced": f"```csv\n{CLEAN}```\n",
    "fenced, no header": f"```\n{ROWS}```",
    "row numbers": "1,épine,1.5,-2,30\n2,left eye,4,5.25,6",
    "numbered under #": "#,name,z,y,x\n1,épine,30,-2,1.5\n2,left eye,6,5.25,4",
    "byte-order mark": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old Mac": CLEAN.replace("\n", "\r"),
    "empty rows": "\n,,,\n" + CLEAN.replace("\n", ",\n,,,\n\n"),
    "title": 'Femur; left, 5" scan\nRater:,2\n\n' + CLEAN,
    "title, no header": "Femur,,,\n" + ROWS,
    "separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "comments": "# x and y, in mm\n" + ROWS + "# end",
    "wordy header": "Landmark,Position X (mm),pos_y,Z [mm]\n" + ROWS,
    "untitled names": ",x,y,z\n" + ROWS,
    "unit row": "name,x,y,z\n,mm,mm,mm\n" + ROWS,
    "no units": "name,x,y,z\n,-,-,-\n" + ROWS,
    "total": CLEAN + "Total,5.5,3.25,36",
    "centimetres": "name,x (cm),y (cm),z (cm)\népine,.15,-.2,3\nleft eye,.4,.525,.6",
    "extra columns": "id,name,x,y,z,note\n7,épine,1.5,-2,30,ok\n8,left eye,4,5.25,6",
    "typography": CLEAN.replace("-", "−").replace("é", "e\u0301").replace("30", "3E+01"),
    "Slicer's RAS table": "label,r,a,s,defined\népine,-1.5,2,30,1\nleft eye,-4,-5.25,6,1",
    "stated RAS": "# SPACE=RAS\népine,-1.5,2,30\nleft eye,-4,-5.25,6",
}


@pytest.mark.parametrize("variation", NAMED)
def test_variations_give_the_clean_result(saved, variation):
    marks = ms.read_landmarks(saved("a.csv", NAMED[variation]))
    assert marks.names == NAMES
    assert_allclose(marks.points, POINTS)


@pytest.mark.parametrize(
    "text",
    [
        "1.5,-2,30\n4,5.25,6",
        " 1.5 \t -2  30\n4 5.25 6\n",
        "1,5 -2 30\n4 5,25 6",
        "y;x;z\n-2;1,5;30\n5,25;4;6",
        "# z y x\n30 -2 1.5\n6 5.25 4",
    ],
)
def test_tables_without_names(saved, text):
    marks = ms.read_landmarks(saved("a.txt", text))
    assert (marks.names, marks.points.tolist()) == (None, POINTS)


def test_numbers_as_names(saved):
    marks = ms.read_landmarks(saved("a.csv", "7,1.5,-2,30\n03,4,5.25,6"))
    assert (marks.names, marks.points.tolist()) == (["7", "03"], POINTS)
    assert ms.read_landmarks(saved("a.csv", "1,5,6\n2,7,8\n3,9,9"), dim=2).points.tolist() == [[5, 6], [7, 8], [9, 9]]
    assert ms.read_landmarks(saved("a.csv", "1,5,0\n2,7,0\n3,9,0"), dim=2).points.tolist() == [[1, 5], [2, 7], [3, 9]]


def test_points_not_placed_are_missing(saved):
    marks = ms.read_landmarks(saved("a.csv", "name,x,y,z\na,,,\nb,NA,NA,NA\nc\nd,1,2,NA\ne,0,0,0"))
    assert marks.placed.tolist() == [False, False, False, True, True]
    assert_array_equal(marks.points[3], [1, 2, np.nan])


def test_standard_deviations(saved):
    marks = ms.read_landmarks(saved("a.csv", "name,x,y,SD (mm)\na,1,2,3\nb,4,5,"))
    assert_array_equal(marks.covariances, [9 * np.eye(2), np.full((2, 2), np.nan)])


@pytest.mark.parametrize(
    "text",
    [
        "specimen,landmark,x,y\ns,1,1,2\nt,1,5,6\ns,2,3,4\nt,2,7,8",
        "id,landmark,x,y\ns,1,1,2\ns,2,3,4\nt,1,5,6\nt,2,7,8",
        "id,X1,Y1,X2,Y2\ns,1,2,3,4\nt,5,6,7,8",
        "y2,x2,y1,x1,id\n4,3,2,1,s\n8,7,6,5,t",
        "id,x1,y1,x2,y2\n,-,-,-,-\ns,1,2,3,4\nt,5,6,7,8\nTotal,6,8,10,12",
        "id,x1,y1,x2,y2\n,m,m,m,m\ns,.001,.002,.003,.004\nt,.005,.006,.007,.008",
        "id;1.x;2.x;1.y;2.y\ns;1;3;2;4\nt;5;7;6;8",
    ],
)
def test_long_and_wide_tables_of_specimens(saved, text):
    found = [(one.id, one.names, one.points.tolist()) for one in ms.read_specimens(saved("a.csv", text))]
    assert found == [("s", ["1", "2"], [[1, 2], [3, 4]]), ("t", ["1", "2"], [[5, 6], [7, 8]])]


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ("name,x,y,z\na,1,5,2,5,3,5", "line 2 has 7 values"),
        ("a,1,5,2,5,3,5", "6 columns of numbers"),
        ("30,-2,1.5,épine\n6,5.25,4,left eye", "could be x, y, z or z, y, x"),
        ("1,5,6\n2,7,8\n3,9,9", "could number landmarks"),
        ("name;x;y\na;1,234;2.5", "decimal mark or separate thousands"),
        ('name,x,y\na,"1,234",987', "decimal mark or separate thousands"),
        (CLEAN + "c,1,2", "line 4 lacks a coordinate"),
        (ROWS + "c,1,2", "line 3 lacks a coordinate"),
        (CLEAN + "c,1,2,3o", "line 4 has '3o'"),
        (ROWS + "c,1,2,3o", "line 3 has '3o'"),
        ("a,1,2,3o", "line 1 has '3o'"),
        ("a,1,2o,3\n" + ROWS, "line 1"),
        (CLEAN + "c,1,2,inf", "line 4 has 'inf'"),
        (CLEAN + '"c,1,2,3', "line 4 opens a quotation"),
        ("name,depth,row,column\n" + ROWS, "columns x and y"),
        ("name,x,y,x\n" + ROWS, "more than one column 'x'"),
        ("Landmarks (RAS)\n" + CLEAN, "mention RAS"),
        ("name,x,y,z\n", "no landmarks"),
        ("Just some words.", "no rows of coordinates"),
    ],
)
def test_ambiguous_and_broken_tables_name_the_cause(saved, text, fault):
    with pytest.raises(ValueError, match=fault):
        ms.read_landmarks(saved("a.csv", text))
