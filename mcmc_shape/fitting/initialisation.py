"""From a problem to its modes, and the mode alone for those who want only that."""

import math
import warnings
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from mcmc_shape.arrays import Array, as_points
from mcmc_shape.evaluators.landmarks.checks import landmark_conflicts
from mcmc_shape.evaluators.landmarks.kernel_size import landmark_widening
from mcmc_shape.evaluators.landmarks.likelihood import CorrespondenceEvaluator
from mcmc_shape.evaluators.landmarks.misfit import with_misfits
from mcmc_shape.evaluators.landmarks.starts import check_pose_is_determined, landmark_peaks
from mcmc_shape.evaluators.xray.starts import with_sight_lines
from mcmc_shape.geometry.mesh import Mesh
from mcmc_shape.geometry.pose import Pose, align
from mcmc_shape.inference.black_box import refine
from mcmc_shape.inference.conflicts import Conflicts, DataConflictWarning
from mcmc_shape.inference.modes import Peak, separate, settle
from mcmc_shape.inference.problem import Problem
from mcmc_shape.inference.threads import one_blas_thread
from mcmc_shape.models.base import Model
from mcmc_shape.models.sample import Sample
from mcmc_shape.proposals.laplace import Laplace
from mcmc_shape.sampling.protocols import Evaluator, EvaluatorLike

Start: TypeAlias = ArrayLike | Mesh | Pose | Sample

# A mode with less than this share of the best one's mass is dropped.
_NEGLIGIBLE = 1e-4
# Landmarks that fix the rotation to this many radians make a search for the scan's place needless.
_PINNED_TURN = 0.15


@dataclass(frozen=True, eq=False)
class Survey:
    """The `problem` to sample, the distinct `peaks` of its smooth terms, best first, and what is amiss."""

    problem: Problem
    peaks: list[Peak]
    conflicts: Conflicts
    landmarks: list[CorrespondenceEvaluator]
    """With their noise as it was given."""

    @property
    def places(self) -> list[Peak]:
        """The peaks that are too far apart for local moves to pass between them."""
        return separate(self.peaks, math.inf)

    def laplace(self, rng: np.random.Generator) -> Laplace:
        """The normal approximation of the whole target at its best mode."""
        return refine(self.problem, self.peaks[0], rng) if self.problem.black_box else self.peaks[0].laplace


@dataclass(frozen=True, eq=False)
class Mode:
    """The most probable `sample`, its posed `shape`, and the normal approximation around it.

    `target` is the density that `fit` would sample, with whatever it infers about a scan settled.
    """

    sample: Sample
    shape: Mesh
    log_density: float
    laplace: Laplace
    target: Evaluator

    @property
    def points(self) -> Array:
        return self.shape.points


def find_mode(
    model: Model,
    *evaluators: EvaluatorLike,
    prior: EvaluatorLike | None = None,
    start: Start | None = None,
    pose: Pose | str = "free",
    scale: bool = False,
    strict: bool = True,
) -> Mode:
    """The best fit alone, with no sampling. The arguments are those of `fit`.

    Unknown noise is held at its best estimate.
    """
    rng = np.random.default_rng(0)
    with one_blas_thread():
        found = survey(Problem.of(model, evaluators, prior, pose, scale), start, strict)
        laplace = found.laplace(rng)
    sample, target = laplace.chart.origin, found.problem.target
    return Mode(sample, Mesh(sample.points(model), model.cells), target.log_density(sample), laplace, target)


def survey(problem: Problem, start: Start | None, strict: bool) -> Survey:
    """Find the modes, and raise or warn if the data contradict the model."""
    problem, doubts = with_sight_lines(problem), list[str]()
    if not problem.only_landmarks:
        from mcmc_shape.evaluators.edges.starts import start_on_edges

        start, doubts = start_on_edges(problem, start)
    given, landmarks = None if start is None else _as_sample(problem, start), problem.landmarks
    problem, peaks, conflicts, pinned = _landmark_survey(problem, given)
    if not conflicts.fatal or not strict:
        problem, given = _image_survey(problem, given, peaks, conflicts)
    conflicts.refuse_if_fatal(strict)
    if problem.only_landmarks:
        problem = replace(problem, widening=landmark_widening(problem, peaks[0]))
    else:
        starts = [given] if given else [peak.sample for peak in peaks[:3]]
        search = given is None and problem.fixed is None and not pinned
        problem, peaks, more = _dense_survey(problem, starts, search)
        more.refuse_if_fatal(strict)
        conflicts.extend(finding for finding in [*more, *doubts] if finding not in conflicts)
    for finding in conflicts:
        warnings.warn(finding, DataConflictWarning, stacklevel=3)
    return Survey(problem, peaks, conflicts, landmarks)


