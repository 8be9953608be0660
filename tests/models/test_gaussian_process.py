import tracemalloc

import numpy as np
import pytest

import mcmc_shape as ms
from mcmc_shape.models.building import gaussian_process
from mcmc_shape.models.quadrature import point_weights
from tests.models.examples import ellipse, ellipsoid

KERNEL = ms.GaussianKernel(3, 40) + ms.GaussianKernel(1, 15)


def held_variances(model):
    return np.einsum("n,ndr,ndr->r", point_weights(model.mean, model.cells), model.basis, model.basis)


@pytest.mark.parametrize("kernel", [KERNEL, KERNEL.per_axis([1, 1, 3]), KERNEL.symmetric(strength=0.7)])
def test_nodes_lose_little_more_than_the_best_low_rank_model(kernel, monkeypatch):
    monkeypatch.setattr(gaussian_process, "_FEWEST_ROWS", 200)
    mesh = ellipsoid(400)
    roots = np.repeat(np.sqrt(point_weights(mesh.points, mesh.cells)), 3)
    spectrum = np.linalg.eigvalsh(kernel(mesh.points) * np.outer(roots, roots))
    lost = spectrum.sum() - held_variances(ms.build_gp_model(mesh, kernel, rank=45)).sum()
    assert spectrum[:-45].sum() <= lost < 1.05 * spectrum[:-45].sum()


def test_uneven_meshing_does_not_change_the_modes():
    even, uneven = (held_variances(ms.build_gp_model(ellipsoid(600, c), KERNEL, rank=30)) for c in (1, 2.5))
    np.testing.assert_allclose(uneven, even, rtol=0.03)
    unweighted = held_variances(ms.build_gp_model(ellipsoid(600, 2.5).points, KERNEL, rank=30))
    assert not np.allclose(unweighted, even, rtol=0.2)


@pytest.mark.parametrize("template", [ellipse(), ellipsoid()])
@pytest.mark.parametrize("share", [0.9, 0.9999])
def test_a_share_of_variance_gets_the_fewest_modes_that_hold_it(template, share):
    model = ms.build_gp_model(template, KERNEL, variance=share)
    held = np.cumsum(held_variances(model)) / (10 * template.dim)
    assert held[-2] < share <= held[-1]
    np.testing.assert_array_equal(model.mean, template.points)
    np.testing.assert_array_equal(model.cells, template.cells)


def test_memory_stays_far_below_the_kernel_matrix(rng, monkeypatch):
    monkeypatch.setattr(gaussian_process, "_FEWEST_ROWS", 300)
    points = rng.normal(0, 20, (10_000, 3))
    ms.build_gp_model(points[:5], KERNEL, rank=3)
    tracemalloc.start()
    ms.build_gp_model(points, KERNEL, rank=30)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * len(points) ** 2 / 20


def test_repeated_points_move_together_and_limit_the_rank():
    model = ms.build_gp_model(np.tile([[0, 0], [10, 0], [0, 10]], (2, 1)), KERNEL, rank=50)
    assert model.rank == 6
    np.testing.assert_allclose(model.basis[:3], model.basis[3:])


@pytest.mark.parametrize(
    ("kernel", "options", "message"),
    [
        (KERNEL, {"rank": 0.9}, "use `variance`"),
        (KERNEL, {"variance": 99}, "share"),
        (KERNEL, {"rank": 5, "variance": 0.9}, "either"),
        (KERNEL, {"rank": 10**6}, "at most"),
        (ms.GaussianKernel(1, 0.01), {}, "template's unit"),
        (KERNEL.weighted(lambda points: np.zeros(len(points))), {}, "no variance"),
        ("gaussian", {}, "must be a Kernel"),
    ],
)
def test_mistakes_are_named(kernel, options, message):
    with pytest.raises(ValueError, match=message):
        ms.build_gp_model(ellipsoid(800), kernel, **options)
