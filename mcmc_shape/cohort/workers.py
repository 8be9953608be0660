"""Calling one function on many items, in processes that may die. It knows nothing of shapes.

The function travels as bytes, once to each worker, and is unpacked at its first item. So workers start side by side,
and one that lacks a module says so.
"""

import os
import signal
import threading
from collections import Counter, deque
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import suppress
from multiprocessing import Pipe
from typing import Any, Protocol

import cloudpickle
from tqdm import tqdm

_TRIES = 2
_ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS", "NUMBA_NUM_THREADS"), "1"
) | {"ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS": "1"}


class Parcel:
    """A function in transit."""

    def __init__(self, function: Callable[[Any], Any]) -> None:
        self._content = cloudpickle.dumps(function)

    def __call__(self, item: Any) -> Any:
        if isinstance(self._content, bytes):
            self._content = cloudpickle.loads(self._content)
        return self._content(item)


class Workers(Protocol):
    def capacity(self) -> int:
        """How many items may be under way."""

    def submit(self, item: Any) -> Future[Any]: ...

    def died(self, future: Future[Any]) -> bool:
        """Take note that a future is done, and tell whether its worker died."""

    def close(self) -> None: ...


def spread(workers: Workers, items: Mapping[int, Any]) -> Iterator[tuple[int, Any]]:
    """Each item's key and result, as they come. The result is None if worker after worker died of the item."""
    waiting, deaths = deque(items), Counter[int]()
    running: dict[Future[Any], int] = {}
    while waiting or running:
        for _ in range(min(workers.capacity() - len(running), len(waiting))):
            key = waiting.popleft()
            running[workers.submit(items[key])] = key
        for future in wait(running, timeout=1.0, return_when=FIRST_COMPLETED).done:
            key = running.pop(future)
            if not workers.died(future):
                yield key, future.result()
                continue
            deaths[key] += 1
            if deaths[key] < _TRIES:
                waiting.append(key)
            else:
                yield key, None


class ThisProcess:
    def __init__(self, parcel: Parcel) -> None:
        self._parcel = parcel

    def capacity(self) -> int:
        return 1

    def submit(self, item: Any) -> Future[Any]:
        future: Future[Any] = Future()
        future.set_result(self._parcel(item))
        return future

    def died(self, future: Future[Any]) -> bool:
        return False

    def close(self) -> None:
        pass


class Processes:
    """Local processes of one thread each. Each is a pool of its own, since a death breaks a whole pool.

    Loky starts them afresh without importing the main script, so they work from notebooks and unguarded scripts.
    """

    def __init__(self, parcel: Parcel, count: int) -> None:
        self._parcel, self._count = parcel, count
        self._idle: list[Any] = []
        self._busy: dict[Future[Any], Any] = {}
        self._lifeline, self._held_end = Pipe(duplex=False)

    def capacity(self) -> int:
        return self._count

    def submit(self, item: Any) -> Future[Any]:
        from loky import BrokenProcessPool, ProcessPoolExecutor

        arguments = self._parcel, self._lifeline
        pool = self._idle.pop() if self._idle else None
        pool = pool or ProcessPoolExecutor(1, initializer=_start, initargs=arguments, env=_ONE_THREAD)
        try:
            future = pool.submit(_call, item)
        except BrokenProcessPool:  # It died between two items.
            return self.submit(item)
        self._busy[future] = pool
        return future

    def died(self, future: Future[Any]) -> bool:
        from loky import BrokenProcessPool

        pool = self._busy.pop(future)
        if isinstance(future.exception(), BrokenProcessPool):
            pool.shutdown()
            return True
        self._idle.append(pool)
        return False

    def close(self) -> None:
        for pool in [*self._busy.values(), *self._idle]:
            pool.shutdown(kill_workers=pool not in self._idle)
        self._held_end.close()
        self._lifeline.close()


_received: Parcel


def _start(parcel: Parcel, lifeline: Any) -> None:
    def end_with_parent() -> None:
        with suppress(EOFError, OSError):
            lifeline.recv_bytes()  # Nothing is ever sent: this ends when the other end is gone.
        os._exit(1)

    global _received
    _received = parcel
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches all processes, and the parent decides.
    tqdm.set_lock(threading.RLock())  # Its own lock is a semaphore, which a killed worker would leave behind.
    threading.Thread(target=end_with_parent, daemon=True).start()


def _call(item: Any) -> Any:
    return _received(item)
