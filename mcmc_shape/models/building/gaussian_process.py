"""Low-rank models of one template, from a kernel."""

import numpy as np
from numpy.typing import ArrayLike

from mcmc_shape.arrays import Array
from mcmc_shape.geometry.landmarks import Landmarks
from mcmc_shape.geometry.mesh import Mesh, cell_sizes, rms_radius
from mcmc_shape.models.building.kernels import GaussianKernel, Kernel
from mcmc_shape.models.building.truncation import NEGLIGIBLE, check_size, count_modes
from mcmc_shape.models.linear import ShapeModel
from mcmc_shape.models.noise_field import field_length, probe_edges, step_variance
from mcmc_shape.models.quadrature import point_weights, spread_points

MAX_RANK = 2000
_DEFAULT_SHARE = 0.99
_FIRST_TRIAL_RANK = 250
# The eigenproblem on the nodes has at least this many rows, and this many for each mode.
_FEWEST_ROWS = 1800
_ROWS_PER_MODE = 3
_BLOCK = 256
_ROUNDING = 1e-8


def build_gp_model(
    template: Mesh | Landmarks | ArrayLike,
    kernel: Kernel | None = None,
    rank: int | None = None,
    *,
    variance: float | None = None,
    residual: bool = True,
) -> ShapeModel:
    """The model whose mean is `template` and whose deformations have the covariance `kernel`, or `default_kernel`.

    It keeps the leading `rank` modes, or enough for the share `variance` of the kernel's variance (0.99 if
    neither is given). The rank is lower than asked only if the kernel has no more modes on these points.
    The variance beyond the last mode becomes the model's `noise_variance`, and fits allow for the kernel being
    a guess. `residual=False` takes the kept modes as the whole truth.
    """
    if not isinstance(template, Mesh):
        template = Mesh(template.points if isinstance(template, Landmarks) else template)
    kernel = default_kernel(template) if kernel is None else kernel
    basis = kernel_basis(template, kernel, rank, variance)
    rest, step = unrepresented(template, kernel, basis) if residual else (0.0, 0.0)
    length = field_length(template, rest, step)
    return ShapeModel(
        template.points, basis, template.cells, noise_variance=rest, noise_length=length, guessed=residual
    )


def default_kernel(template: Mesh) -> Kernel:
    """Deformations at four scales, about as large as those between people's bones, in proportion to the template."""
    radius, size = rms_radius(template.points), detail_size(template)
    if not size > 0:
        raise ValueError("The template has no extent, so no kernel can be scaled to it.")
    parts = [GaussianKernel(share * size, length * size) for share, length in ((0.1, 0.8), (0.04, 0.4), (0.015, 0.2))]
    return sum(parts, start=GaussianKernel(0.15 * size, 2 * radius) * 1.0)


def detail_size(mesh: Mesh) -> float:
    """The mesh's radius or, for a slender shape, that of the ball with the same surface."""
    cells, radius = mesh.surface_cells(), rms_radius(mesh.points)
    if cells is None:
        return radius
    size = cell_sizes(mesh.points, cells).sum()
    return min(radius, float(size / (2 * np.pi) if cells.shape[1] == 2 else np.sqrt(size / (4 * np.pi))))


def unrepresented(mesh: Mesh, kernel: Kernel, basis: Array) -> tuple[float, float]:
    """What `basis` lacks of the kernel's variance per coordinate, and of the variance of the change along an edge."""
    weights = point_weights(mesh.points, mesh.cells)
    total = weights @ _point_variances(mesh.points, kernel)
    rest = float(total - weights @ np.einsum("ndr,ndr->n", basis, basis))
    if rest < _ROUNDING * total:
        return 0.0, 0.0
    first, second = probe_edges(mesh)
    pairs = ((first, first), (second, second), (first, second))
    at_first, at_second, between = (_traces(kernel, mesh.points[a], mesh.points[b]) for a, b in pairs)
    step = np.mean(at_first + at_second - 2 * between) / mesh.dim - step_variance(mesh, basis)
    return rest / mesh.dim, float(step)


