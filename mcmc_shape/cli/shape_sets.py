"""Reading shapes in correspondence for a command, and speaking of them by their files."""

import re
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, TypeAlias

import typer

import mcmc_shape as ms
from mcmc_shape.cli.inputs import PARTICLES, SubjectsOption, file_key, in_one_frame, listed, owners_of, read_subjects
from mcmc_shape.cli.output import say
from mcmc_shape.cli.reading import ReadOptions
from mcmc_shape.geometry.landmarks import list_names

Masks: TypeAlias = Literal["never", "first", "last"]
SymmetryOption: TypeAlias = Annotated[
    Path | None, typer.Option(help="A table of paired landmarks, with the columns left and right: names, or 1, 2, …")
]


class ShapeSet(NamedTuple):
    """`labels` says where each shape came from, and `subjects` whose it is, if a table told. `ids` are short."""

    shapes: list[Any]
    labels: list[str]
    subjects: list[str] | None
    ids: Sequence[str] = ()


@dataclass(frozen=True, kw_only=True)
class ShapeOptions:
    """What the commands that learn from shapes share: how to gather the shapes, and how to make a model of them."""

    rank: Annotated[int | None, typer.Option(help="The number of principal modes to keep.")] = None
    variance: Annotated[float | None, typer.Option(help="Or the share of variance, such as 0.95.")] = None
    scale: Annotated[bool, typer.Option("--scale", help="Model shape without size.")] = False
    align: Annotated[bool, typer.Option(help="Align the shapes, or take them as they lie.")] = True
    subjects: SubjectsOption = None
    by_order: Annotated[
        bool, typer.Option("--by-order", help="Pair points in order, whatever their names or cells.")
    ] = False
    reflect: Annotated[bool, typer.Option("--reflect", help="Reflect the shapes of the body's other side.")] = False
    check: Annotated[
        bool, typer.Option(help="Refuse shapes that look shuffled, mirrored or rescaled, or have a stray point.")
    ] = True

    def __post_init__(self) -> None:
        if self.reflect and not self.align:
            raise ValueError("--reflect moves the shapes, so it cannot go with --no-align.")

    def files(self, paths: list[Path], template: Path | None = None, masks: Masks = "never") -> list[Path]:
        """The files, with each folder replaced by its meshes or, if it has none but the template, its landmarks.

        With `masks`, a folder's images are taken "first", or "last": if it has nothing else that could be meant.
        """
        from mcmc_shape.io import images, landmarks, meshes

        found: list[Path] = []
        table, model = (path and path.resolve() for path in (self.subjects, template))
        suffixes = [*meshes.FORMATS, *(suffix for suffix in landmarks.FORMATS if suffix != ".h5")]
        for path in paths:
            own = listed([path], suffixes if masks == "never" else [*suffixes, *images.SUFFIXES])
            pictures = [file for file in own if masks != "never" and images.is_image(file)]
            own = [file for file in own if file not in pictures]
            surfaces = [file for file in own if file.suffix.lower() in meshes.FORMATS]
            others = [file for file in own if file not in surfaces and file.resolve() != table]
            if (others or pictures) and all(file.resolve() == model for file in surfaces):
                surfaces = []
            if template is not None and pictures:  # Beside scans, any landmarks but particles are the scans' own.
                others = [file for file in others if file.suffix.lower() in PARTICLES]
            kinds = {"meshes": surfaces, "landmarks": others, "masks": pictures}
            kind = "masks" if masks == "first" and pictures else next((key for key in kinds if kinds[key]), "masks")
            rest = [file.name for key, files in kinds.items() if key != kind for file in files]
            if rest and template is None:
                advice = " To build from masks, give --labels." if pictures and kind != "masks" else ""
                say(f"Taking the {kind} in {path}, and not {list_names(rest, 3)}.{advice}")
            found += kinds[kind]
        seen: dict[Path, Path] = {}
        for file in found:
            if file.resolve() in seen:
                raise ValueError(f"{file} is given twice.")
            seen[file.resolve()] = file
        return in_one_frame(found, aligned=not self.align)

    def read(self, files: list[Path], reading: ReadOptions) -> ShapeSet:
        from mcmc_shape.io.meshes import FORMATS

        shapes, labels, names, ids = list[Any](), list[str](), list[str](), list[str]()
        known = {} if self.subjects is None else read_subjects(self.subjects)
        for file in files:
            own: list[Any]
            if file.suffix.lower() in FORMATS:
                own = [reading.read_mesh(file, reading.dim)]
            elif self.scale:
                own = reading.read_in_any_size(file)
            else:
                own = reading.read_specimens(file, reading.dim)
            shapes += own
            labels += [str(file)] if len(own) == 1 else [f"{file}: {s.id or row}" for row, s in enumerate(own, 1)]
            stem = file.stem.removesuffix(".mrk")
            ids += [getattr(s, "id", None) or stem + f"-{row}" * (len(own) > 1) for row, s in enumerate(own, 1)]
            # The specimens of one file are listed by their ids, or all together by the file's name.
            whole = len(own) == 1 or file_key(file.name) in known
            names += [str(file) if whole else shape.id or str(file) for shape in own]
        if self.by_order:
            with naming(labels):
                shapes = _in_order(shapes)
        return ShapeSet(shapes, labels, owners_of(names, self.subjects) if self.subjects else None, ids)

    def on_one_side(self, found: ShapeSet) -> ShapeSet:
        if not self.reflect:
            return found
        with naming(found.labels):
            shapes = ms.to_one_side(found.shapes)
        pairs = zip(found.labels, found.shapes, shapes, strict=True)
        reflected = [label for label, before, after in pairs if after is not before]
        say(f"Reflected {list_names(reflected, 40)}." if reflected else "All the shapes are of one side.")
        return found._replace(shapes=shapes)

    def for_analysis(self, found: ShapeSet) -> dict[str, Any]:
        """The arguments that `build_model`, `model_quality` and `calibrate` have in common."""
        return {"scale": self.scale, "align": self.align, "subjects": found.subjects, "check": self.check}


