"""A group's mean of each output, with the prior's pull on its subjects undone.

Let the prior have the covariance C and a posterior V. If the group's mean shape lies μ from the model's, posterior
means lie (C − V)·C⁻¹·μ from it on average, however the subjects spread. This solves that equation for μ.
"""

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from mcmc_shape.arrays import Array
from mcmc_shape.cohort.moments import Moments

# Data that take away less than this share of the prior's variance cannot be told from none, with so few draws.
_LEAST_INFORMED = 0.02
# The shares are never negative but for Monte Carlo error, so the most negative one shows how large that is.
_NOISE_MARGIN, _MOST_NOISE = 1.5, 0.5


class GroupMean(NamedTuple):
    """The `outputs` (m,), NaN where the data say nothing, and the mean shape's `scores` (k,), as far as it was seen.

    Each has its subjects' influences, from the jackknife. A true mean shape μ gives `gain`·μ for the scores, and moves
    the outputs' errors by μ·`leak`, through what the data did not see. One prior std of the detail that is too fine for
    the scores moves them by `fine_leak`. `informed` is the share of each output's prior variance that the data removed.
    """

    outputs: Array
    output_influences: Array
    scores: Array
    score_influences: Array
    gain: Array
    leak: Array
    fine_leak: Array
    informed: Array


def group_mean(subjects: Sequence[Moments]) -> GroupMean:
    from scipy.linalg import eigh

    count = len(subjects)
    total = Moments(*(reduce(np.add, part, np.zeros(1)) for part in zip(*subjects, strict=True)))
    mean = Moments(*(part / count for part in total))
    posterior, prior = mean.covariance
    shares, directions = eigh(prior - posterior, prior)
    seen = directions[:, shares > np.clip(-_NOISE_MARGIN * shares[0], _LEAST_INFORMED, _MOST_NOISE)]

    def solved(moments: Moments) -> tuple[Array, Array, Array, Array]:
        taken, left = moments.covariance[1] - moments.covariance[0], moments.cross[0]
        # The ridge is a prior that puts a group's mean as far from the model's as one subject is.
        inverse = seen @ np.linalg.solve(seen.T @ taken @ seen + np.eye(seen.shape[1]) / count, seen.T)
        pull = inverse @ (moments.scores[0] - moments.scores[1])
        # What the prior held back of each output is its posterior covariance with the scores, times C⁻¹μ.
        moved = moments.outputs[0] - moments.outputs[1] + pull @ left
        # Still shrunk is what the ridge and the scores' truncation lose. A change of the output itself shows how much.
        lost = moments.variances[0] - np.einsum("km,km->m", inverse @ left, moments.cross[1] - left)
        response = 1 - lost / np.maximum(moments.variances[1], 1e-300)
        response = np.where(response > _LEAST_INFORMED, response, np.nan)
        return moments.outputs[1] + moved / response, prior @ pull, inverse @ taken, response

    outputs, scores, passed, response = solved(mean)
    without = [
        solved(Moments(*((whole - part) / (count - 1) for whole, part in zip(total, own, strict=True))))[:2]
        for own in subjects
    ]
    influences = [(count - 1) * (np.mean(part, axis=0) - part) for part in zip(*without, strict=True)]
    left, whole = mean.cross
    leak = np.linalg.solve(prior, np.nan_to_num((whole - left + passed.T @ left) / response - whole))
    # The variances that the scores leave open. The posterior's may be known exactly in some directions.
    given = np.linalg.pinv(mean.covariance, hermitian=True) @ mean.cross
    after, before = np.maximum(mean.variances - np.einsum("pkm,pkm->pm", given, mean.cross), 1e-300)
    fine_leak = np.nan_to_num(np.sqrt(before) * ((1 - np.minimum(after, before) / before) / response - 1))
    outputs[np.isnan(influences[0]).any(axis=0)] = np.nan
    informed = np.clip(1 - mean.variances[0] / np.maximum(mean.variances[1], 1e-300), 0, 1)
    gain = prior @ passed @ np.linalg.inv(prior)
    return GroupMean(outputs, np.nan_to_num(influences[0]), scores, influences[1], gain, leak, fine_leak, informed)
