"""Latent models as plain arrays and numbers, for their own files and inside a posterior's."""

from typing import Any

from mcmc_shape.arrays import Array
from mcmc_shape.models.latent import LatentModel, Process

FORMAT, FORMAT_VERSION = "latent model", 1
_PROCESS_ARRAYS = ("inputs", "lengthscales", "offset", "weights", "reduction", "center", "spread")
_NUMBERS = ("residual_variance", "noise_variance")


def latent_to_parts(model: LatentModel) -> tuple[dict[str, Any], dict[str, Array]]:
    numbers = {"variance": model.process.variance} | {name: getattr(model, name) for name in _NUMBERS}
    arrays = {name: getattr(model.process, name) for name in _PROCESS_ARRAYS}
    arrays |= {"residual": model.residual, "size_slopes": model.size_slopes, "pivot": model.pivot}
    return numbers, arrays if model.cells is None else {**arrays, "cells": model.cells}


def latent_from_parts(numbers: dict[str, Any], tree: Any, prefix: str = "") -> LatentModel:
    """`tree` is an open file that holds the arrays, under names that start with `prefix`."""
    process = Process(variance=numbers["variance"], **{name: tree.array(prefix + name) for name in _PROCESS_ARRAYS})
    return LatentModel(
        process,
        tree.array(prefix + "cells") if prefix + "cells" in tree else None,
        tree.array(prefix + "residual"),
        size_slopes=tree.array(prefix + "size_slopes"),
        pivot=tree.array(prefix + "pivot"),
        **{name: numbers[name] for name in _NUMBERS},
    )
