"""Accuracy, coverage and time of default fits to scans: half femurs, dense scans, a real femur and real vertebrae.

MCMC_SHAPE_DATA=... python -m benchmarks.scans STUDY [--count N]
"""

import argparse
import resource
import time
import warnings

import igl
import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

import mcmc_shape as ms
from benchmarks.measuring import femur, femur_model

SCAN_STD, CLICK_STD, CLOUD_POINTS = 0.5, 2.0, 2000


def timed_fit(model, *make_evaluators, **options):
    cpu, wall = time.process_time(), time.perf_counter()
    posterior = ms.fit(model, *(make() for make in make_evaluators), **{"seed": 0, "progress": False, **options})
    return posterior, time.process_time() - cpu, time.perf_counter() - wall


def cloud_on(points, cells, count, rng):
    areas = igl.doublearea(points, cells)
    corners = points[rng.choice(cells, count, p=areas / areas.sum())]
    return np.einsum("qc,qcd->qd", rng.dirichlet([1, 1, 1], count), corners) + rng.normal(0, SCAN_STD, (count, 3))


def distances(points, mesh):
    return np.sqrt(igl.point_mesh_squared_distance(points, mesh.points, mesh.cells)[0])


def two_way(first, second):
    return (distances(first.points, second).mean() + distances(second.points, first).mean()) / 2


def half_femur(model, seed, strays, size):
    """Even seeds keep the upper half and odd ones the lower. Strays fill the cloud's box, grown by 20 mm."""
    rng = np.random.default_rng(seed)
    truth = size * Rotation.random(rng=rng).apply(model.instance(rng.standard_normal(model.rank))) + rng.normal(
        0, 100, 3
    )
    height = (model.mean - model.center) @ np.linalg.svd(model.mean - model.center, full_matrices=False)[2][0]
    kept = (height > 0) == bool(seed % 2)
    cloud = cloud_on(truth, model.cells[kept[model.cells].all(axis=1)], CLOUD_POINTS, rng)
    count = round(strays * len(cloud))
    cloud[:count] = rng.uniform(cloud.min(axis=0) - 20, cloud.max(axis=0) + 20, (count, 3))
    ids = rng.choice(np.flatnonzero(kept), 3, replace=False)
    clicks = truth[ids] + rng.normal(0, CLICK_STD, (3, 3))
    posterior, seconds, _ = timed_fit(
        model,
        lambda: ms.CorrespondenceEvaluator(model, ids, clicks, CLICK_STD),
        lambda: ms.SurfaceEvaluator(model, ms.Mesh(cloud)),
    )
    missing, length = np.flatnonzero(~kept), ms.Distance(int(height.argmin()), int(height.argmax()))
    low, high = posterior.measure(length).interval
    error = np.linalg.norm(posterior.point_mean(missing) - truth[missing], axis=1).mean()
    inside = low <= length(ms.Mesh(truth)) <= high
    return posterior.trusted, seconds, posterior.covers(truth[missing], missing).mean(), error, inside, high - low


