"""What one subject's data said: the means and covariances of its posterior, beside those of its prior."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mcmc_shape.arrays import Array
from mcmc_shape.geometry.mesh import rms_radius
from mcmc_shape.geometry.rotations import nearest_rotation
from mcmc_shape.inference.prior import PriorEvaluator
from mcmc_shape.models.base import Model
from mcmc_shape.models.building.pca import principal_components
from mcmc_shape.models.building.procrustes import unit_aligned
from mcmc_shape.models.quadrature import spread_points
from mcmc_shape.models.sample import Samples
from mcmc_shape.posterior.measurements import Measurement, Measures
from mcmc_shape.posterior.posterior import Posterior
from mcmc_shape.sampling.chains import Chains

_DRAWS, _NODES, _SCORES, _VERTICES_AT_ONCE = 1000, 100, 40, 2048
# In radii: means that differ by less are one model, whatever a file's rounding did.
_SAME_MODEL = 1e-4


class Moments(NamedTuple):
    """Of the `outputs` (m,) that are compared, and of the shape's leading principal `scores` (k,).

    Each has a leading axis of two: the posterior, then the prior. `cross` is (2, k, m).
    """

    outputs: Array
    variances: Array
    scores: Array
    covariance: Array
    cross: Array


class Reducer:
    """Reduces posteriors of one model, or of its mirror image, to `Moments` on common axes.

    The outputs are the `measures` and then, if `mapped`, each vertex's offset from the model's mean once the pose
    (and with `scale`, the size) is taken out: along the normal or, without a surface, on every axis.
    """

    def __init__(self, first: Posterior, measures: Measures, *, mapped: bool, scale: bool, seed: int) -> None:
        self.model, self.measures, self.mapped, self.scale = first.model, measures, mapped, scale
        self.normals, self.nodes = self.model.mean_shape().normals(), spread_points(self.model.mean, _NODES)[0]
        self.origin, self.rng = self.model.mean[self.nodes].mean(axis=0), np.random.default_rng(seed)
        self.reference = self.model.mean[self.nodes] - self.origin
        prior = _without_data(first, self.rng)
        self.axes = principal_components(self._at_nodes(prior)[0]).directions[:, :_SCORES]
        self.measured = self._pose_free(prior)

    def __call__(self, posterior: Posterior) -> Moments:
        parts = self._moments(_thinned(posterior)), self._moments(_without_data(posterior, self.rng))
        return Moments(*map(np.array, zip(*parts, strict=True)))

    def _moments(self, draws: Posterior) -> tuple[Array, ...]:
        shapes, centers, matrices = self._at_nodes(draws)
        scores, rows = shapes.reshape(len(shapes), -1) @ self.axes, np.arange(len(shapes))
        centred = (scores - scores.mean(axis=0)) / (len(rows) - 1)

        def of(values: Array) -> tuple[Array, Array, Array]:
            return values.mean(axis=0), values.var(axis=0, ddof=1), (centred.T @ values).astype(np.float32)

        found = [of(np.reshape([own.values for own in self._measure(draws)], (-1, len(rows))).T)]
        for start in range(0, self.model.n_points * self.mapped, _VERTICES_AT_ONCE):
            ids = np.arange(start, min(start + _VERTICES_AT_ONCE, self.model.n_points))
            moves = (draws.points_at(draws.locate(ids), rows) - centers) @ matrices + self.origin - self.model.mean[ids]
            found.append(
                of(moves.reshape(len(rows), -1) if self.normals is None else np.vecdot(moves, self.normals[ids]))
            )
        outputs, variances, cross = (np.concatenate(part, axis=-1) for part in zip(*found, strict=True))
        return outputs, variances, scores.mean(axis=0), centred.T @ scores, cross

    def _at_nodes(self, draws: Posterior) -> tuple[Array, Array, Array]:
        """The draws' offsets from the mean, linear in log size; and the centres and matrices that align them."""
        points = draws.points_at(draws.locate(self.nodes), np.arange(len(draws.samples)))
        centers, side = points.mean(axis=1, keepdims=True), self._side(draws.model)
        cross = side @ (points - centers).mT @ self.reference
        rotations, factors = nearest_rotation(cross), draws.samples.scale[:, None, None]
        matrices = side @ rotations
        shapes = (points - centers) @ matrices / factors + (np.log(factors) - 1) * self.reference
        if self.scale:
            matrices *= (
                np.vdot(self.reference, self.reference) / np.einsum("bij,bij->b", rotations, cross)[:, None, None]
            )
        return shapes, centers, matrices

    def _side(self, model: Model) -> Array:
        """A reflection if `model` is the mirror image of ours, and the identity if it is ours."""
        ours, flip = self.model.mean, np.diag([-1.0, 1.0, 1.0][: model.dim])
        for side in (np.eye(model.dim), flip) if model.mean.shape == ours.shape else ():
            pair = unit_aligned(np.array([ours, model.mean @ side]), ours)
            if np.linalg.norm(pair[0] - pair[1]) + abs(rms_radius(model.mean) / self.model.radius - 1) < _SAME_MODEL:
                return side
        raise ValueError("it was fitted with another model than the first. All need one model, or its mirror image.")

    def _measure(self, draws: Posterior) -> list[Measurement]:
        return [part for found in draws.measure_all(self.measures) for part in found.components()]

    def _pose_free(self, prior: Posterior) -> list[Measurement]:
        """The measurements, for their names and units. Scanners' frames differ, so none may depend on the pose."""
        few = prior.samples[:8]
        moved = few.replace(translation=few.translation + self.model.radius, rotation=few.rotation + 1.0)
        here, there = (self._measure(_with_samples(prior, own)) for own in (few, moved))
        for first, second in zip(here, there, strict=True):
            if not prior.record.fixed_pose and np.abs(first.values - second.values).max() > 1e-3 * first.std + 1e-9:
                raise ValueError(
                    f"{first.name} depends on how the subject lay, so it cannot be compared between subjects. "
                    "Measure it in an anatomical frame."
                )
        return here


