"""Diagnostic plots of a posterior's chains, drawn by ArviZ where it has them.

Each shows the pose, the coefficients that mix worst and those that the data inform most, unless `names` such as
"translation[x]" or "coefficients[3]" are given. Each draws in `figure`, or else a new one, and returns it.
"""

import math
from collections.abc import Sequence
from typing import Any

import arviz_plots
import numpy as np
import xarray
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from mcmc_shape.arrays import Array
from mcmc_shape.plots import canvas, style
from mcmc_shape.plots.parameters import Parameter, choose, every_parameter, most_informed
from mcmc_shape.posterior.diagnostics import LEAST_ESS, MOST_RHAT
from mcmc_shape.posterior.posterior import Posterior

_MOST_TRACED, _MOST_SCATTERED, _FEWEST_RANKED, _FEWEST_DRAWS = 400, 1500, 100, 16
_SHARES = np.linspace(0, 1, 51)
_REASONS = {"": "", "worst": ", worst mixing", "informed": ", most informed"}


def plot_trace(posterior: Posterior, names: Sequence[str] | None = None, *, figure: Any = None) -> Any:
    """Each chain's draws in order, thinned for the eye. Converged chains overlap in one level band."""
    chosen, step = choose(posterior, names), math.ceil(posterior.n_draws / _MOST_TRACED)
    grid = _Grid(posterior, chosen, [p.values for p in chosen], figure, step)
    grid.draw(arviz_plots.plot_trace, visuals={"trace": {"width": 0.6, "alpha": 0.8}, "ticklabels": False})
    for ax, parameter in zip(grid.axes, chosen, strict=True):
        ax.set_title(f"{ax.get_title()}\n{parameter.health}", fontsize="small", color=ax.title.get_color())
        ax.margins(x=0)
    return grid.finish("Draw")


