"""What the engine asks of evaluators, proposals and loggers.

Each needs one method, on one sample. An object may add a twin of that method that takes a whole batch
(`log_densities`, `propose_many`, `log_many`); the helpers here use the twin if there is one, else loop.
"""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np

from mcmc_shape.arrays import Array
from mcmc_shape.sampling.batches import Batch, stack


class Evaluator(Protocol):
    def log_density(self, sample: Any, /) -> float:
        """The log density, up to a constant; -inf where the sample is impossible."""


class Proposal(Protocol):
    def propose(self, sample: Any, rng: np.random.Generator, /) -> tuple[Any, float]:
        """Return a candidate and log q(sample | candidate) - log q(candidate | sample)."""


class Step(NamedTuple):
    """One decision of a chain. In `log_many`, every field but `proposal` holds a batch."""

    proposal: str
    accepted: Any
    candidate: Any
    log_density: Any
    """Of the candidate."""


class Logger(Protocol):
    def log(self, step: Step, /) -> None: ...


EvaluatorLike: TypeAlias = Evaluator | Callable[[Any], float]
ProposalLike: TypeAlias = Proposal | Callable[[Any, np.random.Generator], tuple[Any, float]]
Loggers: TypeAlias = Logger | Sequence[Logger] | None


class _Function:
    """A plain function standing in for an evaluator or a proposal."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.log_density = self.propose = function
        self.name = getattr(function, "__name__", type(function).__name__)


def as_evaluator(evaluator: EvaluatorLike) -> Evaluator:
    return _with_method(evaluator, "log_density", "An evaluator needs a method log_density(sample)")


def as_proposal(proposal: ProposalLike) -> Proposal:
    return _with_method(proposal, "propose", "A proposal needs a method propose(sample, rng)")


def as_loggers(loggers: Loggers) -> list[Logger]:
    return [] if loggers is None else list(loggers) if isinstance(loggers, Sequence) else [loggers]


def name_of(part: object) -> str:
    """What logs and errors call an evaluator or a proposal: its `name`, or else its class."""
    return getattr(part, "name", None) or type(part).__name__


def offers(part: object, method: str, standing_for: str) -> bool:
    """Whether `part` has `method`, and it can be trusted to agree with the method `standing_for`.

    It cannot if a subclass overrode only `standing_for`: the inherited shortcut would ignore the change.
    """
    return _class_offers(type(part), method, standing_for)  # type: ignore[arg-type]


def log_densities(evaluator: Any, samples: Batch) -> Array:
    if offers(evaluator, "log_densities", "log_density"):
        return evaluator.log_densities(samples)
    return np.array([evaluator.log_density(sample) for sample in samples], dtype=np.float64).reshape(len(samples))


def propose_many(proposal: Any, samples: Batch, rng: np.random.Generator) -> tuple[Batch, Array]:
    if offers(proposal, "propose_many", "propose"):
        return proposal.propose_many(samples, rng)
    candidates, log_ratios = zip(*(proposal.propose(sample, rng) for sample in samples), strict=True)
    return stack(candidates), np.array(log_ratios, dtype=np.float64)


def log_many(logger: Any, steps: Step) -> None:
    if offers(logger, "log_many", "log"):
        logger.log_many(steps)
        return
    for accepted, candidate, value in zip(steps.accepted, steps.candidate, steps.log_density, strict=True):
        logger.log(Step(steps.proposal, bool(accepted), candidate, float(value)))


class BatchProposal:
    """Base for proposals that are written for a batch; one sample is a batch of one."""

    def propose(self, sample: Any, rng: np.random.Generator) -> tuple[Any, float]:
        candidates, log_ratios = self.propose_many(stack([sample]), rng)
        return candidates[0], float(log_ratios[0])

    def propose_many(self, samples: Any, rng: np.random.Generator) -> tuple[Any, Array]:
        raise NotImplementedError


class IndependenceProposal(BatchProposal):
    """Base for proposals that ignore the current sample, so the engine can score many steps at once."""

    def draw(self, count: int, rng: np.random.Generator) -> tuple[Any, Array]:
        """Return `count` candidates and log q of each."""
        raise NotImplementedError

    def log_proposal(self, samples: Any, rng: np.random.Generator) -> Array:
        """log q of each sample. `rng` is for proposals that have auxiliary variables to draw."""
        raise NotImplementedError

    def propose_many(self, samples: Any, rng: np.random.Generator) -> tuple[Any, Array]:
        candidates, log_q = self.draw(len(samples), rng)
        return candidates, self.log_proposal(samples, rng) - log_q


def _with_method(part: Any, method: str, need: str) -> Any:
    if hasattr(part, method) and not isinstance(part, type):
        return part
    if callable(part) and not isinstance(part, type):
        return _Function(part)
    raise ValueError(f"{need}, or can be such a function, but this is {part!r}.")


@cache
def _class_offers(kind: type, method: str, standing_for: str) -> bool:
    for base in kind.__mro__:
        if method in vars(base) or standing_for in vars(base):
            return method in vars(base)
    return False
