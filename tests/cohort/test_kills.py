"""Kills at random moments. The victims are forks of a warm process, so every moment falls within real work."""

import multiprocessing
import signal
import sys
import time

import numpy as np
import pytest

import mcmc_shape as ms
from mcmc_shape.cli.app import app
from mcmc_shape.fitting import checkpoint
from tests.support.cohort import Cohort, assert_no_broken_file

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="forking is safe on Linux only"),
    pytest.mark.filterwarnings("ignore::mcmc_shape.CohortWarning", "ignore:.*use of fork:DeprecationWarning"),
]
KILLS = 20


def timed(work):
    """The result, and the processor time that it took."""
    start = time.process_time()
    return work(), time.process_time() - start


def killed_within(work, seconds, rng):
    """Whether the work was still going on at a random moment of its first `seconds` of processor time."""

    def victim(moment):
        signal.signal(signal.SIGPROF, signal.SIG_DFL)  # Which ends the process on the spot, as SIGKILL does.
        signal.setitimer(signal.ITIMER_PROF, moment)
        work()

    process = multiprocessing.get_context("fork").Process(target=victim, args=[rng.uniform(0.001, seconds)])
    process.start()
    process.join()
    assert process.exitcode in (0, -signal.SIGPROF)
    return process.exitcode != 0


def test_a_killed_study_has_no_broken_file_and_loses_no_finished_case(tmp_path, rng):
    cohort, kills, spared = Cohort(tmp_path, 8), 0, 0
    cohort.run(cases=[{"id": "first", "landmarks": tmp_path / "data/s0.json"}], out=tmp_path / "warm")
    unbroken, seconds = timed(lambda: cohort.run(out=tmp_path / "unbroken"))
    while kills < KILLS:
        before = cohort.finished()
        if not killed_within(cohort.run, seconds / 4, rng):
            assert cohort.run().rows == unbroken.rows
            cohort.out = tmp_path / f"after {kills}"
            continue
        kills, spared = kills + 1, spared + len(before)
        assert before.items() <= cohort.finished().items()
        for folder in cohort.out.glob("s?"):
            assert_no_broken_file(folder)
        if (cohort.out / "study.csv").exists():
            assert [row["id"] for row in cohort.rows()] == cohort.ids
    assert spared > 0
    assert cohort.run().rows == unbroken.rows
    assert [path.name for path in cohort.out.rglob(".*")] in ([], [".lock"])


def test_a_killed_fit_has_no_broken_file_and_ends_with_the_same_draws(tmp_path, rng, monkeypatch):
    Cohort(tmp_path, 1)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(checkpoint, "_SHORTEST_GAP", 0.0)

    def fit(out):
        inputs = "model.h5 --model-landmarks marks.json --landmarks data/s0.json --std 1 --no-report"
        app(f"fit {inputs} --sampler hamiltonian --draws 600 --out {out}".split(), standalone_mode=False)

    fit("warm")
    seconds, kills, runs, resumed = timed(lambda: fit("unbroken"))[1], 0, 0, 0
    while kills < KILLS:
        out, runs = tmp_path / f"out{runs}", runs + 1
        while not (out / "summary.json").exists():
            resumed += (out / "checkpoint.h5").exists()
            kills += killed_within(lambda out=out: fit(out.name), seconds, rng) if kills < KILLS else fit(out.name) or 0
            assert_no_broken_file(out)
        draws = [ms.read_posterior(folder / "posterior.nc").coefficients for folder in (out, tmp_path / "unbroken")]
        np.testing.assert_array_equal(*draws)
    assert resumed > 0
