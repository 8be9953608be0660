"""Small posteriors to draw and report."""

import warnings
from functools import cache

import numpy as np

import mcmc_shape as ms
from tests.support.problems import blob

AWKWARD_NAME = "</script><b>"
NAMES = [AWKWARD_NAME, r"$\frac$ & co", "100%{x}", "d", "e"]


@cache
def small_fit(dim=3, rank=12, cells=True, **options):
    """A fit to five landmarks with awkward names, in mm."""
    base = blob(dim, rank)
    model = ms.ShapeModel(base.mean, base.basis, base.cells if cells else None)
    model.unit = "mm"
    marks = ms.Landmarks(model.mean[:5], NAMES)
    seen = ms.datasets.random_subject(model, marks, std=0.3, seed=1).landmarks
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ms.ConvergenceWarning)
        return ms.fit(model, ms.CorrespondenceEvaluator(model, marks, seen, std=0.3), seed=0, **options)


def unconverged_fit():
    return small_fit(sampler="tutorial", draws=60)


def stuck_fit():
    """One chain that never moved."""
    model = blob()
    return ms.Posterior.from_samples(model, [ms.Sample.initial(model)] * 40)


def made_up(coefficients):
    """A posterior with these coefficients (chain, draw, rank), and a fixed pose."""
    model = blob(rank=coefficients.shape[2])
    start = ms.Sample.initial(model)
    chains = [[start.replace(coefficients=row) for row in chain] for chain in np.asarray(coefficients)]
    return ms.Posterior.from_samples(model, chains, fixed_pose=True)
