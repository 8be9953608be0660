"""How unusual a subject's shape is for the model."""

import numpy as np

from mcmc_shape.proposals.laplace import Laplace

_WORTH_SAYING = 95.0


def shape_percentile(laplace: Laplace) -> float:
    """The percentile of the mode's squared coefficients, among those of the model's subjects with such data.

    The mode's coefficients are N(0, I − their posterior covariance), so directions that the data leave open do not
    count. Their squares sum to a weighted χ², which is taken as the scaled χ² with the same two moments.
    """
    from scipy.special import chdtr

    chart = laplace.chart
    own, alpha = slice(chart.n_pose, chart.first_extra), chart.origin.coefficients
    spread = np.eye(len(alpha)) - laplace.covariance[own, own]
    mean, half_variance = np.trace(spread), np.vdot(spread, spread)
    if mean < 1e-6:
        return 50.0
    return 100 * float(chdtr(mean**2 / half_variance, alpha @ alpha * mean / half_variance))


def describe_unusualness(laplace: Laplace) -> list[str]:
    percentile = shape_percentile(laplace)
    if percentile < _WORTH_SAYING:
        return []
    rank = "beyond percentile 99.9" if percentile > 99.9 else f"at percentile {percentile:.1f}"
    return [f"The subject is unusual for the model: the distance of its shape from the mean is {rank}."]
