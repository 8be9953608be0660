"""Filling in the missing landmarks of a data set, each specimen's from all the others."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from mcmc_shape.arrays import Array
from mcmc_shape.geometry.landmarks import list_names
from mcmc_shape.io.specimens import Specimen
from mcmc_shape.models.building.covariance_prior import require_suitable
from mcmc_shape.models.building.from_shapes import checked_and_filled
from mcmc_shape.models.building.imputation import impute
from mcmc_shape.models.building.pca import Components, principal_components
from mcmc_shape.models.building.procrustes import mean_shape, unit_aligned
from mcmc_shape.models.building.symmetry import Pairs, checked_pairs
from mcmc_shape.models.building.training import Shapes, as_list, gather, lacking


@dataclass(frozen=True, eq=False, repr=False)
class Completion:
    """A data set without gaps. It is a sequence of specimens: Landmarks with an `id`, each in its own frame.

    `points` (specimens, landmarks, d) holds the given coordinates unchanged, and the expected place of those that were
    `missing` (specimens, landmarks). `covariances` (specimens, landmarks, d, d) is zero for what was given.
    """

    points: Array
    covariances: Array
    missing: Array
    names: list[str] | None
    ids: list[str | None]
    draws: list["Completion"] = field(default_factory=list)
    """Random versions of the whole set, for multiple imputation. Their scores are on the same axes as this one's."""
    _best: "Completion | None" = None

    @property
    def centroid_sizes(self) -> Array:
        """The root of each specimen's summed squared distances from its centroid."""
        return np.linalg.norm(self.points - self.points.mean(axis=1, keepdims=True), axis=(1, 2))

    @cached_property
    def aligned(self) -> Array:
        """Procrustes coordinates: each specimen centred, at centroid size 1, and turned to match the mean shape."""
        return unit_aligned(self.points, (self._best or self)._mean)

    @property
    def scores(self) -> Array:
        """The principal component scores of `aligned`, (specimens, components), by falling variance."""
        components = (self._best or self)._components
        return (self.aligned - components.mean).reshape(len(self), -1) @ components.directions

    def covers(self, truth: Array, level: float = 0.9) -> Array:
        """Whether each missing landmark's credible ellipsoid holds its place in `truth`, an array like `points`."""
        from scipy.special import chdtri

        if np.shape(truth) != self.points.shape:
            raise ValueError(f"The truth must have the shape {self.points.shape}, but it has {np.shape(truth)}.")
        errors, covariances = (truth - self.points)[self.missing], self.covariances[self.missing]
        squares = np.einsum("ki,kij,kj->k", errors, np.linalg.pinv(covariances, hermitian=True), errors)
        return squares <= chdtri((np.einsum("kii->ki", covariances) > 0).sum(axis=1), 1 - level)

    def index(self, specimen: int | str) -> int:
        """The row of the specimen with this id, or with this row."""
        keys: list[Any] = self.ids if isinstance(specimen, str) else list(range(len(self)))
        if keys.count(specimen) != 1:
            ids = list_names([own for own in self.ids if own])
            raise ValueError(
                f"{keys.count(specimen)} of the {len(self)} specimens are {specimen!r}. Their ids are {ids}."
            )
        return keys.index(specimen)

    def __len__(self) -> int:
        return len(self.points)

    def __getitem__(self, index: int | str) -> Specimen:
        """One specimen, by row or by id. Its given landmarks state no uncertainty."""
        index = self.index(index) if isinstance(index, str) else index
        covariances = np.where(self.missing[index, :, None, None], self.covariances[index], np.nan)
        specimen = Specimen(self.points[index], self.names, covariances if self.covariances[index].any() else None)
        specimen.id = self.ids[index]
        return specimen

    def __iter__(self) -> Iterator[Specimen]:
        return (self[index] for index in range(len(self)))

    def __repr__(self) -> str:
        count, n = self.missing.shape
        if not self.missing.any():
            return f"{count} specimens of {n} landmarks, of which none was missing."
        errors = np.sqrt(np.einsum("kii->k", self.covariances[self.missing]))
        return (
            f"{count} specimens of {n} landmarks. Filled in {len(errors):,} ({self.missing.mean():.1%}), "
            f"on {self.missing.any(axis=1).sum()} of the specimens."
            + f" The expected error is {np.median(errors):.3g} at the median, and at most {errors.max():.3g}."
            * bool(errors.any())
        )

    @cached_property
    def _mean(self) -> Array:
        return mean_shape(self.points)

    @cached_property
    def _components(self) -> Components:
        return principal_components(self.aligned.copy())


def complete(
    specimens: Shapes,
    *,
    draws: int = 0,
    symmetry: Pairs | None = None,
    scale: bool = False,
    check: bool = True,
    seed: int | np.random.Generator | None = 0,
) -> Completion:
    """Fill in each specimen's missing landmarks from its other landmarks and the other specimens, with uncertainty.

    Args:
        specimens: Landmarks or arrays (n, d), in any poses. NaN, or a name that a specimen lacks, is missing.
        draws: How many random versions of the whole set to give as well, for multiple imputation.
        symmetry: The pairs of left and right landmarks, by name or by row. One side then informs the other.
        scale: Make no use of size, as when the specimens are in different units.
        check: Refuse specimens that look shuffled, mirrored or in other units, or have a stray point.
        seed: The same seed gives the same result.
    """
    if not isinstance(draws, int | np.integer) or draws < 0:
        raise ValueError(f"draws is how many random versions to give, 0 or more, but it is {draws!r}.")
    items = as_list(specimens)
    given, _, names = gather(items, partial=True)
    require_suitable(given, "Completing")
    unknown = np.isnan(given)
    missing = lacking(unknown)
    points = checked_and_filled(np.where(missing[..., None], np.nan, given), names, scale=scale, check=check)
    pairs = None if symmetry is None else checked_pairs(symmetry, points, names)
    points, rng = np.where(unknown, points, given), np.random.default_rng(seed)
    found = impute(points, unknown, pairs, scale=scale, draws=draws, rng=rng)
    best = Completion(found.mean, found.covariances, missing, names, [getattr(item, "id", None) for item in items])
    exact = np.broadcast_to(0.0, found.covariances.shape)
    best.draws.extend(replace(best, points=own, covariances=exact, draws=[], _best=best) for own in found.draws)
    return best
