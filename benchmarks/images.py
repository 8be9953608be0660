"""Accuracy, coverage and cost of fits to volumes and projections: `python -m benchmarks.images PART...`."""

import argparse
import itertools
import math
import os
import resource
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

import mcmc_shape as ms
from benchmarks import outline_data
from benchmarks.measuring import femur, femur_model
from mcmc_shape.geometry.closest import FixedSurface
from mcmc_shape.geometry.pose import align

BONE = 250.0


def timed_fit(model, make_evaluators, **options):
    began = time.process_time()
    posterior = ms.fit(model, *make_evaluators(), seed=0, progress=False, strict=False, **options)
    return posterior, time.process_time() - began


def distances(points, surface):
    return np.sqrt(FixedSurface(surface.points, surface.cells).closest(points).squared_distances)


def surface_distance(first, second):
    return (distances(first.points, second).mean() + distances(second.points, first).mean()) / 2


def in_band(shape, truth):
    """Whether the true surface lies within the 90% band at each vertex of a posterior's `uncertainty()`."""
    return distances(shape.points, truth) < 1.645 * shape.point_data["std_normal"]


def dice(first, second):
    return 2 * np.count_nonzero(first & second) / (np.count_nonzero(first) + np.count_nonzero(second))


def torus(options):
    folder = Path(os.environ["MCMC_SHAPE_DATA"], "asm_torus")
    model, rng = ms.read_model(folder / "model.h5"), np.random.default_rng(options.seed)
    meshes = [ms.read_mesh(folder / f"{case}.stl") for case in range(5)]
    clean = [ms.read_image(folder / f"{case}.vtk.gz") for case in range(5)]
    noisy = [image.with_array(image.array + rng.normal(0, 500, image.array.shape)) for image in clean]
    blanked = [image.with_array(image.array.copy()) for image in noisy]
    for image in blanked:
        image.array[40:60] = 0
    settings = {
        "clean": (clean, clean),
        "noise": (noisy, noisy),
        "noise, slab": (noisy, blanked),
        "noise, slab, trained clean": (clean, blanked),
    }
    print(f"{'':28}{'Dice':>14}{'distance':>14}{'band':>6}{'slab':>6}{'points':>7}{'CPU s':>11}  converged, trusted")
    for name, (training, tests) in settings.items():
        rows, bands, slabs, with_masks = [], [], [], []
        for case, (truth, image) in enumerate(zip(meshes, tests, strict=True)):
            others = [[own for index, own in enumerate(given) if index != case] for given in (training, meshes)]
            posterior, cost = timed_fit(
                model,
                lambda: [ms.ProfileEvaluator(model, ms.train_profiles(model, *others), image)],  # noqa: B023
                start=align(model.mean, truth.points).apply(model.mean),
            )
            shape = posterior.uncertainty()
            found, wanted = (ms.label_map(own, image).array > 0 for own in (shape, truth))
            overlap, masks = dice(found, wanted), [dice(own, clean[case].array > 500) for own in (found, wanted)]
            with_masks.append(masks)
            bands.append(in_band(shape, truth))
            slabs.append(bands[-1][np.abs(image.to_index(shape.points)[:, 2] - 49.5) < 10])
            covered = posterior.covers(truth).mean()
            rows.append(
                [overlap, surface_distance(shape, truth), covered, cost, posterior.converged, posterior.trusted]
            )
        mean, low, high = (function(rows, axis=0) for function in (np.mean, np.min, np.max))
        print(
            f"{name:28}{mean[0]:7.3f}{low[0]:7.3f}{mean[1]:7.3f}{high[1]:7.3f}{np.mean(bands):6.0%}"
            f"{np.concatenate(slabs).mean():6.0%}{mean[2]:7.0%}{mean[3]:6.1f}{high[3]:5.1f}"
            f"  {5 * mean[4]:.0f}, {5 * mean[5]:.0f} of 5"
            f"  (Dice with the masks, of fit and truth: {np.mean(with_masks, axis=0).round(3)})",
            flush=True,
        )


def displaced(points, rng, shift=10.0, degrees=5.0):
    direction, axis = (own / np.linalg.norm(own) for own in rng.standard_normal((2, 3)))
    centre = points.mean(axis=0)
    return Rotation.from_rotvec(math.radians(degrees) * axis).apply(points - centre) + centre + shift * direction


