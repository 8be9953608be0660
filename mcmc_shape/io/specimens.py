"""Landmarks as a file holds them, before they are put in LPS."""

import unicodedata
from dataclasses import dataclass

import numpy as np

from mcmc_shape.arrays import Array, as_points
from mcmc_shape.geometry.landmarks import Landmarks
from mcmc_shape.io.space import in_dimension, lps_signs


class Specimen(Landmarks):
    """The landmarks of one subject, with the `id` that the file gives it, if any."""

    id: str | None = None


@dataclass(frozen=True)
class RawSpecimen:
    """One subject's landmarks in the file's own coordinates. `space` is what the file says that those are.

    `left_out` names what else the file holds that could matter.
    """

    points: Array
    names: list[str] | None = None
    covariances: Array | None = None
    space: str | None = None
    id: str | None = None
    placeholder_covariances: bool = False
    left_out: tuple[str, ...] = ()

    def in_lps(self, space: str | None = None, dim: int | None = None) -> Specimen:
        """The finished landmarks; `space` overrides the file's."""
        points = in_dimension(as_points(self.points, "its list of landmarks", allow_nan=True), dim)
        dim = points.shape[1]
        signs = lps_signs(space or self.space, dim)
        # macOS stores an accent apart from its letter, which would stop names from pairing.
        names = [unicodedata.normalize("NFC", name) for name in self.names or []]
        specimen = Specimen(
            points * signs + 0.0,  # Adding zero clears the sign of -0.0.
            names if any(names) else None,
            None if self.covariances is None else self.covariances[:, :dim, :dim] * np.outer(signs, signs),
            placeholder_covariances=self.placeholder_covariances,
        )
        specimen.id = self.id
        return specimen


def names_or_numbers(landmarks: Landmarks) -> list[str]:
    """Names for a format that needs them: landmarks that have none are numbered from 1."""
    return landmarks.names or [str(row + 1) for row in range(len(landmarks))]


def require_whole_points(landmarks: Landmarks) -> None:
    if np.isnan(landmarks.points[landmarks.placed]).any():
        raise ValueError("some landmarks have only part of their coordinates, which only a .csv file can hold.")
