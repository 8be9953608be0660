"""What the commands print and write."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

import typer

if TYPE_CHECKING:
    from mcmc_shape.posterior.posterior import Posterior

RESULT_FILES = ("posterior.nc", "mean.vtp", "summary.json")
UNTRUSTED = 3
"""The exit status of a fit whose results were written but should not be relied on."""


def say(text: object, *, error: bool = False) -> None:
    # Names come from users' files, and must not be able to steer the terminal.
    typer.echo("".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in str(text)), err=error)


def claim_folder(folder: Path, overwrite: bool) -> None:
    """Make sure, before any work, that results can go in `folder` and will replace none."""
    if folder.exists() and not folder.is_dir():
        raise ValueError(f"{folder} is a file, but the results need a folder.")
    if not overwrite and any((folder / name).exists() for name in RESULT_FILES):
        raise ValueError(f"{folder} already holds a result. Choose another folder, or add --overwrite.")


def write_results(posterior: "Posterior", folder: Path, extra: dict[str, Any]) -> None:
    """Write the result files, with `extra` in the summary, and print the summary."""
    from mcmc_shape.io.files import atomic_path
    from mcmc_shape.io.meshes import write_mesh

    summary, mean = posterior.summary(), posterior.uncertainty()
    folder.mkdir(parents=True, exist_ok=True)
    posterior.save(folder / "posterior.nc")
    write_mesh(mean, folder / "mean.vtp")
    with atomic_path(folder / "summary.json") as temporary:
        temporary.write_text(json.dumps({**summary, **extra}, indent=2, allow_nan=False) + "\n", encoding="utf-8")
    say(f"{summary}\n\nWrote {', '.join(RESULT_FILES)} to {folder}")
