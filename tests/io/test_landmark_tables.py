import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mcmc_shape as ms
from mcmc_shape.io.files import FileWarning

pytestmark = pytest.mark.filterwarnings("error::mcmc_shape.io.files.FileWarning")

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
    "a column of units": "name,x,y,z,Unit\népine,.15,-.2,3,cm\nleft eye,.4,.525,.6,cm",
    "merged units": "name,x,y,z,units\népine,1500,-2000,30000,µm\nleft eye,4000,5250,6000,",
    "a line of units": "# Units: cm\népine,.15,-.2,3\nleft eye,.4,.525,.6",
    "one title has the unit": "name,x,y,z (cm)\népine,.15,-.2,3\nleft eye,.4,.525,.6",
    "each title has a unit": "name,x in mm,y (microns),z [cm]\népine,1.5,-2000,3\nleft eye,4,5250,.6",
    "a column of spaces": "name,x,y,z,Coordinate system\népine,-1.5,2,30,RAS\nleft eye,-4,-5.25,6,ras",
    "a column of frames": "frame,name,x,y,z\nRAS,épine,-1.5,2,30\nRAS,left eye,-4,-5.25,6",
    "statistics": CLEAN + "\nAverage,2.75,1.63,18\nStDev,1.77,5.13,16.97\nMax,4,5.25,30",
    "R's row names": '"x" "y" "z"\n"épine" 1.5 -2 30\n"left eye" 4 5.25 6',
    "R's row numbers": '"name" "x" "y" "z"\n"1" "épine" 1.5 -2 30\n"2" "left eye" 4 5.25 6',
    "R's titles": '"","V1","V2","V3"\n' + ROWS,
    "pandas' index": ",name,x,y,z\n0,épine,1.5,-2,30\n1,left eye,4,5.25,6",
    "Slicer's flags": "label,l,p,s,defined,selected,visible,locked\n" + ROWS.replace("\n", ",1,1,0,0\n"),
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
        "specimen,landmark,x,y\ns,1,1,2\n,2,3,4\nt,1,5,6\n,2,7,8",
        "skull,landmark,x,y\ns,1,1,2\n,2,3,4\nt,1,5,6\n,2,7,8",
        "id,x1 (cm),y1 (cm),x2 (cm),y2 (cm)\ns,.1,.2,.3,.4\nt,.5,.6,.7,.8",
        "id,unit,space,x1,y1,x2,y2\ns,m,RAS,-.001,-.002,-.003,-.004\nt,m,RAS,-.005,-.006,-.007,-.008",
        ",id,x1,y1,x2,y2\n0,s,1,2,3,4\n1,t,5,6,7,8",
        "x1 y1 x2 y2\ns 1 2 3 4\nt 5 6 7 8",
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
        ("x,y\n#DIV/0!,2\n3,4", "line 2 has '#DIV/0!'"),
        ("x,y\n-,-\n3,4", "line 2 could be units or a missing point"),
        ("0,1,2\n1.5,-2,30\n4,5.25,6", "pandas' titles"),
        (",0,1\n0,1.5,-2\n1,4,5.25", "pandas' titles"),
        ("name,x,y\na,1,2,3\nb,4,5,6", "line 2 has 4 values"),
        ("id,x,y\n1,1,2,3\n2,4,5,6", "line 2 has 4 values"),
        ("name,x,y,unit\na,1,2,cubit", "unit 'CUBIT' is not known"),
        ("name,x,y,unit\na,1,2,mm\nb,1,2,cm", "several units"),
        ("name,x (mm),y (mm),unit\na,1,2,cm", "several units"),
        ("name,x,y,space\na,1,2,RAS\nb,1,2,LPS", "several coordinate systems"),
        ("name,r,a,s,space\na,1,2,3,LPS", "several coordinate systems"),
        ("name,x,y,space\na,1,2,voxel", "RAS or LPS, but it is 'VOXEL'"),
        (CLEAN + "Mean,9,9,9", "line 4 is named like a summary"),
        ("name,x,y\na,.01,.02\nb,.03,.04\nMean,.09,.01", "line 4 is named like a summary"),
        ("name,x,y,z\nAverage,2.75,1.63,18\n" + ROWS, "line 2 is named like a summary"),
        ("Id,RawCoord1,RawCoord2,RawCoord3,RawCoord4\ns,1,2,3,4", "Set dim to 2 or 3"),
        ("Id,RawCoord1,RawCoord2,RawCoord4\ns,1,2,3", "do not count up"),
        ("1.5\n2\n3\n4", "Set dim to 2 or 3"),
        ("name,x,y,z\n", "no landmarks"),
        ("Just some words.", "no rows of coordinates"),
    ],
)
def test_ambiguous_and_broken_tables_name_the_cause(saved, text, fault):
    with pytest.raises(ValueError, match=fault):
        ms.read_landmarks(saved("a.csv", text))


