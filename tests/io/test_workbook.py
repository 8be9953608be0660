import zipfile

import numpy as np
import openpyxl
import pytest
from numpy.testing import assert_array_equal

import mcmc_shape as ms
from mcmc_shape.cohort.cases import read_cases
from mcmc_shape.io import workbook
from mcmc_shape.io.files import FileWarning
from mcmc_shape.io.tables import read_table
from mcmc_shape.workflows.case import Case

ROWS = [["name", "x", "y"], ['eye, "left"', 1.5, -2], ["ear", 1e-7, 1234.567]]


@pytest.fixture
def book(tmp_path):
    def save(*sheets, change=lambda made: None):
        made = openpyxl.Workbook()  # Its first sheet stays empty.
        for number, rows in enumerate(sheets):
            sheet = made.create_sheet(f"part {number}")
            for row in rows:
                sheet.append(row)
        change(made)
        made.save(tmp_path / "a.xlsx")
        return tmp_path / "a.xlsx"

    return save


def rewritten(path, old, new):
    with zipfile.ZipFile(path) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    assert any(old in content for content in parts.values())
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in parts.items():
            archive.writestr(name, content.replace(old, new))
    return path


def test_landmarks_under_a_title_and_away_from_the_corner(book):
    marks = ms.read_landmarks(book([["Skull"], [], *([None, *row] for row in ROWS), [None, "chin", "#N/A", "#N/A"]]))
    assert marks.names == ['eye, "left"', "ear", "chin"]
    assert_array_equal(marks.points, [[1.5, -2], [1e-7, 1234.567], [np.nan] * 2])


def test_merged_cells_name_their_specimen(book):
    rows = [["specimen", *ROWS[0]], *([id_, *row] for id_ in (7, 8) for row in ROWS[1:])]
    path = book(rows, change=lambda made: [made["part 0"].merge_cells(cells) for cells in ("A2:A3", "A4:A5")])
    assert [(own.id, len(own)) for own in ms.read_specimens(path)] == [("7", 2), ("8", 2)]


def test_every_kind_of_table(book):
    assert ms.read_mesh(book(ROWS)).n_points == 2
    assert read_table(book([["File", "Subject"], ["a.stl", 12]]), ["file", "subject"]).column(1) == ["12"]
    (entry,), _ = read_cases(book([["id", "surface"], [12, "a b.stl"]]), Case())
    assert (entry.id, entry.case.surface.name) == ("12", "a b.stl")
    matrix = [[900, 0, 50, 10], [0, 900, 60, 20], [0, 0, 1, 500]]
    assert_array_equal(ms.read_camera(book(matrix)).matrix, ms.Camera(matrix).matrix)


def test_one_of_several_sheets_is_chosen_by_hiding_the_others(book):
    with pytest.raises(ValueError, match=r"several sheets, 'part 0', 'part 1'"):
        ms.read_landmarks(book(ROWS, ROWS[:2]))
    path = book(ROWS, ROWS[:2], change=lambda made: setattr(made["part 0"], "sheet_state", "hidden"))
    assert len(ms.read_landmarks(path)) == 1


def test_a_sheet_of_notes_is_named_and_passed_over(book):
    with pytest.warns(FileWarning, match="left out the sheet 'part 0'"):
        assert len(ms.read_landmarks(book([["Measured twice."], ["Left side."]], ROWS))) == 2


def test_a_formula_gives_its_result_and_needs_one(book):
    path = book([ROWS[0], ["a", "=1+1", "=1+1"]])
    with pytest.raises(ValueError, match="formula in B2 has no result"):
        ms.read_landmarks(path)
    assert ms.read_landmarks(rewritten(path, b"</f><v", b"</f><v>2</v><v")).points.tolist() == [[2, 2]]


def test_rows_beyond_the_declared_size_are_read(book):
    assert len(ms.read_landmarks(rewritten(book(ROWS), b'"A1:C3"', b'"A1:C2"'))) == 2


def test_faults_are_named(book, saved, monkeypatch):
    sound = book(ROWS).read_bytes()
    at = sound.rindex(b"PK\x01\x02") + 23  # The highest byte of the last part's packed size.
    for content, fault in [
        (sound[:900], "cut short"),
        (sound[:at] + b"\x70" + sound[at + 1 :], "is damaged"),
        (b"\xd0\xcf\x11\xe0", "password"),
    ]:
        with pytest.raises(ValueError, match=fault):
            ms.read_landmarks(saved("b.xlsx", content))
    with pytest.raises(ValueError, match="sheets are empty"):
        ms.read_landmarks(book())
    with pytest.raises(ValueError, match=r"a\.xlsx"):
        ms.read_landmarks(rewritten(book(ROWS), b"<worksheet", b'<!DOCTYPE a [<!ENTITY b "c">]><worksheet'))
    for limit in ("MAX_CELLS", "MAX_UNPACKED_BYTES"):
        with monkeypatch.context() as patch:
            patch.setattr(workbook, limit, 8)
            with pytest.raises(ValueError, match="the limit is 8"):
                ms.read_landmarks(book(ROWS))