def kernel_basis(mesh: Mesh, kernel: Kernel, rank: int | None, variance: float | None) -> Array:
    """The kernel's leading modes on the mesh, (n, d, rank), each times its standard deviation."""
    if not isinstance(kernel, Kernel):
        raise ValueError(f"The kernel must be a Kernel, such as GaussianKernel(std=5, length=50), not {kernel!r}.")
    check_size(rank, variance)
    weights = point_weights(mesh.points, mesh.cells)
    if rank is not None:
        if min(rank, mesh.points.size) > MAX_RANK:
            raise ValueError(f"The rank of a kernel model can be at most {MAX_RANK}, but {rank} was asked for.")
        return _leading_modes(mesh.points, weights, kernel, rank)

    share = _DEFAULT_SHARE if variance is None else variance
    total = float(weights @ _point_variances(mesh.points, kernel))
    rank = _FIRST_TRIAL_RANK
    while True:
        basis = _leading_modes(mesh.points, weights, kernel, rank)
        variances = np.einsum("n,ndr,ndr->r", weights, basis, basis)
        shortfall = share * total * (1 - 1e-9) - variances.sum()
        if shortfall <= 0 or len(variances) < rank:
            return basis[..., : count_modes(variances, None, share, total)]
        # Later modes are smaller than these, so a share that is out of reach shows early.
        if shortfall > (MAX_RANK - rank) * variances[-1]:
            raise ValueError(
                f"{share:.1%} of this kernel's variance needs more than {MAX_RANK} modes; the first {rank} hold "
                f"{variances.sum() / total:.1%}. Give `rank`, or a lower `variance`, and check that the kernel's "
                f"lengths are in the template's unit: it is {np.ptp(mesh.points, axis=0).max():.3g} across."
            )
        rank *= 2


def _leading_modes(points: Array, weights: Array, kernel: Kernel, rank: int) -> Array:
    """Nyström's method: solve the eigenproblem on evenly spread nodes, then extend it to every point.

    A node weighs as much as the surface nearest to it, so finely meshed regions do not attract the modes.
    Each mode is the covariance with one linear functional, so the model never exceeds the kernel's variance.
    """
    count, dim = points.shape
    separable = len(kernel.terms(points[:1], points[:1])) == 1
    rows = max(_FEWEST_ROWS, _ROWS_PER_MODE * rank)
    ids, owners = spread_points(points, min(rows, max(_FEWEST_ROWS, 2 * rank)) if separable else rows // 2)
    nodes, roots = points[ids], np.sqrt(np.bincount(owners, weights))
    blocks = [slice(start, start + _BLOCK) for start in range(0, count, _BLOCK)]

    if separable:  # The modes are products of a scalar field and a direction.
        spatial, axes = kernel.terms(nodes, nodes)[0]
        spreads, directions = np.linalg.eigh(axes)
        values, functionals = weighted_eigenpairs(spatial, roots, rank)
        products = np.outer(values, spreads).ravel()
        order = np.argsort(-products, kind="stable")[:rank]
        field, axis = np.divmod(order[products[order] > NEGLIGIBLE * products.max()], dim)
        functionals = np.ascontiguousarray(functionals[:, : field.max() + 1])
        fields = np.concatenate([kernel.terms(points[block], nodes)[0].spatial @ functionals for block in blocks])
        return np.multiply(fields[:, None, field], directions[:, axis] * np.sqrt(spreads[axis]), order="C")

    functionals = weighted_eigenpairs(kernel(nodes), np.repeat(roots, dim), rank)[1].reshape(len(nodes), dim, -1)
    turned = [(axes @ functionals).reshape(len(nodes), -1) for _, axes in kernel.terms(nodes[:1], nodes[:1])]
    basis = np.zeros((count, turned[0].shape[1]))
    for block in blocks:
        for term, columns in zip(kernel.terms(points[block], nodes), turned, strict=True):
            basis[block] += term.spatial @ columns
    return basis.reshape(count, dim, -1)


def weighted_eigenpairs(covariance: Array, roots: Array, count: int) -> tuple[Array, Array]:
    """Leading eigenvalues under the weights `roots`², and the functionals that give unit-variance coefficients."""
    from scipy.linalg import eigh

    values, vectors = eigh(
        covariance * np.outer(roots, roots), subset_by_index=(max(len(roots) - count, 0), len(roots) - 1)
    )
    if values[-1] <= 0:
        raise ValueError("The kernel has no variance anywhere on the template; check its weights.")
    kept = np.flatnonzero(values > NEGLIGIBLE * values[-1])[::-1]
    return values[kept], roots[:, None] * vectors[:, kept] / np.sqrt(values[kept])


def _point_variances(points: Array, kernel: Kernel) -> Array:
    """The trace of the kernel at each point."""
    blocks = np.array_split(points, -(-len(points) // _BLOCK))
    return np.concatenate([_traces(kernel, block, block) for block in blocks])


def _traces(kernel: Kernel, first: Array, second: Array) -> Array:
    """The trace of the covariance between two small sets of points, row by row."""
    return np.asarray(sum(spatial.diagonal() * axes.trace() for spatial, axes in kernel.terms(first, second)))
