"""For each kind of data in a fit: what was observed, its log likelihood, and what might have been observed instead."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from mcmc_shape.arrays import Array
from mcmc_shape.inference.bagging import SAME_POINT
from mcmc_shape.inference.likelihood import PointLikelihood
from mcmc_shape.inference.prior import PriorEvaluator
from mcmc_shape.inference.regions import Regions
from mcmc_shape.models.linear import ShapeModel
from mcmc_shape.posterior.held_out import HeldOut
from mcmc_shape.sampling.evaluators import terms_of
from mcmc_shape.sampling.protocols import name_of, offers

# Each draw inverts a matrix with a row for every coordinate, so the draws are thinned to about this many operations.
_MOST_OPERATIONS, _FEWEST_DRAWS, _MOST_COORDINATES = 2e10, 200, 900
_MOST_NUMBERS = 6_000_000


@dataclass(frozen=True, eq=False)
class Data:
    """Observations along the dimension `dim`, with these `labels`. `predict` takes rows of the samples and a generator.

    It returns the log likelihoods (rows, n) and any replicates (rows, n, ...), and can afford `most_draws` rows.
    """

    name: str
    dim: str
    labels: list[str] | None
    observed: Array | None
    predict: Callable[[Array, np.random.Generator], tuple[Array, Array | None]]
    most_draws: float = math.inf


def data_of(posterior: Any) -> Iterator[Data]:
    """Only landmarks and planes are known of a posterior from a file."""
    terms = [getattr(term, "view", term) for term in posterior.landmarks]
    for name, dim, in_space in [("landmarks", "landmark", True), ("pixels", "projected_landmark", False)]:
        if own := [term for term in terms if hasattr(term, "camera") != in_space]:
            yield _landmarks(posterior, name, dim, own)
    if posterior.planes and (boundary := _boundary(posterior)):
        yield boundary
    taken: list[str] = []
    others: list[Any] = [] if posterior.target is None else terms_of(posterior.target)
    for term in others:
        has_own = isinstance(term, PointLikelihood) and type(term).pointwise is not PointLikelihood.pointwise
        if has_own and not term.is_gaussian:
            taken.append(name := name_of(term))
            name += f"_{taken.count(name)}" * (taken.count(name) > 1)
            observed = None if term.observations is None else np.atleast_1d(term.observations)
            most = _MOST_NUMBERS / term.part.mean.size
            yield Data(name, f"{name}_observation", None, observed, partial(_own, posterior, term), most)


def _own(posterior: Any, term: PointLikelihood, rows: Array, rng: np.random.Generator) -> tuple[Array, Array | None]:
    held = [(term.at(sample), sample.points(term.part)[None]) for sample in posterior.samples[rows]]
    replicates: list[Any] = [own.simulate(points, rng) for own, points in held]
    values = np.array([np.ravel(own.pointwise(points)) for own, points in held])
    return values, None if replicates[0] is None else np.concatenate(replicates)


def landmark_labels(terms: list[Any]) -> list[str]:
    """Their names, numbered where several evaluators have the same."""
    names = [name for term in terms for name in term.pairs.names]
    return [
        f"{name} ({names[: row + 1].count(name)})" if names.count(name) > 1 else name for row, name in enumerate(names)
    ]


def _landmarks(posterior: Any, name: str, dim: str, terms: list[Any]) -> Data:
    record, observed = posterior.record, np.concatenate([term.observations for term in terms])
    plain = all(offers(term, "observations", own) for term in terms for own in ("score", "pointwise"))
    conditional = plain and observed.size <= _MOST_COORDINATES
    groups = [HeldOut([term]) for term in terms]
    linear = record.only_landmarks and record.prior and isinstance(posterior.model, ShapeModel)
    if linear and sum(bool(term.noise.reach) for term in terms) < 2:
        prior = PriorEvaluator.from_settings(posterior.model, **record.prior)
        groups = [HeldOut(terms, prior, not record.fixed_pose)]

    def predict(rows: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        samples = posterior.samples[rows]
        held = [(term.given(samples.unknowns, samples.extras), samples.points(term.part)) for term in terms]
        values = [own.log_densities(samples) for own in groups] if conditional else [t.pointwise(p) for t, p in held]
        return np.hstack(values), np.concatenate([term.simulate(points, rng) for term, points in held], axis=1)

    most = _MOST_OPERATIONS / observed.size**3 if conditional else _MOST_NUMBERS / observed.size
    return Data(name, dim, landmark_labels(terms), observed, predict, max(most, _FEWEST_DRAWS))


def _boundary(posterior: Any) -> Data | None:
    """The points that have a plane in every mode, each given all the others: the rest of the discrepancy ties them."""
    from scipy.spatial import KDTree

    targets = [np.concatenate([own.contacts.targets for own in planes.sources]) for planes in posterior.planes]
    gaps, columns = map(np.array, zip(*(KDTree(own).query(targets[0]) for own in targets), strict=True))
    if not (shared := (gaps <= SAME_POINT * posterior.model.radius).all(axis=0)).any():
        return None
    observed, surfaces = targets[0][shared], [planes.surface for planes in posterior.planes]

    def predict(rows: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        modes = Regions(posterior.model, surfaces).of(posterior.samples[rows])
        values, replicates = np.empty((len(rows), len(observed))), np.empty((len(rows), *observed.shape))
        for mode in np.unique(modes):
            planes, samples = posterior.planes[mode], posterior.samples[rows[modes == mode]]
            levels, basis = planes.levels(samples.__getitem__, len(samples)), planes.spectrum.basis
            kept, weights = columns[mode, shared], 1 / planes.variances(levels)
            errors = planes.distances(samples.points(posterior.model.marginal(planes.anchors)), levels) @ basis
            precisions = weights @ (basis[kept] ** 2).T
            normals = (errors * weights) @ basis[kept].T / np.sqrt(precisions)
            values[modes == mode] = 0.5 * (np.log(precisions / (2 * math.pi)) - normals**2)
            shifts = (rng.standard_normal(normals.shape) - normals) / np.sqrt(precisions)
            replicates[modes == mode] = observed + shifts[..., None] * planes.normals[kept]
        return values, replicates

    return Data("boundary", "point", None, observed, predict, _MOST_NUMBERS / observed.size)
