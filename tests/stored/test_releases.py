"""What every release wrote opens today, and says what it said then."""

import csv
import json
import tarfile
from pathlib import Path

import numpy as np
import pytest

import mcmc_shape as ms
from mcmc_shape.fitting.run import EngineSampler
from mcmc_shape.io.checkpoint import read_checkpoint
from tests.stored.archive import CHECKPOINTS, DRAWS, facts, fit_clicks, fit_scan, run_study, spread
from tests.support.cohort import contents

pytestmark = pytest.mark.filterwarnings("ignore::mcmc_shape.cohort.batch.CohortWarning")


@pytest.fixture(params=sorted(Path(__file__).parent.glob("*.tar.xz")), ids=lambda path: path.name)
def known(request, tmp_path, monkeypatch):
    """Unpacks a release's files in the working folder, for a later release to open."""
    monkeypatch.setattr("mcmc_shape.fitting.checkpoint.__version__", "later")
    with tarfile.open(request.param) as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    return json.loads(Path("known.json").read_text())


def assert_holds(now, then, where, tolerance=1e-9):
    """Today may know more than then, but not less."""
    if isinstance(then, dict):
        for key, value in then.items():
            assert_holds(now[key], value, f"{where}: {key}", tolerance)
    elif isinstance(now, np.ndarray | float):
        np.testing.assert_allclose(now, then, tolerance, tolerance, err_msg=where)
    elif isinstance(then, list):
        for own, value in zip(now, then, strict=True):
            assert_holds(own, value, where, tolerance)
    else:
        assert now == then, where


def test_every_file_says_what_it_said(known):
    names = known["facts"].keys() - {"unet.h5"}
    assert len(names) > 30
    for name in names:
        assert_holds(facts(name), known["facts"][name], name)


def test_a_unet_predicts_what_it_did(known):
    pytest.importorskip("torch", reason="the U-net needs torch: pip install 'mcmc-shape[unet]'")
    assert_holds(facts("unet.h5"), known["facts"]["unet.h5"], "unet.h5", 1e-5)


def test_subjects_depart_from_the_model_as_far_as_they_did(known):
    # Each mean square has 4,000 independent subjects, so their difference has a std of at most 2/√4000 = 3%.
    for name, then in known["spreads"].items():
        assert spread(ms.read_posterior(name)) == pytest.approx(then, rel=0.12), name


@pytest.fixture
def other_warmup(monkeypatch):
    """Even if the warm-up is today what it was."""
    monkeypatch.setattr("mcmc_shape.fitting.fit.np.random.SFC64", lambda seed, kind=np.random.SFC64: kind(seed + 1))


@pytest.mark.parametrize("name", CHECKPOINTS)
def test_a_checkpoint_keeps_its_draws_and_goes_on_with_another_warmup(known, other_warmup, name):
    path, then = f"checkpoints/{name}", known["facts"][f"checkpoints/{name}"]
    longer = fit_clicks(draws=2 * DRAWS, checkpoint=path, **CHECKPOINTS[name])
    np.testing.assert_array_equal(longer.coefficients[:, :DRAWS].reshape(2 * DRAWS, -1), then["coefficients"])
    assert longer.n_draws == read_checkpoint(path).chains.n_draws == 2 * DRAWS
    again = fit_clicks(draws=3 * DRAWS, checkpoint=path, **CHECKPOINTS[name])
    np.testing.assert_array_equal(again.coefficients[:, : 2 * DRAWS], longer.coefficients)


def test_a_checkpoint_that_goes_on_finds_the_posterior_with_new_random_numbers(known, monkeypatch):
    fresh = fit_clicks(draws=2000, discrepancy=False)
    monkeypatch.setattr(EngineSampler, "whereabouts", lambda self: np.zeros(1))
    resumed = fit_clicks(draws=2000, checkpoint="checkpoints/auto.h5")
    first = resumed.coefficients[..., 0]
    assert len(np.intersect1d(first[:, : DRAWS // 2], first[:, DRAWS:])) == 0
    ours, theirs = (posterior.measure(ms.Distance(7, 11)) for posterior in (resumed, fresh))
    assert abs(ours.mean - theirs.mean) < 4 * np.hypot(ours.mcse, theirs.mcse)


def test_a_checkpoint_of_another_posterior_is_refused_and_kept(known):
    before = contents("checkpoints")
    with pytest.raises(ms.CheckpointError, match="which wrote it and can finish it"):
        fit_clicks(std=1.01, draws=2 * DRAWS, checkpoint="checkpoints/auto.h5")
    assert contents("checkpoints") == before


def test_a_scan_goes_on_or_is_refused_but_loses_no_draws(known, other_warmup):
    try:
        fit_scan(draws=DRAWS + 10, checkpoint="checkpoints/scan.h5")
    except ms.CheckpointError as error:  # A release may weigh a scan differently.
        refusal = str(error)
    else:
        refusal = None
    chains = read_checkpoint("checkpoints/scan.h5").chains
    assert chains.n_draws == DRAWS + 10 * (refusal is None)
    np.testing.assert_array_equal(
        chains.keep(slice(DRAWS)).samples.coefficients, known["facts"]["checkpoints/scan.h5"]["coefficients"]
    )


@pytest.mark.parametrize("out", ["study", "large study"])
def test_a_study_keeps_its_fits_also_when_a_measurement_is_added(known, other_warmup, out):
    def table():
        with Path(out, "study.csv").open(encoding="utf-8-sig", newline="") as file:
            return list(csv.DictReader(file))

    before = table()
    assert not run_study(out).failed
    for then, now in zip(before, table(), strict=True):
        assert then.keys() <= now.keys()
        assert float(now["Volume mean"]) == pytest.approx(float(then["Volume mean"]), abs=float(then["Volume std"]))
    assert run_study(out, measures=[ms.Area()]).rows[0]["Area mean"] > 0
    for name in (f"{out}/a%2F1/posterior.nc", f"{out}/b/posterior.nc"):
        assert_holds(facts(name), known["facts"][name], name)
