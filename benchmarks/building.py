"""How well built models do on real subjects. Every task needs the third-party test data in MCMC_SHAPE_DATA.

python -m benchmarks.building coverage      # models of example shapes, on held-out subjects
python -m benchmarks.building guesses       # kernel models of one subject, on the others' landmarks
python -m benchmarks.building registration  # six real vertebrae, with and without their landmarks
python -m benchmarks.building ranks         # how many real scans are kept at a low rank
python -m benchmarks.building sides         # how many left ankle bones are named on a right template
python -m benchmarks.building choice        # suggested against random landmarks, on the femur
"""

import argparse
import csv
import itertools
import os
import warnings
from pathlib import Path

import numpy as np

import mcmc_shape as ms
from mcmc_shape.geometry.mesh import rms_radius
from mcmc_shape.models.quadrature import spread_points
from tests.models.held_out import cut_away, lumbar_outlines, prediction_scores
from tests.support.landmark_choice import narrowing

ANKLE = ("talus", "fibula", "tibia")


def data_folder():
    if not (root := os.environ.get("MCMC_SHAPE_DATA")):
        raise SystemExit("Set MCMC_SHAPE_DATA to the folder of test data.")
    return Path(root)


def registered_vertebrae(with_landmarks=True):
    folder = data_folder() / "vertebrae"
    template, scans = ms.read_mesh(folder / "ref_20.ply"), sorted(folder.glob("sub-*.ply"))
    marks = ms.read_landmarks(folder / "ref_20.json"), [scan.with_suffix(".json") for scan in scans]
    return template, ms.register(template, scans, *marks * with_landmarks, progress=False), marks


def registration():
    for with_landmarks in (True, False):
        template, found, (marks, files) = registered_vertebrae(with_landmarks)
        ids = [np.linalg.norm(template.points - point, axis=1).argmin() for point in marks.points]
        misses = [shape[ids] - ms.read_landmarks(file).points for shape, file in zip(found, files, strict=True)]
        print(
            f"landmarks {with_landmarks}: distance {found.distances.mean():.3f} (at most "
            f"{found.distances.max():.3f}), landmarks {np.linalg.norm(misses, axis=2).mean():.2f} off"
        )


def ranks():
    data = data_folder()
    sets = {bone: sorted(data.glob(f"ankles/R*/{bone}.ply")) for bone in ANKLE}
    sets["femur"] = [data / "femurs/template.ply", *sorted(data.glob("femurs/scans/*_r.ply"))]
    sets["vertebra"] = [data / "vertebrae/ref_20.ply", *sorted(data.glob("vertebrae/sub-*.ply"))]
    for bone, (template, *scans) in sets.items():
        found = ms.register(template, scans, rank=30, progress=False)
        print(f"{bone}: kept {len(found)} of {len(scans)}, distance {found.distances.mean():.3f}", flush=True)


def sides():
    for bone in ANKLE:
        template, left = data_folder() / f"ankles/R01/{bone}.ply", sorted(data_folder().glob(f"ankles/L*/{bone}.ply"))
        with warnings.catch_warnings(action="ignore", category=ms.RegistrationWarning):
            found = ms.register(template, [template, *left], progress=False)
        named = sum("mirror image" in reason for reason in found.failures.values())
        print(f"{bone}: {named} of {len(left)} left bones named, {len(found) - 1} kept", flush=True)


def choice():
    rng = np.random.default_rng(0)
    for suggested in (True, False):
        runs = np.array([narrowing(data_folder(), 8, rng, suggested=suggested) for _ in range(20)])
        for name, values in zip(("std", "mean error"), runs.T, strict=True):
            cells = [f"{k}: {values[k].mean():.2f} ± {values[k].std(ddof=1) / 20**0.5:.2f}" for k in (0, 1, 2, 4, 8)]
            print(f"suggested {suggested}, {name} after so many more landmarks: {' | '.join(cells)}")


