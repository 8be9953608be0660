"""What a likelihood may offer so that `fit` finds its modes, and notices data that contradict the model."""

from collections.abc import Sequence
from typing import Any

from mcmc_shape.arrays import Array
from mcmc_shape.inference.conflicts import Conflicts, Rival
from mcmc_shape.models.sample import Sample


class Searchable:
    """Optional methods for initialisation. Likelihoods that share their `starts` method are one kind.

    Kinds join the problem one at a time. The methods that take a `stage` are called on the first likelihood of a
    kind, and speak for all of them. A `stage` is a Stage, a `problem` a Problem, and `modes` are LocalModes, the
    best first; they are typed Any because those classes are themselves made of likelihoods.
    """

    search_order = 50
    """Kinds join in this order. Those that find the pose most surely and cheaply go first, from 0."""

    finds_pose = False
    """Whether it looks everywhere if earlier kinds leave the rotation loose, so that they need not."""

    is_gaussian = False
    """Whether it compares each of its points with a known position, with Gaussian noise."""

    is_dense = False
    """Whether it has so many observations that they are worth compiled code."""

    blurs: Sequence[float] = ()
    """If it has coarse versions: the blur for each round of the multi-start search, falling from 1."""

    @property
    def evidence_error(self) -> float:
        """By how much it may favour one mode over another by chance, in log density.

        Where the model cannot represent the subject, it may happen to come closer in a wrong mode. That moves the
        log likelihood by about one for each independent error, in either direction.
        """
        return 0.0

    def restated(self, problem: Any) -> Any:
        """The same density, with this kind written in terms that are easier to fit. Each term is asked first."""
        return problem

    def starts(self, stage: Any) -> Sequence[Any]:
        """Samples to optimise from, or the modes themselves if choosing took that. With none, the kind waits.

        By default: the user's start and the earlier kinds' modes or, without those, a search over rotations.
        """
        return stage.general_starts()

    def coarse(self, sample: Sample, blur: float) -> Any:
        """A cheaper or more forgiving version, with a gradient, for a few steps from `sample`.

        One that serves all samples has its noise estimated at the best of them, for all.
        """
        return self

    def reflected(self, point: Array, normal: Array) -> Any:
        """This likelihood for the mirror image of its data in a plane. None rules out the mirror test."""
        return None

    def without_clutter(self, stage: Any, modes: Sequence[Any]) -> list[Any] | None:
        """If the data show more than the subject: this kind's likelihoods kept to that. The search begins anew."""
        return None

    def rivals(self, stage: Any, modes: Sequence[Any]) -> list[Rival]:
        """Mistakes that might explain the data better, such as a mirror image, another unit or swapped labels."""
        return []

    def fixed_near(self, stage: Any, sample: Sample) -> tuple[Any, Sample]:
        """The stage's problem with whatever this kind decides once, near the best mode; and where that was.

        A likelihood that has `blurs` and no gradient of its own must put one that has in its place.
        """
        return stage.problem, sample

    def check(self, stage: Any, modes: Sequence[Any]) -> Conflicts:
        """What is amiss at the final modes. It is not asked if a rival has explained the data."""
        return Conflicts()
