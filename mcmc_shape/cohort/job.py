"""What is done for each case, wherever that runs."""

import errno
import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mcmc_shape.cohort.cases import Entry
from mcmc_shape.cohort.digests import case_digest
from mcmc_shape.cohort.study import FAILED, Outcome
from mcmc_shape.fitting.checkpoint import Checkpoint
from mcmc_shape.inference.threads import one_blas_thread
from mcmc_shape.io.digests import digest
from mcmc_shape.io.files import FileError, remove_leftovers
from mcmc_shape.models.base import Model
from mcmc_shape.posterior.measurements import Measures
from mcmc_shape.posterior.posterior import Posterior, read_posterior
from mcmc_shape.report.exports import Exports, exported_to
from mcmc_shape.report.folder import CHECKPOINT_FILE, RESULT_FILES, write_results
from mcmc_shape.report.locking import LOCK_FILE
from mcmc_shape.report.wording import in_command_terms

_SUBJECTS_FILES = ("landmarks", "surface", "image", "mask", "xray_landmarks", "xray2_landmarks")
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@dataclass(frozen=True, eq=False)
class Job:
    """All that the cases of a study share. It is sent to each worker once.

    A finished case's summary.json has a stamp under "cohort": the digests of what its draws depend on,
    and of what else its files depend on. Nothing else records progress, so nothing else can be out of step.
    """

    model: Model
    out: Path
    options: dict[str, Any]
    """For `fit`, with the study's seed."""
    measures: Measures
    report: bool
    overwrite: bool
    model_digest: str
    results_digest: str
    file_digests: dict[Path, str]
    shared: dict[str, Any] = field(default_factory=dict)
    """For `write_results`: the names of the files that stand in for copies in each case's folder."""
    exports: Exports = field(default_factory=Exports)

    def settled(self, entry: Entry) -> Outcome | None:
        """The outcome of a case that needs no work."""
        if entry.fault:
            return Outcome(FAILED, entry.fault)
        with suppress(OSError, KeyError, ValueError):  # The worker will meet it again, and report it.
            if self.overwrite or not (summary := self._summary(entry)):
                return None
            if "cohort" not in summary:
                reason = f"{self.out / entry.folder} holds a result that is not from a study. Move it, or overwrite."
                return Outcome(FAILED, reason)
            names = [name for name in RESULT_FILES if self.report or name != "report.html"]
            names += exported_to(self.out / entry.folder)
            whole = all((self.out / entry.folder / name).stat().st_size for name in names)
            if whole and summary["cohort"] == self._stamp(entry):
                return Outcome.of(summary)
        return None

    def replaces_other_files(self, entry: Entry) -> bool:
        """Whether fitting the case would replace a result that came from none of its subject's files."""
        before, now = self._summary(entry).get("inputs", {}), entry.case.inputs()
        if (
            self.overwrite
            or not before
            or any(name in now and now[name] == before.get(name) for name in _SUBJECTS_FILES)
        ):
            return False
        return self.settled(entry) is None

    def __call__(self, entry: Entry) -> Outcome:
        if not (self.out / LOCK_FILE).exists():
            reason = f"A worker cannot see {self.out}. All need the inputs and that folder, under the same paths."
            return Outcome(FAILED, reason, ends_study=True)
        try:
            with one_blas_thread():
                return Outcome.of(self._write(entry))
        except Exception as error:
            reason = in_command_terms(error) if isinstance(error, ValueError) else f"{type(error).__name__}: {error}"
            if self._summary(entry):
                reason += " The folder still holds an earlier result."
            return Outcome(FAILED, reason, ends_study=getattr(error.__cause__, "errno", None) in _NO_ROOM)

    def _write(self, entry: Entry) -> dict[str, Any]:
        # The stamp comes first, so that a file that changes during the fit counts as changed.
        folder, stamp = self.out / entry.folder, self._stamp(entry)
        remove_leftovers(folder)
        exports, checksums = self._exports(entry), entry.case.checksums()
        posterior = self._earlier_draws(entry, stamp) or entry.case.fit(
            self.model,
            **{**self.options, "seed": entry.seed(self.options["seed"])},
            progress=False,
            checkpoint=Checkpoint(folder / CHECKPOINT_FILE, overwrite=True, at_end=False),
        )
        if posterior.record.interrupted:
            raise KeyboardInterrupt
        extra = {"inputs": entry.case.inputs(), "checksums": checksums, "cohort": stamp}
        summary = write_results(
            posterior, folder, extra, self.measures, report=self.report, exports=exports, **self.shared
        )
        (folder / CHECKPOINT_FILE).unlink(missing_ok=True)
        return summary

    def _exports(self, entry: Entry) -> Exports:
        if not self.exports.kinds:
            return self.exports
        case, measures = entry.case, self.measures.values() if isinstance(self.measures, Mapping) else self.measures
        exports = self.exports.for_subject(self.model, case.on_model(self.model), measures, case.surface is not None)
        if not self.overwrite:
            exports.refuse_others_files(self.out / entry.folder)
        return exports

    def _earlier_draws(self, entry: Entry, stamp: dict[str, str]) -> Posterior | None:
        """Another measurement needs no other fit."""
        if self.overwrite or self._summary(entry).get("cohort", {}).get("draws") != stamp["draws"]:
            return None
        try:
            posterior = read_posterior(self.out / entry.folder / "posterior.nc")
        except FileError:
            return None
        posterior.model.unit = self.model.unit
        posterior.likelihoods = entry.case.evaluators(self.model)  # The report shows their data.
        return posterior

    def _stamp(self, entry: Entry) -> dict[str, str]:
        draws = digest(
            entry.id, self.model_digest, self.options, case_digest(entry.case, self.file_digests, self.model.dim)
        )
        return {"id": entry.id, "draws": draws, "results": self.results_digest}

    def _summary(self, entry: Entry) -> dict[str, Any]:
        try:
            return dict(json.loads((self.out / entry.folder / "summary.json").read_bytes()))
        except (OSError, ValueError, TypeError):
            return {}
