"""The command's entry point. Each subcommand imports what it needs only when it runs."""

import sys
import warnings
from functools import cache
from typing import Annotated

import typer

from mcmc_shape import __version__
from mcmc_shape.cli.batch import batch
from mcmc_shape.cli.build import build
from mcmc_shape.cli.calibrate import calibrate
from mcmc_shape.cli.compare_groups import compare_groups
from mcmc_shape.cli.complete import complete
from mcmc_shape.cli.demo import demo
from mcmc_shape.cli.fit import fit
from mcmc_shape.cli.info import info
from mcmc_shape.cli.mirror import mirror
from mcmc_shape.cli.outline import outline
from mcmc_shape.cli.output import say
from mcmc_shape.cli.training import train_latent, train_unet
from mcmc_shape.cli.volumes import train_profiles
from mcmc_shape.report.wording import in_command_terms

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
for command in (
    demo,
    fit,
    batch,
    compare_groups,
    complete,
    info,
    build,
    mirror,
    calibrate,
    train_latent,
    train_unet,
    train_profiles,
    outline,
):
    app.command()(command)


@app.callback(invoke_without_command=True)
def options(version: Annotated[bool, typer.Option("--version", help="Show the version.")] = False) -> None:
    """Fit a statistical shape model to a subject, and say how sure you can be."""
    if version:
        say(f"mcmc-shape {__version__}")


def main() -> None:
    @cache  # Several steps of one command may find the same thing.
    def warn(message: str) -> None:
        say(f"Warning: {message}", error=True)

    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: warn(in_command_terms(message))
            app()
    except (ValueError, OSError) as error:
        say(f"Error: {in_command_terms(error)}", error=True)
        sys.exit(1)
