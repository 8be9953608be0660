"""Generated label images of a lumpy shape."""

import numpy as np

import mcmc_shape as ms
from tests.models.examples import raw_scan


def labelled(dim, rng, size=1.0):
    """A label image whose labels 1 and 2 make up a `raw_scan`, beside a label 3 that does not; and that scan."""
    scan, _ = raw_scan(dim, rng, size)
    spacing, low = np.array([2.5, 2.0, 3.0] if dim == 3 else [0.5, 0.7]), scan.points.min(axis=0) - 12
    counts = ((scan.points.max(axis=0) + 12 - low) / spacing).astype(int)
    grid = ms.Image(np.zeros(counts[::-1], np.uint8), low, spacing)
    values = ms.label_map(scan, grid).array.astype(np.uint8)
    values[: len(values) // 2] *= 2
    values[:2] = 3
    return grid.with_array(values), scan
