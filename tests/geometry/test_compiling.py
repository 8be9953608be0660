from pathlib import Path

import numba
import pytest

import mcmc_shape as ms
from mcmc_shape.geometry.compiling import compiled


def double(x):
    return 2 * x


def test_loops_run_where_nothing_can_be_cached(monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_LOCATOR_CLASSES", "UserProvidedCacheLocator")
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    with pytest.raises(RuntimeError, match="cannot cache"):
        numba.njit(cache=True)(double)
    assert compiled()(double)(4) == 8


def test_no_loop_asks_numba_for_its_cache_directly():
    sources = Path(ms.__file__).parent.rglob("*.py")
    assert [path.name for path in sources if "cache=True" in path.read_text(encoding="utf-8")] == ["compiling.py"]
