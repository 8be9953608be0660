"""What a call to `fit` asks for, checked and sorted into parts."""

import copy
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mcmc_shape.geometry.pose import Pose
from mcmc_shape.inference.density import SmoothDensity, is_smooth
from mcmc_shape.inference.likelihood import PointLikelihood
from mcmc_shape.inference.prior import PriorEvaluator
from mcmc_shape.inference.rest_of_prior import RestOfPrior
from mcmc_shape.inference.state import unknowns_for
from mcmc_shape.models.base import Model
from mcmc_shape.models.chart import Chart
from mcmc_shape.models.sample import Sample
from mcmc_shape.models.unknowns import NO_UNKNOWNS, Unknowns
from mcmc_shape.sampling.evaluators import ProductEvaluator, terms_of
from mcmc_shape.sampling.protocols import Evaluator, EvaluatorLike, name_of

DEFAULT_SCALE_STD = 0.5


@dataclass(frozen=True, eq=False)
class Problem:
    """The target is the product of `terms`. `fixed` is the pose, if that is not to be fitted.

    `prior` is the built-in prior among the terms or, if the user wrote their own, a flat one that
    only guides the search.
    """

    model: Model
    terms: list[Evaluator]
    prior: PriorEvaluator
    fixed: Pose | None
    free_scale: bool
    unknowns: Unknowns = NO_UNKNOWNS
    discrepancy: bool = False
    """Whether the subject may depart from what the model says of itself."""
    notes: tuple[str, ...] = ()
    own_prior: Sequence[Evaluator] = ()
    """The terms that the user gave in place of the built-in prior."""

    @classmethod
    def of(
        cls,
        model: Model,
        evaluators: Sequence[EvaluatorLike],
        prior: EvaluatorLike | None,
        pose: Pose | str,
        scale: bool,
        discrepancy: bool = True,
        parameters: Mapping[str, Any] | None = None,
    ) -> "Problem":
        if not isinstance(model, Model):
            raise ValueError(f"The first argument must be a model, such as read_model gives, but it is {model!r}.")
        terms = [
            term for evaluator in [*([] if prior is None else [prior]), *evaluators] for term in terms_of(evaluator)
        ]
        priors = [term for term in terms if isinstance(term, PriorEvaluator)]
        if len(priors) > 1:
            raise ValueError("There are two PriorEvaluators, which would count the shape prior twice. Give one.")
        if len(priors) == len(terms) and not (priors and priors[0].translation_precision) and pose == "free":
            raise ValueError("There are no data to fit. Give an evaluator, such as a CorrespondenceEvaluator.")
        for term in terms:
            if isinstance(term, PointLikelihood | PriorEvaluator) and not _same_model(term.model, model):
                raise ValueError(f"The {name_of(term)} was made for another model, {term.model!r}, not {model!r}.")
        fixed, terms = _as_fixed(pose, model), _merged(terms)
        given = priors[0] if priors else PriorEvaluator(model)
        stated = _with_size(given, scale, fixed)
        terms = [stated if term is given else term for term in terms]
        if not priors and prior is None:
            terms = [stated, *terms]
        guide = stated if is_smooth(stated) else _with_size(PriorEvaluator(model), scale, fixed)
        free_scale = discrepancy or bool(stated.scale_precision or model.scale_std)
        unknowns = unknowns_for(model, terms, discrepancy, parameters or {})
        own = () if guide in terms else [stated] if priors else terms_of(prior) if prior is not None else ()
        if own:
            terms = [RestOfPrior.beside(own, stated, unknowns, fixed), *terms]
        return cls(model, terms, guide, fixed, free_scale, unknowns, discrepancy, own_prior=own)

    @property
    def any_size(self) -> bool:
        """Whether the user or the model has asked for a range of sizes."""
        return bool(self.prior.scale_precision or self.model.scale_std)

    @property
    def target(self) -> ProductEvaluator:
        return ProductEvaluator(*self.terms)

    @property
    def likelihoods(self) -> list[PointLikelihood]:
        """The likelihoods that have a gradient."""
        return [term for term in self.terms if isinstance(term, PointLikelihood) and is_smooth(term)]

    @property
    def gaussian(self) -> list[Any]:
        return [term for term in self.likelihoods if term.is_gaussian]

    @property
    def black_box(self) -> list[Evaluator]:
        """The terms of which only values can be had, such as a user's own."""
        return [term for term in self.terms if not is_smooth(term)]

    @property
    def only_gaussian(self) -> bool:
        """Whether there are likelihoods with a gradient, and all are Gaussian in their points."""
        return 0 < len(self.gaussian) == len(self.likelihoods)

    @property
    def smooth(self) -> SmoothDensity:
        return SmoothDensity([self.prior, *self.likelihoods])

    def describe(self) -> list[str]:
        """What users should be told about how their data were used."""
        return [note for term in self.likelihoods for note in term.describe()] + list(self.notes)

    def density(self) -> list[str]:
        """The target in words, a factor to a line."""
        lines = self.prior.describe(self.fixed is None, self.free_scale) if self.prior in self.terms else []
        rests = [term for term in self.terms if isinstance(term, RestOfPrior)]
        lines += [rest.prior.describe_size() for rest in rests if rest.scale and self.free_scale]
        lines += [f"{name} ~ {prior.text}" for name, prior in self.unknowns.priors.items()]
        if field := self.unknowns.discrepancy:
            lines += [f"local modes: {field.local.size} standard normals"] if field.local else []
            held = f"sampled at {len(field.nodes)} places and " * bool(len(field.nodes))
            lines += [f"discrepancy: a Gaussian field, {held}integrated out elsewhere"] * bool(field.kernel.variance)
        named = [term for term in self.terms if term is not self.prior and term not in rests]
        return [*lines, f"times {', '.join(map(name_of, named))}"] if named else lines

    def completed(self, sample: Sample) -> Sample:
        """`sample` with this problem's unknowns: at their medians, unless it has them already."""
        if sample.unknowns is self.unknowns:
            return sample
        return sample.replace(extras=np.zeros(self.unknowns.size), unknowns=self.unknowns)

    def with_free_pose(self) -> "Problem":
        """The same data, with the pose neither fixed nor held by its prior."""
        flat = copy.copy(self.prior)
        PriorEvaluator.__init__(flat, self.model, scale_std=self.prior.scale_std)
        return replace(self.swapping([self.prior], [flat]), fixed=None)

    def swapping(self, old: Sequence[Any], new: Sequence[Any]) -> "Problem":
        """The same problem with each of the terms `old` replaced by the one in `new`."""
        changes = {id(before): after for before, after in zip(old, new, strict=True)}
        terms = [changes.get(id(term), term) for term in self.terms]
        return replace(self, terms=terms, prior=changes.get(id(self.prior), self.prior))

    def chart(self, origin: Sample) -> Chart:
        """Coordinates about `origin` that turn about the middle of the data."""
        origin, pivot = self.completed(origin), self.model.center
        if self.fixed is not None:  # A held pose can only grow, about its own centre.
            pivot = origin.center
        elif self.only_gaussian:
            pivot = np.concatenate([term.part.mean for term in self.gaussian]).mean(axis=0)
        elif dense := [term for term in self.likelihoods if term not in self.gaussian]:
            pivot = origin.pose.inverse().apply(dense[0].focus(origin.points(dense[0].part)))
        return Chart(origin, pivot, self.fixed is None, self.free_scale)


