import numpy as np
import pytest

from mcmc_shape.posterior.residuals import signed_distances
from tests.support.volumes import pebble


def test_residuals_are_measured_from_the_curved_surface_if_the_fit_found_one(rng):
    turns, seen = np.linspace(0, 2 * np.pi, 40, endpoint=False), rng.uniform(0, 2 * np.pi, 4000)
    corners, scan = (100 * np.column_stack([np.cos(own), np.sin(own)]) for own in (turns, seen))
    outline, sagitta = pebble(2).mean_shape(), 100 * (1 - np.cos(np.pi / 40))
    flat, curved = (signed_distances(outline.with_points(corners, bulge), scan).mean() for bulge in (0, 1))
    assert (flat, curved) == pytest.approx((2 / 3 * sagitta, 0), abs=0.03 * sagitta)
