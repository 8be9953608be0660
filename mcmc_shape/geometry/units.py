"""Naming the change of length unit that explains a ratio of sizes."""

import math

UNITS = {
    1000.0: "millimetres and metres",
    100.0: "centimetres and metres",
    25.4: "millimetres and inches",
    10.0: "millimetres and centimetres",
    2.54: "centimetres and inches",
}
OTHER_SIZE = (
    "The subject is {:.3g} times the model's size. Check the unit or, if that is right, allow any size with scale=True."
)


def likely_units(ratio: float) -> tuple[float, str]:
    """The change of unit nearest to a target `ratio` times the model's size, and what to tell the user."""
    factor = min(UNITS, key=lambda factor: abs(math.log(factor) - abs(math.log(ratio))))
    size = f"{factor:g} times too {'large' if ratio > 1 else 'small'}"
    advice = f"The target is about {size} for the model, so the units probably differ ({UNITS[factor]})."
    return factor if ratio > 1 else 1 / factor, advice
