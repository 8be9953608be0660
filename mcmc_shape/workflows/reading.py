"""How to read users' files: what the readers cannot tell from the files themselves."""

import hashlib
import re
import unicodedata
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import mcmc_shape as ms
from mcmc_shape.geometry.image import Image
from mcmc_shape.geometry.landmarks import Landmarks, list_names
from mcmc_shape.geometry.mesh import Mesh
from mcmc_shape.io import files
from mcmc_shape.io.space import Space
from mcmc_shape.io.specimens import Specimen


@dataclass(frozen=True, kw_only=True)
class Reading:
    """The readers' options, under the names that the commands and the table of cases give them."""

    space: Space | None = None
    """The coordinate system of the subjects' files, if their headers are wrong."""
    negative_missing: bool | None = None
    curves: bool = False
    tps_scale: bool = True
    dicom_series: str | None = None
    image_spacing: float | None = None

    def read_specimens(self, path: Path, dim: int | None) -> list[Specimen]:
        return ms.read_specimens(path, dim=dim, **self._for_landmarks())

    def read_landmarks(self, path: Path, dim: int | None, specimen: str | None = None) -> Landmarks:
        """The file's one specimen, or the `specimen` with this id. `number:1` is the first."""
        if specimen is None:
            return ms.read_landmarks(path, dim=dim, **self._for_landmarks())
        with files.reading(path), path.open("rb") as stream:
            content = hashlib.file_digest(stream, "sha256").digest()
            return choose_specimen(_remembered(path, content, dim=dim, **self._for_landmarks()), specimen)

    def read_mesh(self, path: Path, dim: int | None) -> Mesh:
        return ms.read_mesh(path, space=self.space, dim=dim)

    def read_image(self, path: Path) -> Image:
        return ms.read_image(path, spacing=self.image_spacing, series=self.dicom_series if path.is_dir() else None)

    def _for_landmarks(self) -> dict[str, Any]:
        for_tps = {"negative_missing": self.negative_missing, "curves": self.curves, "scale": self.tps_scale}
        return {"space": self.space, **for_tps}


@lru_cache(maxsize=4)
def _remembered(path: Path, content: bytes, **options: Any) -> list[Specimen]:
    """A study takes each of its cases from the same file, which is parsed once for each `content`."""
    return ms.read_specimens(path, **options)


def choose_specimen(specimens: list[Specimen], wanted: str) -> Specimen:
    ids = [unicodedata.normalize("NFC", specimen.id or "") for specimen in specimens]
    rows = [row for row, own in enumerate(ids) if own == unicodedata.normalize("NFC", wanted)]
    if not rows and (number := re.fullmatch(r"number:(\d{1,9})", wanted)) and 0 < int(number[1]) <= len(ids):
        rows = [int(number[1]) - 1]
    if len(rows) != 1:
        raise ValueError(
            f"{len(rows) or 'none'} of its specimens have the id {wanted!r}. Their ids are "
            f"{list_names([own for own in ids if own])}. To choose by position, give number:1 to number:{len(ids)}."
        )
    return specimens[rows[0]]
