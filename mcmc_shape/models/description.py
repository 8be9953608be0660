"""A model in a few facts, for notebooks and the report."""

import math
from typing import Any

import numpy as np

from mcmc_shape.display import Table


def model_table(model: Any) -> Table:
    """A latent model's variation is that of its linearisation at the mean."""
    columns, unit = model.jacobian(np.zeros(model.rank)).reshape(-1, model.rank), model.unit or "model units"
    variances = np.linalg.eigvalsh(columns.T @ columns)[::-1].clip(0)
    total = variances.sum()
    rows = [
        ["Extent of the mean", " × ".join(f"{side:.4g}" for side in np.ptp(model.mean, axis=0)) + f" {unit}"],
        ["Std of a coordinate", f"{math.sqrt(total / model.mean.size):.3g} {unit}"],
        ["Std beyond the modes", f"{math.sqrt(model.noise_variance):.3g} {unit}"],
        ["Variance in the leading modes", ", ".join(f"{share:.0%}" for share in variances[:5] / (total or 1.0))],
        ["Modes for 95% of the variance", f"{np.searchsorted(variances.cumsum(), 0.95 * total) + 1} of {model.rank}"],
    ]
    return Table([], rows)
