"""A pose and coefficients: one sample, or a batch of them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mcmc_shape.arrays import Array
from mcmc_shape.geometry.pose import Pose, transform
from mcmc_shape.geometry.rotations import matrix_from_angles, n_angles
from mcmc_shape.models.base import Model

_VECTORS = ("translation", "rotation", "coefficients", "center")
_VARYING = ("translation", "rotation", "coefficients", "scale")


class Sample:
    """The state of a chain: the shape with these `coefficients`, posed by scale·R(x − center) + center + translation.

    `rotation` holds Scalismo's Euler angles in radians. A sample cannot be changed; `replace` makes
    another. Densities of samples are per unit of translation, angles, log scale and coefficients.
    """

    translation: Array
    rotation: Array
    coefficients: Array
    center: Array
    scale: float
    matrix: Array
    """The linear part of the pose, scale·R."""
    shift: Array
    """The rest of it: x goes to matrix·x + shift."""
    value_key: tuple[bytes, bytes]

    def __init__(
        self,
        translation: ArrayLike,
        rotation: ArrayLike,
        coefficients: ArrayLike,
        center: ArrayLike,
        scale: float = 1.0,
    ) -> None:
        pose = Pose(np.asarray(translation), np.asarray(rotation), np.asarray(center))
        fields = dict(zip(_VECTORS, (pose.translation, pose.rotation, coefficients, pose.center), strict=True))
        self._set({**fields, "scale": scale})

    @classmethod
    def initial(cls, model: Model) -> "Sample":
        """The mean shape where it lies, turning about its average vertex."""
        return cls(np.zeros(model.dim), np.zeros(n_angles(model.dim)), np.zeros(model.rank), model.center)

    @classmethod
    def from_pose(cls, pose: Pose, coefficients: ArrayLike) -> "Sample":
        return cls(pose.translation, pose.rotation, coefficients, pose.center, pose.scale)

    @classmethod
    def stack(cls, samples: Sequence["Sample"]) -> "Samples":
        center = samples[0].center
        if any(sample.center is not center and (sample.center != center).any() for sample in samples):
            raise ValueError("These samples turn about different centres, so they cannot be held together.")
        fields = {name: np.array([getattr(sample, name) for sample in samples]) for name in _VARYING}
        return Samples(center=center, **fields)

    def replace(self, **changes: Any) -> "Sample":
        other = object.__new__(type(self))
        other.__dict__.update(self.__dict__)
        other._set(changes)
        return other

    @property
    def pose(self) -> Pose:
        return Pose(self.translation, self.rotation, self.center, self.scale)

    def points(self, model: Model) -> Array:
        """The model's points for this sample, posed, (n, d)."""
        return model.instance(self.coefficients).dot(self.matrix.T) + self.shift

    def _set(self, changes: dict[str, Any]) -> None:
        """Store the changes, and work out again only what depends on them: most moves leave the pose alone."""
        fields = self.__dict__
        for name, value in changes.items():
            if name in _VECTORS:
                fields[name] = vector = np.array(value, np.float64)
                vector.setflags(write=False)
            elif name == "scale":
                fields[name] = float(value)
            else:
                raise ValueError(f"A sample has no field {name!r}; it has {', '.join(_VECTORS)} and scale.")
        if len(changes) == 1 and "coefficients" in changes:
            fields["value_key"] = self.value_key[0], self.coefficients.tobytes()
            return
        if "rotation" in changes or "scale" in changes:
            matrix = matrix_from_angles(self.rotation)
            fields["matrix"] = matrix if self.scale == 1.0 else self.scale * matrix
        fields["shift"] = self.center + self.translation - self.matrix.dot(self.center)
        pose_key = self.translation.tobytes() + self.rotation.tobytes() + self.center.tobytes() + self.matrix.tobytes()
        fields["value_key"] = pose_key, self.coefficients.tobytes()

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"A sample cannot be changed; use sample.replace({name}=...).")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sample) and self.value_key == other.value_key

    def __hash__(self) -> int:
        return hash(self.value_key)

    def __repr__(self) -> str:
        with np.printoptions(precision=4, threshold=6, suppress=True):
            return f"Sample({', '.join(f'{name}={getattr(self, name)}' for name in _VARYING)})"


@dataclass(frozen=True, eq=False)
class Samples:
    """Samples with one centre, held as arrays with a leading axis. A whole-number index gives a Sample."""

    translation: Array
    rotation: Array
    coefficients: Array
    center: Array
    scale: Array

    @cached_property
    def matrix(self) -> Array:
        return matrix_from_angles(self.rotation) * self.scale[:, None, None]

    def knowing(self, matrix: Array) -> "Samples":
        """Record the linear part of the poses, if the caller has it already."""
        self.__dict__["matrix"] = matrix
        return self

    def replace(self, **changes: Any) -> "Samples":
        return replace(self, **changes)

    def points(self, model: Model) -> Array:
        """The model's points for each sample, posed, (b, n, d)."""
        return transform(model.instance(self.coefficients), self.matrix, self.center, self.translation)

    def empty(self, count: int) -> "Samples":
        return self.replace(**{name: np.empty((count, *getattr(self, name).shape[1:])) for name in _VARYING})

    def __len__(self) -> int:
        return len(self.scale)

    def __iter__(self) -> Iterator[Sample]:
        return (self[row] for row in range(len(self)))

    def __getitem__(self, rows: Any) -> Any:
        kind: Any = Sample if isinstance(rows, int | np.integer) else Samples
        return kind(self.translation[rows], self.rotation[rows], self.coefficients[rows], self.center, self.scale[rows])

    def __setitem__(self, rows: Any, samples: "Samples") -> None:
        if samples.center is not self.center and (samples.center != self.center).any():
            raise ValueError("These samples turn about different centres, so they cannot be held together.")
        self.__dict__.pop("matrix", None)
        for name in _VARYING:
            getattr(self, name)[rows] = getattr(samples, name)
