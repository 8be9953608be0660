"""Moving a rough start onto the edges, before `fit` optimises from it, and noticing if it never got there."""

import math

import numpy as np

from mcmc_shape.arrays import Array
from mcmc_shape.evaluators.edges.adaptation import Search, as_start
from mcmc_shape.geometry.mesh import rms_radius
from mcmc_shape.inference.stage import Stage, as_sample
from mcmc_shape.models.sample import Sample

# In log size: how far the start may be from the model's size, unless its own subjects vary by more.
_OTHER_SIZE = 0.5
# The second, wider search: its starts, and its reach in shift, turn and size.
_WIDE_STARTS, _WIDE_REACHES = 64, (3.5, 1.3, 1.3)
# As shares of the radius: how far apart two fits are other places, and how far from the start one is doubtful, and
# is taken for a neighbour.
_APART, _DOUBTFUL, _NEIGHBOUR = 0.25, 0.6, 0.95
# Factors: on the distance to the edges, of a fit that is about as good, and on that to the start, of one about as near.
_AS_GOOD, _AS_NEAR = 1.3, 1.5


def edge_starts(stage: Stage) -> list[Sample]:
    """The best of several fits about the user's start, unless the pose is fixed or other data alone have found it."""
    problem, start = stage.problem, stage.start
    if problem.fixed is not None or (start is None and stage.earlier):
        return stage.general_starts()
    model, potential = problem.model, stage.terms[0].potential
    origin = start if isinstance(start, Sample) else as_start(model, potential, start)
    usual = max(_OTHER_SIZE, 4 * getattr(model, "size_std", 0.0))
    if not problem.any_size and abs(math.log(origin.scale)) > usual:
        raise ValueError(
            f"The start is {origin.scale:.3g} times the model's size. Check the image's spacing, or if that is "
            "unknown, fit the scale too."
        )
    search = Search(model, potential, origin.points(model))
    if len(problem.likelihoods) > len(stage.terms):
        return [as_sample(problem, search.run()[0].points)]
    points, doubts = _look_around(search, Search(model, potential, origin.points(model), _WIDE_REACHES))
    stage.conflicts.extend(doubts)
    return [as_sample(problem, points)]


def _look_around(search: Search, wide: Search) -> tuple[Array, list[str]]:
    """The fit near the start, unless one further off is clearly better: among dense edges, any start finds a fit."""
    ends = [search.run()[0], *wide.run(_WIDE_STARTS)]
    places = np.array([end.sample.points(search.part) for end in ends])
    shifts = (places.mean(axis=1) - search.origin.points(search.part).mean(axis=0)) / search.radius
    moves = np.linalg.norm(shifts, axis=1)
    # For its size, since a smaller shape lies nearer to any edges.
    misses = np.minimum(search.potential(places), search.cap).mean(axis=1) / list(map(rms_radius, places))
    misses[1:][moves[1:] > _NEIGHBOUR] = np.inf
    good = misses <= _AS_GOOD * misses.min()
    chosen = 0 if good[0] else int(np.where(good, moves, np.inf).argmin())
    gaps = np.linalg.norm(shifts - shifts[chosen], axis=1)
    if chosen:
        chosen = int(np.where(gaps < _APART, misses, np.inf).argmin())
    rivals = good & (gaps > _APART) & (moves < _AS_NEAR * moves[chosen])
    doubts = []
    if rivals.any():
        doubts = [f"The edges fit about as well {gaps[rivals].max() * search.radius:.3g} away, as near to the start."]
    elif moves[chosen] > _DOUBTFUL:
        doubts = [f"The fit lies {moves[chosen] * search.radius:.3g} from the start, so it may be on a neighbour."]
    return ends[chosen].points, [f"{doubt} Look at the picture, and give a closer start." for doubt in doubts]
