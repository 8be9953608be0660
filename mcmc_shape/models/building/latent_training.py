"""Training a latent shape model with GPy. Nothing else needs GPy."""

import math
import warnings
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mcmc_shape.arrays import Array
from mcmc_shape.geometry.mesh import rms_radius
from mcmc_shape.models.building.from_shapes import analyse, build_model
from mcmc_shape.models.building.pca import Components, falling_eigenpairs
from mcmc_shape.models.building.training import Shapes, gather
from mcmc_shape.models.building.truncation import count_modes
from mcmc_shape.models.latent import LatentModel, Process

_FEWEST_SHAPES = 5
# Where training starts. From GPy's own defaults, the Bayesian model often ends as pure noise.
_LENGTHSCALE, _NOISE, _POSITION_VARIANCE = 3.0, 0.1, 0.1
# As shares of the data's variance: the noise that counts as a collapse, and the least, which keeps matrices invertible.
_COLLAPSED, _LEAST_NOISE = 0.9, 1e-4
# The residual keeps this share of its variance as deformations, and the rest as independent noise. If few
# deformations hold that share, the next are smooth too, and cheap to keep.
_RESIDUAL_SHARE, _FEWEST_COLUMNS = 0.98, 20
_PRIOR_DRAWS, _HELD_ITERATIONS = 2000, 60


def build_latent_model(
    shapes: Shapes,
    cells: ArrayLike | None = None,
    latent_dim: int = 8,
    *,
    bayesian: bool = True,
    inducing: int = 30,
    max_iters: int = 500,
    subjects: Iterable[object] | None = None,
    check: bool = True,
) -> LatentModel:
    """Align shapes in correspondence, and learn a GPLVM of them with an ARD kernel and `latent_dim` dimensions.

    A shape may hold several outlines, such as both bones of a joint. The Bayesian GPLVM has `inducing` inducing
    points; `bayesian=False` gives the plain one. `shapes`, `subjects` and `check` are as for `build_model`.
    """
    for name, value in [("latent_dim", latent_dim), ("inducing", inducing), ("max_iters", max_iters)]:
        if not isinstance(value, int | np.integer) or value < 1:
            raise ValueError(f"{name} must be a whole number, at least 1, but it is {value!r}.")
    points, cells, _ = gather(shapes, cells)
    if len(points) < (needed := max(latent_dim + 2, _FEWEST_SHAPES)):
        raise ValueError(
            f"Too few training shapes: latent_dim={latent_dim} needs at least {needed}, but there are {len(points)}. "
            "Add shapes, lower latent_dim, or use build_model."
        )
    components = analyse(points, cells, scale=True, align=True, check=check)[0]
    if len(components.variances) < latent_dim:
        raise ValueError(
            f"These shapes vary in only {len(components.variances)} ways once aligned, so latent_dim can be at most "
            f"that, not {latent_dim}."
        )
    trained, unit = train_gplvm(components, len(points), latent_dim, inducing if bayesian else None, max_iters)
    process = process_of(trained, components.mean, unit)
    positions = _positions(trained)[0]

    # The linear model's further columns are what leaving subjects out shows to lie beyond all the training shapes.
    linear = build_model(points, cells, scale=True, subjects=subjects, check=False)
    beyond = linear.basis.reshape(linear.mean.size, -1)[:, len(components.variances) :]
    within = _unexplained(trained, process, unit, components.directions)
    # The mean of N shapes is itself uncertain, with 1/N of their covariance.
    of_mean = components.directions * np.sqrt(components.variances / len(points))
    columns = np.hstack([within, of_mean, beyond])
    variances, vectors = falling_eigenpairs(columns.T @ columns)
    count = max(count_modes(variances, None, _RESIDUAL_SHARE), count_modes(variances[:_FEWEST_COLUMNS], None, 1 - 1e-6))
    return LatentModel(
        process,
        cells,
        (columns @ vectors[:, :count]).reshape(*components.mean.shape, count),
        residual_variance=float(variances[:count].sum() / components.mean.size),
        size_slopes=_size_slopes(
            points, components.mean, np.linalg.solve(process.spread, (positions - process.center).T).T
        ),
        pivot=components.mean.mean(axis=0),
        noise_variance=linear.noise_variance + float(variances[count:].sum() / components.mean.size),
    )


