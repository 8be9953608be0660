"""The factors that a user's own prior leaves out."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mcmc_shape.arrays import Array
from mcmc_shape.geometry.pose import Pose
from mcmc_shape.inference.prior import PriorEvaluator
from mcmc_shape.inference.state import probes
from mcmc_shape.models.sample import Sample, Samples
from mcmc_shape.models.unknowns import Prior, Unknowns
from mcmc_shape.sampling.evaluators import ProductEvaluator
from mcmc_shape.sampling.protocols import Evaluator

_GROWTHS = 0.5, 1.1, 2.0


@dataclass(frozen=True, eq=False)
class RestOfPrior:
    """Of `prior`: the standard normals of the `extras`, and the density of the `scale`, each if it is missing."""

    prior: PriorEvaluator
    extras: bool
    scale: bool

    @classmethod
    def beside(
        cls, own: Sequence[Evaluator], prior: PriorEvaluator, unknowns: Unknowns, fixed: Pose | None
    ) -> "RestOfPrior":
        """What the terms `own` lack, found by trying them.

        A term on the subject's points, or on a named parameter, is no prior of the extras or of the size. So what
        moves is an extra that stands for nothing, and the scale without the points.
        """
        density, extras, scale = ProductEvaluator(*own).log_density, True, True
        for sample in probes(prior.model, Unknowns({**unknowns.priors, "": Prior.log_normal(1.0, 1.0)})):
            sample = sample.replace(**vars(fixed)) if fixed else sample
            with np.errstate(all="ignore"):
                if np.isfinite(here := density(sample)):
                    extras &= density(sample.replace(extras=[*sample.extras[:-1], sample.extras[-1] + 1])) == here
                    scale &= all(density(_said_to_grow(sample, factor)) == here for factor in _GROWTHS)
        return cls(prior, bool(extras), scale)

    def log_density(self, sample: Sample) -> float:
        return float(self.prior.beyond_pose_and_shape(sample, extras=self.extras, scale=self.scale))

    def log_densities(self, samples: Samples) -> Array:
        return self.prior.beyond_pose_and_shape(samples, extras=self.extras, scale=self.scale)


def _said_to_grow(sample: Sample, factor: float) -> Sample:
    other = sample.replace(scale=factor * sample.scale)
    vars(other).update(matrix=sample.matrix, shift=sample.shift)
    return other
