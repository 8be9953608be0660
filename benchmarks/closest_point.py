"""Time the closest-point search beside libigl, in CPU time, and check that both give the same distances.

MCMC_SHAPE_DATA=... python -m benchmarks.closest_point [--large]
"""

import argparse
import os
import time
from pathlib import Path

import igl
import numpy as np
from scipy.spatial.transform import Rotation

from mcmc_shape.geometry.closest import FixedSurface, MovingSurface
from mcmc_shape.geometry.mesh import cell_sizes
from mcmc_shape.io.meshes import read_mesh
from mcmc_shape.io.models import read_model


def timed(function, *arguments):
    start = time.process_time()
    return function(*arguments), time.process_time() - start


def libigl_search(points, cells):
    tree = igl.AABB()
    tree.init(points, cells)
    return lambda queries: tree.squared_distance(points, cells, queries.reshape(-1, 3))[0]


def compare(name, build, build_libigl, calls):
    """Each builder returns a function from one of `calls` to squared distances. libigl gets only the first few."""
    columns, answers = [], []
    for builder, inputs in ((build, calls), (build_libigl, calls[:3])):
        search, building = timed(builder)
        found, searching = timed(list, map(search, inputs))
        columns += [f"{1e3 * building:10,.1f}", f"{1e9 * searching / np.size(found):10,.0f}"]
        answers.append(np.sqrt(found[:3]).ravel())
    print(f"{name:60}", *columns, f"{np.abs(answers[0] - answers[1]).max():10.0e}")


def fixed(name, points, cells, calls):
    def build():
        surface = FixedSurface(points, cells)
        return lambda queries: surface.closest(queries).squared_distances

    elements = np.arange(len(points))[:, None] if cells is None else cells
    compare(f"fixed, {name}", build, lambda: libigl_search(points, elements), calls)


def moving(name, points, cells, calls, queries):
    def build():
        surface = MovingSurface(points, cells)
        return lambda copies: surface.closest(copies, queries).squared_distances

    def rebuild_and_search(copies):
        return [libigl_search(copy, cells)(queries) for copy in copies]

    name = f"moving, {calls.shape[1]} x {len(points):,} vertices, {len(queries):,} queries{name}"
    compare(name, build, lambda: rebuild_and_search, calls)


def scan(points, cells, count, rng):
    """Points on the surface with 0.5 mm of noise, a tenth of them thrown 5 to 50 mm away."""
    areas = cell_sizes(points, cells)
    corners = points[rng.choice(cells, count, p=areas / areas.sum())]
    directions = Rotation.random(count, rng=rng).apply([1, 0, 0])
    thrown = directions * rng.uniform(5, 50, (count, 1)) * (rng.random((count, 1)) < 0.1)
    return np.einsum("qc,qcd->qd", rng.dirichlet([1, 1, 1], count), corners) + rng.normal(0, 0.5, (count, 3)) + thrown


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--large", action="store_true", help="add targets of millions of triangles and points")
    large = parser.parse_args().large
    folder, rng = Path(os.environ["MCMC_SHAPE_DATA"], "femur"), np.random.default_rng(0)
    model, target = read_model(folder / "femur_gp_model_50-components.h5"), read_mesh(folder / "femur_target.stl")
    print(f"{'':60}   build ms   ns/query  libigl ms   ns/query  differ by")

    def near_target(std, calls):
        return target.points[::4] + rng.normal(0, std, (calls, 4, *target.points[::4].shape))

    for std in (1, 2, 50):
        fixed(f"femur, 4 x 406 queries, off by {std} mm", target.points, target.cells, near_target(std, 300))

    shapes = model.instance(rng.normal(0, 0.1, (100, 4, model.rank)))
    for count in (500, 2000):
        moving("", model.mean, model.cells, shapes, scan(model.mean, model.cells, count, rng))
    queries, turn = scan(model.mean, model.cells, 2000, rng), Rotation.from_rotvec([0.6, 0.7, 0.3]).as_matrix()
    moving(", oblique", model.mean, model.cells, shapes @ turn, queries @ turn)
    poses = (model.mean - model.center) @ Rotation.random(300, rng=rng).as_matrix().reshape(3, 100, 3, 3)
    moving(", any pose", model.mean, model.cells, poses + model.center, queries[:150])
    for times in (1, 3):
        points, cells = igl.upsample(model.mean, model.cells, times)
        moving("", points, cells, points + rng.normal(0, 0.5, (10, 4, 1, 3)), queries)

    if large:
        points, cells = igl.upsample(target.points, target.cells, 5)
        fixed(f"{len(cells):,} triangles, off by 1 mm", points, cells, near_target(1, 30))
        fixed("1,000,000 points, off by 1 mm", scan(target.points, target.cells, 10**6, rng), None, near_target(1, 30))


if __name__ == "__main__":
    main()