def read_pairs(path: Path | None) -> list[tuple[str, str]] | None:
    """The pairs of left and right landmarks in a table."""
    from mcmc_shape.io.tables import read_table, unguarded

    if path is None:
        return None
    table = read_table(path, ["left", "right"])
    left, right = (map(unguarded, table.column(table.find(side) or 0)) for side in ("left", "right"))
    return list(zip(left, right, strict=True))


def _in_order(shapes: list[Any]) -> list[Any]:
    """The shapes with the names that most of them have, or with the first one's cells."""
    counts = [len(shape.points) for shape in shapes]
    if len(set(counts)) > 1:
        index = next(index for index, count in enumerate(counts) if count != counts[0])
        raise ValueError(
            f"Shape {index} has {counts[index]} points and shape 0 has {counts[0]}, so they cannot be paired in order."
        )
    cells = next((shape.cells for shape in shapes if isinstance(shape, ms.Mesh) and shape.cells is not None), None)
    named = Counter(tuple(shape.names) for shape in shapes if isinstance(shape, ms.Landmarks) and shape.names)
    names = next((own for own, _ in named.most_common() if len(set(own)) == len(own)), None)
    return [ms.Mesh(s.points, cells) if isinstance(s, ms.Mesh) else ms.Landmarks(s.points, names) for s in shapes]


@contextmanager
def naming(labels: list[str]) -> Iterator[None]:
    """Put the shapes' labels in the place of their numbers, in the library's errors and warnings."""

    def label(number: re.Match[str]) -> str:
        return repr(labels[int(number[0])]) if int(number[0]) < len(labels) else number[0]

    def named(message: object) -> str:
        mentions = r"\b[Ss]hapes? \d+(?:, \d+| and \d+\b(?! more))*"
        return re.sub(mentions, lambda mention: re.sub(r"\d+", label, mention[0]), str(message))

    with warnings.catch_warnings():
        show = warnings.showwarning
        warnings.showwarning = lambda message, *rest, **more: show(named(message), *rest, **more)
        try:
            yield
        except ValueError as error:
            raise ValueError(named(error)) from error