def _dense_survey(problem: Problem, starts: list[Sample], search: bool) -> tuple[Problem, list[Peak], Conflicts]:
    """The problem to sample, its modes and what is amiss, where there are scans, edges or other terms."""
    from mcmc_shape.evaluators.edges.starts import edge_conflicts

    if problem.scans:
        problem, peaks, conflicts = _scan_survey(problem, starts if starts or search else [_initial(problem)], search)
    else:
        origins, conflicts = starts or [_initial(problem)], Conflicts()
        peaks = _distinct([settle(problem.smooth, problem.chart(origin)) for origin in origins])
    conflicts.extend(edge_conflicts(peaks[0]))
    pairs = zip(problem.likelihoods, peaks[0].density.likelihoods, strict=True)
    return problem.swapping(problem.likelihoods, [term.for_sampling(fixed) for term, fixed in pairs]), peaks, conflicts


def _scan_survey(problem: Problem, starts: list[Sample], search: bool) -> tuple[Problem, list[Peak], Conflicts]:
    from mcmc_shape.evaluators.surface.checks import scan_conflicts
    from mcmc_shape.evaluators.surface.starts import resized, scan_modes

    found = scan_modes(problem, starts, search)
    conflicts = scan_conflicts(problem, found)
    if not conflicts.fatal and (start := resized(found)):
        problem = problem.with_free_scale()
        found = scan_modes(problem, [start], search)
        conflicts = scan_conflicts(problem, found)
    return found.problem, found.peaks, conflicts


def _landmark_survey(problem: Problem, start: Sample | None) -> tuple[Problem, list[Peak], Conflicts, bool]:
    """The problem with any misfit, the modes of its landmarks alone, what is amiss, and whether they pin the pose."""
    if not problem.landmarks:
        return problem, [], Conflicts(), False
    alone = replace(problem, terms=[problem.prior, *problem.landmarks])
    try:
        check_pose_is_determined(alone)
    except ValueError:
        if not problem.only_landmarks:
            return problem, [], Conflicts(), False
        if not problem.black_box:
            raise
    peaks = _distinct(landmark_peaks(alone, start))
    conflicts = landmark_conflicts(alone, peaks[0])
    if not conflicts.fatal and (allowing := with_misfits(alone, peaks[0])).landmarks != alone.landmarks:
        problem = problem.swapping(alone.landmarks, allowing.landmarks)
        peaks = _distinct(landmark_peaks(allowing, peaks[0].sample))
    laplace = peaks[0].laplace
    pinned = len(peaks) == 1 and np.diag(laplace.covariance)[laplace.chart.turn].max(initial=0.0) < _PINNED_TURN**2
    return problem, peaks, conflicts, pinned


def _image_survey(
    problem: Problem, start: Sample | None, peaks: list[Peak], conflicts: Conflicts
) -> tuple[Problem, Sample | None]:
    """The problem and the start once the boundary has been found in any images. What is amiss joins `conflicts`."""
    if not problem.images and all(scan.image is None for scan in problem.scans):
        return problem, start
    from mcmc_shape.evaluators.image.starts import find_in_images

    return find_in_images(problem, start, peaks[0].sample if peaks else None, _initial(problem), conflicts)


def _initial(problem: Problem) -> Sample:
    return _as_sample(problem, Sample.initial(problem.model))


def _distinct(peaks: list[Peak]) -> list[Peak]:
    kept: list[Peak] = []
    for peak in sorted(peaks, key=lambda peak: -peak.log_mass):
        if kept and peak.log_mass < kept[0].log_mass + math.log(_NEGLIGIBLE):
            break
        if all(other.laplace.pose_distances(Sample.stack([peak.sample]))[0] > 1.5 for other in kept):
            kept.append(peak)
    return kept


def _as_sample(problem: Problem, start: Start) -> Sample:
    model = problem.model
    if isinstance(start, Pose):
        start = Sample.from_pose(start, np.zeros(model.rank))
    if not isinstance(start, Sample):
        points = as_points(start, "The start")
        if points.shape != model.mean.shape:
            raise ValueError(
                f"start must be the model's points, posed, so of shape {model.mean.shape}, not {points.shape}."
            )
        pose = problem.fixed or align(model.mean, points, center=model.center, scale=problem.free_scale)
        # Projecting with generous noise keeps a rough start from asking for wild coefficients.
        start = Sample.from_pose(pose, model.coefficients(pose.inverse().apply(points), std=0.02 * model.radius))
    if start.coefficients.shape != (model.rank,) or len(start.center) != model.dim:
        raise ValueError(f"The start has {len(start.coefficients)} coefficients, but the model has rank {model.rank}.")
    if problem.fixed is not None:
        return Sample.from_pose(problem.fixed, start.coefficients)
    scale = start.scale if problem.free_scale else 1.0
    translation = start.pose.apply(model.center) - model.center
    return Sample(translation, start.rotation, start.coefficients, model.center, scale)
