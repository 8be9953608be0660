"""Coverage on anatomy that chose no constant: halves of real tali, and hippocampi in MR from commands alone.

MCMC_SHAPE_DATA=... python -m benchmarks.other_anatomy tali|hippocampus [FOLDER]

The hippocampus keeps its model and profiles in FOLDER, and uses any that it finds there.
"""

import resource
import shutil
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path
from types import SimpleNamespace

import numpy as np

import mcmc_shape as ms
from benchmarks.femur_data import scores
from benchmarks.measuring import data_folder
from mcmc_shape.geometry.closest import FixedSurface
from mcmc_shape.geometry.mesh import principal_axes


def band_scores(posterior, truth, ids=slice(None)):
    shape, known = posterior.uncertainty(), SimpleNamespace(scan=FixedSurface(truth.points, truth.cells))
    return scores(known, shape.points[ids], shape.point_data["std_normal"][ids])


def half_talus(model, scan, truth, sign, rng):
    """The raw scan on one side of the middle of its longest axis, and three of its points with 1 mm of noise."""
    axis, middle = sign * principal_axes(truth)[0], truth.mean(axis=0)
    half = ms.Mesh(scan.points, scan.cells[((scan.points - middle) @ axis > 0)[scan.cells].all(axis=1)])
    heights = (truth - middle) @ axis
    ids, hidden = rng.choice(np.flatnonzero(heights > 0), 3, replace=False), np.flatnonzero(heights < -2)[::4]
    start, clicks = time.process_time(), ms.CorrespondenceEvaluator(model, ids, rng.normal(truth[ids], 1.0), 1.0)
    posterior = ms.fit(model, clicks, ms.SurfaceEvaluator(model, half), seed=0, max_steps=1600, progress=False)
    seconds, regions = time.process_time() - start, posterior.covers(truth[hidden], hidden).mean()
    return *band_scores(posterior, scan, hidden), regions, posterior.trusted, seconds


def tali():
    scans = {path.parent.name: ms.read_mesh(path) for path in sorted(data_folder().glob("ankles/R*/talus.ply"))}
    found = ms.register(scans["R01"], scans, progress=False)
    shapes, rng = dict(zip(found.labels, found.shapes, strict=True)), np.random.default_rng(0)
    print("Model | Error, mm | Band | Score, mm | Regions | Trusted | Median CPU s")
    for kind in ("imported", "built"):
        rows = []
        for number, (name, shape) in enumerate(shapes.items()):
            model = ms.build_model([own for own in shapes.values() if own is not shape], residual=kind == "built")
            rows.append(half_talus(model, scans[name], shape.points, (-1) ** number, rng))
        error, band, score, regions, trusted, _ = np.mean(rows, axis=0)
        shown = f"{error:.2f} | {band:.0%} | {score:.1f} | {regions:.0%} | {trusted * len(rows):.0f} of {len(rows)}"
        print(kind, shown, f"{np.median(rows, axis=0)[-1]:.1f}", sep=" | ", flush=True)


def command(*arguments):
    """The CPU seconds that it takes. Status 3 is a result that is not trusted."""
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    done = subprocess.run(["mcmc-shape", *map(str, arguments)], capture_output=True, text=True, check=False)
    if done.returncode not in (0, 3):
        raise RuntimeError(done.stderr)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def hippocampus(folder):
    data, model, profiles = data_folder() / "hippocampus", folder / "hip.h5", folder / "profiles.h5"
    masks = sorted((data / "labels").glob("*.nii.gz"))
    if not profiles.exists():
        (folder / "masks").mkdir(parents=True, exist_ok=True)
        for path in masks[:30]:
            shutil.copy(path, folder / "masks")
        command("build", folder / "masks", "--labels", "1,2", "--out", model)
        command("train-profiles", model, data / "images", folder / "hip.registered", "--out", profiles)
    print("Case | Dice | Error, mm | Band | Score, mm | Trusted | CPU s")
    for path in masks[30:]:
        out, mask = Path(tempfile.mkdtemp(dir=folder)), ms.read_image(path)
        seconds = command("fit", model, "--image", data / "images" / path.name, "--profiles", profiles, "--out", out)
        posterior, inside = ms.read_posterior(out / "posterior.nc"), mask.array > 0
        found = ms.label_map(posterior, mask).array > 0
        error, band, score = band_scores(posterior, ms.mesh_from_mask(mask, labels=[1, 2]))
        dice, trusted = 2 * (found & inside).sum() / (found.sum() + inside.sum()), posterior.trusted
        print(path.name, f"{dice:.3f} | {error:.2f} | {band:.0%} | {score:.1f} | {trusted} | {seconds:.0f}", flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as scratch:
        tali() if sys.argv[1] == "tali" else hippocampus(Path((sys.argv[2:] or [scratch])[0]))
