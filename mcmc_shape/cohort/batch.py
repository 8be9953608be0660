"""One call from a table of cases to a table of results."""

import inspect
import os
import time
import warnings
from collections.abc import Iterable, Mapping
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from tqdm import tqdm

from mcmc_shape.cohort.cases import FIELDS, Cases, read_cases, shared_case
from mcmc_shape.cohort.digests import file_digest, function_digest
from mcmc_shape.cohort.job import Job
from mcmc_shape.cohort.study import FAILED, Outcome, Study
from mcmc_shape.cohort.workers import Parcel, Processes, ThisProcess, Workers, spread
from mcmc_shape.fitting.fit import check_options, fit
from mcmc_shape.geometry.landmarks import list_names
from mcmc_shape.io.digests import digest, model_digest
from mcmc_shape.io.files import FileError, FilePath, reading, remove_leftovers
from mcmc_shape.io.models import read_model
from mcmc_shape.io.posterior import model_parts, write_shared_model
from mcmc_shape.models.base import Model
from mcmc_shape.posterior.measurements import Measures
from mcmc_shape.posterior.measuring import check_measures
from mcmc_shape.report.exports import DRAWS, Exports
from mcmc_shape.report.locking import exclusive
from mcmc_shape.report.page import viewer, write_shared_viewer
from mcmc_shape.workflows.case import Case

# A study sets these keywords of `fit` itself, or could not tell when they change. It passes on all the others.
_NOT_SETTINGS = ("prior", "parameters", "start", "proposal", "loggers", "progress", "seed", "checkpoint")
_FIT_OPTIONS = {
    name: keyword.default
    for name, keyword in inspect.signature(fit).parameters.items()
    if keyword.kind is keyword.KEYWORD_ONLY and name not in _NOT_SETTINGS
}
# Beyond this many bytes of copies in all, a study stores the model and the reports' viewer once.
_MOST_COPIED = 200_000_000
_SECONDS_BETWEEN_TABLES = 5.0
_DIED = Outcome(FAILED, "Its worker died, and so did the next. If memory ran out, use fewer workers.")


class CohortWarning(UserWarning):
    """Some cases of a study failed, or should not be relied on."""


def fit_cohort(
    model: Model | FilePath,
    cases: Cases,
    out: FilePath,
    *,
    measures: Measures = (),
    report: bool = True,
    export: str | Iterable[str] = (),
    export_draws: int = DRAWS,
    self_contained: bool = False,
    workers: int | None = None,
    scheduler: Any = None,
    seed: int = 0,
    overwrite: bool = False,
    progress: bool = True,
    **settings: Any,
) -> Study:
    """Fit every case into `out/<id>/`, and gather the measurements and verdicts in `out/study.csv`.

    A case that fails is recorded with its reason, and the rest go on. Calling again does only the cases
    that are missing, or whose files or settings have changed. Earlier cases stay in the table.

    Args:
        cases: A table with the column id and any of landmarks, surface, std and the command's other inputs,
            with paths relative to it; or one dictionary of these for each case; or a file of specimens.
        measures: What to measure, such as a Distance or any function of a Mesh: a list, or a dictionary by name.
        report: Write each case's report.html.
        export: For each case, also write any of stl, ply, draws, landmarks, pose, residuals and regions, or all.
        export_draws: How many possible subjects "draws" writes.
        self_contained: Keep copies of the model and the report's viewer in each case's folder, however large the study.
        workers: How many processes to fit in; by default one for each core. With 1, this process fits.
        scheduler: The address of a Dask scheduler, or a Client, whose workers see the same files.
        seed: Each case's seed is made from this and its id.
        overwrite: Fit finished cases again, and replace results that no study wrote.
        settings: Inputs for the cases that do not have their own, such as `model_landmarks` and `std`; and
            `fit`'s plain options, such as pose, scale, draws and strict.
    """
    if unknown := settings.keys() - {*FIELDS, *_FIT_OPTIONS}:
        raise ValueError(f"There is no setting {min(unknown)!r}. There are {', '.join([*FIELDS, *_FIT_OPTIONS])}.")
    if workers is not None and (scheduler is not None or workers < 1):
        raise ValueError("workers must be at least 1, and is only for local cores: leave it out with a scheduler.")
    shared = shared_case({name: value for name, value in settings.items() if name in FIELDS})
    loaded = read_model(model) if isinstance(model, str | os.PathLike) else model
    measures = measures if isinstance(measures, Mapping) else [measures] if callable(measures) else list(measures)
    options = {**_fit_options(loaded, settings), "seed": seed}
    table = Path(cases) if isinstance(cases, str | os.PathLike) else None
    study = Study(Path(out), *read_cases(cases, shared, loaded.dim), table)
    exports = Exports.of(export, export_draws)
    exported = [exports.kinds, exports.draws] if exports.kinds else []
    job = Job(
        loaded,
        Path(out).absolute(),
        options,
        measures,
        report,
        overwrite,
        model_digest(loaded),
        digest(_checked_measures(measures, loaded, shared), loaded.unit, self_contained, *exported),
        _shared_files(shared),
        exports=exports,
    )
    with exclusive(job.out, f"Another study is running in {out}, or a fit. Wait for it, or choose another folder."):
        study.claim()
        if taken := [entry.id for entry in study.known_from_other_tables() if job.replaces_other_files(entry)]:
            raise ValueError(
                f"{out} has results for {list_names(taken)} from another table, and from other files. If those are "
                "other subjects, give these other ids or another folder. If not, delete those cases' folders."
            )
        remove_leftovers(job.out)
        if not self_contained:
            job = replace(job, shared=_stored_once(job, len(study.entries)))
        _run(job, study, workers, scheduler, progress)
    if study.failed or study.untrusted:
        warnings.warn(repr(study), CohortWarning, stacklevel=2)
    return study


