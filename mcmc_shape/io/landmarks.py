"""Reading and writing landmarks."""

import json
import re
from pathlib import Path
from typing import Any

from mcmc_shape.geometry.landmarks import Landmarks
from mcmc_shape.io import landmark_tables, meshlab, pts, scalismo, slicer, tps
from mcmc_shape.io.files import (
    FilePath,
    atomic_path,
    by_suffix,
    first_bytes,
    read_bytes,
    read_text,
    reading,
    require_at_most,
    require_instance,
    wrong_format,
)
from mcmc_shape.io.space import Space
from mcmc_shape.io.specimens import RawSpecimen, Specimen
from mcmc_shape.io.tables import MAX_LINES, MAX_TABLE_BYTES

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".dat", ".xyz", ".particles", ".lpts", ".wpts")
FORMATS = {
    ".json": "json",
    ".fcsv": "fcsv",
    ".pp": "meshlab",
    ".pts": "pts",
    ".tps": "tps",
    **dict.fromkeys(TABLE_SUFFIXES, "table"),
    ".h5": "model",
}
_WRITERS = {
    ".mrk.json": slicer.format_markups,
    ".json": scalismo.format_landmarks,
    ".fcsv": slicer.format_fcsv,
    ".csv": landmark_tables.format_landmarks,
}


def read_landmarks(
    path: FilePath,
    *,
    space: Space | None = None,
    dim: int | None = None,
    negative_missing: bool | None = None,
    curves: bool = False,
    scale: bool = True,
) -> Landmarks:
    """Read one subject's landmarks, in LPS. Those that were not placed are rows of NaN.

    `space` says which coordinate system the file is in, whatever its header claims. `dim` is the dimension that is
    needed: 2 turns points stored with z = 0 into 2D. The rest is as in `read_specimens`.
    """
    with reading(path):
        specimens = read_specimens(
            path, space=space, dim=dim, negative_missing=negative_missing, curves=curves, scale=scale
        )
        if len(specimens) > 1:
            raise ValueError(f"it has {len(specimens):,} specimens, but one is needed. read_specimens reads them all.")
        return specimens[0]


def read_specimens(
    path: FilePath,
    *,
    space: Space | None = None,
    dim: int | None = None,
    negative_missing: bool | None = None,
    curves: bool = False,
    scale: bool = True,
) -> list[Specimen]:
    """Read every subject in a `.tps` file or a table, as Landmarks with an `id`. Other files give a list of one.

    `space` and `dim` are as in `read_landmarks`. The rest is for `.tps`: `negative_missing` says whether negative
    coordinates mark missing points, `curves` adds the points of curves after the landmarks, and `scale` applies SCALE.
    """
    with reading(path) as file:
        kind = by_suffix(file, FORMATS, "landmark")
        if kind == "tps":
            # tpsDig writes image names in the system's encoding; they must not stop the numbers from being read.
            text = _read_lines(file, errors="replace")
            found = tps.parse_specimens(text, negative_missing=negative_missing, curves=curves, scale=scale)
        else:
            found = _read_specimens(file, kind, space, dim)
        return [raw.in_lps(space, dim) for raw in found]


def write_landmarks(landmarks: Landmarks, path: FilePath) -> None:
    """Write Scalismo's `.json`, Slicer's `.mrk.json` or `.fcsv`, or a `.csv` for spreadsheets, in LPS.

    Only `.json` and `.csv` hold covariances.
    """
    require_instance(landmarks, Landmarks, "write_landmarks")
    with atomic_path(path) as temporary:
        temporary.write_bytes(by_suffix(Path(path), _WRITERS, "landmark")(landmarks).encode())


def _read_specimens(file: Path, kind: str, space: str | None, dim: int | None) -> list[RawSpecimen]:
    if kind == "model" or file.name.lower().endswith(".h5.json"):
        from mcmc_shape.io.models import open_tree
        from mcmc_shape.io.statismo import landmarks_json

        with open_tree(file) as tree:
            return [_parse_json(json.loads(landmarks_json(tree)), space)]
    if kind == "meshlab":
        return [meshlab.parse_specimen(read_bytes(file, MAX_TABLE_BYTES))]
    text = _read_lines(file)
    if kind == "json":
        return [_parse_json(json.loads(text), space)]
    if kind == "pts":
        return [pts.parse_specimen(text)]
    if kind == "fcsv" or slicer.is_fcsv(text):  # A spreadsheet saves it again as .csv.
        return [slicer.parse_fcsv(text, space)]
    if re.search(r"(?m)^v .*\nv ", text):
        raise ValueError("it seems to be an OBJ mesh, not a table.")
    return landmark_tables.parse_specimens(text, space, dim)


def _read_lines(file: Path, errors: str = "strict") -> str:
    require_at_most(file.stat().st_size, MAX_TABLE_BYTES, "bytes")
    start = first_bytes(file)
    if start.startswith((b"\x89HDF", b"PK\x03\x04", b"\x1f\x8b", b"ply\n", b"ply\r", b"# vtk", b"solid ", b"<")):
        raise wrong_format(start, f"a {file.suffix} file of landmarks")
    text = read_text(file, MAX_TABLE_BYTES, errors)
    if "\0" in text:
        raise ValueError("it is binary, or not UTF-8 text. If it comes from a spreadsheet, save it as 'CSV UTF-8'.")
    require_at_most(text.count("\n"), MAX_LINES, "lines")
    return text


def _parse_json(document: Any, space: str | None) -> RawSpecimen:
    if isinstance(document, list):
        return scalismo.parse_specimen(document)
    if isinstance(document, dict) and "markups" in document:
        return slicer.parse_markups(document, space)
    raise ValueError("it is JSON, but neither Scalismo's list of landmarks nor Slicer's markups.")
