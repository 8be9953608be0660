"""A fit's results in the formats of other programs."""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import mcmc_shape as ms

if TYPE_CHECKING:
    from mcmc_shape.models.base import Model

FILES = {
    "stl": ("mean.stl",),
    "ply": ("mean.ply",),
    "draws": (),
    "landmarks": ("predicted_landmarks.mrk.json", "predicted_landmarks.csv"),
    "pose": ("pose.tfm",),
    "residuals": ("residuals.vtp",),
    "regions": ("regions.vtp",),
}
DRAWS, MOST_DRAWS = 20, 999
_DRAW_FILE = re.compile(r"draw_\d{3}\.ply")


@dataclass(frozen=True)
class Exports:
    """Which `kinds` to write. `for_subject` adds what they need beside the posterior."""

    kinds: tuple[str, ...] = ()
    draws: int = DRAWS
    marks: Any = None
    regions: Any = None

    @classmethod
    def of(cls, kinds: str | Iterable[str], draws: int = DRAWS) -> "Exports":
        """From names in FILES, or "all", of which several may be joined by commas."""
        words = [kinds] if isinstance(kinds, str) else kinds
        named = {word.strip().lower() for text in words for word in str(text).split(",")} - {""}
        if unknown := named - {*FILES, "all"}:
            raise ValueError(f"Cannot export {min(unknown)!r}. The kinds are {', '.join(FILES)}, or all.")
        if draws not in range(1, MOST_DRAWS + 1):
            raise ValueError(f"The drawn shapes to export must number 1 to {MOST_DRAWS}, not {draws!r}.")
        return cls(tuple(kind for kind in (*FILES, "all") if kind in named), draws)

    def for_subject(self, model: "Model", marks: "ms.Landmarks | None", measures: Any, has_scan: bool) -> "Exports":
        """Refuses a kind that cannot be made. "all" becomes those that can."""
        from mcmc_shape.posterior.measuring import check_measures

        if not self.kinds:
            return self
        cells, regions = model.mean_shape().surface_cells(), check_measures(measures, model, marks).regions
        lacks = {
            "stl": (cells is None or cells.shape[1] != 3) and "a model with triangles",
            "landmarks": marks is None and "the model's landmarks",
            "residuals": not has_scan and "a scan",
            "regions": not regions and "a measurement of a named region",
        }
        for kind in self.kinds:
            if lacks.get(kind):
                raise ValueError(f"To export {kind}, the fit needs {lacks[kind]}. Exporting all gives what it can.")
        kinds = tuple(kind for kind in FILES if not lacks.get(kind)) if "all" in self.kinds else self.kinds
        return replace(self, kinds=kinds, marks=marks, regions=regions)

    @property
    def names(self) -> list[str]:
        return [name for kind in self.kinds for name in self._names(kind)]

    def refuse_others_files(self, folder: Path) -> None:
        """Refuse to replace a file that only happens to have an export's name."""
        if (folder / "posterior.nc").exists() and not (folder / "summary.json").exists():
            return  # A write was killed before it could list its files.
        own = exported_to(folder)
        for name in self.names:
            if name not in own and (folder / name).exists():
                raise ValueError(f"{folder / name} already exists, and no fit exported it. Move it, or overwrite.")

    def write(self, posterior: "ms.Posterior", mean: "ms.Mesh", folder: Path) -> list[str]:
        """Returns the files' names."""
        written = []
        for kind in self.kinds:
            write: Any = {"landmarks": ms.write_landmarks, "pose": ms.write_transform}.get(kind, ms.write_mesh)
            for name, content in zip(self._names(kind), self._contents(kind, posterior, mean), strict=False):
                write(content, folder / name)
                written.append(name)
        return written

    def _names(self, kind: str) -> tuple[str, ...]:
        return tuple(f"draw_{number + 1:03}.ply" for number in range(self.draws)) if kind == "draws" else FILES[kind]

    def _contents(self, kind: str, posterior: "ms.Posterior", mean: "ms.Mesh") -> Iterator[Any]:
        import numpy as np

        from mcmc_shape.posterior.residuals import scans_of, signed_distances

        match kind:
            case "stl" | "ply":
                yield ms.Mesh(mean.points, mean.cells)
            case "draws":
                yield from posterior.shapes(self.draws)
            case "landmarks":
                placed, dim = self.marks.placed, mean.dim
                points, covariances = np.full((len(placed), dim), np.nan), np.full((len(placed), dim, dim), np.nan)
                anchors = posterior.locate(self.marks.points[placed])
                points[placed], covariances[placed] = posterior.point_mean(anchors), posterior.point_covariance(anchors)
                yield from [ms.Landmarks(points, self.marks.names, covariances)] * 2
            case "pose":
                yield posterior.mean_pose()
            case "residuals":
                scan = scans_of(posterior.likelihoods)[0]
                yield ms.Mesh(scan.points, scan.cells, {"residual": signed_distances(mean, scan.points)})
            case "regions":
                yield ms.Mesh(mean.points, mean.cells, self.regions)


def exported_to(folder: Path) -> list[str]:
    """The files that the result in a folder lists as its exports. It cannot claim any by another name."""
    try:
        listed = json.loads((folder / "summary.json").read_bytes())["exports"]
        return [name for name in listed if _DRAW_FILE.fullmatch(name) or any(name in own for own in FILES.values())]
    except (OSError, ValueError, TypeError, KeyError):
        return []
