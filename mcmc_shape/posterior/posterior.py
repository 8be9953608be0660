"""The result of a fit."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from os import PathLike
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from mcmc_shape.arrays import Array, as_points
from mcmc_shape.evaluators.landmarks.likelihood import CorrespondenceEvaluator
from mcmc_shape.geometry.anchors import Anchors
from mcmc_shape.geometry.mesh import Mesh
from mcmc_shape.geometry.pose import Pose
from mcmc_shape.geometry.rotations import angles_from_matrix, nearest_rotation
from mcmc_shape.inference.boundary import planes_in
from mcmc_shape.inference.regions import Regions
from mcmc_shape.models.base import Model
from mcmc_shape.models.sample import Sample, Samples
from mcmc_shape.models.tangent_planes import TangentPlanes
from mcmc_shape.posterior.diagnostics import Diagnostics
from mcmc_shape.posterior.evidence import Fitted, fitted
from mcmc_shape.posterior.fixed_pose import fixed_pose_covariances
from mcmc_shape.posterior.layout import ANGLES, AXES
from mcmc_shape.posterior.measurements import Measurement, Measures
from mcmc_shape.posterior.measuring import measure
from mcmc_shape.posterior.modes import mode_shapes, within_modes
from mcmc_shape.posterior.places import Where, locate
from mcmc_shape.posterior.record import Record
from mcmc_shape.posterior.subjects import Subjects
from mcmc_shape.posterior.summary import Summary, summarise, verdict
from mcmc_shape.posterior.workflow import workflow_groups
from mcmc_shape.sampling.chains import Chains
from mcmc_shape.sampling.evaluators import terms_of
from mcmc_shape.sampling.evidence import Evidence
from mcmc_shape.sampling.loggers import AcceptRejectLogger
from mcmc_shape.sampling.protocols import EvaluatorLike, as_evaluator, log_densities

# Summaries of whole shapes use this many evenly spaced draws, which gives a std to about 1%.
DRAWS_FOR_SHAPES = 4000
# Those of a scan cost far more each, so their std is good to about 2.5%.
_DRAWS_WITH_PLANES = 1000
_FEW_PLACES = 64
_MOST_COORDINATES = 2**29


class PoseComparison(NamedTuple):
    """Covariances (k, d, d) of points: as sampled, and as they would be if the pose were known."""

    free: Array
    fixed: Array


class Posterior:
    """Draws of pose and shape, and what follows from them about the subject, in the target's frame.

    `fit` returns one; `from_samples` makes one from chains that you ran yourself.
    """

    def __init__(
        self,
        model: Model,
        chains: Chains,
        record: Record,
        landmarks: Sequence[CorrespondenceEvaluator] = (),
        planes: Sequence[TangentPlanes] = (),
    ) -> None:
        self.model, self.record, self.landmarks = model, record, list(landmarks)
        self.planes = list(planes)
        """What scans and images were reduced to: one set of tangent planes for each mode."""
        self.likelihoods: list[Any] = []
        """What `fit` fitted to, so that pictures can show it. It is not saved."""
        self.target: Any = None
        """The density that was sampled. It is not saved."""
        self.fitted: Fitted | None = None
        """What the evidence needs of the fit. It is not saved."""
        self.chains = chains
        self.samples: Samples = chains.samples
        self.log_density = chains.log_density
        self.n_chains, self.n_draws = chains.log_density.shape
        self._subjects = Subjects(model, self.samples, self.landmarks, self.planes, record)

    @classmethod
    def from_samples(
        cls,
        model: Model,
        samples: Chains | Iterable[Sample] | Iterable[Iterable[Sample]],
        target: EvaluatorLike | None = None,
        logger: AcceptRejectLogger | None = None,
        *,
        fixed_pose: bool = False,
    ) -> "Posterior":
        """From one chain's samples, a list of equally long chains, or the result of the engine's `run`.

        `target` is what was sampled; it gives the best sample, the landmarks and a scan's detail.
        Unless `fixed_pose`
        says that it was meant, a pose that never moved counts as stuck.
        """
        chains = samples if isinstance(samples, Chains) else _as_chains(samples, target)
        if not isinstance(chains.samples, Samples) or chains.samples.coefficients.shape[1] != model.rank:
            raise ValueError(f"These must be Samples of the model, with {model.rank} coefficients each.")
        record = Record(
            acceptance=logger.acceptance_ratios() if logger else {},
            interrupted=chains.interrupted,
            fixed_pose=fixed_pose,
            free_scale=bool(np.ptp(chains.samples.scale)),
        )
        terms = [] if target is None else terms_of(target)
        landmarks = [term for term in terms if isinstance(term, CorrespondenceEvaluator)]
        posterior = cls(model, chains, record, landmarks, planes_in(terms))
        posterior.target = None if target is None else as_evaluator(target)
        return posterior

    def __getitem__(self, name: str) -> Array:
        """The draws (chain, draw) of a named parameter."""
        if name in ("translation", "rotation", "coefficients", "scale"):
            return getattr(self, name)
        return self._by_chain(self.samples[str(name)])

    __iter__ = None

    @property
    def image(self) -> Any:
        """The Image that was fitted to, or None. It is not saved."""
        return next((term.image for term in self.likelihoods if getattr(term, "image", None) is not None), None)

    @property
    def translation(self) -> Array:
        """(chain, draw, d)"""
        return self._by_chain(self.samples.translation)

    @cached_property
    def rotation(self) -> Array:
        """Euler angles (chain, draw, 3), or (chain, draw, 1) in 2D, with no jump of 2π between close rotations."""
        angles = self._by_chain(self.samples.rotation.copy())
        groups = self.modes if "evidence" in self.record.weighing else np.zeros(angles.shape[:2])
        for members in (groups == group for group in np.unique(groups)):
            if np.ptp(own := angles[members], axis=0).max() > math.pi:
                middle = np.arctan2(np.sin(own).mean(axis=0), np.cos(own).mean(axis=0))
                angles[members] -= 2 * math.pi * np.round((own - middle) / (2 * math.pi))
        return angles

    @property
    def coefficients(self) -> Array:
        """(chain, draw, rank)"""
        return self._by_chain(self.samples.coefficients)

    @property
    def scale(self) -> Array:
        """(chain, draw)"""
        return self._by_chain(self.samples.scale)

    @property
    def noise_std(self) -> Array | None:
        """Draws (chain, draw) of the landmarks' independent noise; None unless it was inferred."""
        if "noise_std" in self.samples.unknowns.names:
            return self["noise_std"]
        for term, variances in zip(self.landmarks, self._subjects.integrated.variances, strict=True):
            if variances is not None:
                return self._by_chain(np.sqrt(np.abs(variances - term.residual)))
            if term.priors:
                return self._by_chain(term.given(self.samples.unknowns, self.samples.extras).level.std)
        return None

    def parameters(self) -> tuple[list[str], list[Array]]:
        """The name and the draws (chain, draw) of each sampled number. The discrepancy is listed only if stuck."""
        named: dict[str, Array] = {}
        if not self.record.fixed_pose:
            named |= {f"translation[{AXES[i]}]": own for i, own in enumerate(np.moveaxis(self.translation, 2, 0))}
            named |= {f"rotation[{ANGLES[i]}]": own for i, own in enumerate(np.moveaxis(self.rotation, 2, 0))}
        if self.record.free_scale:
            named["scale"] = self.scale
        named |= {name: self[name] for name in self.samples.unknowns.names}
        field = self._by_chain(self.samples.extras[:, self.samples.unknowns.field])
        unmoved = np.flatnonzero((field[:, 0] == field[:, -1]).any(axis=0))
        named |= {f"discrepancy[{i}]": field[..., i] for i in unmoved[:1]}
        named |= {f"coefficients[{i}]": self.coefficients[..., i] for i in range(self.model.rank)}
        return list(named), list(named.values())

    @cached_property
    def diagnostics(self) -> Diagnostics:
        names, values = self.parameters()
        table = np.array(values)
        return Diagnostics.of(names, within_modes(table, self.modes) if "evidence" in self.record.weighing else table)

    @cached_property
    def modes(self) -> Array:
        """Which of the `alternatives` each draw (chain, draw) lies in; 0 if there are none."""
        if not self.record.alternatives:
            return np.zeros(self.log_density.shape, dtype=int)
        return self._by_chain(Regions(self.model, mode_shapes(self)).of(self.samples))

    @property
    def converged(self) -> bool:
        """Whether R-hat ≤ 1.01 and bulk and tail ESS ≥ 400 on every parameter, and any alternatives are weighed."""
        return self.diagnostics.converged and self.record.is_weighed

    @property
    def trusted(self) -> bool:
        """Whether the chains converged, and the data do not contradict the model."""
        return self.converged and not self.record.conflicts

    @property
    def verdict(self) -> str:
        """Whether to rely on this fit, and why, in plain words."""
        return verdict(self)

    def summary(self, measures: Measures = ()) -> Summary:
        """The verdict, the parameters, the landmarks and any `measures`, as a dictionary that prints well."""
        return summarise(self, self.measure_all(measures))

    def log_evidence(self) -> Evidence:
        """The log density of the data under this model and its priors: its `value` and `error`. See `compare`.

        A flat prior on the translation counts as 1 per unit of volume, and a term of your own as it is written.
        """
        return fitted(self).with_chance(self.integral)

    @cached_property
    def integral(self) -> Evidence:
        """`log_evidence`, with only its Monte Carlo error."""
        return fitted(self).integrate(self.chains, self.record.seed or 0)

    def points(self, where: Where | None = None) -> Array:
        """Where the subject's points may be, (chain, draw, k, d); by default, every vertex."""
        anchors = None if where is None else self.locate(where)
        count = self.model.n_points if anchors is None else len(anchors.ids)
        if len(self.samples) * count * self.model.dim > _MOST_COORDINATES:
            raise ValueError(
                f"{len(self.samples):,} draws of {count:,} points would need over 4 GB. Ask for fewer points, "
                "or use point_mean, point_covariance or measure, which never hold them all."
            )
        result, done = np.empty((len(self.samples), count, self.model.dim)), 0
        for part in self._subjects.in_parts(anchors, np.arange(len(self.samples))):
            result[done : done + len(part)] = part
            done += len(part)
        return self._by_chain(result)

    def point_mean(self, where: Where | None = None) -> Array:
        """The expected position of each point, (k, d)."""
        return self._subjects.mean() if where is None else self._subjects.mean_at(self.locate(where))

    def point_covariance(self, where: Where | None = None) -> Array:
        """The covariance of each point, (k, d, d), from pose and shape together."""
        anchors = self.locate(np.arange(self.model.n_points) if where is None else where)
        many = _DRAWS_WITH_PLANES if self.planes else DRAWS_FOR_SHAPES
        most = len(self.samples) if len(anchors.ids) <= _FEW_PLACES else many
        return self._subjects.covariances(anchors, self.spaced_rows(most).ravel())

    def covers(self, truth: ArrayLike | Mesh, where: Where | None = None, level: float = 0.9) -> Array:
        """Whether each true point lies in its credible region at `level`: the ellipsoid of its mean and covariance."""
        from scipy.special import chdtri

        errors = as_points(truth, "The truth") - self.point_mean(where)
        # A model of very low rank lets a point move along a line only.
        covariances = self.point_covariance(where) + (1e-7 * self.model.radius) ** 2 * np.eye(self.model.dim)
        scaled = np.linalg.solve(covariances, errors[..., None])[..., 0]
        return np.vecdot(errors, scaled) <= chdtri(self.model.dim, 1 - level)

    def compare_fixed_pose(self, where: Where | None = None) -> PoseComparison:
        """Each point's covariance, beside that of the exact posterior with the pose held at its mean.

        By default, for the landmarks. Only landmarks inform the second.
        """
        if not self.landmarks:
            raise ValueError("The fixed-pose posterior needs landmarks, and this fit had none.")
        anchors = self.landmarks[0].pairs.anchors if where is None else self.locate(where)
        fixed = fixed_pose_covariances(self.model.marginal(anchors), self.landmarks, self.samples, self.mean_pose())
        return PoseComparison(self.point_covariance(anchors), fixed + self._subjects.unsampled_covariances(anchors))

    def mean_pose(self) -> Pose:
        """The average pose, found from rotation matrices and not from angles."""
        angles = angles_from_matrix(nearest_rotation(self.samples.matrix.mean(axis=0)))
        return Pose(
            self.samples.translation.mean(axis=0), angles, self.samples.center, float(self.samples.scale.mean())
        )

    def mean_shape(self) -> Mesh:
        """The average of the posed shapes."""
        return self._subjects.shape(self.point_mean(), slice(None))

    def uncertainty(self) -> Mesh:
        """The mean shape, with each vertex's spread as `point_data`.

        `std` is the root mean square over directions. On a surface, `std_normal` is along the normal
        and `std_tangent` the root mean square across it.
        """
        shape, covariances = self.mean_shape(), self._vertex_covariances
        total, normals = np.trace(covariances, axis1=1, axis2=2), shape.normals()
        shape.point_data["std"] = np.sqrt(total / shape.dim)
        if normals is not None:
            along = np.einsum("ki,kij,kj->k", normals, covariances, normals)
            along = np.where(normals.any(axis=1), along, total / shape.dim)
            shape.point_data["std_normal"] = np.sqrt(np.maximum(along, 0))
            shape.point_data["std_tangent"] = np.sqrt(np.maximum(total - along, 0) / (shape.dim - 1))
        return shape

    @cached_property
    def _vertex_covariances(self) -> Array:
        return self.point_covariance()

    def best_sample(self) -> Sample:
        """The draw with the highest density. In many dimensions that is far from the mode; see `find_mode`."""
        return self.samples[self._best_row()]

    def best_shape(self) -> Mesh:
        return next(self._subjects.shapes(np.array([self._best_row()]), scatter=False))

    def alternatives(self) -> list[tuple[float, Mesh]]:
        """If the data fit in several separate places: each one's probability, and the best shape in it."""
        pairs = zip(self.record.alternatives, mode_shapes(self), strict=True)
        return [(entry["share"], self._subjects.shape(points, slice(None))) for entry, points in pairs]

    def shapes(self, count: int) -> list[Mesh]:
        """Up to `count` possible subjects, spread evenly over the draws."""
        rows = np.unique(np.linspace(0, len(self.samples) - 1, count).astype(int))
        return list(self._subjects.shapes(rows))

    def measure(
        self, function: Callable[[Mesh], Any], level: float = 0.9, *, max_draws: int = DRAWS_FOR_SHAPES
    ) -> Measurement:
        """The posterior of a number or vector: a Distance, `Sphere(where).center`, or any function of a Mesh.

        Measurements of a few places use every draw; those of regions or the whole shape use at most `max_draws`.
        """
        return measure(self, self._subjects, [function], level, max_draws)[0]

    def measure_all(
        self, measures: Measures, level: float = 0.9, *, max_draws: int = DRAWS_FOR_SHAPES
    ) -> list[Measurement]:
        """`measure` for each of several. Those that share a name are numbered."""
        functions = (
            measures.values() if isinstance(measures, Mapping) else [measures] if callable(measures) else measures
        )
        found = measure(self, self._subjects, list(functions), level, max_draws)
        if isinstance(measures, Mapping):
            return [replace(entry, name=str(name)) for entry, name in zip(found, measures, strict=True)]
        names = [entry.name for entry in found]
        return [
            replace(entry, name=f"{entry.name} {number}") if names.count(entry.name) > 1 else entry
            for number, entry in enumerate(found, 1)
        ]

    def locate(self, where: Where) -> Anchors:
        """Tie vertex ids, names of the model's landmarks, or positions on the model to its vertices."""
        return locate(self.model, [term.pairs for term in self.landmarks], where)

    def to_arviz(self, measures: Measures = ()) -> Any:
        """An xarray DataTree for ArviZ: the draws and any `measures`, the prior, the data and their predictions.

        `log_likelihood` holds each observation's density given the others, so that ArviZ's `loo` works on it.
        """
        from xarray import Dataset, DataTree

        return DataTree.from_dict({name: Dataset(group) for name, group in workflow_groups(self, measures).items()})

    def save(self, path: str | PathLike[str]) -> None:
        """Write one netCDF file that ArviZ opens, and that holds the model too. See `read_posterior`."""
        from mcmc_shape.io.posterior import write_posterior

        write_posterior(self, path)

    def __repr__(self) -> str:
        return f"Posterior({self.n_chains} chains of {self.n_draws} draws of {self.model!r}). {self.verdict}"

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()

    def _by_chain(self, values: Array) -> Array:
        return values.reshape(self.n_chains, self.n_draws, *values.shape[1:])

    def spaced_rows(self, most: int) -> Array:
        """Rows (chain, draw) of about `most` evenly spaced samples."""
        rows = self._by_chain(np.arange(len(self.samples)))
        return rows[:, :: math.ceil(rows.size / max(most, 1))]

    def points_at(self, anchors: Anchors, rows: Array) -> Array:
        """`points` for these rows of `samples` alone, (rows, k, d)."""
        return np.concatenate(list(self._subjects.in_parts(anchors, rows)))

    def _best_row(self) -> int:
        if np.isnan(self.log_density).any():
            raise ValueError("The samples' densities are unknown. Give from_samples the target that was sampled.")
        return int(self.log_density.argmax())


def read_posterior(path: str | PathLike[str]) -> Posterior:
    """Read what `Posterior.save` wrote."""
    from mcmc_shape.io.posterior import read_posterior_parts

    return Posterior(*read_posterior_parts(path))


def _as_chains(samples: Iterable[Any], target: EvaluatorLike | None) -> Chains:
    given = list(samples)
    chains = [given] if given and isinstance(given[0], Sample) else [list(chain) for chain in given]
    if len({len(chain) for chain in chains}) != 1 or not chains[0]:
        raise ValueError(f"The chains must be equally long and not empty, but have lengths {list(map(len, chains))}.")
    batch = Sample.stack([sample for chain in chains for sample in chain])
    values = np.full(len(batch), np.nan) if target is None else log_densities(as_evaluator(target), batch)
    return Chains(batch, values.reshape(len(chains), -1))
