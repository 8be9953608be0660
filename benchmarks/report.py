"""What report.html adds to `mcmc-shape fit`, and its size.

python -m benchmarks.report
"""

import resource
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.measuring import femur

REPEATS = 5


def cpu_seconds(arguments):
    def used():
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    before = used()
    subprocess.run([Path(sys.executable).with_name("mcmc-shape"), *arguments], check=True, capture_output=True)
    return used() - before


def main():
    clicks = ["--model-landmarks", femur("femur_reference.json"), "--landmarks", femur("femur_target.json")]
    scan = ["--surface", femur("femur_target.stl")]
    print(f"{'':32}{'without':>9}{'with':>9}{'added':>9}{'MB':>7}")
    for name, rank, data in [("landmarks", 51, clicks), ("landmarks", 201, clicks), ("and a scan", 51, clicks + scan)]:
        with tempfile.TemporaryDirectory() as out:
            model = femur(f"femur_gp_model_{rank - 1}-components.h5")
            command = ["fit", model, *data, "--std", "3", "--distance", "L0", "L3", "--out", out, "--overwrite"]
            runs = [[cpu_seconds([*command, flag]) for flag in ("--no-report", "--report")] for _ in range(REPEATS)]
            without, with_report = map(statistics.median, zip(*runs, strict=True))
            size = Path(out, "report.html").stat().st_size / 1e6
        print(f"{f'{name}, rank {rank}':32}{without:9.2f}{with_report:9.2f}{with_report - without:9.2f}{size:7.1f}")


if __name__ == "__main__":
    main()
