"""Reading and writing landmarks."""

import json

from mcmc_shape.geometry.landmarks import Landmarks
from mcmc_shape.io import scalismo
from mcmc_shape.io.files import FilePath, atomic_path, read_text, reading


def read_landmarks(path: FilePath) -> Landmarks:
    with reading(path) as file:
        return scalismo.parse_landmarks(json.loads(read_text(file, 10**8)))


def write_landmarks(landmarks: Landmarks, path: FilePath) -> None:
    names = landmarks.names or [str(row + 1) for row in range(len(landmarks))]
    with atomic_path(path) as temporary:
        temporary.write_text(scalismo.format_landmarks(landmarks, names), encoding="utf-8")
