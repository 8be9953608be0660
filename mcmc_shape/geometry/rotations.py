"""Rotations in 2D and 3D, over any leading axes.

Angles are Scalismo's: R = Rz(φ)·Ry(θ)·Rx(ψ) in 3D, and one angle from x towards y in 2D. SciPy has the
same conversions, but they cost more than a whole step of the landmark sampler.
"""

import math
from functools import cache
from typing import Any

import numpy as np

from mcmc_shape.arrays import Array

# GENERATORS[d][i] is the derivative at zero of the rotation about axis i.
GENERATORS = {2: np.array([[[0.0, -1.0], [1.0, 0.0]]]), 3: np.cross(np.eye(3)[None], np.eye(3)[:, None])}
_IDENTITY, _IDENTITY_4 = np.eye(3), np.eye(4)


def n_angles(dim: int) -> int:
    return dim * (dim - 1) // 2


def matrix_from_angles(angles: Array) -> Array:
    """(..., 3) Euler angles give (..., 3, 3); (..., 1) gives (..., 2, 2)."""
    dim = 2 if angles.shape[-1] == 1 else 3
    if angles.ndim == 1:  # Python's floats are several times faster than NumPy's for one rotation.
        return np.array(_entries(math, *angles.tolist())).reshape(dim, dim)
    return _matrices(_entries(np, *np.moveaxis(angles, -1, 0)), dim)


def angles_from_matrix(matrix: Array) -> Array:
    """The principal angles: |φ| ≤ π, |θ| ≤ π/2 and |ψ| ≤ π."""
    phi = np.arctan2(matrix[..., 1, 0], matrix[..., 0, 0])
    if matrix.shape[-1] == 2:
        return phi[..., None]
    # Undoing the turn about z first keeps ψ accurate at a pitch of 90°, where φ is arbitrary.
    cos, sin = np.cos(phi), np.sin(phi)
    theta = np.arctan2(-matrix[..., 2, 0], np.abs(cos * matrix[..., 0, 0] + sin * matrix[..., 1, 0]))
    psi = np.arctan2(
        sin * matrix[..., 0, 2] - cos * matrix[..., 1, 2], cos * matrix[..., 1, 1] - sin * matrix[..., 0, 1]
    )
    return np.stack([phi, theta, psi], axis=-1)


def log_uniform_density(angles: Array) -> Any:
    """Log density, per unit of the angles, of the uniform distribution over rotations."""
    if angles.shape[-1] == 1:
        return np.full(angles.shape[:-1], -math.log(2 * math.pi))[()]
    return np.log(np.abs(np.cos(angles[..., 1])) / (8 * math.pi**2))


def angle_rates(angles: Array) -> Array:
    """(..., a, a): how fast each angle changes as the body turns about each of its own axes."""
    if angles.shape[-1] == 1:
        return np.ones((*angles.shape, 1))
    secant, tangent = 1 / np.cos(angles[..., 1]), np.tan(angles[..., 1])
    cos, sin, zero = np.cos(angles[..., 2]), np.sin(angles[..., 2]), np.zeros(angles.shape[:-1])
    return _matrices((zero, sin * secant, cos * secant, zero, cos, -sin, zero + 1, sin * tangent, cos * tangent), 3)


