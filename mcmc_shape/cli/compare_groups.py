"""`mcmc-shape compare-groups`: the difference between two groups of a study."""

import warnings
from pathlib import Path
from typing import Annotated, Any

import typer

import mcmc_shape as ms
from mcmc_shape.cli.claims import OverwriteOption, hold_folder
from mcmc_shape.cli.groups import Only, with_groups
from mcmc_shape.cli.measures import MeasureOptions
from mcmc_shape.cli.output import UNTRUSTED, say


@with_groups
def compare_groups(
    context: typer.Context,
    studies: Annotated[
        list[Path],
        typer.Argument(help="The folder that `batch` wrote; or two, one for each group.", show_default=False),
    ],
    out: Annotated[Path, typer.Option(help="The folder for the table and the map.", show_default=False)],
    *,
    by: Annotated[str | None, typer.Option(help="The column that names the groups. By default, group.")] = None,
    groups: Annotated[
        tuple[str, str] | None, typer.Option(metavar="A B", help="Give B minus A. By default, in the table's order.")
    ] = None,
    paired: Annotated[str | None, typer.Option(help="The column that names each pair, such as the person.")] = None,
    measures: Annotated[MeasureOptions, Only({"measurements", "distance", "angle", "area", "volume"})],
    model_landmarks: Annotated[
        Path | None, typer.Option(help="The landmarks that measurements name. By default those of the first fit.")
    ] = None,
    level: Annotated[float, typer.Option(help="The level of the intervals and the band.")] = 0.9,
    map: Annotated[bool, typer.Option(help="Also compare every vertex.")] = True,
    scale: Annotated[bool, typer.Option("--scale", help="Take size out of the map.")] = False,
    seed: Annotated[int, typer.Option(min=0, help="The same seed gives the same result.")] = 0,
    overwrite: OverwriteOption = False,
) -> None:
    """Compare two groups of fitted subjects, or paired sides, in measurements and as a map on the surface.

    The groups come from a column of the table of cases. The exit status is 3 if a subject had to be left out, or its
    fit should not be relied on.
    """
    from mcmc_shape.cohort.groups import FILES
    from mcmc_shape.cohort.membership import two_groups

    names = [path.resolve().name for path in studies]
    names = names if len(set(names)) == len(names) else [str(path) for path in studies]
    if len(studies) > 1 and by is not None:
        raise ValueError("--by splits one study into groups. With two studies, each is a group.")
    subjects: Any = studies[0] if len(studies) == 1 else dict(zip(names, studies, strict=True))
    first = next(iter(two_groups(subjects, by, groups, paired or False)[0].values()))[0].posterior()
    own_marks = next((term.pairs.on_model for term in first.landmarks if term.pairs.on_model is not None), None)
    marks = ms.read_landmarks(model_landmarks, dim=first.model.dim) if model_landmarks else own_marks
    chosen = measures.choose(first.model, marks)
    hold_folder(context, out)
    if not overwrite and any((out / name).exists() for name in FILES):
        raise ValueError(f"{out} already holds a comparison. Choose another folder, or add --overwrite.")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ms.CohortWarning)
        found = ms.compare_groups(
            subjects, by, chosen, groups=groups, paired=paired or False, level=level, map=map, scale=scale, seed=seed
        )
    say(f"{found!r}\n\nWrote {', '.join(found.save(out))} to {out}")
    raise typer.Exit(UNTRUSTED if found.notes else 0)
