"""Whether the collapsed sampler suits a problem, and with which terms."""

import numpy as np

from mcmc_shape.inference.gaussian_stand_in import gaussian_stand_in
from mcmc_shape.inference.modes import LocalMode, shares
from mcmc_shape.inference.problem import Problem
from mcmc_shape.models.linear import ShapeModel
from mcmc_shape.proposals.collapsed import LandmarkProposal
from mcmc_shape.proposals.laplace import Laplace


def collapsed_sampler(
    problem: Problem, modes: list[LocalMode], whole: Laplace, rng: np.random.Generator
) -> LandmarkProposal | None:
    """Tuned, if the model is linear and the terms that are Gaussian, or nearly so, hold the pose.

    `modes` are those of the smooth terms, and `whole` approximates the whole target.
    """
    carried = all(problem.unknowns.priors or not term.priors for term in problem.gaussian)
    dense = any(term.sees_boundary or term.is_dense for term in problem.likelihoods)
    if dense or not (carried and isinstance(problem.model, ShapeModel)):
        return None
    others = [term for term in problem.terms if not getattr(term, "is_gaussian", term is problem.prior)]
    stand_ins = [own for term in others if (own := gaussian_stand_in(term, whole.chart.origin))]
    if not (terms := [*problem.gaussian, *stand_ins]):
        return None
    # Laplace's masses are rough, so every mode gets enough draws for the pilot to weigh it.
    weighted = [(share + 0.05, mode.laplace) for share, mode in zip(shares(modes), modes, strict=True)]
    try:
        proposal = LandmarkProposal(whole if stand_ins and problem.black_box else weighted, terms, problem.prior)
    except np.linalg.LinAlgError:  # They leave some shift free.
        return None
    return proposal.tuned(problem.target, rng)
