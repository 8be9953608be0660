"""Tables and cards in HTML, for notebooks and the report. All text is escaped here."""

from collections.abc import Collection, Sequence
from html import escape
from typing import NamedTuple


class Table(NamedTuple):
    """Rows of text, each named by its first cell. The rows whose numbers are in `flagged` stand out."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    flagged: Collection[int] = ()

    def __html__(self) -> str:
        def line(tag: str, cells: Sequence[str], style: str = "") -> str:
            sides = ["left"] + ["right" if self.header else "left"] * len(cells)
            inner = (
                f'<{tag} style="text-align:{side}">{escape(cell)}</{tag}>'
                for cell, side in zip(cells, sides, strict=False)
            )
            return f"<tr{style}>{''.join(inner)}</tr>"

        flag = ' style="color:#C24E00;font-weight:600"'
        body = "".join(line("td", row, flag * (number in self.flagged)) for number, row in enumerate(self.rows))
        return f"<table><thead>{line('th', self.header)}</thead><tbody>{body}</tbody></table>" if self.rows else ""


def card(title: str, paragraphs: Sequence[str], tables: Sequence[Table], good: bool | None = None) -> str:
    """What a notebook shows of an object. The bar beside it is blue if `good`, and red if not."""
    colour = {True: "#0072B2", False: "#D55E00", None: "#8A8A8A"}[good]
    text = "".join(f"<p>{escape(paragraph)}</p>" for paragraph in paragraphs)
    return (
        f'<div class="tex2jax_ignore mathjax_ignore" style="border-left:4px solid {colour};padding-left:1em">'
        f"<b>{escape(title)}</b>{text}{''.join(table.__html__() for table in tables)}</div>"
    )
