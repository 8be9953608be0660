"""The base of likelihoods that look only at posed points."""

import copy
from collections.abc import Mapping
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from mcmc_shape.arrays import Array
from mcmc_shape.geometry.rotations import random_rotations
from mcmc_shape.inference.differences import curvature_root, difference, point_gradient
from mcmc_shape.inference.searchable import Searchable
from mcmc_shape.models.base import Model
from mcmc_shape.models.chart import Chart
from mcmc_shape.models.sample import Sample, Samples
from mcmc_shape.models.tangent_planes import Contacts
from mcmc_shape.models.unknowns import Prior, Unknowns
from mcmc_shape.sampling.protocols import name_of, offers

# Long batches are scored in parts of this many coordinates, which stay in the processor's cache.
_COORDINATES_AT_ONCE = 100_000
# Finite differences: the most coordinates, their step as a share of the radius, and that of a parameter's normal.
_MOST_DIFFERENCED, _POINT_STEP, _NORMAL_STEP = 300, 1e-4, 1e-4
_PROBES = 16


class Sensitivity(NamedTuple):
    """Whitened errors, of which the i-th changes by Σⱼ vectors[i, j]·δpoints[ids[i, j]]: (q, c) and (q, c, d)."""

    ids: Array
    vectors: Array


class PointLikelihood(Searchable):
    """A likelihood of the subject's posed points at `where`: vertex ids or landmarks on `model`, by default all.

    A subclass gives `pointwise`. Its `parameters` map names to numbers, or to distributions of scipy.stats, which are
    sampled; `self["name"]` is the present value. The pose, the discrepancy and the chain rule are not its concern.
    """

    model: Model
    part: Model
    """The marginal of `model` at the points that this likelihood is given."""
    parameters: Mapping[str, Any] = {}
    observations: Any = None
    """The data, an observation to a row. To give them is to say that the density integrates to 1 over them."""

    sees_boundary = False
    """Whether it sees the subject's boundary, with no correspondence. Its own score then only serves the search: near
    the mode, its `contacts` take its place, and the discrepancy is integrated out of them."""
    boundary_parameters: Mapping[str, Prior | float] = {}
    """The std of the contacts' noise, then their offset along the outward normal, and perhaps the surface's bulge."""
    has_independent_errors = False
    """If so, its own score is sampled when there is no discrepancy."""

    _values: Mapping[str, Any] = {}
    # Whether the methods also take a value of each parameter for each subject of a batch.
    _takes_arrays = False

    def __init__(self, model: Model, where: Any = None, parameters: Mapping[str, Any] | None = None) -> None:
        self.model, self.part = model, model if where is None else model.marginal(where)
        self.parameters = dict(parameters or {})

    def pointwise(self, points: Array) -> Array:
        """The log density (..., n) of each observation, given posed points (..., k, d)."""
        raise NotImplementedError(f"{name_of(self)} needs a method pointwise(points).")

    def simulate(self, points: Array, rng: np.random.Generator) -> Array | None:
        """Other `observations` that the posed points (b, k, d) might have given, with a leading axis of b."""
        return None

    def mirror_log_odds(self, problem: Any, best: Any) -> float | None:
        """For a Problem with only this kind of data, and its best LocalMode: the log odds of the other side."""
        return None

    def score(self, points: Array) -> Any:
        """The log likelihood (...). By default, the sum of `pointwise`."""
        values, batch = np.asarray(self.pointwise(points)), points.shape[:-2]
        if values.shape[: len(batch)] != batch:
            raise ValueError(
                f"{name_of(self)}.pointwise gives shape {values.shape} for points of shape {points.shape}. "
                "It must keep their leading axes, so index from the end, as in points[..., 0, :] and axis=-1."
            )
        return values.reshape(*batch, -1).sum(axis=-1)

    def score_and_gradient(self, points: Array) -> tuple[Array, Array]:
        """For points (b, k, d): the scores, and their gradients (b, k, d). By default, from finite differences."""
        step = _POINT_STEP * self.model.radius
        return self.score(points), np.array([point_gradient(self.score, own, step) for own in points])

    def sensitivities(self, points: Array) -> list[Sensitivity]:
        """The Gauss-Newton curvature of minus the score at points (k, d), as a sum of squares."""
        ids = np.repeat(np.arange(len(points)), points.shape[1])[:, None]
        return [Sensitivity(ids, np.tile(np.eye(points.shape[1]), (len(points), 1))[:, None])]

    def decorrelate(self, design: Array, points: Array) -> Array:
        """Combine the rows of `sensitivities`, as derivatives (q, n), if their errors are not independent."""
        if type(self).sensitivities is not PointLikelihood.sensitivities:
            return design
        return curvature_root(self.score, points, _POINT_STEP * self.model.radius) @ design

    def information(self, design: Array, chart: Chart) -> Array | None:
        """Fisher's information for the chart's vectors, from the decorrelated `design`, if it is known exactly."""
        return None

    @property
    def rough(self) -> "PointLikelihood":
        """One whose gradients are quicker, and right to five digits."""
        return self

    def merged_with(self, other: object) -> "PointLikelihood | None":
        """One likelihood for the data of both, if their errors have unknowns in common."""
        return None

    def __getitem__(self, name: str) -> Any:
        if name in self._values:
            return self._values[name]
        if name not in self.parameters:
            raise ValueError(f"{name_of(self)} has no parameter {name!r}. It has: {', '.join(self.parameters)}.")
        if name in self.priors:
            raise ValueError(f"{name!r} is sampled, so it needs a sample from `fit` or `find_mode`.")
        return self.parameters[name]

    __iter__ = None

    @cached_property
    def priors(self) -> dict[str, Prior]:
        """The parameters that are sampled."""
        numbers = int | float | np.number | np.ndarray
        return {name: Prior.of(own, name) for name, own in self.parameters.items() if not isinstance(own, numbers)}

    @cached_property
    def is_smooth(self) -> bool:
        """Whether it has a gradient: its own, or one by finite differences if it has few points and no walls."""
        if type(self).log_density is not PointLikelihood.log_density:
            return False
        if self._has_gradient:
            return True
        if self.part.mean.size > _MOST_DIFFERENCED or self.blurs:  # Then its coarse versions bring one.
            return False
        rng, model = np.random.default_rng(0), self.model
        shapes = self.part.instance(3 * rng.standard_normal((_PROBES, model.rank))) - model.center
        probes = shapes @ random_rotations(_PROBES, model.dim, rng) + model.center
        probes += rng.normal(0, model.radius, (_PROBES, 1, model.dim))
        with np.errstate(all="ignore"):
            return bool(np.isfinite(self._medians.score(probes)).all())

    def variance_parameters(self, sample: Sample) -> list[str]:
        """The sampled parameters that change how tightly the points are held, as a std does and a bias does not.

        It is judged at `sample`: far from the data, a density with heavy tails pulls alike for any std.
        """
        if self.is_gaussian or not self.priors:
            return list(self.priors)
        step = 0.01 * self.model.radius * np.random.default_rng(0).standard_normal(self.part.mean.shape)
        line, medians = sample.points(self.part) + np.array([-step, 0 * step, step]), self._medians._values

        def bend(name: str, normal: float) -> float:
            return float(self._holding({**medians, name: self.priors[name].value(normal)}).score(line) @ [1, -2, 1])

        return [name for name in self.priors if not np.isclose(bend(name, -1), bend(name, 1), rtol=0.2)]

    @property
    def _medians(self) -> Self:
        return self._holding({name: prior.value(0.0) for name, prior in self.priors.items()})

    def given(self, unknowns: Unknowns, extras: Array) -> Self:
        """This likelihood with its parameters at their values for these `extras` of a sample."""
        if not (self.priors and unknowns.priors):
            return self
        normals = {name: extras[..., unknowns.index(name, prior)] for name, prior in self.priors.items()}
        return self._holding({name: self.priors[name].value(normal) for name, normal in normals.items()})

    def at(self, sample: Sample) -> Self:
        return self.given(sample.unknowns, sample.extras)

    def gradients(self, points: Array, unknowns: Unknowns, extras: Array) -> tuple[Array, Any]:
        """Of the score: with respect to `points` (b, k, d) and, with those held, to `extras` (b, size)."""
        method = type(self).score_and_gradient if self._has_gradient else PointLikelihood.score_and_gradient
        on_points = self._each(lambda term, own: method(term, own)[1], points, unknowns, extras, self._has_gradient)
        if not (self.priors and unknowns.priors):
            return on_points, 0.0
        columns = [unknowns.index(name, prior) for name, prior in self.priors.items()]
        shifts, on_extras = np.zeros((2, len(columns), 1, unknowns.size)), np.zeros(extras.shape)
        shifts[:, range(len(columns)), 0, columns] = [[_NORMAL_STEP], [-_NORMAL_STEP]]
        repeated, shifted = np.tile(points, (2 * len(columns), 1, 1)), (extras + shifts).reshape(-1, unknowns.size)
        ahead, behind = self._each(type(self).score, repeated, unknowns, shifted).reshape(2, len(columns), -1)
        on_extras[:, columns] = difference(ahead, behind).T / (2 * _NORMAL_STEP)
        return on_points, on_extras

    def with_noise_for(self, points: Array, spent: float) -> "PointLikelihood":
        """A copy whose unknown noise is fixed at the estimate from `points`; itself if nothing is unknown.

        `spent` is how many parameters were fitted to this likelihood's data to get the points.
        """
        return self

    @property
    def noise_std(self) -> float | None:
        """The estimate that `with_noise_for` fixed, if it did."""
        return None

    def for_sampling(self, fixed: "PointLikelihood") -> "PointLikelihood":
        """What to sample: this likelihood, which integrates its noise out, or `with_noise_for` at the mode."""
        return self

    def contacts(self, shape: Array, smooth: Array, offset: float, share: float) -> Contacts:
        """Tangent planes for a `share` of the data, when the model's vertices are at `shape`.

        `smooth` holds them without the discrepancy's detail, and gives the normals. It is asked of the likelihood that
        the search ended with.
        """
        raise NotImplementedError(f"{name_of(self)} sees the boundary, so it needs a method contacts.")

    def describe_contacts(self, contacts: Contacts) -> str:
        return f"{name_of(self)} was compared at {len(contacts.targets)} places."

    def focus(self, points: Array) -> Array:
        """The middle of where the data hold the posed points (k, d)."""
        return points.mean(axis=0)

    def describe(self) -> list[str]:
        """What users should be told about how their data were used."""
        return []

    def log_density(self, sample: Sample) -> float:
        return float(self.at(sample).score(sample.points(self.part)))

    def log_densities(self, samples: Samples) -> Array:
        size = max(16, _COORDINATES_AT_ONCE // self.part.mean.size)
        if len(samples) > size:
            return np.concatenate([self.log_densities(samples[i : i + size]) for i in range(0, len(samples), size)])
        instances = (self.part._few_instances if self.is_dense else self.part.instance)(samples.coefficients)
        return self._each(type(self).score, samples.posed(self.part, instances), samples.unknowns, samples.extras)

    @property
    def _has_gradient(self) -> bool:
        own = type(self).score_and_gradient is not PointLikelihood.score_and_gradient
        return own and all(offers(self, "score_and_gradient", method) for method in ("score", "pointwise"))

    def _holding(self, values: Mapping[str, Any]) -> Self:
        other = copy.copy(self)
        vars(other)["_values"] = values  # A subclass may be frozen.
        return other

    def _each(self, method: Any, points: Array, unknowns: Unknowns, extras: Array, together: bool = True) -> Array:
        """`method` of a batch of subjects, each with its own values of the parameters."""
        if not self.priors or (self._takes_arrays and together):
            return method(self.given(unknowns, extras), points)
        rows = range(len(points))
        return np.concatenate([method(self.given(unknowns, extras[row]), points[row : row + 1]) for row in rows])
