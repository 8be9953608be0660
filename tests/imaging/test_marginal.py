import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.integrate import quad
from scipy.signal import find_peaks
from scipy.special import i0e

import mcmc_shape as ms
from tests.support.joints import centres, circle

CENTER, RADIUS = np.array([16.1, 15.8]), 5.0
SPACINGS = (1.0, 0.5, 0.25)


def ring_likelihood(spacing):
    grid = ms.Image(np.zeros((round(32 / spacing) + 1,) * 2), spacing=spacing)
    distances = np.linalg.norm(centres(grid) - CENTER, axis=-1) - RADIUS
    return ms.MarginalLikelihood(ms.EdgePotential(grid.with_array(distances)))


def ring_convolved(radius, variance):
    """exp(−V) ⋆ N(0, variance) for the circle, by quadrature over the Rice density of a point's radius."""

    def integrand(r):
        rice = r / variance * np.exp(-((r - radius) ** 2) / (2 * variance)) * i0e(r * radius / variance)
        return np.exp(-abs(r - RADIUS)) * rice

    return quad(integrand, 0, 30, points=[RADIUS, radius])[0]


@given(st.lists(st.integers(2, 9), min_size=2, max_size=3), st.floats(0.3, 1.0), st.integers(0, 99))
def test_the_interpolant_passes_through_every_pixel(shape, width, seed):
    image = ms.Image(np.random.default_rng(seed).random(shape), origin=3, spacing=[0.5, 2, 1][: len(shape)])
    np.testing.assert_allclose(ms.GaussianInterpolant(image, width)(centres(image)), image.array, atol=1e-8)


def test_solving_by_axis_agrees_with_the_whole_system(rng):
    image = ms.Image(rng.random((7, 12)))
    nodes, points = centres(image).reshape(-1, 2), rng.uniform(-2, 12, (30, 2))

    def bumps(at):
        return np.exp(-0.5 * ((at[:, None] - nodes) ** 2).sum(axis=2))

    expected = bumps(points) @ np.linalg.solve(bumps(nodes), image.array.ravel())
    np.testing.assert_allclose(ms.GaussianInterpolant(image)(points), expected, atol=1e-9)


def test_the_closed_form_is_the_convolution(rng):
    image = ms.Image(rng.random((9, 12)), spacing=(0.7, 1.2), direction=[[0.6, -0.8], [0.8, 0.6]])
    interpolant, points, variances = ms.GaussianInterpolant(image), image.to_world([[4.2, 3.3], [0, 9]]), [0.4, 1.5]
    nodes, weights = np.polynomial.hermite_e.hermegauss(100)
    offsets, weights = np.stack(np.meshgrid(nodes, nodes), axis=-1), np.outer(weights, weights) / (2 * np.pi)
    expected = [
        (weights * interpolant(at + own**0.5 * offsets)).sum() for at, own in zip(points, variances, strict=True)
    ]
    np.testing.assert_allclose(interpolant(points, variances), expected, atol=1e-7)


def test_the_interpolation_error_falls_with_the_spacing(rng):
    points = CENTER + rng.uniform(-8, 8, (4000, 2))
    truth = np.exp(-np.abs(np.linalg.norm(points - CENTER, axis=1) - RADIUS))
    errors = np.array([np.abs(ring_likelihood(h).interpolant(points) - truth).max() for h in SPACINGS])
    # The crease on the outline holds the rate to first order, far from the exponential one of a smooth function.
    assert (errors[1:] < 0.65 * errors[:-1]).all()
    assert 0.02 < errors[-1] < 0.12


def test_the_marginalisation_error_falls_with_the_spacing():
    radii = np.linspace(0, 8, 9)
    points, truth = CENTER + np.outer(radii, [0.8, 0.6]), [ring_convolved(radius, 1.5) for radius in radii]
    errors = np.array([np.abs(ring_likelihood(h).exact(points, 1.5) - truth).max() for h in SPACINGS])
    assert (errors[1:] < 0.5 * errors[:-1]).all()
    assert errors[-1] < 1e-3


def test_edge_noise_adds_to_the_variance():
    potential, points = ring_likelihood(1).potential, circle(CENTER, 7, 9).points
    plain, noisy = ms.MarginalLikelihood(potential), ms.MarginalLikelihood(potential, gamma=2)
    np.testing.assert_allclose(noisy.exact(points, 1), plain.exact(points, 5))
    np.testing.assert_allclose(noisy.approximate(points, 1).prod(), np.exp(-potential(points).sum() / 6))


@pytest.mark.parametrize(("apart", "exact_peaks"), [(40, [30, 70]), (8, [50])])
def test_the_approximation_keeps_the_maxima_of_isolated_edges_only(apart, exact_peaks):
    columns = np.abs(np.arange(101.0) - 50) - apart / 2
    likelihood = ms.MarginalLikelihood(ms.EdgePotential(np.tile(columns, (61, 1))), gamma=4)
    row = np.c_[np.arange(101), np.full(101, 30)]
    assert find_peaks(likelihood.approximate(row, 9))[0].tolist() == [50 - apart / 2, 50 + apart / 2]
    assert find_peaks(likelihood.exact(row, 9), prominence=1e-3)[0].tolist() == exact_peaks


def test_bad_input_is_refused():
    likelihood = ring_likelihood(1)
    with pytest.raises(ValueError, match="rounding"):
        ms.GaussianInterpolant(np.ones((5, 5)), width=2)
    with pytest.raises(ValueError, match="variance must be"):
        likelihood.exact(CENTER, -1)
    with pytest.raises(ValueError, match="gamma must be"):
        ms.MarginalLikelihood(likelihood.potential, -1)