def thigh(options):
    image, rng = ms.read_image(femur("femur_ct.nii")), np.random.default_rng(options.seed)
    for rank in options.ranks:
        model = femur_model(rank)
        evaluator = ms.ThresholdEvaluator(model, image, BONE)
        posterior, cost = timed_fit(model, lambda: [evaluator])  # noqa: B023
        shape = posterior.uncertainty()
        print(f"rank {rank}: {cost:.1f} s, median band ±{1.645 * np.median(shape.point_data['std_normal']):.2f}.")
        print(posterior.verdict, *posterior.record.notes, flush=True)
        found = [
            ms.find_mode(model, evaluator, start=displaced(model.mean, rng)).shape for _ in range(options.count or 8)
        ]
        pairs = list(itertools.combinations(found, 2))
        gaps = [surface_distance(*pair) for pair in pairs]
        worst = max(distances(first.points, second).max() for first, second in pairs)
        slides = [np.sqrt(((first.points - second.points) ** 2).sum(axis=1).mean()) for first, second in pairs]
        print(
            f"{len(found)} starts: surfaces {np.mean(gaps):.2f} apart on average, {max(gaps):.2f} at most; "
            f"farthest vertex {worst:.2f}; same vertices {np.mean(slides):.2f} RMS, {max(slides):.2f} at most"
        )
        if options.pictures:
            for name, height in [("hip", -205), ("shaft", 0), ("knee", 185)]:
                at = shape.points[np.abs(shape.points[:, 2] - height) < 10].mean(axis=0)
                axes = ms.plots.plot_slices(posterior, image, at=at, size=120, window=(-200, 900))
                axes[0].figure.savefig(options.pictures / f"{name}_{rank}.png", dpi=200)


def grids(options):
    model, image = femur_model(51), ms.read_image(femur("femur_ct.nii"))
    turn = Rotation.from_rotvec([0.3, -0.4, 0.5]).as_matrix()
    last, corners = image.to_world(image.size - 1), image.to_world(np.indices((2, 2, 2)).reshape(3, -1).T * image.size)
    low, size = (corners @ turn).min(axis=0), np.ceil(np.ptp(corners @ turn, axis=0) / 1.5).astype(int)
    oblique = ms.Image(np.empty(size[::-1], np.int16), turn @ low, 1.5, turn)
    for index, plane in enumerate(oblique.array):
        rows, columns = np.indices(plane.shape)
        plane[:] = image.interpolate(oblique.to_world(np.dstack([columns, rows, 0 * rows + index])))[0]
    same = {
        "as it is": (image, np.eye(3)),
        "flipped": (ms.Image(image.array[::-1, ::-1, ::-1], last, image.spacing, -np.eye(3)), np.eye(3)),
        "permuted": (ms.Image(image.array.T, image.origin, image.spacing[::-1], np.eye(3)[::-1]), np.eye(3)),
        "turned with its start": (ms.Image(image.array, turn @ image.origin, image.spacing, turn), turn),
        "resampled obliquely": (oblique, np.eye(3)),
    }
    shapes = []
    with tempfile.TemporaryDirectory() as folder:
        for name, (saved, matrix) in same.items():
            ms.write_image(saved, path := Path(folder, "ct.nii"))
            mode = ms.find_mode(
                model, ms.ThresholdEvaluator(model, ms.read_image(path), BONE), start=model.mean @ matrix.T
            )
            shapes.append(mode.shape.with_points(mode.points @ matrix))
            print(f"{name:24} surface distance {surface_distance(shapes[0], shapes[-1]):.4f}", flush=True)


def projections(options):
    model, marks = femur_model(51), ms.read_landmarks(femur("femur_reference.json"))
    print(f"{'':26}{'landmarks':>14}{'vertices':>14}{'std x':>7}{'y':>6}{'z':>6}{'CPU s':>7}  trusted")
    for views, noise, std in [(2, 4.0, 4.0), (2, 4.0, None), (2, 12.0, None), (1, 4.0, 4.0)]:
        rng, rows = np.random.default_rng(options.seed), []
        for _ in range(options.count or 100):
            subject = ms.datasets.random_subject(model, marks, 0.0, rng)
            centre = subject.shape.points.mean(axis=0) + rng.normal(0, 30, 3)
            cameras = [ms.Camera.facing(centre + away, centre, 4000) for away in 1000 * np.eye(3)[:views]]
            seen = [
                camera.project(subject.landmarks.points) + rng.normal(0, noise, (len(marks), 2)) for camera in cameras
            ]
            terms = [ms.ProjectionEvaluator(model, marks, *view, std) for view in zip(seen, cameras, strict=True)]
            posterior, cost = timed_fit(model, lambda: terms)  # noqa: B023
            ids = np.arange(0, model.n_points, 27)
            stds = np.sqrt(np.diagonal(posterior.point_covariance(marks), axis1=1, axis2=2)).mean(axis=0)
            covered = posterior.covers(subject.landmarks.points, marks), posterior.covers(subject.shape[ids], ids)
            rows.append([*map(np.mean, covered), *stds, cost, posterior.trusted])
        mean, error = np.mean(rows, axis=0), np.std(rows, axis=0) / math.sqrt(len(rows))
        print(
            f"{f'{views} views, {noise} px, {std}':26}{mean[0]:7.1%} ±{error[0]:5.1%}{mean[1]:7.1%} ±{error[1]:5.1%}"
            f"{mean[2]:7.1f}{mean[3]:6.1f}{mean[4]:6.1f}{mean[5]:7.2f}  {mean[6]:.0%}",
            flush=True,
        )


