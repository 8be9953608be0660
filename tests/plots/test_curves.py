import itertools
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mcmc_shape as ms
from tests.support.fits import small_fit
from tests.support.problems import PLAIN


def test_a_measurement_is_shaded_over_its_interval():
    found = small_fit().measure(ms.Distance("d", "e"), level=0.8)
    ax = ms.plots.plot_measurement(found)
    density, edges, _ = ax.patches[1].get_data()
    assert (edges[0], edges[-1]) == found.interval
    assert density @ np.diff(edges) == pytest.approx(0.8, abs=0.02)
    assert ax.get_xlabel() == "Distance(d, e) in mm"


@given(st.lists(st.integers(1, 3000), min_size=1, max_size=6))
def test_a_history_counts_batches_as_it_counts_single_steps(sizes):
    batches, singles = ms.AcceptanceHistory(), ms.AcceptanceHistory()
    for number, size in enumerate(sizes):
        accepted = np.random.default_rng(size).random(size) < 0.3
        batches.log_many(ms.Step("ab"[number % 2], accepted, None, None))
        for one in accepted.tolist():
            singles.log(ms.Step("ab"[number % 2], one, None, None))
    np.testing.assert_equal(batches.over_time(), singles.over_time())
    assert batches.acceptance_ratios() == singles.acceptance_ratios()


def test_the_acceptance_plot_shows_when_a_chain_got_stuck():
    history = ms.AcceptanceHistory()
    history.log_many(ms.Step("walk", np.arange(40_960) < 10_240, None, None))
    steps, ratios = ms.plots.plot_acceptance(history).lines[0].get_data()
    np.testing.assert_array_equal(ratios, steps < 10_240)
    with pytest.raises(ValueError, match="loggers=history"):
        ms.plots.plot_acceptance(ms.AcceptanceHistory())


def test_coverage_is_drawn_for_each_way_of_hiding():
    found = ms.calibrate(PLAIN.model, hide=["region", "most"], trials=2, draws=20, progress=False)
    bars = ms.plots.plot_coverage(found).containers
    assert [bar.get_label() for bar in bars] == ["region", "most"]
    np.testing.assert_array_equal(bars[1][0].get_data(), [found.levels, found.patterns["most"].coverage])


def test_the_quality_curves_are_drawn():
    quality = ms.model_quality([PLAIN.model.sample(seed) for seed in range(8)], samples=5)
    np.testing.assert_array_equal(ms.plots.plot_quality(quality).axes[1].lines[0].get_ydata(), quality.generalisation)


def test_a_live_view_follows_the_chain_without_changing_it():
    engine, start = ms.MetropolisHastings(ms.ShapeUpdateProposal(0.2), PLAIN.target), ms.Sample.initial(PLAIN.model)
    pictures = []
    with ms.plots.LiveView(PLAIN.model, PLAIN.target, seconds=1e6, show=pictures.append) as live:
        watched = list(itertools.islice(engine.iterator(start, live, seed=0), 200))
    assert watched == list(itertools.islice(engine.iterator(start, seed=0), 200))
    assert live.sample == watched[-1]
    first, last = pictures
    assert first != last
    assert last.startswith(b"\x89PNG")


def test_a_live_view_of_a_fit_replaces_its_picture_in_the_notebook(monkeypatch):
    shown, updated = [], []

    def display(picture, display_id):
        shown.append(picture)
        return SimpleNamespace(update=updated.append)

    monkeypatch.setattr("mcmc_shape.plots.live.import_extra", lambda *_: SimpleNamespace(display=display, Image=bytes))
    with ms.plots.LiveView(PLAIN.model, PLAIN.clicks, seconds=1e6) as live:
        ms.fit(PLAIN.model, PLAIN.clicks, draws=50, loggers=live, seed=0)
    assert (len(shown), len(updated), live.history.steps) == (1, 1, 200)
