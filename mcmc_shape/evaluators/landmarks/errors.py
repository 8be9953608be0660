"""What all likelihoods of landmarks share: errors whose noise is stated, has a prior, or is left to the default."""

from dataclasses import replace
from functools import cache
from typing import Any, Self

import numpy as np

from mcmc_shape.arrays import Array
from mcmc_shape.evaluators.landmarks.integrated_noise import PRIOR_SHARE, UnknownNoise
from mcmc_shape.inference.landmark_noise import LandmarkNoise, NoiseLevel
from mcmc_shape.inference.likelihood import PointLikelihood
from mcmc_shape.models.fields import FieldKernel
from mcmc_shape.models.pairing import Correspondences
from mcmc_shape.models.quadrature import spread_points
from mcmc_shape.models.unknowns import NORMALS, Prior
from mcmc_shape.sampling.protocols import name_of

# As shares of the radius: the distance over which errors are shared, and how far a misplaced landmark is off.
_SHARED_LENGTH, _REACH = 0.3, 0.25
_MOST_NODES = 150
# Fewer landmarks cannot outvote a misplaced one.
_FEWEST_TO_OUTVOTE = 5


class LandmarkErrors(PointLikelihood):
    """A likelihood of `errors` (..., k, c), each in units of its stated noise, or in lengths if that is unknown."""

    is_gaussian = _takes_arrays = True
    pairs: Correspondences
    names: tuple[str, ...] = "noise_std", "noise_sharing"
    """Of the parameters: the independent errors' std, and the shared errors' as a multiple of that."""
    residual = 0.0
    """The variance that the model's points have beyond what a sample holds, which joins the noise."""
    _whitener: Array

    def errors(self, points: Array) -> Array:
        raise NotImplementedError

    @property
    def whitener(self) -> Array:
        """(k, c, c): from the data's coordinates to those of `errors`."""
        return self._whitener

    @property
    def observations(self) -> Array:
        """(k, c), with NaN for coordinates that were not measured."""
        measured = np.abs(self._whitener).sum(axis=1) > 0
        return np.where(measured, self.pairs.target[:, : measured.shape[1]], np.nan)

    def simulate(self, points: Array, rng: np.random.Generator) -> Array:
        errors = self.errors(points)
        errors -= self.noise.draw(len(points), self.level_at(errors), rng)
        return self.observations + np.einsum("kij,bkj->bki", np.linalg.pinv(self._whitener), errors)

    def level_at(self, errors: Array) -> NoiseLevel:
        """`level` or, for samples that do not carry it, what these errors suggest."""
        if not self._is_integrated:
            return self.level
        return NoiseLevel(self.integrated.expected_precision((errors**2).sum(axis=(-2, -1))) ** -0.5)

    def _set_noise(self, seen: Array, data: Array, std_prior: Any, log_scale: float) -> None:
        """For the observed `data` (k, c). `log_scale` is the log determinant of the map from those to `errors`."""
        self.std_prior, self._log_scale = std_prior, log_scale
        whole = seen.sum(axis=1) == seen.sum(axis=1).max()
        sizes = [_spread(points[whole]) for points in (data, self.part.mean)]
        # The model's radius, at the size and in the unit of the data.
        radius = self.model.radius * (sizes[0] / sizes[1] if min(sizes) > 0 else 1.0)
        self.noise, self.parameters = LandmarkNoise(seen), {}
        if std_prior is not None:
            self.parameters = {self.names[0]: Prior.of(std_prior, "std")}
            if not self.priors[self.names[0]].value(-5.0) > 0:
                raise ValueError("A prior on std must allow only positive values, as stats.halfnorm(0, 2) does.")
        elif self.pairs.inferred:
            scale = PRIOR_SHARE * radius
            stds, sharings = _default_quantiles()
            source = self._noise_source
            priors = (
                Prior(scale * stds, f"{scale:.3g} / |norm(0, 1)|", source),
                Prior(sharings, "uniform(0, 1)", source),
            )
            self.parameters = dict(zip(self.names, priors, strict=True))
            reach = _REACH * radius * (len(seen) >= _FEWEST_TO_OUTVOTE)
            self.noise = LandmarkNoise(seen, self._shared(), reach)
        if self.parameters and type(self).pointwise is not LandmarkErrors.pointwise:
            raise ValueError(
                f"{name_of(self)} overrides pointwise, which needs std to be a number. For unknown noise in a "
                "density of your own, subclass PointLikelihood and give it parameters."
            )

    @property
    def _noise_source(self) -> str:
        """Likelihoods with the same one have their default noise in common."""
        return "landmarks"

    def use_priors(self, priors: dict[str, Prior], reach: float) -> None:
        """Take the noise of another likelihood of the same landmarks: its parameters, and a misplacement's `reach`."""
        self.parameters = self.priors = priors
        self.names = (*priors, *self.names)[:2]
        self.noise = LandmarkNoise(self.noise.seen, self.noise.shared if len(priors) == 2 else None, reach)

    @property
    def level(self) -> NoiseLevel:
        """The noise at the parameters' present values."""
        return NoiseLevel(*(self[name] for name in self.parameters))

    def shares_noise_with(self, other: "LandmarkErrors") -> bool:
        """For two with unknown noise: whether both leave it to the default, or give it the very same prior."""
        return self.priors[self.names[0]].source == other.priors[self.names[0]].source

    def without_misplacement(self) -> Self:
        other = self._holding(self._values)
        other.noise = replace(self.noise, reach=0.0)
        return other

    def pointwise(self, points: Array) -> Array:
        """Each landmark's log density by itself, up to a constant, were it not misplaced."""
        std, sharing = (np.asarray(own)[..., None, None] for own in self.level)
        variance = std**2 * (1 + sharing**2)
        return -0.5 * (self.errors(points) ** 2 / variance + self.noise.seen * np.log(2 * np.pi * variance)).sum(
            axis=-1
        )

    def score(self, points: Array) -> Any:
        if type(self).pointwise is not LandmarkErrors.pointwise:
            return super().score(points)
        errors = self.errors(points)
        if not self.parameters:
            flat = errors.reshape(*errors.shape[:-2], -1)
            return self._log_normaliser - 0.5 * np.vecdot(flat, flat)
        if self._is_integrated:
            return self._log_scale + self.integrated.log_likelihood((errors**2).sum(axis=(-2, -1)))
        values = self.noise.log_density(errors.reshape(-1, *self.noise.seen.shape), self.level)
        return self._log_scale + values.reshape(errors.shape[:-2])[()]

    @property
    def integrated(self) -> UnknownNoise:
        """The default noise for samples that do not carry it: independent errors, whose std is integrated out."""
        return UnknownNoise(self.noise.count, PRIOR_SHARE * self.model.radius, self.residual)

    @property
    def _is_integrated(self) -> bool:
        return len(self.parameters) == 2 and not self._values

    @property
    def _log_normaliser(self) -> float:
        return self._log_scale - 0.5 * self.noise.count * np.log(2 * np.pi)

    def _shared(self) -> Array:
        kernel, places = FieldKernel(np.ones(1), np.array([_SHARED_LENGTH * self.model.radius])), self.part.mean
        nodes = np.unique(places, axis=0)
        nodes = nodes[spread_points(nodes, _MOST_NODES)[0]] if len(nodes) > _MOST_NODES else nodes
        return kernel(places, nodes) @ kernel.weights(nodes)


def _spread(points: Array) -> float:
    """A size that one wild point does not change, and that does not depend on the pose."""
    gaps = np.linalg.norm(points - points.mean(axis=0), axis=1)
    rest = points[gaps <= 3 * np.median(gaps)]
    return float(np.linalg.norm(rest - rest.mean(axis=0), axis=1).mean())


@cache
def _default_quantiles() -> tuple[Array, Array]:
    """Of 1/|z| for a standard normal z, and of the sharing.

    Shared errors look like the discrepancy. Were they allowed to exceed the independent ones, precise landmarks would
    see the subject's own shape put down to them.
    """
    from scipy.special import erfcinv, erfinv, ndtr

    return 1 / np.sqrt(2) / np.where(NORMALS < 0, erfcinv(ndtr(NORMALS)), erfinv(ndtr(-NORMALS))), ndtr(NORMALS)
