"""What became of each case, and the study's one table."""

import os
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mcmc_shape.cohort.cases import Entry
from mcmc_shape.cohort.earlier import read_rows
from mcmc_shape.geometry.landmarks import list_names
from mcmc_shape.io.files import first_bytes
from mcmc_shape.io.tables import write_table
from mcmc_shape.posterior.measurements import as_numbers
from mcmc_shape.workflows.case import Case

if TYPE_CHECKING:
    from mcmc_shape.posterior.posterior import Posterior

TABLE_FILE, FORMAT_VERSION = "study.csv", 1
STATUSES = TRUSTED, UNTRUSTED, FAILED, PENDING = "trusted", "untrusted", "failed", "pending"
_FIRST = ("id", "status", "verdict")
_FROM_SUMMARY = ("converged", "max_rhat", "min_ess", "chains", "draws", "seed", "version")
_LAST = (*_FROM_SUMMARY, "folder", "table", "format_version")
_PROBLEMS_SHOWN = 10
_GIVEN = " (given)"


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
        for name, found in as_numbers(summary["measurements"]).items():
            title = f"{name} ({found['unit']})" if found["unit"] else name
            tail = 50 * (1 - found["level"])
            titles = ["mean", "std", f"{tail:g}%", f"{100 - tail:g}%"]
            values = [found["mean"], found["std"], *found["interval"]]
            numbers |= {f"{title} {part}": value for part, value in zip(titles, values, strict=True)}
        if summary["noise_std"]:
            numbers["noise_std"] = summary["noise_std"]["mean"]
        numbers |= {name: summary[name] for name in _FROM_SUMMARY}
        return cls(TRUSTED if summary["trusted"] else UNTRUSTED, summary["verdict"], numbers)


@dataclass(frozen=True)
class _Row:
    """The study's `own` cells by title, and those `carried` over from a table of cases."""

    own: dict[str, Any]
    carried: dict[str, str]


class Study:
    """The results of `fit_cohort`, in the order of its cases. `pandas.DataFrame(study.rows)` makes a table of them."""

    def __init__(self, folder: Path, entries: list[Entry], notes: list[str], table: Path | None = None) -> None:
        self.folder, self.path, self.notes = folder, folder / TABLE_FILE, notes
        self.entries, self.outcomes = entries, [Outcome()] * len(entries)
        self._table = table and _seen_from(folder, table)
        self._earlier: dict[str, _Row] = {}
        self._others: list[_Row] = []
        self.kept = 0
        """How many cases had been finished by an earlier run."""

    @property
    def rows(self) -> list[dict[str, Any]]:
        """The rows of study.csv, with None in the empty cells: this run's cases, and then the other, earlier ones."""
        rows = [*map(self._row, self.entries, self.outcomes), *self._others]
        numbers = (title for row in rows for title, cell in row.own.items() if title not in _LAST and cell is not None)
        own = dict.fromkeys([*_FIRST, *numbers, *_LAST])
        carried = {title + _GIVEN * (title in own): title for row in rows for title in row.carried}
        return [
            {title: row.own.get(title) for title in own}
            | {title: _carried(row.carried.get(source, "")) for title, source in carried.items()}
            for row in rows
        ]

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

        for row in self.rows:
            if row["id"] == str(id):
                if row["status"] in (FAILED, PENDING):
                    raise ValueError(f"The case {id!r} has no result. {row['verdict']}")
                return read_posterior(posterior_file(self.folder, row["id"]))
        raise ValueError(f"The study has no case {id!r}.")

    def claim(self) -> None:
        """Take over the earlier runs' rows, and refuse to replace a file that only happens to have the table's name."""
        if not self.path.exists():
            return
        start = ",".join(f'"{title}"' for title in _FIRST)
        if not first_bytes(self.path, 100).decode("utf-8-sig", "replace").startswith(start):
            raise ValueError(
                f"{self.path} was not written by a study, or has been edited. Rename it, or choose another folder."
            )
        for own, carried in read_rows(self.path):
            if own["id"]:
                self._earlier[own["id"]] = _Row(own, {key.removesuffix(_GIVEN): cell for key, cell in carried.items()})
        ids, gone = {entry.id for entry in self.entries}, []
        for id, row in self._earlier.items():
            if id not in ids:
                # A result stays as long as its folder, and a failure until it is taken out of its own table.
                stays = self._folder_of(id).exists() if row.own["folder"] else self._is_from_other_table(row)
                self._others += [row] * stays
                gone += [id] * (not stays)
        if self._others:
            self.notes.append(
                "The table also keeps earlier cases, with the model and settings of their own runs: "
                f"{list_names([row.own['id'] for row in self._others])}. To drop one, delete its folder."
            )
        if gone:
            self.notes.append(f"Earlier cases that have no result are dropped from the table: {list_names(gone)}.")

    def known_from_other_tables(self) -> list[Entry]:
        """The cases whose ids an earlier run took from another table."""
        ids = {id.casefold() for id, row in self._earlier.items() if self._is_from_other_table(row)}
        return [entry for entry in self.entries if entry.id.casefold() in ids]

    def save(self) -> None:
        rows = self.rows
        write_table(list(rows[0]), (list(row.values()) for row in rows), self.path)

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

    def _row(self, entry: Entry, outcome: Outcome) -> _Row:
        own = {"id": entry.id, "status": outcome.status, "verdict": outcome.verdict, **outcome.numbers}
        own |= {"folder": entry.folder if outcome.numbers else None, "table": self._table}
        return _Row(own | {"format_version": FORMAT_VERSION}, entry.carried)

    def _folder_of(self, id: str) -> Path:
        return self.folder / Entry(id, Case(), {}).folder

    def _is_from_other_table(self, row: _Row) -> bool:
        return row.own.get("table") not in (None, self._table)


def posterior_file(folder: Path, id: str) -> Path:
    return folder / Entry(id, Case(), {}).folder / "posterior.nc"


def _seen_from(folder: Path, table: Path) -> str:
    """The table's path, which stays the same if it is moved together with the study."""
    folder, table = folder.resolve(), table.resolve()
    return Path(os.path.relpath(table, folder) if table.drive == folder.drive else table).as_posix()


def _carried(cell: str) -> Any:
    """A negative number would be guarded like a formula, were it left as text."""
    digits = cell.removeprefix("-").replace(".", "", 1)
    if cell.startswith("-") and digits.isascii() and digits.isdecimal() and len(digits) < 16:
        return float(cell) if "." in cell else int(cell)
    return cell or None
