"""Whether a model's intervals hold: hide parts of known shapes, fit the rest, and look."""

import math
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from tqdm import tqdm

from mcmc_shape.arrays import Array, as_ids, as_positive
from mcmc_shape.evaluators.correspondence import CorrespondenceEvaluator
from mcmc_shape.evaluators.surface import SurfaceEvaluator
from mcmc_shape.fitting.conflicts import DataConflictWarning
from mcmc_shape.fitting.fit import fit
from mcmc_shape.fitting.hiding import PATTERNS, Pattern, fixed_pattern, named_pattern
from mcmc_shape.geometry.landmarks import Landmarks
from mcmc_shape.geometry.mesh import Mesh, describe_domain
from mcmc_shape.geometry.pose import align
from mcmc_shape.models.base import Model
from mcmc_shape.models.building import analyse, build_model
from mcmc_shape.models.correspondence import check_correspondence
from mcmc_shape.models.missing import fill_roughly
from mcmc_shape.models.pca import number_subjects
from mcmc_shape.models.training import NEEDS_REGISTRATION, Shapes, gather

LEVELS = (0.5, 0.8, 0.9, 0.95, 0.99)
FORMAT_VERSION = 1
# Of a dense shape, a random choice of this many points is given as landmarks, and of this many scored.
_MOST_SEEN, _MOST_SCORED = 500, 200
_DEFAULT_NOISE = 0.01
_MOST_TRIALS = 100_000
# Coverage is called wrong if it misses the level by this much, and by two standard errors.
_TOLERANCE = 0.05


@dataclass(frozen=True, eq=False)
class Calibration:
    """`coverage[i]` is the share of hidden points that lay within their credible region at `levels[i]`.

    `coverage_error` is its standard error, from how the subjects differ; NaN with one subject. `error` is the mean
    distance from a hidden point to its prediction, and `subject_errors` that for each subject, NaN if not tested.
    `conflicts` of the `fits` found that the data contradict the model. `patterns` has each way of hiding by itself.
    """

    levels: Array
    coverage: Array
    coverage_error: Array
    error: float
    subject_errors: Array
    fits: int
    conflicts: int
    patterns: dict[str, "Calibration"] = field(default_factory=dict)

    @property
    def honest(self) -> bool:
        """False if, for any way of hiding, the regions nearest to 90% clearly cover too little."""
        return all(part._judgement() != "too narrow" for part in self.patterns.values() or [self])

    def to_dict(self) -> dict[str, Any]:
        def plain(values: Array) -> list[float | None]:
            return [value if math.isfinite(value) else None for value in values.tolist()]

        found = {
            name: plain(getattr(self, name)) for name in ("levels", "coverage", "coverage_error", "subject_errors")
        }
        numbers = {"error": self.error, "fits": self.fits, "conflicts": self.conflicts, "honest": self.honest}
        if not self.patterns:
            return found | numbers
        patterns = {name: part.to_dict() for name, part in self.patterns.items()}
        return {"format_version": FORMAT_VERSION, **found, **numbers, "patterns": patterns}

    def __str__(self) -> str:
        lines = [
            "Share of hidden points within their credible regions, ± its standard error",
            "hidden     fits  mean error"
            + "".join(f"{f'{100 * level:g}%':>10}" for level in self.levels)
            + "  intervals",
        ]
        for name, part in (self.patterns or {"": self}).items():
            pairs = zip(part.coverage, part.coverage_error, strict=True)
            cells = [f"{100 * share:.0f}%" + (f" ±{100 * error:.0f}" if error >= 0 else "") for share, error in pairs]
            shares = "".join(f"{cell:>10}" for cell in cells)
            lines.append(f"{name:<9}{part.fits:6}{part.error:12.3g}{shares}  {part._judgement()}")
        if self.conflicts:
            lines.append(f"In {self.conflicts} of the {self.fits} fits, the data contradicted the model.")
        return "\n".join(lines)

    def _judgement(self) -> str:
        row = np.abs(self.levels - 0.9).argmin()
        gap = self.coverage[row] - self.levels[row]
        if abs(gap) <= _TOLERANCE:
            return "hold"
        if not abs(gap) > 2 * self.coverage_error[row]:
            return "unclear"
        return "too narrow" if gap < 0 else "cautious"


