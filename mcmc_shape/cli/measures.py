"""The options that ask for measurements, which the commands share."""

import re
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, TypeAlias

import typer

import mcmc_shape as ms

if TYPE_CHECKING:
    from mcmc_shape.models.base import Model

ReportOption: TypeAlias = Annotated[bool, typer.Option(help="Write report.html.")]


@dataclass(frozen=True, kw_only=True)
class MeasureOptions:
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
        chosen: dict[str, Any] = {}
        for kind, given in [(ms.Distance, self.distance), (ms.Angle, self.angle)]:
            for names in given or []:
                if len(set(names)) < len(names):
                    raise ValueError(f"--{kind.__name__.lower()} needs different places, but got {', '.join(names)}.")
                chosen[kind(*names).name] = kind(*(_place(name, model, marks) for name in names))
        for measure in [ms.Area()] * self.area + [ms.Volume()] * self.volume:
            measure.cells(model.mean_shape())
            chosen[measure.name] = measure
        return chosen


def _place(name: str, model: "Model", marks: "ms.Landmarks | None") -> Any:
    from mcmc_shape.geometry.landmarks import list_names

    if vertex := re.fullmatch(r"vertex:(\d{1,12})", name):
        return model.locate([int(vertex[1])])
    if marks is None:
        raise ValueError(f"To measure at {name!r}, give --model-landmarks. Or name a vertex, as in vertex:12.")
    names = marks.names or [str(row) for row in range(len(marks))]
    rows = [row for row, known in enumerate(names) if known == name] or [
        row for row, known in enumerate(names) if known.strip().casefold() == name.strip().casefold()
    ]
    if len(rows) != 1:
        raise ValueError(
            f"Cannot measure at {name!r}: {len(rows) or 'none'} of the model's landmarks have that name. They are "
            f"{list_names(names, 40)}. Put a name with spaces in quotes, and give a vertex as vertex:12."
        )
    if not marks.placed[rows[0]]:
        raise ValueError(f"Cannot measure at {name!r}: it is not placed on the model.")
    return model.locate_among(marks, rows[0])
