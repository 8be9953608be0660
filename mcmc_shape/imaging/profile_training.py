"""Learning profiles from a few images with known shapes."""

import itertools
import math
import zlib
from collections.abc import Iterable
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from mcmc_shape.arrays import Array, as_points, as_positive
from mcmc_shape.geometry.anchors import Anchors
from mcmc_shape.geometry.image import Image, as_image
from mcmc_shape.geometry.mesh import Mesh, cell_sizes, describe_domain
from mcmc_shape.geometry.rays import Rays, RaySites, outward_cells
from mcmc_shape.imaging.boundary import reach_for, spread_anchors
from mcmc_shape.imaging.overlap import check_overlap
from mcmc_shape.imaging.profiles import MAX_LENGTH, Profiles, check_feature, contrast_of
from mcmc_shape.models.base import Model

_MOST_PROFILES = 5000
# As a share of the model's radius: on a finer image, a profile would see too little of the surroundings.
_FINEST = 0.005
# In distances between neighbouring profiles: the ranges over which means may be pooled, and that for covariances.
_RANGES, _COVARIANCE_RANGE = (0.1, 0.7, 1.0, 1.5, 2.5, 4.0, 8.0, 1e3), 4.0
_AGREEMENT_RANGE = 1.5
# In spacings: the least and the most that the profiles are tried each way, on cases left out.
_NEAR, _FAR = 5, 12
_MOST_FOLDS, _SMOOTH_MODES, _LEAST_FOUND = 8, 20, 0.1
# At most this many profiles count as one, or a single faulty training mesh would leave the boundary no hold.
_MOST_SHARED = 20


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
    sites, lines, checksums = RaySites(model.mean_shape(), spread_anchors(model, count)), [], []
    steps = length + 2 * _FAR
    for number, (given, mesh) in enumerate(itertools.zip_longest(images, meshes), 1):
        if given is None or mesh is None:
            raise ValueError(f"Each image needs one mesh, but the {'images' if given is None else 'meshes'} run out.")
        image, points = as_image(given), _as_shape(model, mesh, number)
        check_overlap(points, image, f"Mesh {number}")
        spacing = spacing or max(image.pixel, _FINEST * model.radius)
        rays = sites.cast(points[sites.vertices])
        lines.append(rays.values(image, np.arange(-steps, steps + 1) * spacing / 2, _width(spacing)))
        checksums.append(zlib.crc32(image.array.data))
    if spacing is None or not lines:
        raise ValueError("There are no images to train on.")

    rays, values = sites.cast(model.mean[sites.vertices]), np.array(lines)
    features = _features(values[..., 2 * _FAR + 1 : -2 * _FAR - 1 : 2], feature)
    trained = partial(Profiles, sites.anchors, model.n_points, spacing=spacing, feature=feature, width=_width(spacing))
    pool = _Pool(model, rays)
    near = pool.best_kernel(features)
    # Shapes in one image are left out together.
    folds = np.unique([checksums.index(own) for own in checksums], return_inverse=True)[1] % _MOST_FOLDS
    if folds.any():
        moments, growth = [pool.moments(features[folds != fold], near) for fold in range(folds.max() + 1)], 1.0
    else:
        # A lone image would match its own profiles perfectly, so it is tried with their average over all places.
        # It and a new image then each depart from that average.
        moments, growth = [pool.moments(features, pool.kernel(math.inf))], math.sqrt(2)
    by_fold = [trained(*own, error=(0.0, 0.0)) for own in moments]
    left_out = [by_fold[fold] for fold in folds]
    errors = growth * _errors(left_out, values, _NEAR)
    overall = _error(model, sites.anchors, rays, errors, spacing)
    # The worse the profiles do, the further a fit looks, and the more wrong edges it meets.
    if (tried := int(2 * reach_for(overall[0] / spacing, 1.0))) > _NEAR:
        errors = growth * _errors(left_out, values, min(tried, _FAR))
    bias = math.sqrt((np.nan_to_num(errors).mean(axis=1) ** 2).mean())
    if not folds.any():  # Nor can it show how far a whole subject's boundary is displaced.
        bias = max(bias, 0.5 * overall[0])
    return trained(*pool.moments(features, near), error=overall, misses=pool.misses(errors), bias=bias)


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

    def misses(self, errors: Array) -> Array:
        """At each place, the std of the errors (case, p) on which its neighbours agree. Stray matches average out."""
        near, wide, found = self.kernel(_AGREEMENT_RANGE), self.kernel(_COVARIANCE_RANGE), ~np.isnan(errors)
        agreed = np.nan_to_num(errors) @ near / (found @ near + 1e-6)
        counts = wide @ found.sum(axis=0)
        variances, shares = wide @ (found * agreed**2).sum(axis=0) / counts, counts / (wide.sum(axis=1) * len(errors))
        return np.sqrt(variances / np.maximum(shares, _LEAST_FOUND))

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


def _errors(profiles: list[Profiles], values: Array, tried: int) -> Array:
    """How far (case, p) from the true boundary the best match within `tried` spacings lies; NaN if there is none."""
    errors, cut = np.empty(values.shape[:2]), 2 * (_FAR - tried)
    for case, own in enumerate(values[..., cut : values.shape[2] - cut]):
        found = profiles[case].match(own, np.ones(len(own), bool))
        best = found.offsets[np.arange(len(own)), found.weights.argmax(axis=1)]
        errors[case] = np.where(found.weights.max(axis=1) > 0.1, best, np.nan)
    return errors


def _error(model: Model, anchors: Anchors, rays: Rays, errors: Array, spacing: float) -> tuple[float, float]:
    """The std of the errors (case, p), and their std along the smooth patterns that a fit would follow."""
    found = ~np.isnan(errors)
    if found.mean() < _LEAST_FOUND:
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
