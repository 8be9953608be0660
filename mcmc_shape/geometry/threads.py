"""Share a compiled loop between cores.

Plain threads run kernels that release the GIL. Unlike numba's `prange`, they sleep when idle, survive a fork
and may be used from several Python threads at once.
"""

import os
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache

import numba


def thread_count() -> int:
    """What `NUMBA_NUM_THREADS` or `numba.set_num_threads` allows."""
    try:
        numba.threading_layer()
    except ValueError:  # Then set_num_threads was never called, and get_num_threads would start numba's own pool.
        return numba.config.NUMBA_NUM_THREADS
    return numba.get_num_threads()


def run_in_parts(work: Callable[[int, int], None], size: int, least: int) -> None:
    """Call `work(start, stop)` on ranges that cover `range(size)`, one for each thread.

    No range is shorter than `least` unless `size` is: choose it to take a few hundred microseconds, since
    waking a thread takes tens. `work` must release the GIL, and give the same result however it is divided.
    """
    parts = 1 if size < 2 * least else min(size // least, thread_count())
    if parts == 1:
        work(0, size)
        return
    first, *others = [(size * part // parts, size * (part + 1) // parts) for part in range(parts)]
    futures = [_offer(work, *span) for span in others]
    work(*first)
    for future, span in zip(futures, others, strict=True):
        if future.cancel():  # No thread has got to it, so the machine or the pool is busy: do not wait.
            work(*span)
    for future in futures:
        if not future.cancelled():
            future.result()


def _offer(work: Callable[[int, int], None], start: int, stop: int) -> Future[None]:
    try:
        return _pool().submit(work, start, stop)
    except RuntimeError:  # Python closes every pool when the main thread ends, though other threads may go on.
        return Future()


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(max(1, numba.config.NUMBA_NUM_THREADS - 1), thread_name_prefix="mcmc_shape")


if hasattr(os, "register_at_fork"):  # A child inherits the pool but not its threads.
    os.register_at_fork(after_in_child=_pool.cache_clear)
