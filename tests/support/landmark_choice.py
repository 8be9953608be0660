"""Adding landmarks to the public femur one at a time."""

import numpy as np

import mcmc_shape as ms
from tests.support.femur import IDS


def narrowing(data, count, rng, *, suggested, std=2.0):
    """From four of its landmarks to `count` more: the shape's posterior std and mean error, (count + 1, 2)."""
    model = ms.read_model(data / "femur/femur_gp_model_50-components.h5")
    truth = ms.read_mesh(data / "femur/femur_target.stl").points
    clicks, ids, found = rng.normal(truth, std), IDS[:4], []
    while True:
        posterior = ms.fit(model, ms.CorrespondenceEvaluator(model, ids, clicks[ids], std=std), draws=500, seed=rng)
        variances = np.trace(posterior.point_covariance(np.arange(0, model.n_points, 8)), axis1=1, axis2=2)
        found.append((np.sqrt(variances.mean() / 3), np.linalg.norm(posterior.point_mean() - truth, axis=1).mean()))
        if len(found) > count:
            return np.array(found)
        unused = np.setdiff1d(np.arange(model.n_points), ids)
        ids = [*ids, ms.suggest_landmarks(posterior).ids[0] if suggested else rng.choice(unused)]
