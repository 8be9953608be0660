"""No command loses another's result, or finds out only after its work that it cannot write."""

import errno
import subprocess
import sys
from pathlib import Path

import pytest

from mcmc_shape.workflows.case import Case
from tests.support.cohort import contents

# None of the inputs exists, so a refusal that names the output came before any work.
WRITERS = [
    "fit a.h5 --out to/result",
    "demo --out to/result",
    "outline a.h5 a.png --lines dark --out to/result",
    "build a --out to/m.h5",
    "mirror a.h5 --out to/m.h5",
    "calibrate a --out to/m.json",
    "train-latent a --out to/m.h5",
    "train-unet a b --out to/m.h5",
    "train-profiles a.h5 a b --out to/m.h5",
]


@pytest.mark.parametrize("line", WRITERS)
def test_a_folder_that_cannot_be_written_is_refused_first(command, line, monkeypatch):
    def refuse(**_):  # A folder's mode would not stop root.
        raise PermissionError(errno.EACCES, "Permission denied")

    Path("to").mkdir()
    monkeypatch.setattr("tempfile.TemporaryFile", refuse)
    status, printed = command(*line.split())
    assert (status, "Cannot write in" in printed, list(Path("to").iterdir())) == (1, True, [])


def in_another_process(*arguments):
    script = "from mcmc_shape.cli.app import main; main()"
    return subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True, text=True, check=False)


def test_a_second_fit_into_the_folder_is_refused_while_the_first_runs(fit, monkeypatch):
    seconds, real = [], Case.fit

    def fit_with_company(*arguments, **options):
        seconds.append(in_another_process(*sys.argv[1:], "--overwrite"))
        return real(*arguments, **options)

    monkeypatch.setattr(Case, "fit", fit_with_company)
    assert fit("--no-report")[0] == 0
    assert (seconds[0].returncode, "Another command is writing out" in seconds[0].stderr) == (1, True)
    assert not [path for path in contents("out") if path.name.startswith(".")]


def test_a_second_build_of_the_model_is_refused_while_the_first_runs(command, monkeypatch):
    seconds = []

    def build_with_company(*_):
        seconds.append(in_another_process(*sys.argv[1:]))
        raise ValueError("Enough.")

    monkeypatch.setattr("mcmc_shape.cli.shape_sets.ShapeOptions.files", build_with_company)
    command("build", "a", "--out", "new/folder/m.h5")
    assert "Another command is writing" in seconds[0].stderr
    assert not Path("new").exists()
