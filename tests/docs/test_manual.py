"""The manual and the tutorials say what the package does."""

import json
import re
import shlex
from functools import reduce
from pathlib import Path

import pytest
from matplotlib import pyplot

import mcmc_shape as ms
from mcmc_shape.cli.app import app
from tests.docs.stand_ins import WRITERS

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
NOTEBOOKS = sorted(ROOT.glob("tutorials/*.ipynb"))
EVERYTHING = [*PAGES, ROOT / "tutorials/README.md", *NOTEBOOKS]


def over(paths):
    return pytest.mark.parametrize("page", paths, ids=lambda path: path.relative_to(ROOT).as_posix())


def text_of(page):
    text = page.read_text(encoding="utf-8")
    return "\n".join("".join(cell["source"]) for cell in json.loads(text)["cells"]) if page in NOTEBOOKS else text


def blocks(page, language):
    """Each block of code, after as many empty lines as put it where it is in the page."""
    text = text_of(page)
    found = re.finditer(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)
    return ["\n" * text.count("\n", 0, block.start(1)) + block[1] for block in found]


@over([page for page in PAGES if blocks(page, "python")])
def test_the_python_examples_run_in_order(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pyplot.switch_backend("agg")
    names = {"ms": ms, "__name__": "__main__"}
    for code in blocks(page, "python"):
        for name, write in WRITERS.items():
            if f'"{name}"' in code and not Path(name).exists():
                write(Path(name))
        exec(compile(code, page, "exec"), names)
    pyplot.close("all")


def test_the_readmes_command_gives_a_length_from_the_demos_files(tmp_path, monkeypatch, capsys):
    app(["demo", "--out", str(tmp_path), "--picture"], standalone_mode=False)
    assert (tmp_path / "picture.png").stat().st_size > 50_000
    monkeypatch.chdir(tmp_path)
    capsys.readouterr()
    typed = re.search(r"^mcmc-shape (fit .*)", "".join(blocks(PAGES[0], "sh")).replace("\\\n", ""), re.MULTILINE)
    assert not app(shlex.split(typed[1], comments=True), standalone_mode=False)
    assert re.search(r"Distance\(.*\): 4\d\d.*90% interval 4\d\d.* to 4\d\d", capsys.readouterr().out)


@over(EVERYTHING)
def test_names_and_links_lead_somewhere(page):
    text = text_of(page)
    for name in set(re.findall(r"\bms\.((?:plots\.|datasets\.)?\w+)", text)):
        reduce(getattr, name.split("."), ms)
    links = re.findall(r"\]\((?!https?:)([\w./-]+\.\w+)[)#]", text)
    assert [link for link in links if not (page.parent / link).exists()] == []


@over(NOTEBOOKS)
def test_notebooks_are_stored_without_output(page):
    assert not any(cell.get("outputs") for cell in json.loads(page.read_text(encoding="utf-8"))["cells"])
