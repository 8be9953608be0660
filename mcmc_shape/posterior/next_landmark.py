"""Which landmark to place next.

A landmark is a noisy look at one point. How much it would tell is the variance that a regression on it explains,
over the posterior's draws. That is exact for a normal posterior, and otherwise errs on the low side.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from mcmc_shape.arrays import Array, as_positive
from mcmc_shape.geometry.anchors import Anchors
from mcmc_shape.geometry.landmarks import Landmarks
from mcmc_shape.geometry.mesh import Mesh
from mcmc_shape.models.quadrature import point_weights, spread_points
from mcmc_shape.posterior.places import Where
from mcmc_shape.posterior.posterior import DRAWS_FOR_SHAPES, Posterior

_DEFAULT_CANDIDATES, _MOST_CANDIDATES = 500, 5000
_NODES = 150
_FEWEST_DRAWS = 100
_SHOWN = 10


@dataclass(frozen=True, eq=False)
class Suggestions:
    """Candidates for the next landmark, the most telling first.

    `on_model` has their names and places on the model's mean, `ids` their nearest vertices, and `expected` (k, d)
    where to look on the subject. `std` is the present spread of the `subject`, and `std_after` that to expect with
    each candidate: alone, or with those above it if they were chosen as a `plan`.
    """

    on_model: Landmarks
    ids: Array
    expected: Array
    std: float
    std_after: Array
    subject: str
    plan: bool

    @property
    def names(self) -> list[str]:
        return self.on_model.names or []

    def __len__(self) -> int:
        return len(self.ids)

    def __str__(self) -> str:
        shown = self.names if self.plan else self.names[:_SHOWN]
        width = max(map(len, ["landmark", *shown]))
        rows = [
            f"{name:<{width}}  {after:9.3g}  {1 - after / self.std:8.0%}  ({', '.join(f'{x:.4g}' for x in point)})"
            for name, after, point in zip(shown, self.std_after, self.expected, strict=False)
        ]
        how = "Place these in turn" if self.plan else f"The best of {len(self)} candidates, each by itself"
        heading = f"{'landmark':<{width}}  std after  narrower  expected at"
        return "\n".join([f"The std of {self.subject} is {self.std:.3g}. {how}:", heading, *rows])


def suggest_landmarks(
    posterior: Posterior,
    candidates: Where | None = None,
    measurement: Callable[[Mesh], float] | None = None,
    *,
    std: float | None = None,
    plan: int | None = None,
) -> Suggestions:
    """Rank places for one more landmark by how much each would narrow the shape, pose included, or a `measurement`.

    `candidates` are Landmarks on the model, their names or vertex ids; by default up to 500 spread vertices. Those
    that the fit has used are left out. `std` is the new landmark's noise, by default that of the fit's own.
    `plan` chooses that many, each the best given those before it, in place of ranking all.

    The shape's std is the root mean square over its surface and the axes.
    """
    if not isinstance(posterior, Posterior):
        raise ValueError(f"This needs the posterior that `fit` returns, but got {type(posterior).__name__}.")
    if len(posterior.samples) < _FEWEST_DRAWS:
        raise ValueError(f"This needs at least {_FEWEST_DRAWS} draws, but the fit has {len(posterior.samples)}.")
    noise = _usual_noise(posterior) if std is None else as_positive(std, "The new landmark's std")
    anchors, names = _candidates(posterior, candidates)
    if plan is not None and (not isinstance(plan, int | np.integer) or not 0 < plan <= len(names)):
        raise ValueError(f"plan must be a number of landmarks from 1 to {len(names)}, but it is {plan!r}.")

    rows = posterior.spaced_rows(DRAWS_FOR_SHAPES).ravel()
    targets, subject = _targets(posterior, rows, measurement)
    points = posterior.points_at(anchors, rows)
    expected = points.mean(axis=0)
    # Each variable is a row whose inner product with another is their covariance.
    looks = np.ascontiguousarray((points - expected).transpose(1, 2, 0)) / math.sqrt(len(rows))
    targets = (targets - targets.mean(axis=0)).T / math.sqrt(len(rows))
    total = float(np.vdot(targets, targets))
    if not total > 0:
        raise ValueError(f"There is no doubt about {subject} to narrow: it is the same in every draw.")
    order, left = _choose(looks, targets, noise**2, plan)

    anchors = anchors.select(order)
    on_model = Landmarks(anchors.interpolate(posterior.model.mean) + anchors.offsets, [names[row] for row in order])
    after = np.sqrt(np.maximum(left, 0))
    return Suggestions(on_model, anchors.nearest, expected[order], math.sqrt(total), after, subject, plan is not None)


def _choose(looks: Array, targets: Array, noise: float, plan: int | None) -> tuple[Array, Array]:
    """Rows of `looks` (k, d, draws), the best first, and the summed variance that each leaves in `targets`."""
    count, dim, _ = looks.shape
    flat = looks.reshape(count * dim, -1)
    cross, own = (flat @ targets.T).reshape(count, dim, -1), looks @ looks.mT + noise * np.eye(dim)
    total, chosen, left = np.vdot(targets, targets), list[int](), list[float]()
    explained = np.empty((count, dim, 0))
    while True:
        gains = (cross * np.linalg.solve(own, cross)).sum(axis=(1, 2))
        if plan is None:
            order = np.argsort(-gains, kind="stable")
            return order, total - gains[order]
        gains[chosen] = -1
        chosen.append(best := int(gains.argmax()))
        left.append(total := total - gains[best])
        if len(chosen) == plan:
            return np.array(chosen), np.array(left)
        # One block of a Cholesky factorisation conditions everything on the chosen landmark.
        whitener = np.linalg.inv(np.linalg.cholesky(own[best]))
        column = ((flat @ looks[best].T).reshape(own.shape) - explained @ explained[best].T) @ whitener.T
        cross, own = cross - column @ (whitener @ cross[best]), own - column @ column.mT
        explained = np.concatenate([explained, column], axis=2)


def _targets(posterior: Posterior, rows: Array, measurement: Callable[[Mesh], float] | None) -> tuple[Array, str]:
    """Numbers (draws, t) whose variances sum to the one to narrow, and what to call that."""
    model = posterior.model
    if measurement is not None:
        found = posterior.measure(measurement)
        values = found.values.ravel()
        return (values if len(values) == len(rows) else values[rows])[:, None], found.name
    ids, owners = spread_points(model.mean, _NODES)
    weights = np.bincount(owners, point_weights(model.mean, model.cells)) / model.dim
    return (posterior.points_at(model.locate(ids), rows) * np.sqrt(weights)[:, None]).reshape(
        len(rows), -1
    ), "the shape"


def _candidates(posterior: Posterior, where: Where | None) -> tuple[Anchors, list[str]]:
    from scipy.spatial import KDTree

    model = posterior.model
    if where is None:
        cells = model.mean_shape().surface_cells()
        outer = np.arange(model.n_points) if cells is None else np.unique(cells)
        where = np.sort(outer[spread_points(model.mean[outer], _DEFAULT_CANDIDATES)[0]])
    if isinstance(where, Landmarks):
        where = where.select(np.flatnonzero(where.placed))
    anchors = posterior.locate(where)
    if len(anchors.ids) > _MOST_CANDIDATES:
        raise ValueError(f"There are {len(anchors.ids):,} candidates, and the limit is {_MOST_CANDIDATES:,}.")
    given = (where.names or []) if isinstance(where, Landmarks) else where if isinstance(where, list | tuple) else []
    labels = dict(enumerate([where] if isinstance(where, str) else given))
    places, used = anchors.interpolate(model.mean) + anchors.offsets, np.zeros(len(anchors.ids), dtype=bool)
    for term in posterior.landmarks:
        whole = np.isfinite(term.pairs.noise.variances).all(axis=1)
        if whole.any():
            used |= KDTree(term.part.mean[whole]).query(places)[0] < 1e-6 * model.radius
    if used.all():
        raise ValueError("The fit has used every candidate already. Give others.")
    rows = np.flatnonzero(~used)
    nearest = anchors.nearest
    return anchors.select(rows), [
        label if isinstance(label := labels.get(row), str) else f"vertex:{nearest[row]}" for row in rows.tolist()
    ]


def _usual_noise(posterior: Posterior) -> float:
    if (inferred := posterior.noise_std) is not None:
        in_pixels = "noise_std" not in posterior.samples.unknowns.names
        unit = next(term.length_unit for term in posterior.landmarks if term.priors) if in_pixels else 1.0
        return float(np.sqrt(np.mean(inferred**2)) * unit)
    if not posterior.landmarks:
        raise ValueError("This fit had no landmarks, so say how well one can be placed, with std.")
    variances = np.concatenate([term.pairs.noise.variances.ravel() for term in posterior.landmarks])
    return float(np.sqrt(np.median(variances[np.isfinite(variances)])))