def real_sets():
    """The shapes and cells of each set."""
    data = data_folder()
    brains = np.array([ms.read_landmarks(path).points for path in sorted(data.glob("brain_landmarks/*.fcsv"))])
    with open(data / "outlines/chest-xray/cases.csv", encoding="utf-8") as table:
        cases = {row["patient"]: row["case"] for row in csv.DictReader(table)}.values()
    lungs = ms.outlines_from_masks([ms.read_image(data / f"outlines/chest-xray/labels/{case}.png") for case in cases])
    template, found, _ = registered_vertebrae()
    return {
        "brains": (brains, None),
        "spines": lumbar_outlines(data),
        "lungs": (np.array(lungs), lungs[0].cells),
        "vertebrae": (np.array([template, *found]), template.cells),
    }


def guesses():
    print("share of hidden points in 90% regions, with the discrepancy (and without): 5 or 12 seen, std given or not")
    for name, (shapes, cells) in real_sets().items():
        template, rng = ms.Mesh(shapes[0], cells), np.random.default_rng(0)
        radius = rms_radius(shapes[0])
        smooth = ms.GaussianKernel(0.1 * radius, 2 * radius) + ms.GaussianKernel(0.02 * radius, 0.4 * radius)
        for label, kernel in (("default", None), ("narrow", smooth)):
            model, columns = ms.build_gp_model(template, kernel, rank=200), []
            spread = spread_points(model.mean, 100)[0]
            for count, std in itertools.product((5, 12), (0.01 * radius, None)):
                seen, hidden, shares = spread[:count], spread[count:], []
                for truth in shapes[1:]:
                    clicks = ms.CorrespondenceEvaluator(model, seen, rng.normal(truth[seen], 0.01 * radius), std)
                    fits = [
                        ms.fit(model, clicks, discrepancy=flag, draws=150, strict=False, seed=0)
                        for flag in (True, False)
                    ]
                    shares.append([posterior.covers(truth[hidden], hidden).mean() for posterior in fits])
                columns.append("{:.0%} ({:.0%})".format(*np.mean(shares, axis=0)))
            print(f"{name}, {label} kernel: {' | '.join(columns)}", flush=True)


def coverage():
    data, sets, rng = data_folder(), real_sets(), np.random.default_rng(0)
    femur = ms.read_model(data / "femur/femur_gp_model_200-components.h5")
    sets["femurs"] = femur.instance(rng.standard_normal((120, femur.rank))), femur.cells
    textbook = {"residual": False}
    print("share of hidden points in the 90% regions, and mean error: few seen | some | half | a third cut | worst cut")
    for name, steps, settings in [
        ("brains", (9, 4, 2), [(29, textbook), (29, {}), (29, {"rank": 5}), (5, {})]),
        ("spines", (27, 4, 2), [(36, textbook), (36, {}), (36, {"truncate": 20}), (6, {})]),
        ("lungs", (27, 4, 2), [(25, {}), (6, {})]),
        ("vertebrae", (834, 40, 2), [(6, textbook), (6, {})]),
        ("femurs", (271, 40, 2), [(20, textbook), (80, {}), (20, {}), (5, {})]),
    ]:
        shapes, cells = sets[name]
        patterns = [*(np.arange(shapes.shape[1])[::step] for step in steps), *cut_away(shapes[0])]
        for count, options in settings:
            scores = []
            for held_out in np.array_split(np.arange(len(shapes)), 4 if name == "femurs" else len(shapes)):
                training = rng.permutation(np.delete(shapes, held_out, axis=0))[:count]
                model = ms.build_model(training, cells, **{k: v for k, v in options.items() if k != "truncate"})
                model = ms.truncate_model(model, options["truncate"]) if "truncate" in options else model
                scores += [[prediction_scores(model, shapes[i], seen, rng) for seen in patterns] for i in held_out[:8]]
            means = np.mean(scores, axis=0)
            columns = " | ".join(f"{share:.0%}, {error:.2f}" for share, error in [*means[:3], means[3:].mean(axis=0)])
            print(f"{name}, {count} shapes {options or ''}: {columns} | {means[3:, 0].min():.0%}", flush=True)


if __name__ == "__main__":
    tasks = {task.__name__: task for task in (coverage, guesses, registration, ranks, sides, choice)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("task", choices=tasks)
    warnings.simplefilter("ignore", ms.DataConflictWarning)
    tasks[parser.parse_args().task]()
