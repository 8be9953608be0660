import numpy as np
import pytest
from matplotlib.figure import Figure

import mcmc_shape as ms
from mcmc_shape.plots.chains import _rank_envelope, rank_departures
from mcmc_shape.plots.parameters import choose
from tests.support.fits import made_up, small_fit, stuck_fit, unconverged_fit

NAMES = ["translation[x]", "coefficients[2]"]
BY_PARAMETER = ["plot_trace", "plot_rank", "plot_autocorr", "plot_ess", "plot_pairs"]


def test_at_rank_200_the_worst_and_the_most_informed_coefficients_are_chosen(rng):
    draws = rng.standard_normal((4, 150, 200))
    draws[0, :, 170] += 3
    draws[..., 42] *= 0.1
    chosen = choose(made_up(draws))
    reasons = {parameter.name: parameter.reason for parameter in chosen}
    assert (len(chosen), chosen[0].name) == (12, "coefficients[170]")
    assert (reasons["coefficients[170]"], reasons["coefficients[42]"]) == ("worst", "informed")


def test_the_traces_are_the_draws_with_their_units():
    posterior = small_fit(draws=300)
    figure = Figure()
    assert ms.plots.plot_trace(posterior, figure=figure) is figure
    assert len(figure.axes) == 12
    assert figure.axes[0].get_title().startswith("translation[x] (mm)")
    np.testing.assert_array_equal([line.get_ydata() for line in figure.axes[0].lines], posterior.translation[..., 0])


@pytest.mark.parametrize("name", [*BY_PARAMETER, "plot_prior_posterior", "plot_convergence"])
def test_each_plot_warns_only_of_a_fit_that_has_not_converged(name):
    for posterior in (small_fit(), unconverged_fit(), stuck_fit()):
        figure = getattr(ms.plots, name)(posterior, *[NAMES] * (name in BY_PARAMETER))
        assert ("Not converged" in figure.get_suptitle()) != posterior.converged
    figure.draw_without_rendering()


def test_the_rank_envelope_holds_good_chains_and_not_one_that_lies_low(rng):
    envelope = _rank_envelope(4, 100)
    escapes = [(np.abs(rank_departures(rng.standard_normal((4, 100)))) > envelope).any() for _ in range(400)]
    assert np.mean(escapes) < 0.04  # 1% is expected, with errors of 0.5% from here and from the envelope.
    low = rng.standard_normal((4, 100))
    low[0] -= 10
    assert rank_departures(low)[0].max() > 0.7 > 3 * envelope.max()


def test_the_autocorrelation_is_that_within_each_chain(rng):
    draws = rng.standard_normal((2, 2000, 2))
    draws[0] = np.repeat(draws[0, ::2], 2, axis=0)
    lines = ms.plots.plot_autocorr(made_up(draws), "coefficients[0]").axes[0].lines[-2:]
    np.testing.assert_allclose([line.get_ydata()[1] for line in lines], [0.5, 0], atol=4 / np.sqrt(1000))


def test_a_stuck_chain_is_shown_without_effective_draws():
    bulk, tail, _ = ms.plots.plot_ess(stuck_fit(), "coefficients[0]").axes[0].lines
    assert not np.any([bulk.get_ydata(), tail.get_ydata()])


def test_an_unknown_name_and_too_short_a_run_are_refused():
    with pytest.raises(ValueError, match=r"translation\[x\].*'alpha'"):
        ms.plots.plot_trace(small_fit(), ["alpha"])
    with pytest.raises(ValueError, match="16 draws"):
        ms.plots.plot_ess(small_fit(draws=3))
