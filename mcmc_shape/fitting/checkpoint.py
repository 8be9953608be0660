"""Saving a run as it goes, and taking it up again.

The seed fixes the search for modes and the warm-up, so a resumed fit repeats them and no proposal is ever stored.
That also tells whether the inputs are the same, be they a user's own functions: the repeated warm-up must end
where the first did, and the saved draws must have the densities that they had.

Another release may warm up differently. Any of its moves preserves the posterior, though, so chains whose
densities show the same posterior go on from their last draws with today's moves.
"""

import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from mcmc_shape import __version__
from mcmc_shape.arrays import Array
from mcmc_shape.fitting.run import Position, Run
from mcmc_shape.inference.problem import Problem
from mcmc_shape.io.files import FileError, FilePath, reading
from mcmc_shape.models.base import Model
from mcmc_shape.sampling.chains import Chains
from mcmc_shape.sampling.protocols import Evaluator, ProposalLike, as_proposal, log_densities, name_of

# A kill costs this share of the time so far, within these seconds; and saving takes no more than that share.
_SHARE, _SHORTEST_GAP, _LONGEST_GAP = 0.05, 1.0, 60.0
_DRAWS_TO_RESCORE, _MODEL_MARKS = 200, 16
# Of a sampler's state, what does not depend on its warm-up. No random number may be used a second time.
_LASTING = ("generator", "generators", "counts")


class CheckpointError(ValueError):
    """A checkpoint does not belong to this fit. The file is left as it was."""


