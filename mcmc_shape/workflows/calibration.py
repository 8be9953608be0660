"""Whether a model's intervals hold: hide parts of known shapes, fit the rest, and look."""

import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from tqdm import tqdm

from mcmc_shape.arrays import Array, as_ids, as_positive
from mcmc_shape.geometry.landmarks import Landmarks
from mcmc_shape.geometry.mesh import describe_domain
from mcmc_shape.geometry.pose import align
from mcmc_shape.models.base import Model
from mcmc_shape.models.building.correspondence import check_correspondence
from mcmc_shape.models.building.from_shapes import analyse, build_model
from mcmc_shape.models.building.missing import fill_roughly
from mcmc_shape.models.building.pca import number_labels, number_subjects
from mcmc_shape.models.building.procrustes import pose_directions
from mcmc_shape.models.building.training import NEEDS_REGISTRATION, Shapes, gather
from mcmc_shape.workflows.coverage import Calibration, Trial, pool
from mcmc_shape.workflows.hiding import choose_patterns
from mcmc_shape.workflows.trials import Tester

LEVELS = (0.5, 0.8, 0.9, 0.95, 0.99)
_MOST_TRIALS = 100_000


def calibrate(
    source: Model | Shapes,
    shapes: Shapes | None = None,
    *,
    cells: ArrayLike | None = None,
    hide: str | Sequence[str] | None = None,
    share: float | None = None,
    seen: ArrayLike | Sequence[str] | Landmarks | None = None,
    surface: bool = False,
    std: float | None = None,
    levels: ArrayLike = LEVELS,
    trials: int = 30,
    folds: int = 10,
    subjects: Iterable[object] | None = None,
    build: Callable[..., Model] = build_model,
    check: bool = True,
    discrepancy: bool = True,
    draws: int = 250,
    progress: bool = True,
    seed: int | np.random.Generator | None = 0,
    **options: Any,
) -> Calibration:
    """Hide parts of known shapes, `fit` what is left, and report the error, coverage and interval score of the rest.

    `calibrate(shapes)` cross-validates: each of `folds` groups of `subjects` is tested on a model rebuilt without it,
    by `build(points, cells, **options)`. `calibrate(model, shapes)` tests a model on shapes that it was not built
    from. `calibrate(model)` simulates the subjects, which shows the errors to expect if the model is right.

    Args:
        hide: "region", a third cut off by a random plane; "scattered", three quarters at random; "most", all but
            five or six spread points; or several of these. By default all three, or with `surface` a region.
        share: How much a region or a scattering hides.
        seen: In place of `hide`, the points that you can place: ids, names, or Landmarks on the model.
        surface: Fit what is left as a scan, and not as landmarks: noisy points in a random pose, with no start.
        std: The noise that is added to the landmarks, and stated to the fit. By default 1% of the model's radius.
            A scan's is by default 0.5%, which the fit has to infer.
        trials: About how many fits to make for each way of hiding.
        discrepancy: As for `fit`. False takes the model at its word.
        draws: Draws per chain in each fit.
        options: For `build`. `scale=True` also fits a size, and `align=False` holds the pose.
    """
    shares = np.atleast_1d(np.asarray(levels, dtype=np.float64))
    if shares.ndim != 1 or not len(shares) or not ((shares > 0) & (shares < 1)).all():
        raise ValueError(f"levels must be probabilities such as 0.9, but they are {shares.tolist()}.")
    for name, value, least in (("trials", trials, 1), ("folds", folds, 2), ("draws", draws, 10)):
        if not isinstance(value, int | np.integer) or not least <= value <= _MOST_TRIALS:
            raise ValueError(f"{name} must be a whole number from {least} to {_MOST_TRIALS:,}, but it is {value!r}.")
    rng, names = np.random.default_rng(seed), None
    scale, aligned = bool(options.get("scale")), options.get("align", True)

    points: Any
    if isinstance(source, Model):
        if unused := sorted(options.keys() - {"scale", "align"}):
            raise ValueError(f"A model that is given is not rebuilt, so it takes no {', '.join(unused)}.")
        if shapes is not None:
            points, _, names = gather(shapes, fewest=1)
            _check_against(source, points, names, scale, check)
            if _lie_in_modes(source, points[:trials]):
                warnings.warn(
                    "The model seems to have been built from these shapes, so the figures flatter it. "
                    "Give the shapes alone, to test each on a model built without it.",
                    stacklevel=2,
                )
        count = trials if shapes is None else len(points)
        tested = rng.permutation(count)[:trials]
        cases: Iterator[tuple[int, Array, Model]] = (
            (index, source.sample(rng).points if shapes is None else points[index], source) for index in tested
        )
        n_points, groups = source.n_points, np.arange(count)
        if subjects is not None and shapes is not None:
            groups = number_labels(subjects, count)
    elif shapes is not None:
        raise ValueError("Give shapes, a model, or a model and then shapes. For cells, use cells=.")
    else:
        points, cells, names = gather(source, cells)
        groups = number_subjects(analyse(points, cells, scale=scale, align=aligned, check=check)[0], subjects)
        if groups.max() < 2:
            raise ValueError(f"Cross-validation needs at least 3 different subjects, not {groups.max() + 1}.")
        (count, n_points), tested = points.shape[:2], rng.permutation(len(points))[:trials]
        cases = _cross_validated(points, cells, groups, folds, tested, build, options)

    patterns = choose_patterns(hide, share, surface, None if seen is None else _as_seen(seen, source, names, n_points))
    std = None if std is None else as_positive(std, "std")
    discrepancy = discrepancy and not (isinstance(source, Model) and shapes is None)  # Simulated subjects have none.
    test = Tester(shares, std, bool(surface), scale, aligned, discrepancy, draws, rng)
    repeats, found = max(round(trials / count), 1), defaultdict[str, list[Trial]](list)
    for index, truth, model in tqdm(cases, "Calibrating", len(tested), False, delay=2, disable=not progress):
        # Chosen on the subject, a region would favour the points that happen to stick out.
        layout = np.where(np.isnan(truth), np.nan, model.mean)
        for name, pattern in patterns.items():
            found[name] += [test.run(index, truth, model, pattern(layout, rng)) for _ in range(repeats)]
    parts = {name: pool(own, shares, groups, test.surface, {}) for name, own in found.items()}
    return pool([trial for own in found.values() for trial in own], shares, groups, test.surface, parts)


