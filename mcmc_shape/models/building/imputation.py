"""The posterior of a data set's missing landmarks, by collapsed Gibbs sampling.

The specimens' Procrustes tangent coordinates and log sizes are normal, with a flat prior on the mean and a
`CovariancePrior`. Both are integrated out, so each specimen's gaps are Student-t, given all the other specimens.
The density of the gaps is a power of |Ψ + S|, and cross-validation chooses that power, as a temperature.
"""

import math
from typing import NamedTuple

import numpy as np

from mcmc_shape.arrays import Array
from mcmc_shape.geometry.rotations import nearest_rotation
from mcmc_shape.models.building.covariance_prior import CovariancePrior
from mcmc_shape.models.building.procrustes import mean_shape
from mcmc_shape.models.building.scatter import Scatter
from mcmc_shape.models.building.training import lacking

_PRIOR_ROUNDS, _VERSIONS, _FEWEST_SWEEPS, _MOST_SPACING = 3, 8, 60, 20
# What is left of the last draw in the next one.
_MEMORY = 0.05
# The least number of trials of cross-validation, and how many hidden landmarks weigh as much as a temperature of 1.
_TRIALS, _LANDMARKS_FOR_TEMPERATURE = 400, 20


class Imputation(NamedTuple):
    """In each specimen's own frame: `mean` (count, n, d), `covariances` (count, n, d, d) and whole sets as `draws`."""

    mean: Array
    covariances: Array
    draws: Array


def impute(
    shapes: Array, unknown: Array, pairs: Array | None, *, scale: bool, draws: int, rng: np.random.Generator
) -> Imputation:
    """`shapes` (count, n, d) has rough values for its `unknown` coordinates. With `scale`, size predicts nothing."""
    chain = _Chain(shapes.copy(), unknown, scale)
    covariances = np.zeros((*shapes.shape, shapes.shape[2]))
    if not unknown.any():
        return Imputation(shapes, covariances, np.repeat(shapes[None], draws, axis=0))
    # Each sweep forgets the last one but for the share of the specimens that lack a landmark.
    share = min(unknown.any(axis=2).mean(axis=0).max(), 0.99)
    spacing = min(math.ceil(math.log(_MEMORY) / math.log(share)), _MOST_SPACING)
    prior = CovariancePrior.fit(chain.aligned()[0], chain.mean, pairs, scale=scale)
    for _ in range(_PRIOR_ROUNDS):  # Monte Carlo EM.
        versions = []
        for _ in range(max(spacing, _VERSIONS)):
            chain.sweep(prior, 1.0, rng)
            versions.append(chain.aligned()[0])
        prior = CovariancePrior.fit(np.array(versions[-_VERSIONS:]), chain.mean, pairs, scale=scale)
    temperature = chain.temperature(prior, rng)
    for _ in range(spacing):
        chain.sweep(prior, temperature, rng)

    # Averaging the conditional means and covariances leaves far less Monte Carlo error than averaging draws.
    sweeps, kept, total = max(draws * spacing, _FEWEST_SWEEPS), list[Array](), np.zeros(shapes.shape)
    for turn in range(sweeps):
        means, spreads = chain.sweep(prior, temperature, rng)
        moves = means - shapes
        total += moves / sweeps
        covariances += (spreads + moves[..., None] * moves[..., None, :]) / sweeps
        if turn % spacing == 0 and len(kept) < draws:
            kept.append(chain.shapes.copy())
    covariances -= total[..., None] * total[..., None, :]
    return Imputation(shapes + total, covariances, np.reshape(kept, (draws, *shapes.shape)))


class _Chain:
    def __init__(self, shapes: Array, unknown: Array, scale: bool) -> None:
        self.shapes, self.unknown, self.scale = shapes, unknown, scale
        self.mean = _unit(mean_shape(shapes))

    def aligned(self) -> tuple[Array, Array]:
        """The tangent coordinates with log size along the mean, and the matrices that take a move to them."""
        centred = self.shapes - self.shapes.mean(axis=1, keepdims=True)
        cross = centred.mT @ self.mean
        rotations = nearest_rotation(cross)
        sizes = np.einsum("sij,sij->s", rotations, cross)[:, None, None]
        return centred @ rotations / sizes + np.log(sizes / np.median(sizes)) * self.mean, rotations / sizes

    def sweep(self, prior: CovariancePrior, temperature: float, rng: np.random.Generator) -> tuple[Array, Array]:
        """Draw each specimen's gaps in turn. Returns the conditional means and covariances that they came from."""
        aligned, matrices = self.aligned()
        count, n, dim = aligned.shape
        scatter = Scatter(aligned, self.mean, prior, scale=self.scale)
        means, covariances = self.shapes.copy(), np.zeros((count, n, dim, dim))
        for index in np.flatnonzero(self.unknown.any(axis=(1, 2))).tolist():
            found = scatter.given_the_rest(index, self.unknown[index], matrices[index])
            if found is None:
                raise _undetermined(index)
            gaps, dof = found.landmarks, max((found.dof + found.root.shape[2]) / temperature - found.root.shape[2], 3.0)
            means[index, gaps] += found.move
            covariances[index, gaps] = found.covariances(dof)
            move = found.move + found.root @ rng.standard_normal(found.root.shape[2]) / math.sqrt(rng.chisquare(dof))
            self.shapes[index, gaps] += move
            scatter.move(index, gaps, move @ matrices[index])
        # The mean has length 1, so this is a landmark's variance in squared radii.
        doubts = n * np.einsum("snii->sn", covariances).max(axis=1) * (matrices**2).sum(axis=(1, 2)) / dim
        if doubts.max() > 1:
            raise _undetermined(doubts.argmax())
        average = aligned.mean(axis=0)
        self.mean = _unit(average + (1 - np.vdot(average, self.mean)) * self.mean)
        return means, covariances

    def temperature(self, prior: CovariancePrior, rng: np.random.Generator) -> float:
        """The one that best predicts known landmarks, when each specimen is given the gaps of others as well."""
        aligned, matrices = self.aligned()
        count, _, dim = aligned.shape
        missing, squares = lacking(self.unknown), [np.ones(_LANDMARKS_FOR_TEMPERATURE)]
        patterns = missing[missing.any(axis=1)]
        for members, others in prior.held_out(aligned, self.mean):
            scatter = Scatter(aligned, self.mean, others, scale=self.scale)
            for index in np.repeat(members, math.ceil(_TRIALS / count)):
                hidden = patterns[rng.integers(len(patterns))] | missing[index]
                if found := scatter.given_the_rest(index, np.repeat(hidden[:, None], dim, axis=1), matrices[index]):
                    scaled = np.linalg.solve(found.covariances(found.dof), found.move[..., None])[..., 0]
                    squares.append(np.vecdot(found.move, scaled)[~missing[index, hidden]] / dim)
        return float(np.concatenate(squares).mean())


def _unit(shape: Array) -> Array:
    centred = shape - shape.mean(axis=0)
    return centred / np.linalg.norm(centred)


def _undetermined(index: object) -> ValueError:
    return ValueError(
        f"Shape {index} (counting from 0) has too few landmarks, or they lie too nearly on one line, to show where "
        "the others are. Place more, or leave it out."
    )
