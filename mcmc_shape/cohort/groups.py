"""The difference between two groups of fitted subjects, in measurements and over the whole shape."""

import math
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from tqdm import tqdm

from mcmc_shape.cohort.batch import CohortWarning
from mcmc_shape.cohort.contrast import Contrast
from mcmc_shape.cohort.membership import Member, Subjects, two_groups
from mcmc_shape.cohort.moments import Moments, Reducer
from mcmc_shape.geometry.landmarks import list_names
from mcmc_shape.geometry.mesh import Mesh
from mcmc_shape.inference.threads import one_blas_thread
from mcmc_shape.io.files import FilePath, atomic_files
from mcmc_shape.io.meshes import write_mesh
from mcmc_shape.io.tables import write_table
from mcmc_shape.posterior.measurements import Measures, to_precision

FORMAT_VERSION = 1
FILES = MAP_FILE, PICTURE_FILE, TABLE_FILE = "difference.vtp", "difference.png", "differences.csv"


@dataclass(frozen=True)
class Difference:
    """The second group's mean minus the first's, with its standard error `std` and confidence `interval`.

    `means` are the groups' own. `informed` is, for each, the share of the prior's variance that a subject's data
    removed. `unseen` is the share of the squared error that is owed to what the data did not see.
    """

    name: str
    unit: str
    mean: float
    std: float
    interval: tuple[float, float]
    level: float
    p_value: float
    means: tuple[float, float]
    informed: tuple[float, float]
    unseen: float

    def __repr__(self) -> str:
        if math.isnan(self.mean):
            return f"{self.name}: unknown, as the data of a group say nothing of it"
        mean, low, high, first, second = (to_precision(x, self.std) for x in (self.mean, *self.interval, *self.means))
        return (
            f"{self.name}: {mean} {self.unit}".rstrip()
            + f" ({100 * self.level:g}% interval {low} to {high}; p = {self.p_value:.2g}; means {first} and {second})"
            + (", MOSTLY EXTRAPOLATED" if self.unseen > 0.5 or min(self.informed) < 0.25 else "")
        )


@dataclass(frozen=True, eq=False)
class GroupComparison:
    """What `compare_groups` found. Indexing by a measurement's name gives its Difference.

    `ids` lists each group's subjects. `map` is the model's mean with the `point_data` difference, std, unseen, and low
    and high: a band that holds at all vertices at once. `p_value` is that of no difference anywhere on it.
    """

    ids: dict[str, list[str]]
    paired: bool
    level: float
    unit: str | None
    measurements: dict[str, Difference]
    map: Mesh | None
    p_value: float | None
    notes: list[str]

    def __getitem__(self, name: str) -> Difference:
        if name not in self.measurements:
            raise ValueError(f"No measurement is named {name!r}. They are {list_names(list(self.measurements))}.")
        return self.measurements[name]

    def save(self, folder: FilePath) -> list[str]:
        """Write differences.csv, and the map as difference.vtp and difference.png. Returns the files' names."""
        from matplotlib.figure import Figure

        from mcmc_shape.plots.differences import plot_difference

        header = ["measurement", "unit", "difference", "std", "low", "high", "level", "p_value", "unseen", "paired"]
        header += [f"{key}_{side}" for side in (1, 2) for key in ("group", "n", "mean", "informed")]
        rows = []
        for own in self.measurements.values():
            sides = zip(self.ids, map(len, self.ids.values()), own.means, own.informed, strict=True)
            rows.append([own.name, own.unit, own.mean, own.std, *own.interval, own.level, own.p_value, own.unseen])
            rows[-1] += [self.paired, *(cell for side in sides for cell in side), FORMAT_VERSION]
        with atomic_files(Path(folder), FILES) as staging:
            write_table([*header, "format_version"], rows, staging / TABLE_FILE)
            if self.map is not None:
                write_mesh(self.map, staging / MAP_FILE)
                figure = plot_difference(self, figure=Figure((8.4, 4.8), layout="constrained"))
                figure.savefig(staging / PICTURE_FILE, dpi=200)
        return [TABLE_FILE] if self.map is None else list(FILES)

    def __repr__(self) -> str:
        (first, a), (second, b) = self.ids.items()
        counts = f"{len(a)} pairs" if self.paired else f"{len(b)} and {len(a)} subjects"
        lines = [f"{second} minus {first}, from {counts}.", *map(repr, self.measurements.values())]
        if self.map is not None:
            data = self.map.point_data
            differs = ((data["low"] > 0) | (data["high"] < 0)).reshape(self.map.n_points, -1).any(axis=1)
            lines.append(
                f"The map's simultaneous {100 * self.level:g}% band excludes zero at {differs.sum():,} of "
                f"{differs.size:,} points (p = {self.p_value:.2g} for no difference anywhere)."
            )
        return "\n".join([*lines, *self.notes])


