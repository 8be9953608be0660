import json
from contextlib import nullcontext
from dataclasses import replace

import h5py
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mcmc_shape as ms
from mcmc_shape.fitting import checkpoint, stopping
from mcmc_shape.fitting.run import EngineSampler
from mcmc_shape.io.checkpoint import read_checkpoint
from tests.support.disk import files_limited_to
from tests.support.problems import PLAIN, REGIMES

pytestmark = pytest.mark.filterwarnings("ignore::mcmc_shape.fitting.fit.ConvergenceWarning")


class PowerCutError(Exception):
    pass


class Watch:
    """Counts the steps per chain after warm-up, and raises `error` once there are more than `most`."""

    def __init__(self, most=np.inf, error=PowerCutError):
        self.steps, self.most, self.error = 0, most, error

    def log(self, step):
        self.steps += 1 / 4
        if self.steps > self.most:
            raise self.error


class Wall:
    def __init__(self, height):
        self.height = height

    def log_density(self, sample):
        return 0.0 if sample.coefficients[-1] < self.height else -np.inf


def scan_fit(**options):
    scan = PLAIN.pose.apply(PLAIN.model.instance(np.full(PLAIN.model.rank, 0.5)))
    surface = ms.SurfaceEvaluator(PLAIN.model, ms.Mesh(scan, PLAIN.model.cells), std=0.5, max_points=40)
    return ms.fit(PLAIN.model, PLAIN.clicks, surface, seed=0, strict=False, **options)


def walled_fit(height=2.0, **options):
    return ms.fit(PLAIN.model, PLAIN.clicks, Wall(height), seed=0, discrepancy=False, **options)


def assert_same(first, second):
    for name in ("translation", "rotation", "coefficients", "scale", "log_density"):
        np.testing.assert_array_equal(getattr(first, name), getattr(second, name), strict=True)
    assert first.record == second.record


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.h5"


@pytest.mark.parametrize(
    ("fit", "options", "cut"),
    [
        (PLAIN.fit, {"sampler": "tutorial", "draws": 300}, 170),
        (PLAIN.fit, {"sampler": "hamiltonian", "draws": 200}, 120),
        (REGIMES["2D, scale, inferred"].fit, {"sampler": "crank_nicolson", "draws": 200}, 70),
        (walled_fit, {"draws": 1200}, 700),
        (scan_fit, {"draws": 120}, 60),
    ],
)
def test_a_run_that_was_cut_goes_on_to_the_draws_of_an_unbroken_one(fit, options, cut, path):
    with pytest.raises(PowerCutError):
        fit(**options, checkpoint=path, loggers=Watch(cut))
    saved, watch = read_checkpoint(path).chains.n_draws, Watch()
    assert 0 < saved <= cut
    assert_same(fit(**options, checkpoint=path, loggers=watch), fit(**options))
    assert watch.steps == options["draws"] - saved


def test_the_comparison_notices_a_generator_that_was_not_restored(path, monkeypatch):
    options = {"sampler": "hamiltonian", "draws": 100}
    with pytest.raises(PowerCutError):
        PLAIN.fit(**options, checkpoint=path, loggers=Watch(60))
    monkeypatch.setattr(EngineSampler, "restore", lambda self, state, chains: self._stand_at_end(chains))
    with pytest.raises(AssertionError):
        assert_same(PLAIN.fit(**options, checkpoint=path), PLAIN.fit(**options))


