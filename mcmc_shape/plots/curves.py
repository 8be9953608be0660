"""Plots of single numbers: a measurement, acceptance and coverage. Each takes `ax`, and returns the axes."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.ticker import PercentFormatter

from mcmc_shape.plots import canvas, style
from mcmc_shape.posterior.measurements import Measurement, to_precision
from mcmc_shape.sampling.history import AcceptanceHistory

if TYPE_CHECKING:
    from mcmc_shape.workflows.coverage import Calibration


def plot_measurement(measurement: Measurement, *, truth: float | None = None, ax: Any = None) -> Any:
    """The distribution of what `Posterior.measure` gave, with its mean and interval."""
    if not isinstance(measurement, Measurement):
        raise ValueError(f"This needs what posterior.measure(...) returns, but got {type(measurement).__name__}.")
    if measurement.values.ndim > 2:
        raise ValueError(f"{measurement.name} is a vector. Plot each of its components().")
    ax = canvas.axes_or_new(ax, 4.8, 3.0)
    density, edges = style.histogram(measurement.values)
    (low, high), mean = measurement.interval, measurement.mean
    shown = [to_precision(value, measurement.std) for value in (mean, low, high)]
    ax.stairs(density, edges, fill=True, color=style.BLUE, alpha=0.25)
    interval = f"{100 * measurement.level:g}% interval {shown[1]} to {shown[2]}"
    ax.stairs(density, edges.clip(low, high), fill=True, color=style.BLUE, alpha=0.6, label=interval)
    ax.axvline(mean, color=style.INK, linewidth=1.2, label=f"Mean {shown[0]}")
    if truth is not None:
        ax.axvline(truth, color=style.RED, linestyle="--", label=f"Truth {to_precision(truth, measurement.std)}")
    canvas.tidy(ax, x=style.with_unit(measurement.name, measurement.unit), y="Posterior density")
    ax.locator_params(axis="x", nbins=5)
    ax.ticklabel_format(axis="x", useOffset=False)
    canvas.legend(
        ax, loc="upper center", bbox_to_anchor=(0.5, 0), borderaxespad=4, ncols=3, columnspacing=1, handlelength=1.2
    )
    canvas.warn(ax, "" if measurement.converged else "Not converged: do not rely on this")
    return ax


def plot_acceptance(history: AcceptanceHistory, *, ax: Any = None) -> Any:
    """Each proposal's share of acceptances as the run went on. Give `fit` or the engine the `history` as a logger."""
    if not isinstance(history, AcceptanceHistory) or not history.steps:
        raise ValueError("This needs an AcceptanceHistory that has logged a run, as in fit(..., loggers=history).")
    ax, overall = canvas.axes_or_new(ax, 5.4, 3.2), history.acceptance_ratios()
    for index, (name, (steps, ratios)) in enumerate(sorted(history.over_time().items())):
        ax.plot(
            steps, ratios, ".-", markersize=3, color=style.series_colour(index), label=f"{name}: {overall[name]:.0%}"
        )
    canvas.tidy(ax, x="Steps of all chains", y="Accepted").set(xlim=(0, history.steps), ylim=(-0.02, 1.02))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.locator_params(axis="x", nbins=5)
    canvas.legend(ax, loc="best")
    return ax


def plot_coverage(calibration: "Calibration | Mapping[str, Calibration]", *, ax: Any = None) -> Any:
    """How often the truth lay within the credible regions, against their level. Honest ones follow the diagonal.

    It shows each way of hiding in what `calibrate` returned, or several such results by name, with standard errors.
    """
    curves = calibration if isinstance(calibration, Mapping) else calibration.patterns or {"All": calibration}
    ax = canvas.axes_or_new(ax, 4.0, 4.0)
    low = max(min(min(found.levels.min(), found.coverage.min()) for found in curves.values()) - 0.1, 0.0)
    ax.fill([0, 1, 1], [0, 0, 1], color=style.GREY, alpha=0.1, linewidth=0)
    ax.plot([0, 1], [0, 1], color=style.GREY, linestyle="--", linewidth=1)
    ax.annotate("Overconfident", (0.96, 0.05), xycoords="axes fraction", ha="right", color=style.GREY, size="small")
    for index, (name, found) in enumerate(curves.items()):
        look = {"color": style.series_colour(index), "marker": "osD^v"[index % 5], "markersize": 4, "elinewidth": 0.8}
        ax.errorbar(found.levels, found.coverage, np.nan_to_num(found.coverage_error), label=name, **look)
    canvas.tidy(ax, x="Credible level", y="True points within their region")
    ax.set(xlim=(low, 1.01), ylim=(low, 1.01), aspect=1)
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_formatter(PercentFormatter(1, decimals=0))
    canvas.legend(ax, loc="upper left", title=None if curves is calibration else "Hidden", title_fontsize="small")
    return ax
