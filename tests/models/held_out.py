"""Scoring a model on a subject that it has not seen, without a sampler."""

import numpy as np
from scipy.stats import chi2

from mcmc_shape.geometry.pose import align
from mcmc_shape.models.building.procrustes import pose_directions


def inside_region(errors, covariances, level=0.9):
    squared = np.vecdot(errors, np.linalg.solve(covariances, errors[..., None])[..., 0])
    return squared < chi2.ppf(level, errors.shape[1])


def prediction_scores(model, truth, seen, rng=None, std=0.5):
    """The share of hidden points inside their 90% regions, and their mean error.

    The posterior is Gaussian, with the pose free and linearised. With `rng`, the seen points get noise of `std`.
    """
    count, dim = truth.shape
    observed = truth[seen] + (0 if rng is None else rng.normal(0, std, (len(seen), dim)))
    variance = std**2 + model.shared_noise_variance(model.mean[seen])
    own = model.basis[seen].reshape(-1, model.rank)
    gram, current = own.T @ own, model.mean
    for _ in range(4):
        pose = align(observed, current[seen])
        moves = pose_directions(current).reshape(count, dim, -1) * 10 * model.radius * np.sqrt(count)
        extra = moves[seen].reshape(len(own), -1)
        precision = np.block([[gram, own.T @ extra], [extra.T @ own, extra.T @ extra]]) / variance
        precision += np.eye(len(precision))
        gaps = (pose.apply(observed) - model.mean[seen]).ravel()
        alpha = np.linalg.solve(precision, np.append(gaps @ own, gaps @ extra) / variance)
        current = model.instance(alpha[: model.rank])
    hidden = np.setdiff1d(np.arange(count), seen)[:: max(1, count // 200)]
    basis = np.concatenate([model.basis[hidden], moves[hidden]], axis=2)
    errors = pose.apply(truth[hidden]) - model.mean[hidden] - basis @ alpha
    spread = (basis.reshape(-1, len(alpha)) @ np.linalg.inv(precision)).reshape(basis.shape) @ basis.mT
    inside = inside_region(errors, spread + model.noise_variance * np.eye(dim))
    return inside.mean(), np.linalg.norm(errors, axis=1).mean()


def cut_away(shape):
    """The ids that remain when a third is cut from each end of each principal axis."""
    centred = shape - shape.mean(axis=0)
    along = np.linalg.svd(centred, full_matrices=False)[2] @ centred.T
    return [np.flatnonzero(heights < np.quantile(heights, 2 / 3)) for heights in (*along, *-along)]


def lumbar_outlines(data):
    """Five vertebral bodies of each subject, (37, 160, 2), and their segments."""
    table = np.loadtxt(data / "outlines/lumbar-mri/landmarks.csv", delimiter=",", skiprows=1, usecols=(3, 4))
    rings = np.arange(160).reshape(5, 32)
    return table.reshape(-1, 160, 2), np.column_stack([rings.ravel(), np.roll(rings, -1, axis=1).ravel()])