@settings(max_examples=2)
@given(cuts=st.lists(st.tuples(st.integers(60, 900), st.booleans()), min_size=2, max_size=2))
def test_the_stopping_rule_and_thinning_survive_any_cuts_and_ctrl_c(tmp_path_factory, cuts):
    options = {"sampler": ms.HamiltonianProposal(PLAIN.laplace, PLAIN.target, 0.05, 1), "max_steps": 2400}
    path = tmp_path_factory.mktemp("run") / "run.h5"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(stopping, "_MOST_KEPT", 2100)
        for cut, ctrl_c in [(cuts[0][0] + 1300, cuts[0][1]), (cuts[1][0] // 10, cuts[1][1])]:
            with nullcontext() if ctrl_c else pytest.raises(PowerCutError):
                watch = Watch(cut, KeyboardInterrupt if ctrl_c else PowerCutError)
                assert PLAIN.fit(**options, checkpoint=path, loggers=watch).record.interrupted
        resumed = PLAIN.fit(**options, checkpoint=path)
        assert resumed.record.thin == 2
        assert_same(resumed, PLAIN.fit(**options))


@pytest.mark.parametrize("sampler", ["auto", "hamiltonian", "emcee"])
def test_more_draws_extend_a_finished_run(sampler, path):
    problem = REGIMES["inferred"]
    short = problem.fit(sampler=sampler, draws=100, chains=2, checkpoint=path)
    assert_same(short, problem.fit(sampler=sampler, draws=100, chains=2))
    longer = problem.fit(sampler=sampler, draws=300, chains=2, checkpoint=path)
    np.testing.assert_array_equal(longer.coefficients[:, :100], short.coefficients)
    assert longer.n_draws == 300
    assert len(np.intersect1d(longer.log_density[:, 150:], short.log_density)) < 3  # A walker may stay put.
    with pytest.raises(ms.CheckpointError, match="already holds 300 draws"):
        problem.fit(sampler=sampler, draws=200, chains=2, checkpoint=path)


def test_emcee_goes_on_between_its_rounds_as_if_unbroken(path):
    options = {"sampler": "emcee", "chains": 1}
    problem = REGIMES["2D"]
    problem.fit(**options, max_steps=2000, checkpoint=path)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ms.Posterior, "converged", False)
        resumed = problem.fit(**options, max_steps=2500, checkpoint=path)
        assert resumed.n_draws == 2500
        assert_same(resumed, problem.fit(**options, max_steps=2500))


def test_a_short_run_is_extended_until_it_converges_with_the_seed_that_it_made_up(path):
    short = PLAIN.fit(draws=30, seed=None, checkpoint=path)
    longer = PLAIN.fit(seed=None, checkpoint=path)
    assert (short.converged, longer.converged, longer.record.seed) == (False, True, short.record.seed)
    np.testing.assert_array_equal(longer.coefficients[:, :30], short.coefficients)


def unseen_vertex_moved(**options):
    mean = PLAIN.model.mean.copy()
    mean[-2:] += [[0.25], [-0.25]]
    model = ms.ShapeModel(mean, PLAIN.model.basis, PLAIN.model.cells)
    return ms.fit(
        model, ms.CorrespondenceEvaluator(model, PLAIN.ids, PLAIN.seen, 1.0), seed=0, discrepancy=False, **options
    )


def data_moved(**options):
    clicks = ms.CorrespondenceEvaluator(PLAIN.model, PLAIN.ids, PLAIN.seen + 1e-4, 1.0)
    return ms.fit(PLAIN.model, clicks, seed=0, discrepancy=False, **options)


@pytest.mark.parametrize(
    ("fit", "changes", "named"),
    [
        (PLAIN.fit, {"seed": 1}, "seed=0"),
        (PLAIN.fit, {"chains": 2}, "chains=4"),
        (PLAIN.fit, {"sampler": "tutorial"}, "sampler='auto'"),
        (PLAIN.fit, {"discrepancy": True}, "discrepancy=False"),
        (PLAIN.fit, {"pose": "fixed"}, "pose='free'"),
        (PLAIN.fit, {"proposal": ms.ShapeUpdateProposal(0.1)}, "proposal=None"),
        (replace(PLAIN, std=1.001).fit, {}, "data"),
        (replace(PLAIN, translation_std=100.0).fit, {}, "prior"),
        (data_moved, {}, "data"),
        (unseen_vertex_moved, {}, "model"),
        (walled_fit, {"height": 0.0}, "data"),
    ],
)
def test_a_checkpoint_for_other_inputs_is_refused_and_kept(fit, changes, named, path):
    PLAIN.fit(draws=200, checkpoint=path)
    before = path.read_bytes()
    with pytest.raises(ms.CheckpointError, match=f"other inputs.*{named}"):
        fit(draws=400, checkpoint=path, **changes)
    assert path.read_bytes() == before


def test_other_files_and_damaged_or_newer_checkpoints_are_refused_and_kept(path):
    posterior = PLAIN.fit(draws=200, checkpoint=path)
    whole = path.read_bytes()

    def newer():
        path.write_bytes(whole)
        with h5py.File(path, "r+") as file:
            file.attrs["mcmc_shape"] = json.dumps(json.loads(file.attrs["mcmc_shape"]) | {"format_version": 3})

    for write, fault in [
        (lambda: path.write_text("my notes"), "not a checkpoint"),
        (lambda: ms.write_model(PLAIN.model, path), "not a checkpoint"),
        (lambda: posterior.save(path), "holds a posterior"),
        (lambda: path.write_bytes(whole[: len(whole) // 2]), "Cannot read"),
        (lambda: path.write_bytes(whole[:50_000] + bytes(64) + whole[50_064:]), "Cannot read"),
        (newer, "Upgrade"),
    ]:
        write()
        before = path.read_bytes()
        with pytest.raises(ValueError, match=fault):
            PLAIN.fit(draws=400, checkpoint=path)
        assert path.read_bytes() == before


def test_a_long_run_is_saved_as_it_goes(path, monkeypatch):
    monkeypatch.setattr(checkpoint, "_SHORTEST_GAP", 0.0)
    seen = set()

    class Look:
        def log(self, step):
            if path.exists() and not seen:
                seen.add(read_checkpoint(path).chains.n_draws)

    PLAIN.fit(sampler="hamiltonian", draws=100, checkpoint=path, loggers=Look())
    assert seen == {50}


def test_a_full_disk_keeps_the_earlier_checkpoint_and_the_new_draws(path):
    PLAIN.fit(draws=100, checkpoint=path)
    before = path.read_bytes()
    with files_limited_to(len(before)), pytest.warns(UserWarning, match="without a new checkpoint"):
        longer = PLAIN.fit(draws=1000, checkpoint=path)
    assert longer.n_draws == 1000
    assert {file: file.read_bytes() for file in path.parent.iterdir()} == {path: before}
