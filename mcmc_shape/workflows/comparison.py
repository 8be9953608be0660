"""Which of several explanations the data favour: a side, a species or a model."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from mcmc_shape.arrays import Array
from mcmc_shape.inference.bagging import Contributions, bootstrap_covariance, point_table, probabilities
from mcmc_shape.inference.boundary import BoundaryLikelihood
from mcmc_shape.inference.common_points import with_fewer_points
from mcmc_shape.inference.conflicts import CERTAIN
from mcmc_shape.inference.rest_of_prior import RestOfPrior
from mcmc_shape.posterior.evidence import Fitted, fitted
from mcmc_shape.posterior.posterior import Posterior
from mcmc_shape.sampling.evidence import Evidence
from mcmc_shape.sampling.protocols import name_of, offers

# Chains that disagree by more than this have not found their posterior.
_MOST_RHAT = 1.2
# Decimal places of the data's extent that tell one coordinate from another.
_DIGITS = 9
_OTHER_POINTS = (
    "These fits cannot be compared: they were not fitted to the same points of the same scan. Give each "
    'SurfaceEvaluator the same scan and the same max_points, with direction="target_to_model". An image is '
    "read along each model's own boundary, so compare the models on a surface made from it."
)


class Comparison(dict[Any, float]):
    """The posterior probability of each name, given that one of them is right.

    `evidences` holds their log evidences. `notes` says in plain words what else to know.
    """

    evidences: dict[Any, Evidence]
    notes: list[str]

    def __repr__(self) -> str:
        width = max(len(str(name)) for name in self)
        lines = [f"{'':<{width}}  probability  log evidence     error"]
        for name in sorted(self, key=lambda name: -self[name]):
            value, error = self.evidences[name]
            lines.append(f"{name!s:<{width}}  {self[name]:>11.3f}  {value:>12.2f}  {error:>8.2f}")
        return "\n".join([*lines, *self.notes])


def compare(posteriors: Mapping[Any, Posterior], prior: Mapping[Any, float] | None = None) -> Comparison:
    """The probability of each of several fits to the same data, from their evidence.

    `prior` gives each name a weight; by default they are equal. The probabilities are averaged over the evidences'
    errors. Fits whose evidences cannot be compared, such as those to other data, raise ValueError.
    """
    if not isinstance(posteriors, Mapping) or len(posteriors) < 2:
        raise ValueError('Give two or more posteriors by name, as in compare({"left": one, "right": other}).')
    for name, posterior in posteriors.items():
        if not isinstance(posterior, Posterior):
            raise ValueError(f"{name!r} must be a posterior from `fit`, but it is {posterior!r}.")
    names, fits, log_prior = list(posteriors), [*map(fitted, posteriors.values())], _log_prior(posteriors, prior)
    for name, fit in zip(names[1:], fits[1:], strict=True):
        if reason := _difference(posteriors[names[0]], posteriors[name]) or _other_terms(fits[0], fit):
            raise ValueError(f"{names[0]!r} and {name!r} cannot be compared: {reason}")
    changes, chance = _on_common_points(fits)
    values, errors = np.array([posterior.integral for posterior in posteriors.values()]).T
    values += changes
    if not np.isfinite(errors).all():
        raise ValueError(f"The evidence of {names[errors.argmax()]!r} could not be estimated. Allow it more draws.")
    shares = probabilities(values + log_prior, chance + np.diag(errors**2))
    # A wrong model often mixes badly. That does not matter if it is far behind.
    for row in np.flatnonzero((values + 4 * errors > values.max() - CERTAIN) | (shares > math.exp(-CERTAIN))):
        _check_chains(names[row], posteriors[names[row]])
    found = Comparison(zip(names, shares.tolist(), strict=True))
    pairs = zip(posteriors.items(), values.tolist(), strict=True)
    found.evidences = {name: own.log_evidence()._replace(value=value) for (name, own), value in pairs}
    found.notes = ["The evidences are for the points of the scan that all the fits used."] * bool(changes.any())
    if not (best := posteriors[winner := names[shares.argmax()]]).trusted:
        found.notes.append(f"Even the fit of {winner!r} is not trusted, so none may be right. {best.verdict}")
    return found


def _check_chains(name: Any, posterior: Posterior) -> None:
    # A fit that the data contradict is cut short on purpose, and is often just what is being compared.
    if (rhat := posterior.diagnostics.worst_rhat) > _MOST_RHAT and not posterior.record.conflicts:
        raise ValueError(
            f"The chains of {name!r} have not converged (R-hat is {rhat:.2f}), so its evidence is unknown. "
            "Allow more draws."
        )


def _log_prior(posteriors: Mapping[Any, Posterior], prior: Mapping[Any, float] | None) -> Array:
    if prior is None:
        return np.zeros(len(posteriors))
    if not isinstance(prior, Mapping) or set(prior) != set(posteriors):
        raise ValueError(f"prior must give a weight to each of {list(posteriors)} and to nothing else, not {prior!r}.")
    weights = np.array([prior[name] for name in posteriors], dtype=float)
    if not ((weights >= 0).all() and 0 < weights.sum() < math.inf):
        raise ValueError(f"The prior weights must be zero or more, and not all zero, but they are {weights.tolist()}.")
    with np.errstate(divide="ignore"):
        return np.log(weights)


def _difference(first: Posterior, second: Posterior) -> str:
    """Why the data or the priors of two fits do not match; otherwise nothing."""
    one, other = fitted(first), fitted(second)
    if len(units := {first.model.unit, second.model.unit} - {None}) > 1:
        return f"their models have different units, {' and '.join(sorted(map(str, units)))}."
    if _observations(one).keys() != _observations(other).keys() or not all(
        _same_rows(rows, _observations(other)[width]) for width, rows in _observations(one).items()
    ):
        return (
            "they were not fitted to the same data. Both need the very same landmarks, so leave out any that one "
            "model lacks. To compare sides, mirror the model with mirror_model, and not the data."
        )
    if one.asked.own_prior or other.asked.own_prior:
        # Whatever it leaves out of its density then cancels.
        priors, spaces = ([describe(fit.asked) for fit in (one, other)] for describe in (_own_prior, _free))
        if priors[0] != priors[1] or spaces[0] != spaces[1]:
            return (
                "a prior of your own need not integrate to 1. Use PriorEvaluator; or, if you know that yours does, "
                "subtract the values of log_evidence()."
            )
    elif _is_flat(one) != _is_flat(other):
        return (
            "only one has a flat prior on the translation, which leaves its evidence without a scale. "
            "Give it a proper one, with prior=PriorEvaluator(model, translation_std=...)."
        )
    return ""


def _is_flat(fit: Fitted) -> bool:
    return fit.asked.fixed is None and not fit.asked.prior.translation_precision


def _own_prior(problem: Any) -> list[Any]:
    return [term.log_density for term in problem.own_prior]


def _free(problem: Any) -> tuple[Any, ...]:
    held = problem.fixed and [np.asarray(own).tolist() for own in vars(problem.fixed).values()]
    return problem.model.rank, problem.free_scale, held


def _observations(fit: Fitted) -> dict[int, Array]:
    """The rows of all data that say what they are, by their width."""
    found = [own for term in fit.asked.terms if (own := getattr(term, "observations", None)) is not None]
    rows = [np.reshape(own, (len(np.atleast_1d(own)), -1)).astype(float) for own in found]
    return {own.shape[1]: np.vstack([like for like in rows if like.shape[1] == own.shape[1]]) for own in rows}


def _same_rows(first: Array, second: Array) -> bool:
    """In any order, and but for rounding."""
    if first.shape != second.shape or np.isnan(first).sum() != np.isnan(second).sum():
        return False
    key = np.cos(np.arange(first.shape[1]))
    first, second = (own[np.argsort(own @ key)] for own in map(np.nan_to_num, (first, second)))
    return np.allclose(first, second, rtol=0, atol=10.0**-_DIGITS * np.abs(first).max(initial=0.0))


def _other_terms(first: Fitted, second: Fitted) -> str:
    """Terms that do not say what their data are must be the very same in both."""
    ones, others = _unexplained(first), _unexplained(second)
    for mine, theirs in [(ones, others), (others, ones)]:
        for term in mine:
            densities = [[own.log_density for own in terms].count(term.log_density) for terms in (mine, theirs)]
            if densities[0] == densities[1]:
                continue
            if getattr(term, "sees_boundary", False):
                return (
                    f"without a discrepancy, each {name_of(term)} sets its noise and keeps its points to suit its own "
                    "fit. Leave `discrepancy` at its default."
                )
            return (
                f"only one of them has the term {name_of(term)}, and its data are unknown. Give both the very same "
                "term, or give yours its data as `observations`, and a density that integrates to 1 over them."
            )
    return ""


def _unexplained(fit: Fitted) -> list[Any]:
    problem, methods = fit.sampled, ("score", "pointwise", "log_density")
    # A subclass with a density of its own inherits the landmarks' observations, but not their promise.
    landmarks = [term for term in fit.asked.terms if getattr(term, "is_gaussian", False)]
    return [term for term in landmarks if not all(offers(term, "observations", own) for own in methods)] + [
        term
        for term in problem.terms
        if term is not problem.prior
        and not any(term is own for own in problem.own_prior)
        and not isinstance(term, BoundaryLikelihood | RestOfPrior)
        and not getattr(term, "is_gaussian", False)
        and getattr(term, "observations", None) is None
    ]


def _on_common_points(fits: list[Fitted]) -> tuple[Array, Array]:
    """For scans: what keeping to the points that all fits used adds to each log evidence, and the covariance of those
    over other points of the same scan."""
    changes, planes = np.zeros(len(fits)), [own for fit in fits if (own := fit.planes)]
    if not planes:
        return changes, np.zeros((len(fits), len(fits)))
    if len(planes) < len(fits):
        raise ValueError(_OTHER_POINTS)
    found = [Contributions.of(own, fit.best) for own, fit in zip(planes, fits, strict=True)]
    totals = np.array([len(own.points) + own.outliers for own in found])
    for row in np.flatnonzero(totals > totals.min()):
        if not (fewer := with_fewer_points(fits[row].sampled, planes[row], fits[row].best, found[totals.argmin()])):
            raise ValueError(_OTHER_POINTS)
        changes[row], found[row] = fewer
    # Each model spreads its outliers over its own radius, which would favour the smaller.
    reaches = np.array([own.sources[0].contacts.reach or 1.0 for own in planes])
    changes += np.log(reaches / reaches.max()) * [own.outliers for own in found]
    if (table := point_table(found)) is None:
        raise ValueError(_OTHER_POINTS)
    return changes, bootstrap_covariance(table)
