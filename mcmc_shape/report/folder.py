"""The folder of results that the commands write for one subject."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

import mcmc_shape as ms
from mcmc_shape.report.exports import Exports, exported_to

if TYPE_CHECKING:
    from mcmc_shape.geometry.mesh import Mesh
    from mcmc_shape.posterior.measurements import Measures
    from mcmc_shape.posterior.posterior import Posterior
    from mcmc_shape.posterior.summary import Summary

RESULT_FILES = ("posterior.nc", "mean.vtp", "report.html", "summary.json")
MAP_FILES = ("fit_label.nrrd", "fit_probability.nrrd")
CHECKPOINT_FILE = "checkpoint.h5"


def write_results(
    posterior: "Posterior",
    folder: Path,
    extra: dict[str, Any],
    measures: "Measures | None" = None,
    *,
    report: bool = True,
    shared_model: str | None = None,
    exports: Exports | None = None,
    **shown: Any,
) -> "Summary":
    """Write one subject's folder, and return what summary.json holds: the summary, `measures` and `extra`.

    Nothing is printed. An earlier result stays whole until all is written, and a folder with summary.json is complete.
    `shown` is what else the report is to show: `truth` and `figures`, as in `write_report`.
    """
    from mcmc_shape.io.files import atomic_files, atomic_path
    from mcmc_shape.io.meshes import write_mesh
    from mcmc_shape.io.posterior import write_posterior
    from mcmc_shape.posterior.summary import summarise

    measured = posterior.measure_all(measures or {})
    summary, mean = summarise(posterior, measured), posterior.uncertainty()
    summary.update(extra)
    exports = exports or Exports()
    names = [*RESULT_FILES[:-1], *MAP_FILES, *dict.fromkeys([*exported_to(folder), *exports.names]), RESULT_FILES[-1]]
    with atomic_files(folder, names) as staging:
        summary["exports"] = exports.write(posterior, mean, staging)
        write_posterior(posterior, staging / "posterior.nc", shared_model)
        write_mesh(mean, staging / "mean.vtp")
        _write_maps(posterior, mean, staging)
        if report:
            from mcmc_shape.report.page import write_page

            title = f"Shape model fit: {folder.resolve().name}"
            write_page(staging / "report.html", posterior, summary, measured, mean, title=title, **shown)
        with atomic_path(staging / "summary.json") as temporary:
            temporary.write_text(json.dumps(summary, indent=2, allow_nan=False) + "\n", encoding="utf-8")
    return summary


def _write_maps(posterior: "Posterior", mean: "Mesh", folder: Path) -> None:
    """Put a closed shape back in the grid of the image that it was fitted to, if there is one."""
    if (image := posterior.image) is None:
        return
    from mcmc_shape.geometry.raster import is_closed

    if is_closed(mean):
        ms.write_image(ms.label_map(mean, image), folder / MAP_FILES[0])
        ms.write_image(ms.probability_map(posterior, image), folder / MAP_FILES[1])
