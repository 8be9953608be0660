"""Learning profiles from a few images with known shapes."""

import itertools
import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from mcmc_shape.arrays import Array, as_points, as_positive
from mcmc_shape.geometry.anchors import Anchors
from mcmc_shape.geometry.image import Image, as_image
from mcmc_shape.geometry.mesh import Mesh, cell_sizes, describe_domain
from mcmc_shape.geometry.rays import Rays, RaySites, outward_cells
from mcmc_shape.imaging.boundary import spread_anchors
from mcmc_shape.imaging.overlap import check_overlap
from mcmc_shape.imaging.profiles import MAX_LENGTH, Profiles, check_feature, contrast_of
from mcmc_shape.models.base import Model

_MOST_PROFILES = 5000
# As a share of the model's radius: on a finer image, a profile would see too little of the surroundings.
_FINEST = 0.005
# In distances between neighbouring profiles: the ranges over which means may be pooled, and that for covariances.
_RANGES, _COVARIANCE_RANGE = (0.1, 0.7, 1.0, 1.5, 2.5, 4.0, 8.0, 1e3), 4.0
# In spacings: how far each way the profiles are tried on cases left out.
_TRIED = 5
_MOST_FOLDS, _SMOOTH_MODES = 8, 20
# At most this many profiles count as one, or a single faulty training mesh would leave the boundary no hold.
_MOST_SHARED = 20


class _Layout(NamedTuple):
    anchors: Anchors
    n_points: int
    spacing: float
    feature: str
    width: float


def train_profiles(
    model: Model,
    images: Iterable[Image | ArrayLike],
    meshes: Iterable[Mesh | ArrayLike],
    *,
    feature: str = "gradient",
    length: int = 11,
    spacing: float | None = None,
    count: int | None = None,
) -> Profiles:
    """Learn how `images` look across the surfaces `meshes`, which have the model's points in its order.

    A handful of cases is enough: neighbouring places share what they see, as widely as predicts best in
    cases left out. Images are used one at a time, so `images` may be a generator that reads them.

    Args:
        feature: "gradient" ignores each image's brightness and contrast, as MR needs. "intensity" uses them.
        length: The number of values in a profile.
        spacing: The distance between them, by default about a pixel of the first image.
        count: The number of profiles, by default 1,000 in 3D and 200 in 2D, or 6 for each of the model's modes.
    """
    check_feature(feature)
    for name, value, least, most in [("length", length, 5, MAX_LENGTH), ("count", count, 10, _MOST_PROFILES)]:
        if value is not None and not (isinstance(value, int | np.integer) and least <= value <= most):
            raise ValueError(f"{name} must be a whole number from {least} to {most:,}, but it is {value!r}.")
    if isinstance(images, Image) or isinstance(meshes, Mesh):
        raise ValueError("Give a list of images and a list of meshes, even if there is only one of each.")
    spacing = None if spacing is None else as_positive(spacing, "spacing")
    sites, lines = RaySites(model.mean_shape(), spread_anchors(model, count)), []
    steps = length + 2 * _TRIED
    for number, (given, mesh) in enumerate(itertools.zip_longest(images, meshes), 1):
        if given is None or mesh is None:
            raise ValueError(f"Each image needs one mesh, but the {'images' if given is None else 'meshes'} run out.")
        image, points = as_image(given), _as_shape(model, mesh, number)
        check_overlap(points, image, f"Mesh {number}")
        spacing = spacing or max(image.pixel, _FINEST * model.radius)
        rays = sites.cast(points[sites.vertices])
        lines.append(rays.values(image, np.arange(-steps, steps + 1) * spacing / 2, _width(spacing)))
    if spacing is None or not lines:
        raise ValueError("There are no images to train on.")

    rays, values = sites.cast(model.mean[sites.vertices]), np.array(lines)
    features = _features(values[..., 2 * _TRIED + 1 : -2 * _TRIED - 1 : 2], feature)
    layout = _Layout(sites.anchors, model.n_points, spacing, feature, _width(spacing))
    pool = _Pool(model, rays)
    near = pool.best_kernel(features)
    errors = []
    for fold in np.array_split(np.arange(len(values)), min(len(values), _MOST_FOLDS)):
        others = np.delete(features, fold, axis=0) if len(values) > 1 else features
        profiles = _profiles(layout, *pool.moments(others, near), (0.0, 0.0))
        errors += [_errors(profiles, values[case]) for case in fold]
    return _profiles(
        layout, *pool.moments(features, near), _error(model, sites.anchors, rays, np.array(errors), spacing)
    )


