"""One call from a model and data to a posterior."""

import secrets
import warnings
from collections.abc import Mapping
from contextlib import closing, nullcontext
from dataclasses import replace
from typing import Any

import numpy as np

from mcmc_shape.fitting.checkpoint import Checkpoint
from mcmc_shape.fitting.initialisation import Initialisation, initialise
from mcmc_shape.fitting.preparation import prepare
from mcmc_shape.fitting.progress import Progress
from mcmc_shape.fitting.run import Run
from mcmc_shape.fitting.stopping import sample_until_converged
from mcmc_shape.geometry.pose import Pose
from mcmc_shape.inference.boundary import planes_in
from mcmc_shape.inference.conflicts import LIKELY, DataConflictWarning
from mcmc_shape.inference.mirrored import MIRRORED
from mcmc_shape.inference.problem import Problem
from mcmc_shape.inference.stage import Start
from mcmc_shape.inference.threads import one_blas_thread
from mcmc_shape.io.files import FilePath
from mcmc_shape.models.base import Model
from mcmc_shape.models.unknowns import NO_UNKNOWNS
from mcmc_shape.posterior.evidence import Fitted
from mcmc_shape.posterior.posterior import Posterior
from mcmc_shape.posterior.record import Record
from mcmc_shape.posterior.sliding import slid_off
from mcmc_shape.sampling.protocols import EvaluatorLike, Loggers, ProposalLike, as_loggers, as_proposal, name_of

_SAMPLERS = ("auto", "hamiltonian", "closest_point", "crank_nicolson", "tutorial", "emcee")
_MOST_STORED_VALUES = 2**30
_RESUMED = (
    "This run goes on from a checkpoint of a release without the model discrepancy, so its intervals may be too "
    "narrow. Delete the checkpoint to fit anew."
)


class ConvergenceWarning(UserWarning):
    """A fit stopped before its chains had converged."""


