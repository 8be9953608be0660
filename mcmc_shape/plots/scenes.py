"""The scenes that show a posterior, for the plots and the report alike."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mcmc_shape.arrays import Array
from mcmc_shape.geometry.landmarks import Landmarks
from mcmc_shape.geometry.mesh import Mesh
from mcmc_shape.models.base import Model
from mcmc_shape.plots import style
from mcmc_shape.plots.scene import ColourScale, Layer, Scene, credible_regions, for_display, layer_of, principal_frame
from mcmc_shape.posterior.posterior import Posterior
from mcmc_shape.posterior.residuals import signed_distances

SPREADS = {"std": "Std of position", "std_normal": "Std across the surface", "std_tangent": "Std along the surface"}
_SCAN_DOTS, _MOST_MARKS = 900, 100
# Of all the draws of a scene together, which bounds the size of a report.
_MOST_DRAWN_POINTS = 80_000


def observed(terms: Sequence[Any]) -> list[Layer]:
    """The scans and the landmarks that these evaluators hold."""
    from mcmc_shape.geometry.scan import points_on

    layers = [
        Layer(Mesh(points_on(term.target, _SCAN_DOTS, np.random.default_rng(0))), "Scan", "dots", style.ORANGE)
        for term in terms
        if hasattr(term, "scan_points")
    ]
    for pairs in (term.pairs for term in terms if hasattr(term, "pairs")):
        whole = np.isfinite(pairs.noise.variances).all(axis=1)  # The others have no one position to show.
        if whole.any():
            names = [name for name, seen in zip(pairs.names, whole, strict=True) if seen]
            marks = Layer(Mesh(pairs.target[whole]), "Landmarks", "marks", style.RED, labels=names)
            layers.append(marks if len(names) <= _MOST_MARKS else replace(marks, look="dots"))
    return layers


def as_shape(shape: Mesh | Landmarks | ArrayLike, model: Model, what: str) -> Mesh:
    """A mesh to show beside the model. Bare points that match the model's in number get its cells."""
    if not isinstance(shape, Mesh):
        shape = Mesh(shape.points[shape.placed] if isinstance(shape, Landmarks) else shape)
        shape = Mesh(shape.points, model.cells) if shape.n_points == model.n_points else shape
    if shape.dim != model.dim:
        raise ValueError(f"{what} is in {shape.dim}D, but the model is in {model.dim}D.")
    return shape


