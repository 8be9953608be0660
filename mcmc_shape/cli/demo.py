"""`mcmc-shape demo`: a fit whose right answer is known."""

from itertools import chain, count
from pathlib import Path
from typing import Annotated

import typer

import mcmc_shape as ms
from mcmc_shape.cli.output import claim_folder, say, show_results, write_results

_STD = 2.0


def demo(
    out: Annotated[Path | None, typer.Option(help="The folder for the results. By default a new demo-output.")] = None,
    seed: Annotated[int, typer.Option(min=0, help="Another seed gives another subject.")] = 0,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace an earlier result in the folder.")] = False,
) -> None:
    """Generate a bone model and a subject, fit one to the other, and compare with the truth."""
    import numpy as np

    names = chain(["demo-output"], (f"demo-output-{number}" for number in count(2)))
    folder = out or next(Path(name) for name in names if overwrite or not Path(name).exists())
    claim_folder(folder, overwrite)
    model, marks = ms.datasets.bone()
    subject = ms.datasets.random_subject(model, marks, _STD, seed)
    say(f"Fitting {model} to {len(marks)} landmarks, each {_STD:g} mm off, of a subject in a random pose.\n")
    posterior = ms.fit(model, ms.CorrespondenceEvaluator(model, marks, subject.landmarks, std=_STD), seed=seed)
    show_results(write_results(posterior, folder, {}), folder)

    ms.write_model(model, folder / "model.h5")
    ms.write_landmarks(marks, folder / "model_landmarks.json")
    ms.write_landmarks(subject.landmarks, folder / "landmarks.json")
    ms.write_mesh(subject.shape, folder / "truth.vtp")
    say("Its inputs are there too: model.h5, model_landmarks.json and landmarks.json. The subject is truth.vtp.\n")

    length = ms.Distance(*model.locate(marks.select(["head", "medial condyle"])).nearest)
    say(f"Length in mm: {posterior.measure(length)}. The truth is {length(subject.shape):.1f}.")
    error = np.linalg.norm(posterior.point_mean() - subject.shape.points, axis=1).mean()
    inside = posterior.covers(subject.shape).mean()
    say(f"The mean shape is {error:.1f} mm from the truth on average.")
    say(f"{inside:.0%} of the true points lie in their 90% regions.")
