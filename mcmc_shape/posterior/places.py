"""The ways in which users name places on a fitted model."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from mcmc_shape.geometry.anchors import Anchors
from mcmc_shape.geometry.landmarks import Landmarks, list_names
from mcmc_shape.models.base import Model
from mcmc_shape.models.pairing import Correspondences

Place: TypeAlias = int | str | ArrayLike | Anchors
"""A vertex id, the name of one of the model's landmarks, or a position on the model's mean."""
Where: TypeAlias = ArrayLike | Landmarks | Anchors | Sequence[Place]
"""Vertex ids, names of the model's landmarks, or landmarks on the model."""


def locate(model: Model, landmarks: Sequence[Correspondences], where: Where) -> Anchors:
    places: Any = [where] if isinstance(where, str) else where
    if isinstance(places, Anchors) or not isinstance(places, list | tuple):
        return model.locate(places)
    if all(isinstance(place, int | np.integer) for place in places):
        return model.locate(np.array(places, dtype=np.intp))
    return Anchors.joined([_locate_one(model, landmarks, place) for place in places])


def _locate_one(model: Model, landmarks: Sequence[Correspondences], place: Any) -> Anchors:
    if not isinstance(place, str):
        return model.locate(place if isinstance(place, Landmarks | Anchors) else [place])
    for pairs in landmarks:
        if pairs.on_model is not None and place in (pairs.on_model.names or []):
            return model.locate_among(pairs.on_model, pairs.on_model.index(place))
        if place in pairs.names:
            return pairs.anchors.select(np.array([pairs.names.index(place)]))
    known = [name for pairs in landmarks for name in pairs.names]
    raise ValueError(f"No landmark of this fit is named {place!r}. The names are {list_names(known)}.")
