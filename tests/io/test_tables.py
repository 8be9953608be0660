import csv

import pytest

from mcmc_shape.io.tables import read_table, unguarded, write_table


@pytest.mark.parametrize("separator", ",;\t")
def test_a_table_of_text(saved, separator):
    text = "Study\n\nLandmarks|ID|Model Surface\nmy scans/a.csv|001|\nb.csv|002|b.stl\n".replace("|", separator)
    table = read_table(saved("cases.csv", text), ["id"])
    assert table.column(table.find("id")) == ["001", "002"]
    assert table.column(table.find("landmarks")) == ["my scans/a.csv", "b.csv"]
    assert table.column(table.find("model_surface")) == ["", "b.stl"]
    assert table.find("image") is None
    assert [row.line for row in table.rows] == [4, 5]


def test_a_missing_column_is_named(saved):
    with pytest.raises(ValueError, match=r"cases\.csv: .*id, landmarks"):
        read_table(saved("cases.csv", "id,surface\n1,a.stl"), ["id", "landmarks"])


def test_text_is_never_a_formula_and_numbers_stay_numbers(tmp_path):
    texts = ["=1+1", "+a", "-a", "@a", "\t=a", " =a", "'=a", "'a", "é,\n"]
    write_table(["id", "value"], [[text, -1.5] for text in texts], tmp_path / "a.csv")
    with (tmp_path / "a.csv").open(encoding="utf-8-sig", newline="") as file:
        _, *rows = csv.reader(file, quoting=csv.QUOTE_NONNUMERIC)
    assert not any(text.lstrip().startswith(tuple("=+-@")) for text, _ in rows)
    assert [(unguarded(text), value) for text, value in rows] == [(text, -1.5) for text in texts]
