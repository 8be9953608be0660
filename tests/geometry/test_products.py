import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from mcmc_shape.geometry.products import Factor


@given(rows=st.integers(1, 14), inner=st.integers(1, 70), columns=st.integers(1, 11), single=st.booleans())
def test_products_are_those_of_numpy_at_every_size(rows, inner, columns, single):
    rng, tolerance = np.random.default_rng(rows), 1e-4 if single else 1e-12
    left, matrix = rng.standard_normal((inner, rows)).T, rng.standard_normal((inner, columns))
    factor = Factor(matrix.astype(np.float32 if single else np.float64))
    np.testing.assert_allclose(left @ factor, left @ matrix, atol=tolerance)
    np.testing.assert_allclose(left @ matrix @ factor.T, left @ matrix @ matrix.T, atol=30 * tolerance)
