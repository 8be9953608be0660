"""`mcmc-shape batch` on generated bones: one worker against several, memory, disk, and kills at random moments.

python -m benchmarks.cohorts [--landmarks 1000] [--surfaces 40] [--workers 2] [--kills 0]

The ratio of wall times needs an idle machine. Processor time counts the command and all its workers.
"""

import argparse
import contextlib
import os
import resource
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil

import mcmc_shape as ms
from tests.support.cohort import assert_no_broken_file

STD, SCAN_NOISE = 2.0, 0.5


def write_cases(folder, model, marks, kind, count):
    rng, lines = np.random.default_rng(2027), [f"id,{kind}"]
    for number in range(count):
        subject = ms.datasets.random_subject(model, marks, STD, rng)
        name = f"{number}.json" if kind == "landmarks" else f"{number}.ply"
        if kind == "landmarks":
            ms.write_landmarks(subject.landmarks, folder / name)
        else:
            points = subject.shape.points + rng.normal(0, SCAN_NOISE, model.mean.shape)
            ms.write_mesh(ms.Mesh(points, model.cells), folder / name)
        lines.append(f"case{number},{name}")
    (folder / "cases.csv").write_text("\n".join(lines) + "\n")
    (folder / "first.csv").write_text("\n".join(lines[:2]) + "\n")


def start(folder, kind, out, workers, table="cases.csv"):
    command = [Path(sys.executable).with_name("mcmc-shape"), "batch", "model.h5", table, "--out", out]
    command += ["--model-landmarks", "marks.json", "--distance", "head", "medial condyle", "--workers", str(workers)]
    command += ["--std", str(STD)] * (kind == "landmarks")
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    return psutil.Popen(command, cwd=folder, start_new_session=True, **quiet)


def watch(process):
    """Wall and processor seconds, and the megabytes of all its processes at each look."""
    began, before, memory = time.perf_counter(), resource.getrusage(resource.RUSAGE_CHILDREN), []
    while process.poll() is None:
        with contextlib.suppress(psutil.Error):
            memory.append(sum(each.memory_info().rss for each in [process, *process.children()]) / 1e6)
        time.sleep(0.1)
    assert process.returncode in (0, 3), f"the study ended with status {process.returncode}"
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.perf_counter() - began, sum(after[:2]) - sum(before[:2]), memory


def compare(folder, kind, count, workers):
    watch(start(folder, kind, "rehearsal", 1, "first.csv"))  # It fills the caches on disk.
    walls, tables = [], []
    for number in (1, workers):
        out = folder / f"out-{number}"
        wall, processor, memory = watch(start(folder, kind, out, number))
        quarters = " ".join(f"{max(part, default=0):.0f}" for part in np.array_split(memory, 4))
        print(
            f"{count} cases of {kind}, --workers {number}: {wall:.1f} s, {processor:.1f} CPU s "
            f"({processor / count:.2f} a case); most MB in each quarter of the run: {quarters}",
            flush=True,
        )
        walls.append(wall)
        tables.append((out / "study.csv").read_text(encoding="utf-8-sig"))
    wall, processor, _ = watch(start(folder, kind, out, workers))
    size = sum(file.stat().st_size for file in out.rglob("*")) / count / 1e6
    trusted = tables[0].count('"trusted"')
    print(f"  {walls[0] / walls[1]:.2f} times as fast; same table: {tables[0] == tables[1]}; {trusted} trusted")
    print(f"  {size:.1f} MB a case; with nothing to do, {wall:.1f} s and {processor:.1f} CPU s", flush=True)
    return walls[1], tables[0]


def kill_repeatedly(folder, kind, workers, kills, seconds, table):
    """SIGKILL the command, or every other time its workers too, and check what is left.

    Four kills in five come within `seconds` of a case's end, or most would only hit the imports.
    """
    rng, out, done = np.random.default_rng(0), folder / "killed", 0
    while done < kills:
        finished = {path: path.stat().st_mtime_ns for path in out.glob("*/summary.json")}
        process = start(folder, kind, out, workers)
        while done % 5 and process.poll() is None and len(list(out.glob("*/summary.json"))) == len(finished):
            time.sleep(0.05)
        time.sleep(rng.uniform(0, seconds))
        if process.poll() is not None:
            assert (out / "study.csv").read_text(encoding="utf-8-sig") == table
            shutil.rmtree(out)
            continue
        (os.killpg if done % 2 else os.kill)(process.pid, signal.SIGKILL)
        process.wait()
        done += 1
        assert all(path.stat().st_mtime_ns == written for path, written in finished.items())
        for case in out.glob("case*"):
            if case / "summary.json" not in finished:
                assert_no_broken_file(case)
    watch(start(folder, kind, out, workers))
    same = (out / "study.csv").read_text(encoding="utf-8-sig") == table
    print(f"  {kills} kills left no broken file and lost no case; same table in the end: {same}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name, default in [("landmarks", 1000), ("surfaces", 40), ("workers", 2), ("kills", 0)]:
        parser.add_argument(f"--{name}", type=int, default=default)
    options = parser.parse_args()
    model, marks = ms.datasets.bone()
    for kind, count in [("landmarks", options.landmarks), ("surface", options.surfaces)]:
        if count:
            with tempfile.TemporaryDirectory() as name:
                folder = Path(name)
                ms.write_model(model, folder / "model.h5")
                ms.write_landmarks(marks, folder / "marks.json")
                write_cases(folder, model, marks, kind, count)
                seconds, table = compare(folder, kind, count, options.workers)
                if options.kills:
                    kill_repeatedly(folder, kind, options.workers, options.kills, 2 * seconds / count, table)


if __name__ == "__main__":
    main()
