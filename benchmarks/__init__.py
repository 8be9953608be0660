"""Timings, run as `python -m benchmarks.NAME`."""

import os

# Speeds are per CPU second on one thread, so no library may spin up more.
for name in ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "NUMBA_NUM_THREADS", "IGL_NUM_THREADS"):
    os.environ.setdefault(name, "1")
