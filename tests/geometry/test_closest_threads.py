import multiprocessing
import threading
from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from mcmc_shape.geometry import threads
from mcmc_shape.geometry.closest import FixedSurface, MovingSurface


@pytest.fixture
def allow(monkeypatch):
    return lambda count: monkeypatch.setattr(threads, "thread_count", lambda: count)


@pytest.mark.parametrize(("size", "count", "parts"), [(0, 4, 1), (19, 4, 1), (35, 4, 3), (1001, 4, 4), (1001, 1, 1)])
def test_every_index_is_worked_on_once(allow, size, count, parts):
    allow(count)
    spans = []
    threads.run_in_parts(lambda *span: spans.append(span), size, 10)
    assert len(spans) == parts
    assert sorted(i for span in spans for i in range(*span)) == list(range(size))


def test_the_caller_does_the_work_once_the_pool_has_closed(allow, monkeypatch):
    allow(3)
    closed, spans = ThreadPoolExecutor(), []
    closed.shutdown()
    monkeypatch.setattr(threads, "_pool", lambda: closed)
    threads.run_in_parts(lambda *span: spans.append(span), 9, 1)
    assert spans == [(0, 3), (3, 6), (6, 9)]


def meet():
    """Returns only if two parts really run at once."""
    barrier = threading.Barrier(2, timeout=20)
    threads.run_in_parts(lambda start, stop: barrier.wait(), 2, 1)


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_parts_run_together_before_and_after_a_fork(allow):
    allow(2)
    meet()
    child = multiprocessing.get_context("fork").Process(target=meet)
    child.start()
    child.join()
    assert child.exitcode == 0


def test_another_thread_s_error_reaches_the_caller(allow):
    allow(2)
    barrier = threading.Barrier(2, timeout=20)

    def work(start, stop):
        barrier.wait()
        if start:
            raise MemoryError

    with pytest.raises(MemoryError):
        threads.run_in_parts(work, 2, 1)


def test_numba_s_setting_is_respected():
    before = numba.get_num_threads()
    numba.set_num_threads(1)
    limited = threads.thread_count()
    numba.set_num_threads(before)
    assert (limited, threads.thread_count()) == (1, before)


def test_results_do_not_depend_on_threads(allow, rng):
    copies, queries = rng.standard_normal((3, 200, 3)), rng.standard_normal((7001, 3))
    cells = rng.integers(200, size=(100, 3))
    fixed, moving = FixedSurface(copies[0], cells), MovingSurface(copies[0], cells)

    def search(_):
        return *fixed.closest(queries), *moving.closest(copies, queries)

    allow(1)
    expected = search(None)
    allow(4)
    with ThreadPoolExecutor(3) as callers:
        for found in callers.map(search, range(6)):
            assert_array_equal(*(np.concatenate(fields, axis=None) for fields in (found, expected)))
