"""Putting the report together. Its charts are plain dictionaries, as importing and using plotly takes seconds."""

import base64
import io
import platform
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from importlib import metadata, resources
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import numpy as np
from numpy.typing import ArrayLike

from mcmc_shape.display import Table
from mcmc_shape.geometry.mesh import Mesh
from mcmc_shape.inference.likelihood import PointLikelihood
from mcmc_shape.io.files import FilePath, atomic_path, require_instance
from mcmc_shape.models.description import model_table
from mcmc_shape.plots import interactive, style
from mcmc_shape.plots.parameters import choose
from mcmc_shape.plots.scene import Scene
from mcmc_shape.plots.scenes import Scenes
from mcmc_shape.plots.stills import still
from mcmc_shape.posterior import tables
from mcmc_shape.posterior.measurements import Measurement, Measures
from mcmc_shape.posterior.posterior import Posterior
from mcmc_shape.posterior.residuals import signed_distances
from mcmc_shape.posterior.summary import summarise
from mcmc_shape.report import charts, slices
from mcmc_shape.report.verdict import plain_measurements, plain_verdict

FORMAT_VERSION = 1
_DRAWS, _MOST_LANDMARKS = 12, 200
_PLANES_CAPTION = "The fit (orange) and its 90% band (blue) in three planes of the image"
# With these, the same seed gives the same draws.
_LIBRARIES = ("numpy", "scipy", "numba")


class _View(NamedTuple):
    name: str
    caption: str
    scene: Scene
    printed: bool = True

    @property
    def svg(self) -> str:
        return base64.b64encode(still(self.scene).encode()).decode()


def write_report(
    posterior: Posterior,
    path: FilePath,
    measures: Measures = (),
    *,
    title: str = "Shape model fit",
    inputs: Mapping[str, object] | None = None,
    truth: Mesh | ArrayLike | None = None,
    figures: Mapping[str, Any] | None = None,
) -> None:
    """Write one HTML file that needs no network: the verdict, measurements, the shape to turn and diagnostics.

    Args:
        measures: What to measure, such as `{"Length": Distance("head", "knee")}`.
        inputs: Whatever else it would take to repeat the fit, such as the names of files, to be listed as text.
        truth: A shape to show for comparison.
        figures: Matplotlib figures or axes to include, by caption.
    """
    require_instance(posterior, Posterior, "write_report")
    measured = posterior.measure_all(measures)
    summary = summarise(posterior, measured)
    summary["inputs"] = inputs or {}
    write_page(path, posterior, summary, measured, posterior.uncertainty(), title=title, truth=truth, figures=figures)


def write_page(
    path: FilePath,
    posterior: Posterior,
    summary: Mapping[str, Any],
    measured: Sequence[Measurement],
    spread: Mesh,
    *,
    title: str,
    truth: Mesh | ArrayLike | None = None,
    figures: Mapping[str, Any] | None = None,
    shared_viewer: str | None = None,
) -> None:
    """`write_report` for those who have the summary, the measurements and `posterior.uncertainty()` already.

    `shared_viewer` names a file of `write_shared_viewer` in the folder above, to stand in for a copy of plotly.
    """
    specs: list[interactive.Spec] = []

    def chart(spec: interactive.Spec) -> int:
        specs.append(spec)
        return len(specs) - 1

    over_image = _image_figures(posterior)
    page = _template().render(
        format_version=FORMAT_VERSION,
        title=title,
        summary=summary,
        headline=tables.headline(summary),
        verdict=plain_verdict(posterior),
        measurements=plain_measurements(summary),
        caution=style.caution(posterior),
        solid=posterior.model.dim == 3,
        views=[(view, chart(interactive.describe(view.scene))) for view in _views(Scenes(posterior, truth, spread))],
        figures={caption: _png(figure) for caption, figure in {**over_image, **(figures or {})}.items()},
        stacks=slices.stacks(spread, posterior.image) if _PLANES_CAPTION in over_image else [],
        planes_caption=_PLANES_CAPTION,
        measurement_table=tables.measurement_table(summary),
        distributions=[
            (entry.name, chart(charts.distribution(entry))) for own in measured for entry in own.components()
        ],
        landmark_table=tables.landmark_table(summary, _MOST_LANDMARKS, compare=False),
        convergence=list(map(chart, charts.convergence(posterior))),
        traces=[(parameter, chart(charts.trace(parameter))) for parameter in choose(posterior)],
        coefficients=chart(charts.coefficients(posterior)),
        acceptance_table=_acceptance(summary),
        parameter_table=tables.parameter_table(summary),
        input_table=Table([], _inputs(posterior, summary)),
        setting_table=Table([], _settings(summary)),
        model_table=model_table(posterior.model),
        specs=specs,
        shared_viewer=shared_viewer,
        plotly=None if shared_viewer else viewer().decode(),
    )
    with atomic_path(path) as temporary:
        temporary.write_text(page, encoding="utf-8", errors="backslashreplace")  # A file's name need not be Unicode.


@cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, ""), autoescape=True, undefined=jinja2.StrictUndefined
    )
    environment.policies["json.dumps_kwargs"] = {"default": _typed_array, "separators": (",", ":")}
    return environment.get_template("page.html")


def viewer() -> bytes:
    return resources.files("plotly").joinpath("package_data/plotly.min.js").read_bytes()


def write_shared_viewer(folder: Path) -> str:
    """Store plotly once for the reports in the folders within `folder`. Returns the file's name."""
    path = folder / f"plotly-{metadata.version('plotly')}.min.js"
    if not path.exists():
        with atomic_path(path) as temporary:
            temporary.write_bytes(viewer())
    return path.name


def _views(scenes: Scenes) -> Iterator[_View]:
    posterior = scenes.posterior
    if posterior.record.alternatives:
        covered = "do not cover them all" if posterior.record.weighing == "none" else "span them all"
        words = f"The data fit the model in each of these places. The other views {covered}."
        yield _View("Alternatives", words, scenes.alternatives())
    words = "The mean shape. Colour is how far each point may be off, as one standard deviation per direction."
    spreads = [_View("Uncertainty", words, scenes.uncertainty(truth=False))]
    if "std_normal" in scenes.mean.point_data:
        words = "The mean shape. Colour is how far its surface may lie in or out, as one standard deviation."
        spreads.append(_View("Across the surface", words, scenes.uncertainty("std_normal", truth=False), False))
        if not scenes.has_only_landmarks:  # A scan fixes the surface, but lets points slide along it.
            sliding = "The same with sliding along the surface, which moves landmarks but does not change the shape."
            spreads = [spreads[1]._replace(printed=True), _View("With sliding", sliding, spreads[0].scene, False)]
    yield from spreads
    words = "Each of these subjects agrees with both the data and the model."
    yield _View("Possible subjects", words, scenes.draws(_DRAWS, playing=posterior.model.dim == 3), False)
    if 0 < sum(len(term.pairs.names) for term in posterior.landmarks) <= _MOST_LANDMARKS:
        words = "Where each landmark was seen (red), and the region in which it truly lies with 90% probability (blue)."
        yield _View("Landmarks", words, scenes.regions(compare=False), False)
    if scenes.scans:
        distances = np.abs(signed_distances(scenes.mean, scenes.scans[0].target.points))
        words = (
            f"The scan, coloured by its distance from the fit: {distances.mean():.3g} {scenes.unit} on average, and at "
            f"most {distances.max():.3g} {scenes.unit}. The largest 2% share the end colours. Large patches are what "
            "the model missed."
        )
        yield _View("Residuals", words, scenes.residuals())


def _image_figures(posterior: Posterior) -> dict[str, Any]:
    """The fit drawn over its image, by caption. The figure is not pyplot's, so it needs no display and no closing."""
    cells = posterior.model.cells
    if (image := posterior.image) is None or cells is None or cells.shape[1] < image.dim:
        return {}
    from matplotlib.figure import Figure

    from mcmc_shape import plots
    from mcmc_shape.plots import canvas

    figure = Figure((8, 5), layout="constrained")
    if image.dim == 2:
        return {"The fit over the image": plots.plot_outline(posterior, image, ax=figure.add_subplot())}
    axes = plots.plot_slices(posterior, image, figure.subplots(1, 3))
    canvas.warn(figure, style.caution(posterior))
    return {_PLANES_CAPTION: axes[0]}


