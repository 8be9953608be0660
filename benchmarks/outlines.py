"""Accuracy, coverage and speed of fitting outlines to 2D images.

python -m benchmarks.outlines reference   # `adapt` on the lumbar set's fixed split
python -m benchmarks.outlines intervals   # `fit` on the same split
python -m benchmarks.outlines starts      # where `fit` ends from starts that lie towards the next joint
python -m benchmarks.outlines lungs       # from masks to fitted lungs, in 4 folds by patient
python -m benchmarks.outlines speed       # prediction beside GPy

All but the last need torch, and the third-party test data in MCMC_SHAPE_DATA. U-nets are kept in --out for later runs.
"""

import argparse
import itertools
import time
import timeit
import warnings
from pathlib import Path

import numpy as np

import mcmc_shape as ms
from benchmarks import outline_data as data
from mcmc_shape.geometry.raster import inside
from mcmc_shape.imaging.unet_training import dice
from mcmc_shape.models.building.from_shapes import analyse
from mcmc_shape.models.building.latent_training import process_of, train_gplvm

LUNG_FOLDS = 4


def timed(function, *arguments, **options):
    before = time.process_time()
    return function(*arguments, **options), time.process_time() - before


def reference_fits(out, repeats):
    """For each potential: the model, and for each test joint and repeat, the potential, the start and the truth."""
    train, test = data.reference_split()
    joints, names = data.joints_of(train)
    model = ms.build_latent_model(joints, data.JOINT_CELLS, subjects=names)
    unet = data.cached_unet(out / "lumbar-reference.h5", train)
    print(f"{unet}\n")
    for kind in data.POTENTIALS:
        rng, cases = np.random.default_rng(0), []
        for subject in test:
            potential = data.potential_of(subject, kind, unet)
            for truth in subject.joints:
                cases += [(potential, data.rough_start(model.mean, truth, rng), truth) for _ in range(repeats)]
        yield kind, model, cases


def reference(out):
    rows = []
    for kind, model, cases in reference_fits(out, 3):
        fits = [timed(ms.adapt, model, potential, start) for potential, start, _ in cases]
        outline, width = np.array(
            [data.errors(fit.points, case[2]) for (fit, _), case in zip(fits, cases, strict=True)]
        ).T
        scores = [
            _by_subject(outline),
            f"{np.mean(outline > 2):.0%}",
            _by_subject(np.abs(width)),
            f"{width.mean():+.2f}",
        ]
        rows.append([kind, *scores, f"{1000 * np.median([seconds for _, seconds in fits]):.0f}"])
    data.print_table(["Edges", "Outline error", "Over 2 px", "Width error", "Width bias", "ms"], rows)


def _by_subject(values):
    """The mean, and its standard error over the test subjects."""
    means = values.reshape(len(data.reference_split()[1]), -1).mean(axis=1)
    return f"{means.mean():.3f} ± {means.std(ddof=1) / np.sqrt(len(means)):.2f}"


def band_coverage(posterior, truth):
    """The share of the points at which the true outline lies within the 90% band. `truth` is a list of rings."""
    shape = posterior.uncertainty()
    return np.mean(data.distances(np.split(shape.points, 2), truth) < 1.645 * shape.point_data["std_normal"])


def intervals(out):
    rows = []
    for kind, model, cases in reference_fits(out, 1):
        found = []
        for potential, start, truth in cases:
            edges = ms.EdgeEvaluator(model, potential)
            posterior, seconds = timed(ms.fit, model, edges, start=start, progress=False, seed=0)
            width, true_width = posterior.measure(data.JOINT_SPACE), data.JOINT_SPACE(ms.Mesh(truth))
            low, high = width.interval
            scores = low <= true_width <= high, high - low, abs(width.mean - true_width)
            outline = data.outline_error(posterior.point_mean(), truth), band_coverage(posterior, np.split(truth, 2))
            found.append((*scores, *outline, posterior.trusted, seconds))
        covered, length, error, outline, band, trusted, seconds = np.array(found, dtype=float).T
        scores = [f"{covered.sum():.0f} of {len(covered)}", *(f"{own.mean():.2f}" for own in (length, error, outline))]
        times = f"{np.median(seconds):.1f}, {seconds.max():.1f}"
        rows.append([kind, *scores, f"{band.mean():.0%}", f"{trusted.sum():.0f}", times])
    header = ["Edges", "Widths covered", "Interval's length", "Width error", "Outline error", "In the band", "Trusted"]
    data.print_table([*header, "s: median, most"], rows)


