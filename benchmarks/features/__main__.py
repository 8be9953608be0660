"""python -m benchmarks.features [NAME ...] [--quick]

Times are CPU seconds on one thread, children included. A cold command has nothing compiled yet. The API's first call
includes its imports. Memory is the peak of whichever process took most. `--quick` leaves out cold and large commands.
"""

import argparse
import contextlib
import importlib
import json
import os
import pkgutil
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ONE_THREAD = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS"], "1")
COLUMNS = ["Feature", "Usual size", "Command, cold", "Warm", "10×", "API, first", "Again", "10×", "GB", "10×"]


def all_features():
    names = [module.name for module in pkgutil.iter_modules([str(Path(__file__).parent)]) if module.name != "__main__"]
    return [each for name in names for each in importlib.import_module(f"{__package__}.{name}").FEATURES]


def spent(arguments, folder, **variables):
    """CPU seconds, peak gigabytes and output of a process."""
    with tempfile.TemporaryFile("w+") as log:
        environment = {**os.environ, **ONE_THREAD, **variables}
        process = subprocess.Popen(arguments, cwd=folder, env=environment, stdout=log, stderr=subprocess.STDOUT)
        _, status, usage = os.wait4(process.pid, 0)
        log.seek(0)
        output = log.read()
    if os.waitstatus_to_exitcode(status):
        raise RuntimeError(
            f"{shlex.join(map(str, arguments))} ended with {os.waitstatus_to_exitcode(status)}:\n{output}"
        )
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1e6, output


def by_command(feature, folder, **variables):
    for result in folder.glob("out*"):
        shutil.rmtree(result) if result.is_dir() else result.unlink()
    return spent([Path(sys.executable).with_name("mcmc-shape"), *shlex.split(feature.command)], folder, **variables)[:2]


def in_child(feature, task, *folders):
    return spent([sys.executable, "-m", __package__, feature.name, task, *map(str, folders)], Path.cwd())


def by_api(feature, *folders):
    _, memory, output = in_child(feature, "--call", *folders)
    return json.loads(output.splitlines()[-1]), memory


def row(feature, quick):
    with tempfile.TemporaryDirectory() as root:
        usual, large, cache = (Path(root, name) for name in ("usual", "large", "cache"))
        in_child(feature, "--prepare", usual, large)
        cold = warm = warm_large = None
        memory = memory_large = 0.0
        if feature.command:
            if not quick:
                cold, _ = by_command(feature, usual, NUMBA_CACHE_DIR=str(cache))
                warm_large, memory_large = by_command(feature, large, NUMBA_CACHE_DIR=str(cache))
            warm, memory = by_command(feature, usual, **({} if quick else {"NUMBA_CACHE_DIR": str(cache)}))
        else:
            _, memory = by_api(feature, usual)
        calls, peak = by_api(feature, usual, usual, large)
    figures = [cold, warm, warm_large, *calls, memory, max(memory_large, peak)]
    return [feature.name, feature.size, *("" if x is None else f"{float(f'{x:.2g}'):g}" for x in figures)]


def call_in_each(feature, folders):
    seconds = []
    for folder in folders:
        with contextlib.chdir(folder):
            began = sum(os.times()[2:4]) + time.process_time()
            feature.call()
            seconds.append(sum(os.times()[2:4]) + time.process_time() - began)
    print("\n" + json.dumps(seconds))


def main():
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("--prepare", nargs=2, type=Path, help="Only write the usual and the large inputs, to profile.")
    parser.add_argument("--call", nargs="+", type=Path, help="Only call the API, in each of these folders.")
    options = parser.parse_args()
    features = {feature.name: feature for feature in all_features()}
    if unknown := set(options.names) - set(features):
        parser.error(f"No feature is called {unknown.pop()}. There are: {', '.join(features)}.")
    chosen = [features[name] for name in options.names or features]
    if options.prepare:
        for factor, folder in zip((1, 10), options.prepare, strict=True):
            folder.mkdir(parents=True, exist_ok=True)
            with contextlib.chdir(folder):
                chosen[0].prepare(factor)
    elif options.call:
        call_in_each(chosen[0], options.call)
    else:
        print("|", " | ".join(COLUMNS), "|\n" + "|---" * len(COLUMNS) + "|", flush=True)
        for feature in chosen:
            print("|", " | ".join(row(feature, options.quick)), "|", flush=True)


if __name__ == "__main__":
    main()
