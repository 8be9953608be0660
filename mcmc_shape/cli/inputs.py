"""Finding the files that a command learns from, and whose they are."""

import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, TypeAlias

import typer

from mcmc_shape.cli.output import say
from mcmc_shape.geometry.landmarks import list_names

SubjectsOption: TypeAlias = Annotated[
    Path | None, typer.Option(help="A table with the columns file and subject, if a subject has several files.")
]
MASK_ENDING = re.compile(r"[-_. ](mask|label|seg|segmentation)s?$")
PARTICLES = (".particles", ".lpts", ".wpts")
# ShapeWorks writes each subject twice: where it lies, and aligned with the others.
_LOCAL, _WORLD = r"(?:[_.]local\.particles|(?:_local)?\.lpts)$", r"(?:[_.]world\.particles|(?:_world)?\.wpts)$"


def listed(paths: list[Path], suffixes: Sequence[str]) -> list[Path]:
    """The files, with each folder replaced by those in it that have one of the suffixes."""
    found = []
    for path in paths:
        own = sorted(path.iterdir()) if path.is_dir() else []
        own = [file for file in own if file.name.lower().endswith(tuple(suffixes)) and not file.name.startswith(".")]
        if not own and (path.is_dir() or not path.exists()):
            raise ValueError(f"{path} is neither a file nor a folder with files that end in {', '.join(suffixes)}.")
        found += own or [path]
    return found


def in_one_frame(files: list[Path], *, aligned: bool = False) -> list[Path]:
    """The files, with one of each subject's two from ShapeWorks: the local one, which has its size, or the aligned."""
    kept, other = (_WORLD, _LOCAL) if aligned else (_LOCAL, _WORLD)
    owners = {file_key(file.name) for file in files if re.search(kept, file.name.lower())}
    twins = {file for file in files if re.search(other, file.name.lower()) and file_key(file.name) in owners}
    if twins:
        say(
            f"ShapeWorks wrote each subject twice. Taking the {'world' if aligned else 'local'} particles, "
            f"and not {list_names(sorted(file.name for file in twins), 3)}."
        )
    return [file for file in files if file not in twins]


def file_key(name: str) -> str:
    """What an image, its mask and their row in a table have in common."""
    from mcmc_shape.io import images, landmarks, meshes

    name = re.split(r"[/\\]", _folded(name))[-1]
    name = re.sub(f"{_LOCAL}|{_WORLD}", ".particles", name)
    suffix = next((end for end in (*images.SUFFIXES, *meshes.FORMATS, *landmarks.FORMATS) if name.endswith(end)), "")
    return MASK_ENDING.sub("", name.removesuffix(suffix))


def _folded(name: str) -> str:
    """macOS stores an accent apart from its letter, and people vary letter case and spaces."""
    return " ".join(unicodedata.normalize("NFC", name).casefold().split())


def files_by_key(paths: list[Path]) -> dict[str, Path]:
    found: dict[str, Path] = {}
    for path in paths:
        if (other := found.setdefault(file_key(path.name), path)) != path:
            raise ValueError(f"{other} and {path} cannot be told apart by name. Rename or remove one.")
    return found


def read_subjects(path: Path) -> dict[str, str]:
    """The subject for each `file_key` in a table."""
    from mcmc_shape.io.tables import read_table

    table, known = read_table(path, ["file", "subject"]), dict[str, str]()
    names, people = (table.column(table.find(key) or 0) for key in ("file", "subject"))
    for name, person in zip(names, map(_folded, people), strict=True):
        if person and known.setdefault(file_key(name), person) != person:
            raise ValueError(f"{path} gives more than one subject for {name!r}.")
    return known


def owners_of(files: Sequence[Path | str], table: Path | None) -> list[str]:
    """The subject of each file, or of each specimen's id: by the table, or else itself."""
    if table is None:
        return list(map(str, files))
    known, paths = read_subjects(table), list(map(Path, files))
    if lone := [path.name for key, path in files_by_key(paths).items() if key not in known]:
        raise ValueError(f"{table} gives no subject for {list_names(lone)}.")
    return [known[file_key(path.name)] for path in paths]
