"""Matplotlib's axes and figures, set up alike. The user's own fonts and sizes are left alone."""

import math
from typing import Any

from matplotlib import pyplot

from mcmc_shape.plots.style import RED

PAGE_WIDTH = 7.2


def figure_or_new(figure: Any, height: float, width: float = PAGE_WIDTH) -> Any:
    return pyplot.figure(figsize=(width, height), layout="constrained") if figure is None else figure


def axes_or_new(ax: Any, width: float = 4.8, height: float = 3.2) -> Any:
    return figure_or_new(None, height, width).add_subplot() if ax is None else ax


def panels(figure: Any, count: int, columns: int = 3, **shared: Any) -> list[Any]:
    """`count` axes in rows. The lowest of each column keeps its tick labels."""
    columns = min(columns, count)
    made = list(figure.subplots(math.ceil(count / columns), columns, squeeze=False, **shared).flat)
    for index in range(count, len(made)):
        made[index].remove()
        made[index - columns].tick_params(labelbottom=True)
    return made[:count]


def tidy(ax: Any, title: str | None = None, x: str | None = None, y: str | None = None) -> Any:
    """Drop the top and right of the frame, and set labels that are shown as typed, never as formulas."""
    ax.spines[["top", "right"]].set_visible(False)
    ax.tick_params(labelsize="small")
    for setter, text in [(ax.set_title, title), (ax.set_xlabel, x), (ax.set_ylabel, y)]:
        if text is not None:
            setter(text, fontsize="small", parse_math=False)
    return ax


def legend(owner: Any, **options: Any) -> None:
    for text in owner.legend(**{"frameon": False, "fontsize": "small", **options}).get_texts():
        text.set_parse_math(False)


def legend_below(figure: Any, handles: list[Any]) -> None:
    # Only a constrained layout makes room outside the axes.
    outside = "outside " if figure.get_constrained_layout() else ""
    legend(figure, handles=handles, loc=f"{outside}lower center", ncols=min(len(handles), 6))


def warn(owner: Any, text: str) -> None:
    """Head a figure or axes with a warning, if there is one."""
    if text:
        heading = owner.set_title if hasattr(owner, "set_title") else owner.suptitle
        heading(text, color=RED, fontsize="medium", fontweight="bold")
