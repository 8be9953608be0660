"""Pairing a model's landmarks with a target's."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from mcmc_shape.arrays import Array, as_points
from mcmc_shape.geometry.anchors import Anchors
from mcmc_shape.geometry.landmarks import Landmarks, list_names, pair_by_name
from mcmc_shape.geometry.noise import PointNoise
from mcmc_shape.models.base import Model
from mcmc_shape.models.labels import in_one_list


@dataclass(frozen=True, eq=False)
class Correspondences:
    """Places on a model, and where they were seen.

    If `inferred`, the size of the noise is unknown and `noise` has unit variance. `notes` says in
    plain words what was left out or assumed. `on_model` holds all the model's named landmarks.
    """

    names: list[str]
    anchors: Anchors
    target: Array
    noise: PointNoise
    inferred: bool
    notes: tuple[str, ...] = ()
    on_model: Landmarks | None = None

    def joined(self, other: "Correspondences") -> "Correspondences":
        """Both sets as one. Landmarks that were known only by their rows are numbered on."""
        names = self.names + other.names
        if all(name.isdigit() for name in names) and len(set(names)) < len(names):
            names = [str(row) for row in range(len(names))]
        sides = [side for side in (self.on_model, other.on_model) if side is not None]
        named = {name: point for side in sides for name, point in zip(side.names or [], side.points, strict=True)}
        parts = [(own.target, own.noise.axes, own.noise.variances) for own in (self, other)]
        target, axes, variances = map(np.concatenate, zip(*parts, strict=True))
        return Correspondences(
            names,
            Anchors.joined([self.anchors, other.anchors]),
            target,
            PointNoise(axes, variances),
            self.inferred,
            # What one set left out, the other may well have.
            tuple(note for note in self.notes if note in other.notes),
            Landmarks([*named.values()], [*named]) if named else None,
        )


def pair_landmarks(
    model: Model,
    on_model: Landmarks | ArrayLike,
    on_target: Landmarks | ArrayLike,
    std: ArrayLike | None = None,
    cov: ArrayLike | None = None,
    observed: ArrayLike | None = None,
) -> Correspondences:
    """Check and pair the two sides. `std`, `cov` and `observed` follow the target's order."""
    target, seen = _as_target(on_target, observed, model.dim)
    source = on_model if isinstance(on_model, Landmarks) else np.atleast_1d(on_model)
    model_rows, target_rows, notes = _pair_rows(source, target)
    labels = target.names or getattr(source, "names", None) or [str(row) for row in range(len(target))]
    placed = seen[target_rows].any(axis=1)
    if isinstance(source, Landmarks):
        placed &= ~np.isnan(source.points[model_rows]).any(axis=1)
    if not placed.any():
        raise ValueError("None of the landmarks is placed on both the model and the target.")
    if not placed.all():
        notes.append(f"Left out, as they are not placed: {list_names([labels[row] for row in target_rows[~placed]])}.")
    model_rows, target_rows = model_rows[placed], target_rows[placed]
    names = [labels[row] for row in target_rows]
    if observed is None and (partial := [labels[row] for row in target_rows if not seen[row].all()]):
        notes.append(f"Used in part, as some coordinates are unknown: {list_names(partial)}.")

    inferred = False
    if std is None and cov is None:
        cov = _stated_covariances(target, target_rows, labels, notes)
        inferred = cov is None
        std = 1.0 if inferred else None
    noise = PointNoise.parse(target.points.shape, std, cov, seen).select(target_rows)

    anchors = model.locate(source.select(model_rows) if isinstance(source, Landmarks) else source[model_rows])
    _check_on_model(model, anchors, names)
    named = source if isinstance(source, Landmarks) and source.names else None
    # A coordinate that was not seen has no weight, but needs some value near the others.
    points, seen = target.points[target_rows], seen[target_rows]
    typical = np.where(seen, points, 0.0).sum(axis=0) / np.maximum(seen.sum(axis=0), 1)
    return Correspondences(names, anchors, np.where(seen, points, typical), noise, inferred, tuple(notes), named)


