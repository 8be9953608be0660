"""Reading shapes in correspondence for a command, and speaking of them by their files."""

import inspect
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import typer

import mcmc_shape as ms
from mcmc_shape.cli.inputs import SubjectsOption, listed, owners_of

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


@dataclass(frozen=True)
class ShapeOptions:
    """What `build` and `calibrate` share: how to read shapes, and how to make a model of them."""

    rank: Annotated[int | None, typer.Option(help="The number of principal modes to keep.")] = None
    variance: Annotated[float | None, typer.Option(help="Or the share of variance, such as 0.95.")] = None
    scale: Annotated[bool, typer.Option("--scale", help="Model shape without size.")] = False
    align: Annotated[bool, typer.Option(help="Align the shapes, or take them as they lie.")] = True
    subjects: SubjectsOption = None
    dim: Annotated[int | None, typer.Option(min=2, max=3, help="2 reads points stored with z = 0 as 2D.")] = None
    negative_missing: Annotated[
        bool | None, typer.Option(help="Whether negative coordinates in a .tps file mark missing points.")
    ] = None
    curves: Annotated[bool, typer.Option("--curves", help="Add the points of a .tps file's curves.")] = False
    check: Annotated[bool, typer.Option(help="Refuse shapes that look shuffled, mirrored or rescaled.")] = True

    @classmethod
    def added_to(cls, command: Any) -> Any:
        """Put these options in the place of the command's `**options`."""
        *own, _ = inspect.signature(command).parameters.values()
        command.__signature__ = inspect.Signature([*own, *inspect.signature(cls).parameters.values()])
        return command

    def read(self, paths: list[Path]) -> ShapeSet:
        from mcmc_shape.io.meshes import FORMATS

        files, shapes, labels, people = shape_files(paths), list[Any](), [], []
        for file, owner in zip(files, owners_of(files, self.subjects), strict=True):
            with in_command_terms([]):
                own: Any = (
                    [ms.read_mesh(file, dim=self.dim)]
                    if file.suffix.lower() in FORMATS
                    else ms.read_specimens(
                        file, dim=self.dim, negative_missing=self.negative_missing, curves=self.curves
                    )
                )
            shapes += own
            labels += [str(file)] if len(own) == 1 else [f"{file}: {s.id or row}" for row, s in enumerate(own, 1)]
            people += [owner] * len(own)
        return ShapeSet(shapes, labels, people if self.subjects else None)

    def for_analysis(self, found: ShapeSet) -> dict[str, Any]:
        """The arguments that `build_model`, `model_quality` and `calibrate` have in common."""
        return {"scale": self.scale, "align": self.align, "subjects": found.subjects, "check": self.check}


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
