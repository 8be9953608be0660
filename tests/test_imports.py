import ast
import graphlib
from pathlib import Path

import mcmc_shape

PACKAGE = Path(mcmc_shape.__file__).parent


def imported(path):
    """Within the package, wherever in the file."""
    nodes = (node for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))) if isinstance(node, ast.ImportFrom))
    return {name for node in nodes for name in (node.module, *(f"{node.module}.{own.name}" for own in node.names))}


def modules():
    files = (path for path in PACKAGE.rglob("*.py") if path.stem != "__init__")
    return {".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts): path for path in files}


def test_no_files_import_each_other_in_a_circle():
    graph = {name: imported(path) & modules().keys() for name, path in modules().items()}
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) > 200


def test_fitting_and_inference_import_no_kind_of_likelihood():
    for path in [*PACKAGE.glob("inference/*.py"), *PACKAGE.glob("fitting/*.py")]:
        kinds = {name for name in imported(path) if name and name.startswith("mcmc_shape.evaluators")}
        assert not kinds or path.name == "adapt.py", path