def test_names_that_resemble_comments_or_statistics_are_landmarks(saved):
    marks = ms.read_landmarks(saved("a.csv", "name,x,y\n#1,1,2\n#2,3,4\nMax,3,4\nSd,7,1"))
    assert (marks.names, marks.points[1].tolist()) == (["#1", "#2", "Max", "Sd"], [3, 4])
    assert len(ms.read_landmarks(saved("a.csv", "id,x,y,note\n1,1,2,good\n2,3,4,average"))) == 2
    assert ms.read_specimens(saved("a.csv", "specimen,name,x,y\nmean,a,1,2\nmean,b,3,4"))[0].id == "mean"


@pytest.mark.parametrize("titles", ["X{0},Y{0}", "{0}X,{0}Y", "x_{0},y_{0}", "{0}.x,{0}.y"])
def test_the_axis_may_come_before_or_after_the_name(saved, titles):
    names = ["apex", "ras", "eye_m"]  # The last two are no coordinate system and no unit.
    path = saved("a.csv", f"ID,Sex,Year,{','.join(map(titles.format, names))}\ns,f,1990,1,2,3,4,5,6")
    with pytest.warns(FileWarning, match="columns 'Sex', 'Year'"):
        marks = ms.read_landmarks(path)
    assert (marks.names, marks.points.tolist()) == (names, [[1, 2], [3, 4], [5, 6]])


@pytest.mark.parametrize("dim", [2, 3])
def test_runs_of_coordinates_take_the_given_dimension(saved, rng, dim):
    shapes = rng.normal(size=(3, 12)).round(3)
    rows = [["Id", *(f"RawCoord{i + 1}" for i in range(12))], *([f"s{i}", *own] for i, own in enumerate(shapes))]
    found = ms.read_specimens(saved("a.txt", "\n".join("\t".join(map(str, row)) for row in rows)), dim=dim)
    assert [own.id for own in found] == ["s0", "s1", "s2"]
    assert_array_equal([own.points for own in found], shapes.reshape(3, -1, dim))
    column = "\n".join(map(str, shapes[0]))
    assert_array_equal(ms.read_landmarks(saved("a.txt", column), dim=dim).points, shapes[0].reshape(-1, dim))
    with pytest.raises(ValueError, match=f"13 lines of one number do not make whole points in {dim}D"):
        ms.read_landmarks(saved("a.txt", "6\n" + column), dim=dim)


def test_a_std_has_its_own_unit_or_that_of_the_coordinates(saved):
    for title, variance in [("sd (mm)", 4), ("sd", 400)]:
        marks = ms.read_landmarks(saved("a.csv", f"name,x (cm),y (cm),{title}\na,1,2,2"))
        assert_allclose(marks.covariances[0], variance * np.eye(2))


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("name,x,y,depth\na,1,2,3", "columns 'depth'"),
        ("name,x,y,scale,visible\na,1,2,3,0", "columns 'scale', 'visible'"),
        ("a,1,2,cm", "columns 'number 4'"),
        ("name,x,y\na,1,2\n#b,3,4", "lines '#b 3 4'"),
        ("id,x,y\n1,1,2\n#2,3,4", "lines '#2 3 4'"),
        ("b,3,4\nname,x,y\na,1,2", "lines 'b 3 4'"),
        ("Measured in inches\nname,x,y\na,1,2", "lines 'Measured in inches'"),
    ],
)
def test_what_is_left_out_is_named(saved, text, named):
    with pytest.warns(FileWarning, match=f"a.csv: left out the {named}"):
        assert ms.read_landmarks(saved("a.csv", text)).points.tolist() == [[1, 2]]
