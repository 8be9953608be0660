"""Points seen on the subject's boundary, as observations in which the discrepancy can be integrated out.

Near a mode, each point is tied to a place on the model, and that place must lie in a plane through the point. The
distances from the planes are then linear in the discrepancy. So what a sample does not hold of it is correlated
Gaussian noise, and can be drawn afterwards, given the distances.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from mcmc_shape.arrays import Array
from mcmc_shape.geometry.anchors import Anchors
from mcmc_shape.models.base import Model
from mcmc_shape.models.discrepancy import Discrepancy
from mcmc_shape.models.fields import FieldKernel
from mcmc_shape.models.unknowns import NORMALS, Prior

_VERTICES_AT_ONCE = 2500
# Shared errors are not smooth: they have equal parts at these multiples of their length.
_SHARED_LENGTHS = np.array([2, 1, 0.5, 0.25])

BULGE = Prior(1 + 0.5 * NORMALS, "norm(1, 0.5)", "boundary")
"""Anatomy is smooth between the vertices, but a scan that was made from a mesh like the model's shows flat cells."""


class Contacts(NamedTuple):
    """The subject's places `anchors` lie in the planes through `targets` with these outward `normals`, both (q, d).

    Beside the noise that is sampled, they have errors with the `shared_stds`, which neighbours within `shared_length`
    share; they then share as much noise again. All of them may be off together, by `common_std`.
    So many more were set aside as `outliers`, which could lie anywhere within `reach`.
    A smooth surface through the vertices would stand `sagittas` outside the anchors.
    """

    anchors: Anchors
    targets: Array
    normals: Array
    shared_stds: Any = 0.0
    shared_length: float = 0.0
    common_std: float = 0.0
    outliers: int = 0
    reach: float = 0.0
    sagittas: Any = 0.0

    @property
    def outlier_log_density(self) -> float:
        """With their share integrated out, under a uniform prior. 0 if there can be none."""
        kept, count = len(self.targets), self.outliers
        share = math.lgamma(kept + 1) + math.lgamma(count + 1) - math.lgamma(kept + count + 2)
        return share - count * math.log(2 * self.reach) if self.reach else 0.0

    def covariances(self) -> tuple[Array, Array]:
        """That of the known errors, and that of the noise per unit of its variance."""
        known, noise = np.full((len(self.targets),) * 2, self.common_std**2), np.eye(len(self.targets))
        if not self.shared_length:
            return known, noise
        kernel = FieldKernel(
            np.full(len(_SHARED_LENGTHS), 1 / len(_SHARED_LENGTHS)), self.shared_length * _SHARED_LENGTHS
        )
        # The two sides of a thin part are not neighbours.
        shared = kernel.tabulated(self.targets, self.targets) * (1 + self.normals @ self.normals.T) / 2
        return known + shared * np.outer(self.shared_stds, self.shared_stds), noise + shared


class Source(NamedTuple):
    """One evaluator's `contacts`. The `std` of their noise, their `offset`, and the multiple of their sagittas by
    which the surface has to `bulge` are numbers, or names of parameters.

    `usual_std` is the std where the planes were laid.
    """

    contacts: Contacts
    std: str | float
    offset: str | float
    usual_std: float
    bulge: str | float = 0.0


class Spectrum(NamedTuple):
    """In the coordinates distances·`basis`, the variances per unit of the discrepancy's, and of each noise.

    The last row of `noise` is for the known errors. `axes` takes independent normals to those coordinates.
    """

    basis: Array
    axes: Array
    signal: Array
    noise: Array
    log_determinant: float


class Levels(NamedTuple):
    """For a batch: the discrepancy's `amplitude` (b, 1), each source's noise `stds`, and the sizes of the shifts."""

    amplitude: Array
    stds: Array
    offsets: Array


