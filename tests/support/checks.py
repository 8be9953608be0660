"""Comparisons whose tolerance comes from Monte Carlo error, and finite differences."""

import numpy as np
from arviz_stats.base import array_stats

MOST_Z = 4.8
"""Among a hundred comparisons of right answers, the largest z-score passes this once in 6,000 times."""


def _mean_and_error(values):
    """Of chains (chain, draw, k), allowing for autocorrelation, or of independent draws (draw, k)."""
    if values.ndim == 2:
        return values.mean(axis=0), values.std(axis=0) / np.sqrt(len(values))
    return values.mean(axis=(0, 1)), array_stats.mcse(np.ascontiguousarray(np.moveaxis(values, 2, 0)))


def largest_z(values, mean, std, mean_error=0.0, std_error=0.0):
    """How many standard errors the draws' means and stds are from these, which may have errors of their own."""
    found, error = _mean_and_error(values)
    variance, variance_error = _mean_and_error((values - found) ** 2)
    by_mean = (found - mean) / np.hypot(error, mean_error)
    by_std = (np.sqrt(variance) - std) / np.hypot(variance_error / (2 * np.sqrt(variance)), std_error)
    return np.abs([by_mean, by_std]).max()


def largest_z_between(values, reference):
    """`largest_z` against other draws."""
    mean, mean_error = _mean_and_error(reference)
    variance, variance_error = _mean_and_error((reference - mean) ** 2)
    return largest_z(values, mean, np.sqrt(variance), mean_error, variance_error / (2 * np.sqrt(variance)))


def flat_points(posterior, where):
    """(chain, draw, coordinates) of these points."""
    return posterior.points(where).reshape(posterior.n_chains, posterior.n_draws, -1)


def finite_differences(function, point, step=1e-5):
    """Central differences of `function`, with the axes of `point` last."""
    shifts = step * np.eye(point.size).reshape(-1, *point.shape)
    slopes = np.array([(function(point + shift) - function(point - shift)) / (2 * step) for shift in shifts])
    return np.moveaxis(slopes, 0, -1).reshape(slopes.shape[1:] + point.shape)
