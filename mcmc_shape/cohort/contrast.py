"""The difference between two groups' means: its standard error, and intervals that hold singly or jointly."""

from collections.abc import Sequence

import numpy as np
from scipy import stats
from scipy.optimize import nnls

from mcmc_shape.arrays import Array
from mcmc_shape.cohort.group_mean import group_mean
from mcmc_shape.cohort.moments import Moments

_RESAMPLES, _RESAMPLES_AT_ONCE = 2000, 100


class Contrast:
    """The second group minus the first, for each output. If `paired`, the subjects in each row belong together.

    The error has two parts. One is the jackknife's, which holds both the spread between subjects and each one's own
    uncertainty. The other is what the data did not see, where the groups are taken to differ from each other and from
    the model by as much, for each of the prior's degrees of freedom, as they do where they were seen.
    """

    def __init__(self, first: Sequence[Moments], second: Sequence[Moments], *, paired: bool) -> None:
        self.paired, self.groups = paired, (group_mean(first), group_mean(second))
        a, b = self.groups
        self.mean = b.outputs - a.outputs
        self._strata = self._influences(-a.output_influences, b.output_influences)
        root = np.linalg.cholesky(np.mean([own.covariance[1] for own in (*first, *second)], axis=0))
        (shared, apart), self._unseen_dofs = self._departures(root)
        before, after = (np.vstack([root.T @ own.leak, own.fine_leak]) for own in self.groups)
        self._unseen = [shared * (after - before), apart * (after + before) / 2]
        parts = [*map(_variance, self._strata), *((own**2).sum(axis=0) for own in self._unseen)]
        self.std, dofs = np.sqrt(sum(parts)), [*(len(own) - 1 for own in self._strata), *self._unseen_dofs]
        self.std[np.isnan(self.mean)] = np.inf
        self.unseen = sum(parts[-2:]) / np.maximum(sum(parts), 1e-300)
        """The share of the squared error that is owed to what the data did not see."""
        # Welch and Satterthwaite's degrees of freedom.
        shares = [part / np.maximum(sum(parts), 1e-300) for part in parts]
        self.dof = 1 / np.maximum(sum(share**2 / dof for share, dof in zip(shares, dofs, strict=True)), 1e-9)

    def half_widths(self, level: float, count: int = 1) -> Array:
        """Of each output's own interval or, by Bonferroni's bound, of `count` that hold together."""
        return np.where(np.isnan(self.mean), np.inf, stats.t.isf((1 - level) / 2 / count, self.dof) * self.std)

    def p_values(self) -> Array:
        return 2 * stats.t.sf(np.abs(self.mean) / np.maximum(self.std, 1e-300), self.dof)

    def joint(self, outputs: slice, level: float, rng: np.random.Generator) -> tuple[Array, float]:
        """The half widths of a band that holds at all these outputs at once, and the p-value of no difference at any.

        It takes the largest t statistic over the outputs, in a wild bootstrap with random signs.
        """
        strata, unseen = ([own[:, outputs] for own in parts] for parts in (self._strata, self._unseen))
        std, largest = self.std[outputs], list[float]()
        for _ in range(_RESAMPLES // _RESAMPLES_AT_ONCE):
            errors, variances = np.zeros(1), std**2
            for own, dof in zip(unseen, self._unseen_dofs, strict=True):
                errors = errors + rng.standard_normal((_RESAMPLES_AT_ONCE, len(own) - 1)) @ own[:-1]
                errors = errors + rng.standard_normal(errors.shape) * own[-1]  # Fine detail is each output's own.
                variances = variances + (rng.chisquare(dof, (_RESAMPLES_AT_ONCE, 1)) / dof - 1) * (own**2).sum(axis=0)
            for own in strata:
                means = rng.choice([-1.0, 1.0], (_RESAMPLES_AT_ONCE, len(own))) @ own / len(own)
                errors, variances = errors + means, variances - means**2 / (len(own) - 1)
            largest.extend(np.max(np.abs(errors) / np.sqrt(np.maximum(variances, 1e-300)), axis=1))
        # A few subjects have few patterns of signs, so the bounds that always hold may be closer.
        bounds = [self.half_widths(level, count)[outputs] for count in (1, len(std))]
        observed = np.nan_to_num(np.abs(self.mean[outputs]) / np.maximum(std, 1e-300)).max()
        least = np.nan_to_num(self.p_values()[outputs], nan=1.0).min()
        p_value = np.clip((1 + np.sum(largest >= observed)) / (1 + len(largest)), least, len(std) * least)
        return np.clip(max(np.quantile(largest, level), 1e-300) * std, *bounds), float(p_value)

    def _influences(self, first: Array, second: Array) -> list[Array]:
        """The independent samples of influences on a sum."""
        return [first + second] if self.paired else [first, second]

    def _departures(self, root: Array) -> tuple[Array, list[float]]:
        """The groups' common offset from the model and their difference, as root mean squares in the prior's stds.

        With them come their degrees of freedom: about the number of directions in which they were seen.
        """
        a, b = self.groups
        whiten = np.linalg.inv(root)
        gains = whiten @ a.gain @ root, whiten @ b.gain @ root
        expected, found, dofs = [], [], []
        # The sum of the scores shows the common offset. Seen each through the other's data, their difference has none.
        for first, second in ((whiten, whiten), (-gains[1] @ whiten, gains[0] @ whiten)):
            noise = self._influences(a.score_influences @ first.T, b.score_influences @ second.T)
            found.append(((first @ a.scores + second @ b.scores) ** 2).sum() - np.sum([*map(_variance, noise)]))
            from_first, from_second = first @ a.gain @ root, second @ b.gain @ root
            expected.append([((from_second + from_first) ** 2).sum(), ((from_second - from_first) ** 2).sum() / 4])
            gram = from_first @ from_first.T + from_second @ from_second.T
            dofs.append(max(gram.trace() ** 2 / max(np.vdot(gram, gram), 1e-300), 1.0))
        # Groups whose data have nothing in common may differ by as much as two subjects do.
        if expected[1][1] < 0.5:
            expected[1], found[1] = [0.0, 1.0], 2.0
        return np.sqrt(nnls(np.array(expected), np.array(found))[0]), dofs


def _variance(influences: Array) -> Array:
    return (influences**2).sum(axis=0) / (len(influences) * (len(influences) - 1))