class _Trial(NamedTuple):
    subject: int
    coverage: Array
    error: float
    conflict: bool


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
    draws: int = 250,
    progress: bool = True,
    seed: int | np.random.Generator | None = 0,
    **options: Any,
) -> Calibration:
    """Hide parts of known shapes, `fit` what is left, and report the error and the coverage of what was hidden.

    `calibrate(shapes)` cross-validates: each of `folds` groups of `subjects` is tested on a model rebuilt without it,
    by `build(points, cells, **options)`. `calibrate(model, shapes)` tests a model on shapes that it was not built
    from. `calibrate(model)` simulates the subjects, which shows the errors to expect if the model is right.

    Args:
        hide: "region", a third cut off by a random plane; "scattered", three quarters at random; "most", all but
            five or six spread points; or several of these. By default all three, or with `surface` a region.
        share: How much a region or a scattering hides.
        seen: In place of `hide`, the points that you can place: ids, names, or Landmarks on the model.
        surface: Fit what is left as a surface, without its correspondence, and not as landmarks.
        std: The noise that is added to the landmarks, and stated to the fit. By default 1% of the model's radius.
        trials: About how many fits to make for each way of hiding.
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
        count = trials if shapes is None else len(points)
        tested = rng.permutation(count)[:trials]
        cases: Iterator[tuple[int, Array, Model]] = (
            (index, source.sample(rng).points if shapes is None else points[index], source) for index in tested
        )
        n_points = source.n_points
    elif shapes is not None:
        raise ValueError("Give shapes, a model, or a model and then shapes. For cells, use cells=.")
    else:
        points, cells, names = gather(source, cells)
        groups = number_subjects(analyse(points, cells, scale=scale, align=aligned, check=check)[0], subjects)
        if groups.max() < 2:
            raise ValueError(f"Cross-validation needs at least 3 different subjects, not {groups.max() + 1}.")
        (count, n_points), tested = points.shape[:2], rng.permutation(len(points))[:trials]
        cases = _cross_validated(points, cells, groups, folds, tested, build, options)

    patterns = _patterns(hide, share, surface, None if seen is None else _as_seen(seen, source, names, n_points))
    test = _Test(shares, None if std is None else as_positive(std, "std"), surface, scale, aligned, draws, rng)
    repeats, found = max(round(trials / count), 1), defaultdict[str, list[_Trial]](list)
    for index, truth, model in tqdm(cases, "Calibrating", len(tested), False, delay=2, disable=not progress):
        # Chosen on the subject, a region would favour the points that happen to stick out.
        layout = np.where(np.isnan(truth), np.nan, model.mean)
        for name, pattern in patterns.items():
            found[name] += [test.run(index, truth, model, pattern(layout, rng)) for _ in range(repeats)]
    parts = {name: _summary(own, shares, count, {}) for name, own in found.items()}
    return _summary([trial for own in found.values() for trial in own], shares, count, parts)


@dataclass(frozen=True, eq=False)
class _Test:
    levels: Array
    std: float | None
    surface: bool
    scale: bool
    free_pose: bool
    draws: int
    rng: np.random.Generator

    def run(self, subject: int, truth: Array, model: Model, seen: Array) -> _Trial:
        hidden = self.rng.permutation(np.setdiff1d(np.flatnonzero(~np.isnan(truth[:, 0])), seen))[:_MOST_SCORED]
        if len(seen) < model.dim or not len(hidden):
            raise ValueError(
                f"Shape {subject} would have {len(seen)} points seen and {len(hidden)} hidden, but a test needs at "
                f"least {model.dim} and 1."
            )
        evaluator, start = self._scan(truth, model, seen) if self.surface else (self._clicks(truth, model, seen), None)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", DataConflictWarning)
            posterior = fit(
                model,
                evaluator,
                start=start,
                pose="free" if self.free_pose else "fixed",
                scale=self.scale,
                draws=self.draws,
                strict=False,
                progress=False,
                seed=self.rng,
            )
        if posterior.record.interrupted:
            raise KeyboardInterrupt
        levels: Any = self.levels[:, None]
        coverage = posterior.covers(truth[hidden], hidden, levels).mean(axis=1)
        error = np.linalg.norm(truth[hidden] - posterior.point_mean(hidden), axis=1).mean()
        return _Trial(subject, coverage, float(error), bool(posterior.record.conflicts))

    def _clicks(self, truth: Array, model: Model, seen: Array) -> Any:
        ids, std = self.rng.permutation(seen)[:_MOST_SEEN], self.std or _DEFAULT_NOISE * model.radius
        return CorrespondenceEvaluator(model, ids, self.rng.normal(truth[ids], std), std)

    def _scan(self, truth: Array, model: Model, seen: Array) -> tuple[Any, Any]:
        """What is left of the surface, and the rough pose that a few landmarks would give."""
        cells, numbers = model.mean_shape().surface_cells(), np.full(len(truth), -1)
        if cells is None:
            raise ValueError("A surface fit needs shapes with cells, but these are bare points.")
        numbers[seen] = np.arange(len(seen))
        scan = Mesh(truth[seen], numbers[cells][(numbers[cells] >= 0).all(axis=1)])
        return SurfaceEvaluator(model, scan, self.std), align(model.mean[seen], scan.points, scale=self.scale)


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
            check_correspondence(together, names, scale=scale)
        except ValueError as error:
            raise ValueError(f"{error} Shape {len(points)} is the model's mean.") from None


def _as_seen(seen: Any, source: Any, names: list[str] | None, n_points: int) -> Array:
    if isinstance(seen, Landmarks):
        if not isinstance(source, Model):
            raise ValueError("Landmarks can be placed only on a model that is given. For shapes, give ids or names.")
        return np.unique(source.locate(seen.points[seen.placed]).nearest)
    named = Landmarks(np.zeros((n_points, 2)), names)
    return np.unique(as_ids([named.index(key) if isinstance(key, str) else key for key in seen], n_points, "seen"))


def _patterns(hide: str | Sequence[str] | None, share: float | None, surface: bool, seen: Any) -> dict[str, Pattern]:
    if seen is not None:
        if hide is not None or share is not None:
            raise ValueError("Give either the points that are seen, or what to hide.")
        return {"the rest": fixed_pattern(seen)}
    chosen = [hide] if isinstance(hide, str) else list(hide or (["region"] if surface else PATTERNS))
    if surface and chosen != ["region"]:
        raise ValueError("For a surface fit, only a region can be hidden.")
    return {name: named_pattern(name, share) for name in chosen}


def _summary(trials: list[_Trial], levels: Array, count: int, patterns: dict[str, Calibration]) -> Calibration:
    owners, coverages, errors, conflicts = map(np.array, zip(*trials, strict=True))
    tested, subject_errors = np.unique(owners), np.full(count, np.nan)
    subject_errors[tested] = [errors[owners == index].mean() for index in tested]
    # A subject's points and trials are not independent, so the subjects are the sample.
    each = np.array([coverages[owners == index].mean(axis=0) for index in tested])
    spread = each.std(axis=0, ddof=1) / math.sqrt(len(each)) if len(each) > 1 else np.full(len(levels), np.nan)
    return Calibration(
        levels,
        each.mean(axis=0),
        spread,
        float(errors.mean()),
        subject_errors,
        len(trials),
        int(conflicts.sum()),
        patterns,
    )
