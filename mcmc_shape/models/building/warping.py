"""A surface for particles: points in correspondence that sample each subject's surface, but have no cells."""

import numpy as np
from numpy.typing import ArrayLike

from mcmc_shape.arrays import Array, as_points
from mcmc_shape.geometry.anchors import anchor
from mcmc_shape.geometry.landmarks import Landmarks
from mcmc_shape.geometry.mesh import Mesh, describe_domain, rms_radius, turned_over
from mcmc_shape.models.building.training import Shapes, gather

# In radii: how far particles may typically lie from their own subject's surface, which may have been smoothed since.
_ON_SURFACE = 0.02
_TRIED, _MOST_PARTICLES = 200, 20_000


def warp_template(
    template: Mesh, particles: Shapes, template_particles: Landmarks | ArrayLike | None = None
) -> list[Mesh]:
    """Carry a mesh to each set of `particles`, such as ShapeWorks', by the spline that takes its own particles there.

    The meshes are in the particles' correspondence, ready for `build_model`. Between the particles they have the
    template's detail. Without `template_particles`, the template's own are the set that lies on it.
    """
    from scipy.interpolate import RBFInterpolator

    points = gather(particles, fewest=1).points
    if points.shape[1] > _MOST_PARTICLES:
        raise ValueError(f"There are {points.shape[1]:,} particles on a shape, and the limit is {_MOST_PARTICLES:,}.")
    for index in np.flatnonzero(np.isnan(points).any(axis=(1, 2))):
        raise ValueError(f"Shape {index} lacks some of its particles, but carrying a surface needs them all.")
    source = own_particles(template, points, template_particles)
    if len(np.unique(source, axis=0)) < len(source):
        raise ValueError("Two of the template's particles are in one place. Take another subject as the template.")
    # On femurs, this kernel keeps closer to the surface between the particles than the thin plate does.
    spline = RBFInterpolator(source, np.hstack(list(points)), kernel="cubic", degree=1)
    meshes, cells = [], np.asarray(template.cells)
    for vertices, target in zip(np.hsplit(spline(template.points), len(points)), points, strict=True):
        mirrored = np.linalg.det((source - source.mean(axis=0)).T @ target) < 0
        meshes.append(Mesh(vertices, turned_over(cells) if mirrored else cells))
    return meshes


def own_particles(template: Mesh, points: Array, given: Landmarks | ArrayLike | None = None) -> Array:
    """The particles on the template: those `given`, or else the set among `points` (count, n, d) that lies on it."""
    if not isinstance(template, Mesh) or template.cells is None or template.dim != points.shape[2]:
        raise ValueError(f"The template must be a {points.shape[2]}D mesh with cells, but it is {template!r:.80}.")
    options = points
    if given is not None:
        options = as_points(given.points if isinstance(given, Landmarks) else given, "The template's particles")[None]
        if options.shape[1:] != points.shape[1:]:
            raise ValueError(
                f"The template's particles are {describe_domain(options[0], None)}, but the shapes have "
                f"{describe_domain(points[0], None)}."
            )
    tried = options[:, :: -(-points.shape[1] // _TRIED)]
    offsets = anchor(tried.reshape(-1, template.dim), template.points, template.cells).offsets
    gaps = np.linalg.norm(offsets, axis=1).reshape(len(options), -1).mean(axis=1)
    if gaps.min() > _ON_SURFACE * rms_radius(template.points):
        raise ValueError(
            f"No set of particles lies on the template: the nearest is {gaps.min():.3g} from it on average. Give one "
            "subject's groomed mesh as the template, and that subject's local particles as `template_particles`."
        )
    return options[gaps.argmin()]
