"""What damaged files do to the readers.

    python -m benchmarks.files [--cases 1000] [--seed 0] [--only .vtk]

Damaged files are read in a forked process with capped memory, so that a crash or a hang is counted too.
"""

import argparse
import os
import re
import resource
import signal
import tempfile
import warnings
from collections import Counter
from pathlib import Path

import meshio
import numpy as np
import openpyxl
import pyvista

import mcmc_shape as ms
from mcmc_shape.io.files import FileWarning

EXTRA_MEMORY = 500_000_000
SECONDS_PER_FILE = 5
TOKENS = [b"", b"-1", b"0", b"999999", b"2147483647", b"99999999999999999999", b"1e999", b"nan", b"null", b"[]", b'"']


def surface(n_points):
    side = int(np.sqrt(n_points))
    sphere = pyvista.Sphere(radius=50, theta_resolution=side, phi_resolution=side + 2)
    return ms.Mesh(sphere.points, sphere.regular_faces, {"nx": sphere.points[:, 0] / 50})


def samples(folder):
    """One small, sound file of each format, with its reader."""
    rng = np.random.default_rng(0)
    mesh = surface(16)
    marks = ms.Landmarks(mesh.points[:6], list("ABCDEF"), np.eye(3) * rng.uniform(1, 2, (6, 1, 3)))
    model = ms.ShapeModel(mesh.points, rng.standard_normal((mesh.points.size, 2)), mesh.cells)
    solid = ms.Mesh(mesh.points, [[0, 2, 3, 6], [1, 4, 5, 9]])
    for name in ("a.h5", "a.h5.json"):
        ms.write_model(model, folder / name)
        yield folder / name, ms.read_model
    for name in ("a.json", "a.mrk.json", "a.fcsv", "a.csv"):
        ms.write_landmarks(marks, folder / name)
        yield folder / name, ms.read_landmarks
    rows = "".join(f"{x:.2f} {y:.2f}\n" for x, y, _ in marks.points)
    solid_rows = rows.replace("\n", " 1.5\n")
    named = "".join(f"p{number} {row}\n" for number, row in enumerate(solid_rows.splitlines()))
    points = "".join(f'<point name="{i}" x="{x}" y="{y}" z="{z}"/>\n' for i, (x, y, z) in enumerate(marks.points))
    for name, text in {
        "a.txt": rows,
        "a.pts": f"version: 1\nn_points: 6\n{{\n{rows}}}\n",
        "a.tps": f"LM=6\n{rows}CURVES=1\nPOINTS=6\n{rows}ID=a\nSCALE=0.5\n" * 2,
        "a.pp": f"<!DOCTYPE PickedPoints>\n<PickedPoints>\n{points}</PickedPoints>\n",
        "editor.pts": f"Version 1.0\n6\n{named}",
        "a.nts": f"1 2L 12 1 9999 DIM=2\na b\n{rows}{rows}",
        "many.txt": f"[individuals]\n2\n[landmarks]\n6\n[dimensions]\n2\n[rawpoints]\n{rows}{rows}",
        "a.landmarkAscii": f"# Avizo ASCII\ndefine Markers 6\nMarkers {{ float[3] Coordinates }} @1\n@1\n{solid_rows}",
        "shapes.txt": f"<shapes type=list>\n<landmarks type=matrix nrow=6 ncol=2 >\n{rows}</landmarks>\n</shapes>\n",
    }.items():
        (folder / name).write_text(text)
        yield folder / name, ms.read_specimens
    book = openpyxl.Workbook()
    for row in [["x", "y", "z"], *marks.points.tolist()]:
        book.active.append(row)
    book.save(folder / "a.xlsx")
    yield folder / "a.xlsx", ms.read_specimens
    theirs = meshio.Mesh(mesh.points, [("triangle", mesh.cells)])
    for name, form in {"a.off": "off", "a.inp": "abaqus", "a.msh": "gmsh"}.items():
        meshio.write(folder / name, theirs, form)
        yield folder / name, ms.read_mesh
    for name in ("a.stl", "a.ply", "a.obj", "a.vtk", "a.vtp", "solid.vtk", "solid.vtu"):
        ms.write_mesh(solid if name.startswith("solid") else mesh, folder / name)
        yield folder / name, ms.read_mesh
    for name in ("text.stl", "text.ply", "text.vtk", "text.vtp", "zipped.vtp"):
        pyvista.PolyData.from_regular_faces(mesh.points, mesh.cells).save(folder / name, binary="text" not in name)
        yield folder / name, ms.read_mesh


def damaged(content, rng):
    """The content cut short, or with a few bytes changed, a stretch lost or repeated, or a number replaced."""
    start, end = np.sort(rng.integers(len(content), size=2))
    match rng.integers(5):
        case 0:
            return content[:start]
        case 1:
            changed = np.frombuffer(content, np.uint8).copy()
            changed[rng.integers(len(content), size=3)] = rng.integers(256, size=3)
            return changed.tobytes()
        case 2:
            return content[:start] + content[end:]
        case 3:
            return content[:end] + content[start:]
    numbers = list(re.finditer(rb"[\d.]+", content))
    number = numbers[rng.integers(len(numbers))]
    return content[: number.start()] + TOKENS[rng.integers(len(TOKENS))] + content[number.end() :]


def outcome(read, path):
    """What reading does, and the processor time that it takes."""
    child = os.fork()
    if child == 0:
        cap = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize() + EXTRA_MEMORY
        resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        signal.setitimer(signal.ITIMER_PROF, SECONDS_PER_FILE)
        warnings.simplefilter("error")
        warnings.simplefilter("ignore", FileWarning)
        status = 2
        try:
            read(path)
            status = 0
        except ValueError as error:
            status = 1 if path.name in str(error) and not isinstance(error.__cause__, MemoryError | Warning) else 2
        finally:
            os._exit(status)
    _, status, usage = os.wait4(child, 0)
    names = {0: "read", 1: "refused", 2: "other error", -signal.SIGPROF: "hung"}
    return names.get(os.waitstatus_to_exitcode(status), "crashed"), usage.ru_utime + usage.ru_stime


def damage(folder, cases, seed, only):
    for path, read in samples(folder):
        if not path.name.endswith(only):
            continue
        read(path)
        content, counts, slowest = path.read_bytes(), Counter(), 0.0
        for case in range(cases):
            path.write_bytes(damaged(content, np.random.default_rng([seed, case])))
            result, seconds = outcome(read, path)
            counts[result] += 1
            slowest = max(slowest, seconds)
            if result not in ("read", "refused"):
                print(f"  {path.name}, case {case}: {result}", flush=True)
        print(f"{path.name:15} {dict(sorted(counts.items()))}, slowest {slowest:.2f} s", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", default="", help="the ending of the samples' names")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        damage(Path(scratch), options.cases, options.seed, options.only)
