"""The readers' options, of which each command takes those for its kinds of file."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated

import typer

import mcmc_shape as ms
from mcmc_shape.cli.output import say
from mcmc_shape.io.files import FileError
from mcmc_shape.io.specimens import Specimen
from mcmc_shape.workflows.reading import Reading

LANDMARKS = frozenset({"space", "negative_missing", "curves", "tps_scale"})
SHAPES = LANDMARKS | {"dim"}
IMAGES = frozenset({"dicom_series", "image_spacing"})
MODELS = frozenset({"model_group", "expression"})


@dataclass(frozen=True, kw_only=True)
class ReadOptions(Reading):
    space: Annotated[str | None, typer.Option(help="LPS or RAS, if the subjects' files have a wrong header.")] = None
    negative_missing: Annotated[
        bool | None, typer.Option(help="Whether negative coordinates in a .tps file mark missing points.")
    ] = None
    curves: Annotated[bool, typer.Option("--curves", help="Add the points of a .tps file's curves.")] = False
    tps_scale: Annotated[bool, typer.Option(help="Multiply by a .tps file's SCALE.")] = True
    dicom_series: Annotated[str | None, typer.Option(help="The number of the series, if a folder has several.")] = None
    image_spacing: Annotated[
        float | None,
        typer.Option("--spacing", "--image-spacing", help="The size of a pixel, in place of what the image files say."),
    ] = None
    dim: Annotated[
        int | None, typer.Option(min=2, max=3, help="The points' dimension. 2 reads those stored with z = 0 as 2D.")
    ] = None
    model_group: Annotated[str | None, typer.Option(help="The shape model's group, if its file has several.")] = None
    expression: Annotated[bool, typer.Option("--expression", help="Add a face model's expressions.")] = False

    def read_model(self, path: Path) -> "ms.ShapeModel | ms.LatentModel":
        return ms.read_model(path, group=self.model_group, expression=self.expression)

    def read_in_any_size(self, path: Path) -> list[Specimen]:
        """The specimens for a use in which sizes need not agree, so that some may lack a SCALE."""
        try:
            return self.read_specimens(path, self.dim)
        except FileError:
            unscaled = replace(self, tps_scale=False).read_specimens(path, self.dim)
        say(f"Some specimens in {path} have no SCALE, so all are taken in pixels, as with --no-tps-scale.")
        return unscaled

    def for_model(self) -> "ReadOptions":
        """For the files of a model or a template, which need not be in the subjects' coordinate system."""
        return replace(self, space=None)
