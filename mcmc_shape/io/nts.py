"""NTSYS matrices, `.nts`, and Landmark Editor's `.dta`: a line of sizes, perhaps labels, and then the numbers."""

import re

import numpy as np

from mcmc_shape.io.specimens import RawSpecimen
from mcmc_shape.io.tables import parse_number

# The matrix's type, rows and columns, each with L if it has labels, and whether a code for missing values follows.
_SIZES = re.compile(r"1 (\d+)(L?) (\d+)(L?) ([01])((?: \S+){0,2})", re.IGNORECASE)
_DIM = re.compile(r" DIM ?= ?(\d+)", re.IGNORECASE)


def parse_specimens(text: str, dim: int | None) -> list[RawSpecimen]:
    """A specimen is a row or, in a matrix of 2 or 3 columns, the whole."""
    lines = [(number, " ".join(line.split())) for number, line in enumerate(text.split("\n"), 1)]
    (first, head), *body = [(number, line) for number, line in lines if line and line[0] not in "'\""] or [(1, "")]
    sizes, stated = _SIZES.fullmatch(_DIM.sub("", head)), _DIM.search(head)
    if sizes is None:
        raise ValueError(
            f"line {first} is {head[:40]!r}, but NTS needs a rectangular matrix, as in '1 20L 24 0 DIM=3'."
        )
    count, width = int(sizes[1]), int(sizes[3])
    words = [(word, number) for number, line in body for word in line.split()]
    n_labels = count * bool(sizes[2]) + width * bool(sizes[4])
    labels = [word for word, _ in words[: count * bool(sizes[2])]]
    if sizes[2] and not sizes[4]:  # Labels on lines of their own may have spaces, if the count bears that out.
        own = [line for _, line in body[:count]]
        if (spaced := sum(len(line.split()) for line in own)) + count * width == len(words):
            labels, n_labels = own, spaced
    if len(words) != n_labels + count * width or not count * width:
        raise ValueError(f"it declares {count} rows of {width} numbers, but has {max(len(words) - n_labels, 0)}.")
    values = np.array([parse_number(*word) for word in words[n_labels:]]).reshape(count, width)
    if sizes[5] == "1":
        values[values == parse_number(sizes[6].strip(), first)] = np.nan
    if width in (2, 3):
        return [RawSpecimen(values, labels or None)]
    dim = int(stated[1]) if stated else dim
    if dim not in (2, 3) or width % dim:
        raise ValueError(
            f"its rows of {width} numbers need a dimension that divides them. Set dim, or DIM= in line {first}."
        )
    return [
        RawSpecimen(row.reshape(-1, dim), id=id_ or None)
        for row, id_ in zip(values, labels or [""] * count, strict=True)
    ]
