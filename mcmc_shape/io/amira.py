"""Amira's and Avizo's landmark sets, `.landmarkAscii`."""

import re

from mcmc_shape.io.point_lines import parse_points
from mcmc_shape.io.specimens import RawSpecimen
from mcmc_shape.io.tables import Row

SIGNATURE = re.compile(r"\A\s*# *(?:AmiraMesh|Avizo|HyperMesh)[ 3D]* (?:ASCII|BINARY)")
_SET = re.compile(r"Markers\s*\{\s*(?:float|double)\s*\[3\]\s*(Coordinates\d*)\s*\}\s*=?\s*(@\d+)")


def parse_specimens(text: str) -> list[RawSpecimen]:
    """One specimen for each set of markers. A file for warping has two."""
    declared, sets = re.search(r"(?:define\s+|\bn)Markers\s+(\d+)", text), _SET.findall(text)
    if not (declared and sets) or "BINARY" in text[:64]:
        raise ValueError("it is not an Amira landmark set in ASCII, which defines Markers and their Coordinates.")
    blocks: dict[str, list[Row]] = {}
    rows: list[Row] = []
    for number, line in enumerate(text.split("\n"), 1):
        cells = line.partition("#")[0].split()
        if cells and cells[0].startswith("@"):
            rows = blocks.setdefault(cells[0], [])
        elif cells:
            rows.append(Row(number, cells))
    for _, block in sets:
        if len(blocks.get(block, [])) != int(declared[1]):
            raise ValueError(f"it declares {declared[1]} markers, but {block} has {len(blocks.get(block, []))}.")
    return [RawSpecimen(parse_points(blocks[block], 3), id=name if len(sets) > 1 else None) for name, block in sets]
