"""A few rows times a large matrix, as a step of a few chains needs.

BLAS first copies the matrix into a layout of its own, which for four rows takes twice as long as the arithmetic.
"""

from functools import cached_property

import numpy as np

from mcmc_shape.arrays import Array
from mcmc_shape.geometry.compiling import compiled

_FEW_ROWS = 12


class Factor:
    """`matrix`, for use on the right of `@`. Rows are rounded to its precision."""

    __array_ufunc__ = None  # Then NumPy leaves `rows @ factor` to us.

    def __init__(self, matrix: Array) -> None:
        self.dtype, self.shape, self._matrix = matrix.dtype, matrix.shape, matrix

    @cached_property
    def _columns(self) -> Array:
        return np.ascontiguousarray(self._matrix.T)

    @cached_property
    def T(self) -> "Factor":
        return Factor(self._matrix.T)

    def __rmatmul__(self, rows: Array) -> Array:
        rows = np.ascontiguousarray(rows, self.dtype)
        return _dot_products(rows, self._columns) if len(rows) <= _FEW_ROWS else rows @ self._matrix


@compiled(fastmath={"reassoc", "contract"}, no_cfunc_wrapper=True)
def _dot_products(rows: Array, columns: Array) -> Array:
    """Four by four, so that every number loaded is used four times. At the edges, the last row or column repeats."""
    products, zero = np.empty((len(rows), len(columns)), rows.dtype), rows.dtype.type(0)
    for j in range(0, len(columns), 4):
        j1, j2, j3 = min(j + 1, len(columns) - 1), min(j + 2, len(columns) - 1), min(j + 3, len(columns) - 1)
        p, q, r, s = columns[j], columns[j1], columns[j2], columns[j3]
        for i in range(0, len(rows), 4):
            i1, i2, i3 = min(i + 1, len(rows) - 1), min(i + 2, len(rows) - 1), min(i + 3, len(rows) - 1)
            a, b, c, d = rows[i], rows[i1], rows[i2], rows[i3]
            ap = aq = ar = as_ = bp = bq = br = bs = cp = cq = cr = cs = dp = dq = dr = ds = zero
            for k in range(rows.shape[1]):
                ap, aq, ar, as_ = ap + a[k] * p[k], aq + a[k] * q[k], ar + a[k] * r[k], as_ + a[k] * s[k]
                bp, bq, br, bs = bp + b[k] * p[k], bq + b[k] * q[k], br + b[k] * r[k], bs + b[k] * s[k]
                cp, cq, cr, cs = cp + c[k] * p[k], cq + c[k] * q[k], cr + c[k] * r[k], cs + c[k] * s[k]
                dp, dq, dr, ds = dp + d[k] * p[k], dq + d[k] * q[k], dr + d[k] * r[k], ds + d[k] * s[k]
            products[i, j], products[i, j1], products[i, j2], products[i, j3] = ap, aq, ar, as_
            products[i1, j], products[i1, j1], products[i1, j2], products[i1, j3] = bp, bq, br, bs
            products[i2, j], products[i2, j1], products[i2, j2], products[i2, j3] = cp, cq, cr, cs
            products[i3, j], products[i3, j1], products[i3, j2], products[i3, j3] = dp, dq, dr, ds
    return products
