"""How a fit reports data that contradict the model."""

MIRRORED = (
    "The target is a mirror image of the model: the other side (a left bone for a right one), one flipped axis, "
    "or left and right labels exchanged. Mirror the target, or the model with mirror_model or `mcmc-shape mirror`."
)


class DataConflictError(ValueError):
    """The data contradict the model, so any fit would be confidently wrong."""


class DataConflictWarning(UserWarning):
    """The data fit the model, or the prior, worse than they should."""


class Conflicts(list[str]):
    """Findings in plain words. `fatal` is set if one of them makes a fit pointless."""

    fatal = False

    def add(self, finding: str, *, fatal: bool = False) -> "Conflicts":
        self.append(finding)
        self.fatal |= fatal
        return self

    def refuse_if_fatal(self, strict: bool) -> None:
        if self.fatal and strict:
            raise DataConflictError(f"The data contradict the model. {' '.join(self)}")
