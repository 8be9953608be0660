"""Keeping the linear algebra library to one thread while fitting."""

from contextlib import AbstractContextManager
from functools import cache

# Imported for its side effect: SciPy's own BLAS must be loaded before the libraries are listed.
import scipy.linalg  # noqa: F401
from threadpoolctl import ThreadpoolController

_controller = cache(ThreadpoolController)


def one_blas_thread() -> AbstractContextManager[object]:
    """The matrices here are small, so more threads only spin, and would make draws depend on the machine's load."""
    return _controller().limit(limits=1, user_api="blas")
