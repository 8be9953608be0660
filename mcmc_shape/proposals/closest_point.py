"""The closest-point proposal of Madsen, Morel-Forster, Kahr, Rahbani, Vetter and Lüthi (ECCV 2020)."""

import numpy as np

from mcmc_shape.arrays import Array
from mcmc_shape.inference.density import SmoothDensity
from mcmc_shape.proposals.laplace import Laplace, WhitenedProposal
from mcmc_shape.sampling.evaluators import terms_of
from mcmc_shape.sampling.protocols import EvaluatorLike


class ClosestPointProposal(WhitenedProposal):
    """Takes the current closest points as correspondences, and moves `step` of the way to their posterior.

    That posterior is Gaussian: tight along the surface's normal, and along the surface as loose as
    `tangent_std`, by default wholly. Here it includes the pose. Its covariance depends on the sample,
    so the ratio finds the correspondences again at the candidate and includes both log determinants.
    `laplace` only supplies coordinates.
    """

    def __init__(
        self,
        laplace: Laplace,
        target: EvaluatorLike | SmoothDensity,
        step: float = 0.2,
        tangent_std: float | None = None,
    ) -> None:
        super().__init__(laplace, step)
        if step > 1:
            raise ValueError(f"The step of a closest-point move is at most 1, but it is {step}.")
        terms = target.terms if isinstance(target, SmoothDensity) else terms_of(target)
        if tangent_std is not None:
            terms = [term.stiffened(tangent_std) if hasattr(term, "stiffened") else term for term in terms]
        self.density = SmoothDensity(terms)

    def move(self, whitened: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        before = self.laplace.colour(whitened)
        after, log_ratios = before.copy(), np.empty(len(before))
        for row, vector in enumerate(before):
            mean, local = self._towards(vector)
            noise = rng.standard_normal(len(vector))
            after[row] = mean + noise @ local.root
            back_mean, back = self._towards(after[row])
            back_noise = (vector - back_mean) @ back.factor
            log_ratios[row] = 0.5 * (noise @ noise - back_noise @ back_noise) + self._log_volume_ratio(local, back)
        return self.laplace.whiten(after), log_ratios

    def _log_volume_ratio(self, forward: Laplace, backward: Laplace) -> float:
        return forward.log_volume - backward.log_volume

    def _towards(self, vector: Array) -> tuple[Array, Laplace]:
        """The mean of the move from `vector`, and its spread. This variance keeps a Gaussian posterior invariant."""
        chart, variance = self.laplace.chart, self.step * (2 - self.step)
        curvature = np.sum(self.density.curvatures(chart, chart.samples(vector[None])[0]), axis=0)
        local = Laplace(chart, curvature / variance)
        return vector + self.step / variance * local.solve(self.density.gradient(chart, vector[None])[0]), local
