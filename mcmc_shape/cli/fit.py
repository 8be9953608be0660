"""`mcmc-shape fit`: one subject."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from mcmc_shape.cli.claims import OverwriteOption, hold_folder, refuse_result
from mcmc_shape.cli.fit_options import CaseOptions, CaseReading, FitOptions, SubjectOptions
from mcmc_shape.cli.groups import with_groups
from mcmc_shape.cli.measures import ExportOptions, MeasureOptions
from mcmc_shape.cli.output import UNTRUSTED, command_line, show_results
from mcmc_shape.report.exports import Exports
from mcmc_shape.report.folder import CHECKPOINT_FILE, write_results


@with_groups
def fit(
    context: typer.Context,
    model: Annotated[Path, typer.Argument(help="A statismo model.", show_default=False)],
    out: Annotated[Path, typer.Option(help="The folder for the results.", show_default=False)],
    subject: SubjectOptions,
    shared: CaseOptions,
    measures: MeasureOptions,
    exporting: ExportOptions,
    reading: CaseReading,
    how: FitOptions,
    seed: Annotated[int, typer.Option(min=0, help="The same seed gives the same draws.")] = 0,
    overwrite: OverwriteOption = False,
    resume: Annotated[
        bool, typer.Option("--resume", help="Go on from the result in the folder, as with more --draws.")
    ] = False,
) -> None:
    """Fit a model to one subject's landmarks, surface, image or X-ray views, or several of these.

    Writes report.html, summary.json, posterior.nc and mean.vtp. The exit status is 3 if they were written but
    should not be relied on. If the fit is killed, the same command goes on from checkpoint.h5.
    """
    from mcmc_shape.fitting.checkpoint import Checkpoint
    from mcmc_shape.io.digests import sha256
    from mcmc_shape.io.files import remove_leftovers
    from mcmc_shape.workflows.case import Case

    hold_folder(context, out)
    goes_on = (out / CHECKPOINT_FILE).exists() and (resume or not (out / "summary.json").exists())
    refuse_result(out, overwrite or goes_on)
    remove_leftovers(out)
    case = Case(**asdict(subject), **shared.with_reading(reading))
    loaded = reading.read_model(model)
    loaded.unit = measures.unit
    marks = case.on_model(loaded)
    chosen = measures.choose(loaded, marks)
    exports = Exports.of(exporting.export or (), exporting.export_draws)
    exports = exports.for_subject(loaded, marks, chosen.values(), case.surface is not None)
    if not overwrite:
        exports.refuse_others_files(out)
    files = {"model": model} | ({"measurements": measures.measurements} if measures.measurements else {})
    extra = {
        "command": command_line(),
        "inputs": {name: str(path) for name, path in files.items()} | case.inputs(),
        "checksums": {name: sha256(path) for name, path in files.items()} | case.checksums(),
    }
    checkpoint = Checkpoint(out / CHECKPOINT_FILE, overwrite=overwrite and not resume)
    posterior = case.fit(loaded, **how.keywords(), seed=seed, checkpoint=checkpoint)
    show_results(write_results(posterior, out, extra, chosen, report=measures.report, exports=exports), out)
    if not posterior.trusted:
        raise typer.Exit(UNTRUSTED)
