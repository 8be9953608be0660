"""What the commands print and write."""

import json
import shlex
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import typer

from mcmc_shape.cli.maps import MAP_FILES, write_maps

if TYPE_CHECKING:
    from mcmc_shape.posterior.measurements import Measures
    from mcmc_shape.posterior.posterior import Posterior
    from mcmc_shape.posterior.summary import Summary

RESULT_FILES = ("posterior.nc", "mean.vtp", "report.html", "summary.json")
CHECKPOINT_FILE = "checkpoint.h5"
UNTRUSTED = 3
"""The exit status of a fit whose results were written but should not be relied on."""


def say(text: object, *, error: bool = False) -> None:
    # Names come from users' files, and must not be able to steer the terminal.
    typer.echo("".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in str(text)), err=error)


def claim_folder(folder: Path, overwrite: bool, others: Iterable[str] = ()) -> None:
    """Make sure, before any work, that the results and these `others` can go in `folder` and will replace none."""
    if folder.exists() and not folder.is_dir():
        raise ValueError(f"{folder} is a file, but the results need a folder.")
    if not overwrite and any((folder / name).exists() for name in (*MAP_FILES, *RESULT_FILES)):
        raise ValueError(f"{folder} already holds a result. Choose another folder, or add --overwrite.")
    for path in (folder / name for name in others):
        if path.exists() and not overwrite:
            raise ValueError(f"{path} already exists. Choose another folder, or add --overwrite.")


def command_line() -> str:
    """What was typed, quoted so that it can be typed again."""
    return shlex.join(["mcmc-shape", *sys.argv[1:]])


def write_results(
    posterior: "Posterior",
    folder: Path,
    extra: dict[str, Any],
    measures: "Measures | None" = None,
    *,
    report: bool = True,
    shared_model: str | None = None,
    **shown: Any,
) -> "Summary":
    """Write one subject's folder, and return what summary.json holds: the summary, `measures` and `extra`.

    Nothing is printed. An earlier result stays whole until all is written, and a folder with summary.json is complete.
    `shown` is what else the report is to show: `truth` and `figures`, as in `write_report`.
    """
    from mcmc_shape.io.files import atomic_files, atomic_path
    from mcmc_shape.io.meshes import write_mesh
    from mcmc_shape.io.posterior import write_posterior
    from mcmc_shape.posterior.summary import summarise

    measured = posterior.measure_all(measures or {})
    summary, mean = summarise(posterior, measured), posterior.uncertainty()
    summary.update(extra)
    text = json.dumps(summary, indent=2, allow_nan=False) + "\n"
    with atomic_files(folder, (*MAP_FILES, *RESULT_FILES)) as staging:
        write_posterior(posterior, staging / "posterior.nc", shared_model)
        write_mesh(mean, staging / "mean.vtp")
        write_maps(posterior, mean, staging)
        if report:
            from mcmc_shape.report.page import write_page

            title = f"Shape model fit: {folder.resolve().name}"
            write_page(staging / "report.html", posterior, summary, measured, mean, title=title, **shown)
        with atomic_path(staging / "summary.json") as temporary:
            temporary.write_text(text, encoding="utf-8")
    return summary


def show_results(summary: "Summary", folder: Path) -> None:
    written = [name for name in (*RESULT_FILES, *MAP_FILES) if (folder / name).exists()]
    say(f"{summary}\n\nWrote {', '.join(written)} to {folder}")