def _as_target(given: Landmarks | ArrayLike, observed: ArrayLike | None, dim: int) -> tuple[Landmarks, Array]:
    """The target, and which of its coordinates count."""
    target = given if isinstance(given, Landmarks) else Landmarks(as_points(given, "The target", allow_nan=True))
    if target.dim != dim:
        raise ValueError(
            f"The target's landmarks have dimension {target.dim} ({target.dim}D), but the model is {dim}D."
        )
    seen = np.ones(target.points.shape, dtype=bool) if observed is None else np.array(observed)
    if seen.shape != target.points.shape or seen.dtype != bool:
        raise ValueError(
            f"`observed` must be booleans of shape {target.points.shape}, but it is {seen.dtype} of shape {seen.shape}."
        )
    return target, seen & ~np.isnan(target.points)


def _pair_rows(source: Landmarks | Array, target: Landmarks) -> tuple[Array, Array, list[str]]:
    if not isinstance(source, Landmarks) or source.names is None or target.names is None:
        if len(source) != len(target):
            raise ValueError(
                f"The model has {len(source)} landmarks and the target {len(target)}. Without names on both "
                "sides they are paired in order, so the counts must agree."
            )
        return np.arange(len(target)), np.arange(len(target)), []
    respelled = in_one_list(source.names, target.names)[1]
    model_rows, target_rows = pair_by_name(source.names, respelled, ("model's", "target's"))
    only_model = [source.names[row] for row in np.setdiff1d(np.arange(len(source)), model_rows)]
    only_target = [target.names[row] for row in np.setdiff1d(np.arange(len(target)), target_rows)]
    # Spare names on one side are a subset; on both, more likely one landmark spelled two ways.
    if only_model and only_target:
        raise ValueError(
            f"Some landmark names do not match: only the target has {list_names(only_target)}, and only the model "
            f"has {list_names(only_model)}. Rename them to agree, or remove those that have no partner."
            + " If their order is the same, pass `.points`."
            * (len(source) == len(target))
        )
    side, spare = ("model", only_model) if only_model else ("target", only_target)
    notes = [f"Left out, as only the {side} has them: {list_names(spare)}."] if spare else []
    for own, other in zip(model_rows, target_rows, strict=True):
        if respelled[other] != target.names[other]:
            notes.append(f"Paired by their numbers, as in {target.names[other]!r} with {source.names[own]!r}.")
            break
    return np.array(model_rows), np.array(target_rows), notes


def _stated_covariances(target: Landmarks, rows: Array, labels: list[str], notes: list[str]) -> Array | None:
    if target.covariances is None:
        return None
    if target.placeholder_covariances:
        notes.append("Every uncertainty is the default of 1, so the noise is inferred. To use it, give a std of 1.")
        return None
    blank = np.isnan(target.covariances).reshape(len(target), -1).min(axis=1)
    if blank[rows].all():
        return None
    if blank[rows].any():
        raise ValueError(
            f"Some landmarks state an uncertainty, but not {list_names([labels[row] for row in rows[blank[rows]]])}. "
            "State it for all of them, or give `std`."
        )
    return np.where(blank[:, None, None], np.eye(target.dim), target.covariances)


def _check_on_model(model: Model, anchors: Anchors, names: list[str]) -> None:
    gaps = np.linalg.norm(anchors.offsets, axis=1)
    if not gaps.any() or np.median(gaps) < 0.02 * model.radius:
        suspect = gaps.max() > model.radius
    else:
        half_turn = np.array([-1.0, -1.0, 1.0])[: model.dim]
        flipped = model.locate((anchors.interpolate(model.mean) + anchors.offsets) * half_turn)
        if len(gaps) > 3 and np.linalg.norm(flipped.offsets) < 0.1 * np.linalg.norm(gaps):
            raise ValueError(
                "The model's landmarks lie on the model only if x and y change sign: one is in RAS, the other in LPS. "
                "Say which the landmarks are in, with `read_landmarks(space=...)`."
            )
        suspect = gaps.max() > model.radius or np.median(gaps) > 0.4 * model.radius
    if suspect:
        raise ValueError(
            f"The model's landmarks do not lie on the model: {names[gaps.argmax()]!r} is {gaps.max():.3g} away, and "
            f"the model's radius is {model.radius:.3g}. They must be placed on its mean or reference, in its units. "
            "Were the model's and the target's landmarks exchanged?"
        )
