"""The public femur's landmark problem, with its known answer."""

from functools import cache

import numpy as np

import mcmc_shape as ms
from tests.support.checks import largest_z

IDS = [415, 524, 620, 1363, 1524, 1244]
# Of translation, angles and the first two coefficients, from two million importance samples.
MEANS = np.array([22.57, 24.45, 23.63, -0.0315, -0.0050, -0.0077, 0.304, 1.154])
STDS = np.array([2.64, 2.55, 6.34, 0.0508, 0.0123, 0.0124, 0.896, 0.612])
_ROUNDING = np.array([1e-2] * 3 + [1e-4] * 3 + [1e-3] * 2) / np.sqrt(12)


@cache
def landmark_problem(data):
    """The model, the prior and the likelihood."""
    model = ms.read_model(data / "femur/femur_gp_model_50-components.h5")
    clicks = ms.CorrespondenceEvaluator(model, IDS, ms.read_landmarks(data / "femur/femur_target.json"), std=3.0)
    return model, ms.PriorEvaluator(model, translation_std=50.0, rotation_std=0.1), clicks


def known_parameters(draws):
    """Of a Posterior or of Samples."""
    return np.concatenate([draws.translation, draws.rotation, draws.coefficients[..., :2]], axis=-1)


def z_from_known_answer(draws):
    error = np.hypot(_ROUNDING, STDS / 1000)
    return largest_z(known_parameters(draws), MEANS, STDS, error, error)
