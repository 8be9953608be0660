"""Noticing from a subject's landmarks that a guessed kernel is too narrow for it."""

import numpy as np

from mcmc_shape.arrays import Array
from mcmc_shape.evaluators.landmarks.likelihood import CorrespondenceEvaluator
from mcmc_shape.inference.modes import Peak
from mcmc_shape.inference.problem import Problem

# Factors on the kernel's std. A guess is taken to be right within a factor of two, two times in three.
_SIZES = 2.0 ** np.arange(-2.875, 5, 0.25)
_LOG_SPREAD = 0.7
# The chance of a factor above 1 at which the kernel is given up. A kernel that is right seldom gets there.
_CONVINCING = 0.9
# A kernel of the wrong size is wrong in its lengths too. Real subjects need this much more for that.
_MARGIN = 1.25
# Unknown noise would explain any misfit, so here its prior is raised to this power: in doubt, the kernel is blamed.
_NOISE_FIRMNESS = 6
_NOISE_FACTORS = 2.0 ** np.arange(-14, 4.1, 0.5)


def landmark_widening(problem: Problem, peak: Peak) -> float:
    """How many times too narrow the landmarks show a guessed kernel to be; 1 unless they clearly do.

    The evidence for each size of the kernel is that of the problem linearised at `peak`, with a flat pose.
    """
    if not (problem.model.guessed and problem.default_prior) or problem.black_box:
        return 1.0
    values, squares, counts = _spectrum(peak)
    noises, log_priors = np.ones(1), np.zeros(1)
    if unknown := problem.landmarks[0].unknown_noise if len(problem.landmarks) == 1 else None:
        # The mode's noise has taken up the kernel's fault, so it is weighed again with every size.
        found = (peak.density.likelihoods[0].noise_std or 0.0) ** 2
        noises = _NOISE_FACTORS[found * _NOISE_FACTORS >= unknown.floor]
        log_priors = _NOISE_FIRMNESS * np.array([unknown.log_prior(found * factor) for factor in noises])
    variances = _SIZES[:, None, None] ** 2 * values + noises[:, None]
    log_masses = log_priors - 0.5 * (np.log(variances) @ counts + (squares / variances).sum(axis=2))
    log_masses = np.logaddexp.reduce(log_masses, axis=1) - 0.5 * (np.log(_SIZES) / _LOG_SPREAD) ** 2
    shares = np.exp(log_masses - np.logaddexp.reduce(log_masses))
    if shares[_SIZES > 1].sum() < _CONVINCING:
        return 1.0
    return round(_MARGIN * float(np.sqrt(shares @ _SIZES**2)), 1)


def _spectrum(peak: Peak) -> tuple[Array, Array, Array]:
    """Independent parts of the landmarks' departure from the mean, in units of their noise and without the pose.

    Each has the model's variance, a sum of squares and a count. The last holds all that the modes cannot reach.
    """
    chart, sample = peak.laplace.chart, peak.sample
    designs, errors, count = [], [], -chart.n_pose
    for term in peak.density.likelihoods:
        assert isinstance(term, CorrespondenceEvaluator)
        points = sample.points(term.part)
        designs.append((term.noise.whitener @ chart.jacobian(term.part, sample)).reshape(points.size, -1))
        errors.append(np.einsum("kij,kj->ki", term.noise.whitener, term.pairs.target - points).ravel())
        count += term.noise.n_observed
    pose, modes = np.hsplit(np.concatenate(designs), [chart.n_pose])
    columns = np.column_stack([modes, np.concatenate(errors) + modes @ sample.coefficients])
    pose = np.linalg.qr(pose)[0]
    columns -= pose @ (pose.T @ columns)
    modes, departure = columns[:, :-1], columns[:, -1]
    directions, lengths, _ = np.linalg.svd(modes, full_matrices=False)
    along = (departure @ directions[:, :count]) ** 2
    rest = max(departure @ departure - along.sum(), 0.0)
    return (
        np.append(lengths[:count] ** 2, 0.0),
        np.append(along, rest),
        np.append(np.ones(len(along)), count - len(along)),
    )
