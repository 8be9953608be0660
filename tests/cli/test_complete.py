import csv
from pathlib import Path

import numpy as np
import pytest

import mcmc_shape as ms
from tests.support.specimens import NAMES, PAIRS, two_sided, with_gaps

GAPPY = with_gaps(two_sided(10), 0.05)


def rows(name):
    with Path(name).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_it_writes_what_the_library_gives(command):
    ms.write_specimens(GAPPY, "jaws.tps")
    Path("pairs.csv").write_text("Left;Right\n" + "".join(f"{left + 1};{right + 1}\n" for left, right in PAIRS))
    assert command("complete", "jaws.tps", "--out", "done.tps", "--draws", 2, "--symmetry", "pairs.csv")[0] == 0
    found = ms.complete(GAPPY, draws=2, symmetry=PAIRS)
    np.testing.assert_allclose([own.points for own in ms.read_specimens("done.tps")], found.points)
    last = ms.read_specimens("done.draws.tps")[-1]
    assert last.id == "10_draw2"
    np.testing.assert_allclose(last.points, found.draws[1].points[-1])
    filled = [float(row["cov_xz"]) for row in rows("done.filled.csv")]
    np.testing.assert_allclose(filled, found.covariances[found.missing][:, 0, 2])
    np.testing.assert_allclose([float(row["PC2"]) for row in rows("done.procrustes.csv")], found.scores[:, 1])
    drawn = [float(row["y3"]) for row in rows("done.draws.procrustes.csv") if row["draw"] == "2"]
    np.testing.assert_allclose(drawn, found.draws[1].aligned[:, 2, 1])

    assert "already exists" in command("complete", "jaws.tps", "--out", "done.tps")[1]
    assert command("complete", "jaws.tps", "--out", "done.tps", "--overwrite")[0] == 0
    assert not Path("done.draws.tps").exists()

    assert command("build", "jaws.tps", "--out", "jaw.h5", "--symmetry", "pairs.csv")[0] == 0
    assert ms.read_model("jaw.h5").rank > 9


def test_a_folders_files_name_the_specimens(command):
    Path("clicks").mkdir()
    for number, shape in enumerate(GAPPY):
        ms.write_landmarks(ms.Landmarks(shape, NAMES), f"clicks/jaw{number}.mrk.json")
    assert command("complete", "clicks", "--out", "done.csv")[0] == 0
    back = ms.read_specimens("done.csv")
    assert (back[3].id, back[3].names, back[3].placed.all()) == ("jaw3", NAMES, True)


@pytest.mark.parametrize(("out", "message"), [("jaws.tps", "one of the inputs"), ("done", "ends in .tps or .csv")])
def test_the_input_is_never_replaced(command, out, message):
    ms.write_specimens(GAPPY, "jaws.tps")
    before = Path("jaws.tps").read_bytes()
    status, text = command("complete", "jaws.tps", "--out", out, "--overwrite")
    assert (status, message in text, Path("jaws.tps").read_bytes()) == (1, True, before)