def halves(count, strays=0.0, sizes=(1.0,)):
    model = femur_model(51)
    rows = [half_femur(model, seed, strays, sizes[seed // 2 % len(sizes)]) for seed in range(count)]
    trusted, seconds, covered, error, inside, width = np.array(rows).T
    print(f"{trusted.sum():.0f} of {count} converged, in {np.median(seconds):.1f} CPU s (at most {seconds.max():.1f})")
    print(f"Missing half: {covered.mean():.1%} ± {covered.std() / count**0.5:.1%} covered, {error.mean():.1f} mm off")
    print(f"Length: {inside.mean():.0%} covered by intervals {width.mean():.1f} mm wide")


def density(_):
    model, target, rng = femur_model(51), ms.read_mesh(femur("femur_target.stl")), np.random.default_rng(0)
    for times in (0, 2):
        scan = ms.Mesh(*igl.upsample(target.points, target.cells, times)) if times else target
        data = timed_fit(model, lambda scan=scan: ms.SurfaceEvaluator(model, scan))[0].uncertainty().point_data
        print(
            f"{len(scan.cells):,} triangles: mean std {data['std'].mean():.3f}, normal {data['std_normal'].mean():.4f}"
        )
    for count in (10_000, 1_000_000):
        cloud = cloud_on(target.points, target.cells, count, rng)
        posterior, seconds, _ = timed_fit(model, lambda cloud=cloud: ms.SurfaceEvaluator(model, cloud))
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
        print(f"{count:,} points: {seconds:.1f} CPU s, {peak:.2f} GB so far, converged {posterior.converged}")


def real_femur(_):
    scan = ms.read_mesh(femur("VSD001_femur.vtk"))
    for rank in (51, 201):
        model = femur_model(rank)
        for name, own in (("as it is", model), ("mirrored", ms.mirror_model(model))):
            posterior, seconds, _ = timed_fit(own, lambda own=own: ms.SurfaceEvaluator(own, scan), strict=False)
            distance = two_way(posterior.mean_shape(), scan)
            print(f"Rank {rank}, {name}: {distance:.2f} mm in {seconds:.1f} CPU s. {posterior.verdict}")


def each_vertebra(count):
    folder = femur("").parent / "vertebrae"
    kernel = ms.GaussianKernel(5, 50) + ms.GaussianKernel(3, 20) + ms.GaussianKernel(1, 10)
    model = ms.build_gp_model(ms.read_mesh(folder / "ref_20.ply"), kernel, rank=300)
    on_model = ms.read_landmarks(folder / "ref_20.json")
    for path in sorted(folder.glob("sub-*.ply"))[:count]:
        yield path.stem, model, on_model, ms.read_mesh(path), ms.read_landmarks(path.with_suffix(".json"))


def fit_vertebra(model, on_model, scan, marks):
    return timed_fit(
        model, lambda: ms.CorrespondenceEvaluator(model, on_model, marks), lambda: ms.SurfaceEvaluator(model, scan)
    )


def vertebrae(count):
    for name, model, on_model, scan, marks in each_vertebra(count):
        posterior, cpu, wall = fit_vertebra(model, on_model, scan, marks)
        distance = two_way(posterior.mean_shape(), scan)
        print(f"{name}: {distance:.3f} mm, {cpu:.0f} CPU s, {wall:.0f} s. {posterior.verdict}", flush=True)


def without_rear(on_model, scan, marks):
    """The scan and landmarks in front of the cut, and which vertices lie behind it. The model's rear is at +y."""
    ordered = on_model.select(marks.names).points
    turn = Rotation.align_vectors(ordered - ordered.mean(axis=0), marks.points - marks.points.mean(axis=0))[0]
    depth = turn.apply(scan.points)[:, 1]
    cut = depth.max() - np.ptp(depth) / 3
    front = ms.Mesh(scan.points, scan.cells[(depth < cut)[scan.cells].all(axis=1)])
    return front, marks.select(np.array(marks.names)[turn.apply(marks.points)[:, 1] < cut].tolist()), depth >= cut


def band_coverage(posterior, points):
    """The share of true points within 1.645 `std_normal` of the mean surface, and that band's mean width."""
    mean = posterior.uncertainty()
    squares, cells, _ = igl.point_mesh_squared_distance(points, mean.points, mean.cells)
    reach = 1.645 * mean.point_data["std_normal"][mean.cells[cells]].mean(axis=1)
    return (np.sqrt(squares) <= reach).mean(), 2 * reach.mean()


def crosses_itself(shape):
    """Whether an edge passes through a triangle with which it shares no vertex."""
    corners = shape.points[shape.cells]
    middles, low, high = corners.mean(axis=1), corners.min(axis=1), corners.max(axis=1)
    near = KDTree(middles).query_ball_point(middles, 2 * np.linalg.norm(corners - middles[:, None], axis=2).max(axis=1))
    pairs = np.column_stack([np.repeat(np.arange(len(near)), [*map(len, near)]), np.concatenate(near)])
    pairs = pairs[(low[pairs] <= high[pairs[:, ::-1]]).all(axis=(1, 2))]
    pairs = pairs[(shape.cells[pairs[:, 0], :, None] != shape.cells[pairs[:, 1], None]).all(axis=(1, 2))]
    for edges, faces in (corners[pairs.T], corners[pairs.T[::-1]]):
        for start, end in zip(edges.swapaxes(0, 1), np.roll(edges, 1, axis=1).swapaxes(0, 1), strict=True):
            system = np.stack([faces[:, 1] - faces[:, 0], faces[:, 2] - faces[:, 0], start - end], axis=2)
            u, v, t = np.linalg.solve(system, (start - faces[:, 0])[..., None])[..., 0].T
            if ((u > 0) & (v > 0) & (u + v < 1) & (t > 0) & (t < 1)).any():
                return True
    return False


def cut_vertebrae(count):
    for name, model, on_model, scan, marks in each_vertebra(count):
        front, seen, rear = without_rear(on_model, scan, marks)
        (posterior, cpu, _), hidden = fit_vertebra(model, on_model, front, seen), scan.points[rear]
        covered, width = band_coverage(posterior, hidden)
        print(
            f"{name}: {distances(hidden, posterior.mean_shape()).mean():.2f} mm off, {covered:.0%} inside a band "
            f"{width:.1f} mm wide, {cpu:.0f} CPU s, "
            f"converged {posterior.converged}, {sum(map(crosses_itself, posterior.shapes(10)))} of 10 cross themselves",
            flush=True,
        )


def main():
    studies = {
        "halves": halves,
        "strays": lambda count: halves(count, 0.1),
        "sizes": lambda count: halves(count, sizes=(0.8, 0.9, 0.95, 1.05, 1.1, 1.2)),
        "density": density,
        "real-femur": real_femur,
        "vertebrae": vertebrae,
        "cut-vertebrae": cut_vertebrae,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=studies)
    parser.add_argument("--count", type=int, default=50, help="the most subjects to fit")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", ms.DataConflictWarning)
    studies[arguments.study](arguments.count)


if __name__ == "__main__":
    main()
