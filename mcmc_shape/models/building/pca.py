"""Principal components of aligned shapes, and the same with subjects held out."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from mcmc_shape.arrays import Array
from mcmc_shape.models.building.truncation import NEGLIGIBLE

# Up to this many subjects are left out one by one; more go in groups of a fortieth, which loses as little.
_MOST_FOLDS = 40
# A fold costs about the cube of the number of components. When that is large, so is each fold's evidence.
_FOLD_BUDGET = 1.5e8
_FEWEST_FOLDS = 3
_MOST_REPEATS = 6


class Fold(NamedTuple):
    """The `modes` (q, r) found without some subjects, and those subjects minus the others' mean, (q, h)."""

    modes: Array
    held_out: Array


class Components(NamedTuple):
    """Row i of the data is `mean + directions·scores[i]`, with q orthonormal directions (n·d, q).

    A shape with missing landmarks has several plausible completions, so each shape fills `copies` rows.
    `sizes` are those that the rows had, as multiples of the median, if size was taken out.
    """

    mean: Array
    directions: Array
    scores: Array
    copies: int
    sizes: Array | None = None

    @property
    def variances(self) -> Array:
        """Falling variances, with divisor N − 1, along at most N − 1 directions."""
        count = len(self.scores) // self.copies
        variances = (self.scores**2).sum(axis=0) / (len(self.scores) - self.copies)
        # Completions span more directions than N shapes can; the leading ones take over that variance.
        return variances[: count - 1] * (variances.sum() / variances[: count - 1].sum())

    def without(self, held_out: Array, rank: int | None = None, copy: int = 0) -> Fold:
        """The analysis repeated without the shapes marked in `held_out` (N,), in the coordinates of `scores`.

        It uses one completion. In an average of several, the others' gaps would give the held-out shapes away.
        """
        scores = self.scores.reshape(self.copies, len(held_out), -1)[copy % self.copies]
        center = scores[~held_out].mean(axis=0)
        kept = (scores[~held_out] - center) / np.sqrt(max((~held_out).sum() - 1, 1))
        if len(kept) < kept.shape[1]:
            modes = kept.T @ falling_eigenpairs(kept @ kept.T)[1]
        else:
            values, vectors = falling_eigenpairs(kept.T @ kept)
            modes = vectors * np.sqrt(values)
        return Fold(modes[:, :rank], (scores[held_out] - center).T)

    def leave_one_out(self, subjects: Array, rank: int) -> list[Fold]:
        """Folds that each hold out one subject, or a small share of many. `subjects` (N,) counts from 0."""
        groups = min(subjects.max() + 1, _MOST_FOLDS)
        affordable = max(_FEWEST_FOLDS, int(_FOLD_BUDGET / self.scores.shape[1] ** 3))
        return [self.without(subjects % groups == group, rank, group) for group in range(min(groups, affordable))]


def principal_components(shapes: Array, copies: int = 1) -> Components:
    """Analyse aligned shapes (copies·N, n, d), which are overwritten to save memory."""
    mean = shapes.mean(axis=0)
    shapes -= mean
    data = shapes.reshape(len(shapes), -1)
    if np.vdot(data, data) <= NEGLIGIBLE * len(data) * len(mean) * mean.var(axis=0).sum():
        raise ValueError(
            "The shapes are all the same once aligned, so there is no variation to model. "
            "For a model of a single template, use build_gp_model."
        )
    if len(data) > data.shape[1]:
        directions = falling_eigenpairs(data.T @ data)[1]
        scores = data @ directions
    else:
        values, vectors = falling_eigenpairs(data @ data.T)
        directions, scores = data.T @ (vectors / np.sqrt(values)), vectors * np.sqrt(values)
    # The sign of an eigenvector is arbitrary; this choice gives the same modes on every machine.
    signs = np.sign(scores[np.abs(scores).argmax(axis=0), np.arange(scores.shape[1])])
    directions *= signs
    return Components(mean, directions, scores * signs, copies)


def with_modes(folds: list[Fold], extra: Array) -> list[Fold]:
    """The folds with further coordinates, in which the modes are `extra` and the held-out shapes zero."""
    from scipy.linalg import block_diag

    return [Fold(block_diag(modes, extra), np.pad(held_out, ((0, len(extra)), (0, 0)))) for modes, held_out in folds]


def falling_eigenpairs(matrix: Array) -> tuple[Array, Array]:
    """The eigenvalues of a covariance that are not rounding error, the largest first, and their vectors."""
    values, vectors = np.linalg.eigh(matrix)
    kept = np.flatnonzero(values > NEGLIGIBLE * values.max(initial=0.0))[::-1]
    return values[kept], vectors[:, kept]


def number_labels(labels: Iterable[object], count: int) -> Array:
    """Number the subjects of `count` shapes from 0, by their labels."""
    numbers: dict[object, int] = {}
    subjects = np.array([numbers.setdefault(label, len(numbers)) for label in labels])
    if len(subjects) != count or len(numbers) < min(count, 2):
        raise ValueError(
            f"`subjects` needs one label for each of the {count} shapes, and at least 2 different ones, "
            f"but it has {len(subjects)} labels with {len(numbers)} different."
        )
    return subjects


def number_subjects(components: Components, labels: Iterable[object] | None) -> Array:
    """Number each shape's subject from 0, for holding out together.

    A repeated scan left behind would predict the held-out one too well. So shapes with the same label count
    as one subject, and without labels, so do shapes far closer to each other than is usual.
    """
    scores = components.scores[: len(components.scores) // components.copies]
    if labels is not None:
        return number_labels(labels, len(scores))

    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components
    from scipy.spatial import KDTree

    usual = np.sqrt(2 * components.variances.sum())
    distances, nearest = KDTree(scores).query(scores, range(1, _MOST_REPEATS + 2), distance_upper_bound=0.2 * usual)
    # Large groups are species, or chains of different subjects, not repeats; only exact copies may be many.
    for closeness in (0.2, 0.05, 0.01, 1e-5):
        rows, columns = np.nonzero(distances < closeness * usual)
        links = coo_array((np.ones(len(rows)), (rows, nearest[rows, columns])), shape=(len(scores), len(scores)))
        subjects = connected_components(links, directed=False)[1]
        if np.bincount(subjects).max() <= min(_MOST_REPEATS, len(scores) / 2):
            break
    return subjects
