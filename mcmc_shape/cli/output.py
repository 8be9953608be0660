"""What the commands print."""

import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import typer

from mcmc_shape.report.folder import MAP_FILES, RESULT_FILES
from mcmc_shape.report.wording import in_command_terms

if TYPE_CHECKING:
    from mcmc_shape.posterior.summary import Summary

UNTRUSTED = 3
"""The exit status of a fit whose results were written but should not be relied on."""


def say(text: object, *, error: bool = False) -> None:
    # Names come from users' files, and must not be able to steer the terminal.
    typer.echo("".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in str(text)), err=error)


def command_line() -> str:
    """What was typed, quoted so that it can be typed again."""
    return shlex.join(["mcmc-shape", *sys.argv[1:]])


def show_results(summary: "Summary", folder: Path) -> None:
    written = [name for name in (*RESULT_FILES, *MAP_FILES) if (folder / name).exists()]
    drawn = [name for name in summary["exports"] if name.startswith("draw_")]
    written += [name for name in summary["exports"] if name not in drawn]
    written += [f"{drawn[0]} ... {drawn[-1]}"] if len(drawn) > 1 else drawn
    say(f"{in_command_terms(summary)}\n\nWrote {', '.join(written)} to {folder}")
