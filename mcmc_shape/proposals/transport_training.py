"""Fitting the maps of a TransportMap to a density, from gradients at made-up points. No chain is needed."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import combinations_with_replacement
from typing import TypeVar

import numpy as np

from mcmc_shape.arrays import Array
from mcmc_shape.geometry.rotations import GENERATORS
from mcmc_shape.inference.density import SmoothDensity, design
from mcmc_shape.models.latent import LatentModel
from mcmc_shape.models.sample import Samples
from mcmc_shape.proposals.centring import Centring
from mcmc_shape.proposals.laplace import Laplace
from mcmc_shape.proposals.latent_transport import LatentBend
from mcmc_shape.proposals.surrogate import SurrogateGradient
from mcmc_shape.proposals.transport import Bend, Layer, Stretch, TransportMap, Twist

_SLIDING_MODES = 12
# Probes start near the mode, where Newton's step is accurate, and move out as the bend improves.
_BEND_SPREADS = (0.6, 1.2, 1.4)
_STRETCH_ROUNDS = 4
# The mean squared force, per dimension, that another round would hardly lower, and at which a step is in doubt.
_LITTLE_STRAIN, _GREAT_STRAIN = 0.1, 0.5
_STEP_SHARES = (1.0, 0.4)
_PROBES_PER_TERM, _PROBES_PER_DIMENSION, _PROBES_AT_ONCE = 2, 3, 16
# A map that moves typical points by less than this many standard deviations is not worth its cost.
_SLIGHT, _SLIGHT_TWIST = 0.5, 1.5
# In stds: where a named parameter's line is probed, and the spread along it that calls for a stretch.
_LINE, _SKEWED = np.sinh(np.linspace(-2.8, 2.8, 15)), 1.15
_EAGERNESS, _WIDENING_POWER = 1.3, 0.4

Map = TypeVar("Map", Bend, Stretch)


def fit_transport(laplace: Laplace, guide: SurrogateGradient, rng: np.random.Generator) -> TransportMap:
    """Coordinates in which the guide's density is closer to a standard normal than in those of `laplace`."""
    ridge, density = _sorted_axes(laplace), guide.density
    # A discrepancy that is free to give way absorbs what would bend the ridge, so the plainest map may be enough.
    probes = rng.standard_normal((_PROBES_AT_ONCE, len(ridge.mean)))
    probes = np.concatenate([probes, -probes])
    centring = Centring.of(ridge, density)
    plain = [ridge, replace(ridge, centring=centring)] if centring else [ridge]
    forces = [_forces(own, guide, probes) for own in plain]
    strains = [float(np.median(np.mean((own - np.median(own, axis=0)) ** 2, axis=1))) for own in forces]
    if min(strains) < _LITTLE_STRAIN:
        best, same = int(np.argmin(strains)), np.eye(len(ridge.mean))
        shift, few = Stretch(forces[best].mean(axis=0), same, same), probes[:: _PROBES_AT_ONCE // 2]
        return plain[best].with_layers(_fitted_to_named(plain[best], guide, shift, few))
    if strains[-1] < strains[0] / 2:
        return plain[1].with_layers(_stretch(plain[1], guide, rng))
    layers: list[Layer] = []
    if ridge.chart.free_pose:
        turns, shears = ridge.axes[:, ridge.chart.turn], _shears(ridge, density)
        if np.linalg.norm(np.linalg.norm(turns, axis=0)[:, None, None] * shears) > _SLIGHT_TWIST:
            layers = [Twist.of(turns, shears)]
    layers += _unbends(ridge, density)
    bend = _no_bend(ridge, density, min(_SLIDING_MODES, len(ridge.mean) // 5))
    for spread in _BEND_SPREADS:
        normals = rng.standard_normal((_PROBES_PER_TERM * len(bend.factors), bend.loose.shape[1]))
        probes = spread * normals @ bend.loose.T
        change = _regress(bend, probes, _forces(ridge.with_layers(bend, *layers), guide, probes))
        tries = [replace(bend, weights=bend.weights + share * change) for share in _STEP_SHARES]
        if _rms_length(bend.terms(probes) @ change) < _SLIGHT * spread**2:
            bend = tries[0]
            break
        bend = _least_strained([bend, *tries], ridge.with_layers(*layers), guide, rng)
    ridge = ridge.with_layers(bend, *layers)
    return ridge.with_layers(_stretch(ridge, guide, rng), *ridge.layers)


def _fitted_to_named(ridge: TransportMap, guide: SurrogateGradient, stretch: Stretch, probes: Array) -> Stretch:
    """`stretch`, with each named parameter's mean and spread as they are along its lines through the `probes`.

    A std that the data press towards its least value has a long tail there, which its curvature does not show.
    """
    first, unknowns = ridge.chart.first_extra, ridge.chart.origin.unknowns
    for column in range(first, first + len(unknowns.priors)):
        line, rest = ridge.axes[:, column] / np.linalg.norm(ridge.axes[:, column]), ridge.with_layers(stretch)
        places = probes + (_LINE[:, None] - probes @ line)[..., None] * line
        slopes = (_forces(rest, guide, np.concatenate(places)) @ line).reshape(len(_LINE), -1).mean(axis=1) - _LINE
        logs = np.append(0.0, np.cumsum((slopes[1:] + slopes[:-1]) / 2 * np.diff(_LINE)))
        weights = np.exp(logs - logs.max()) * np.gradient(_LINE)
        mean = np.average(_LINE, weights=weights)
        std = np.sqrt(np.average((_LINE - mean) ** 2, weights=weights))
        if std > _SKEWED:
            stretch = stretch.after(mean * line, np.eye(len(line)) + (std - 1) * np.outer(line, line))
    return stretch


def widened(ridge: TransportMap, draws: Samples) -> TransportMap:
    """A result of `fit_transport`, with more room in the directions in which the `draws` reach further than it does.

    Those are tails on one side, as where a thin tip overshoots a scan. The other side stays steep, so a little less
    than their full width serves best.
    """
    whitened, stretch = ridge.whiten(ridge.chart.vectors(draws)), ridge.layers[0]
    assert isinstance(stretch, Stretch)
    values, vectors = np.linalg.eigh(np.atleast_2d(np.cov(whitened.T)))
    # The largest variance that chance would give (Marchenko and Pastur), for draws worth two thirds of their number.
    chance = (1 + np.sqrt(1.5 * whitened.shape[1] / len(whitened))) ** 2
    factors = np.maximum(_EAGERNESS * values / chance, 1.0) ** _WIDENING_POWER
    shift = (whitened.mean(axis=0) @ vectors * (factors > 1)) @ vectors.T
    return ridge.with_layers(stretch.after(shift, (vectors * factors) @ vectors.T), *ridge.layers[1:])


def _sorted_axes(laplace: Laplace) -> TransportMap:
    """Whitened coordinates: the turn, the rest of the pose, and the shape's axes from loosest to tightest."""
    count, size = laplace.chart.n_pose, len(laplace.mean)
    axes = np.zeros((size, size))
    order = np.roll(np.arange(count), -laplace.chart.turn.start)
    covariance = laplace.covariance[order]
    axes[:count] = np.linalg.solve(np.linalg.cholesky(covariance[:, order]), covariance)
    axes[:count, order] = np.triu(axes[:count, order])  # Exactly: a layer must not change the turn that it uses.
    values, vectors = np.linalg.eigh(laplace.precision[count:, count:])
    axes[count:, count:] = (vectors / np.sqrt(np.maximum(values, 1.0))).T
    return TransportMap(laplace.chart, laplace.precision, axes, np.linalg.inv(axes))


def _design(ridge: TransportMap, density: SmoothDensity, redirect: Callable[[Array], Array] = np.asarray) -> Array:
    """How the likelihoods' whitened errors follow the whitened coordinates, if measured in other directions."""
    parts = [design(term, ridge.chart, ridge.chart.origin, redirect) for term in density.likelihoods]
    return np.concatenate(parts) @ ridge.axes.T


def _shears(ridge: TransportMap, density: SmoothDensity) -> Array:
    """A turn tilts every slide out of the surface. This is Newton's step back, wherever that is a tighter axis."""
    chart, plain = ridge.chart, _design(ridge, density)
    generators = chart.base @ GENERATORS[chart.dim] @ chart.base.T
    shears = np.array([-np.triu(_design(ridge, density, partial(_times, turn)).T @ plain, 1) for turn in generators])
    shears[:, : chart.n_pose] = 0
    return shears


def _unbends(ridge: TransportMap, density: SmoothDensity) -> list[LatentBend]:
    """For a latent model, a layer for each likelihood that holds it tightly enough to need one."""
    if not isinstance(model := density.prior.model, LatentModel):
        return []
    found = [LatentBend.of(ridge, term, model.latent_dim + 1) for term in density.likelihoods]
    probes = np.random.default_rng(0).standard_normal((_PROBES_AT_ONCE, len(ridge.mean)))
    return [layer for layer in found if _rms_length(layer.step(probes)) > _SLIGHT]


def _no_bend(ridge: TransportMap, density: SmoothDensity, count: int) -> Bend:
    """Room for a bend along the pose and the `count` directions that move the measured points most."""
    chart, size, shape = ridge.chart, len(ridge.mean), slice(ridge.chart.n_pose, None)
    designs = (_design(ridge, density, partial(_along, axis))[:, shape] for axis in np.eye(chart.dim))
    sliding = np.linalg.eigh(sum(rows.T @ rows for rows in designs))[1][:, ::-1][:, :count]
    loose = np.eye(size, chart.n_pose + sliding.shape[1])
    loose[shape, shape] = sliding
    one = loose.shape[1]
    factors: list[tuple[int, ...]] = [(*pair, one) for pair in combinations_with_replacement(range(one + 1), 2)]
    factors += combinations_with_replacement(range(chart.turn.stop - chart.turn.start), 3)
    return Bend(loose, np.array(factors), np.zeros((len(factors), size)))


def _regress(bend: Bend, probes: Array, forces: Array) -> Array:
    """Weights for the bend's terms that give Newton's step, which in whitened coordinates is the force."""
    terms, steps = bend.terms(probes), forces - forces @ bend.loose @ bend.loose.T
    weighted = (terms * _trust(steps)).T
    return np.linalg.solve(weighted @ terms + np.eye(terms.shape[1]), weighted @ steps)


def _stretch(ridge: TransportMap, guide: SurrogateGradient, rng: np.random.Generator) -> Stretch:
    """Match the mean force and curvature over the whole posterior.

    A real subject's mode is a sharp dent in a wider basin, so its curvature is several times too great.
    The average curvature is minus the slope of force on position (Stein's lemma).
    """
    size, strain = len(ridge.mean), np.inf
    stretch = Stretch(np.zeros(size), np.eye(size), np.eye(size))
    for _ in range(_STRETCH_ROUNDS):
        probes = rng.standard_normal((max(_PROBES_PER_DIMENSION * size, 240) // 2, size))
        probes = np.concatenate([probes, -probes])
        forces = _forces(ridge.with_layers(stretch, *ridge.layers), guide, probes)
        forces *= _trust(forces)
        slope = forces.T @ probes / len(probes)
        values, vectors = np.linalg.eigh(np.eye(size) - (slope + slope.T) / 2)
        # Noise in the slope spreads the eigenvalues both ways, so only an excess of small ones counts.
        settled = 1 - values[0] < max(0.45, 0.8 * (values[-3:][0] - 1))
        # The slope's antisymmetric part is all noise, and its symmetric part has as much of it.
        noise_share = min(np.sum((slope - slope.T) ** 2) / (np.sum((slope + slope.T) ** 2) + 1e-300), 1.0)
        values = np.maximum(1 + (1 - noise_share if settled else 0.7) * (values - 1), 0.3)
        shift = 0.8 * (forces.mean(axis=0) @ vectors / values) @ vectors.T
        tries = [stretch.after(share * shift, (vectors * values ** (-share / 2)).T) for share in _STEP_SHARES]
        before, strain = strain, float(np.mean(forces**2))
        stretch = _least_strained([stretch, *tries], ridge, guide, rng) if strain > _GREAT_STRAIN else tries[0]
        if strain > (0.8 if settled else 0.95) * before or (settled and strain < _LITTLE_STRAIN):
            break
    return stretch


def _least_strained(tries: list[Map], rest: TransportMap, guide: SurrogateGradient, rng: np.random.Generator) -> Map:
    """The first layer for `rest` under which fresh probes feel the least force. Newton's step can overshoot."""
    probes = rng.standard_normal((2 * _PROBES_AT_ONCE, len(rest.mean)))
    forces = (_forces(rest.with_layers(own, *rest.layers), guide, probes) for own in tries)
    return tries[int(np.argmin([np.log1p(np.vecdot(own, own)).mean() for own in forces]))]


def _forces(ridge: TransportMap, guide: SurrogateGradient, probes: Array) -> Array:
    """The gradient at whitened points, less that of a standard normal."""
    found = [guide.gradient(ridge, part) for part in np.array_split(probes, len(probes) // _PROBES_AT_ONCE + 1)]
    return np.nan_to_num(np.concatenate(found) + probes, posinf=0.0, neginf=0.0)


def _trust(forces: Array) -> Array:
    """Weights (b, 1) for the probes. A few land far off the ridge, and their forces would rule a regression."""
    lengths = np.linalg.norm(forces, axis=1, keepdims=True)
    return np.minimum(1.0, np.median(lengths) / np.maximum(lengths, 1e-30))


def _rms_length(vectors: Array) -> float:
    return float(np.sqrt(np.vecdot(vectors, vectors).mean()))


def _times(matrix: Array, vectors: Array) -> Array:
    return vectors @ matrix


def _along(axis: Array, vectors: Array) -> Array:
    return np.linalg.norm(vectors, axis=-1, keepdims=True) * axis
