import os
import subprocess
import sys
import time
from contextlib import closing

from mcmc_shape.cohort.workers import Parcel, Processes, spread


def test_a_death_costs_a_second_try_and_only_its_own_item(tmp_path):
    def work(item):
        if item == "poison" or (item == "unlucky" and not (tmp_path / item).exists()):
            (tmp_path / item).touch()
            os._exit(9)
        return item, os.environ["OMP_NUM_THREADS"], os.environ["NUMBA_NUM_THREADS"]

    items = dict(enumerate(["a", "poison", "b", "unlucky", "c"]))
    with closing(Processes(Parcel(work), 2)) as workers:
        results = dict(spread(workers, items))
    assert results == {key: None if item == "poison" else (item, "1", "1") for key, item in items.items()}


def test_workers_of_an_unguarded_script_end_when_it_is_killed(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "import os, time\n"
        "from mcmc_shape.cohort.workers import Parcel, Processes, spread\n"
        "def work(item):\n"
        "    os.write(1, b'%d\\n' % os.getpid())\n"
        "    time.sleep(120)\n"
        "list(spread(Processes(Parcel(work), 2), {0: 0, 1: 1}))\n"
    )
    with subprocess.Popen([sys.executable, script], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as parent:
        workers = {int(parent.stdout.readline()) for _ in range(2)}
        parent.kill()
        start = time.monotonic()
        assert parent.stdout.read() == b""  # It ends once no process holds it.
    assert (len(workers), time.monotonic() - start < 100) == (2, True)


def test_workers_that_are_stopped_behind_a_progress_bar_leave_nothing_to_warn_of():
    script = (
        "import time, tqdm\n"
        "from mcmc_shape.cohort.workers import Parcel, Processes, spread\n"
        "workers = Processes(Parcel(lambda seconds: (tqdm.tqdm(disable=True).close(), time.sleep(seconds))), 1)\n"
        "next(spread(workers, {0: 0}))\n"
        "workers.submit(120)\n"
        "workers.close()\n"
    )
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stderr == b""
