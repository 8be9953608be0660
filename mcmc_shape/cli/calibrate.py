"""`mcmc-shape calibrate`: whether a model's intervals hold."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

import mcmc_shape as ms
from mcmc_shape.cli.claims import OverwriteOption, claim_file
from mcmc_shape.cli.groups import Only, with_groups
from mcmc_shape.cli.output import UNTRUSTED, say
from mcmc_shape.cli.reading import MODELS, SHAPES, ReadOptions
from mcmc_shape.cli.shape_sets import ShapeOptions, ShapeSet, naming


@with_groups
def calibrate(
    context: typer.Context,
    files: Annotated[
        list[Path],
        typer.Argument(help="Shapes in correspondence or their folder; a model; or a model and then shapes."),
    ],
    *,
    out: Annotated[Path | None, typer.Option(help="Also write the figures to this .json file.")] = None,
    hide: Annotated[
        list[str] | None, typer.Option(help="region, scattered or most. May be repeated. By default all three.")
    ] = None,
    share: Annotated[float | None, typer.Option(help="How much a region or a scattering hides, such as 0.5.")] = None,
    seen: Annotated[
        list[str] | None,
        typer.Option(help="In place of --hide, a point that you can place: its name, or vertex:12. Repeat it."),
    ] = None,
    model_landmarks: Annotated[
        Path | None, typer.Option(help="In place of --hide, the landmarks that you can place, on the model.")
    ] = None,
    surface: Annotated[bool, typer.Option("--surface", help="Fit what is left as a scan, not landmarks.")] = False,
    std: Annotated[float | None, typer.Option(help="The noise. By default 1% of the radius; of a scan, 0.5%.")] = None,
    level: Annotated[list[float] | None, typer.Option(help="A credible level, such as 0.9. May be repeated.")] = None,
    trials: Annotated[int, typer.Option(help="About how many fits to make for each way of hiding.")] = 30,
    folds: Annotated[int, typer.Option(help="How many models to rebuild, each without some subjects.")] = 10,
    discrepancy: Annotated[bool, typer.Option(help="Allow for what the model cannot represent, as fit does.")] = True,
    draws: Annotated[int, typer.Option(help="Draws per chain in each fit.")] = 250,
    seed: Annotated[int, typer.Option(min=0, help="The same seed gives the same figures.")] = 0,
    overwrite: OverwriteOption = False,
    how: ShapeOptions,
    reading: Annotated[ReadOptions, Only(SHAPES | MODELS)],
) -> None:
    """Hide parts of known shapes, fit the rest, and report the error, the coverage and the interval score.

    Shapes alone are cross-validated. A model alone is tested on subjects simulated from it. The exit status is 3 if
    the intervals are too narrow, or if that is unclear.
    """
    from mcmc_shape.io.files import atomic_path

    if out is not None and (out.suffix.lower() != ".json" or out.is_dir() or not out.parent.is_dir()):
        raise ValueError(f"--out must be a file whose name ends in .json, in a folder that exists, not {out}.")
    if out is not None:
        claim_file(context, out, overwrite)
    sources = list[Any]()
    if files[0].name.lower().endswith((".h5", ".hdf5", ".h5.json")):
        sources, files = [reading.read_model(files[0])], files[1:]
        reading = replace(reading, dim=sources[0].dim)
    places: Any = seen and [int(key[7:]) if key.startswith("vertex:") and key[7:].isdecimal() else key for key in seen]
    if model_landmarks is not None:
        if not sources:
            raise ValueError("--model-landmarks needs a model. For shapes alone, use --seen.")
        marks = reading.for_model().read_landmarks(model_landmarks, reading.dim)
        places = marks.select(places) if places else marks
    found = ShapeSet([], [], None)
    if files:
        found = how.on_one_side(how.read(how.files(files), reading))
        sources.append(found.shapes)
    given: dict[str, Any] = {
        "rank": how.rank,
        "variance": how.variance,
        "levels": level or None,
        "seen": places or None,
    }
    options = {name: value for name, value in given.items() if value is not None} | how.for_analysis(found)
    options |= {"hide": hide or None, "share": share, "surface": surface, "std": std, "discrepancy": discrepancy}
    with naming(found.labels):
        result = ms.calibrate(*sources, trials=trials, folds=folds, draws=draws, seed=seed, **options)
    say(result)
    if not files:
        say("The subjects were simulated from the model. Only real shapes can show whether it suits them.")
    if out is not None:
        with atomic_path(out) as temporary:
            text = json.dumps({**result.to_dict(), "subjects": found.labels}, indent=2, allow_nan=False)
            temporary.write_text(text + "\n", encoding="utf-8")
        say(f"Wrote {out}")
    if not result.honest:
        raise typer.Exit(UNTRUSTED)