def fit(
    model: Model,
    *evaluators: EvaluatorLike,
    prior: EvaluatorLike | None = None,
    start: Start | None = None,
    pose: Pose | str = "free",
    scale: bool = False,
    discrepancy: bool = True,
    parameters: Mapping[str, Any] | None = None,
    chains: int = 4,
    draws: int | None = None,
    max_steps: int | None = None,
    sampler: str | ProposalLike = "auto",
    proposal: ProposalLike | None = None,
    loggers: Loggers = None,
    strict: bool = True,
    progress: bool = True,
    seed: int | np.random.Generator | None = None,
    checkpoint: FilePath | Checkpoint | None = None,
) -> Posterior:
    """Sample the posterior of pose and shape, given the product of `evaluators`.

    Args:
        prior: The prior of pose and coefficients. By default the model's own for the
            coefficients, flat in translation and uniform over rotations.
        start: Where to look: the model's points, posed, or a Pose or a Sample. Most data need none.
        pose: "free"; "fixed", if the target is already in the model's frame; or a Pose to hold.
        scale: Allow any size: the size factor is log-normal with std 0.5, and not within a few percent of 1.
            It is not for changing units.
        discrepancy: Allow for what the subject has and the model cannot represent. False takes the model at its
            word, with no size factor either unless `scale`, the prior or the model asks for one.
        parameters: More unknowns, each a name with a prior from scipy.stats. Terms read them as `sample["name"]`.
        chains: How many independent chains to run.
        draws: Draws per chain. By default, as many as convergence takes.
        max_steps: Without `draws`, the steps per chain after which to give up.
        sampler: "auto"; "hamiltonian", "closest_point" or "crank_nicolson" for those moves, tuned;
            "tutorial" for Scalismo's random walks; "emcee"; or a proposal for the pose and the coefficients.
        proposal: A move of your own, to take a quarter of the steps among the sampler's.
        loggers: They see the steps after warm-up.
        strict: Raise DataConflictError if the data plainly contradict the model. If False, fit all
            the same and say so in the verdict.
        progress: Show progress once the fit has taken two seconds.
        seed: The same seed gives the same draws. Left out, one is made up and recorded.
        checkpoint: A file in which to save the run as it goes. If it exists, the run goes on from there, to the
            same draws as if it had never stopped; more `draws` or `max_steps` extend it.

    Ctrl-C stops the sampling and returns the draws so far.
    """
    problem = Problem.of(model, evaluators, prior, pose, scale, discrepancy, parameters)
    check_options(model, chains, draws, max_steps, sampler, proposal is not None or loggers is not None)
    keeper = checkpoint if checkpoint is None or isinstance(checkpoint, Checkpoint) else Checkpoint(checkpoint)
    if keeper and keeper.predates_unknowns:
        plain = Problem.of(model, evaluators, prior, pose, scale, False)
        problem = replace(plain, unknowns=NO_UNKNOWNS, discrepancy=discrepancy, notes=(_RESUMED,))
    if keeper and seed is None:
        seed = keeper.earlier("seed", None)
    if not isinstance(seed, int | np.integer):
        seed = secrets.randbits(32) if seed is None else int(np.random.default_rng(seed).integers(2**32))
    rng = np.random.Generator(np.random.SFC64(seed))
    sampler_name = sampler if isinstance(sampler, str) else name_of(as_proposal(sampler))
    first_draws = keeper.claim(problem, seed, chains, sampler_name, proposal, draws, max_steps) if keeper else draws

    with one_blas_thread(), closing(Progress(progress)) as shown:
        found = initialise(problem, start, strict)
        mirror = _mirror_probability(found)
        shown.stage("Warming up")
        prepared = prepare(found, sampler, proposal, chains, first_draws, rng, shown, as_loggers(loggers))
        sampled = prepared.problem

        def conclude(run: Run) -> Posterior:
            record = Record(
                sampler=sampler_name,
                seed=int(seed),
                thin=run.thin,
                acceptance=prepared.source.acceptance_ratios(),
                warmup_acceptance=prepared.warmup_acceptance,
                interrupted=run.interrupted,
                fixed_pose=problem.fixed is not None,
                free_scale=sampled.free_scale,
                conflicts=list(found.conflicts),
                notes=found.problem.describe(),
                density=[*problem.density(), *prepared.factors],
                alternatives=prepared.alternatives(run.chains.samples),
                weighing=prepared.weighing,
                mirror_probability=mirror,
                prior=None if problem.own_prior else sampled.prior.settings,
                only_landmarks=sampled.only_gaussian and not (sampled.black_box or problem.own_prior),
            )
            posterior = Posterior(model, run.chains, record, sampled.gaussian, planes_in(sampled.terms))
            posterior.likelihoods, posterior.target = found.data, sampled.target
            record.conflicts.extend(slid_off(posterior) if posterior.planes and not record.conflicts else [])
            posterior.fitted = Fitted(problem, sampled, prepared.best, prepared.integral)
            return posterior

        shown.stage("Sampling")
        run = Run(prepared.source)
        with keeper.following(run, sampled) if keeper else nullcontext():
            if draws is None:
                posterior = sample_until_converged(
                    run, prepared.first_draws, max_steps or prepared.most_steps, conclude, shown
                )
            else:
                run.draw_until(int(draws))
                posterior = conclude(run)
    if posterior.record.interrupted or (draws is None and not posterior.converged):
        warnings.warn(posterior.verdict, ConvergenceWarning, stacklevel=2)
    return posterior


def _mirror_probability(found: Initialisation) -> float | None:
    """From the likelihoods' own odds, or else those of the search's last mirror test. A likely mirror is a conflict."""
    problem = found.problem
    log_odds = {rival.finding: rival.log_odds for rival in found.conflicts.rivals}.get(MIRRORED)
    if problem.only_gaussian and not problem.black_box:
        log_odds = problem.likelihoods[0].mirror_log_odds(problem, found.modes[0])
    if log_odds is None or log_odds == -np.inf:
        return None
    if log_odds > LIKELY and not found.conflicts:
        warnings.warn(found.conflicts.add(f"Probably: {MIRRORED}")[-1], DataConflictWarning, stacklevel=3)
    return float(np.exp(-np.logaddexp(0.0, -log_odds)))


def check_options(
    model: Model, chains: int, draws: int | None, max_steps: int | None, sampler: object, uses_engine: bool
) -> None:
    for name, value in [("chains", chains), ("draws", draws), ("max_steps", max_steps)]:
        if value is not None and (not isinstance(value, int | np.integer) or value < 1):
            raise ValueError(f"{name} must be a whole number, at least 1, but it is {value!r}.")
    if chains * (draws or 1000) * (model.rank + 8) > _MOST_STORED_VALUES:
        raise ValueError(
            f"{chains} chains of {draws or 1000} draws at rank {model.rank} would need over 8 GB. Ask for fewer."
        )
    if isinstance(sampler, str) and sampler not in _SAMPLERS:
        raise ValueError(f"sampler must be one of {', '.join(map(repr, _SAMPLERS))} or a proposal, not {sampler!r}.")
    if isinstance(sampler, str) and sampler == "emcee" and uses_engine:
        raise ValueError("emcee makes its own moves, so it takes neither `proposal` nor `loggers`.")
