"""The map of a difference between groups."""

from typing import Any

import numpy as np

from mcmc_shape.plots import canvas, style
from mcmc_shape.plots.painting import VIEWS, paint
from mcmc_shape.plots.scene import ColourScale, Scene, layer_of, principal_frame
from mcmc_shape.plots.wireframes import Links, paint_moves, wireframe

_VAGUE = 3.0


def plot_difference(comparison: Any, *, links: Links | None = None, figure: Any = None) -> Any:
    """The map of `compare_groups`, beside the least difference within its simultaneous band. Returns the figure.

    Landmarks get arrows, magnified to be seen, and a wireframe of `links`. What the data leave unknown is shown as 0,
    as is an estimate that may be 0 and is over three times as unsure as usual.
    """
    mesh = getattr(comparison, "map", None)
    if mesh is None:
        raise ValueError("This needs what compare_groups returns, with its map.")
    figure, unit, (first, second) = (
        canvas.figure_or_new(figure, 4.8, 8.4),
        style.length_unit(comparison),
        comparison.ids,
    )
    data = mesh.point_data
    shown = np.array([np.nan_to_num(data["difference"]), np.clip(0.0, data["low"], data["high"])])
    # Undoing the prior's pull magnifies the noise where the data say little, and that would rule the scale.
    shown[0, (data["std"] > _VAGUE * np.nanmedian(data["std"])) & (shown[1] == 0)] = 0.0
    titles = ["Estimate", f"At least, by the simultaneous {100 * comparison.level:g}% band"]
    reach = float(np.abs(shown[0]).max()) or 1.0
    figure.suptitle(f"{second} minus {first}", fontsize="medium", parse_math=False)
    if shown.ndim == 3:
        factor = max(style.round_length(0.1 * np.ptp(mesh.points, axis=0).max() / reach), 1.0)
        moved, edges = mesh.points + factor * shown, wireframe(mesh.points, links)
        paint_moves(figure.add_subplot(), mesh.points, moved, titles, edges, unit, f"Difference × {factor:g}")
        return figure
    scale = ColourScale(style.with_unit("Difference, outwards", unit), -reach, reach, diverging=True)
    for index, ax in enumerate(canvas.panels(figure, 2)):
        scene = Scene([layer_of(mesh, values=shown[index])], principal_frame(mesh.points), unit, scale)
        canvas.tidy(paint(scene, ax, VIEWS, keys=index == 1), titles[index])
    return figure
