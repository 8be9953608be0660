"""Reading shapes in correspondence for a command, and speaking of them by their files."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, NamedTuple, TypeAlias

import typer

import mcmc_shape as ms
from mcmc_shape.cli.inputs import listed, owners_of

DimOption: TypeAlias = Annotated[
    int | None, typer.Option(min=2, max=3, help="2 reads points that are stored with z = 0 as 2D.")
]
NegativeMissingOption: TypeAlias = Annotated[
    bool | None, typer.Option(help="Whether negative coordinates in a .tps file mark missing points.")
]
CurvesOption: TypeAlias = Annotated[bool, typer.Option("--curves", help="Add the points of a .tps file's curves.")]
CheckOption: TypeAlias = Annotated[bool, typer.Option(help="Refuse shapes that look shuffled, mirrored or rescaled.")]
RankOption: TypeAlias = Annotated[int | None, typer.Option(help="The number of principal modes to keep.")]
VarianceOption: TypeAlias = Annotated[float | None, typer.Option(help="Or the share of variance, such as 0.95.")]
ScaleOption: TypeAlias = Annotated[bool, typer.Option("--scale", help="Model shape without size.")]
AlignOption: TypeAlias = Annotated[bool, typer.Option(help="Align the shapes, or take them as they lie.")]

_IN_COMMAND_TERMS = {
    " (counting from 0)": "",
    "pass check=False": "add --no-check",
    "pass scale=True": "add --scale",
    "scale=True": "--scale",
    "align=False": "--no-align",
    "`rank`": "--rank",
    "`variance`": "--variance",
    "use build_gp_model": "give it alone, as --template",
    "fit one template to each, and build from the fitted meshes": "run `mcmc-shape build` on them with --template",
    " If only the cells differ, pass `.points` and `cells=`.": "",
    " If their order is the same, pass `.points`.": "",
    "set negative_missing to True (missing) or False": "add --negative-missing or --no-negative-missing",
}


class ShapeSet(NamedTuple):
    """`labels` says where each shape came from, and `subjects` whose it is, if a table told."""

    shapes: list[Any]
    labels: list[str]
    subjects: list[str] | None


def shape_files(paths: list[Path]) -> list[Path]:
    """The files, with each folder replaced by its meshes or, if it has none, its landmark files."""
    from mcmc_shape.io import landmarks, meshes

    found = []
    for path in paths:
        own = listed([path], [*meshes.FORMATS, *(suffix for suffix in landmarks.FORMATS if suffix != ".h5")])
        found += [file for file in own if file.suffix.lower() in meshes.FORMATS] or own
    seen: dict[Path, Path] = {}
    for file in found:
        if file.resolve() in seen:
            raise ValueError(f"{file} is given twice.")
        seen[file.resolve()] = file
    return found


def read_shapes(paths: list[Path], subjects: Path | None, dim: int | None, **tps_options: Any) -> ShapeSet:
    from mcmc_shape.io.meshes import FORMATS

    files, shapes, labels, people = shape_files(paths), list[Any](), [], []
    for file, owner in zip(files, owners_of(files, subjects), strict=True):
        with in_command_terms([]):
            is_mesh = file.suffix.lower() in FORMATS
            own: Any = [ms.read_mesh(file, dim=dim)] if is_mesh else ms.read_specimens(file, dim=dim, **tps_options)
        shapes += own
        labels += [str(file)] if len(own) == 1 else [f"{file}: {s.id or number}" for number, s in enumerate(own, 1)]
        people += [owner] * len(own)
    return ShapeSet(shapes, labels, people if subjects else None)


@contextmanager
def in_command_terms(labels: list[str]) -> Iterator[None]:
    """Reword the library's errors, which number the shapes and name Python's arguments."""

    def label(number: re.Match[str]) -> str:
        return repr(labels[int(number[0])]) if int(number[0]) < len(labels) else number[0]

    def labelled(mention: re.Match[str]) -> str:
        return re.sub(r"\d+", label, mention[0])

    try:
        yield
    except ValueError as error:
        message = re.sub(r"\b[Ss]hapes? \d+(?:, \d+| and \d+\b(?! more))*", labelled, str(error))
        for python, command in _IN_COMMAND_TERMS.items():
            message = message.replace(python, command)
        raise ValueError(message) from error
