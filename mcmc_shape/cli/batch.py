"""`mcmc-shape batch`: a table of subjects."""

import logging
import warnings
from pathlib import Path
from typing import Annotated

import typer

import mcmc_shape as ms
from mcmc_shape.cli.fit_options import CaseOptions, CaseReading, FitOptions
from mcmc_shape.cli.groups import with_groups
from mcmc_shape.cli.measures import ExportOptions, MeasureOptions
from mcmc_shape.cli.output import UNTRUSTED, say

_INTERRUPTED = 130


@with_groups
def batch(
    model: Annotated[Path, typer.Argument(help="A statismo model.", show_default=False)],
    cases: Annotated[
        Path, typer.Argument(help="A table with a row for each subject, or a file of specimens.", show_default=False)
    ],
    out: Annotated[Path, typer.Option(help="The folder for study.csv and each case's folder.", show_default=False)],
    shared: CaseOptions,
    measures: MeasureOptions,
    exporting: ExportOptions,
    reading: CaseReading,
    how: FitOptions,
    workers: Annotated[int | None, typer.Option(min=1, help="Processes to fit in. By default, one a core.")] = None,
    scheduler: Annotated[str | None, typer.Option(help="Fit on the workers of the Dask scheduler here.")] = None,
    seed: Annotated[int, typer.Option(min=0, help="Each case's seed is made from this and its id.")] = 0,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Fit finished cases again.")] = False,
    self_contained: Annotated[
        bool, typer.Option("--self-contained", help="Copy the model and the viewer to each folder, however many.")
    ] = False,
) -> None:
    """Fit a model to every subject in a table, or in a file of landmarks such as a .tps file.

    The table has the column id, and any of landmarks, surface, image, std and fit's other inputs, with paths
    relative to the table. Options fill its empty cells. Running again does only what is missing or has changed.

    The exit status is 1 if a case failed, and otherwise 3 if one should not be relied on.
    """
    from mcmc_shape.workflows.case import Case

    loaded, options = reading.read_model(model), shared.with_reading(reading)
    loaded.unit = measures.unit
    chosen = measures.choose(loaded, Case(**options).on_model(loaded))
    options |= how.keywords() | {"measures": chosen, "report": measures.report}
    options |= {"export": exporting.export or (), "export_draws": exporting.export_draws}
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
