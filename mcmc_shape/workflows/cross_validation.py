"""Exact leave-one-landmark-out, by a fit without each."""

import math
import warnings
from typing import Any

import numpy as np

from mcmc_shape.evaluators.landmarks.likelihood import CorrespondenceEvaluator
from mcmc_shape.evaluators.landmarks.starts import leaving_out
from mcmc_shape.fitting.fit import fit
from mcmc_shape.inference.conflicts import DataConflictWarning
from mcmc_shape.posterior.evidence import fitted
from mcmc_shape.posterior.held_out import HeldOut
from mcmc_shape.posterior.posterior import Posterior
from mcmc_shape.posterior.predictions import landmark_labels

_DRAWS, _DRAWS_FOR_FIT = 250, 1000


def leave_one_out(posterior: Posterior) -> Any:
    """How well the other landmarks predict each, as the ELPDData that ArviZ's `loo` gives and its `compare` takes.

    `elpd_i` holds log p(landmark | the others): the log evidence, less that of a fit without that landmark.
    """
    from arviz_stats.utils import ELPDData
    from xarray import DataArray

    whole, terms = fitted(posterior), posterior.landmarks
    if not (posterior.record.only_landmarks and all(type(term) is CorrespondenceEvaluator for term in terms)):
        raise ValueError(
            "leave_one_out needs a fit to landmarks alone, with the built-in prior. For any other, give "
            "posterior.to_arviz() to ArviZ's loo."
        )
    problem, labels, evidences = whole.asked, landmark_labels(terms), []
    options: Any = {"prior": problem.prior, "pose": problem.fixed or "free", "discrepancy": problem.discrepancy}
    options |= {"draws": _DRAWS, "start": whole.best, "strict": False, "progress": False, "seed": posterior.record.seed}
    places = [(term, row) for term in terms for row in range(term.part.n_points)]
    for label, (term, row) in zip(labels, places, strict=True):
        rest = leaving_out(term, row, whole.best)
        rest.use_priors(term.priors, term.noise.reach)  # The default ones would follow the remaining landmarks.
        kept = [own for own in (rest if own is term else own for own in terms) if own.noise.count]
        try:
            with warnings.catch_warnings(action="ignore", category=DataConflictWarning):
                evidences.append(fit(posterior.model, *kept, **options).log_evidence().value)
        except ValueError as error:
            raise ValueError(f"The others cannot be fitted without the landmark {label!r}. {error}") from error
    values = posterior.log_evidence().value - np.array(evidences)
    samples = posterior.samples[posterior.spaced_rows(_DRAWS_FOR_FIT).ravel()]
    seen = np.hstack([HeldOut([term]).log_densities(samples) for term in terms])
    return ELPDData(
        kind="loo",
        elpd=float(values.sum()),
        se=math.sqrt(len(values) * values.var()),
        p=float((np.logaddexp.reduce(seen) - math.log(len(seen)) - values).sum()),
        n_samples=len(posterior.samples),
        n_data_points=len(values),
        scale="log",
        warning=False,
        good_k=0.7,
        elpd_i=DataArray(values, {"landmark": labels}, "landmark"),
    )
