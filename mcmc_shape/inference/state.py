"""What a problem's samples must hold beside pose and coefficients, found from its terms."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from mcmc_shape.arrays import Array
from mcmc_shape.geometry.rotations import angles_from_matrix, random_rotations
from mcmc_shape.inference.likelihood import PointLikelihood
from mcmc_shape.inference.prior import PriorEvaluator
from mcmc_shape.models.base import Model
from mcmc_shape.models.discrepancy import Discrepancy, full_kernel, local_share
from mcmc_shape.models.local_modes import LocalModes
from mcmc_shape.models.sample import Sample
from mcmc_shape.models.unknowns import Prior, Unknowns, is_distribution

_PROBES = 8
_BUILT_IN = [kind.log_density for kind in (PointLikelihood, PriorEvaluator)]


def unknowns_for(model: Model, terms: Sequence[Any], discrepancy: bool, parameters: Mapping[str, Any]) -> Unknowns:
    """The user's `parameters` and the likelihoods' own, and the discrepancy wherever a term looks at the subject."""
    if not isinstance(parameters, Mapping):
        raise ValueError(
            f'parameters must map names to priors, as in {{"bias": stats.norm(0, 3)}}, not {parameters!r}.'
        )
    likelihoods = [term for term in terms if isinstance(term, PointLikelihood)]
    named: list[tuple[str, Any]] = [(name, Prior.of(own, name)) for name, own in parameters.items()]
    named += [pair for term in likelihoods for pair in term.priors.items()]
    kernel = full_kernel(model) if discrepancy else model.residual_kernel()
    boundary = [term for term in likelihoods if term.sees_boundary]
    if not kernel.variance and all(term.has_independent_errors for term in boundary):
        return Unknowns.of(named, None, discrepancy)
    named += [
        (name, own) for term in boundary for name, own in term.boundary_parameters.items() if is_distribution(own)
    ]
    gaussian, others = _places(model, terms if kernel.variance else [], named)
    if not (len(gaussian) or len(others) or boundary):
        return Unknowns.of(named, None, discrepancy)
    field = Discrepancy.seen_at(model, kernel, gaussian, others, close=not boundary)
    return Unknowns.of(named, replace(field, local=LocalModes.of(model, discrepancy * local_share(model))), discrepancy)


def _places(model: Model, terms: Sequence[Any], named: list[tuple[str, Any]]) -> tuple[Array, Array]:
    """Where on the mean the linear-Gaussian terms look, and where the others do, apart from those on the boundary."""
    pointed = [term for term in terms if isinstance(term, PointLikelihood) and not term.sees_boundary]
    gaussian, others = ([term.part.mean for term in pointed if term.is_gaussian == flag] for flag in (True, False))
    others += _places_asked(model, [term for term in terms if _is_own(term)], named)
    return np.concatenate([model.mean[:0], *gaussian]), np.concatenate([model.mean[:0], *others])


def _is_own(term: Any) -> bool:
    return getattr(type(term), "log_density", None) not in _BUILT_IN


class Recorder(Unknowns):
    """Notes the `parts` of the model whose points are asked of a sample."""

    def __init__(self, priors: dict[str, Prior]) -> None:
        super().__init__(priors)
        self.parts: list[Model] = []

    def displaced(self, part: Model, instances: Array, extras: Array) -> Array:
        self.parts.append(part)
        return instances


def _places_asked(model: Model, terms: Sequence[Any], named: list[tuple[str, Prior]]) -> list[Array]:
    """Functions of a sample do not say which points they need, so they are tried."""
    recorder = Recorder(Unknowns.of(named, None, False).priors)
    for sample in probes(model, recorder) if terms else ():
        with np.errstate(all="ignore"):
            for term in terms:
                term.log_density(sample)
    return [part.mean for part in recorder.parts]


def probes(model: Model, unknowns: Unknowns) -> Iterator[Sample]:
    """Samples on which to try a function: the mean at rest, then random subjects."""
    rng = np.random.default_rng(0)
    for probe in range(_PROBES):
        far, angles = float(probe > _PROBES / 2), angles_from_matrix(random_rotations(1, model.dim, rng)[0])
        shift, normals = rng.normal(0, model.radius, model.dim), bool(probe) * rng.standard_normal(model.rank)
        extras = bool(probe) * rng.standard_normal(unknowns.size)
        yield Sample(far * shift, far * angles, normals, model.center, 1.0, extras, unknowns)
