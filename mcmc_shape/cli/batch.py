"""`mcmc-shape batch`: a table of subjects."""

import inspect
import logging
import warnings
from pathlib import Path
from typing import Annotated, Any

import typer

import mcmc_shape as ms
from mcmc_shape.cli.fit import fit
from mcmc_shape.cli.measures import choose_measures
from mcmc_shape.cli.output import UNTRUSTED, say

_ONLY_FOR_ONE_SUBJECT = ("landmarks", "surface", "image", "mask", "xray_landmarks", "xray2_landmarks", "resume")
_INTERRUPTED = 130


def batch(
    model: Annotated[Path, typer.Argument(help="A statismo model.", show_default=False)],
    cases: Annotated[Path, typer.Argument(help="A table with a row for each subject.", show_default=False)],
    out: Annotated[Path, typer.Option(help="The folder for study.csv and each case's folder.", show_default=False)],
    workers: Annotated[int | None, typer.Option(min=1, help="Processes to fit in. By default, one a core.")] = None,
    scheduler: Annotated[str | None, typer.Option(help="Fit on the workers of the Dask scheduler here.")] = None,
    seed: Annotated[int, typer.Option(min=0, help="Each case's seed is made from this and its id.")] = 0,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Fit finished cases again.")] = False,
    self_contained: Annotated[
        bool, typer.Option("--self-contained", help="Copy the model and the viewer to each folder, however many.")
    ] = False,
    **options: Any,
) -> None:
    """Fit a model to every subject in a table.

    The table has the column id, and any of landmarks, surface, image, std and fit's other inputs, with paths
    relative to the table. Options fill its empty cells. Running again does only what is missing or has changed.

    The exit status is 1 if a case failed, and otherwise 3 if one should not be relied on.
    """
    loaded = ms.read_model(model)
    loaded.unit = options.pop("unit")
    asked = [options.pop(name) for name in ("distance", "angle", "area", "volume")]
    options["measures"] = choose_measures(loaded, options["model_landmarks"], *asked)
    options |= {"pose": "fixed" if options.pop("fixed_pose") else "free", "strict": not options.pop("force")}
    options |= {"seed": seed, "overwrite": overwrite, "self_contained": self_contained}
    if scheduler:
        logging.disable()  # Dask logs a traceback for each lost connection, and the study says what became of it.
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ms.CohortWarning)
            study = ms.fit_cohort(loaded, cases, out, workers=workers, scheduler=scheduler, **options)
    except KeyboardInterrupt:
        say("Stopped. Finished cases are kept, and the same command does the rest.", error=True)
        raise typer.Exit(_INTERRUPTED) from None
    say(study)
    raise typer.Exit(1 if study.failed else UNTRUSTED if study.untrusted else 0)


def _take_options_of_fit() -> None:
    """Put fit's other options in the place of `**options`, so that the two commands cannot drift apart."""
    *own, _ = inspect.signature(batch).parameters.values()
    passed_over = {*_ONLY_FOR_ONE_SUBJECT, *(parameter.name for parameter in own)}
    taken = [parameter for name, parameter in inspect.signature(fit).parameters.items() if name not in passed_over]
    batch.__signature__ = inspect.Signature([*own, *taken])  # type: ignore[attr-defined]


_take_options_of_fit()
