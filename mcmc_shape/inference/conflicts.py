"""How a fit reports data that contradict the model."""

import math
from collections.abc import Iterable
from typing import NamedTuple

# Log Bayes factors for a mistake that is mentioned, and for one that stops the fit. By Markov's
# inequality, sound data reach a factor K less than once in K times.
LIKELY, CERTAIN = math.log(50), math.log(1e4)


class Rival(NamedTuple):
    """A mistake in plain words, and the log odds that it was made."""

    finding: str
    log_odds: float


class DataConflictError(ValueError):
    """The data contradict the model, so any fit would be confidently wrong."""


class DataConflictWarning(UserWarning):
    """The data fit the model, or the prior, worse than they should."""


class Conflicts(list[str]):
    """Findings in plain words. `fatal` is set if one of them makes a fit pointless."""

    fatal = False
    rivals: tuple[Rival, ...] = ()
    """All the mistakes that were weighed, likely or not, in the order in which that was done."""

    def add(self, finding: str, *, fatal: bool = False) -> "Conflicts":
        self.append(finding)
        self.fatal |= fatal
        return self

    def add_likeliest(self, rivals: Iterable[Rival]) -> "Conflicts":
        """Add the best of these explanations, if it is likely."""
        rivals = tuple(rivals)
        self.rivals += rivals
        finding, log_odds = max(rivals, key=lambda rival: rival.log_odds, default=("", 0.0))
        if log_odds > LIKELY:
            self.add(finding if log_odds > CERTAIN else f"Probably: {finding}", fatal=log_odds > CERTAIN)
        return self

    def merge(self, other: "Conflicts", *, first: bool = False) -> None:
        self[:] = dict.fromkeys([*other, *self] if first else [*self, *other])
        self.fatal |= other.fatal
        self.rivals += other.rivals

    def refuse_if_fatal(self, strict: bool) -> None:
        if self.fatal and strict:
            raise DataConflictError(f"The data contradict the model. {' '.join(self)}")
