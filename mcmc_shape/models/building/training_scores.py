"""What the training shapes' scores, which some files hold, say of a model's limits."""

import math

import numpy as np

from mcmc_shape.arrays import Array
from mcmc_shape.models.building.pca import Components, number_subjects
from mcmc_shape.models.discrepancy import implied_std, share_for
from mcmc_shape.models.linear import ShapeModel

_FEWEST_SHAPES = 3


def with_training_scores(model: ShapeModel, scores: Array) -> ShapeModel:
    """The model with a discrepancy for its number of subjects, and for what it misses of one that is left out.

    `scores` (shapes, rank) are their coefficients. Repeated scans add modes without adding subjects, so the spectrum
    alone would understate both. Where modes were dropped, the scores cannot show them, and the spectrum says more.
    """
    if len(scores) < _FEWEST_SHAPES or not np.isfinite(scores).all() or not (stds := scores.std(axis=0)).any():
        return model
    # Programs differ on whether scores are in standard deviations.
    directions, stretch = np.linalg.qr(model.basis.reshape(-1, model.rank))
    standard = (scores - scores.mean(axis=0)) / np.where(stds > 0, stds, np.inf) * math.sqrt(1 - 1 / len(scores))
    components = Components(model.mean, directions, standard @ stretch.T, 1)
    subjects = number_subjects(components, None)
    folds = components.leave_one_out(subjects, model.rank)
    missed = np.hstack([held_out - modes @ np.linalg.lstsq(modes, held_out)[0] for modes, held_out in folds])
    left_out = math.sqrt(np.vdot(missed, missed) / missed.shape[1] / model.mean.size)
    return model.changed(
        discrepancy_std=implied_std(model.radius, max(left_out, model.left_out_std)),
        local_share=share_for(min(subjects.max() + 1, model.effective_rank + 1)),
    )
