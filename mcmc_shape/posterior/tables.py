"""A summary's numbers as tables, for notebooks and the report."""

import math
from collections.abc import Mapping
from typing import Any

from mcmc_shape.display import Table, card
from mcmc_shape.posterior.diagnostics import LEAST_ESS, MOST_RHAT
from mcmc_shape.posterior.measurements import as_numbers, to_precision

_ROWS_IN_NOTEBOOK = 9


def headline(summary: Mapping[str, Any]) -> str:
    if summary["conflicts"]:
        return "The data contradict the model"
    return "The fit has converged" if summary["converged"] else "The fit has not converged"


def measurement_table(summary: Mapping[str, Any]) -> Table:
    rows = []
    for name, row in as_numbers(summary["measurements"]).items():
        mean, std, low, high = (
            to_precision(value, row["std"]) for value in (row["mean"], row["std"], *row["interval"])
        )
        error = "unknown" if row["mcse"] is None else to_precision(row["mcse"], 10 * row["mcse"])
        rows.append([name, row["unit"], mean, f"{low} to {high}", f"{row['level']:.0%}", std, error])
    header = ["Measurement", "Unit", "Mean", "Interval", "Level", "Std", "Monte Carlo error"]
    return Table(header, rows, () if summary["trusted"] else range(len(rows)))


def landmark_table(summary: Mapping[str, Any], most: int | None = None, compare: bool = True) -> Table:
    """The landmarks that lie furthest from the fit come first. Only a fit to landmarks alone can `compare`."""
    titles = {"distance": "Distance from the fit", "sd": "Uncertainty, as a std"}
    if compare and summary["only_landmarks"]:
        titles["fixed_pose_sd"] = "Std if the pose were known"
    header = ["Landmark", *(f"{title} ({summary['unit'] or 'model units'})" for title in titles.values())]
    rows = sorted(summary["landmarks"], key=lambda row: -row["distance"])[:most]
    return Table(header, [[row["name"], *(to_precision(row[key], row["sd"]) for key in titles)] for row in rows])


def parameter_table(summary: Mapping[str, Any], most: int | None = None) -> Table:
    rows, flagged = [], set()
    for number, (name, row) in enumerate(list(summary["parameters"].items())[:most]):
        mean, std, low, high = (to_precision(value, row["sd"]) for value in (row["mean"], row["sd"], *row["interval"]))
        ess, rhat = min(row["ess_bulk"], row["ess_tail"]), row["rhat"] or math.inf
        rows.append([name, mean, std, f"{low} to {high}", f"{ess:,.0f}", f"{rhat:.3f}"])
        if ess < LEAST_ESS or rhat > MOST_RHAT:
            flagged.add(number)
    return Table(["Parameter", "Mean", "Std", "90% interval", "Effective draws", "R-hat"], rows, flagged)


def summary_card(summary: Mapping[str, Any]) -> str:
    counts = len(summary["parameters"]), len(summary["landmarks"])
    run = "{chains} chains of {draws:,} draws; sampler {sampler}; seed {seed}.".format_map(summary)
    if max(counts) > _ROWS_IN_NOTEBOOK:
        run += f" Of {counts[0]} parameters and {counts[1]} landmarks, at most {_ROWS_IN_NOTEBOOK} each are listed."
    tables = [
        measurement_table(summary),
        *(make(summary, _ROWS_IN_NOTEBOOK) for make in (parameter_table, landmark_table)),
    ]
    return card(headline(summary), [summary["verdict"], *summary["notes"], run], tables, summary["trusted"])
