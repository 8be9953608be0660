"""A study that is run with another table."""

import shutil

import pytest

from tests.support.cohort import Cohort, contents

pytestmark = pytest.mark.filterwarnings("ignore::mcmc_shape.CohortWarning")


@pytest.fixture
def cohort(tmp_path):
    cohort = Cohort(tmp_path, 3)
    text = "id,landmarks,note,status\n=s0,data/s0.json,007,-2\ns1,data/s1.json,é,\nlate,late.json,,\n"
    cohort.table.write_text(text, encoding="utf-8")
    (tmp_path / "more.csv").write_text("id,landmarks,age\ns2,data/s2.json,61\n")
    return cohort


@pytest.mark.parametrize("as_list", [False, True])
def test_the_earlier_rows_stay_as_they_were(cohort, as_list):
    first, before = cohort.run(), cohort.rows()
    listed = [{"id": "s2", "landmarks": cohort.folder / "data/s2.json", "age": 61}]
    study = cohort.run(cases=listed if as_list else cohort.folder / "more.csv")
    assert cohort.rows()[1:] == [{**row, "age": ""} for row in before]
    assert study.rows[1:] == [{**row, "age": None} for row in first.rows]
    assert (study.failed, "keeps earlier cases" in repr(study)) == ({}, True)
    assert study.posterior("=s0").n_draws == 300
    assert [row["id"] for row in cohort.run().rows] == ["=s0", "s1", "late", "s2"]


def test_a_row_goes_with_its_folder_or_if_it_failed_with_its_line(cohort):
    cohort.run()
    cohort.table.write_text("id,landmarks\ns2,data/s2.json\n")
    shutil.rmtree(cohort.out / "s1")
    study = cohort.run()
    assert [row["id"] for row in study.rows] == ["s2", "=s0"]
    assert "dropped from the table: 's1', 'late'" in repr(study)


def test_another_table_may_refit_a_subject_but_not_give_its_id_to_another(cohort):
    cohort.run()
    before, other = contents(cohort.out), cohort.folder / "more.csv"
    other.write_text("id,landmarks\ns1,data/s2.json\n")
    with pytest.raises(ValueError, match="'s1' from another table"):
        cohort.run(cases=other)
    assert contents(cohort.out) == before
    other.write_text("id,landmarks,std\ns1,data/s1.json,2\n")
    assert cohort.fitted_by(cases=other) == {"s1"}


def test_a_table_whose_numbers_were_edited_is_refused_and_kept(cohort):
    cohort.run()
    table = cohort.out / "study.csv"
    table.write_bytes(edited := table.read_bytes().replace(b",300,", b",check this,"))
    with pytest.raises(ValueError, match="has been edited"):
        cohort.run()
    assert table.read_bytes() == edited
