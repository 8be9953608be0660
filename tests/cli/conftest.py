import sys

import pytest

import mcmc_shape as ms
from mcmc_shape.cli.app import main
from tests.support.problems import PLAIN


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Runs the command in an empty folder, and gives its exit status and what it printed."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["mcmc-shape", *map(str, arguments)])
        with pytest.raises(SystemExit) as stopped:
            main()
        return stopped.value.code, "".join(capsys.readouterr())

    return run


@pytest.fixture
def fit(command):
    ms.write_model(PLAIN.model, "model.h5")
    ms.write_landmarks(ms.Landmarks(PLAIN.model.mean[:5], "abcde"), "marks.json")

    def run(*options, seen=PLAIN.seen):
        ms.write_landmarks(ms.Landmarks(seen, "abcde"), "seen.json")
        inputs = "model.h5", "--model-landmarks", "marks.json", "--landmarks", "seen.json"
        return command("fit", *inputs, "--std", 1, "--out", "out", *options)

    return run
