"""Compactness, generalisation and specificity of principal-component models."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from mcmc_shape.arrays import Array
from mcmc_shape.models.building.from_shapes import analyse
from mcmc_shape.models.building.pca import Fold, number_subjects
from mcmc_shape.models.building.training import Shapes


@dataclass(frozen=True, eq=False)
class ModelQuality:
    """Curves over the number of principal modes: entry k is for k modes, and entry 0 for the mean alone.

    `compactness` is the share of all the shapes' variance in their own leading modes, and `held_out_compactness`
    the share that the modes explain of shapes they were not built from. `generalisation` is the average distance
    from a held-out shape to its projection, and `specificity` that from a random shape of the model to the nearest
    held-out one. Distances are root mean squares over the points.
    """

    compactness: Array
    held_out_compactness: Array
    generalisation: Array
    specificity: Array

    def __str__(self) -> str:
        last = len(self.compactness) - 1
        rows = [
            f"{k:5}  {self.compactness[k]:11.1%}  {self.held_out_compactness[k]:8.1%}  "
            f"{self.generalisation[k]:14.4g}  {self.specificity[k]:11.4g}"
            for k in (*(k for k in (0, 1, 2, 3, 5, 10, 20, 50, 100, 200, 500) if k < last), last)
        ]
        return "\n".join(["modes  compactness  held out  generalisation  specificity", *rows])


def model_quality(
    shapes: Shapes,
    *,
    folds: int = 10,
    samples: int = 200,
    scale: bool = False,
    align: bool = True,
    subjects: Iterable[object] | None = None,
    check: bool = True,
    seed: int | np.random.Generator | None = 0,
) -> ModelQuality:
    """Cross-validate the principal modes of these shapes, with `samples` random shapes in each of `folds` folds.

    The shapes are aligned once, all together, and the mean and modes rebuilt in each fold. The other arguments
    are those of `build_model`.
    """
    if folds < 2 or samples < 1:
        raise ValueError(f"At least 2 folds and 1 sample are needed, but folds={folds} and samples={samples}.")
    components = analyse(shapes, None, scale=scale, align=align, check=check)[0]
    groups = number_subjects(components, subjects) % folds
    splits = [components.without(groups == group, copy=group) for group in np.unique(groups)]
    rank = min(len(components.variances), max(split.modes.shape[1] for split in splits))
    rng = np.random.default_rng(seed)
    errors = np.hstack([_extended(_projection_errors(split), rank) for split in splits])
    gaps = np.hstack([_extended(_sample_gaps(split, samples, rng), rank) for split in splits])
    n_points = len(components.mean)
    return ModelQuality(
        np.append(0.0, np.cumsum(components.variances)[:rank]) / components.variances.sum(),
        1 - errors.sum(axis=1) / errors[0].sum(),
        np.sqrt(errors / n_points).mean(axis=1),
        np.sqrt(gaps / n_points).mean(axis=1),
    )


def _projection_errors(fold: Fold) -> Array:
    """Squared distances (r + 1, h) from each held-out shape to its projection on the first k modes."""
    along = (fold.modes / np.linalg.norm(fold.modes, axis=0)).T @ fold.held_out
    explained = np.cumsum(np.pad(along**2, ((1, 0), (0, 0))), axis=0)
    return np.clip((fold.held_out**2).sum(axis=0) - explained, 0, None)


def _sample_gaps(fold: Fold, samples: int, rng: np.random.Generator) -> Array:
    """Squared distances (r + 1, samples) from random shapes of the first k modes to the nearest held-out one."""
    squared = np.tile((fold.held_out**2).sum(axis=0), (samples, 1))
    nearest = [squared.min(axis=1)]
    for mode in fold.modes.T:  # The modes are orthogonal, so each changes the distances independently.
        alpha = rng.standard_normal((samples, 1))
        squared += alpha**2 * (mode @ mode) - 2 * alpha * (mode @ fold.held_out)
        nearest.append(squared.min(axis=1))
    return np.clip(nearest, 0, None)


def _extended(curves: Array, rank: int) -> Array:
    """Rows 0 to `rank`; a fold that has fewer modes repeats its last."""
    return curves[np.minimum(np.arange(rank + 1), len(curves) - 1)]