def _merged(terms: list[Evaluator]) -> list[Evaluator]:
    """The terms, with any that share unknowns as one: how data are split between evaluators must not matter."""
    kept: list[Any] = []
    for term in terms:
        for row, earlier in enumerate(kept):
            if isinstance(earlier, PointLikelihood) and (both := earlier.merged_with(term)) is not None:
                kept[row] = both
                break
        else:
            kept.append(term)
    return kept


def _with_size(prior: PriorEvaluator, scale: bool, fixed: Pose | None) -> PriorEvaluator:
    """`prior`, with the wide range of sizes that `scale` asks for, or else its own about a held pose's scale."""
    if prior.scale_precision or not (scale or (fixed and fixed.scale != 1)):
        return prior
    other = copy.copy(prior)
    if scale:
        PriorEvaluator.__init__(other, prior.model, prior.translation_std, prior.rotation_std, DEFAULT_SCALE_STD)
    elif fixed:
        other.usual_log_scale = math.log(fixed.scale)
    return other


def _same_model(first: Model, second: Model) -> bool:
    if first is second:
        return True
    probe = np.cos(np.arange(first.rank))
    return first.rank == second.rank and np.array_equal(first.instance(probe), second.instance(probe))


def _as_fixed(pose: Pose | str, model: Model) -> Pose | None:
    if isinstance(pose, Pose):
        if len(pose.center) != model.dim:
            raise ValueError(f"The pose has dimension {len(pose.center)}, but the model {model.dim}.")
        return pose
    if not isinstance(pose, str) or pose not in ("free", "fixed"):
        raise ValueError(f'pose must be "free", "fixed" or a Pose, but it is {pose!r}.')
    return Sample.initial(model).pose if pose == "fixed" else None