def plot_rank(posterior: Posterior, names: Sequence[str] | None = None, *, figure: Any = None) -> Any:
    """How each chain's ranks depart from uniform. Chains that agree stay within the grey 99% envelope.

    The envelope is for independent draws, so the chains are thinned first. A lone chain is cut into four.
    """
    chosen, lone = choose(_long_enough(posterior), names), posterior.n_chains == 1
    values = [p.values[0, : posterior.n_draws // 4 * 4].reshape(4, -1) if lone else p.values for p in chosen]
    draws, independent = values[0].shape[1], min(p.ess for p in chosen) / len(values[0])
    step = max(1, draws // int(np.clip(independent, _FEWEST_RANKED, 4 * _FEWEST_RANKED)))
    grid = _Grid(posterior, chosen, values, figure, step)
    # ArviZ 0.8 scales each chain's ranks by that chain's own highest, which makes one that lies lowest look perfect.
    envelope = _rank_envelope(*grid.data["p0"].shape)
    for ax, thinned in zip(grid.axes, grid.data.values(), strict=True):
        ax.fill_between(_SHARES, -envelope, envelope, color=style.GREY, alpha=0.2, linewidth=0)
        for chain, departures in enumerate(rank_departures(thinned.values)):
            ax.plot(_SHARES, departures, color=style.series_colour(chain), linewidth=1)
    grid.label()
    return grid.finish("Fractional rank", "ECDF minus uniform", "Quarter" if lone else "Chain")


def plot_autocorr(
    posterior: Posterior, names: Sequence[str] | None = None, *, max_lag: int | None = None, figure: Any = None
) -> Any:
    """Each chain's correlation with itself some draws later; by default as far as the slowest one remembers."""
    chosen = choose(_long_enough(posterior), names)
    memory = chosen[0].values.size / max(min(p.ess for p in chosen), 1.0)
    lags = min(max_lag or max(20, round(4 * memory)), posterior.n_draws // 2)
    grid = _Grid(posterior, chosen, [p.values for p in chosen], figure, sharey=True)
    with np.errstate(invalid="ignore"):  # A stuck chain has no correlation, and gets no line.
        grid.draw(arviz_plots.plot_autocorr, max_lag=lags, visuals={"credible_interval": False, "lines": {"width": 1}})
    grid.axes[0].xaxis.set_major_locator(MaxNLocator(4, integer=True))
    return grid.finish("Lag (draws)", "Autocorrelation")


def plot_ess(posterior: Posterior, names: Sequence[str] | None = None, *, figure: Any = None) -> Any:
    """The effective sample size as the draws accumulate. It grows in a straight line once the chains mix."""
    chosen = choose(_long_enough(posterior), names)
    grid = _Grid(posterior, chosen, [p.values for p in chosen], figure, by_chain=False)
    kinds, visuals = {"bulk": style.BLUE, "tail": style.ORANGE}, dict.fromkeys(["ylabel", "min_ess"], False)
    for kind, colour in kinds.items():
        visuals |= {f"ess_{kind}": False, f"ess_{kind}_line": {"color": colour, "marker": "."}}  # type: ignore[dict-item]
    with np.errstate(invalid="ignore", divide="ignore"):
        grid.draw(
            arviz_plots.plot_ess_evolution,
            n_points=min(10, posterior.n_draws // 8),
            stats={"ess_tail": {"prob": (0.05, 0.95)}},
            visuals=visuals,
        )
    for ax, parameter in zip(grid.axes, chosen, strict=True):
        if not np.isfinite(parameter.rhat):  # ArviZ gives a chain that never moved a full ESS.
            for line in ax.lines:
                line.set_ydata(np.zeros(len(line.get_xdata())))
            ax.relim()
        needed = ax.axhline(LEAST_ESS, color=style.GREY, linestyle="--", linewidth=1, label=f"Needed: {LEAST_ESS}")
        ax.set_ylim(0, 1.1 * max(ax.dataLim.y1, LEAST_ESS))
    handles = [Line2D([], [], color=colour, marker=".", label=kind.title()) for kind, colour in kinds.items()]
    return grid.finish("Draws of all chains", "Effective draws", handles=[*handles, needed])


def plot_pairs(posterior: Posterior, names: Sequence[str] | None = None) -> Any:
    """Each of a few parameters against each other, coloured by chain, in a new figure."""
    chosen = choose(_long_enough(posterior), names, most=5)
    if not 2 <= len(chosen) <= 12:
        raise ValueError(f"A plot of pairs shows 2 to 12 parameters, not {len(chosen)}.")
    step = max(1, min(chosen[0].values.size // _MOST_SCATTERED, posterior.n_draws // _FEWEST_DRAWS))
    matrix = arviz_plots.plot_pair(
        xarray.DataTree.from_dict({"posterior": _dataset([p.values for p in chosen], step)}),
        backend="matplotlib",
        marginal_kind="ecdf",
        aes={"color": ["chain"]},
        color=[style.series_colour(chain) for chain in range(posterior.n_chains)],
        visuals={"scatter": {"size": 4, "alpha": 0.5, "rasterized": True}, "dist": {"width": 1.0}},
        figure_kwargs={"figsize": (canvas.PAGE_WIDTH,) * 2, "layout": "constrained"},
    )
    for (row, column), ax in np.ndenumerate(matrix.viz["plot"].values):
        below, left = chosen[column].label * (row == len(chosen) - 1), chosen[row].label * (column == 0 and row > 0)
        canvas.tidy(ax, x=below, y="Cumulative share" if row == column == 0 else left).set_visible(column <= row)
        ax.tick_params(labelsize="x-small", labelleft=column == 0)
        ax.locator_params(nbins=3)
    figure = matrix.viz["figure"].item()
    canvas.legend(figure, handles=_chain_handles(posterior.n_chains, "Chain"), loc="center", bbox_to_anchor=(0.85, 0.8))
    canvas.warn(figure, style.caution(posterior))
    return figure


def plot_prior_posterior(posterior: Posterior, *, count: int = 4, figure: Any = None) -> Any:
    """What the data taught: every coefficient's 90% interval against the model's prior, and the most informed."""
    rank, figure = _long_enough(posterior).model.rank, canvas.figure_or_new(figure, 4.4)
    coefficients = every_parameter(posterior)[-rank:]
    chosen = most_informed(coefficients)[: max(count, 1)]
    layout = figure.add_gridspec(2, len(chosen), height_ratios=[1.4, 1])
    ax = canvas.tidy(figure.add_subplot(layout[0, :]), x="Coefficient", y="Value (prior std)")
    low, middle, high = np.quantile(posterior.coefficients, [0.05, 0.5, 0.95], axis=(0, 1))
    ax.axhspan(-1.645, 1.645, facecolor=(style.GREY, 0.2), edgecolor=style.INK, linewidth=0.5)
    ax.vlines(np.arange(rank), low, high, color=style.BLUE, linewidth=min(2.0, 200 / rank))
    ax.plot(middle, "o", color=style.BLUE, markersize=min(4.0, max(250 / rank, 1.5)))
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.set_xlim(-1, rank)
    for column, parameter in enumerate(chosen):
        values = parameter.values.ravel()
        title = f"{parameter.name}\nstd {values.std():.2g} of the prior's"
        ax = canvas.tidy(figure.add_subplot(layout[1, column]), title, y="Density" * (column == 0))
        places = np.linspace(min(-3.5, values.min()), max(3.5, values.max()), 200)
        ax.fill_between(places, np.exp(-0.5 * places**2) / math.sqrt(2 * math.pi), color=style.GREY, alpha=0.3, lw=0)
        ax.hist(values, 30, density=True, color=style.BLUE, alpha=0.8, histtype="stepfilled")
    prior = Patch(color=style.GREY, alpha=0.3, linewidth=0, label="Model's prior (above: 90% interval)")
    canvas.legend_below(figure, [prior, Patch(color=style.BLUE, label="Posterior (above: median and 90% interval)")])
    canvas.warn(figure, style.caution(posterior))
    return figure


def plot_convergence(posterior: Posterior, *, figure: Any = None) -> Any:
    """R-hat and the effective sample size of every parameter, against what convergence requires."""
    every, figure = every_parameter(posterior), canvas.figure_or_new(figure, 3.8)
    places = np.arange(len(every)) - (len(every) - posterior.model.rank)
    rhat, ess = np.array([(p.rhat, p.ess) for p in every]).T
    # A parameter that is stuck has neither, and is drawn beyond the worst of the others.
    rhat = np.where(np.isfinite(rhat), rhat, 1.1 * rhat.max(where=np.isfinite(rhat), initial=1.0))
    upper, lower = canvas.panels(figure, 2, 1, sharex=True)
    for ax, values, limit, bad in [
        (upper, rhat, MOST_RHAT, rhat > MOST_RHAT),
        (lower, ess, LEAST_ESS, ess < LEAST_ESS),
    ]:
        handles = [
            *ax.plot(places[~bad], values[~bad], "o", color=style.BLUE, markersize=3, label="Good"),
            *ax.plot(places[bad], values[bad], "x", color=style.RED, markersize=4, label="Not good enough"),
            ax.axhline(limit, color=style.GREY, linestyle="--", linewidth=1, label="Limit"),
        ]
        if places[0]:
            handles.append(ax.axvspan(places[0] - 0.5, -0.5, color=style.GREY, alpha=0.15, linewidth=0, label="Pose"))
    canvas.tidy(upper, y="R-hat").ticklabel_format(axis="y", useOffset=False)
    canvas.tidy(lower, x="Coefficient", y="Effective draws\n(lesser of bulk and tail)").set_ylim(bottom=0)
    ticks = MaxNLocator(integer=True).tick_values(0, max(places[-1], 1))
    lower.set_xticks(ticks[(ticks >= 0) & (ticks <= places[-1])])
    canvas.legend_below(figure, handles)
    canvas.warn(figure, style.caution(posterior))
    return figure


class _Grid:
    """A panel for each parameter, in the form in which ArviZ draws on existing axes."""

    def __init__(
        self,
        posterior: Posterior,
        chosen: list[Parameter],
        values: list[Array],
        figure: Any,
        step: int = 1,
        *,
        by_chain: bool = True,
        sharey: bool = False,
    ) -> None:
        self.posterior, self.chosen, self.data = posterior, chosen, _dataset(values, step)
        self.figure = canvas.figure_or_new(figure, 0.8 + 1.55 * math.ceil(len(chosen) / 3))
        self.axes = canvas.panels(self.figure, len(chosen), sharex=True, sharey=sharey)
        plots = {name: np.array(ax, dtype=object) for name, ax in zip(self.data, self.axes, strict=True)}
        layout = {"/": xarray.Dataset({"figure": np.array(self.figure, dtype=object)}), "plot": xarray.Dataset(plots)}
        colours = {"aes": {"color": ["chain"], "overlay": ["chain"]}} if by_chain else {}
        if by_chain:
            colours["color"] = [style.series_colour(chain) for chain in range(len(values[0]))]  # type: ignore[assignment]
        self.collection = arviz_plots.PlotCollection(
            self.data, xarray.DataTree.from_dict(layout), backend="matplotlib", **colours
        )

    def draw(self, plot: Any, visuals: dict[str, Any], **options: Any) -> None:
        tree = xarray.DataTree.from_dict({"posterior": self.data})
        plot(tree, plot_collection=self.collection, visuals={"title": False, "xlabel": False, **visuals}, **options)
        self.label()

    def label(self) -> None:
        for ax, parameter in zip(self.axes, self.chosen, strict=True):
            canvas.tidy(ax, parameter.label + _REASONS[parameter.reason])
            ax.title.set_color(style.INK if parameter.healthy else style.RED)
            ax.locator_params(nbins=4)

    def finish(self, x: str, y: str = "", series: str = "Chain", handles: list[Any] | None = None) -> Any:
        for ax in self.axes[-3:]:
            canvas.tidy(ax, x=x)
        for ax in self.axes[::3]:
            canvas.tidy(ax, y=y)
        canvas.legend_below(self.figure, handles or _chain_handles(self.data.sizes["chain"], series))
        canvas.warn(self.figure, style.caution(self.posterior))
        return self.figure


def rank_departures(values: Array) -> Array:
    """For draws (chain, draw): each chain's share below evenly spaced quantiles of them all, less the pooled share."""
    below = (values[..., None] <= np.quantile(values, _SHARES)).mean(axis=1)
    return below - below.mean(axis=0)


def _rank_envelope(chains: int, draws: int) -> Array:
    """The bound that every chain of independent draws keeps everywhere, 99 times in 100, by simulation."""
    rng, spread = np.random.default_rng(0), np.sqrt(_SHARES * (1 - _SHARES) + 1 / draws)
    worst = [np.abs(rank_departures(rng.random((chains, draws))) / spread).max() for _ in range(500)]
    return np.quantile(worst, 0.99) * spread


def _dataset(values: list[Array], step: int) -> Any:
    chains, draws = values[0].shape
    arrays = {f"p{index}": (("chain", "draw"), array[:, ::step]) for index, array in enumerate(values)}
    return xarray.Dataset(arrays, {"chain": np.arange(chains), "draw": np.arange(0, draws, step)})


def _chain_handles(count: int, word: str) -> list[Any]:
    shown = range(min(count, len(style.SERIES)))
    return [Line2D([], [], color=style.series_colour(chain), label=f"{word} {chain}") for chain in shown]


def _long_enough(posterior: Posterior) -> Posterior:
    if posterior.n_draws < _FEWEST_DRAWS:
        raise ValueError(f"This plot needs {_FEWEST_DRAWS} draws per chain, but there are {posterior.n_draws}.")
    return posterior
