"""The search for the least edge energy near a rough start, behind both `adapt` and `fit`."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from mcmc_shape.arrays import Array, as_points
from mcmc_shape.evaluators.edges.rough_start import start_in_region
from mcmc_shape.evaluators.edges.sites import check_overlap, check_potential, edge_places, redundancy
from mcmc_shape.geometry.mesh import Mesh, rms_radius
from mcmc_shape.geometry.optimisation import State, distinct_points, gauss_newton, newton_steps
from mcmc_shape.geometry.pose import Pose, align
from mcmc_shape.geometry.rotations import GENERATORS, angles_from_matrix, matrix_from_turn, n_angles, turn_jacobian
from mcmc_shape.imaging.potential import EdgePotential
from mcmc_shape.inference.threads import one_blas_thread
from mcmc_shape.models.base import Model
from mcmc_shape.models.latent import LatentModel
from mcmc_shape.models.linear import ShapeModel
from mcmc_shape.models.sample import Sample

# How far a start is taken to be off: its shift as a share of its radius, its turn in radians and its log size.
_SHIFT_STD, _TURN_STD, _GROWTH_STD = 0.15, 0.12, 0.07
# In standard deviations. Without bounds, the least energy is that of a shape shrunk onto one point of an edge.
_POSE_BOUND, _SHAPE_BOUND = 3.5, 5.0
_POSE_STEPS, _FULL_STEPS, _REFINED_SHARE = 10, 40, 0.25
# In standard deviations: starts this close have come to the same pose.
_SAME_POSE = 0.2
# Without a prior, edges may leave some directions with no curvature at all.
_DAMPING = 1e-4
# In pixels: nearer to an edge than this, V is rounded off, so that Gauss-Newton steps exist.
_ROUNDING = 0.3
# The default prior weight, in units of the edges' std for each independent place.
_PRIOR = 0.15
_CAP = 0.25


@dataclass(frozen=True, eq=False)
class Adaptation:
    """The fitted `shape` and its `sample`, the `energy` there, and the points' mean `distance` from an edge."""

    shape: Mesh
    sample: Sample
    energy: float
    distance: float

    @property
    def points(self) -> Array:
        return self.shape.points


class _Shapes(NamedTuple):
    """Points (b, k, d) and σ² (b,), and their derivatives with respect to the coefficients that vary."""

    points: Array
    slopes: Array
    variance: Array
    variance_slopes: Array


