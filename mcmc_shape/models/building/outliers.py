"""Refusing a training landmark that stands for a missing one, or lies far from where all the others put it."""

import numpy as np

from mcmc_shape.arrays import Array
from mcmc_shape.models.building.missing import fill_roughly

_NINES = np.round([10**digits - last for digits in range(2, 9) for last in (1, 0.1, 0.01, 0.001)], 3)
_FEWEST_SHAPES, _ROUNDS, _SHOWN = 5, 8, 6
# In radii: no landmark lies this far from the rest of its shape.
_BEYOND_REACH = 10.0
# How many times its usual error a point must miss by, and how many radii: if it reads like a code, and otherwise.
_CODE, _MISPLACED = (4.0, 0.05), (8.0, 0.5)


def reads_as_code(shapes: Array) -> Array:
    """Whether each point is written as programs and people write a missing one: all 0, all -1 or all 9999."""
    codes = _is_even(shapes)
    codes[codes] = np.isin(np.abs(shapes[codes, 0]).round(3), [0, 1, *_NINES])
    return codes


def describe_outliers(shapes: Array, missing: Array, labels: list[str]) -> str:
    """A message that names the stray points, or nothing. `shapes` (count, n, d) has its gaps `missing` filled."""
    codes = reads_as_code(shapes) & ~missing
    # A TPS file's SCALE multiplies a code too, and a code may stand for one coordinate.
    suspect = (_is_even(shapes) | np.isin(np.abs(shapes).round(3), _NINES).any(axis=2)) & ~missing
    coded = _beyond_reach(shapes, suspect, ~suspect & ~missing)
    misplaced = np.zeros_like(coded)
    if not coded.any() and shapes.shape[1] > shapes.shape[2] + 1:
        # A landmark that is at the origin on every shape is where they were registered.
        codes &= (~codes & ~missing).any(axis=0)
        codes &= (~codes & ~missing).sum(axis=1, keepdims=True) > shapes.shape[2]
        errors = np.where(missing, 0.0, _errors(shapes, missing | codes))
        sound = np.where(missing | codes, np.nan, errors)
        usual = np.maximum(np.nanmedian(sound, axis=0), np.nanmedian(sound, axis=1, keepdims=True))
        coded = codes & (errors > np.maximum(_CODE[0] * usual, _CODE[1]))
        if len(shapes) >= _FEWEST_SHAPES:
            # A landmark may vary widely, as the tip of a tail does, or differ in a rare species.
            usual = np.maximum(usual, np.sort(np.nan_to_num(sound), axis=0)[-2 - len(shapes) // 50])
            # Two errors of a size are more likely a swap.
            alone = errors > 3 * np.sort(errors, axis=1)[:, -2:-1]
            misplaced = alone & (errors > np.maximum(_MISPLACED[0] * usual, _MISPLACED[1]))
    if coded.any():
        coded |= codes & np.isin(shapes[..., 0], shapes[coded, 0])  # Also where it happens to lie near its place.
        return (
            f"{_places(coded, shapes, labels)}, which is probably a code for a missing landmark. "
            "Write NA in its place, or leave it out."
        )
    if misplaced.any():
        return (
            f"{_places(misplaced, shapes, labels)}, far from where the other shapes put it. "
            "Place it again, or write NA in its place."
        )
    return ""


def _is_even(shapes: Array) -> Array:
    """Whether each point's coordinates are equal but for their signs, which reading a file in RAS changes."""
    first = np.abs(shapes[..., 0])
    return (first == np.abs(shapes[..., 1])) & (first == np.abs(shapes[..., -1]))


def _beyond_reach(shapes: Array, suspect: Array, sound: Array) -> Array:
    far = np.zeros_like(suspect)
    for index in np.flatnonzero(suspect.any(axis=1) & (sound.sum(axis=1) > shapes.shape[2])):
        squares = ((shapes[index] - shapes[index, sound[index]].mean(axis=0)) ** 2).sum(axis=1)
        far[index] = suspect[index] & (squares > _BEYOND_REACH**2 * squares[sound[index]].mean())
    return far


def _errors(shapes: Array, ignored: Array) -> Array:
    """Each point's distance (count, n) from the median shape, in that shape's radii.

    The alignment is reweighted, so that one point cannot pull it, and may reflect, so that a mirror image passes.
    """
    filled = shapes
    if ignored.any():
        fill_roughly(filled := np.where(ignored[..., None], np.nan, shapes), ignored, mirror=True)
    squares = ((filled - np.median(filled, axis=1, keepdims=True)) ** 2).sum(axis=2)
    spread = np.median(squares, axis=1, keepdims=True) + 1e-300
    reference = filled[(squares / spread).max(axis=1).argsort()[len(shapes) // 4]]
    squares = (squares / spread / 4) ** 2
    for _ in range(_ROUNDS):
        reference = reference - reference.mean(axis=0)
        reference /= np.sqrt((reference**2).sum(axis=1).mean())
        weights = ~ignored / (squares + 4 * np.median(squares, axis=1, keepdims=True) + 1e-12) ** 2
        weights = (weights / weights.sum(axis=1, keepdims=True))[..., None]
        own, middle = (weights * filled).sum(axis=1, keepdims=True), (weights * reference).sum(axis=1, keepdims=True)
        left, strengths, right = np.linalg.svd((weights * (filled - own)).mT @ (reference - middle))
        factors = (weights * (reference - middle) ** 2).sum(axis=(1, 2)) / (strengths.sum(axis=1) + 1e-300)
        matrices = factors[:, None, None] * left @ right
        squares = (((shapes - own) @ matrices + middle - reference) ** 2).sum(axis=2)
        reference = np.median((filled - own) @ matrices + middle, axis=0)
    return np.sqrt(squares)


def _places(strays: Array, shapes: Array, labels: list[str]) -> str:
    found = np.argwhere(strays)
    parts = [
        f"shape {index} has {labels[row]} at ({', '.join(f'{x:g}' for x in shapes[index, row])})"
        for index, row in found[:_SHOWN]
    ]
    text = "; ".join(parts) + f"; and so on for {len(found) - _SHOWN} more" * (len(found) > _SHOWN)
    return "S" + text[1:].replace(" has", " (counting from 0) has", 1)