def matrix_from_turn(turn: Array) -> Array:
    """The rotation with these stereographic coordinates, (..., 3) or (..., 1).

    A turn is 4·tan(angle/4) along the axis: the rotation vector when small, and rational throughout.
    Turns shorter than 4 reach every rotation once.
    """
    count = turn.shape[-1]
    quaternion = np.empty((count + 1, turn.size // count))
    quaternion[:count] = turn.reshape(-1, count).T
    squared = np.einsum("ib,ib->b", quaternion[:count], quaternion[:count])
    quaternion[count] = 2 - squared / 8
    quaternion /= 2 + squared / 8
    entries = _quadratic_form(count) @ (quaternion[:, None] * quaternion).reshape((count + 1) ** 2, -1)
    dim = 2 if count == 1 else 3
    return entries.T.reshape(*turn.shape[:-1], dim, dim)


def turn_from_matrix(matrix: Array) -> Array:
    """The shortest turn that gives this rotation."""
    if matrix.shape[-1] == 2:
        return 4 * np.tan(angles_from_matrix(matrix) / 4)
    # 4qqᵀ for the quaternion q = (x, y, z, w) is linear in the matrix; its largest row is the safest.
    half = (matrix.reshape(-1, 9) @ _quadratic_form(3)).reshape(-1, 4, 4)
    outer = (half + half.mT) / 2 + _IDENTITY_4
    row = outer[np.arange(len(outer)), outer.diagonal(0, 1, 2).argmax(axis=1)]
    length = np.copysign(np.sqrt(np.vecdot(row, row)), row[:, 3])
    return (row[:, :3] * (4 / (length + row[:, 3]))[:, None]).reshape(matrix.shape[:-1])


def angle_between(first: Array, second: Array) -> float:
    """Of the turn from one rotation matrix to another, in radians."""
    return float(np.arccos(np.clip((np.vdot(first, second) - len(first) + 2) / 2, -1, 1)))


def other_turn(turn: Array) -> Array:
    """The turn the other way round that gives the same rotation."""
    return turn * (-16 / np.maximum(np.einsum("...i,...i->...", turn, turn), 1e-100))[..., None]


def log_turn_density(turn: Array) -> Array:
    """Log density, per unit of the turn, of the uniform distribution over the turns shorter than 4."""
    count = turn.shape[-1]
    squared = np.einsum("...i,...i->...", turn, turn) / 16
    total = 2 * math.pi if count == 1 else 8 * math.pi**2
    return -count * np.log1p(squared) - math.log(total)


def turn_jacobian(turn: Array) -> Array:
    """J with R(turn + δ) ≈ R(turn)·exp(Σᵢ (Jδ)ᵢ·GENERATORS[i])."""
    p = turn / 4
    squared = np.vecdot(p, p)[..., None, None]
    if turn.shape[-1] == 1:
        return 1 / (1 + squared)
    cross = (p @ GENERATORS[3].reshape(3, 9)).reshape(*p.shape, 3)
    return ((1 - squared) * _IDENTITY + 2 * (p[..., None] * p[..., None, :] - cross)) / (1 + squared) ** 2


def nearest_rotation(matrix: Array) -> Array:
    """The rotation closest to `matrix` in the Frobenius norm; never a reflection."""
    left, _, right = np.linalg.svd(matrix)
    left[..., -1] *= np.sign(np.linalg.det(left @ right))[..., None]
    return left @ right


def random_rotations(count: int, dim: int, rng: np.random.Generator) -> Array:
    """Uniformly distributed rotations, (count, dim, dim)."""
    return nearest_rotation(rng.standard_normal((count, dim, dim)))


def spread_rotations(dim: int, group: str = "T") -> Array:
    """Evenly spread rotations, the identity first: 12, 24 or 60 for the groups T, O and I; a third as many in 2D."""
    from scipy.spatial.transform import Rotation

    matrices = Rotation.create_group(group).as_matrix()
    if dim == 2:
        return matrix_from_angles(np.linspace(0, 2 * math.pi, len(matrices) // 3, endpoint=False)[:, None])
    return matrices[np.argsort(-np.trace(matrices, axis1=1, axis2=2), kind="stable")]


@cache
def _quadratic_form(count: int) -> Array:
    """Takes the products of a unit quaternion's entries (v, w) to those of (w² − v·v)I + 2w[v]× + 2vvᵀ."""
    dim = 2 if count == 1 else 3
    form = np.einsum("ij,ab->ijab", np.eye(dim), np.diag([-1.0] * count + [1.0]))
    form[:, :, :count, count] = 2 * GENERATORS[dim].transpose(1, 2, 0)
    if dim == 3:
        form[:, :, :count, :count] += 2 * np.eye(9).reshape(3, 3, 3, 3)
    return form.reshape(dim * dim, -1)


def _entries(maths: Any, phi: Any, theta: Any = None, psi: Any = None) -> tuple[Any, ...]:
    cf, sf = maths.cos(phi), maths.sin(phi)
    if theta is None:
        return cf, -sf, sf, cf
    ct, st, cp, sp = maths.cos(theta), maths.sin(theta), maths.cos(psi), maths.sin(psi)
    sp_st, cp_st = sp * st, cp * st
    return (
        *(ct * cf, sp_st * cf - cp * sf, cp_st * cf + sp * sf),
        *(ct * sf, sp_st * sf + cp * cf, cp_st * sf - sp * cf),
        *(-st, sp * ct, cp * ct),
    )


def _matrices(entries: tuple[Any, ...], dim: int) -> Array:
    # Each entry stays contiguous along the batch, which is what later elementwise arithmetic reads.
    stacked = np.array(entries)
    return stacked.reshape(dim, dim, *stacked.shape[1:]).transpose(*range(2, stacked.ndim + 1), 0, 1)
