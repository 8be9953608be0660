"""`mcmc-shape info`: say what is in a file."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import numpy as np
import typer

import mcmc_shape as ms
from mcmc_shape.arrays import Array
from mcmc_shape.cli.groups import with_groups
from mcmc_shape.cli.output import say
from mcmc_shape.cli.reading import ReadOptions
from mcmc_shape.geometry.image import Image
from mcmc_shape.geometry.landmarks import Landmarks, list_names
from mcmc_shape.geometry.mesh import Mesh, boundary_facets, cell_sizes, describe_domain, enclosed_volume
from mcmc_shape.io import images, landmarks, meshes
from mcmc_shape.io.dicom import Picture
from mcmc_shape.io.files import FileError, by_suffix, first_bytes, reading
from mcmc_shape.io.specimens import Specimen
from mcmc_shape.report.wording import in_command_terms

if TYPE_CHECKING:
    from mcmc_shape.models.latent import LatentModel
    from mcmc_shape.models.linear import ShapeModel

_MOST_ROWS = 100
_AS_STATED = ReadOptions()
_KINDS = {
    **dict.fromkeys(landmarks.FORMATS, "landmarks"),
    **dict.fromkeys(meshes.FORMATS, "mesh"),
    **dict.fromkeys((".h5", ".hdf5", ".nc"), "model"),
    **dict.fromkeys(images.SUFFIXES, "image"),
}


@with_groups
def info(
    files: Annotated[list[Path], typer.Argument(help="Any files that are read, or DICOM folders.", show_default=False)],
    options: ReadOptions,
) -> None:
    """Describe files as they are read. Coordinates are shown in LPS."""
    unread = 0
    for file in files:
        try:
            first, *rest = describe(file, options)
        except FileError as error:
            say(f"Error: {in_command_terms(error)}", error=True)
            unread += 1
        else:
            say("\n  ".join(line.replace("\n", "\\n") for line in [f"{file}: {first}", *rest]))
    raise typer.Exit(min(unread, 1))


def describe(path: Path, options: ReadOptions = _AS_STATED) -> list[str]:
    """Lines about a file, the first of which says what it is."""
    with reading(path, folder=True):
        kind = "image" if images.is_image(path) else by_suffix(path, _KINDS, "model, landmark, mesh or image")
        if kind == "image":
            return list(_image_lines(options.read_image(path)))
        if kind == "model" or _is_json_model(path):
            return list(_tree_lines(path, options))
        if kind == "mesh":
            return list(_mesh_lines(options.read_mesh(path, options.dim)))
        specimens = options.read_in_any_size(path)
        return list(_landmark_lines(specimens[0]) if len(specimens) == 1 else _specimen_lines(specimens))


def _is_json_model(path: Path) -> bool:
    opening = rb'\W*\{\s*"(root|groups|datasets|apiVersion)"'
    return path.name.lower().endswith(".h5.json") or bool(re.match(opening, first_bytes(path, 256)))


def _tree_lines(path: Path, options: ReadOptions) -> Iterator[str]:
    """For HDF5 and its JSON form, which hold models and our own formats."""
    from mcmc_shape.io import latent, profiles
    from mcmc_shape.io.models import open_tree
    from mcmc_shape.io.versioned import HEADER
    from mcmc_shape.models.latent import LatentModel

    with open_tree(path) as tree:
        header, has_profiles = tree.attribute("/", HEADER), profiles.SCALISMO_GROUP in tree
    kind = None if header is None else json.loads(header).get("format", "posterior")
    if kind == "posterior":
        yield from _posterior_lines(ms.read_posterior(path))
    elif kind == profiles.FORMAT:
        yield from _profile_lines(ms.read_profiles(path))
    elif kind not in (None, latent.FORMAT):
        yield f"a {kind} that mcmc_shape saved"
    else:
        model = options.read_model(path)
        yield from _latent_lines(model) if isinstance(model, LatentModel) else _model_lines(model)
        if has_profiles:
            yield "As an Active Shape Model, it also has " + next(_profile_lines(ms.read_profiles(path)))


def _posterior_lines(posterior: "ms.Posterior") -> Iterator[str]:
    yield f"a posterior of {posterior.n_chains} chains with {posterior.n_draws:,} draws each, of {posterior.model!r}"
    yield posterior.verdict
    yield from posterior.record.notes
    yield from _extent_lines(posterior.mean_shape().points)
    yield f"Sampler {posterior.record.sampler}, seed {posterior.record.seed}, version {posterior.record.version}"


def _profile_lines(profiles: "ms.Profiles") -> Iterator[str]:
    yield f"{len(profiles):,} {profiles.feature} profiles of {profiles.length} values, {profiles.spacing:.6g} apart"
    yield f"For a model of {profiles.n_points:,} points in {profiles.dim}D"
    yield f"In cases left out of training they missed the boundary by {profiles.error[0]:.3g}"


def _model_lines(model: "ShapeModel") -> Iterator[str]:
    from mcmc_shape.models.discrepancy import local_share, usual_std

    yield f"a shape model of rank {model.rank}, with {describe_domain(model.mean, model.cells)}"
    yield from _extent_lines(model.mean)
    # The basis need not be orthogonal, so the principal variances are the eigenvalues of its Gram matrix.
    columns = model.basis.reshape(-1, model.rank)
    gram = columns.T @ columns if model.rank <= len(columns) else columns @ columns.T
    variances = np.linalg.eigvalsh(gram)[::-1].clip(0)
    total = variances.sum()
    yield f"Total variance: {total:,.6g}, so a point typically lies {np.sqrt(total / model.n_points):.3g} from its mean"
    if total > 0:
        shares = variances / total
        yield "Shares of the leading principal components: " + ", ".join(f"{share:.1%}" for share in shares[:5])
        yield f"Components needed for 95% of the variance: {np.searchsorted(shares.cumsum(), 0.95) + 1}"
    if model.noise_variance:
        yield f"Noise variance on each coordinate, besides: {model.noise_variance:.6g}"
    basis = "stated by the model" if model.discrepancy_std else "implied by its modes, as the model states none"
    yield f"Discrepancy that fits allow for, before they see data: a std of {usual_std(model):.3g}, {basis}"
    yield f"Their coefficients may vary from place to place, with a std of {local_share(model) ** 0.5:.2g}"
    if model.guessed:
        yield "The variation comes from a chosen kernel, not from examples"
    if model.scale_std:
        yield f"Size is not among the modes, and varies by {model.scale_std:.1%}"


def _latent_lines(model: "LatentModel") -> Iterator[str]:
    yield f"a latent model of {model.latent_dim} dimensions, with {describe_domain(model.mean, model.cells)}"
    yield from _extent_lines(model.mean)
    motions = np.linalg.norm(model.jacobian(np.zeros(model.rank)), axis=(0, 1)) / np.sqrt(model.n_points)
    yield "A point's typical move along each dimension: " + ", ".join(f"{x:.3g}" for x in motions[: model.latent_dim])
    yield f"Size varies by {model.size_std:.1%}"
    yield f"Deformations besides: {model.residual.shape[2]}, of std {np.sqrt(model.residual_variance):.3g} together"


def _image_lines(image: Image) -> Iterator[str]:
    yield f"a {image.dim}D image of {' x '.join(map(str, image.size))} pixels, with spacing {_numbers(image.spacing)}"
    if isinstance(image, Picture) and image.note:
        yield image.note
    if image.dim == 3:
        yield f"First pixel's centre: {_numbers(image.origin)}"
        yield "Axes: " + ", ".join(map(_numbers, image.direction.T.round(4)))
    yield from _extent_lines(np.array(image.bounds()))
    yield f"Values: {image.array.dtype}, from {image.array.min():.6g} to {image.array.max():.6g}"


def _mesh_lines(mesh: Mesh) -> Iterator[str]:
    width = 0 if mesh.cells is None else mesh.cells.shape[1]
    kind = {0: "a point cloud", 2: "an outline", 3: "a surface", 4: "a solid"}[width]
    yield f"{kind} with {describe_domain(mesh.points, mesh.cells)}"
    yield from _extent_lines(mesh.points)
    cells = mesh.surface_cells()
    if cells is not None and len(cells):
        is_closed = len(boundary_facets(cells)) == 0
        size = f"{'length' if cells.shape[1] == 2 else 'area'} {cell_sizes(mesh.points, cells).sum():,.6g}"
        if is_closed and cells.shape[1] == mesh.dim:
            size += f", enclosing {abs(enclosed_volume(mesh.points, cells)):,.6g}"
        yield f"{'Closed' if is_closed else 'Open'}, with {size}"
    if mesh.point_data:
        yield f"Point arrays: {list_names(list(mesh.point_data))}"


def _landmark_lines(marks: Landmarks) -> Iterator[str]:
    yield f"{len(marks):,} landmark{'s' * (len(marks) > 1)} in {marks.dim}D" + (
        "" if marks.names else ", without names"
    )
    if not marks.placed.all():
        yield f"Not placed: {np.count_nonzero(~marks.placed)}"
    if repeated := [name for name, count in Counter(marks.names).items() if count > 1]:
        yield f"Names used more than once, which cannot be paired: {list_names(repeated)}"
    if marks.placeholder_covariances:
        yield "Every uncertainty is 1, which is taken for a program's default and not for a measurement"
    names = marks.names or [str(row) for row in range(len(marks))]
    width = min(30, max(map(len, names[:_MOST_ROWS])))
    for row, (name, placed) in enumerate(zip(names[:_MOST_ROWS], marks.placed, strict=False)):
        line = f"{name:<{width}}  {_numbers(marks.points[row]) if placed else 'not placed'}"
        covariance = None if marks.covariances is None or marks.placeholder_covariances else marks.covariances[row]
        if covariance is not None and not np.isnan(covariance).any():
            line += f"  std {_numbers(np.sqrt(covariance.diagonal()))}"
        yield line
    if len(marks) > _MOST_ROWS:
        yield f"and {len(marks) - _MOST_ROWS:,} more"


def _specimen_lines(specimens: list[Specimen]) -> Iterator[str]:
    fewest, most = min(map(len, specimens)), max(map(len, specimens))
    counts = f"{most:,}" if fewest == most else f"{fewest:,} to {most:,}"
    yield f"{len(specimens):,} specimens with {counts} landmarks each in {specimens[0].dim}D"
    if ids := [specimen.id for specimen in specimens if specimen.id]:
        yield f"Specimens: {list_names(ids, most=5)}"
    points = np.concatenate([specimen.points for specimen in specimens])
    whole = ~np.isnan(points).any(axis=1)
    yield f"Missing landmarks: {np.count_nonzero(~whole):,} of {len(points):,}"
    if whole.any():
        yield from _extent_lines(points[whole])


def _extent_lines(points: Array) -> Iterator[str]:
    low, high = points.min(axis=0), points.max(axis=0)
    yield f"Size: {' x '.join(f'{side:.5g}' for side in high - low)}, from {_numbers(low)} to {_numbers(high)}"


def _numbers(values: Iterable[float]) -> str:
    return f"({', '.join(f'{value + 0.0:.6g}' for value in values)})"
