"""Watching a chain as it runs."""

import io
import time
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from matplotlib.figure import Figure

from mcmc_shape.extras import import_extra
from mcmc_shape.models.base import Model
from mcmc_shape.models.sample import Sample
from mcmc_shape.plots import canvas, style
from mcmc_shape.plots.curves import plot_acceptance
from mcmc_shape.plots.painting import paint
from mcmc_shape.plots.scene import Layer, Scene, for_display, principal_frame
from mcmc_shape.plots.scenes import observed
from mcmc_shape.sampling.evaluators import terms_of
from mcmc_shape.sampling.history import AcceptanceHistory
from mcmc_shape.sampling.protocols import EvaluatorLike, Step

_MOST_TRACED = 2000


class LiveView:
    """A logger that keeps a picture up to date in a notebook: the shape, its log density and the acceptance.

    Give it to the engine or to `fit(loggers=...)`, within `with`, so that the last picture shows the last step.
    The `evaluators`' landmarks and scans are drawn too. It redraws every `seconds`, or less often if drawing would
    take over half of the time. `show` receives each picture as PNG bytes, in place of the notebook.
    """

    def __init__(
        self,
        model: Model,
        *evaluators: EvaluatorLike,
        seconds: float = 0.5,
        show: Callable[[bytes], object] | None = None,
    ) -> None:
        self.model, self.seconds, self.history = model, seconds, AcceptanceHistory()
        self.sample: Sample | None = None
        self._show = show or _notebook_output()
        self._data = observed([term for evaluator in evaluators for term in terms_of(evaluator)])
        self._shape, self._ids = for_display(model.mean_shape(), 4000)
        self._start: Layer | None = None
        self._frame = principal_frame(model.mean)
        self._trace: list[tuple[int, float]] = []
        self._spacing, self._due = 1, 0.0

    def start(self, sample: Sample, log_density: float) -> None:
        self._arrive(sample, log_density)
        if self._start is None:
            self._start = Layer(self._posed(sample), "Start", "ghost", style.GREY)
            self._frame = self._frame @ sample.pose.matrix.T if self.model.dim == 3 else self._frame

    def log(self, step: Step) -> None:
        self.history.log(step)
        if step.accepted:
            self._arrive(step.candidate, step.log_density)
        if time.monotonic() >= self._due:
            self.refresh()

    def log_many(self, steps: Step) -> None:
        self.history.log_many(steps)
        if len(rows := np.flatnonzero(steps.accepted)):
            self._arrive(steps.candidate[int(rows[0])], float(steps.log_density[rows[0]]))
        if time.monotonic() >= self._due:
            self.refresh()

    def refresh(self) -> None:
        """Draw now."""
        if self.sample is None or not self.history.steps:
            return
        began, picture = time.monotonic(), io.BytesIO()
        figure = Figure(figsize=(8.5, 4.2))
        layout = figure.add_gridspec(2, 2, left=0.14, right=0.98, top=0.93, bottom=0.12, wspace=0.3, hspace=0.15)
        layers = [Layer(self._posed(self.sample), "Now"), *filter(None, [self._start]), *self._data]
        ax = paint(Scene(layers, self._frame, style.length_unit(self.model)), figure.add_subplot(layout[:, 0]), [0, 90])
        canvas.tidy(ax, f"Step {self.history.steps:,}")
        lower = plot_acceptance(self.history, ax=figure.add_subplot(layout[1, 1]))
        upper = canvas.tidy(figure.add_subplot(layout[0, 1], sharex=lower), y="Log density")
        upper.plot(*zip(*self._trace, strict=True), color=style.BLUE, linewidth=0.8)
        upper.tick_params(labelbottom=False)
        figure.savefig(picture, format="png", dpi=100)
        self._show(picture.getvalue())
        self._due = time.monotonic() + max(self.seconds, time.monotonic() - began)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.refresh()

    def _arrive(self, sample: Sample, log_density: float) -> None:
        self.sample = sample
        if not self._trace or self.history.steps >= self._trace[-1][0] + self._spacing:
            self._trace.append((self.history.steps, log_density))
            if len(self._trace) > _MOST_TRACED:
                self._trace, self._spacing = self._trace[::2], 2 * self._spacing

    def _posed(self, sample: Sample) -> Any:
        return self._shape.with_points(sample.points(self.model)[self._ids])


def _notebook_output() -> Callable[[bytes], None]:
    """Shows its first picture in the running cell, and replaces that with each later one."""
    display, handle = import_extra("IPython.display", "tutorials"), None

    def show(png: bytes) -> None:
        nonlocal handle
        if handle is None:
            handle = display.display(display.Image(png), display_id=True)
        else:
            handle.update(display.Image(png))

    return show