def _acceptance(summary: Mapping[str, Any]) -> Table:
    stages = summary["warmup_acceptance"], summary["acceptance"]
    rows = [
        [name, *(f"{ratios[name]:.0%}" if name in ratios else "not used" for ratios in stages)]
        for name in stages[1] | stages[0]
    ]
    return Table(["Proposal", "Accepted in warm-up", "Accepted in sampling"], rows)


def _inputs(posterior: Posterior, summary: Mapping[str, Any]) -> list[list[str]]:
    rows = [[str(name).replace("_", " "), str(value)] for name, value in summary.get("inputs", {}).items()]
    rows = [[name[:1].upper() + name[1:], value] for name, value in rows] + [["Shape model", repr(posterior.model)]]
    unit = style.length_unit(posterior.model)
    for pairs in (term.pairs for term in posterior.landmarks):
        stds = np.sqrt(pairs.noise.variances[np.isfinite(pairs.noise.variances)])
        noise = "noise of std " + " to ".join(dict.fromkeys([f"{stds.min():.3g}", f"{stds.max():.3g}"])) + f" {unit}"
        if pairs.inferred:
            noise = "unknown noise"
        rows.append(["Landmarks fitted", f"{len(pairs.names)}, with {noise}"])
    if inferred := summary["noise_std"]:
        low, high = inferred["interval"]
        rows.append(["Inferred noise", f"{inferred['mean']:.3g} {unit} (90% interval {low:.3g} to {high:.3g})"])
    asked = posterior.fitted.asked.terms if posterior.fitted else posterior.likelihoods
    others = [term for term in asked if isinstance(term, PointLikelihood) and not hasattr(term, "pairs")]
    for term in others:
        finder = getattr(term, "finder", None)
        settings = {"threshold": getattr(finder, "level", None), "dark": getattr(finder, "dark", None)}
        settings |= {name: getattr(term, name, None) for name in ("reach", "direction")}
        given = [
            f"{name} {value:g}" if isinstance(value, float) else f"{name} {value}"
            for name, value in settings.items()
            if value is not None
        ]
        rows.append(["Also fitted", ", ".join([type(term).__name__, *given])])
    return rows + [[f"SHA-256 of {name.replace('_', ' ')}", own] for name, own in summary.get("checksums", {}).items()]


def _settings(summary: Mapping[str, Any]) -> list[list[str]]:
    thinned = f", one in {summary['thin']} steps" if summary["thin"] > 1 else ""
    return [
        ["Seed", "unknown" if summary["seed"] is None else str(summary["seed"])],
        ["Sampler", summary["sampler"]],
        *([["Warm-up", "Chosen by the sampler, and fixed by the seed"]] if summary["seed"] is not None else []),
        ["Chains", f"{summary['chains']} of {summary['draws']:,} draws{thinned}"],
        ["Pose", ("fixed" if summary["fixed_pose"] else "free") + ", with a size factor" * summary["free_scale"]],
        *([["Density", "; ".join(summary["density"])]] if summary["density"] else []),
        ["Fitted by", f"mcmc_shape {summary['version']}"],
        ["Reported with", _versions()],
    ]


@cache
def _versions() -> str:
    libraries = [f"{name} {metadata.version(name)}" for name in _LIBRARIES]
    return ", ".join([f"Python {platform.python_version()}", *libraries])


def _png(drawn: Any) -> str:
    picture = io.BytesIO()
    drawn.figure.savefig(picture, format="png", dpi=130)
    return base64.b64encode(picture.getvalue()).decode()


def _typed_array(array: Any) -> Any:
    """NumPy's values in plotly's compact form, which has no 64-bit integers."""
    if not isinstance(array, np.ndarray):
        return array.item()
    kind = {"i8": "i4", "u8": "u4"}.get(array.dtype.str[1:], array.dtype.str[1:])
    return {"dtype": kind, "bdata": base64.b64encode(array.astype(f"<{kind}").tobytes()).decode()}
