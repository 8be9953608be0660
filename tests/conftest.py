import os
from pathlib import Path

# The tests run in two processes, which extra BLAS threads would only slow down.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
# numba refuses a later change, which importing the benchmarks would make.
os.environ.setdefault("NUMBA_NUM_THREADS", "2")

import numpy as np
import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture
def rng():
    return np.random.default_rng(20_270_102)


@pytest.fixture(scope="session")
def data():
    """The folder of third-party test data."""
    folder = os.environ.get("MCMC_SHAPE_DATA")
    if not folder or not Path(folder, "formats").is_dir():
        pytest.skip("needs the third-party test data: set MCMC_SHAPE_DATA to its folder")
    return Path(folder)