class _Pool:
    """Averages over cases and over nearby places that face the same way."""

    def __init__(self, model: Model, rays: Rays) -> None:
        from scipy.spatial.distance import cdist

        size = cell_sizes(model.mean, outward_cells(model.mean_shape())).sum()
        gap = (size / len(rays.origins)) ** (1 / (model.dim - 1))
        self._squares = cdist(rays.origins, rays.origins, "sqeuclidean") / gap**2 * (2 - rays.normals @ rays.normals.T)
        self._squares += 4 * (1 - rays.normals @ rays.normals.T)

    def kernel(self, reach: float) -> Array:
        # The constant lets a place that no image shows fall back on all the others.
        return np.exp(-0.5 * self._squares / reach**2) + 1e-9

    def best_kernel(self, features: Array) -> Array:
        """The kernel whose means best predict a case left out."""
        if len(features) == 1:
            return self.kernel(_COVARIANCE_RANGE)
        costs = [np.nanmean(np.linalg.norm(self._residuals(features, self.kernel(own)), axis=2)) for own in _RANGES]
        return self.kernel(_RANGES[int(np.argmin(costs))])

    def moments(self, features: Array, near: Array) -> tuple[Array, Array]:
        """The mean of each profile, and the covariance of a new case about it."""
        known = ~np.isnan(features[..., 0])
        means = near @ np.nansum(features, axis=0) / (near @ known.sum(axis=0))[:, None]
        residuals = np.nan_to_num(self._residuals(features, near) if len(features) > 1 else features - means)
        scatter = np.einsum("cpi,cpj->pij", residuals, residuals).reshape(len(means), -1)
        wide = np.maximum(self.kernel(_COVARIANCE_RANGE), near)
        covariances = wide @ scatter / (wide @ known.sum(axis=0))[:, None]
        return means, covariances.reshape(*means.shape, -1)

    def _residuals(self, features: Array, near: Array) -> Array:
        """Each case less the means of the others."""
        sums, counts = near @ np.nan_to_num(features), near @ ~np.isnan(features[..., :1])
        return features - (sums.sum(axis=0) - sums) / (counts.sum(axis=0) - counts)


def _features(values: Array, feature: str) -> Array:
    """The profiles (case, p, L) from the images' values. One that leaves its image is all NaN."""
    values = np.where(np.isnan(values).any(axis=2, keepdims=True), np.nan, values)
    slopes = np.diff(values)
    for case, own in enumerate(slopes):
        whole = own[~np.isnan(own[:, 0])]
        if not len(whole) or not (contrast := contrast_of(whole)) > 1e-9 * np.nanmax(np.abs(values[case])):
            raise ValueError(f"Image {case + 1} is blank all along its mesh. Check that the two belong together.")
        own /= contrast
    return values if feature == "intensity" else slopes


def _profiles(layout: _Layout, means: Array, covariances: Array, error: tuple[float, float]) -> Profiles:
    anchors, n_points, spacing, feature, width = layout
    return Profiles(anchors, n_points, means, covariances, spacing, feature, width, error)


def _errors(profiles: Profiles, values: Array) -> Array:
    """How far from the true boundary each profile finds its best match; NaN where it finds none."""
    found = profiles.match(values, np.ones(len(values), bool))
    best = found.offsets[np.arange(len(values)), found.weights.argmax(axis=1)]
    return np.where(found.weights.max(axis=1) > 0.1, best, np.nan)


def _error(model: Model, anchors: Anchors, rays: Rays, errors: Array, spacing: float) -> tuple[float, float]:
    """The std of the errors (case, p), and their std along the smooth patterns that a fit would follow."""
    found = ~np.isnan(errors)
    if found.mean() < 0.1:
        raise ValueError(
            "The images show nothing in common along the meshes. Check that each mesh lies on the boundary in its "
            "own image, in the same order, unit and coordinate system (LPS or RAS)."
        )
    limit = 3 * 1.48 * np.median(np.abs(errors[found])) + 0.1 * spacing
    errors = np.nan_to_num(errors)
    modes = np.einsum("qd,qdr->qr", rays.normals, model.marginal(anchors).jacobian(np.zeros(model.rank)))
    smooth = np.linalg.svd(modes, full_matrices=False)[0][:, :_SMOOTH_MODES]
    variance = (np.clip(errors, -limit, limit) ** 2).mean()
    # A fit passes over stray matches, but follows a wrong edge on which neighbours agree.
    shared = max(((errors @ smooth) ** 2).mean() - (errors**2).mean(), 0.0)
    return math.sqrt(variance / found.mean()), math.sqrt(min(variance + shared, _MOST_SHARED * variance) / found.mean())


def _width(spacing: float) -> float:
    return 0.7 * spacing


def _as_shape(model: Model, mesh: Mesh | ArrayLike, number: int) -> Array:
    points = as_points(getattr(mesh, "points", mesh), f"Mesh {number}")
    cells = mesh.cells if isinstance(mesh, Mesh) else None
    differ = cells is not None and model.cells is not None and not _same_cells(cells, model.cells)
    if points.shape != model.mean.shape or differ:
        raise ValueError(
            f"Mesh {number} ({describe_domain(points, cells)}) is not in correspondence with the model "
            f"({describe_domain(model.mean, model.cells)}): it needs the same points in the same order, and the same "
            "cells. STL files renumber points. Fit the model to the mesh first, and train on that fit's mean_shape()."
        )
    return points


def _same_cells(first: Array, second: Array) -> bool:
    first, second = (np.unique(np.sort(cells, axis=1), axis=0) for cells in (first, second))
    return np.array_equal(first, second)
