"""A posterior in plain words and a few numbers."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from mcmc_shape.arrays import Array
from mcmc_shape.posterior.measurements import Measurement, describe_measurement
from mcmc_shape.posterior.modes import describe_modes, percentage
from mcmc_shape.posterior.record import Record
from mcmc_shape.posterior.tables import summary_card
from mcmc_shape.proposals.misplacement import misplacement

SUMMARY_VERSION = 1
_ROWS_SHOWN, _COEFFICIENTS_SHOWN, _DRAWS_FOR_MISPLACEMENT = 10, 3, 200
# A mirror image at least this probable is mentioned.
_POSSIBLE = 0.02


class Summary(dict[str, Any]):
    """A dictionary that JSON can hold, and that prints as a short report with the verdict first."""

    def __repr__(self) -> str:
        lines = [self["verdict"], *self["notes"], ""]
        lines.append(
            f"{self['chains']} chains of {self['draws']} draws; sampler {self['sampler']}; seed {self['seed']}"
        )
        lines += [f"  {name} accepted {ratio:.0%}" for name, ratio in self["acceptance"].items()]
        if self["density"]:
            lines += ["", "The density:", *(f"  {line}" for line in self["density"])]
        shown = sum(not name.startswith("coefficients[") for name in self["parameters"]) + _COEFFICIENTS_SHOWN
        lines += ["", f"{'':<18}{'mean':>11}{'sd':>11}{'5%':>11}{'95%':>11}{'ESS':>8}{'R-hat':>8}"]
        for name, row in list(self["parameters"].items())[:shown]:
            numbers = "".join(f"{number:>11.4g}" for number in (row["mean"], row["sd"], *row["interval"]))
            lines.append(
                f"{name:<18}{numbers}{min(row['ess_bulk'], row['ess_tail']):>8.0f}{row['rhat'] or math.inf:>8.3f}"
            )
        if len(self["parameters"]) > shown:
            lines.append(f"and {len(self['parameters']) - shown} more coefficients")
        if self["noise_std"]:
            low, high = self["noise_std"]["interval"]
            lines += [
                "",
                f"Inferred landmark noise: {self['noise_std']['mean']:.3g} (90% interval {low:.3g} to {high:.3g})",
            ]
        if self["landmarks"]:
            titles = {"distance": "distance", "sd": "sd", "fixed_pose_sd": "fixed pose"}
            titles = {key: title for key, title in titles.items() if self["landmarks"][0][key] is not None}
            lines += ["", f"{'landmark':<18}" + "".join(f"{title:>11}" for title in titles.values())]
            for row in sorted(self["landmarks"], key=lambda row: -row["distance"])[:_ROWS_SHOWN]:
                lines.append(f"{row['name']:<18}" + "".join(f"{row[key]:>11.3g}" for key in titles))
        if self["measurements"]:
            lines += ["", *(f"{name}: {describe_measurement(row)}" for name, row in self["measurements"].items())]
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        return summary_card(self)


def verdict(posterior: Any) -> str:
    return f"{_reliability(posterior)} {mirror_doubt(posterior.record)}".rstrip()


def mirror_doubt(record: Record) -> str:
    """What to say of a mirror image that is possible; otherwise nothing."""
    if (chance := record.mirror_probability) is None or chance < _POSSIBLE:
        return ""
    return (
        "The data cannot rule out a mirror image: were both sides equally likely beforehand, the other side "
        f"would have a probability of {percentage(chance)}. Check the side."
    )


def _reliability(posterior: Any) -> str:
    record, found = posterior.record, posterior.diagnostics
    parts = [f"Do not trust this fit. {' '.join(record.conflicts)}"] if record.conflicts else []
    after: list[str] = []
    if record.interrupted:
        parts.append(f"The run was interrupted after {posterior.n_draws} draws per chain.")
    if record.alternatives:
        if not record.is_weighed:
            return " ".join([*parts, describe_modes(record)])
        after = [describe_modes(record)]
    if found.converged:
        opening = "The chains themselves converged" if record.conflicts else "Converged"
        parts.append(
            f"{opening}: R-hat is at most {found.worst_rhat:.3f}, and every parameter has at least "
            f"{found.least_ess:.0f} effective draws."
        )
        return " ".join([*parts, *after])
    parts.append(f"Not converged, so do not rely on these means or intervals: {', and '.join(found.faults())}.")
    if record.acceptance and min(record.acceptance.values()) > 0.15 and record.sampler != "auto":
        parts.append("Healthy acceptance ratios do not show convergence: small steps are accepted, and get nowhere.")
    parts.append("Allow more draws." if record.sampler == "auto" else "Run longer, or let fit choose the sampler.")
    return " ".join([*parts, *after])


def summarise(posterior: Any, measured: Sequence[Measurement] = ()) -> Summary:
    found = posterior.diagnostics
    parameters = {
        name: {**_describe(values), "ess_bulk": bulk, "ess_tail": tail, "rhat": _finite(rhat)}
        for name, values, bulk, tail, rhat in zip(
            *posterior.parameters(), found.ess_bulk.tolist(), found.ess_tail.tolist(), found.rhat, strict=True
        )
    }
    noise = posterior.noise_std
    return Summary(
        format_version=SUMMARY_VERSION,
        verdict=posterior.verdict,
        converged=posterior.converged,
        trusted=posterior.trusted,
        unit=posterior.model.unit,
        measurements={entry.name: entry.to_dict() for entry in measured},
        max_rhat=_finite(found.worst_rhat),
        min_ess=found.least_ess,
        chains=posterior.n_chains,
        draws=posterior.n_draws,
        **asdict(posterior.record) | {"notes": [*posterior.record.notes, *_misplaced(posterior)]},
        rotation_center=posterior.samples.center.tolist(),
        noise_std=None if noise is None else _describe(noise),
        landmarks=_landmarks(posterior),
        parameters=parameters,
    )


def _misplaced(posterior: Any) -> Iterator[str]:
    samples = posterior.samples[posterior.spaced_rows(_DRAWS_FOR_MISPLACEMENT).ravel()]
    for term in posterior.landmarks:
        if term.noise.reach and samples.unknowns.priors:
            chances = np.exp(misplacement(term, samples).log_chances[:, 1:]).mean(axis=0)
            if (chance := chances.max()) > 0.5:
                name = term.pairs.names[chances.argmax()]
                yield f"Landmark {name!r} is misplaced with a probability of {chance:.0%}, so it counts for little."


def _landmarks(posterior: Any) -> list[dict[str, Any]]:
    # The fixed-pose posterior knows only the landmarks, so beside a scan or an image it says nothing of the pose.
    rows, alone = [], not (posterior.planes or any(getattr(own, "sees_boundary", 0) for own in posterior.likelihoods))
    for term in posterior.landmarks:
        pairs, means = term.pairs, posterior.point_mean(term.pairs.anchors)
        compared = posterior.compare_fixed_pose(pairs.anchors) if alone else [posterior.point_covariance(pairs.anchors)]
        gaps = np.einsum("kij,kj->ki", pairs.noise.axes, means - pairs.target) * np.isfinite(pairs.noise.variances)
        for name, mean, gap, *covariances in zip(pairs.names, means, gaps, *compared, strict=True):
            sd, fixed_sd, *_ = *(math.sqrt(np.trace(own) / len(mean)) for own in covariances), None
            distance = float(np.linalg.norm(gap))
            rows.append(
                {"name": name, "mean": mean.tolist(), "distance": distance, "sd": sd, "fixed_pose_sd": fixed_sd}
            )
    return rows


def _describe(values: Array) -> dict[str, Any]:
    return {
        "mean": float(values.mean()),
        "sd": float(values.std()),
        "interval": np.quantile(values, [0.05, 0.95]).tolist(),
    }


def _finite(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None
