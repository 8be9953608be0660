"""The check for all terms: how far they pull the fit from where the prior and the other data put it."""

import math
from collections.abc import Sequence

from mcmc_shape.inference.conflicts import Conflicts
from mcmc_shape.inference.likelihood import PointLikelihood
from mcmc_shape.inference.modes import LocalMode
from mcmc_shape.models.sample import Sample
from mcmc_shape.sampling.protocols import Evaluator, name_of

# The chance of a false alarm.
_UNLIKELY = 1e-5
# Terms that leave it to the coefficients to make up for what the model lacks may pull this many times as far as is
# usual, for at least this many degrees of freedom.
_FAR_OUT, _FEWEST_DOF = 3.0, 10.0


def check_pull(terms: Sequence[Evaluator], before: LocalMode, after: Sample, effective_dof: float) -> Conflicts:
    """Doubt `terms` if they move the mode from `before`, which is without them, too far for their degrees of freedom.

    If all is normal and the terms agree with the rest, twice the drop in the rest's log density is at most χ².
    """
    from scipy.special import chdtri

    squares = 2 * (before.log_density - before.density.log_density(Sample.stack([after]))[0])
    dof = max(effective_dof, 1.0)
    inexact = any(isinstance(term, PointLikelihood) and term.sees_boundary for term in terms)
    if squares <= (_FAR_OUT**2 * max(dof, _FEWEST_DOF) if inexact else chdtri(dof, _UNLIKELY)):
        return Conflicts()
    names = " and ".join(dict.fromkeys(map(name_of, terms)))
    rest = "the prior and the other data put" if before.density.likelihoods else "the prior puts"
    return Conflicts().add(
        f"To match {names}, the fit moves {math.sqrt(squares):.1f} standard deviations from where {rest} it, "
        f"and about {math.sqrt(dof):.1f} would be usual. The cause is unknown: check the values, the side and the "
        "unit, or use a model with more variation."
    )
