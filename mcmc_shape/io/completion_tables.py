"""The tables that go with a completed data set."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mcmc_shape.io.files import FilePath
from mcmc_shape.io.specimen_writing import coordinate_titles
from mcmc_shape.io.tables import write_table

FORMAT_VERSION = 1


def write_filled(completion: Any, path: FilePath) -> None:
    """A row for each landmark that was filled in, with its covariance."""
    axes = "xyz"[: completion.points.shape[2]]
    first, second = np.triu_indices(len(axes))
    entries = [f"cov_{axes[i]}{axes[j]}" for i, j in zip(first, second, strict=True)]
    rows = (
        [
            completion.ids[index] or index + 1,
            completion.names[row] if completion.names else row + 1,
            *completion.points[index, row],
            np.sqrt(completion.covariances[index, row].trace()),
            *completion.covariances[index, row, first, second],
            FORMAT_VERSION,
        ]
        for index, row in np.argwhere(completion.missing)
    )
    write_table(["specimen", "landmark", *axes, "expected_error", *entries, "format_version"], rows, path)


def write_procrustes(versions: Sequence[Any], path: FilePath, *, numbered: bool) -> None:
    """A row for each specimen of each version: its size, scores and aligned coordinates. `numbered` adds `draw`."""
    first = versions[0]
    titles = ["specimen", "filled", "centroid_size", *(f"PC{i + 1}" for i in range(first.scores.shape[1]))]
    titles += coordinate_titles(first.names, *first.points.shape[1:])
    rows = (
        [*[draw] * numbered, own.ids[index] or index + 1, own.missing[index].sum(), *numbers, FORMAT_VERSION]
        for draw, own in enumerate(versions, 1)
        for index, numbers in enumerate(np.c_[own.centroid_sizes, own.scores, own.aligned.reshape(len(own), -1)])
    )
    write_table([*["draw"] * numbered, *titles, "format_version"], rows, path)
