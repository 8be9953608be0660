"""Moving a rough start onto the edges, before `fit` climbs from it, and noticing if it never got there."""

import math
from collections.abc import Iterator
from typing import Any

from mcmc_shape.evaluators.edge import EdgeEvaluator
from mcmc_shape.fitting.adapt import adapt, as_start
from mcmc_shape.fitting.climbing import Peak
from mcmc_shape.fitting.problem import Problem
from mcmc_shape.models.sample import Sample

# In log size: how far the start may be from the model's size, unless its own subjects vary by more.
_OTHER_SIZE = 0.5
# The share of the places that may lack an edge in a sound fit.
_MOST_MISSING = 0.25


def start_on_edges(problem: Problem, start: Any) -> Any:
    """The best of several fits about `start` if the problem has edges, and otherwise `start` itself."""
    edges = [term for term in problem.terms if isinstance(term, EdgeEvaluator)]
    if not edges or problem.fixed is not None or (start is None and (problem.landmarks or problem.scans)):
        return start
    model, potential = problem.model, edges[0].potential
    origin = start if isinstance(start, Sample) else as_start(model, potential, start)
    usual = max(_OTHER_SIZE, 4 * getattr(model, "size_std", 0.0))
    if not problem.free_scale and abs(math.log(origin.scale)) > usual:
        raise ValueError(
            f"The start is {origin.scale:.3g} times the model's size. Check the image's spacing, or if that is "
            "unknown, fit the scale too."
        )
    return adapt(model, potential, origin.points(model)).points


def edge_conflicts(peak: Peak) -> Iterator[str]:
    """What is amiss with the edges at the best mode."""
    for term in peak.density.likelihoods:
        if isinstance(term, EdgeEvaluator):
            distances = term.potential(peak.sample.points(term.part))
            far = max(3 * term.std, 0.1 * term.model.radius * peak.sample.scale)
            if (missing := (distances > far).mean()) > _MOST_MISSING:
                yield (
                    f"{missing:.0%} of the fitted shape has no edge within {far:.3g}. The start may be too far off, "
                    "or the edges may miss part of the subject."
                )
