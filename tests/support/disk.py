"""A disk that fills up."""

from contextlib import contextmanager

import pytest


@contextmanager
def files_limited_to(size):
    """Within the block, this process's writes beyond `size` bytes of any file fail as they do on a full disk."""
    resource = pytest.importorskip("resource")
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
