"""The closest point of a point, segment or triangle, for a leaf of eight cells at once and without branches.

A vector here is three `Lanes`. Every candidate is a true point of its cell whose distance is measured
directly, so a degenerate cell can spoil a candidate (it loses) but never the answer.
"""

from typing import Any

from numba import njit

from mcmc_shape.geometry.closest_lanes import greater, lesser, load, spread, where

inlined = njit(forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True, error_model="numpy", _nrt=False)


@inlined
def _dot(a: Any, b: Any) -> Any:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@inlined
def _minus(a: Any, b: Any) -> Any:
    return a[0] - b[0], a[1] - b[1], a[2] - b[2]


@inlined
def _minus_scaled(a: Any, scale: Any, b: Any) -> Any:
    return a[0] - scale * b[0], a[1] - scale * b[1], a[2] - scale * b[2]


@inlined
def _corner(leaves: Any, row: int) -> Any:
    return load(leaves, row), load(leaves, row + 1), load(leaves, row + 2)


@inlined
def _on_edge(offset: Any, edge: Any) -> Any:
    """Squared distance from `offset` to the segment from 0 to `edge`, and how far along it is closest."""
    along = lesser(greater(_dot(offset, edge) / _dot(edge, edge), 0.0), 1.0)  # 0/0 becomes 0.
    rest = _minus_scaled(offset, along, edge)
    return _dot(rest, rest), along


@inlined
def closest_in_leaf(leaves: Any, leaf: int, query: Any) -> Any:
    """Squared distances, and the weights v and w of the second and third corners.

    The first corner's weight is (1 - w) - v, which in that order is exactly 0 on the opposite edge.
    """
    n_corners = leaves.shape[1]
    row = 3 * n_corners * leaf
    zero = spread(0.0)
    a = _corner(leaves, row)
    ap = _minus(query, a)
    if n_corners == 1:
        return _dot(ap, ap), zero, zero

    b = _corner(leaves, row + 3)
    ab = _minus(b, a)
    best, v = _on_edge(ap, ab)
    if n_corners == 2:
        return best, v, zero

    c = _corner(leaves, row + 6)
    ac = _minus(c, a)
    squared, along = _on_edge(ap, ac)
    nearer = squared < best
    best, v, w = lesser(squared, best), where(nearer, 0.0, v), where(nearer, along, 0.0)
    squared, along = _on_edge(_minus(query, b), _minus(c, b))
    nearer = squared < best
    best, v, w = lesser(squared, best), where(nearer, 1.0 - along, v), where(nearer, along, w)

    # Project on the plane by modified Gram-Schmidt, which stays accurate on slivers; the normal equations do not.
    base = _dot(ab, ab)
    foot_p, foot_c = _dot(ap, ab) / base, _dot(ac, ab) / base
    across, height = _minus_scaled(ap, foot_p, ab), _minus_scaled(ac, foot_c, ab)
    inner_w = _dot(across, height) / _dot(height, height)
    inner_v = foot_p - inner_w * foot_c
    rest = _minus_scaled(across, inner_w, height)
    least_weight = lesser(lesser(inner_v, inner_w), (1.0 - inner_w) - inner_v)
    squared = where(zero < least_weight, _dot(rest, rest), best)
    nearer = squared < best
    return lesser(squared, best), where(nearer, inner_v, v), where(nearer, inner_w, w)
