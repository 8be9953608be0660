"""`mcmc-shape complete`: a data set of landmarks, with its gaps filled in."""

from pathlib import Path
from typing import Annotated

import typer

import mcmc_shape as ms
from mcmc_shape.cli.claims import OverwriteOption, claim_file
from mcmc_shape.cli.groups import Only, with_groups
from mcmc_shape.cli.output import say
from mcmc_shape.cli.reading import SHAPES, ReadOptions
from mcmc_shape.cli.shape_sets import ShapeOptions, SymmetryOption, naming, read_pairs


@with_groups
def complete(
    context: typer.Context,
    files: Annotated[
        list[Path], typer.Argument(help="A .tps file or table of specimens; landmark files; or folders of them.")
    ],
    out: Annotated[Path, typer.Option(help="The completed specimens: NAME.tps or NAME.csv.", show_default=False)],
    *,
    draws: Annotated[int, typer.Option(min=0, help="Also write this many random versions of the whole set.")] = 0,
    symmetry: SymmetryOption = None,
    seed: Annotated[int, typer.Option(min=0, help="The same seed gives the same result.")] = 0,
    overwrite: OverwriteOption = False,
    how: Annotated[ShapeOptions, Only({"scale", "by_order", "reflect", "check"})],
    reading: Annotated[ReadOptions, Only(SHAPES)],
) -> None:
    """Fill in each specimen's missing landmarks from the other specimens, with their uncertainty.

    Beside the result go NAME.filled.csv, the covariance of each landmark that was filled in, and NAME.procrustes.csv,
    the centroid sizes, principal component scores and aligned coordinates. --draws adds NAME.draws.tps or .csv, and
    NAME.draws.procrustes.csv, for multiple imputation.
    """
    from mcmc_shape.io.completion_tables import write_filled, write_procrustes
    from mcmc_shape.io.files import atomic_files
    from mcmc_shape.io.specimen_writing import WRITERS

    if out.suffix.lower() not in WRITERS or out.is_dir():
        raise ValueError(f"--out must be a file whose name ends in .tps or .csv, not {out}.")
    endings = ".filled.csv", ".procrustes.csv", f".draws{out.suffix}", ".draws.procrustes.csv", out.suffix
    names = filled, procrustes, drawn, drawn_procrustes, _ = [out.stem + ending for ending in endings]
    paths = [path for path in how.files(files) if not (symmetry and path.resolve() == symmetry.resolve())]
    for name in names[::-1]:
        if out.with_name(name).resolve() in {path.resolve() for path in (*paths, *filter(None, [symmetry]))}:
            raise ValueError(f"{out.with_name(name)} is one of the inputs, and would be lost. Choose another --out.")
        claim_file(context, out.with_name(name), overwrite)

    pairs, read = read_pairs(symmetry), how.read(paths, reading)
    found = how.on_one_side(read)
    with naming(found.labels):
        result = ms.complete(found.shapes, draws=draws, symmetry=pairs, scale=how.scale, check=how.check, seed=seed)
    result.ids[:] = read.ids
    with atomic_files(out.parent, names) as staging:
        ms.write_specimens(result, staging / out.name)
        write_filled(result, staging / filled)
        write_procrustes([result], staging / procrustes, numbered=False)
        if draws:
            versions = [(number, own) for number, draw in enumerate(result.draws, 1) for own in draw]
            for number, specimen in versions:
                specimen.id = f"{specimen.id}_draw{number}"
            ms.write_specimens([specimen for _, specimen in versions], staging / drawn)
            write_procrustes(result.draws, staging / drawn_procrustes, numbered=True)
    say(f"{result!r}\nWrote {out}, and beside it {', '.join(names[: 4 if draws else 2])}")
