"""The verdict and the measurements, for a reader who is no statistician."""

from collections.abc import Mapping
from typing import Any

from mcmc_shape.posterior.measurements import to_precision
from mcmc_shape.posterior.modes import describe_modes
from mcmc_shape.posterior.posterior import Posterior
from mcmc_shape.posterior.summary import mirror_doubt


def plain_verdict(posterior: Posterior) -> tuple[str, list[str]]:
    """A heading, and what goes under it."""
    record = posterior.record
    doubts = [describe_modes(record)] if record.alternatives else []
    doubts += filter(None, [mirror_doubt(record)])
    if posterior.trusted:
        holds = (
            "The calculation has settled, and the data agree with the model. The ranges hold as far as the model "
            "covers this subject's anatomy and the data are as exact as assumed."
        )
        return "The fit passed its checks" + ", with a doubt" * bool(doubts), [*doubts, holds]
    reasons = ["The data contradict the model.", *record.conflicts] if record.conflicts else []
    if not posterior.diagnostics.converged:
        reasons.append("The calculation has not settled, so running it again could give other numbers.")
    return "Do not rely on this fit", [*reasons, *doubts]


def plain_measurements(summary: Mapping[str, Any]) -> list[dict[str, str]]:
    """For each: its `name`, `what` it is, the best `estimate`, and the `range` that holds the truth."""
    rows = []
    for name, found in summary["measurements"].items():
        unit = "°" if found["unit"] == "degrees" else f"\N{NO-BREAK SPACE}{found['unit']}".rstrip()
        if "region" in found:
            estimate, reach = ", ".join(map(_rounded, found["mean"], found["std"])), found["region"]["radii"][0]
            estimate, extent = f"({estimate})", f"within {to_precision(reach, reach)}"
        else:
            estimate, low, high = (_rounded(value, found["std"]) for value in (found["mean"], *found["interval"]))
            extent = f"{low} to {high}"
        what = found["description"][:1].upper() + found["description"][1:]
        rows.append({"name": name, "what": what, "estimate": estimate + unit, "range": extent + unit})
    return rows


def _rounded(value: float, std: float) -> str:
    """To the first digit of its spread."""
    return to_precision(value, 10 * std)