def spine(options):
    training, tests = outline_data.reference_split()
    cells = outline_data.rings([outline_data.POINTS_PER_BONE])
    model = ms.build_model([ms.Mesh(bone, cells) for subject in training for bone in subject.bones])
    everyone = len(training)
    for count, each, feature in [
        (everyone, 5, "gradient"),
        (everyone, 5, "intensity"),
        (3, 1, "gradient"),
        (1, 1, "gradient"),
    ]:
        rng, rows, profiles = np.random.default_rng(0), [], None
        for subject in tests[: options.count]:
            if profiles is None or count < everyone:  # With few cases, much depends on which they are.
                chosen = [training[row] for row in rng.permutation(everyone)[:count]]
                cases = [(own.image, bone) for own in chosen for bone in rng.permutation(own.bones)[:each]]
                profiles = ms.train_profiles(model, *zip(*cases, strict=True), feature=feature)
            for bone in subject.bones[[0, 2, 4]]:
                start, truth = outline_data.rough_start(model.mean, bone, rng), ms.Mesh(bone, cells)
                evaluator = ms.ProfileEvaluator(model, profiles, subject.image)
                posterior, cost = timed_fit(model, lambda: [evaluator], start=start, draws=100)  # noqa: B023
                shape = posterior.uncertainty()
                errors = surface_distance(shape, truth), surface_distance(ms.Mesh(start, cells), truth)
                low, high = posterior.measure(ms.Area()).interval
                covered = in_band(shape, truth).mean(), low <= ms.Area()(truth) <= high
                rows.append([*errors, *covered, cost, bool(posterior.record.conflicts)])
        error, before, band, area, cost, flagged = np.array(rows).T
        print(
            f"{feature}, {count} x {each} bones: error {error.mean():.2f} px (start {before.mean():.2f}), "
            f"worst {error.max():.2f}, band {band.mean():.0%}, area {area.mean():.0%}, "
            f"flagged {flagged.sum():.0f} of {len(rows)}, {cost.mean():.1f} s",
            flush=True,
        )


def large(options):
    """Run it by itself: the memory is the process's peak."""
    model, small = femur_model(51), ms.read_image(femur("femur_ct.nii"))
    with tempfile.TemporaryDirectory() as folder:
        image, rng = (
            ms.Image(np.empty((600, 512, 512), np.int16), [-180, -180, -270], [0.7, 0.7, 0.9]),
            np.random.default_rng(0),
        )
        rows, columns = np.indices((512, 512))
        for index, plane in enumerate(image.array):
            plane[:] = small.interpolate(image.to_world(np.dstack([columns, rows, 0 * rows + index])))[0]
            plane += rng.integers(-40, 41, plane.shape, np.int16)
        ms.write_image(image, path := Path(folder, "ct.nii"))
        del image, plane
        began = time.process_time()
        image = ms.read_image(path)
        stages = {"read": time.process_time()}
        posterior = ms.fit(model, ms.ThresholdEvaluator(model, image, BONE), seed=0, progress=False)
        stages["fit"] = time.process_time()
        labels, chances = ms.label_map(posterior, image), ms.probability_map(posterior, image)
        stages["maps"] = time.process_time()
        for name, own in [("label", labels), ("probability", chances)]:
            ms.write_image(own, Path(folder, f"{name}.nrrd"))
        stages["write"] = time.process_time()
        ms.find_mode(model, ms.MaskEvaluator(model, labels))
        stages["mask"] = time.process_time()
    costs = ", ".join(
        f"{name} {cost:.1f} s" for name, cost in zip(stages, np.diff([began, *stages.values()]), strict=True)
    )
    print(f"{costs}; peak {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.2f} GB. {posterior.verdict}")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (torus, thigh, grids, projections, spine, large)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=parts)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--count", type=int, help="starts or subjects")
    parser.add_argument("--ranks", type=int, nargs="+", default=[51, 201])
    parser.add_argument("--pictures", type=Path, help="a folder for overlays")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)
    for part in arguments.parts:
        parts[part](arguments)
