"""Compiling inner loops."""

from collections.abc import Callable
from typing import Any

from numba import njit


def compiled(*signature: Any, **options: Any) -> Callable[[Any], Any]:
    """`njit` without the GIL, and cached on disk: beside the source, or else in the user's cache folder.

    Where neither can be written, as in many containers, each process compiles anew unless NUMBA_CACHE_DIR is set.
    """

    def decorate(function: Any) -> Any:
        try:
            return njit(*signature, cache=True, nogil=True, **options)(function)
        except RuntimeError:  # Numba has nowhere to cache.
            return njit(*signature, nogil=True, **options)(function)

    return decorate
