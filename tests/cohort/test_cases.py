import re
from dataclasses import fields
from pathlib import Path, PurePosixPath, PureWindowsPath

import pytest
from hypothesis import assume, example, given
from hypothesis import strategies as st

from mcmc_shape.cohort.cases import FIELDS, Entry, read_cases
from mcmc_shape.workflows.case import Case

SHARED = Case(std=3.0)


@pytest.fixture
def read(tmp_path):
    def run(text):
        (tmp_path / "cases.csv").write_bytes(text.encode())
        return read_cases(tmp_path / "cases.csv", SHARED)

    return run


@pytest.mark.parametrize(
    "text",
    [
        "id,landmarks,surface,std\n007,in/a b.json,,1.5\nB,,in/b.stl,\n",
        "\ufeffID;Landmarks;Surface;Std\r\n007;in/a b.json;;1,5\r\nB;;in/b.stl;\r\n;;;\r\n",
        "sep=;\nid;landmarks;surface;std\n007;in\\a b.json;NA;1,5\nB;-;in\\b.stl;n/a\n",
        "Hip study\t\t\n\nStd (mm)\tSubject ID\tLandmark file\tMesh\n1.5\t007\tin/a b.json\n\tB\t\tin/b.stl\n",
        ',id,landmarksPath,surface_file,std\n0, 007 ,"""in/a b.json""",,1.5\n1,B,,./in/b.stl,\n',
        "id,landmarks,surface,std\n007,in/a b.json,,1.5\nid,landmarks,surface,std\nB,,in/b.stl,",
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(read, text, tmp_path):
    assert read(text) == (
        [
            Entry("007", Case(landmarks=tmp_path / "in/a b.json", std=1.5), {}),
            Entry("B", Case(surface=tmp_path / "in/b.stl", std=3.0), {}),
        ],
        [],
    )


def test_every_input_of_a_case_is_a_column_of_a_type_that_can_be_read():
    assert list(FIELDS) == [field.name for field in fields(Case)]
    assert set(FIELDS.values()) <= {Path, float, int, bool, str}


def test_other_columns_are_carried_and_what_is_passed_over_is_said(read):
    entries, notes = read('# By hand\nid,surface,Age\na,a.stl,61\n#2,b.stl,50\n"#3",c.stl,\n')
    assert [(entry.id, entry.carried) for entry in entries] == [("a", {"Age": "61"}), ("#3", {"Age": ""})]
    assert ("Age" in notes[0], "(1 here)" in notes[1]) == (True, True)


def test_units_and_totals_are_no_cases_but_a_subject_without_files_is(read):
    entries, notes = read("id,surface,std\n,,(mm)\na,a.stl,1\nb,,2\nTotal,,3\n")
    assert [entry.id for entry in entries] == ["a", "b"]
    assert re.findall(r"\d", notes[0]) == ["2", "5"]


def test_a_bad_row_spoils_only_itself(read):
    entries, _ = read("id,surface,std\na,a.stl,3 mm\n,b.stl,1\nc,c.stl,2\n")
    assert "line 2 has '3 mm'" in entries[0].fault
    assert "line 3 needs an id" in entries[1].fault
    assert (entries[2].fault, entries[2].case.std) == ("", 2.0)


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ("a,a.stl\nb,b.stl\n", "needs a header"),
        ("id,age\na,3\n", "at least one of"),
        ("id,surface\n", "no cases"),
        ("id,surface\na1,a.stl\nA1,b.stl\n", "lines 2 and 3 have the same id"),
        ("id,surface\né,a.stl\ne\u0301,b.stl\n", "same id"),
        ("id,landmarks,surfce\na,a.json,a.stl\n", "'surfce' would not be used. Call it 'surface'"),
        ("id,surface,Surface\na,a.stl,b.stl\n", "more than one column"),
        ("id,surface,std\na,a.stl,1,5\n", "line 2 has 4 values"),
        ('id,surface,std\na,a.stl,"1,500"\nb,b.stl,2.5\n', "thousands"),
    ],
)
def test_an_ambiguous_table_is_refused_with_the_cause(read, text, fault):
    with pytest.raises(ValueError, match=rf"cases\.csv: .*{fault}"):
        read(text)


def test_dictionaries_stand_in_for_a_table():
    records = [{"id": 7, "surface": Path("a.stl"), "std": float("nan")}, {"id": "b", "landmarks": "/b.json", "std": 2}]
    assert read_cases(records, SHARED)[0] == [
        Entry("7", Case(surface=Path.cwd() / "a.stl", std=3.0), {}),
        Entry("b", Case(landmarks=Path("/b.json"), std=2.0), {}),
    ]
    with pytest.raises(ValueError, match="dictionary"):
        read_cases(["a.stl"], SHARED)


IDS = st.text("./\\:% a2Eé\x00", min_size=1, max_size=6) | st.text(min_size=1, max_size=300)


@given(IDS, IDS)
@example("..", "%2E%2E")
@example("/tmp/a", "a")
@example("C:a", "a")
@example("nul.txt", "a")
@example("Study.csv", "a")
@example("é" * 200 + "a", "é" * 200 + "b")
def test_each_id_gets_one_plain_folder_of_its_own(first, second):
    assume(first != second)
    name, other = (Entry(id, SHARED, {}).folder for id in (first, second))
    assert name != other
    assert PurePosixPath("out", name).parts == PureWindowsPath("out", name).parts == ("out", name)
    assert name == name.strip(".").rstrip(" ")
    assert name.lower() not in ("study.csv", "nul.txt")
    assert len(name.encode()) < 255


def test_ordinary_ids_name_their_folders_and_fix_their_seeds():
    for name in ("007", "P-12_left.v2", "Müller 3", "a.csv"):
        assert Entry(name, SHARED, {}).folder == name
    # Published results depend on these numbers.
    assert [Entry("s1", SHARED, {}).seed(0), Entry("s2", SHARED, {}).seed(0)] == [3126298221, 3678440250]
    assert Entry("s1", SHARED, {}).seed(1) != 3126298221
