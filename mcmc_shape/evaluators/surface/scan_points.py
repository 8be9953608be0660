"""Choosing the points that stand for a scan, however finely or unevenly it was sampled."""

import numpy as np

from mcmc_shape.arrays import Array
from mcmc_shape.geometry.mesh import Mesh
from mcmc_shape.geometry.scan import Neighbours, points_on
from mcmc_shape.geometry.visibility import is_hidden
from mcmc_shape.models.quadrature import spread_points

_CANDIDATES_PER_POINT, _MOST_EXAMINED = 5, 200_000
_PATCH = 8
# A patch's least variance over its next: about 0.5 among outliers, and 0.1 on a sparsely sampled bone.
_FLAT = 0.25
# The share of a plain surface that its own folds may hide.
_FEW_HIDDEN = 0.02


def representative_points(scan: Mesh, count: int, shape: Mesh) -> Array:
    """Up to `count` points, of which any leading part is spread over the whole scan too.

    A mesh's inner walls are left out, unless the model's `shape` has some too.
    """
    rng = np.random.default_rng(0)
    if scan.cells is None:
        chosen = points_on(scan, count, rng)
        missed = _missed_surface(scan.points, chosen, rng) if scan.n_points > count else chosen[:0]
        if not len(missed):
            return chosen
        # Spreading a whole cloud would favour its outliers, so they only get their share of the first choice.
        candidates = np.concatenate([chosen, missed])
        return rng.permutation(candidates[spread_points(candidates, count)[0]])
    candidates = points_on(scan, _CANDIDATES_PER_POINT * count, rng)
    hidden = is_hidden(candidates, scan)
    if _FEW_HIDDEN < hidden.mean() < 1 and is_hidden(points_on(shape, count, rng), shape).mean() < _FEW_HIDDEN:
        candidates = candidates[~hidden]
    return candidates[spread_points(candidates, count)[0]]


def _missed_surface(cloud: Array, chosen: Array, rng: np.random.Generator) -> Array:
    """Points of the cloud that lie on some surface, far from all that were `chosen`: its thinly sampled parts."""
    from scipy.spatial import KDTree

    if len(chosen) <= _PATCH:
        return chosen[:0]
    examined = cloud if len(cloud) <= _MOST_EXAMINED else cloud[rng.choice(len(cloud), _MOST_EXAMINED, replace=False)]
    reach = 1.5 * np.median(Neighbours.among(chosen, 4).distances[:, -1])
    far = examined[np.isinf(KDTree(chosen).query(examined, distance_upper_bound=reach)[0])]
    if len(far) < 4 * _PATCH:
        return chosen[:0]
    far = rng.permutation(far)[: _CANDIDATES_PER_POINT * len(chosen)]
    far = far[spread_points(far, len(chosen))[0]]
    ids = Neighbours.among(far, _PATCH).ids
    patches = far[np.column_stack([np.arange(len(far)), ids])]
    patches -= patches.mean(axis=1, keepdims=True)
    variances = np.linalg.eigvalsh(patches.mT @ patches)
    flat = variances[:, 0] < _FLAT * variances[:, 1]
    surface = far[flat & (flat[ids].mean(axis=1) > 0.7)] if ids.size else chosen[:0]
    return surface if len(surface) >= 3 * _PATCH else chosen[:0]
