import numpy as np
import pytest
from scipy import stats

from mcmc_shape.sampling.normals import standard_normals
from tests.support.invariance import SOUND


def test_the_values_are_normal_also_in_the_tails(rng):
    values = standard_normals((400_001,), rng)
    edges = np.array([-np.inf, -4, -3, *np.linspace(-2, 2, 41), 3, 4, np.inf])
    assert stats.chisquare(np.histogram(values, edges)[0], np.diff(stats.norm.cdf(edges)) * len(values)).pvalue > SOUND


def test_the_two_values_of_a_pair_are_independent(rng):
    pairs = np.array([standard_normals((2,), rng) for _ in range(3000)])
    cells = np.histogram2d(*stats.norm.cdf(pairs).T, bins=5, range=[[0, 1], [0, 1]])[0]
    assert stats.chisquare(cells.ravel()).pvalue > SOUND


@pytest.mark.parametrize("shape", [(0, 3), (5, 0), (1,), (3, 7)])
def test_any_shape_is_filled(shape, rng):
    assert standard_normals(shape, rng).shape == shape
