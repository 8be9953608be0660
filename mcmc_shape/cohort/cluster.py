"""Workers of a Dask scheduler."""

import threading
import warnings
from concurrent.futures import Future
from contextlib import ExitStack, suppress
from typing import Any

from mcmc_shape.cohort.workers import Parcel
from mcmc_shape.extras import import_extra

distributed = import_extra("distributed", "cluster")

# A fit sets process-wide state, and would gain nothing from threads.
_ONE_AT_A_TIME = threading.Lock()


class _Delivery(distributed.WorkerPlugin):  # type: ignore[name-defined]
    """The scheduler gives a plugin to every worker once, also to those that join or restart later."""

    def __init__(self, parcel: Parcel) -> None:
        self.parcel = parcel


class Cluster:
    """`scheduler` is an address or a Client. A later run with the same `name` replaces what a killed one left."""

    def __init__(self, parcel: Parcel, scheduler: Any, name: str) -> None:
        self._name = name
        with ExitStack() as stack:
            self._client = scheduler
            if not isinstance(scheduler, distributed.Client):
                try:
                    self._client = stack.enter_context(distributed.Client(scheduler, set_as_default=False))
                except OSError as error:
                    raise ValueError(
                        f"No Dask scheduler answers at {scheduler}. Is `dask scheduler` running?"
                    ) from error
            self._client.register_plugin(_Delivery(parcel), name=name)
            threads = self._client.nthreads().values()
            if not threads:
                warnings.warn("The scheduler has no workers yet. The study waits for them.", stacklevel=4)
            elif max(threads) > 1:
                advice = "Each worker fits one case at a time, so start them with --nthreads 1 --nworkers CORES."
                warnings.warn(advice, stacklevel=4)
            self._executor = self._client.get_executor(pure=False)
            self._connection = stack.pop_all()

    def capacity(self) -> int:
        try:
            return 2 * len(self._client.nthreads()) + 1
        except (OSError, RuntimeError) as error:
            raise _lost() from error

    def submit(self, item: Any) -> Future[Any]:
        return self._executor.submit(_fit_case, self._name, item)

    def died(self, future: Future[Any]) -> bool:
        if future.cancelled():
            raise _lost()
        return isinstance(future.exception(), distributed.KilledWorker)

    def close(self) -> None:
        with self._connection, suppress(OSError, RuntimeError):
            if self._client.status == "running":
                self._executor.shutdown(wait=False)
                self._client.unregister_worker_plugin(self._name)


def _fit_case(name: str, item: Any) -> Any:
    import numba

    with _ONE_AT_A_TIME:
        numba.set_num_threads(1)
        return distributed.get_worker().plugins[name].parcel(item)


def _lost() -> ValueError:
    return ValueError(
        "The Dask scheduler is gone, or cancelled the work. Finished cases are kept: run the study again."
    )
