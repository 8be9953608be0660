"""Finding the files that a command learns from, and whose they are."""

import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, TypeAlias

import typer

from mcmc_shape.cli.output import claim_path

SubjectsOption: TypeAlias = Annotated[
    Path | None, typer.Option(help="A table with the columns file and subject, if a subject has several files.")
]
OverwriteOption: TypeAlias = Annotated[bool, typer.Option("--overwrite", help="Replace the file if it exists.")]
MASK_ENDING = re.compile(r"[-_. ](mask|label|seg|segmentation)s?$")


def claim_file(path: Path, overwrite: bool) -> None:
    """Make sure, before any training, that its result can be written and will replace none."""
    if path.suffix.lower() not in (".h5", ".hdf5") or path.is_dir():
        raise ValueError(f"--out must be a file whose name ends in .h5, not {path}.")
    claim_path(path, overwrite)
    path.parent.mkdir(parents=True, exist_ok=True)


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


def file_key(name: str) -> str:
    """What an image, its mask and their row in a table have in common."""
    from mcmc_shape.io import images, landmarks, meshes

    name = re.split(r"[/\\]", _folded(name))[-1]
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


def owners_of(paths: list[Path], table_path: Path | None) -> list[str]:
    """Each file's subject: by the table, or else the file itself."""
    from mcmc_shape.geometry.landmarks import list_names
    from mcmc_shape.io.tables import read_table

    if table_path is None:
        return list(map(str, paths))
    table, known = read_table(table_path, ["file", "subject"]), dict[str, str]()
    names, people = (table.column(table.find(key) or 0) for key in ("file", "subject"))
    for name, person in zip(names, map(_folded, people), strict=True):
        if person and known.setdefault(file_key(name), person) != person:
            raise ValueError(f"{table_path} gives more than one subject for {name!r}.")
    if lone := [path.name for path in files_by_key(paths).values() if file_key(path.name) not in known]:
        raise ValueError(f"{table_path} gives no subject for {list_names(lone)}.")
    return [known[file_key(path.name)] for path in paths]
