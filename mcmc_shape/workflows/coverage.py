"""How often credible regions held what was hidden, and whether that is often enough."""

import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from mcmc_shape.arrays import Array

FORMAT_VERSION = 1
# Coverage is called wrong if it misses the level by this much, and by two standard errors.
_TOLERANCE = 0.05


class Trial(NamedTuple):
    """One fit: the share of the `subject`'s hidden points that was covered at each level, and their mean error."""

    subject: int
    coverage: Array
    error: float
    conflict: bool
    unmixed: bool


@dataclass(frozen=True, eq=False)
class Calibration:
    """`coverage[i]` is the share of hidden points that lay within their credible region at `levels[i]`.

    `coverage_error` is its standard error, from how the subjects differ; NaN with one subject. `error` is the mean
    distance from a hidden point to its prediction, and `subject_errors` that for each subject, NaN if not tested.
    `conflicts` of the `fits` found that the data contradict the model, and in `unmixed` the chains still disagreed.
    `patterns` has each way of hiding by itself.
    """

    levels: Array
    coverage: Array
    coverage_error: Array
    error: float
    subject_errors: Array
    fits: int
    conflicts: int
    unmixed: int
    patterns: dict[str, "Calibration"] = field(default_factory=dict)

    @property
    def honest(self) -> bool:
        """False if, for any way of hiding, the regions nearest to 90% clearly cover too little."""
        return all(part._judgement() != "too narrow" for part in self.patterns.values() or [self])

    def to_dict(self) -> dict[str, Any]:
        def plain(values: Array) -> list[float | None]:
            return [value if math.isfinite(value) else None for value in values.tolist()]

        found = {
            name: plain(getattr(self, name)) for name in ("levels", "coverage", "coverage_error", "subject_errors")
        }
        numbers = {name: getattr(self, name) for name in ("error", "fits", "conflicts", "unmixed", "honest")}
        if not self.patterns:
            return found | numbers
        patterns = {name: part.to_dict() for name, part in self.patterns.items()}
        return {"format_version": FORMAT_VERSION, **found, **numbers, "patterns": patterns}

    def __str__(self) -> str:
        lines = [
            "Share of hidden points within their credible regions, ± its standard error",
            "hidden     fits  mean error"
            + "".join(f"{f'{100 * level:g}%':>10}" for level in self.levels)
            + "  intervals",
        ]
        for name, part in (self.patterns or {"": self}).items():
            pairs = zip(part.coverage, part.coverage_error, strict=True)
            cells = [f"{100 * share:.0f}%" + (f" ±{100 * error:.0f}" if error >= 0 else "") for share, error in pairs]
            shares = "".join(f"{cell:>10}" for cell in cells)
            lines.append(f"{name:<9}{part.fits:6}{part.error:12.3g}{shares}  {part._judgement()}")
        if self.conflicts:
            lines.append(f"In {self.conflicts} of the {self.fits} fits, the data contradicted the model.")
        if self.unmixed:
            lines.append(
                f"In {self.unmixed} of the {self.fits} fits, the chains had not mixed, which narrows the regions. "
                "More draws would help."
            )
        return "\n".join(lines)

    def _judgement(self) -> str:
        row = np.abs(self.levels - 0.9).argmin()
        gap = self.coverage[row] - self.levels[row]
        if abs(gap) <= _TOLERANCE:
            return "hold"
        if not abs(gap) > 2 * self.coverage_error[row]:
            return "unclear"
        return "too narrow" if gap < 0 else "cautious"


def pool(trials: list[Trial], levels: Array, count: int, patterns: dict[str, Calibration]) -> Calibration:
    """What these trials show, of `count` subjects in all."""
    owners, coverages, errors, conflicts, unmixed = map(np.array, zip(*trials, strict=True))
    tested, subject_errors = np.unique(owners), np.full(count, np.nan)
    subject_errors[tested] = [errors[owners == index].mean() for index in tested]
    # A subject's points and trials are not independent, so the subjects are the sample.
    each = np.array([coverages[owners == index].mean(axis=0) for index in tested])
    spread = each.std(axis=0, ddof=1) / math.sqrt(len(each)) if len(each) > 1 else np.full(len(levels), np.nan)
    return Calibration(
        levels,
        each.mean(axis=0),
        spread,
        float(errors.mean()),
        subject_errors,
        len(trials),
        int(conflicts.sum()),
        int(unmixed.sum()),
        patterns,
    )
