"""The report's small charts, as plotly's dictionaries."""

import math
from typing import Any

import numpy as np

from mcmc_shape.plots import style
from mcmc_shape.plots.interactive import FONT, Spec, as_text
from mcmc_shape.plots.parameters import Parameter, every_parameter
from mcmc_shape.posterior.diagnostics import LEAST_ESS, MOST_RHAT
from mcmc_shape.posterior.measurements import Measurement
from mcmc_shape.posterior.posterior import Posterior

_MOST_TRACED, _MOST_CHAINS = 300, 16


def distribution(measurement: Measurement) -> Spec:
    density, edges = style.histogram(measurement.values)

    def filled(ends: Any, opacity: float) -> Spec:
        steps = {"x": ends.repeat(2), "y": np.pad(density.repeat(2), 1), "mode": "none", "hoverinfo": "skip"}
        return {**steps, "fill": "toself", "fillcolor": style.BLUE, "opacity": opacity}

    chart = _chart([filled(edges, 0.25), filled(edges.clip(*measurement.interval), 0.6)], measurement.unit, "", 190)
    chart["layout"]["yaxis"]["visible"] = False
    chart["layout"]["margin"]["l"] = 10
    chart["layout"]["shapes"] = [_rule("x", measurement.mean, style.INK, "solid")]
    return chart


def trace(parameter: Parameter) -> Spec:
    draws = np.arange(parameter.values.shape[1])
    draws = draws[:: math.ceil(len(draws) / _MOST_TRACED)]
    lines = [
        {"x": draws, "y": values[draws], "name": f"Chain {chain}", "mode": "lines", "opacity": 0.8}
        | {"line": {"width": 1, "color": style.series_colour(chain)}}
        for chain, values in enumerate(parameter.values[:_MOST_CHAINS])
    ]
    return _chart(lines, "Draw", parameter.unit, 160)


def convergence(posterior: Posterior) -> tuple[Spec, Spec]:
    """R-hat, and the effective draws, of every parameter."""
    every, charts = every_parameter(posterior), []
    rhat, ess = np.array([(parameter.rhat, parameter.ess) for parameter in every]).T
    for values, limit, bad in [(rhat, MOST_RHAT, rhat > MOST_RHAT), (ess, LEAST_ESS, ess < LEAST_ESS)]:
        marker = {
            "color": np.where(bad, style.RED, style.BLUE).tolist(),
            "symbol": np.where(bad, "x", "circle").tolist(),
        }
        dots = {"y": values, "text": [parameter.name for parameter in every], "mode": "markers", "marker": marker}
        chart = _chart([{**dots, "hovertemplate": "%{text}: %{y:.5~g}<extra></extra>"}], "Parameter", "", 210)
        chart["layout"]["shapes"] = [_rule("y", limit, style.GREY, "dash")]
        chart["layout"]["yaxis"]["autorangeoptions"] = {"include": [1, 1.1 * limit] if values is ess else [1, 1.012]}
        charts.append(chart)
    return charts[0], charts[1]


def coefficients(posterior: Posterior) -> Spec:
    """Each coefficient's median and 90% interval, over the prior's."""
    low, middle, high = np.quantile(posterior.coefficients, [0.05, 0.5, 0.95], axis=(0, 1))
    bars = {"array": high - middle, "arrayminus": middle - low, "width": 0, "thickness": 1.3, "color": style.BLUE}
    dots = {"y": middle, "error_y": bars, "mode": "markers", "marker": {"size": 4, "color": style.BLUE}, "name": ""}
    chart = _chart([dots], "Coefficient", "Prior std", 230)
    band = {"type": "rect", "y0": -1.645, "y1": 1.645, "fillcolor": "#E6E6E6", "line": {"width": 0}, "layer": "below"}
    chart["layout"]["shapes"] = [_rule("y", 0, style.GREY, "solid") | band]
    chart["layout"]["xaxis"]["range"] = [-1, len(middle)]
    return chart


def _chart(traces: list[Spec], x: str, y: str, height: int) -> Spec:
    def axis(title: str) -> Spec:
        ticks = {"ticks": "outside", "ticklen": 3, "automargin": True, "exponentformat": "none", "nticks": 7}
        lines = {"showgrid": False, "zeroline": False, "showline": True, "linecolor": style.GREY}
        return {"title": {"text": as_text(title), "standoff": 4}, **ticks, **lines}

    margin = {"l": 48, "r": 10, "t": 6, "b": 36}
    layout = {"font": FONT | {"size": 11}, "height": height, "showlegend": False, "margin": margin}
    return {"data": traces, "layout": {**layout, "xaxis": axis(x), "yaxis": axis(y)}}


def _rule(axis: str, at: float, colour: str, dash: str) -> Spec:
    """A line right across the chart."""
    other = "y" if axis == "x" else "x"
    ends = {f"{axis}0": at, f"{axis}1": at, f"{other}0": 0, f"{other}1": 1, f"{other}ref": "paper"}
    return {"type": "line", **ends, "line": {"color": colour, "width": 1.2, "dash": dash}}