def train_gplvm(
    components: Components, count: int, latent_dim: int, inducing: int | None, max_iters: int
) -> tuple[Any, float]:
    """GPy's model of the `count` aligned shapes, and the length that was divided out to give them unit variance."""
    scores = components.scores.reshape(components.copies, count, -1).mean(axis=0)
    data = scores @ components.directions.T
    unit = float(data.std())
    # With few shapes, the noise can swallow them before their positions settle. Then it is held at first.
    for held in (False, True):
        model = _untrained(data / unit, scores[:, :latent_dim] / scores[:, :latent_dim].std(axis=0), inducing)
        with warnings.catch_warnings(), np.errstate(all="ignore"):  # The line search probes values that overflow.
            warnings.simplefilter("ignore")
            if held:
                model.likelihood.variance.fix()
                model.kern.variance.fix()
                model.optimize(max_iters=_HELD_ITERATIONS)
                model.unfix()
            model.optimize(max_iters=max_iters)
        if (noise := float(model.likelihood.variance[0])) < _COLLAPSED:
            return model, unit
    raise ValueError(
        f"Training collapsed: the latent model takes {min(noise, 1):.0%} of the shapes' variation for noise. "
        "Check that they are in correspondence. With few shapes, try the plain GPLVM (not bayesian) or a linear model."
    )


def _untrained(data: Array, positions: Array, inducing: int | None) -> Any:
    import GPy

    count, latent_dim = positions.shape
    kernel = GPy.kern.RBF(latent_dim, lengthscale=np.full(latent_dim, _LENGTHSCALE), ARD=True)
    if inducing is None:
        model = GPy.models.GPLVM(data, latent_dim, X=positions, kernel=kernel)
    else:
        inputs = positions[np.random.default_rng(0).permutation(count)[:inducing]]
        spreads = np.full(positions.shape, _POSITION_VARIANCE)
        model = GPy.models.BayesianGPLVM(
            data, latent_dim, X=positions, X_variance=spreads, num_inducing=len(inputs), Z=inputs, kernel=kernel
        )
    model.likelihood.variance = _NOISE
    model.likelihood.variance.constrain_bounded(_LEAST_NOISE, 2.0, warning=False)
    return model


def process_of(model: Any, mean: Array, unit: float) -> Process:
    """The arrays that GPy predicts from, for data (shape − mean)/unit."""
    positions, variances = _positions(model)
    height = float(model.kern.variance[0])
    covariance = np.atleast_2d(np.cov(positions.T)) + np.diag(variances)
    reduction = np.asarray(model.posterior.woodbury_inv)
    return Process(
        inputs=np.array(model.Z if hasattr(model, "Z") else model.X),
        lengthscales=np.array(model.kern.lengthscale),
        offset=mean,
        weights=unit * height * np.ascontiguousarray(model.posterior.woodbury_vector).reshape(-1, *mean.shape),
        variance=unit**2 * height,
        reduction=(unit * height) ** 2 * (reduction + reduction.T) / 2,
        center=positions.mean(axis=0),
        spread=np.linalg.cholesky(covariance + 1e-12 * np.eye(len(covariance))),
    )


def _positions(model: Any) -> tuple[Array, Array]:
    """The training shapes' latent positions, and their average variance on each axis."""
    if hasattr(model, "Z"):
        return np.array(model.X.mean), np.array(model.X.variance).mean(axis=0)
    return np.array(model.X), np.zeros(model.input_dim)


def _unexplained(model: Any, process: Process, unit: float, directions: Array) -> Array:
    """Columns for what μ leaves of the training shapes, and for any variance that the model would still lack.

    The process shrinks shapes towards their mean, so its draws and its errors together vary less than the data.
    """
    positions = _positions(model)[0]
    weights, scores = process.rows @ directions, unit * np.asarray(model.Y) @ directions
    # With few shapes μ bends to pass through each, so the errors that count are those with each left out.
    precision = np.linalg.inv(model.kern.K(positions) + float(model.likelihood.variance[0]) * np.eye(len(scores)))
    options = scores - process.kernel(positions)[0] @ weights, precision @ scores / precision.diagonal()[:, None]
    errors = max(options, key=lambda own: np.vdot(own, own)) / math.sqrt(len(scores) - 1)
    draws = np.random.default_rng(0).standard_normal((_PRIOR_DRAWS, len(process.center)))
    drawn = process.kernel(process.center + draws @ process.spread.T)[0] @ weights
    values, vectors = np.linalg.eigh(np.atleast_2d(np.cov(scores.T) - np.cov(drawn.T)) - errors.T @ errors)
    return directions @ np.hstack([errors.T, vectors[:, values > 0] * np.sqrt(values[values > 0])])


def _size_slopes(points: Array, mean: Array, whitened: Array) -> Array:
    """The regression of log size on the whitened latent positions, and then the std of its error on a new subject."""
    placed = ~np.isnan(points[..., 0])
    sizes = np.log([rms_radius(shape[own]) / rms_radius(mean[own]) for shape, own in zip(points, placed, strict=True)])
    # A ridge of one observation for each dimension keeps few shapes from explaining size by chance.
    solver = np.linalg.solve(whitened.T @ whitened + whitened.shape[1] * np.eye(whitened.shape[1]), whitened.T)
    slopes, leverage = solver @ sizes, np.vecdot(whitened, solver.T) + 1 / len(sizes)
    return np.append(slopes, np.sqrt(np.mean(((sizes - whitened @ slopes) / (1 - leverage)) ** 2)))