def compare_groups(
    study: Subjects,
    by: str | None = None,
    measures: Measures = (),
    *,
    groups: Sequence[str] | None = None,
    paired: str | bool = False,
    level: float = 0.9,
    map: bool = True,
    scale: bool = False,
    seed: int = 0,
    progress: bool = True,
) -> GroupComparison:
    """The difference between two groups' means, in each of `measures` and as a map.

    Each fit was drawn towards the model's mean, and more so where its data are poor. That is undone here.

    Args:
        study: A Study or its folder; or a dictionary of groups, each a Study, a folder or a list of Posteriors.
            All need the same model or its mirror image.
        by: The column of the table of cases that names the groups; by default "group".
        measures: What to compare, as in `fit_cohort`.
        groups: The two groups, the reference first. By default in the order in which they appear.
        paired: The column that names each subject's pair, such as the person; or True, to pair them in order.
        map: Also compare each vertex: along the normal or, for a model without a surface, on every axis.
        scale: Take size out of the map.
    """
    if not 0 < level < 1:
        raise ValueError(f"level is a probability such as 0.9, but it is {level}.")
    measures = list(measures) if isinstance(measures, Iterator) else measures
    if not (map or measures):
        raise ValueError("There is nothing to compare. Give a measurement, or ask for the map.")
    members, notes = two_groups(study, by, groups, paired)
    everyone, moments, doubtful = [own for group in members.values() for own in group], list[Moments](), []
    with one_blas_thread():
        for member in tqdm(everyone, unit=" subjects", delay=2, leave=False, disable=not progress):
            with _blaming(member):
                posterior = member.posterior()
                if not moments:
                    reducer = Reducer(posterior, measures, mapped=map, scale=scale, seed=seed)
                moments.append(reducer(posterior))
            doubtful += [member.id] * (not posterior.trusted)
        count = len(next(iter(members.values())))
        contrast = Contrast(moments[:count], moments[count:], paired=bool(paired))
    if doubtful:
        notes.append(f"Included, though their fits should not be relied on: {list_names(doubtful)}.")
    if notes:
        warnings.warn(" ".join(notes), CohortWarning, stacklevel=2)
    ids = {name: [own.id for own in group] for name, group in members.items()}
    mesh, p_value = _map(contrast, reducer, level, seed) if map else (None, None)
    found = _differences(contrast, reducer, level)
    return GroupComparison(ids, bool(paired), level, reducer.model.unit, found, mesh, p_value, notes)


@contextmanager
def _blaming(member: Member) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"Cannot compare {member.id!r}: {error}") from error


def _differences(contrast: Contrast, reducer: Reducer, level: float) -> dict[str, Difference]:
    a, b = contrast.groups
    half = contrast.half_widths(level)
    table = [contrast.mean, contrast.std, np.nan_to_num(contrast.mean) - half, np.nan_to_num(contrast.mean) + half]
    table += [contrast.p_values(), a.outputs, b.outputs, a.informed, b.informed, contrast.unseen]
    found = {}
    for own, row in zip(reducer.measured, np.transpose(table), strict=False):
        mean, std, low, high, p_value, first, second, seen_first, seen_second, unseen = row.tolist()
        sides = (first, second), (seen_first, seen_second)
        found[own.name] = Difference(own.name, own.unit, mean, std, (low, high), level, p_value, *sides, unseen)
    return found


def _map(contrast: Contrast, reducer: Reducer, level: float, seed: int) -> tuple[Mesh, float]:
    vertices, mesh = slice(len(reducer.measured), None), reducer.model.mean_shape()
    half, p_value = contrast.joint(vertices, level, np.random.default_rng(seed))
    mean = contrast.mean[vertices]
    data = {"difference": mean, "std": contrast.std[vertices], "unseen": contrast.unseen[vertices]}
    data |= {"low": np.nan_to_num(mean) - half, "high": np.nan_to_num(mean) + half}
    shape = mesh.points.shape if reducer.normals is None else (mesh.n_points,)
    mesh.point_data.update({name: values.reshape(shape) for name, values in data.items()})
    return mesh, p_value