def starts(out):
    rows = []
    for kind, model, cases in reference_fits(out, 1):
        rows.append([kind])
        for share in (0.25, 0.5):
            found = []
            for (potential, start, truth), (same, _, below) in itertools.pairwise(cases):
                if same is potential:
                    moved = start + share * (below - truth).mean(axis=0)
                    with warnings.catch_warnings(record=True, action="always") as doubts:
                        mode = ms.find_mode(model, ms.EdgeEvaluator(model, potential), start=moved)
                    found.append((data.outline_error(mode.points, truth) > 2.5, bool(doubts)))
            wrong, doubted = np.array(found).T
            rows[-1].append(f"{wrong.sum()}, {np.sum(wrong & ~doubted)}")
    data.print_table([f"Of {len(found)}: wrong, and not doubted", "A quarter of the way", "Half way"], rows)


def lungs(out):
    cases = data.chests()
    folds = np.unique([case.patient for case in cases], return_inverse=True)[1] % LUNG_FOLDS
    names = ["The start", "The U-net alone", "adapt", "fit", "adapt to the true mask"]
    scores, covered = {name: [] for name in names}, []
    for fold in range(LUNG_FOLDS):
        train = [case for case, own in zip(cases, folds, strict=True) if own != fold]
        patients = [case.patient for case in train]
        model = ms.build_latent_model(ms.outlines_from_masks(case.labels for case in train), subjects=patients)
        unet = data.cached_unet(out / f"chest-{fold}.h5", train, subjects=patients, shrink=2)
        for case in (case for case, own in zip(cases, folds, strict=True) if own == fold):
            truth, region = ms.outlines_from_masks([case.labels], points=400)[0], case.labels.array > 0
            potential = ms.EdgePotential.from_unet(unet, case.image)
            start = ms.start_in_region(model, potential)
            posterior = ms.fit(model, ms.EdgeEvaluator(model, potential), progress=False, seed=0)
            shapes = {
                "The start": ms.Mesh(start, model.cells),
                "adapt": ms.adapt(model, potential).shape,
                "fit": posterior.mean_shape(),
                "adapt to the true mask": ms.adapt(model, ms.EdgePotential.from_mask(case.labels)).shape,
            }
            for name, shape in shapes.items():
                scores[name].append(
                    (dice(_filled(shape, case.image), region), data.outline_error(shape.points, truth.points))
                )
            scores["The U-net alone"].append((dice(potential.distances.array < 0, region), np.nan))
            low, high = posterior.measure(ms.Area()).interval
            band = band_coverage(posterior, np.split(truth.points, 2))
            covered.append((band, low <= ms.Area()(truth) <= high, posterior.trusted))
    rows = [
        [name, *(f"{value:.3f}" for value in (*np.mean(own, axis=0), np.min(own, axis=0)[0]))]
        for name, own in scores.items()
    ]
    data.print_table([f"{len(cases)} radiographs", "Dice", "Outline error, px", "Least Dice"], rows)
    print("In the 90% band: {:.0%}. Areas covered: {:.0%}. Trusted: {:.0%}.".format(*np.mean(covered, axis=0)))


def _filled(shape, image):
    """The pixels within either lung, also where the two overlap."""
    halves = np.split(shape.points, 2)
    return np.any([inside(ms.Mesh(own, data.rings([len(own)])), image) for own in halves], axis=0)


def speed(out):
    shapes = [joint.outline for joint in ms.datasets.joints(100)]
    model = ms.build_latent_model(shapes)
    components = analyse(shapes, None, scale=True, align=True, check=False)[0]
    trained, unit = train_gplvm(components, 100, 8, 30, 500)
    process = process_of(trained, components.mean, unit)
    at = model.position(np.random.default_rng(0).standard_normal((200, 8)))
    (mean, variance), theirs = model.predict(at), trained.predict_noiseless(at)
    gaps = (mean - process.offset).reshape(200, -1) - unit * theirs[0], variance[:, None] - unit**2 * theirs[1]
    print(f"Largest difference from GPy: {max(np.abs(gap).max() for gap in gaps):.1e}")
    calls = model.predict, trained.predict_noiseless, model.predict_gradients, trained.predictive_gradients
    for call, name in zip(calls, ["predict", "GPy's", "predict_gradients", "GPy's"], strict=True):
        rows = iter(at[:, None])  # Each is new, so that GPy's cache does not answer.
        best = min(timeit.repeat(lambda: call(next(rows)), timer=time.process_time, number=40, repeat=5))  # noqa: B023
        print(f"{name}: {best / 40 * 1e6:.0f} µs")


def main():
    parts = {part.__name__: part for part in (reference, intervals, starts, lungs, speed)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--out", type=Path, default=Path("build/outlines"))
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True, exist_ok=True)
    for category in (ms.ConvergenceWarning, ms.DataConflictWarning):  # They are counted.
        warnings.simplefilter("ignore", category)
    parts[arguments.part](arguments.out)


if __name__ == "__main__":
    main()
