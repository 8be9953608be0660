"""Finding the subject in a scan that shows other things too."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from mcmc_shape.arrays import Array
from mcmc_shape.evaluators.surface import pieces
from mcmc_shape.evaluators.surface.placing import LANDMARK_WEIGHT, SOUND, Hints, Place, place_scan
from mcmc_shape.evaluators.surface.scan_points import representative_points
from mcmc_shape.evaluators.surface.sketch import sketch_of
from mcmc_shape.geometry.closest import FixedSurface
from mcmc_shape.geometry.mesh import Mesh, rms_radius
from mcmc_shape.geometry.rotations import angle_between
from mcmc_shape.models.base import Model

_MOST_OBJECTS, _POINTS, _FEWEST_POINTS, _MOST_GROWTHS = 5, 300, 30, 4
# As shares of the model's radius: the least size of a part that is tried, since a chip fits anywhere; how far from a
# first fit the rest of the subject may lie; and how far from what else is known of its place.
_SMALLEST, _REACH, _AS_HINTED = 0.15, 0.08, 0.3
# The share of an object that must lie within reach, for all of it to be the subject's.
_MOSTLY = 0.8
# A second part may be the subject if its misfit is within this factor of the best, or sound.
_AS_GOOD = 2.0


@dataclass(frozen=True, eq=False)
class Part:
    """The points of `scan` that are `kept`, and where they fit the model."""

    model: Model
    scan: Mesh
    kept: Array
    hints: Hints | None

    @cached_property
    def mesh(self) -> Mesh:
        return pieces.part_of(self.scan, self.kept)

    @cached_property
    def points(self) -> Array:
        return representative_points(self.mesh, _POINTS, self.model.mean_shape())

    @cached_property
    def places(self) -> list[Place]:
        """Those where it fits well, the best first."""
        if not pieces.extent(self.scan, self.kept) or len(self.points) < _FEWEST_POINTS:
            return []
        if not _SMALLEST < rms_radius(self.points) / self.model.radius < 2:
            return []
        return [place for place in place_scan(self.model, self.points, effort="least") if place.fits_well]

    @cached_property
    def place(self) -> Place | None:
        """The best of those that agree with the hints."""
        allowed = [place for place in self.places if self._miss(place) < _AS_HINTED * self.model.radius]
        return min(allowed, key=self.roughness, default=None)

    @property
    def is_mirrored(self) -> bool:
        """Whether its mirror image fits well."""
        flipped = self.points * np.append(-1.0, np.ones(self.model.dim - 1))
        return len(flipped) >= _FEWEST_POINTS and place_scan(self.model, flipped, effort="least")[0].fits_well

    @property
    def share(self) -> float:
        return pieces.extent(self.scan, self.kept) / pieces.extent(self.scan, np.ones_like(self.kept))

    def roughness(self, place: Place) -> float:
        return (place.misfit + LANDMARK_WEIGHT * self._miss(place)) / place.thickness

    def on_model(self, place: Place) -> Array:
        """The nearest vertex of the mean to each of its points."""
        return self.model.mean[FixedSurface(place.sample.points(self.model)).closest(self.points).cells]

    def _miss(self, place: Place) -> float:
        return self.hints.miss(place.sample) if self.hints else 0.0


def find_subject(
    model: Model, target: Mesh, hints: Hints | None, misfit: float, *, may_touch: bool
) -> tuple[Part, list[str]] | None:
    """The part of a scan that is the subject, and any doubts.

    None, unless some part fits well, and more closely than `misfit`. If the subject `may_touch` the rest, sections of
    the largest object are tried too.
    """
    scan = pieces.welded(target)
    clear = pieces.off_tables(scan, sketch_of(model).surface_points)
    labels = pieces.labels_of_objects(scan, clear)
    objects = pieces.largest_objects(scan, labels, clear, _MOST_OBJECTS)
    if not objects:
        return None

    def tried(choices: list[Array]) -> tuple[Any, list[Part]]:
        parts = [Part(model, scan, kept, hints) for kept in choices]
        found = [(part.roughness(part.place), part) for part in parts if part.place and part.place.misfit < misfit]
        return min(found, key=lambda own: own[0], default=(0, None))[1], parts

    # All of the scan has been tried already.
    best, parts = tried([kept for kept in [*objects, *[clear] * (len(objects) > 1)] if not kept.all()])
    if best is None and may_touch:
        if (largest := Part(model, scan, objects[0], hints)).is_mirrored:  # Its sections might pass for this side's.
            return largest, []
        best, more = tried(pieces.sections(scan, objects[0], model.radius))
        parts += more
    if best is None:
        return None
    subject = _grown(best, clear, labels)
    others = [
        part for part in parts if part.places and subject.kept[part.kept].mean() < 0.5 > part.kept[best.kept].mean()
    ]
    return subject, [doubt for part in others for doubt in _doubts(best, subject, part)][:1]


def _grown(part: Part, clear: Array, labels: Array) -> Part:
    """With the other objects that lie on its fit and, if it is a section, as much of its own object as does."""
    model, scan, first = part.model, part.scan, part.kept
    own = np.isin(labels, labels[first])
    for _ in range(_MOST_GROWTHS):
        assert part.place
        surface = FixedSurface(part.place.sample.points(model), model.mean_shape().surface_cells())
        near = clear & (surface.closest(scan.points).squared_distances < (_REACH * model.radius) ** 2)
        whole = (np.bincount(labels, near) > _MOSTLY * np.bincount(labels))[labels]
        grown = Part(model, scan, whole | (near & own), part.hints)
        if np.sum(grown.kept != part.kept) < 0.02 * part.kept.sum() or not grown.place:
            break
        part = grown
    return part


def _doubts(best: Part, subject: Part, other: Part) -> list[str]:
    """What it means that an `other` part, which is left out, fits too."""
    assert best.place
    assert subject.place
    place, radius = other.places[0], best.model.radius
    if place.misfit / place.thickness > max(_AS_GOOD * best.place.misfit / best.place.thickness, SOUND):
        return []
    gaps = FixedSurface(subject.on_model(subject.place)).closest(other.on_model(place)).squared_distances
    if np.median(gaps) > (2 * _REACH * radius) ** 2:
        angle = math.degrees(angle_between(place.sample.pose.matrix, subject.place.sample.pose.matrix))
        return [
            f"Two parts of the scan fit two parts of the model, but in different poses, turned by {angle:.0f}°: a bent "
            "joint, a displaced fragment, or pieces in different frames. Only one part was fitted. "
            "Align them, or crop the scan to one."
        ]
    if other.place and other.share > 0.5 * subject.share:
        return ["The scan shows two objects that fit the model about equally well. Crop it, or add landmarks."]
    return []