def _cross_validated(
    points: Array, cells: Any, groups: Array, folds: int, tested: Array, build: Callable[..., Model], options: Any
) -> Iterator[tuple[int, Array, Model]]:
    for fold in np.unique(groups[tested] % folds):
        kept = groups % folds != fold
        known = {"subjects": groups[kept], "check": False} if build is build_model else {}
        if len(set(groups[kept])) < 2:
            raise ValueError(f"With {folds} folds, a model would be built from one subject. Use more folds.")
        model = build(points[kept], cells, **known, **options)
        yield from ((index, points[index], model) for index in tested[~kept[tested]])


def _check_against(model: Model, points: Array, names: list[str] | None, scale: bool, check: bool) -> None:
    if points.shape[1:] != model.mean.shape:
        raise ValueError(
            f"The shapes have {describe_domain(points[0], None)}, but the model {describe_domain(model.mean, None)}. "
            + NEEDS_REGISTRATION
        )
    if check:
        together = np.concatenate([points, model.mean[None]])
        if (missing := np.isnan(together[..., 0])).any():
            fill_roughly(together, missing)
        try:
            check_correspondence(together, names, scale=scale, missing=missing)
        except ValueError as error:
            raise ValueError(f"{error} Shape {len(points)} is the model's mean.") from None


def _lie_in_modes(model: Model, shapes: Array) -> bool:
    """Whether the modes reach some of the shapes far more closely than they would a new subject."""
    rows = np.arange(model.n_points)[:: max(model.n_points // model.rank // 2, 1)]
    if model.guessed or model.rank + 10 > len(rows) * model.dim:
        return False
    mean, modes = model.mean[rows], model.jacobian(np.zeros(model.rank))[rows].reshape(-1, model.rank)
    whole = shapes[~np.isnan(shapes).any(axis=(1, 2))]
    gaps = np.reshape([align(shape, model.mean).apply(shape[rows]) - mean for shape in whole], (-1, mean.size)).T
    span = np.linalg.qr(np.hstack([modes, pose_directions(mean, scale=True)]))[0]
    squares = ((gaps - span @ (span.T @ gaps)) ** 2).sum(axis=0)
    return bool((squares < 1e-3 * model.noise_variance * (mean.size - span.shape[1])).any())


def _as_seen(seen: Any, source: Any, names: list[str] | None, n_points: int) -> Array:
    if isinstance(seen, Landmarks):
        if not isinstance(source, Model):
            raise ValueError("Landmarks can be placed only on a model that is given. For shapes, give ids or names.")
        return np.unique(source.locate(seen.points[seen.placed]).nearest)
    named = Landmarks(np.zeros((n_points, 2)), names)
    return np.unique(as_ids([named.index(key) if isinstance(key, str) else key for key in seen], n_points, "seen"))
