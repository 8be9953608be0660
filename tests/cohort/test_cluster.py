import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tests.support.cohort import LENGTH, Cohort

distributed = pytest.importorskip("distributed")
pytestmark = pytest.mark.filterwarnings("ignore::mcmc_shape.CohortWarning")


def wait_for(condition):
    end = time.monotonic() + 240
    while not condition():
        assert time.monotonic() < end, "nothing happened"
        time.sleep(0.02)


@pytest.fixture
def cluster(tmp_path_factory):
    """A client, and the processes of its two workers by their ids. All run in another folder, on loopback."""
    folder, processes = tmp_path_factory.mktemp("cluster"), []
    common = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    common += ["--scheduler-file", folder / "scheduler.json"]

    def start(*arguments):
        command = [sys.executable, "-m", "dask", *arguments, *common]
        processes.append(subprocess.Popen(command, cwd=folder, stderr=subprocess.DEVNULL))

    try:
        start("scheduler", "--port", "0")
        wait_for((folder / "scheduler.json").exists)
        for _ in range(2):
            start("worker", "--nthreads", "1", "--no-nanny", "--local-directory", folder)
        with distributed.Client(scheduler_file=folder / "scheduler.json", set_as_default=False) as client:
            client.wait_for_workers(2, timeout=240)
            yield client, {process.pid: process for process in processes[1:]}
    finally:
        for process in processes:
            process.kill()
            process.wait()


def test_a_cluster_that_loses_a_worker_midway_gives_the_results_of_a_local_run(cluster, tmp_path):
    (client, workers), cohort, caught = cluster, Cohort(tmp_path, 6), tmp_path / "caught"

    def height(shape):
        # The first worker to be in a case after two are finished waits there to be killed.
        if not caught.is_symlink() and len(list(tmp_path.glob("out/*/summary.json"))) >= 2:
            try:
                caught.symlink_to(str(os.getpid()))
            except FileExistsError:
                return shape.points[:, 2].max()
            time.sleep(300)
        return shape.points[:, 2].max()

    measures = {**LENGTH, "height": height}
    with ThreadPoolExecutor(1) as background:
        running = background.submit(cohort.run, scheduler=client.scheduler.address, measures=measures)
        wait_for(lambda: caught.is_symlink() or running.done())
        if not running.done():
            workers[int(os.readlink(caught))].kill()
        remote = running.result()
    local = cohort.run(out=tmp_path / "local", measures=measures)
    assert (remote.failed, len(client.nthreads())) == ({}, 1)
    assert remote.rows == local.rows
    for name in cohort.ids:
        np.testing.assert_array_equal(remote.posterior(name).coefficients, local.posterior(name).coefficients)
    (plugins,) = client.run(lambda dask_worker: list(dask_worker.plugins)).values()
    assert not [name for name in plugins if name.startswith("mcmc-shape")]
