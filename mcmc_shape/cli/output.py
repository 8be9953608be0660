"""What the commands print, and the folders that they may write to."""

import shlex
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

import typer

from mcmc_shape.report.folder import MAP_FILES, RESULT_FILES

if TYPE_CHECKING:
    from mcmc_shape.posterior.summary import Summary

UNTRUSTED = 3
"""The exit status of a fit whose results were written but should not be relied on."""


def say(text: object, *, error: bool = False) -> None:
    # Names come from users' files, and must not be able to steer the terminal.
    typer.echo("".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in str(text)), err=error)


def claim_path(path: Path, overwrite: bool, choose: str = "name") -> None:
    """Refuse to replace `path` unless asked. `choose` is what the user would change to avoid it."""
    if path.exists() and not overwrite:
        raise ValueError(f"{path} already exists. Choose another {choose}, or add --overwrite.")


def claim_folder(folder: Path, overwrite: bool, others: Iterable[str] = ()) -> None:
    """Make sure, before any work, that the results and these `others` can go in `folder` and will replace none."""
    nearest = next(place for place in (folder, *folder.absolute().parents) if place.exists())
    if not nearest.is_dir():
        raise ValueError(f"{nearest} is a file, but the results need a folder.")
    try:
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        raise ValueError(f"Cannot write in {nearest}: {error.strerror}. Choose another folder.") from None
    if not overwrite and any((folder / name).exists() for name in (*MAP_FILES, *RESULT_FILES)):
        raise ValueError(f"{folder} already holds a result. Choose another folder, or add --overwrite.")
    for name in others:
        claim_path(folder / name, overwrite, "folder")


def command_line() -> str:
    """What was typed, quoted so that it can be typed again."""
    return shlex.join(["mcmc-shape", *sys.argv[1:]])


def show_results(summary: "Summary", folder: Path) -> None:
    written = [name for name in (*RESULT_FILES, *MAP_FILES) if (folder / name).exists()]
    say(f"{summary}\n\nWrote {', '.join(written)} to {folder}")
