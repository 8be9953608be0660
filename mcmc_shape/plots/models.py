"""Pictures of a model itself."""

from typing import Any

import numpy as np

from mcmc_shape.arrays import Array, as_positive
from mcmc_shape.models.base import Model
from mcmc_shape.models.building.pca import falling_eigenpairs
from mcmc_shape.models.building.quality import ModelQuality
from mcmc_shape.models.latent import LatentModel
from mcmc_shape.plots import canvas, style
from mcmc_shape.plots import interactive as screen
from mcmc_shape.plots.painting import colour_bar, colour_map, paint_view, scale_bar
from mcmc_shape.plots.scene import ColourScale, Layer, Scene, credible_regions, for_display, principal_frame
from mcmc_shape.plots.wireframes import MOST_LANDMARKS, Links, paint_moves, wireframe
from mcmc_shape.posterior.posterior import Posterior


def plot_modes(
    model: Model,
    count: int = 3,
    *,
    std: float = 3.0,
    links: Links | None = None,
    ax: Any = None,
    interactive: bool = False,
) -> Any:
    """The leading `count` principal modes at minus and plus `std`, each over the outline of the mean.

    A model of landmarks gets arrows and a wireframe of `links`: pairs of rows, by default near neighbours.
    Returns the axes, or a plotly figure that plays through the modes. A latent model's are those at its mean.
    """
    if count < 1:
        raise ValueError(f"count is how many modes to show, at least 1, but it is {count}.")
    columns, reach = model.jacobian(np.zeros(model.rank)).reshape(-1, model.rank), as_positive(std, "std")
    variances, directions = falling_eigenpairs(columns.T @ columns)
    directions = directions[:, :count].T
    directions = directions * np.sign(np.take_along_axis(directions, np.abs(directions).argmax(1)[:, None], 1))
    (mean, ids), frame, unit = (
        for_display(model.mean_shape(), 8000),
        principal_frame(model.mean),
        style.length_unit(model),
    )
    ghost = Layer(mean, "Mean", "ghost", style.INK)
    if interactive:
        states = [
            (f"Mode {mode}: {step:+.2g}", model.instance(step * direction)[ids])
            for mode, direction in enumerate(directions, 1)
            for step in np.linspace(-reach, reach, 7)
        ]
        moving = Layer(mean.with_points(states[0][1]), "Mode, in std", colour=style.SKY)
        return screen.figure(Scene([moving, ghost], frame, unit, states=states))

    shares = [f": {share:.0%} of variance" * (len(directions) < 4) for share in variances / variances.sum()]
    titles = [f"Mode {mode + 1}{shares[mode]}" for mode in range(len(directions))]
    if links is not None or (model.cells is None and model.n_points <= MOST_LANDMARKS):
        moved = model.instance(reach * directions)
        return paint_moves(ax, model.mean, moved, titles, wireframe(model.mean, links), unit, f"+{reach:g} std")

    shapes = model.instance(np.array([-reach, reach])[:, None] * directions[:, None])[:, :, ids]
    moves = np.linalg.norm(shapes - mean.points, axis=-1)
    scale = ColourScale(style.with_unit("Distance from the mean", unit), 0.0, float(moves.max()))
    if style.y_runs_down(model):
        frame = frame * [[1], [-1]]
    seen = shapes.reshape(-1, model.dim) @ frame.T
    low, (width, height) = seen.min(axis=0), np.ptp(seen, axis=0)[:2]
    step = 1.1 * width + 0.03 * height
    ax = canvas.axes_or_new(ax, canvas.PAGE_WIDTH, np.clip(6.2 * height / (2.3 * step * len(shapes)), 1.2, 3.8) + 1.0)
    colours, text = colour_map(scale), {"ha": "center", "size": "small", "textcoords": "offset points"}
    for mode, pair in enumerate(shapes):
        for side, sign in enumerate("−+"):
            shift = np.eye(model.dim)[0] * step * (2.3 * mode + side) - low
            paint_view(
                ax, [Layer(mean.with_points(pair[side]), values=moves[mode, side]), ghost], frame, shift, colours
            )
            ax.annotate(f"{sign}{reach:g} std", (shift[0] + low[0] + width / 2, height), (0, 4), **text)
        ax.annotate(titles[mode], ((2.3 * mode + 0.5) * step + width / 2, height), (0, 18), **text)
    scale_bar(ax, (ax.dataLim.x1, -0.08 * height), 0.3 * max(width, height), unit)
    ax.set_aspect("equal")
    ax.margins(0.02)
    ax.autoscale_view()
    ax.set_axis_off()
    colour_bar(ax, scale, colours)
    return ax


