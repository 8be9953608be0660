"""Short names for content, which tell whether stored work still applies."""

import hashlib
import json
from pathlib import Path
from typing import Any

import numpy as np

from mcmc_shape.io.posterior import model_parts
from mcmc_shape.models.base import Model


def digest(*parts: Any) -> str:
    """Of anything that JSON can hold, and of NumPy's numbers and arrays."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=_plain).encode()).hexdigest()[:24]


def model_digest(model: Model) -> str:
    numbers, arrays = model_parts(model)
    return digest(numbers, {name: np.ascontiguousarray(array) for name, array in arrays.items() if array is not None})


def _plain(value: Any) -> Any:
    if not value.ndim:
        return value.item()
    return value.shape, hashlib.sha256(np.ascontiguousarray(value).data).hexdigest()


def sha256(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