def _run(job: Job, study: Study, workers: int | None, scheduler: Any, progress: bool) -> None:
    missing = {}
    for index, entry in enumerate(study.entries):
        if outcome := job.settled(entry):
            study.outcomes[index] = outcome
            study.kept += outcome.status != FAILED
        else:
            missing[index] = entry
    if not missing:
        study.save()
        return
    total = len(study.entries)
    with (
        closing(_workers(job, workers, scheduler)) as pool,
        tqdm(
            total=total, initial=total - len(missing), unit=" cases", delay=2, leave=False, disable=not progress
        ) as bar,
    ):
        study.save()
        due = time.monotonic() + _SECONDS_BETWEEN_TABLES
        try:
            for index, outcome in spread(pool, missing):
                study.outcomes[index] = outcome = outcome or _DIED
                if outcome.ends_study:
                    raise ValueError(f"{outcome.verdict} The study has stopped; run it again to go on.")
                bar.update()
                if time.monotonic() > due:
                    with suppress(FileError):  # On Windows, a spreadsheet that shows the table locks it.
                        study.save()
                    due = time.monotonic() + _SECONDS_BETWEEN_TABLES * max(1, total / 5000)
        except BaseException:
            with suppress(FileError):
                study.save()
            raise
        study.save()


def _stored_once(job: Job, count: int) -> dict[str, str]:
    model_bytes = sum(array.nbytes for array in model_parts(job.model)[1].values() if array is not None)
    if (count - 1) * (model_bytes + job.report * len(viewer())) <= _MOST_COPIED:
        return {}
    shared = {"shared_model": write_shared_model(job.model, job.out, job.model_digest)}
    return shared | {"shared_viewer": write_shared_viewer(job.out)} if job.report else shared


def _workers(job: Job, count: int | None, scheduler: Any) -> Workers:
    from loky import cpu_count

    if scheduler is not None:
        from mcmc_shape.cohort.cluster import Cluster

        return Cluster(Parcel(job), scheduler, f"mcmc-shape-{digest(str(job.out))}")
    return ThisProcess(Parcel(job)) if count == 1 else Processes(Parcel(job), count or cpu_count())


def _fit_options(model: Model, settings: dict[str, Any]) -> dict[str, Any]:
    """The options that differ from `fit`'s defaults, so that spelling a default out changes no digest."""
    given = _FIT_OPTIONS | {name: value for name, value in settings.items() if name in _FIT_OPTIONS}
    if not isinstance(model, Model):
        raise ValueError(f"The first argument must be a model or its file, but it is a {type(model).__name__}.")
    if not isinstance(given["sampler"], str) or given["pose"] not in ("free", "fixed"):
        raise ValueError('In a study, sampler must be a name, and pose "free" or "fixed".')
    check_options(model, given["chains"], given["draws"], given["max_steps"], given["sampler"], False)
    return {name: value for name, value in given.items() if value != _FIT_OPTIONS[name]}


def _shared_files(shared: Case) -> dict[Path, str]:
    files = [value for value in vars(shared).values() if isinstance(value, Path)]
    for file in (file for file in files if not file.is_dir()):
        with reading(file):
            pass
    return {file: file_digest(file) for file in files}


def _checked_measures(measures: Any, model: Model, shared: Case) -> str:
    """The measures' digest. A slip in one of them is found here, and not after every fit."""
    named = dict(measures if isinstance(measures, Mapping) else enumerate(measures))
    check_measures(named.values(), model, shared.on_model(model))
    return digest([(str(name), function_digest(function)) for name, function in named.items()])
