"""Who is in which group of a study, and who is paired with whom."""

import os
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, TypeAlias

from mcmc_shape.cohort.earlier import read_rows
from mcmc_shape.cohort.study import FAILED, PENDING, TABLE_FILE, Study, posterior_file
from mcmc_shape.geometry.landmarks import list_names
from mcmc_shape.io.files import FilePath
from mcmc_shape.io.tables import MISSING_WORDS, column_key
from mcmc_shape.posterior.posterior import Posterior, read_posterior

Subjects: TypeAlias = Study | FilePath | Mapping[str, Study | FilePath | Iterable[Posterior]]

_FEWEST = 3


class Member(NamedTuple):
    """A subject's posterior or its file, if it has one, and the `cells` of its row in the table of cases."""

    id: str
    result: Posterior | Path | None
    cells: dict[str, str]

    def posterior(self) -> Posterior:
        return self.result if isinstance(self.result, Posterior) else read_posterior(str(self.result))


def two_groups(
    subjects: Subjects, by: str | None, names: Sequence[str] | None, paired: str | bool
) -> tuple[dict[str, list[Member]], list[str]]:
    """The members of the two groups, with partners in the same rows if `paired`; and notes on who was left out."""
    notes: list[str] = []

    def leave_out(members: list[Member], reason: str) -> None:
        notes.extend(
            [f"Left out, as they have no {reason}: {list_names([own.id for own in members])}."] * bool(members)
        )

    groups: dict[str, list[Member]] = {}
    if isinstance(subjects, Mapping) and by is None:
        groups = {str(name): _members(own, str(name)) for name, own in subjects.items()}
    elif isinstance(subjects, Study | str | os.PathLike):
        for member in _members(subjects, ""):
            groups.setdefault(_cell(member, by or "group"), []).append(member)
        leave_out(groups.pop("", []), by or "group")
    else:
        raise ValueError("Give a study and the column to compare `by`; or a dictionary of groups, and no `by`.")
    chosen = list(groups) if names is None else list(map(str, names))
    if len(chosen) != 2 or len(set(chosen) & set(groups)) != 2:
        raise ValueError(
            f"Two groups are compared, and the groups are {list_names(list(groups))}. "
            "Name two of them in `groups`, the reference first."
        )
    if paired is True and len({len(groups[name]) for name in chosen}) > 1:
        raise ValueError("Groups that are paired in order must be equally large. Or name the column that pairs them.")
    keyed = {name: _by_partner(groups[name], paired, name) for name in chosen}
    leave_out([own for name in chosen for own in groups[name] if own.result is None], "result")
    keyed = {name: {key: own for key, own in group.items() if own.result} for name, group in keyed.items()}
    if paired:
        first, second = keyed.values()
        keyed = {name: {key: group[key] for key in first if key in second} for name, group in keyed.items()}
        kept = {id(own) for group in keyed.values() for own in group.values()}
        leave_out([own for name in chosen for own in groups[name] if own.result and id(own) not in kept], "partner")
    for name, group in keyed.items():
        if len(group) < _FEWEST:
            raise ValueError(" ".join([f"{name!r} has {len(group)} subjects, but a group needs {_FEWEST}.", *notes]))
    return {name: list(group.values()) for name, group in keyed.items()}, notes


def _members(source: Study | FilePath | Iterable[Posterior], name: str) -> list[Member]:
    if not isinstance(source, Study | str | os.PathLike):
        given = list(source) if isinstance(source, Iterable) else [source]
        if not all(isinstance(own, Posterior) for own in given):
            raise ValueError(f"The group {name!r} must be a study, its folder or a list of posteriors.")
        return [Member(f"{name} {number}", own, {}) for number, own in enumerate(given)]
    folder = source.folder if isinstance(source, Study) else Path(source)
    folder = folder.parent if folder.name == TABLE_FILE else folder
    return [
        Member(
            own["id"],
            None if own["status"] in (FAILED, PENDING) else posterior_file(folder, own["id"]),
            {"id": own["id"], **carried},
        )
        for own, carried in read_rows(folder / TABLE_FILE)
    ]


def _cell(member: Member, column: str) -> str:
    titles = [title for title in member.cells if title == column] or [
        title for title in member.cells if column_key(title) == column_key(column)
    ]
    if len(titles) != 1:
        raise ValueError(f"The table of cases has no column {column!r}. Its own are {list_names(list(member.cells))}.")
    cell = member.cells[titles[0]].strip()
    return "" if cell.lower() in MISSING_WORDS - {"none", "-"} else cell


def _by_partner(members: list[Member], paired: str | bool, name: str) -> dict[object, Member]:
    if not isinstance(paired, str):
        return dict(enumerate(members))
    keys = [_cell(own, paired) for own in members]
    if repeated := [key for key, count in Counter(keys).items() if key and count > 1]:
        raise ValueError(f"The {paired} {list_names(repeated)} occurs more than once in {name!r}, so it pairs nothing.")
    return {key: own for key, own in zip(keys, members, strict=True) if key}
