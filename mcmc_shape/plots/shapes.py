"""Pictures of fitted shapes.

Each draws in `ax`, or else in a new figure, and returns the axes. A 3D shape is seen from each of `views`, in
degrees about its long axis. With `interactive=True` the result is a plotly figure that can be turned instead.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mcmc_shape.geometry.landmarks import Landmarks
from mcmc_shape.geometry.mesh import Mesh
from mcmc_shape.models.base import Model
from mcmc_shape.plots import interactive as screen
from mcmc_shape.plots import style
from mcmc_shape.plots.painting import VIEWS, paint
from mcmc_shape.plots.scene import ColourScale, Layer, Scene, layer_of, principal_frame
from mcmc_shape.plots.scenes import Scenes
from mcmc_shape.posterior.posterior import Posterior


def plot_shape(
    shape: Mesh | Model,
    values: ArrayLike | str | None = None,
    *,
    label: str = "",
    landmarks: Landmarks | None = None,
    unit: str | None = None,
    views: Sequence[float] = VIEWS,
    ax: Any = None,
    interactive: bool = False,
) -> Any:
    """Any mesh, or a model's mean, coloured by one value for each point or by the `point_data` of that name."""
    unit = unit or style.length_unit(shape)
    mesh = shape.mean_shape() if isinstance(shape, Model) else shape if isinstance(shape, Mesh) else Mesh(shape)
    if isinstance(values, str):
        if values not in mesh.point_data:
            raise ValueError(f"The mesh has no point_data {values!r}; it has {list(mesh.point_data)}.")
        label = label or values
        values = mesh.point_data[values]
    numbers = None if values is None else np.asarray(values, dtype=np.float64)
    if numbers is not None and (numbers.shape != (mesh.n_points,) or not np.isfinite(numbers).all()):
        raise ValueError(
            f"values must be {mesh.n_points} finite numbers, one per point. Their shape is {numbers.shape}."
        )
    layers = [layer_of(mesh, values=numbers)]
    if landmarks is not None:
        placed = landmarks.select(np.flatnonzero(landmarks.placed))
        layers.append(Layer(Mesh(placed.points), "", "marks", style.RED, labels=placed.names))
    scale = None if numbers is None else ColourScale.spanning(label, numbers)
    return _show(Scene(layers, principal_frame(mesh.points), unit, scale), views, ax, interactive)


def plot_uncertainty(
    posterior: Posterior,
    kind: str = "std",
    *,
    truth: Mesh | ArrayLike | None = None,
    data: bool = True,
    views: Sequence[float] = VIEWS,
    ax: Any = None,
    interactive: bool = False,
) -> Any:
    """The mean shape, coloured by how far each point may be off, with the `data` that it was fitted to.

    `kind` is "std" for all directions together, "std_normal" across the surface or "std_tangent" along it.
    """
    return _show(Scenes(posterior, truth).uncertainty(kind, data), views, ax, interactive)


def plot_draws(
    posterior: Posterior,
    count: int = 20,
    *,
    truth: Mesh | ArrayLike | None = None,
    views: Sequence[float] = VIEWS,
    ax: Any = None,
    interactive: bool = False,
) -> Any:
    """The outlines of `count` possible subjects over the mean. The interactive figure plays through them."""
    return _show(Scenes(posterior, truth).draws(count, interactive), views, ax, interactive)


def plot_residuals(
    posterior: Posterior,
    target: Mesh | ArrayLike | None = None,
    *,
    views: Sequence[float] = VIEWS,
    ax: Any = None,
    interactive: bool = False,
) -> Any:
    """The fitted scan, or another `target`, coloured by its distance from the mean shape: positive outside.

    For the residuals of landmarks, see `plot_landmarks`.
    """
    return _show(Scenes(posterior).residuals(target), views, ax, interactive)


def plot_alternatives(
    posterior: Posterior, *, views: Sequence[float] = VIEWS, ax: Any = None, interactive: bool = False
) -> Any:
    """If the data fit the model in several separate places: the best shape in each of the six likeliest."""
    return _show(Scenes(posterior).alternatives(), views, ax, interactive)


def _show(scene: Scene, views: Sequence[float], ax: Any, interactive: bool) -> Any:
    if interactive and ax is not None:
        raise ValueError("An interactive figure is plotly's, and cannot go in matplotlib's axes. Leave out `ax`.")
    return screen.figure(scene) if interactive else paint(scene, ax, views)
