"""Reading and writing landmarks."""

import json
import re
from pathlib import Path
from typing import Any

from mcmc_shape.geometry.landmarks import Landmarks
from mcmc_shape.io import amira, landmark_tables, meshlab, morphologika, nts, pts, scalismo, slicer, stereomorph, tps
from mcmc_shape.io.files import (
    SAVE_AS_UTF8,
    FilePath,
    atomic_path,
    by_suffix,
    first_bytes,
    read_bytes,
    reading,
    require_at_most,
    require_instance,
    warn_left_out,
    wrong_format,
)
from mcmc_shape.io.space import Space
from mcmc_shape.io.specimens import RawSpecimen, Specimen
from mcmc_shape.io.tables import MAX_LINES, MAX_TABLE_BYTES
from mcmc_shape.io.workbook import read_text

TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx", ".txt", ".dat", ".xyz", ".particles", ".lpts", ".wpts")
FORMATS = {
    ".json": "json",
    ".fcsv": "fcsv",
    ".pp": "meshlab",
    ".pts": "pts",
    ".tps": "tps",
    ".nts": "nts",
    ".dta": "nts",
    ".landmarkascii": "amira",
    **dict.fromkeys(TABLE_SUFFIXES, "table"),
    ".h5": "model",
}
# Formats that are known by their content under any table's ending, such as .txt.
_SIGNATURES = {
    "morphologika": morphologika.SIGNATURE,
    "stereomorph": stereomorph.SIGNATURE,
    "amira": amira.SIGNATURE,
    "pts": pts.EDITOR_SIGNATURE,
    "tps": tps.SIGNATURE,
}
_OTHER_CONTENT = re.compile(rb"\x89HDF|PK\x03\x04|\x1f\x8b|\xd0\xcf\x11\xe0|ply[\r\n]|# vtk|solid |<(?!shapes)")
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
    needed: 2 turns points stored with z = 0 into 2D, and either groups a bare run of numbers into points. The rest
    is as in `read_specimens`. A warning names any column or row that could matter and was not used.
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
    """Read every subject in a file, as Landmarks with an `id`. Tables, TPS, NTS and Morphologika can hold many.

    `space` and `dim` are as in `read_landmarks`. `negative_missing` says whether negative coordinates in TPS mark
    missing points. In TPS and StereoMorph, `curves` adds the points of curves after the landmarks, and `scale`
    applies the file's scale.
    """
    with reading(path) as file:
        kind = by_suffix(file, FORMATS, "landmark")
        if kind == "model" or file.name.lower().endswith(".h5.json"):
            found = [_model_landmarks(file, space)]
        elif kind == "meshlab":
            found = [meshlab.parse_specimen(read_bytes(file, MAX_TABLE_BYTES))]
        else:
            found = _parse_text(_read_lines(file), kind, space, dim, negative_missing, curves, scale)
        specimens = [raw.in_lps(space, dim) for raw in found]
    warn_left_out(path, found[0].left_out)
    return specimens


def write_landmarks(landmarks: Landmarks, path: FilePath) -> None:
    """Write Scalismo's `.json`, Slicer's `.mrk.json` or `.fcsv`, or a `.csv` for spreadsheets, in LPS.

    Only `.json` and `.csv` hold covariances.
    """
    require_instance(landmarks, Landmarks, "write_landmarks")
    with atomic_path(path) as temporary:
        temporary.write_bytes(by_suffix(Path(path), _WRITERS, "landmark")(landmarks).encode())


def _model_landmarks(file: Path, space: str | None) -> RawSpecimen:
    from mcmc_shape.io.models import open_tree
    from mcmc_shape.io.statismo import landmarks_json

    with open_tree(file) as tree:
        return _parse_json(json.loads(landmarks_json(tree)), space)


def _parse_text(
    text: str, kind: str, space: str | None, dim: int | None, negative_missing: bool | None, curves: bool, scale: bool
) -> list[RawSpecimen]:
    match _format_of_table(text) if kind == "table" else kind:
        case "json":
            return [_parse_json(json.loads(text), space)]
        case "fcsv":
            return [slicer.parse_fcsv(text, space)]
        case "pts":
            return [pts.parse_specimen(text)]
        case "tps":
            return tps.parse_specimens(text, negative_missing=negative_missing, curves=curves, scale=scale)
        case "nts":
            return nts.parse_specimens(text, dim)
        case "amira":
            return amira.parse_specimens(text)
        case "morphologika":
            return morphologika.parse_specimens(text)
        case "stereomorph":
            return [stereomorph.parse_specimen(text, curves=curves, scale=scale)]
    return landmark_tables.parse_specimens(text, space, dim)


def _format_of_table(text: str) -> str:
    if slicer.is_fcsv(text):  # A spreadsheet saves it again as .csv.
        return "fcsv"
    if re.search(r"(?m)^v .*\nv ", text):
        raise ValueError("it seems to be an OBJ mesh, not a table.")
    return next((kind for kind, signature in _SIGNATURES.items() if signature.search(text[:100_000])), "table")


def _read_lines(file: Path) -> str:
    require_at_most(file.stat().st_size, MAX_TABLE_BYTES, "bytes")
    start = first_bytes(file)
    if _OTHER_CONTENT.match(start) and file.suffix.lower() != ".xlsx":
        raise wrong_format(start, f"a {file.suffix} file of landmarks")
    text = read_text(file, MAX_TABLE_BYTES)
    if "\0" in text:
        raise ValueError(f"it is binary, or not UTF-8 text. {SAVE_AS_UTF8}")
    require_at_most(text.count("\n"), MAX_LINES, "lines")
    return text


def _parse_json(document: Any, space: str | None) -> RawSpecimen:
    if isinstance(document, list):
        return scalismo.parse_specimen(document)
    if isinstance(document, dict) and "markups" in document:
        return slicer.parse_markups(document, space)
    raise ValueError("it is JSON, but neither Scalismo's list of landmarks nor Slicer's markups.")
