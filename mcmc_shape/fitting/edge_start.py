"""Moving a rough start onto the edges, before `fit` climbs from it."""

import math
from typing import Any

from mcmc_shape.evaluators.edge import EdgeEvaluator
from mcmc_shape.fitting.adapt import adapt
from mcmc_shape.fitting.problem import Problem
from mcmc_shape.geometry.mesh import rms_radius
from mcmc_shape.models.sample import Sample

# In log size: how far the edges may be from the model's size, unless its own subjects vary by more.
_OTHER_SIZE = 0.4


def start_on_edges(problem: Problem, start: Any) -> Any:
    """The best of several fits about `start` if the problem has edges, and otherwise `start` itself."""
    edges = [term for term in problem.terms if isinstance(term, EdgeEvaluator)]
    if not edges or problem.fixed is not None or (start is None and (problem.landmarks or problem.scans)):
        return start
    model = problem.model
    found = adapt(model, edges[0].potential, start.points(model) if isinstance(start, Sample) else start)
    size = rms_radius(found.points) / model.radius
    if not problem.free_scale and abs(math.log(size)) > max(_OTHER_SIZE, 4 * getattr(model, "size_std", 0.0)):
        raise ValueError(
            f"The start is {size:.3g} times the model's size. Check the image's spacing, or if that is unknown, "
            "pass scale=True."
        )
    return found.points
