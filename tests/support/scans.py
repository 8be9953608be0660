"""Scans of the generated bone, and a small surface problem with exact posterior draws."""

from functools import cache

import numpy as np
from scipy import stats

import mcmc_shape as ms
from mcmc_shape.geometry.mesh import principal_axes
from mcmc_shape.geometry.outlines import rings
from mcmc_shape.geometry.rotations import matrix_from_angles
from mcmc_shape.geometry.scan import points_on
from tests.support.problems import blob


@cache
def small_bone():
    """The generated bone with few vertices and modes, and its landmarks."""
    model, marks = ms.datasets.bone(rank=15)
    return ms.decimate_model(model, 500), marks


def subject(seed):
    return ms.datasets.random_subject(*small_bone(), 1.0, seed)


def piece(shape, keep):
    """The cells of a subject whose corners all have a height z on the model's mean that `keep` accepts."""
    kept = keep(small_bone()[0].mean[:, 2])
    return ms.Mesh(shape.points, shape.cells[kept[shape.cells].all(axis=1)])


def cloud(shape, count, std, rng):
    return points_on(shape, count, rng) + rng.normal(0, std, (count, shape.dim))


def slow_squares(queries, points, cells):
    """Squared distances (..., q) from queries (..., q, 2) to the segments `cells` of points (..., n, 2)."""
    starts, edges = points[..., None, cells[:, 0], :], (points[..., cells[:, 1], :] - points[..., cells[:, 0], :])
    offsets, edges = queries[..., None, :] - starts, edges[..., None, :, :]
    along = np.clip((offsets * edges).sum(axis=-1) / (edges**2).sum(axis=-1), 0, 1)
    return ((offsets - along[..., None] * edges) ** 2).sum(axis=-1).min(axis=-1)


@cache
def outline_problem(direction):
    """The prior, a plain likelihood of an outline, and exact draws of their product, by rejection."""
    model, std, ids, rng = blob(2, rank=2), 0.8, np.arange(0, 20, 3), np.random.default_rng(3)
    scan = ms.Mesh(model.instance([1.0, -0.5]) + np.array([0.5, -0.3]), model.cells)
    prior = ms.PriorEvaluator(model, translation_std=1.0, rotation_std=0.15)
    mean, spread = np.zeros(5), np.diag([1.0, 1.0, 0.15, 1.0, 1.0]) ** 2
    for count in (3000, 3000, 20_000):
        cover = stats.multivariate_t(mean, spread, df=4)
        x = cover.rvs(count, rng)
        samples = ms.Samples(x[:, :2], x[:, 2:3], x[:, 3:], model.center, np.ones(count))
        points = samples.points(model)
        pair = (points[:, ids], scan.points) if direction == "model_to_target" else (scan.points[ids], points)
        log_weights = prior.log_densities(samples) - slow_squares(*pair, model.cells).sum(axis=1) / (2 * std**2)
        weights = np.exp((log_weights := log_weights - cover.logpdf(x)) - log_weights.max())
        mean, spread = weights @ x / weights.sum(), np.cov(x.T, aweights=weights)
    kept = np.flatnonzero(rng.random(count) < weights)[:3000]
    assert len(kept) > 1500, f"only {len(kept)} exact draws: the cover is too poor"
    return prior, ms.SurfaceEvaluator(model, scan, std, direction=direction, point_ids=ids), samples[kept]


OVAL_ANGLE = 1.0


@cache
def oval():
    """A model that a half turn leaves as it is, though no mirror does; and the scan of a subject."""
    angles = np.linspace(0, 2 * np.pi, 40, endpoint=False)
    rays = np.column_stack([np.cos(angles), np.sin(angles)])
    radii = 20 + 8 * np.cos(2 * angles) + 3 * np.sin(4 * angles)
    waves = np.column_stack([np.cos(3 * angles), np.sin(3 * angles), np.cos(2 * angles)])
    cells = np.column_stack([np.arange(40), np.roll(np.arange(40), -1)])
    model = ms.ShapeModel(radii[:, None] * rays, 0.5 * rays[..., None] * waves[:, None], cells)
    truth = ms.Pose([3.0, -2.0], [OVAL_ANGLE], model.center).apply(model.instance([0.8, -0.5, 0.3]))
    return model, cloud(ms.Mesh(truth, cells), 120, 0.2, np.random.default_rng(0))


def joined(*meshes):
    firsts = np.cumsum([0, *(mesh.n_points for mesh in meshes)])
    cells = [mesh.cells + first for mesh, first in zip(meshes, firsts, strict=False)]
    return ms.Mesh(np.vstack([mesh.points for mesh in meshes]), np.vstack(cells))


def table_under(shape, gap, length=900, width=500):
    """Two triangles, that far under the flattest side of `shape`."""
    axes, middle = principal_axes(shape.points), shape.points.mean(axis=0)
    height = ((shape.points - middle) @ axes[2]).min() - gap
    corners = np.array([[x * length / 2, y * width / 2, height] for x in (-1, 1) for y in (-1, 1)])
    return ms.Mesh(middle + corners @ axes, [[0, 1, 2], [1, 3, 2]])


def fingers(rng, count=5, per_finger=30):
    """The closed outline of a hand whose fingers are alike, and spread by more than their width."""
    along = np.sin(np.linspace(0, np.pi, per_finger)) ** 0.7
    across, spread, parts = -9 * np.cos(np.linspace(0, np.pi, per_finger)), rng.normal(0.15, 0.04), []
    for finger, lean in enumerate(rng.normal(0, 0.1) + rng.normal(0, 0.05, count)):
        turn = matrix_from_angles(np.array([(count // 2 - finger) * spread + lean]))
        parts.append(np.c_[across, rng.normal(120, 8) * along] @ turn.T + [30 * finger, 0])
    angles = np.linspace(0, np.pi, per_finger + 2)[1:-1]
    points = np.vstack([*parts, np.c_[60 + 72 * np.cos(angles) + 25 * np.sin(angles), -90 * np.sin(angles)]])
    return ms.Mesh(points, rings([len(points)]))