def _thinned(posterior: Posterior) -> Posterior:
    """About _DRAWS of the draws, so that every measurement and every vertex is taken on the same ones."""
    rows = posterior.spaced_rows(_DRAWS)
    chains = Chains(posterior.samples[rows.ravel()], posterior.log_density.ravel()[rows])
    return Posterior(posterior.model, chains, posterior.record, posterior.landmarks, posterior.planes)


def _without_data(posterior: Posterior, rng: np.random.Generator) -> Posterior:
    """Draws from the subject's prior.

    That is a scale mixture of normals, in the discrepancy and in size. The data chose among them, and it is the chosen
    one that shrank the shape. So each draw keeps its amplitude, and size gets the normal that pulls as hard.
    """
    if posterior.record.prior is None:
        raise ValueError(
            "its fit had a prior of your own or is from an earlier release, so its shrinkage cannot be undone. "
            "Fit it again with the default prior; in a study, with --overwrite."
        )
    samples = posterior.samples[np.linspace(0, len(posterior.samples) - 1, _DRAWS).astype(int)]
    extras, scale = samples.extras.copy(), samples.scale
    discrepancy = extras[:, len(samples.unknowns.names) :]
    discrepancy[:] = rng.standard_normal(discrepancy.shape)
    if posterior.record.free_scale:
        prior = PriorEvaluator.from_settings(posterior.model, **posterior.record.prior)
        logs = np.log(scale) - prior.usual_log_scale
        precision = -(prior.scale_slope(np.log(scale)) @ logs) / (logs @ logs)
        scale = np.exp(rng.normal(prior.usual_log_scale, precision**-0.5, _DRAWS))
    coefficients = rng.standard_normal(samples.coefficients.shape)
    drawn = samples.replace(coefficients=coefficients, extras=extras, scale=scale)
    return _with_samples(posterior, drawn, seed=int(rng.integers(2**32)), alternatives=[], weighing="none")


def _with_samples(posterior: Posterior, samples: Samples, **record: object) -> Posterior:
    """It keeps the landmarks for their names, but no tangent planes, which would condition the discrepancy."""
    chains = Chains(samples, np.zeros((1, len(samples))))
    return Posterior(posterior.model, chains, replace(posterior.record, **record), posterior.landmarks)  # type: ignore[arg-type]
