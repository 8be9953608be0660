"""How a posterior came about."""

from dataclasses import dataclass, field
from typing import Any

from mcmc_shape import __version__


@dataclass(frozen=True)
class Record:
    """The facts of a run that its draws do not show. `conflicts` and `notes` are in plain words."""

    sampler: str = "given samples"
    seed: int | None = None
    thin: int = 1
    acceptance: dict[str, float] = field(default_factory=dict)
    warmup_acceptance: dict[str, float] = field(default_factory=dict)
    interrupted: bool = False
    fixed_pose: bool = False
    free_scale: bool = False
    conflicts: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    density: list[str] = field(default_factory=list)
    """What was sampled, a factor to a line."""
    misfits: list[list[float]] = field(default_factory=list)
    """Until release 0.2.0, scans and images added smooth fields to the draws: each one's std, length and offset."""
    widening: float = 1.0
    """And they could widen the spread of points by this factor."""
    alternatives: list[dict[str, Any]] = field(default_factory=list)
    """If the data fit in several separate places: each one's `share` of the posterior, and its best `sample`."""
    weighing: str = "none"
    """What gave those shares: "chains" that pass between the places; "evidence" or "rough evidence", with chains in
    each; or "none", and then the draws do not follow them."""
    mirror_probability: float | None = None
    """That the subject is of the other side, were both equally likely beforehand. None if that was not worked out."""
    prior: dict[str, Any] | None = None
    """The settings of the built-in prior, if that was used."""
    only_landmarks: bool = False
    version: str = __version__

    @property
    def is_weighed(self) -> bool:
        """Whether the draws lie in the separate places, if there are any, as often as they should."""
        return not self.alternatives or self.weighing in ("chains", "evidence")
