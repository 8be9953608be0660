import hashlib
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from threading import Thread

import pytest

import mcmc_shape as ms
from mcmc_shape.datasets import public

CONTENT = b"made-up bytes"


@pytest.fixture
def served(tmp_path, monkeypatch):
    """The one file that a loopback server offers, in place of the public ones."""
    (tmp_path / "site/bones").mkdir(parents=True)
    (file := tmp_path / "site/bones/a.bin").write_bytes(CONTENT)
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path / "site")) as server:
        Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setattr(public, "BASE_URL", f"http://127.0.0.1:{server.server_port}/")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield file
        server.shutdown()


@pytest.fixture
def cache(served, tmp_path, monkeypatch):
    monkeypatch.setattr(public, "SHA256", {"bones/a.bin": hashlib.sha256(CONTENT).hexdigest()})
    monkeypatch.setenv("MCMC_SHAPE_DATA", str(tmp_path / "cache"))
    return tmp_path / "cache"


def test_a_file_is_downloaded_once_into_the_named_folder(served, cache):
    assert public.fetch("bones/a.bin") == cache / "bones/a.bin"
    served.unlink()
    assert public.fetch("bones/a.bin").read_bytes() == CONTENT


def test_a_download_with_the_wrong_hash_is_not_kept(served, cache):
    served.write_bytes(b"other bytes")
    with pytest.raises(ValueError, match="hash"):
        public.fetch("bones/a.bin")
    assert not (cache / "bones/a.bin").exists()


def test_a_failed_download_says_where_to_put_a_copy(served, cache):
    served.unlink()
    with pytest.raises(OSError, match=r"put a copy at .*a\.bin"):
        public.fetch("bones/a.bin")


@pytest.mark.parametrize("rank", [51, 201])
@pytest.mark.usefixtures("data", "served")
def test_a_filled_cache_needs_no_download(rank):
    model, marks, seen, target = ms.datasets.femur(rank)
    assert (model.rank, model.n_points, target.n_points) == (rank, 1622, 1622)
    assert sorted(marks.names) == sorted(seen.names)


def test_an_unknown_rank_is_refused():
    with pytest.raises(ValueError, match="51 and 201"):
        ms.datasets.femur(50)