class Scenes:
    """`spread` is `posterior.uncertainty()`, if it is at hand. `truth` is shown for comparison."""

    def __init__(self, posterior: Posterior, truth: Mesh | ArrayLike | None = None, spread: Mesh | None = None) -> None:
        if not isinstance(posterior, Posterior):
            raise ValueError(f"This needs a Posterior, such as fit returns, but got {type(posterior).__name__}.")
        self.posterior, self.unit, self._spread = posterior, style.length_unit(posterior.model), spread
        self.frame = principal_frame(posterior.model.mean)
        if posterior.model.dim == 3:
            self.frame = self.frame @ posterior.mean_pose().matrix.T
        self.scans = [term for term in posterior.likelihoods if hasattr(term, "scan_points")]
        self.truth = []
        if truth is not None:
            self.truth = [layer_of(as_shape(truth, posterior.model, "The truth"), "Truth", "ghost", style.INK)]

    @cached_property
    def mean(self) -> Mesh:
        return self._spread or self.posterior.mean_shape()

    def uncertainty(self, kind: str = "std", data: bool = True, truth: bool = True) -> Scene:
        spread = self._spread = self._spread or self.posterior.uncertainty()
        if kind not in spread.point_data:
            raise ValueError(f"For this model, kind must be one of {', '.join(spread.point_data)}, not {kind!r}.")
        layer = layer_of(spread, "Posterior mean", values=spread.point_data[kind])
        scale = ColourScale.spanning(style.with_unit(SPREADS[kind], self.unit), spread.point_data[kind])
        return self._scene([layer, *self.truth * truth, *self._data() * data], scale)

    def draws(self, count: int, playing: bool = False) -> Scene:
        """Possible subjects, all at once over the mean, or `playing` one after another."""
        if count < 1:
            raise ValueError(f"count is how many draws to show, at least 1, but it is {count}.")
        mean, ids = for_display(self.mean, max(_MOST_DRAWN_POINTS // min(count, 10), 1))
        shapes = [shape[ids] for shape in self.posterior.shapes(count)]
        if playing:
            states = [(str(number), points) for number, points in enumerate(shapes, 1)]
            first = Layer(mean.with_points(shapes[0]), "A possible subject", colour=style.SKY)
            return replace(self._scene([first, *self.truth, *self._data()]), states=states)
        drawn = [Layer(mean.with_points(points), "Posterior draws", "faint", style.BLUE) for points in shapes]
        return self._scene([Layer(mean, "Posterior mean"), *drawn, *self.truth, *self._data()])

    def regions(self, level: float = 0.9, compare: bool = True) -> Scene:
        """Each landmark's credible region and, to `compare`, what it would be if the pose were known."""
        _, means, _, free, fixed = self.landmark_spreads()
        layers = [
            layer_of(self.mean, "Posterior mean", "faint", style.GREY),
            Layer(credible_regions(means, free, level), f"{level:.0%} region", "ghost", style.BLUE),
        ]
        if compare and self.has_only_landmarks:
            layers.append(Layer(credible_regions(means, fixed, level), "If the pose were known", "solid", style.ORANGE))
        return self._scene([*layers, *observed(self.posterior.landmarks)])

    @property
    def has_only_landmarks(self) -> bool:
        """If not, the regions with a fixed pose are no comparison, as only landmarks inform them."""
        return not self.posterior.planes and len(self.posterior.likelihoods) <= len(self.posterior.landmarks)

    def landmark_spreads(self) -> tuple[list[str], Array, Array, Array, Array]:
        """Names, means, where each was seen (NaN if only partly), and covariances with a free and a fixed pose."""
        if not self.posterior.landmarks:
            raise ValueError("This fit had no landmarks to show.")
        names, parts = [], []
        for pairs in (term.pairs for term in self.posterior.landmarks):
            seen = np.where(np.isfinite(pairs.noise.variances).all(axis=1, keepdims=True), pairs.target, np.nan)
            parts.append(
                (self.posterior.point_mean(pairs.anchors), seen, *self.posterior.compare_fixed_pose(pairs.anchors))
            )
            names += pairs.names
        means, seen, free, fixed = map(np.concatenate, zip(*parts, strict=True))
        return names, means, seen, free, fixed

    def residuals(self, target: Mesh | ArrayLike | None = None) -> Scene:
        """The target, coloured by its distance from the mean shape: positive outside."""
        if target is None and not self.scans:
            raise ValueError("This posterior holds no scan, as a saved one never does. Give the scan as `target`.")
        scan = self.scans[0].target if target is None else as_shape(target, self.posterior.model, "The target")
        shown, mean = for_display(scan)[0], self.mean
        distances, signed = signed_distances(mean, shown.points), mean.normals() is not None
        label = "Target outside the mean shape" if signed else "Distance from the mean shape"
        # A few strays should not take the whole range of colours.
        reach = float(np.quantile(np.abs(distances), 0.98)) or 1.0
        scale = ColourScale(style.with_unit(label, self.unit), -reach * signed, reach, signed)
        ghost = layer_of(mean, "Posterior mean", "ghost", style.GREY)
        return self._scene(
            [Layer(shown, "Target", values=distances), ghost, *observed(self.posterior.landmarks)], scale
        )

    def alternatives(self) -> Scene:
        """The separate places in which the data fit, if they do."""
        if not (found := self.posterior.alternatives()[:6]):
            raise ValueError("This fit found one place for the shape, so there are no alternatives to show.")
        layers = [
            layer_of(shape, f"Place {index + 1}: about {share:.0%}", "ghost", style.series_colour(index), most=5000)
            for index, (share, shape) in enumerate(found)
        ]
        return self._scene([*layers, *self.truth, *self._data()])

    def _data(self) -> list[Layer]:
        return observed([*self.scans, *self.posterior.landmarks])

    def _scene(self, layers: list[Layer], scale: ColourScale | None = None) -> Scene:
        return Scene(layers, self.frame, self.unit, scale, style.caution(self.posterior))
