import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import mcmc_shape as ms
from mcmc_shape.io.specimens import Specimen
from tests.support.specimens import NAMES, two_sided, with_gaps


@pytest.mark.parametrize("name", ["all.tps", "all.csv"])
@settings(max_examples=8, derandomize=True, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(dim=st.sampled_from([2, 3]), unit=st.floats(1e-9, 1e9), names=st.sampled_from([None, NAMES]))
def test_specimens_come_back_exactly(tmp_path, name, dim, unit, names):
    shapes, ids = unit * with_gaps(two_sided(3, dim=dim)), ["Å 1", '=cmd|"x"', "007"]
    specimens = [Specimen(shape, names) for shape in shapes]
    for specimen, id_ in zip(specimens, ids, strict=True):
        specimen.id = id_
    ms.write_specimens(specimens, tmp_path / name)
    back = ms.read_specimens(tmp_path / name)
    np.testing.assert_array_equal([own.points for own in back], shapes)
    assert [own.id for own in back] == ids
    if name.endswith("csv"):
        assert back[0].names == (names or [str(row) for row in range(1, 17)])
        assert "\"'=cmd" in (tmp_path / name).read_text(encoding="utf-8")


def test_names_pair_the_landmarks(tmp_path):
    first, second = (ms.Landmarks(shape, NAMES) for shape in two_sided(2))
    ms.write_specimens([first, second.select(NAMES[:0:-1])], tmp_path / "all.tps")
    back = ms.read_specimens(tmp_path / "all.tps")[1]
    np.testing.assert_array_equal(back.points[1:], second.points[1:])
    assert (back.id, back.placed[0]) == ("2", False)


def test_another_ending_is_refused_and_nothing_is_left(tmp_path):
    with pytest.raises(ValueError, match=r"\.tps, \.csv"):
        ms.write_specimens(two_sided(2), tmp_path / "all.json")
    assert not list(tmp_path.iterdir())