@dataclass(frozen=True, eq=False)
class TangentPlanes:
    """The planes of all `sources`, laid when the subject's vertices were at `surface` and it had this `scale`.

    `amplitude` is the std of the discrepancy `field`, or the name of that parameter.
    """

    model: Model
    field: Discrepancy
    sources: list[Source]
    amplitude: str | float
    surface: Array
    scale: float

    @cached_property
    def anchors(self) -> Anchors:
        return Anchors.joined([source.contacts.anchors for source in self.sources])

    @cached_property
    def normals(self) -> Array:
        return np.concatenate([source.contacts.normals for source in self.sources])

    @cached_property
    def members(self) -> Array:
        """(sources, q): 1 where a plane is that source's."""
        return np.repeat(np.eye(len(self.sources)), [len(own.contacts.targets) for own in self.sources], axis=1)

    @cached_property
    def shifts(self) -> Array:
        """(2·sources, q): how far the planes lie outside their anchors per unit of each offset, then of each bulge."""
        sagittas = [np.broadcast_to(own.contacts.sagittas, len(own.contacts.targets)) for own in self.sources]
        return np.vstack([self.members, self.members * np.concatenate(sagittas)])

    @cached_property
    def parameters(self) -> tuple[list[str | float], ...]:
        """What stands for each column of each of the Levels."""
        stds, offsets, bulges = zip(*((own.std, own.offset, own.bulge) for own in self.sources), strict=True)
        return [self.amplitude], [*stds], [*offsets, *bulges]

    @cached_property
    def vertices(self) -> Array:
        """Those that the anchors lie between."""
        return np.unique(self.anchors.ids)

    @cached_property
    def shares(self) -> Any:
        """The sparse matrix (q, `vertices`) that interpolates at the anchors."""
        from scipy.sparse import csr_array

        ids, weights, _ = self.anchors
        starts = np.arange(0, ids.size + 1, ids.shape[1])
        return csr_array((weights.ravel(), np.searchsorted(self.vertices, ids.ravel()), starts))

    @cached_property
    def coupling(self) -> Array:
        """`cross` at the anchors themselves, (q, q)."""
        return self.shares @ self.cross(self.model.mean[self.vertices])

    def cross(self, places: Array) -> Array:
        """The covariance (k, q), on each axis and at unit amplitude, of what the nodes leave open at `places` of the
        mean and at the anchors."""
        field, corners = self.field, self.model.mean[self.vertices]
        covariance = self.shares @ field.kernel.tabulated(corners, places)
        covariance -= (self.shares @ field.basis(corners)) @ field.basis(places).T
        return np.ascontiguousarray(covariance.T) * (self.scale**2 / (field.kernel.variance or 1.0))

    @cached_property
    def spectrum(self) -> Spectrum:
        """One eigendecomposition serves every amplitude and every level of noise.

        Several kinds of noise cannot all be diagonal in one basis. Each keeps its diagonal, which is exact at their
        usual ratios.
        """
        from scipy.linalg import block_diag, eigh, solve_triangular

        signal = self.coupling * (self.normals @ self.normals.T)
        usual = np.array([source.usual_std**2 for source in self.sources])
        if any(source.contacts.shared_length or source.contacts.common_std for source in self.sources):
            parts = [source.contacts.covariances() for source in self.sources]
            root = np.linalg.cholesky(
                block_diag(*(known + level * own for (known, own), level in zip(parts, usual, strict=True)))
            )
            whitener, stds = solve_triangular(root, np.eye(len(root)), lower=True), root.diagonal()
            values, axes = eigh(whitener @ signal @ whitener.T, driver="evd", check_finite=False)
            basis = whitener.T @ axes
            blocks = [basis[members > 0] for members in self.members]
            noise = np.array(
                [np.einsum("ij,ij->j", rows, own @ rows) for rows, (_, own) in zip(blocks, parts, strict=True)]
            )
        else:
            stds = np.sqrt(usual @ self.members)
            values, axes = eigh(signal / np.outer(stds, stds), driver="evd", check_finite=False)
            basis = axes / stds[:, None]
            noise = self.members @ basis**2
        noise = np.vstack([noise, np.maximum(1 - usual @ noise, 0.0)])
        return Spectrum(basis, axes, np.maximum(values, 0.0), noise, 2 * float(np.log(stds).sum()))

    @cached_property
    def rough_basis(self) -> Array:
        """The spectrum's in single precision, for what only steers."""
        return self.spectrum.basis.astype(np.float32)

    def levels(self, value: Callable[[str], Any], count: int) -> Levels:
        """For `count` subjects, whose parameters have this `value`."""
        levels = Levels(*(np.empty((count, len(group))) for group in self.parameters))
        for columns, group in zip(levels, self.parameters, strict=True):
            for column, own in enumerate(group):
                columns[:, column] = value(own) if isinstance(own, str) else own
        return levels

    def distances(self, points: Array, levels: Levels) -> Array:
        """How far (b, q) each plane lies outside its anchor, when those are at `points` (b, q, d)."""
        return self._heights - np.einsum("bqd,qd->bq", points, self.normals) - levels.offsets @ self.shifts

    def noise(self, levels: Levels) -> Array:
        """The variances (b, q) of the errors, in the spectrum's coordinates."""
        return levels.stds**2 @ self.spectrum.noise[:-1] + self.spectrum.noise[-1]

    def variances(self, levels: Levels) -> Array:
        """The same, with the discrepancy."""
        return levels.amplitude**2 * self.spectrum.signal + self.noise(levels)

    def pulls(self, distances: Array, levels: Levels) -> Array:
        """w (b, q), such that cross(x)·(w·normals) is the discrepancy that these `distances` lead one to expect."""
        basis = self.spectrum.basis
        return (distances @ basis * (levels.amplitude**2 / self.variances(levels))) @ basis.T

    def moves(self, cross: Array, pulls: Array) -> Array:
        """What `pulls` (b, q) add to the subject at the places of `cross`, (b, k, d)."""
        forces = (pulls[:, None] * self.normals.T).reshape(-1, len(self.normals))
        return (forces.astype(cross.dtype, copy=False) @ cross.T).reshape(len(pulls), -1, len(cross)).mT

    def moves_of_vertices(self, pulls: Array) -> Array:
        """`moves` (n, d) of every vertex, for pulls (1, q)."""
        blocks = np.array_split(self.model.mean, math.ceil(self.model.n_points / _VERTICES_AT_ONCE))
        return np.concatenate([self.moves(self.cross(block), pulls)[0] for block in blocks])

    @cached_property
    def _heights(self) -> Array:
        return np.vecdot(np.concatenate([source.contacts.targets for source in self.sources]), self.normals)
