import inspect

import numpy as np
import pytest

import mcmc_shape as ms
from mcmc_shape.cli.batch import batch
from mcmc_shape.report.folder import RESULT_FILES
from tests.support.cohort import Cohort, contents
from tests.support.disk import files_limited_to

SHARED = "--model-landmarks marks.json --std 1"
BATCH = f"batch model.h5 cases.csv {SHARED} --out out --workers 1"
FIT = f"fit model.h5 {SHARED} --landmarks data/s0.json --out one --no-report"


@pytest.fixture
def cohort(tmp_path):
    return Cohort(tmp_path, 1)


@pytest.fixture
def run(cohort, command):
    return lambda line: command(*line.split())


def test_a_case_gets_the_folder_that_fit_would_write(cohort, run):
    assert run(f"{BATCH} --distance a b --unit mm")[0] == 0
    assert {path.name for path in (cohort.out / "s0").iterdir()} == set(RESULT_FILES)
    (row,) = cohort.rows()
    assert run(f"{FIT} --seed {row['seed']}")[0] == 0
    alone = ms.read_posterior("one/posterior.nc").measure(ms.Distance("a", "b"))
    assert float(row["Distance(a, b) (mm) 95%"]) == pytest.approx(alone.interval[1])
    status, printed = run(f"{BATCH} --distance a b --unit mm")
    assert (status, "1 of them had been fitted before" in printed) == (0, True)


def test_the_status_tells_of_untrusted_and_failed_cases(cohort, run):
    status, printed = run(f"{BATCH} --no-report --draws 10")
    assert (status, "s0 (untrusted): Not converged" in printed) == (3, True)
    cohort.table.write_text("id,landmarks\ngone\x1b[2J,gone.json\ns0,data/s0.json\n")
    status, printed = run(f"{BATCH} --no-report --draws 10")
    assert (status, "gone.json" in printed, "\x1b" in printed) == (1, True, False)


def test_each_subjects_files_come_from_the_table_only():
    assert {"std", "sampler", "distance"} <= inspect.signature(batch).parameters.keys()
    assert not {"landmarks", "surface", "image"} & inspect.signature(batch).parameters.keys()


def test_a_fit_is_extended_on_request_and_only_for_the_same_inputs(cohort, run):
    run(f"{FIT} --draws 50")
    short, before = ms.read_posterior("one/posterior.nc"), contents("one")
    for options, named in [("--draws 90", "--overwrite"), ("--draws 90 --resume --std 2", "other inputs")]:
        status, printed = run(f"{FIT} {options}")
        assert (status, named in printed, contents("one") == before) == (1, True, True)
    run(f"{FIT} --draws 90 --resume")
    longer = ms.read_posterior("one/posterior.nc")
    assert longer.n_draws == 90
    np.testing.assert_array_equal(longer.coefficients[:, :50], short.coefficients)
    run(f"{FIT} --draws 50 --overwrite")
    np.testing.assert_array_equal(ms.read_posterior("one/posterior.nc").coefficients, short.coefficients)


@pytest.mark.filterwarnings("ignore:The fit goes on without")
def test_a_full_disk_leaves_the_earlier_fit_whole(cohort, run):
    run(f"{FIT} --draws 50")
    before = contents("one")
    with files_limited_to(100_000):
        status, printed = run(f"{FIT} --draws 500 --overwrite")
    assert (status, "File too large" in printed, contents("one") == before) == (1, True, True)
