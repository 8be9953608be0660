"""The options that ask for measurements, which the commands share."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeAlias

import typer

import mcmc_shape as ms
from mcmc_shape.report.exports import DRAWS, FILES

if TYPE_CHECKING:
    from mcmc_shape.models.base import Model

ReportOption: TypeAlias = Annotated[bool, typer.Option(help="Write report.html.")]


@dataclass(frozen=True, kw_only=True)
class MeasureOptions:
    measurements: Annotated[
        Path | None, typer.Option(help="A TOML file that defines the model's regions, spheres, axes and angles.")
    ] = None
    distance: Annotated[
        list[tuple[str, str]] | None,
        typer.Option(
            metavar="A B",
            help="Measure between two of the model's landmarks, by name, or vertices, as vertex:12. May be repeated.",
        ),
    ] = None
    angle: Annotated[
        list[tuple[str, str, str]] | None,
        typer.Option(metavar="A B C", help="Measure the angle at B, in degrees. May be repeated."),
    ] = None
    area: Annotated[
        bool, typer.Option("--area", help="Measure the surface's area, or in 2D the area within the outline.")
    ] = False
    volume: Annotated[bool, typer.Option("--volume", help="Measure the volume within the surface.")] = False
    unit: Annotated[
        str | None, typer.Option(help="What to call the model's length unit, such as mm. Nothing is converted.")
    ] = None
    report: ReportOption = True

    def choose(self, model: "Model", marks: "ms.Landmarks | None") -> dict[str, Any]:
        """What to measure, by name. It is checked here, so that a slip of the keyboard does not cost a fit."""
        from mcmc_shape.posterior.measuring import check_measures
        from mcmc_shape.posterior.places import NamedPlace

        chosen = ms.read_measurements(self.measurements, model, marks) if self.measurements else {}
        asked: list[Any] = []
        for kind, given in [(ms.Distance, self.distance), (ms.Angle, self.angle)]:
            for names in given or []:
                if len(set(names)) < len(names):
                    raise ValueError(f"--{kind.__name__.lower()} needs different places, but got {', '.join(names)}.")
                asked.append(kind(*(NamedPlace(name, model, marks) for name in names)))
        asked += [ms.Area()] * self.area + [ms.Volume()] * self.volume
        check_measures(asked, model, marks)
        if twice := [own.name for own in asked if own.name in chosen]:
            raise ValueError(f"{self.measurements} already has a measurement named {twice[0]!r}.")
        return chosen | {own.name: own for own in asked}


@dataclass(frozen=True, kw_only=True)
class ExportOptions:
    export: Annotated[
        list[str] | None,
        typer.Option(metavar="KINDS", help=f"Also write these for other programs: {','.join(FILES)}, or all."),
    ] = None
    export_draws: Annotated[int, typer.Option(help="How many possible subjects --export draws writes.")] = DRAWS