class Checkpoint:
    """The file in which one fit is saved.

    With `overwrite`, only an unfinished run of the very same fit is resumed; any other is replaced, not refused.
    Without `at_end`, the finished run is not saved, so a quick fit writes nothing.
    """

    def __init__(self, path: FilePath, *, overwrite: bool = False, at_end: bool = True) -> None:
        from mcmc_shape.io.checkpoint import read_checkpoint

        self.path, self._overwrite, self._at_end, self._saved = Path(path), overwrite, at_end, None
        if self.path.exists() and self.path.stat().st_size:
            with suppress(FileError) if overwrite else nullcontext():
                self._saved = read_checkpoint(path)
        self._began = time.monotonic()
        self._due = self._began + _SHORTEST_GAP
        self._unsaved: tuple[Position, dict[str, Any]] | None = None

    def earlier(self, setting: str, default: Any) -> Any:
        """A setting as it was when the run began."""
        return default if self._saved is None or self._overwrite else self._saved.settings.get(setting, default)

    @property
    def predates_unknowns(self) -> bool:
        """Whether the run began in a release whose samples were only a pose and coefficients. It goes on that way."""
        return self._saved is not None and not self._overwrite and "discrepancy" not in self._saved.settings

    def claim(
        self,
        problem: Problem,
        seed: int,
        chains: int,
        sampler: str,
        proposal: ProposalLike | None,
        draws: int | None,
        max_steps: int | None,
    ) -> int | None:
        """Refuse, before any work, a checkpoint that has other settings or more than `draws`.

        Returns the draws that were first asked for. A warm-up's length may follow them, and must stay the same.
        """
        settings: dict[str, Any] = {
            "seed": int(seed),
            "chains": int(chains),
            "sampler": sampler,
            "proposal": None if proposal is None else name_of(as_proposal(proposal)),
            "pose": "fixed" if problem.fixed else "free",
            "scale": problem.free_scale,
            "rank": problem.model.rank,
            "first_draws": self.earlier("first_draws", draws and int(draws)),
        }
        if not self.predates_unknowns:
            settings = {"discrepancy": problem.discrepancy, "parameters": problem.unknowns.names, **settings}
        self._settings = {**settings, "asked": [length and int(length) for length in (draws, max_steps)]}
        if self._overwrite and (saved := self._saved):
            unfinished = saved.chains.n_draws < saved.state["goal"]
            self._saved = saved if unfinished and saved.settings == self._settings else None
        for name, value in settings.items():
            if (before := self.earlier(name, value)) != value:
                raise self._refusal(f"it was made with {name}={before!r}, and this fit has {name}={value!r}.")
        if self._saved and draws is not None and draws < self._saved.chains.n_draws:
            raise CheckpointError(
                f"The checkpoint {self.path} already holds {self._saved.chains.n_draws} draws per chain. "
                f"Ask for at least as many, not {draws}."
            )
        return settings["first_draws"]

    @contextmanager
    def following(self, run: Run, problem: Problem) -> Iterator[None]:
        """Bring a `run` that has just been warmed up to where it was saved, and save it as it goes on."""
        self._marks = np.concatenate([run.sampler.whereabouts(), _model_marks(problem.model)])
        self._restore(run, problem)

        def note() -> None:
            self._unsaved = run.position, run.state()
            if time.monotonic() >= self._due:
                self._save()

        run.after_piece, finished = note, False
        try:
            yield
            finished = not run.interrupted
        finally:
            run.after_piece = None
            if self._at_end or not finished:
                self._save()

    def _restore(self, run: Run, problem: Problem) -> None:
        saved, self._saved = self._saved, None
        if saved is None:
            return
        chains, state, gaps = saved.chains, saved.state, np.array([np.inf])
        if chains.samples.extras.shape[1] == problem.unknowns.size:
            chains = replace(chains, samples=chains.samples.replace(unknowns=problem.unknowns))
            gaps = _density_gaps(chains, problem.target)
        same = _agree(saved.marks, self._marks) and np.abs(gaps).max() <= 1e-6
        if not same and saved.release != __version__:
            same_model = _agree(saved.marks[-_MODEL_MARKS:], self._marks[-_MODEL_MARKS:])
            # A density is known up to a constant, and a change of 0.1% moves no interval.
            if same := same_model and np.isfinite(gaps).all() and np.ptp(gaps) <= 1e-3:
                chains = replace(chains, log_density=chains.log_density + gaps.mean())
                lasting = {key: value for key, value in state["sampler"].items() if key in _LASTING}
                state = {**state, "sampler": run.sampler.state() | lasting}
        if same:
            with reading(self.path):
                run.restore(state, chains)
        elif not self._overwrite:
            cause = "this processor gives other draws"
            if saved.release != __version__:
                cause = (
                    f"mcmc_shape {saved.release or '0.1.0'}, which wrote it and can finish it, weighs them otherwise"
                )
            raise self._refusal(f"the model, data, prior, start or proposal differ, or {cause}.")

    def _save(self) -> None:
        from mcmc_shape.io.checkpoint import Saved, write_checkpoint

        if self._unsaved is None:
            return
        (position, state), start = self._unsaved, time.monotonic()
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            write_checkpoint(Saved(self._settings, self._marks, position.chains, state, __version__), self.path)
            self._unsaved = None
        except (FileError, OSError) as error:  # The draws in memory are worth more than their copy.
            warnings.warn(f"The fit goes on without a new checkpoint. {error}", stacklevel=1)
        now = time.monotonic()
        gap = min(max(_SHARE * (now - self._began), _SHORTEST_GAP), _LONGEST_GAP)
        self._due = now + max(gap, (now - start) / _SHARE)

    def _refusal(self, reason: str) -> CheckpointError:
        return CheckpointError(
            f"The checkpoint {self.path} is for other inputs: {reason} "
            "Give the same inputs to go on, or delete it to start again."
        )


def _model_marks(model: Model) -> Array:
    """A few numbers that depend on every vertex and mode, also those that the data do not see."""
    points = model.instance(np.cos(np.arange(model.rank))).ravel()
    return np.array([part @ np.cos(np.arange(len(part))) for part in np.array_split(points, _MODEL_MARKS)])


def _density_gaps(chains: Chains, target: Evaluator) -> Array:
    """By how much some of the saved draws' log densities are higher now."""
    rows = np.unique(np.linspace(0, len(chains.samples) - 1, _DRAWS_TO_RESCORE).astype(int))
    saved, now = chains.log_density.ravel()[rows], log_densities(target, chains.samples[rows])
    return np.where(np.isclose(saved, now, rtol=1e-10, atol=0), 0.0, now - saved)


def _agree(first: Array, second: Array) -> bool:
    return first.shape == second.shape and np.allclose(first, second, rtol=1e-10, atol=1e-8)
