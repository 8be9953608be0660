"""A quick estimate of a density's gradient. It only steers moves, so its errors cost rejections and never bias."""

import copy

import numpy as np

from mcmc_shape.arrays import Array
from mcmc_shape.inference.density import SmoothDensity
from mcmc_shape.models.chart import Chart
from mcmc_shape.models.sample import Sample
from mcmc_shape.proposals.laplace import Laplace

_NUDGE = 1e-6


class SurrogateGradient:
    """For `density` near the origin of `chart`, in the whitened coordinates of any Laplace on that chart."""

    def __init__(self, density: SmoothDensity, chart: Chart) -> None:
        self.density, self._chart, origin = density, chart, chart.origin
        self._normals, self._center = origin.normals, np.append(origin.center - chart.pivot, 1.0)
        self._terms = [term.rough for term in density.likelihoods]
        self._nudges = _NUDGE * np.eye(chart.n_pose + 1, chart.n_pose, -1)
        # The prior of the turn is as good as quadratic. That of the translation turns with the pose.
        rest, pose = copy.copy(density.prior), slice(chart.n_pose)
        rest.translation_precision = 0.0
        self._slope = rest.body_gradient(chart, Sample.stack([origin]))[0, chart.free[pose]]
        self._curvature = rest.body_curvature(chart, origin)[pose, pose]
        if chart.free_scale:
            self._slope[-1] = self._curvature[-1, -1] = 0.0

    def gradient(self, laplace: Laplace, whitened: Array) -> Array:
        offsets, pull_back = laplace.rough_offsets(whitened)
        return pull_back(self._on_offsets(laplace, offsets))

    def _on_offsets(self, laplace: Laplace, offsets: Array) -> Array:
        chart, count = self._chart, len(offsets)
        pose, normals = offsets[:, : chart.n_pose], offsets[:, chart.n_pose :] + self._normals
        # NumPy takes as long for a few poses as for one, so differences cost less than the pose's chain rule.
        nudged = laplace.frames((pose[:, None] + self._nudges).reshape(count * len(self._nudges), -1))
        nudged = nudged.reshape(count, -1, *nudged.shape[1:])
        frames = nudged[:, 0]
        on_frames, on_shape = chart.pull_back(self._terms, frames, normals, rough=True)
        if precision := self.density.prior.translation_precision:
            on_frames += self._center[:, None] * (precision * (chart.origin.center - self._center @ frames))[:, None]
        changes = (nudged[:, 1:] - nudged[:, :1]).reshape(count, chart.n_pose, frames[0].size)
        on_pose = np.vecdot(changes, on_frames.reshape(count, 1, -1)) / _NUDGE + self._slope - pose @ self._curvature
        if chart.free_scale:
            on_pose[:, -1] += self.density.prior.scale_slope(pose[:, -1] + chart.origin_vector[chart.n_pose - 1])
        return np.concatenate([on_pose, on_shape - normals], axis=1)


class CompletedSurrogate(SurrogateGradient):
    """With the quadratic that `laplace` has beyond `density` standing in for the terms that have no gradient."""

    def __init__(self, density: SmoothDensity, laplace: Laplace) -> None:
        super().__init__(density, chart := laplace.chart)
        self._other_slope = -density.gradient(chart, laplace.mean[None])
        self._other_curvature = laplace.precision - np.sum(density.curvatures(chart, chart.origin), axis=0)

    def _on_offsets(self, laplace: Laplace, offsets: Array) -> Array:
        return super()._on_offsets(laplace, offsets) + self._other_slope - offsets @ self._other_curvature
