"""The colours and words that all pictures share. Nothing here needs a plotting library."""

import math
from typing import Any

import numpy as np

from mcmc_shape.arrays import Array

# Okabe and Ito's palette, which stays distinct under the common kinds of colour blindness.
BLUE, ORANGE, GREEN, PINK, SKY, RED = "#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00"
INK, GREY, BONE = "#222222", "#8A8A8A", "#E8E4DA"
SERIES = (BLUE, ORANGE, GREEN, PINK, SKY, RED, INK, GREY)
DIVERGING = (BLUE, "#8CC4E4", "#F2F2F2", "#F0B078", "#B84A00")


def series_colour(index: int) -> str:
    return SERIES[index % len(SERIES)]


def length_unit(model: Any) -> str:
    return getattr(model, "unit", None) or "model units"


def y_runs_down(shape: Any) -> bool:
    """Outlines come from images, whose rows run down. Bare landmarks in 2D have y up, as TPS files do."""
    return shape.dim == 2 and shape.cells is not None


def with_unit(label: str, unit: str) -> str:
    return label if not unit else f"{label} in {unit}" if label.endswith(")") else f"{label} ({unit})"


def caution(posterior: Any) -> str:
    """What a picture must say of a posterior that cannot be relied on; otherwise nothing."""
    if posterior.record.conflicts:
        return "The data contradict the model: do not rely on this fit"
    return "" if posterior.converged else "Not converged: do not rely on this fit"


def round_length(most: float) -> float:
    """The largest of 1, 2 or 5 times a power of ten that does not exceed `most`."""
    power = 10.0 ** math.floor(math.log10(most))
    return power * max(step for step in (1, 2, 5) if step == 1 or step * power <= most)


def histogram(values: Array) -> tuple[Array, Array]:
    """Densities and the edges of their bins."""
    return np.histogram(values, int(np.clip(math.sqrt(values.size) / 2, 5, 40)), density=True)