class Search:
    """The energy and prior of vectors (shift, turn, log size, coefficients), in standard deviations from the start.

    `reaches` are for shift, turn and size. The other arguments are as for `adapt`.
    """

    def __init__(
        self,
        model: Model,
        potential: EdgePotential,
        start: ArrayLike | Mesh | Pose | None,
        reaches: ArrayLike = 1.0,
        variance_weight: float = 1.0,
        prior_weight: float | None = None,
        cap: float | None = None,
        midpoints: bool = True,
    ) -> None:
        check_potential(potential, model.dim)
        self.model, self.potential, self.origin = model, potential, as_start(model, potential, start)
        check_overlap(self.origin.points(model), potential, "The start")
        self.part = part = model.marginal(edge_places(model, midpoints))
        self.radius, self.variance_weight = self.origin.scale * part.radius, variance_weight
        self.prior_weight = _PRIOR * potential.std * redundancy(part) if prior_weight is None else prior_weight
        self.cap = max(_CAP * self.radius, 2 * potential.std) if cap is None else cap
        stds = np.multiply(reaches, [_SHIFT_STD * self.radius, _TURN_STD, _GROWTH_STD])
        self.stds = np.repeat(stds, [part.dim, n_angles(part.dim), 1])
        self.n_pose = len(self.stds)
        self.n_shape = part.latent_dim if isinstance(part, LatentModel) else part.rank
        self.bounds = np.repeat([_POSE_BOUND, _SHAPE_BOUND], [self.n_pose, self.n_shape])
        self.rounding = _ROUNDING * potential.distances.pixel

    def run(self, starts: int = 32) -> list[Adaptation]:
        """Where the best of these many starts end, the best first."""
        with one_blas_thread():
            poses, values = self.descend(self.spread(starts), self.n_pose, _POSE_STEPS)
            vectors, values = self.descend(self.leaders(poses, values), poses.shape[1], _FULL_STEPS)
        vectors, ends = vectors[np.argsort(values, kind="stable")], []
        for sample, variance in zip(map(self.sample, vectors), self.shapes(vectors).variance, strict=True):
            distances = self.potential(sample.points(self.part))
            shape = Mesh(sample.points(self.model), self.model.cells)
            energy = distances.sum() + self.variance_weight * variance
            ends.append(Adaptation(shape, sample, float(energy), float(distances.mean())))
        return ends

    def spread(self, count: int) -> Array:
        """The origin, then poses in opposite pairs about it."""
        vectors = np.zeros((count, self.n_pose + self.n_shape))
        vectors[:, self.n_pose :] = self.origin.coefficients[: self.n_shape]
        half = np.random.default_rng(0).uniform(-1.5, 1.5, (count // 2, self.n_pose))
        vectors[1:, : self.n_pose] = np.stack([half, -half], axis=1).reshape(-1, self.n_pose)[: count - 1]
        return vectors

    def leaders(self, vectors: Array, values: Array) -> Array:
        """The best few vectors, passing over those that have come to the same pose."""
        ranked = vectors[np.argsort(values)]
        kept = distinct_points(ranked[:, None, : self.n_pose], _SAME_POSE)
        return ranked[kept[: math.ceil(_REFINED_SHARE * len(vectors))]]

    def descend(self, vectors: Array, free: int, steps: int) -> tuple[Array, Array]:
        """Optimise the first `free` entries of all vectors at once, within their bounds. Returns their costs too."""

        def newton(state: State) -> tuple[Array, Array]:
            _, gradients, curvatures, _ = state
            damping = _DAMPING * (np.trace(curvatures, axis1=1, axis2=2) / free + self.rounding)
            return newton_steps(gradients, curvatures + damping[:, None, None] * np.eye(free))

        def move(state: State, steps: Array) -> State:
            moved = state[-1].copy()
            moved[:, :free] = np.clip(moved[:, :free] + steps, -self.bounds[:free], self.bounds[:free])
            return *self.expand(moved, free), moved

        costs, *_, ends = gauss_newton(
            (*self.expand(vectors, free), vectors), newton, move, 0.005 * self.rounding, steps
        )
        return ends, costs

    def expand(self, vectors: Array, free: int) -> tuple[Array, Array, Array]:
        """The costs, with their gradients and curvatures in the first `free` entries."""
        dim = self.part.dim
        shapes = self.shapes(vectors if free > self.n_pose else vectors[:1])
        shift, turn, matrix = self._poses(vectors)
        arms = shapes.points - self.origin.center
        distances, normals = self.potential.value_and_gradient(arms @ matrix.mT + (self.origin.center + shift)[:, None])
        local = normals @ matrix
        turning = np.stack([np.vecdot(local, arms @ generator.T) for generator in GENERATORS[dim]], axis=-1)
        design = np.dstack([normals, turning @ turn_jacobian(turn), np.vecdot(local, arms)]) * self.stds
        gradients = self.prior_weight * vectors[:, :free]
        if free > self.n_pose:
            design = np.dstack([design, (local[:, :, None] @ shapes.slopes)[:, :, 0]])
            gradients[:, self.n_pose :] += self.variance_weight * shapes.variance_slopes
        # V ≤ V²/2c + c/2 for any c, with equality at c = V: a sum of squares that touches the energy from above.
        touch = np.maximum(distances, self.rounding)
        values = np.minimum(0.5 * (distances**2 / touch + touch), self.cap).sum(axis=1)
        values += self.variance_weight * shapes.variance
        weighted = design.mT * ((distances < self.cap) / touch)[:, None]
        return (
            values + 0.5 * self.prior_weight * np.vecdot(vectors, vectors),
            gradients + (weighted @ distances[..., None])[..., 0],
            weighted @ design + self.prior_weight * np.eye(free),
        )

    def shapes(self, vectors: Array) -> _Shapes:
        part, alpha = self.part, vectors[:, self.n_pose :]
        if not isinstance(part, LatentModel):
            linear = isinstance(part, ShapeModel)
            slopes = np.array([part.jacobian(own) for own in alpha[: 1 if linear else None]])
            return _Shapes(part.instance(alpha), slopes, np.zeros(len(alpha)), np.zeros(alpha.shape))
        positions, spread = part.position(alpha), part.process.spread
        value, rates = part.predict(positions), part.predict_gradients(positions)
        return _Shapes(value.mean, rates.mean @ spread, value.variance, rates.variance @ spread)

    def sample(self, vector: Array) -> Sample:
        shift, _, matrix = (part[0] for part in self._poses(vector[None]))
        size = float(np.linalg.norm(matrix[0]))
        coefficients = np.pad(vector[self.n_pose :], (0, self.part.rank - self.n_shape))
        # The search took μ(t) at its trained size, while a latent model's instances have sizes of their own.
        own = float(self.part.growth(coefficients)) if isinstance(self.part, LatentModel) else 1.0
        return Sample(shift, angles_from_matrix(matrix / size), coefficients, self.origin.center, size / own)

    def _poses(self, vectors: Array) -> tuple[Array, Array, Array]:
        """The translations, the turns from the origin's rotation, and the linear parts."""
        shift, turn, growth = np.split(vectors[:, : self.n_pose] * self.stds, [self.part.dim, -1], axis=1)
        return (
            self.origin.translation + shift,
            turn,
            self.origin.matrix @ matrix_from_turn(turn) * np.exp(growth)[..., None],
        )


def as_start(model: Model, potential: EdgePotential, start: ArrayLike | Mesh | Pose | None) -> Sample:
    """The pose and the smoothed shape of a rough start."""
    if start is None:
        start = start_in_region(model, potential)
    points = start.apply(model.mean) if isinstance(start, Pose) else as_points(start, "The start")
    if points.shape != model.mean.shape:
        raise ValueError(
            f"start must be the model's points, posed, so of shape {model.mean.shape}, not {points.shape}."
        )
    if not rms_radius(points):
        raise ValueError("All the start's points are in one place. Give the model's points, roughly posed.")
    pose = align(model.mean, points, center=model.center, scale=True)
    return Sample.from_pose(pose, model.coefficients(pose.inverse().apply(points), std=0.1 * model.radius))
