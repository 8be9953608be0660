"""What a message recommends, the command can do."""

import ast
import re
from functools import cache
from pathlib import Path

import h5py
import pytest
from typer.main import get_command

import mcmc_shape as ms
from mcmc_shape.cli.app import app
from mcmc_shape.report import wording
from mcmc_shape.report.wording import in_command_terms
from tests.support.cohort import Cohort
from tests.support.problems import PLAIN

PACKAGE = Path(ms.__file__).parent
OPTIONS = {
    name: {flag for parameter in command.params for flag in (*parameter.opts, *parameter.secondary_opts)}
    for name, command in get_command(app).commands.items()
}


@cache
def texts(path):
    """A module's strings, but for docstrings."""
    nodes = list(ast.walk(ast.parse(path.read_text(encoding="utf-8"))))
    alone = {node.value for node in nodes if isinstance(node, ast.Expr)}
    return [n.value for n in nodes if isinstance(n, ast.Constant) and isinstance(n.value, str) and n not in alone]


def test_every_option_that_a_message_names_exists():
    every = [in_command_terms(text) for path in PACKAGE.rglob("*.py") for text in texts(path)]
    named = set(re.findall(r"(?<![\w-])--[a-z][a-z0-9-]*[a-z]", " ".join(every)))
    assert named - set().union(*OPTIONS.values()) == {"--version", "--nthreads", "--nworkers"}  # The last are Dask's.


def test_every_phrase_that_is_reworded_is_still_said():
    said = "\n".join(text for path in PACKAGE.rglob("*.py") if path.name != "wording.py" for text in texts(path))
    assert [phrase for phrase in wording._PHRASES if phrase not in said] == []


def test_no_reader_recommends_an_argument_of_pythons():
    advice = re.compile(r"\b(?:scale|group|series|spacing|space|curves|dim)=|(?<!-)\b(?:negative_missing|read_\w+)\b")
    every = [in_command_terms(text) for path in PACKAGE.glob("io/*.py") for text in texts(path)]
    assert [text for text in every if text.count(" ") > 3 and advice.search(text)] == []


def test_users_names_are_not_reworded():
    message = "Cannot read runs/latent_dim/a.csv or latent_dim.csv: no landmark 'latent_dim'."
    assert in_command_terms(message) == message


@pytest.mark.parametrize(
    ("options", "commands"),
    [
        ("--space --negative-missing --curves --no-tps-scale", "info fit batch build calibrate train-latent mirror"),
        ("--by-order", "fit batch build calibrate train-latent"),
        ("--model-group --expression", "info fit batch calibrate mirror outline train-profiles"),
        ("--dicom-series", "info fit batch outline train-profiles"),
    ],
)
def test_every_command_has_the_options_for_what_it_reads(options, commands):
    assert [name for name in commands.split() if not set(options.split()) <= OPTIONS[name]] == []


def test_a_model_among_several_is_chosen_by_the_option_that_the_refusal_names(command):
    ms.write_model(PLAIN.model, "one.h5")
    with h5py.File("one.h5") as one, h5py.File("two.h5", "w") as two:
        for group in ("left", "right"):
            one.copy("/", two, group)
    assert "--model-group" in command("info", "two.h5")[1]
    assert command("mirror", "two.h5", "--model-group", "left", "--out", "m.h5")[0] == 0


def test_a_studys_table_gives_advice_that_a_study_can_take(command, tmp_path):
    cohort = Cohort(tmp_path, 1)
    ms.write_landmarks(ms.Landmarks(PLAIN.seen[:2], "ab"), "data/s0.json")
    printed = command("batch", "model.h5", "cases.csv", "--model-landmarks", "marks.json", "--out", "out")[1]
    for text in (printed, cohort.rows()[0]["verdict"]):
        assert ("--fixed-pose" in text, "prior=" in text) == (True, False)
