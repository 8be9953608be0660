"""`mcmc-shape demo`: a fit whose right answer is known."""

from itertools import chain, count
from pathlib import Path
from typing import Annotated

import typer

import mcmc_shape as ms
from mcmc_shape.cli.claims import OverwriteOption, hold_folder, refuse_result
from mcmc_shape.cli.measures import ReportOption
from mcmc_shape.cli.output import command_line, say, show_results
from mcmc_shape.report.folder import write_results

_STD = 2.0
_INPUTS = ("model.h5", "model_landmarks.json", "landmarks.json", "truth.vtp")
_PICTURE = "picture.png"


def demo(
    context: typer.Context,
    out: Annotated[Path | None, typer.Option(help="The folder for the results. By default a new demo-output.")] = None,
    seed: Annotated[int, typer.Option(min=0, help="Another seed gives another subject.")] = 0,
    picture: Annotated[bool, typer.Option("--picture", help=f"Also draw {_PICTURE}.")] = False,
    report: ReportOption = True,
    overwrite: OverwriteOption = False,
) -> None:
    """Generate a bone model and a subject, fit one to the other, and compare with the truth."""
    import numpy as np

    from mcmc_shape.io.files import atomic_path

    names = chain(["demo-output"], (f"demo-output-{number}" for number in count(2)))
    folder = out or next(Path(name) for name in names if overwrite or not Path(name).exists())
    hold_folder(context, folder)
    refuse_result(folder, overwrite, [*_INPUTS, *[_PICTURE] * picture])
    model, marks = ms.datasets.bone()
    subject = ms.datasets.random_subject(model, marks, _STD, seed)
    say(f"Fitting {model} to {len(marks)} landmarks, each {_STD:g} mm off, of a subject in a random pose.\n")
    posterior = ms.fit(model, ms.CorrespondenceEvaluator(model, marks, subject.landmarks, std=_STD), seed=seed)
    length = ms.Distance(*model.locate(marks.select(["head", "medial condyle"])).nearest)
    chosen = {"Length": length, "Width of the knee": ms.Distance("medial condyle", "lateral condyle")}
    summary = write_results(posterior, folder, {"command": command_line()}, chosen, report=report, truth=subject.shape)
    show_results(summary, folder)

    writers = ms.write_model, ms.write_landmarks, ms.write_landmarks, ms.write_mesh
    for write, given, name in zip(writers, (model, marks, subject.landmarks, subject.shape), _INPUTS, strict=True):
        write(given, folder / name)  # type: ignore[operator]
    say(f"Its inputs are there too: {', '.join(_INPUTS[:-1])}. The subject is {_INPUTS[-1]}.\n")
    if picture:
        drawn = ms.plots.plot_overview(posterior, {"Length": length}, truth=subject.shape)
        with atomic_path(folder / _PICTURE) as temporary:
            drawn.savefig(temporary, dpi=160)

    say(f"The truth is a length of {length(subject.shape):.1f} mm.")
    error = np.linalg.norm(posterior.point_mean() - subject.shape.points, axis=1).mean()
    inside = posterior.covers(subject.shape).mean()
    say(f"The mean shape is {error:.1f} mm from the truth on average.")
    say(f"{inside:.0%} of the true points lie in their 90% regions.")
    if report:
        say(f"\nOpen {folder / 'report.html'} in a browser to see it all.")
