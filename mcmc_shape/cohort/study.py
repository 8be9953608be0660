"""What became of each case, and the study's one table."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mcmc_shape.cohort.cases import Entry
from mcmc_shape.io.files import first_bytes
from mcmc_shape.io.tables import write_table

if TYPE_CHECKING:
    from mcmc_shape.posterior.posterior import Posterior

TABLE_FILE, FORMAT_VERSION = "study.csv", 1
STATUSES = TRUSTED, UNTRUSTED, FAILED, PENDING = "trusted", "untrusted", "failed", "pending"
_FIRST = ("id", "status", "verdict")
_FROM_SUMMARY = ("converged", "max_rhat", "min_ess", "chains", "draws", "seed", "version")
_LAST = (*_FROM_SUMMARY, "folder", "format_version")
_PROBLEMS_SHOWN = 10


@dataclass(frozen=True)
class Outcome:
    """A case's `status` with its reason, and its numbers by column. `ends_study` if no other case can do better."""

    status: str = PENDING
    verdict: str = "Not fitted yet. Run the study again."
    numbers: dict[str, Any] = field(default_factory=dict)
    ends_study: bool = False

    @classmethod
    def of(cls, summary: dict[str, Any]) -> "Outcome":
        numbers: dict[str, Any] = {}
        for name, found in summary["measurements"].items():
            title = f"{name} ({found['unit']})" if found["unit"] else name
            tail = 50 * (1 - found["level"])
            titles = ["mean", "std", f"{tail:g}%", f"{100 - tail:g}%"]
            values = [found["mean"], found["std"], *found["interval"]]
            numbers |= {f"{title} {part}": value for part, value in zip(titles, values, strict=True)}
        if summary["noise_std"]:
            numbers["noise_std"] = summary["noise_std"]["mean"]
        numbers |= {name: summary[name] for name in _FROM_SUMMARY}
        return cls(TRUSTED if summary["trusted"] else UNTRUSTED, summary["verdict"], numbers)


class Study:
    """The results of `fit_cohort`, in the order of its cases. `pandas.DataFrame(study.rows)` makes a table of them."""

    def __init__(self, folder: Path, entries: list[Entry], notes: list[str]) -> None:
        self.folder, self.path, self.notes = folder, folder / TABLE_FILE, notes
        self.entries, self.outcomes = entries, [Outcome()] * len(entries)
        self.kept = 0
        """How many cases had been finished by an earlier run."""

    @property
    def rows(self) -> list[dict[str, Any]]:
        """The rows of study.csv, with None in the empty cells."""
        columns = self._columns()
        return [dict(zip(columns, self._cells(index, columns), strict=True)) for index in range(len(self.entries))]

    @property
    def failed(self) -> dict[str, str]:
        """The reason for each case that has no result, by id."""
        return self._verdicts(FAILED)

    @property
    def untrusted(self) -> dict[str, str]:
        """The verdict on each case whose result should not be relied on, by id."""
        return self._verdicts(UNTRUSTED)

    def posterior(self, id: str) -> "Posterior":
        from mcmc_shape.posterior.posterior import read_posterior

        for entry, outcome in zip(self.entries, self.outcomes, strict=True):
            if entry.id == str(id):
                if outcome.status in (FAILED, PENDING):
                    raise ValueError(f"The case {id!r} has no result. {outcome.verdict}")
                return read_posterior(self.folder / entry.folder / "posterior.nc")
        raise ValueError(f"The study has no case {id!r}.")

    def claim(self) -> None:
        """Refuse to replace a file that only happens to have the table's name."""
        start = ",".join(f'"{title}"' for title in _FIRST)
        if self.path.exists():
            titles = first_bytes(self.path, 100).decode("utf-8-sig", "replace")
            if not titles.startswith(start):
                raise ValueError(
                    f"{self.path} was not written by a study, or has been edited. Rename it, or choose another folder."
                )

    def save(self) -> None:
        columns = self._columns()
        write_table(list(columns), (self._cells(index, columns) for index in range(len(self.entries))), self.path)

    def __repr__(self) -> str:
        counts = Counter(outcome.status for outcome in self.outcomes)
        tally = ", ".join(f"{counts[status]} {status}" for status in STATUSES if counts[status])
        earlier = f" {self.kept} of them had been fitted before." if self.kept else ""
        lines = [f"{len(self.entries)} case{'s' * (len(self.entries) > 1)}: {tally}.{earlier}", *self.notes]
        problems = [
            f"{entry.id[:80]} ({status}): {outcome.verdict}"
            for status in (FAILED, UNTRUSTED)
            for entry, outcome in zip(self.entries, self.outcomes, strict=True)
            if outcome.status == status
        ]
        more = [f"and {len(problems) - _PROBLEMS_SHOWN} more."] * (len(problems) > _PROBLEMS_SHOWN)
        return "\n".join([*lines, *problems[:_PROBLEMS_SHOWN], *more, f"The table is {self.path}"])

    def _verdicts(self, status: str) -> dict[str, str]:
        pairs = zip(self.entries, self.outcomes, strict=True)
        return {entry.id: outcome.verdict for entry, outcome in pairs if outcome.status == status}

    def _columns(self) -> dict[str, str | None]:
        """Each title, with the column of the cases' table that it is copied from, if any."""
        numbers = [title for outcome in self.outcomes for title in outcome.numbers if title not in _LAST]
        columns: dict[str, str | None] = dict.fromkeys([*_FIRST, *numbers, *_LAST])
        return columns | {f"{own} (given)" if own in columns else own: own for own in self.entries[0].carried}

    def _cells(self, index: int, columns: dict[str, str | None]) -> list[Any]:
        entry, outcome = self.entries[index], self.outcomes[index]
        known = {"id": entry.id, "status": outcome.status, "verdict": outcome.verdict, **outcome.numbers}
        known |= {"folder": entry.folder if outcome.numbers else None, "format_version": FORMAT_VERSION}
        return [known.get(title) if own is None else _carried(entry.carried[own]) for title, own in columns.items()]


def _carried(cell: str) -> Any:
    """A negative number would be guarded like a formula, were it left as text."""
    digits = cell.removeprefix("-").replace(".", "", 1)
    if cell.startswith("-") and digits.isascii() and digits.isdecimal() and len(digits) < 16:
        return float(cell) if "." in cell else int(cell)
    return cell or None
