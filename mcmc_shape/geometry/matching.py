"""Bringing closed 2D outlines into correspondence. Points are complex numbers here."""

from typing import Any

import numpy as np
from scipy.ndimage import gaussian_filter1d

from mcmc_shape.arrays import Array
from mcmc_shape.geometry.compiling import compiled
from mcmc_shape.geometry.outlines import along

# The template has this many knots on each outline, and an outline this many places for each knot to choose from.
_KNOTS, _FINE = 96, 8
_PLACES = _KNOTS * _FINE
# In places: how far a knot may slide from even spacing.
_REACH = _PLACES // 10
_ROUNDS = 3
# Against squared distance in radii: the cost of a squared difference of unit tangents, and of squared stretch.
_DIRECTION, _STRETCH = 0.05, 0.02
# The share of the points that is spread by the mean's bending, and not by its length.
_FOR_CORNERS = 0.3


def match_outlines(shapes: list[list[Array]], count: int) -> Array:
    """`count` corresponding points on each outline of each shape: (shapes, outlines, count, 2).

    Every shape has the same outlines, (n, 2) each with any n and any first point, all running the same way round.
    A template is turned onto each shape, its knots slide to where position and direction agree, and their
    average is the next template.
    """
    even = np.arange(_PLACES) / _PLACES
    dense = np.array([[along(ring, even) @ [1, 1j] for ring in shape] for shape in shapes])
    dense -= dense.mean(axis=(1, 2), keepdims=True)
    dense /= np.sqrt((np.abs(dense) ** 2).mean(axis=(1, 2), keepdims=True))
    template = dense[_most_usual(dense), :, ::_FINE]
    for _ in range(_ROUNDS):
        turned, places = map(np.array, zip(*(_match(shape, template) for shape in dense), strict=True))
        template = np.take_along_axis(turned, places % _PLACES, axis=2).mean(axis=0)
    # Smoothing the slides, which repeat after one round, takes out the steps of the search.
    knots = np.arange(_KNOTS)
    slides = gaussian_filter1d(places - _FINE * knots, 0.7, axis=2, output=np.float64, mode="wrap")
    chosen = [_spread(ring, count) for ring in template]
    return np.array(
        [
            [
                along(ring, (_FINE * at + np.interp(at, knots, slide, period=_KNOTS)) / _PLACES)
                for ring, slide, at in zip(shape, own, chosen, strict=True)
            ]
            for shape, own in zip(shapes, slides, strict=True)
        ]
    )


def _most_usual(dense: Array) -> int:
    """The shape whose outlines' centres and second moments are nearest to the median ones."""
    traits = np.concatenate([dense.mean(axis=2), (dense**2).mean(axis=2)], axis=1).view(np.float64)
    return int(np.linalg.norm(traits - np.median(traits, axis=0), axis=1).argmin())


def _match(shape: Array, template: Array) -> tuple[Array, Array]:
    """The shape (outlines, places), turned like the template, and each knot's place, which may run past the end."""
    spikes = np.zeros(shape.shape, complex)
    spikes[:, ::_FINE] = template / np.linalg.norm(template)
    # For each outline and first place, the complex agreement with the template.
    agreement = np.fft.ifft(np.fft.fft(shape) * np.fft.fft(spikes).conj()) / np.sqrt(template.size)
    angles = np.linspace(-np.pi, np.pi, 72, endpoint=False)
    scores = (np.exp(-1j * angles)[:, None, None] * agreement).real
    # A nearly symmetric shape fits in several ways, so a large turn has to fit much better than a small one.
    best = ((1.002 - scores.max(axis=2).sum(axis=1)) * (1 + 0.5 * angles**2)).argmin()
    firsts = scores[best].argmax(axis=1)
    turned = shape * np.exp(-1j * np.angle(agreement[np.arange(len(shape)), firsts].sum()))
    return turned, np.array([_slide(*parts) for parts in zip(turned, template, firsts, strict=True)])


def _slide(ring: Array, knots: Array, first: int) -> Array:
    places = first + _FINE * np.arange(_KNOTS)
    ring, knots = ring - ring.mean(), knots - knots.mean()
    for _ in range(2):
        # An affine map takes out the outline's own place, size and proportions.
        design = np.column_stack([ring, ring.conj(), np.ones(_PLACES)])
        moved = design @ np.linalg.lstsq(design[places % _PLACES], knots)[0]
        options = places[:, None] + np.arange(-_REACH, _REACH + 1)
        costs = np.abs(moved.take(options, mode="wrap") - knots[:, None]) ** 2 / knots.var()
        costs += (
            _DIRECTION * np.abs(_tangents(moved, _FINE).take(options, mode="wrap") - _tangents(knots, 1)[:, None]) ** 2
        )
        places = options[np.arange(_KNOTS), _cheapest_way(costs, np.diff(places, append=places[0] + _PLACES))]
    return places


def _tangents(ring: Array, span: int) -> Array:
    steps = np.roll(ring, -span) - np.roll(ring, span)
    return steps / np.abs(steps).clip(1e-300)


@compiled()
def _cheapest_way(costs: Any, gaps: Any) -> Any:
    """Viterbi's choice of a column for each row, where column c of row k + 1 lies gaps[k] places after that of row k.

    The way runs twice round, and its middle is kept, so that its ends meet.
    """
    count, width = costs.shape
    lengths = np.arange(1, 3 * _FINE)
    strains = _STRETCH * (lengths - _FINE) ** 2 / (lengths * _FINE)
    totals = np.full((2 * count + 1, width), np.inf)
    totals[0] = 0.0
    for step in range(2 * count):
        row = (step + count // 2) % count
        for index, length in enumerate(lengths):
            shift = gaps[row - 1] - length
            # Over slices and with no branch, this loop is vectorised.
            best, earlier = totals[step + 1, max(-shift, 0) :], totals[step, max(shift, 0) :]
            for column in range(width - abs(shift)):
                best[column] = min(best[column], earlier[column] + strains[index])
        for column in range(width):
            totals[step + 1, column] += costs[row, column]
    way = np.zeros(2 * count, np.int64)
    way[-1] = totals[-1].argmin()
    for step in range(2 * count - 1, 0, -1):
        least = np.inf
        for index, length in enumerate(lengths):
            column = way[step] + gaps[(step + count // 2) % count - 1] - length
            if 0 <= column < width and totals[step, column] + strains[index] < least:
                least, way[step - 1] = totals[step, column] + strains[index], column
    return way[count // 2 : count // 2 + count]


def _spread(knots: Array, count: int) -> Array:
    """Fractional knot numbers for the points: from the upper left, and closer together where the outline bends."""
    first = int((knots.real + knots.imag).argmin())
    steps = np.roll(np.roll(knots, -1) - knots, -first)
    bends = np.abs(np.angle(np.roll(steps, -1) * np.roll(steps, 1).conj()))
    shares = (1 - _FOR_CORNERS) * np.abs(steps) / np.abs(steps).sum() + _FOR_CORNERS * bends / bends.sum()
    return first + np.interp(np.arange(count) / count, np.append(0, shares.cumsum()), np.arange(_KNOTS + 1))
