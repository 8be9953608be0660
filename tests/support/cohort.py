"""A small study on disk, and checks of what is left of it."""

import csv
import json
from pathlib import Path

import numpy as np

import mcmc_shape as ms
from tests.support.problems import PLAIN

NAMES = "abcde"
LENGTH = {"length": ms.Distance("a", "b")}


def write_subject(path, number):
    seen = PLAIN.seen + np.random.default_rng(number).normal(0, 0.3, PLAIN.seen.shape)
    ms.write_landmarks(ms.Landmarks(seen, NAMES), path)


class Cohort:
    """model.h5, marks.json and cases.csv in a folder, with the subjects s0, s1, … in data/."""

    def __init__(self, folder, count):
        self.folder, self.table, self.out = folder, folder / "cases.csv", folder / "out"
        self.ids = [f"s{number}" for number in range(count)]
        (folder / "data").mkdir()
        ms.write_model(PLAIN.model, folder / "model.h5")
        ms.write_landmarks(ms.Landmarks(PLAIN.model.mean[:5], NAMES), folder / "marks.json")
        for number, name in enumerate(self.ids):
            write_subject(folder / f"data/{name}.json", number)
        self.table.write_text("id,landmarks\n" + "".join(f"{name},data/{name}.json\n" for name in self.ids))

    def run(self, model=None, cases=None, out=None, **changes):
        options = {"model_landmarks": self.folder / "marks.json", "std": 1.0, "draws": 300, "measures": LENGTH}
        options |= {"workers": None if "scheduler" in changes else 1, "report": False, "progress": False}
        return ms.fit_cohort(
            model or self.folder / "model.h5", cases or self.table, out or self.out, **options | changes
        )

    def rows(self):
        with (self.out / "study.csv").open(encoding="utf-8-sig", newline="") as file:
            return list(csv.DictReader(file))

    def finished(self):
        """What identifies the very file of each finished case's summary."""
        return {
            path.parent.name: (path.stat().st_ino, path.stat().st_mtime_ns) for path in self.out.glob("*/summary.json")
        }

    def fitted_by(self, **changes):
        """The ids of the cases whose files a run writes."""
        before = self.finished()
        self.run(**changes)
        return {name for name, mark in self.finished().items() if before.get(name) != mark}


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def assert_no_broken_file(folder):
    """Every result file in a case's folder can be read, and those beside a summary belong to it."""
    from mcmc_shape.io.checkpoint import read_checkpoint

    readers = {"posterior.nc": ms.read_posterior, "mean.vtp": ms.read_mesh, "checkpoint.h5": read_checkpoint}
    readers |= {"summary.json": lambda path: json.loads(path.read_text()), "report.html": Path.read_bytes}
    found = {path.name: readers[path.name](path) for path in folder.glob("[!.]*")}
    assert found.get("report.html", b"</html>").rstrip().endswith(b"</html>")
    if "summary.json" in found:
        posterior, summary = found["posterior.nc"], found["summary.json"]
        assert (posterior.n_draws, posterior.record.seed) == (summary["draws"], summary["seed"])
        np.testing.assert_allclose(found["mean.vtp"].points, posterior.point_mean(), atol=1e-3)
