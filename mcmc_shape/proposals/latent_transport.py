"""The layer of a TransportMap that follows a latent model's own curve.

Where data hold a shape tightly, its latent position can still roam, while the residual and the pose take back the
change. That path is as curved as the Gaussian process, which no low polynomial follows, but the model gives it exactly.
"""

from dataclasses import dataclass

import numpy as np

from mcmc_shape.arrays import Array
from mcmc_shape.inference.likelihood import PointLikelihood
from mcmc_shape.models.base import Model
from mcmc_shape.proposals.transport import TransportMap


@dataclass(frozen=True, eq=False)
class LatentBend:
    """Adds Newton's step against the points' departure from linear in s = z·`loose`, in directions that leave s alone.

    At s the coefficients are `mode` + s·`path`. Moving the points of `part` from `base` by x calls for the step
    x·`response`, of which s·`linear` is in the whitening already.
    """

    part: Model
    loose: Array
    mode: Array
    path: Array
    base: Array
    response: Array
    linear: Array

    @classmethod
    def of(cls, ridge: TransportMap, term: PointLikelihood, count: int) -> "LatentBend":
        """For a likelihood whose model is curved in its first `count` coefficients."""
        chart, part, mode = ridge.chart, term.part, ridge.chart.origin.coefficients
        axes = ridge.axes[:, chart.n_pose : chart.first_extra]
        loose, response = np.linalg.qr(axes[:, :count])[0], np.zeros((*part.mean.shape, len(axes)))
        for ids, vectors in term.at(chart.origin).sensitivities(chart.origin.points(part)):
            design = chart.derivatives(part, chart.origin, ids, vectors) @ ridge.axes.T
            design -= design @ loose @ loose.T
            np.subtract.at(response, ids, (vectors @ chart.origin.matrix)[..., None] * design[:, None, None])
        path, response = loose.T @ axes, response.reshape(part.mean.size, -1)
        linear = path @ part.jacobian(mode).reshape(part.mean.size, -1).T @ response
        return cls(part, loose, mode, path, part.instance(mode), response, linear)

    def step(self, values: Array) -> Array:
        moves = self.part.instance(self._coefficients(values)) - self.base
        return moves.reshape(len(values), -1).astype(values.dtype) @ self.response - values @ self.loose @ self.linear

    def forward(self, values: Array) -> Array:
        return values + self.step(values)

    def inverse(self, values: Array) -> Array:
        return values - self.step(values)

    def pull_back(self, values: Array, gradient: Array) -> Array:
        forces = (gradient @ self.response.T).reshape(-1, *self.base.shape)
        on_loose = self.part.pull_back(self._coefficients(values), forces) @ self.path.T - gradient @ self.linear.T
        return gradient + on_loose.astype(gradient.dtype) @ self.loose.T

    def _coefficients(self, values: Array) -> Array:
        return self.mode + values @ self.loose @ self.path