def plot_latent_space(
    model: LatentModel | Posterior, dimensions: tuple[int, int] | None = None, *, ax: Any = None
) -> Any:
    """A plane through a latent model's space, shaded by how unsure the model is of the shape there.

    It shows the inducing points, which stand for the training shapes, and given a posterior, the draws.
    `dimensions` are by default the two along which the shape changes most. Returns the axes.
    """
    posterior, latent = (model, model.model) if isinstance(model, Posterior) else (None, model)
    if not isinstance(latent, LatentModel) or latent.latent_dim < 2:
        raise ValueError(f"This needs a latent model of two dimensions or more, or its posterior, but got {latent!r}.")
    process, size = latent.process, latent.latent_dim
    prior = process.spread @ process.spread.T
    effects = np.linalg.norm(latent.predict_gradients(process.center).mean.reshape(-1, size), axis=0)
    pair = list(np.argsort(-effects * np.sqrt(prior.diagonal()))[:2] if dimensions is None else dimensions)
    if len(pair) != 2 or len(set(pair) & set(range(size))) != 2:
        raise ValueError(f"dimensions must be two different numbers from 0 to {size - 1}, not {dimensions}.")
    region = credible_regions(process.center[None, pair], prior[np.ix_(pair, pair)][None], 0.9).points
    drawn: Array = np.empty((0, size))
    if posterior:
        drawn = latent.position(posterior.samples.coefficients[:: max(1, len(posterior.samples) // 1000)])
    shown = np.concatenate([region, process.inputs[:, pair], drawn[:, pair]])
    margin = 0.15 * np.ptp(shown, axis=0)
    x, y = np.linspace(shown.min(axis=0) - margin, shown.max(axis=0) + margin, 60).T
    grid = np.tile(process.center, (len(y), len(x), 1))
    grid[..., pair] = np.stack(np.meshgrid(x, y), axis=-1)
    spread = np.sqrt(process.variance_from(process.kernel(grid)[0])[0])

    ax = canvas.tidy(canvas.axes_or_new(ax, 5.2, 4.4), x=f"Latent dimension {pair[0]}", y=f"Latent dimension {pair[1]}")
    shades = ax.contourf(x, y, spread, 10, cmap="Greys", alpha=0.45)
    label = style.with_unit("Std of the predicted shape", style.length_unit(latent))
    colour_bar(ax, ColourScale(label, spread.min(), spread.max()), shades)
    ax.fill(*region.T, fill=False, edgecolor=style.INK, linestyle="--", linewidth=1, label="90% of the prior")
    ax.scatter(
        *process.inputs[:, pair].T,
        s=20,
        color=style.BLUE,
        edgecolors="white",
        lw=0.5,
        zorder=3,
        label="Inducing points",
    )
    if posterior:
        ax.scatter(*drawn[:, pair].T, s=5, color=style.RED, alpha=0.4, linewidths=0, label="Posterior draws")
        canvas.warn(ax, style.caution(posterior))
    canvas.legend(ax, loc="upper center", bbox_to_anchor=(0.5, 0), borderaxespad=4, ncols=3, columnspacing=1)
    return ax


def plot_quality(quality: ModelQuality, *, unit: str = "model units", figure: Any = None) -> Any:
    """What `model_quality` found, against the number of modes. Returns the figure."""
    figure = canvas.figure_or_new(figure, 2.5)
    compact, general, specific = canvas.panels(figure, 3)
    compact.plot(100 * quality.compactness, color=style.GREY, linestyle="--", label="Training shapes")
    compact.plot(100 * quality.held_out_compactness, color=style.BLUE, label="Held-out shapes")
    canvas.legend(canvas.tidy(compact, "Compactness", "Modes", "Variance explained (%)"), loc="lower right")
    for ax, name, label in [(general, "generalisation", "Held-out error"), (specific, "specificity", "Nearest shape")]:
        ax.plot(getattr(quality, name), color=style.BLUE)
        canvas.tidy(ax, name.title(), "Modes", style.with_unit(label, unit)).set_ylim(0, 1.1 * ax.dataLim.y1)
    return figure
