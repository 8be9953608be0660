"""How often credible regions held what was hidden, and whether that is often enough."""

import math
from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple

import numpy as np
from scipy.special import stdtrit

from mcmc_shape.arrays import Array
from mcmc_shape.models.interval_score import SCORED_LEVEL

FORMAT_VERSION = 1
# Coverage may miss its level by this much. It must be known to fall short by no more than twice as much.
_TOLERANCE = 0.05
# Fewer subjects can agree by chance, and their standard error then says nothing.
_FEWEST_SUBJECTS = 5
_MOST_UNMIXED = 0.1
_WORST_FIRST = ("too narrow", "unclear", "cautious", "hold")


class Trial(NamedTuple):
    """One fit to the hidden points of one `shape`. The figures are those of `Calibration`."""

    shape: int
    coverage: Array
    band: float
    score: float
    error: float
    conflict: bool
    unmixed: bool


@dataclass(frozen=True, eq=False)
class Calibration:
    """`coverage[i]` is the share of hidden points that lay within their credible region at `levels[i]`.

    `band` is the share at which the true surface lay within the 90% band along the normal, and `score` that band's
    interval score: a length, which a wide band and a miss both raise. Landmarks are scored along each axis instead.
    `coverage_error`, `band_error` and `score_error` are standard errors, from how the `subjects_tested` differ; NaN
    with one. `error` is the mean distance from a hidden point to its prediction, and `subject_errors` that for each
    shape, NaN if not tested. `conflicts` of the `fits` found that the data contradict the model, and in `unmixed`
    the chains still disagreed. `patterns` has each way of hiding by itself.
    """

    levels: Array
    coverage: Array
    coverage_error: Array
    error: float
    subject_errors: Array
    fits: int
    conflicts: int
    unmixed: int
    band: float
    band_error: float
    score: float
    score_error: float
    subjects_tested: int
    surface: bool
    patterns: dict[str, "Calibration"] = field(default_factory=dict)

    @property
    def verdict(self) -> str:
        """Whether the intervals "hold", or are "cautious", "unclear" or "too narrow": the worst of the patterns.

        It judges the regions nearest to 90%. For scans, which do not say how points correspond, it judges the band.
        """
        if self.patterns:
            return min((part.verdict for part in self.patterns.values()), key=_WORST_FIRST.index)
        row = np.abs(self.levels - SCORED_LEVEL).argmin()
        gap, error = self.coverage[row] - self.levels[row], self.coverage_error[row]
        if self.surface:
            gap, error = self.band - SCORED_LEVEL, self.band_error
        if self.unmixed > _MOST_UNMIXED * self.fits:
            return "unclear"
        margin = stdtrit(self.subjects_tested - 1, 0.95) * error
        if gap < -_TOLERANCE:
            return "too narrow" if gap + margin < 0 else "unclear"
        if self.subjects_tested < _FEWEST_SUBJECTS or gap - margin < -2 * _TOLERANCE:
            return "unclear"
        return "cautious" if gap > max(_TOLERANCE, margin) else "hold"

    @property
    def honest(self) -> bool:
        """Whether the intervals were shown to be wide enough, for every way of hiding. An unclear result is not."""
        return self.verdict in ("hold", "cautious")

    def to_dict(self) -> dict[str, Any]:
        def plain(value: Any) -> Any:
            if isinstance(value, np.ndarray):
                return list(map(plain, value.tolist()))
            return None if isinstance(value, float) and not math.isfinite(value) else value

        names = [*(own.name for own in fields(self) if own.name != "patterns"), "honest", "verdict"]
        found = {name: plain(getattr(self, name)) for name in names}
        if not self.patterns:
            return found
        patterns = {name: part.to_dict() for name, part in self.patterns.items()}
        return {"format_version": FORMAT_VERSION, **found, "patterns": patterns}

    def __str__(self) -> str:
        heads = [*(f"{100 * level:g}%" for level in self.levels), "90% band"]
        lines = [
            "Share of hidden points within their credible regions and the band, ± its standard error",
            "hidden     fits  mean error" + "".join(f"{head:>10}" for head in heads) + "  interval score  intervals",
        ]
        for name, part in (self.patterns or {"": self}).items():
            pairs = [*zip(part.coverage, part.coverage_error, strict=True), (part.band, part.band_error)]
            cells = [f"{100 * share:.0f}%" + (f" ±{100 * error:.0f}" if error >= 0 else "") for share, error in pairs]
            shares = "".join(f"{cell:>10}" for cell in cells)
            score = f"{part.score:.3g}" + (f" ±{part.score_error:.2g}" if part.score_error >= 0 else "")
            lines.append(f"{name:<9}{part.fits:6}{part.error:12.3g}{shares}{score:>16}  {part.verdict}")
        if self.conflicts:
            lines.append(f"In {self.conflicts} of the {self.fits} fits, the data contradicted the model.")
        if self.unmixed:
            lines.append(
                f"In {self.unmixed} of the {self.fits} fits, the chains had not mixed, which narrows the regions. "
                "More draws would help."
            )
        elif self.verdict == "unclear":
            lines.append("These fits cannot tell whether the intervals hold. More subjects or more trials would help.")
        return "\n".join(lines)


def pool(
    trials: list[Trial], levels: Array, owners: Array, surface: bool, patterns: dict[str, Calibration]
) -> Calibration:
    """What these trials show. `owners` numbers the subject of each shape, whether or not it was tested."""
    shapes, coverages, bands, scores, errors, conflicts, unmixed = map(np.array, zip(*trials, strict=True))
    subject_errors, subjects = np.full(len(owners), np.nan), owners[shapes]
    subject_errors[np.unique(shapes)] = [errors[shapes == index].mean() for index in np.unique(shapes)]
    # A subject's points, shapes and trials are not independent, so the subjects are the sample.
    figures = np.column_stack([bands, scores, coverages])
    each = np.array([figures[subjects == index].mean(axis=0) for index in np.unique(subjects)])
    means = each.mean(axis=0)
    spreads = each.std(axis=0, ddof=1) / math.sqrt(len(each)) if len(each) > 1 else np.full(len(means), np.nan)
    return Calibration(
        levels=levels,
        coverage=means[2:],
        coverage_error=spreads[2:],
        error=float(errors.mean()),
        subject_errors=subject_errors,
        fits=len(trials),
        conflicts=int(conflicts.sum()),
        unmixed=int(unmixed.sum()),
        band=float(means[0]),
        band_error=float(spreads[0]),
        score=float(means[1]),
        score_error=float(spreads[1]),
        subjects_tested=len(each),
        surface=surface,
        patterns=patterns,
    )
