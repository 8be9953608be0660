"""A pose, coefficients and any other unknowns: one sample, or a batch of them."""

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
from mcmc_shape.models.unknowns import NO_UNKNOWNS, Unknowns

_VECTORS = ("translation", "rotation", "coefficients", "center", "extras")
VARYING = ("translation", "rotation", "coefficients", "scale", "extras")
_UNLIKE = "These samples have different centres or different unknowns, so they cannot be held together."


class Sample:
    """The state of a chain: the shape with these `coefficients`, posed by scale·R(x − center) + center + translation.

    `rotation` holds Scalismo's Euler angles in radians. A sample cannot be changed; `replace` makes
    another. Densities of samples are per unit of translation, angles, log scale, coefficients and `extras`.

    `extras` are more standard normals, which `fit` and `find_mode` add for the discrepancy and for named parameters.
    `sample["name"]` is such a parameter's value.
    """

    translation: Array
    rotation: Array
    coefficients: Array
    center: Array
    scale: float
    extras: Array
    unknowns: Unknowns
    """What the extras stand for."""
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
        extras: ArrayLike = (),
        unknowns: Unknowns = NO_UNKNOWNS,
    ) -> None:
        pose = Pose(np.asarray(translation), np.asarray(rotation), np.asarray(center))
        fields = dict(zip(_VECTORS, (pose.translation, pose.rotation, coefficients, pose.center, extras), strict=True))
        self._set({**fields, "scale": scale, "unknowns": unknowns})

    @classmethod
    def initial(cls, model: Model) -> "Sample":
        """The mean shape where it lies, turning about its average vertex."""
        return cls(np.zeros(model.dim), np.zeros(n_angles(model.dim)), np.zeros(model.rank), model.center)

    @classmethod
    def from_pose(cls, pose: Pose, coefficients: ArrayLike) -> "Sample":
        return cls(pose.translation, pose.rotation, coefficients, pose.center, pose.scale)

    @classmethod
    def stack(cls, samples: Sequence["Sample"]) -> "Samples":
        first = samples[0]
        if not all(_alike(first, sample) for sample in samples):
            raise ValueError(_UNLIKE)
        fields = {name: np.array([getattr(sample, name) for sample in samples]) for name in VARYING}
        return Samples(center=first.center, unknowns=first.unknowns, **fields)

    def replace(self, **changes: Any) -> "Sample":
        other = object.__new__(type(self))
        other.__dict__.update(self.__dict__)
        other._set(changes)
        return other

    @property
    def pose(self) -> Pose:
        return Pose(self.translation, self.rotation, self.center, self.scale)

    @property
    def normals(self) -> Array:
        """The coefficients, then the extras."""
        return np.concatenate([self.coefficients, self.extras])

    def points(self, model: Model) -> Array:
        """The subject's points (n, d): those of `model`, or of a marginal of it, with the discrepancy, posed."""
        points = self.unknowns.displaced(model, model.instance(self.coefficients), self.extras)
        return points.dot(self.matrix.T) + self.shift

    def __getitem__(self, name: str) -> float:
        return float(self.unknowns.value(name, self.extras))

    __iter__ = None

    def _set(self, changes: dict[str, Any]) -> None:
        """Store the changes, and work out again only what depends on them: most moves leave the pose alone."""
        fields = self.__dict__
        for name, value in changes.items():
            if name in _VECTORS:
                fields[name] = vector = np.array(value, np.float64)
                vector.setflags(write=False)
            elif name == "scale":
                fields[name] = float(value)
            elif name == "unknowns":
                fields[name] = value
            else:
                raise ValueError(f"A sample has no field {name!r}; it has {', '.join(_VECTORS)} and scale.")
        if len(changes) == 1 and "coefficients" in changes:
            fields["value_key"] = self.value_key[0], self.coefficients.tobytes() + self.extras.tobytes()
            return
        if "rotation" in changes or "scale" in changes:
            matrix = matrix_from_angles(self.rotation)
            fields["matrix"] = matrix if self.scale == 1.0 else self.scale * matrix
        fields["shift"] = self.center + self.translation - self.matrix.dot(self.center)
        pose_key = self.translation.tobytes() + self.rotation.tobytes() + self.center.tobytes() + self.matrix.tobytes()
        fields["value_key"] = pose_key, self.coefficients.tobytes() + self.extras.tobytes()

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"A sample cannot be changed; use sample.replace({name}=...).")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sample) and self.value_key == other.value_key

    def __hash__(self) -> int:
        return hash(self.value_key)

    def __repr__(self) -> str:
        named = "".join(f", {name}={self[name]:.4g}" for name in self.unknowns.names)
        with np.printoptions(precision=4, threshold=6, suppress=True):
            return f"Sample({', '.join(f'{name}={getattr(self, name)}' for name in VARYING[:-1])}{named})"


@dataclass(frozen=True, eq=False)
class Samples:
    """Samples with one centre, held as arrays with a leading axis. A whole-number index gives a Sample.

    A name gives that parameter's values.
    """

    translation: Array
    rotation: Array
    coefficients: Array
    center: Array
    scale: Array
    extras: Array = None  # type: ignore[assignment]
    unknowns: Unknowns = NO_UNKNOWNS

    def __post_init__(self) -> None:
        if self.extras is None:
            self.__dict__["extras"] = np.empty((len(self.scale), 0))

    @cached_property
    def matrix(self) -> Array:
        return matrix_from_angles(self.rotation) * self.scale[:, None, None]

    @property
    def mode_weights(self) -> Array:
        """The coefficients, then the normals of the local modes."""
        local = self.extras[:, self.unknowns.local]
        return np.hstack([self.coefficients, local]) if local.shape[1] else self.coefficients

    def knowing(self, matrix: Array) -> "Samples":
        """Record the linear part of the poses, if the caller has it already."""
        self.__dict__["matrix"] = matrix
        return self

    def replace(self, **changes: Any) -> "Samples":
        return replace(self, **changes)

    def points(self, model: Model) -> Array:
        """The subject's points for each sample, (b, n, d)."""
        return self.posed(model, model.instance(self.coefficients))

    def posed(self, model: Model, instances: Array) -> Array:
        """`points`, from the model's instances for these coefficients."""
        points = self.unknowns.displaced(model, instances, self.extras)
        return transform(points, self.matrix, self.center, self.translation)

    def empty(self, count: int) -> "Samples":
        return self.replace(**{name: np.empty((count, *getattr(self, name).shape[1:])) for name in VARYING})

    def __len__(self) -> int:
        return len(self.scale)

    def __iter__(self) -> Iterator[Sample]:
        return (self[row] for row in range(len(self)))

    def __getitem__(self, rows: Any) -> Any:
        if isinstance(rows, str):
            return self.unknowns.value(rows, self.extras)
        kind: Any = Sample if isinstance(rows, int | np.integer) else Samples
        pose, rest = (self.translation[rows], self.rotation[rows]), (self.scale[rows], self.extras[rows], self.unknowns)
        return kind(*pose, self.coefficients[rows], self.center, *rest)

    def __setitem__(self, rows: Any, samples: "Samples") -> None:
        if not _alike(self, samples):
            raise ValueError(_UNLIKE)
        self.__dict__.pop("matrix", None)
        for name in VARYING:
            getattr(self, name)[rows] = getattr(samples, name)


def _alike(first: Sample | Samples, second: Sample | Samples) -> bool:
    same_center = first.center is second.center or bool((first.center == second.center).all())
    return same_center and first.unknowns.size == second.unknowns.size
