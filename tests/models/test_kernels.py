import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import gamma, kv

import mcmc_shape as ms

SMOOTH = ms.GaussianKernel(std=2, length=3)


def right_side(points):
    return 1 / (1 + np.exp(-points[:, 0]))


kernels = st.recursive(
    st.builds(ms.GaussianKernel, st.floats(0.1, 5), st.floats(0.3, 5))
    | st.builds(ms.MaternKernel, st.floats(0.1, 5), st.floats(0.3, 5), st.sampled_from([0.5, 1.5, 2.5])),
    lambda inner: st.one_of(
        st.builds(lambda a, b: a + b, inner, inner),
        st.builds(lambda a, c: c * a, inner, st.floats(0.1, 5)),
        st.builds(lambda a: a.per_axis([1, 2, 0.5]), inner),
        st.builds(lambda a, s: a.symmetric([1, 2, 0], [0, 1, 0], strength=s), inner, st.floats(0, 1)),
        st.builds(lambda a, b: a.blend(b, right_side), inner, inner),
    ),
    max_leaves=3,
)


@given(kernels)
def test_any_combination_is_a_covariance_that_a_full_rank_model_reproduces(kernel):
    points = np.random.default_rng(0).normal(0, 2, (9, 3))
    matrix = kernel(points)
    np.testing.assert_allclose(matrix, matrix.T, atol=1e-10 * matrix.max())
    columns = ms.build_gp_model(points, kernel, rank=27).basis.reshape(27, -1)
    np.testing.assert_allclose(columns @ columns.T, matrix, atol=1e-7 * matrix.max())


def test_the_gaussian_kernel_has_no_factor_of_two():
    np.testing.assert_allclose(SMOOTH([[0, 0]], [[3, 0]]), 4 / np.e * np.eye(2))


@pytest.mark.parametrize("nu", [0.5, 1.5, 2.5])
def test_the_matern_kernel_agrees_with_the_bessel_formula(nu):
    z = np.sqrt(2 * nu) * 5 / 3
    expected = 4 * 2 ** (1 - nu) / gamma(nu) * z**nu * kv(nu, z)
    assert ms.MaternKernel(2, 3, nu)([[0, 0]], [[3, 4]])[0, 0] == pytest.approx(expected)


def test_sums_and_factors_act_on_the_variance(rng):
    points, rough = rng.normal(size=(5, 3)), ms.MaternKernel(1, 1)
    np.testing.assert_allclose(sum([np.float64(3) * SMOOTH, rough])(points), 3 * SMOOTH(points) + rough(points))


def test_per_axis_factors_act_on_the_std_along_the_given_rows():
    axes = np.array([[0.6, 0.8], [-0.8, 0.6]])
    np.testing.assert_allclose(axes @ SMOOTH.per_axis([3, 1], axes)([[0, 0]]) @ axes.T, np.diag([36, 4]), atol=1e-12)


def test_a_symmetric_kernel_gives_symmetric_shapes(rng):
    half = rng.normal(0, 3, (20, 3))
    template = np.vstack([half, half * [1, -1, 1] + [0, 10, 0]])
    shape = ms.build_gp_model(template, SMOOTH.symmetric("y", [0, 5, 0]), rank=40, residual=False).sample(rng).points
    assert np.abs(shape - template).max() > 1
    np.testing.assert_allclose(shape[20:], shape[:20] * [1, -1, 1] + [0, 10, 0], atol=1e-8)


def test_the_strength_of_symmetry_is_the_correlation_between_the_sides():
    matrix = SMOOTH.symmetric(strength=0.5)([[50, 0], [-50, 0]])
    np.testing.assert_allclose(matrix[:2], [[4, 0, -2, 0], [0, 4, 0, 2]], atol=1e-12)


def test_a_blend_moves_from_one_variance_to_the_other():
    matrix = SMOOTH.blend(ms.GaussianKernel(4, 1), right_side)([[-30, 0], [0, 0], [30, 0]])
    np.testing.assert_allclose(matrix.diagonal()[::2], [4, 10, 16])


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: ms.GaussianKernel(0, 1), "std"),
        (lambda: ms.GaussianKernel(1, np.nan), "length"),
        (lambda: ms.MaternKernel(1, 1, 2), "0.5, 1.5 or 2.5"),
        (lambda: -1 * SMOOTH, "factor"),
        (lambda: SMOOTH.per_axis([1, 2, 3])([[0, 0]]), "3 axes"),
        (lambda: SMOOTH.per_axis([1, 2], [[1, 0], [1, 1]]), "perpendicular"),
        (lambda: SMOOTH.symmetric("z")([[0, 0]]), "normal"),
        (lambda: SMOOTH.symmetric(strength=2), "from 0 to 1"),
        (lambda: SMOOTH.weighted(lambda points: points)([[0, 0]]), "one finite number per point"),
        (lambda: SMOOTH.blend(SMOOTH, lambda points: points[:, 0])([[2, 0]]), "from 0 to 1"),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises(ValueError, match=message):
        mistake()
