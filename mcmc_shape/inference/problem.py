"""What a call to `fit` asks for, checked and sorted into parts."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mcmc_shape.geometry.pose import Pose
from mcmc_shape.inference.density import SmoothDensity, is_smooth
from mcmc_shape.inference.likelihood import PointLikelihood
from mcmc_shape.inference.prior import PriorEvaluator
from mcmc_shape.models.base import Model
from mcmc_shape.models.chart import Chart
from mcmc_shape.models.sample import Sample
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
    default_prior: bool = False
    widening: float = 1.0
    """How much further from their mean than the draws the subject's points are taken to lie."""
    notes: tuple[str, ...] = ()

    @classmethod
    def of(
        cls,
        model: Model,
        evaluators: Sequence[EvaluatorLike],
        prior: EvaluatorLike | None,
        pose: Pose | str,
        scale: bool,
    ) -> "Problem":
        if not isinstance(model, Model):
            raise ValueError(f"The first argument must be a model, such as read_model gives, but it is {model!r}.")
        terms = [term for evaluator in evaluators for term in terms_of(evaluator)]
        terms = ([] if prior is None else terms_of(prior)) + terms
        priors = [term for term in terms if isinstance(term, PriorEvaluator)]
        if len(priors) > 1:
            raise ValueError("There are two PriorEvaluators, which would count the shape prior twice. Give one.")
        if len(priors) == len(terms) and not (priors and priors[0].translation_precision) and pose == "free":
            raise ValueError("There are no data to fit. Give an evaluator, such as a CorrespondenceEvaluator.")
        if scale and priors and not priors[0].scale_precision:
            raise ValueError("scale=True needs a prior on the scale: give the PriorEvaluator a scale_std.")
        flat = PriorEvaluator(model, scale_std=DEFAULT_SCALE_STD if scale else None)
        if default := prior is None and not priors:
            terms, priors = [flat, *terms], [flat]
        for term in terms:
            if isinstance(term, PointLikelihood | PriorEvaluator) and not _same_model(term.model, model):
                raise ValueError(f"The {name_of(term)} was made for another model, {term.model!r}, not {model!r}.")
        guide = priors[0] if priors and is_smooth(priors[0]) else flat
        free_scale = scale or bool(priors and priors[0].scale_precision)
        return cls(model, terms, guide, _as_fixed(pose, model), free_scale, default)

    @property
    def target(self) -> ProductEvaluator:
        return ProductEvaluator(*self.terms)

    @property
    def likelihoods(self) -> list[PointLikelihood]:
        """The likelihoods that bring their own gradient."""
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
        doubt = "Part of the subject is unseen, and nothing shows that the model covers such subjects"
        widened = (
            f"{doubt}, so intervals of points and measurements are {self.widening:g} times as wide as the model says."
        )
        notes = [note for term in self.likelihoods for note in term.describe()]
        return [*notes, *self.notes] + [widened] * (self.widening != 1)

    def with_free_scale(self) -> "Problem":
        """What `scale=True` would have given under the default prior."""
        prior = PriorEvaluator(self.model, scale_std=DEFAULT_SCALE_STD)
        note = "The scan shows a subject of another size than the model allows, so a size factor is fitted too."
        return replace(self.swapping([self.prior], [prior]), free_scale=True, notes=(*self.notes, note))

    def with_free_pose(self) -> "Problem":
        """The same data, with the pose neither fixed nor held by its prior."""
        flat = PriorEvaluator(self.model, scale_std=self.prior.scale_std)
        return replace(self.swapping([self.prior], [flat]), fixed=None)

    def swapping(self, old: Sequence[Any], new: Sequence[Any]) -> "Problem":
        """The same problem with each of the terms `old` replaced by the one in `new`."""
        changes = {id(before): after for before, after in zip(old, new, strict=True)}
        terms = [changes.get(id(term), term) for term in self.terms]
        return replace(self, terms=terms, prior=changes.get(id(self.prior), self.prior))

    def chart(self, origin: Sample) -> Chart:
        """Coordinates about `origin` that turn about the middle of the data."""
        pivot = self.model.center
        if self.fixed is not None:  # A held pose can only grow, about its own centre.
            pivot = origin.center
        elif self.only_gaussian:
            pivot = np.concatenate([term.part.mean for term in self.gaussian]).mean(axis=0)
        elif dense := [term for term in self.likelihoods if term not in self.gaussian]:
            pivot = origin.pose.inverse().apply(dense[0].focus(origin.points(dense[0].part)))
        return Chart(origin, pivot, self.fixed is None, self.free_scale)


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
