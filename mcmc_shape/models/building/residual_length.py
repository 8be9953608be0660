"""How far the residual of a landmark model is shared between neighbours."""

import numpy as np

from mcmc_shape.arrays import Array
from mcmc_shape.geometry.mesh import rms_radius
from mcmc_shape.models.building.pca import Components, Fold
from mcmc_shape.models.noise_field import redundancy
from mcmc_shape.models.quadrature import random_thirds

_LENGTHS = np.array([0.0, 0.1, 0.15, 0.2, 0.25, 0.3, 0.35, 0.4, 0.5, 0.6, 0.8, 1.0, 1.5])  # As shares of the radius.
_REGIONS = 120
_FEWEST_POINTS = 9
# The 90% regions should cover this much, which leaves room for the chance of so few subjects.
_LEVEL, _ENOUGH = 0.9, 0.88


def shared_length(components: Components, folds: list[Fold], pose: Array, variance: float) -> float:
    """The least `noise_length` at which intervals hold when a third of a held-out subject is cut away.

    Taken as independent, close landmarks that err together would pull the modes, and so the far side, astray.
    """
    from scipy.special import chdtri

    mean, rng = components.mean, np.random.default_rng(0)
    count, dim = mean.shape
    if count < _FEWEST_POINTS or not variance:
        return 0.0
    lengths, covered = _LENGTHS * rms_radius(mean), []
    for modes, held_out in folds:
        # Alignment removed the pose, so it gets a prior wide enough for any value.
        basis = np.hstack([components.directions @ modes, 30 * np.sqrt(components.variances.sum()) * pose])
        basis, shapes = basis.reshape(count, dim, -1), (components.directions @ held_out).reshape(count, dim, -1)
        for hidden in random_thirds(mean, _REGIONS // len(folds), rng):
            seen = np.setdiff1d(np.arange(count), hidden)
            design = basis[seen].reshape(-1, basis.shape[2])
            values, vectors = np.linalg.eigh(design.T @ design)
            noise = variance * redundancy(mean[seen], lengths)[:, None, None, None]
            turned, evidence = basis[hidden] @ vectors, (design @ vectors).T @ shapes[seen].reshape(len(design), -1)
            gains = turned / (values.clip(0) + noise)
            errors, spreads = shapes[hidden] - gains @ evidence, noise * gains @ turned.mT + variance * np.eye(dim)
            squares = (errors * np.linalg.solve(spreads, errors)).sum(axis=2)
            covered.append((squares < chdtri(dim, 1 - _LEVEL)).mean(axis=1))
    enough = np.hstack(covered).mean(axis=1) >= _ENOUGH
    return float(lengths[enough.argmax() if enough.any() else -1])
