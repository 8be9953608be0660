"""The area and volume of a triangle mesh, compiled for the thousands of draws of a measurement."""

import math

from mcmc_shape.arrays import Array
from mcmc_shape.geometry.compiling import compiled


@compiled()
def area_and_volume(points: Array, cells: Array) -> tuple[float, float]:
    """The volume is signed, and is summed over tetrahedra with their tip at a corner of the first triangle."""
    area = volume = 0.0
    x, y, z = points[cells[0, 0], 0], points[cells[0, 0], 1], points[cells[0, 0], 2]
    for cell in range(len(cells)):
        a, b, c = cells[cell, 0], cells[cell, 1], cells[cell, 2]
        ax, ay, az = points[a, 0], points[a, 1], points[a, 2]
        ux, uy, uz = points[b, 0] - ax, points[b, 1] - ay, points[b, 2] - az
        vx, vy, vz = points[c, 0] - ax, points[c, 1] - ay, points[c, 2] - az
        nx, ny, nz = uy * vz - uz * vy, uz * vx - ux * vz, ux * vy - uy * vx
        area += math.sqrt(nx * nx + ny * ny + nz * nz)
        volume += nx * (ax - x) + ny * (ay - y) + nz * (az - z)
    return area / 2, volume / 6
