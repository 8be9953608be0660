"""Fitting what is left of a known shape, and scoring the fit on what was hidden."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np

from mcmc_shape.arrays import Array
from mcmc_shape.evaluators.landmarks.likelihood import CorrespondenceEvaluator
from mcmc_shape.fitting.fit import fit
from mcmc_shape.geometry.mesh import Mesh
from mcmc_shape.geometry.rotations import random_rotations
from mcmc_shape.geometry.scan import points_on
from mcmc_shape.inference.conflicts import DataConflictWarning
from mcmc_shape.models.base import Model
from mcmc_shape.workflows.coverage import Trial
from mcmc_shape.workflows.scoring import Misses

# Of a dense shape, a random choice of this many points is given as landmarks, and of this many scored.
_MOST_SEEN, _MOST_SCORED = 500, 200
_SCAN_POINTS = 5000
# As shares of the model's radius.
_LANDMARK_NOISE, _SCAN_NOISE = 0.01, 0.005
# An R-hat that short chains do not reach by chance.
_UNMIXED = 1.2


@dataclass(frozen=True, eq=False)
class Tester:
    """The settings that all trials share. With `surface`, the seen points are fitted without correspondence."""

    levels: Array
    std: float | None
    surface: bool
    scale: bool
    free_pose: bool
    discrepancy: bool
    draws: int
    rng: np.random.Generator

    def run(self, subject: int, truth: Array, model: Model, seen: Array) -> Trial:
        hidden = self.rng.permutation(np.setdiff1d(np.flatnonzero(~np.isnan(truth[:, 0])), seen))[:_MOST_SCORED]
        if len(seen) < model.dim or not len(hidden):
            raise ValueError(
                f"Shape {subject} would have {len(seen)} points seen and {len(hidden)} hidden, but a test needs at "
                f"least {model.dim} and 1."
            )
        if self.surface and self.free_pose:  # Or the model would lie on a simulated subject before the fit begins.
            truth = truth @ random_rotations(1, model.dim, self.rng)[0] + self.rng.normal(0, model.radius, model.dim)
        evaluator = (self._scan if self.surface else self._clicks)(truth, model, seen)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", DataConflictWarning)
            posterior = fit(
                model,
                evaluator,
                pose="free" if self.free_pose else "fixed",
                scale=self.scale,
                discrepancy=self.discrepancy,
                draws=self.draws,
                strict=False,
                progress=False,
                seed=self.rng,
            )
        if posterior.record.interrupted:
            raise KeyboardInterrupt
        levels: Any = self.levels[:, None]
        coverage = posterior.covers(truth[hidden], hidden, levels).mean(axis=1)
        error = np.linalg.norm(truth[hidden] - posterior.point_mean(hidden), axis=1).mean()
        # Landmarks are sampled almost exactly.
        unmixed = self.surface and posterior.diagnostics.worst_rhat > _UNMIXED
        misses, conflict = Misses.of(posterior, truth, hidden), bool(posterior.record.conflicts)
        return Trial(subject, coverage, misses.band(), misses.interval_score(), float(error), conflict, unmixed)

    def _clicks(self, truth: Array, model: Model, seen: Array) -> Any:
        ids, std = self.rng.permutation(seen)[:_MOST_SEEN], self.std or _LANDMARK_NOISE * model.radius
        return CorrespondenceEvaluator(model, ids, self.rng.normal(truth[ids], std), std)

    def _scan(self, truth: Array, model: Model, seen: Array) -> Any:
        """Noisy points anywhere on what is left of the surface. The fit is told the noise only if the user gave it."""
        from mcmc_shape.evaluators.surface.likelihood import SurfaceEvaluator

        cells = model.mean_shape().surface_cells()
        if cells is None:
            raise ValueError("A surface fit needs shapes with cells, but these are bare points.")
        rest = Mesh(np.nan_to_num(truth), cells[np.isin(cells, seen).all(axis=1)])
        if rest.cells is None:
            raise ValueError("The points that are seen make up no piece of surface. Hide a region instead.")
        places = points_on(rest, _SCAN_POINTS, self.rng)
        return SurfaceEvaluator(model, self.rng.normal(places, self.std or _SCAN_NOISE * model.radius), self.std)
