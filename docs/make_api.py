"""Write api.md from the docstrings of the public names. With --check, only say whether it is up to date.

The source is parsed and not imported, so the page is the same under every Python and with or without the extras.
"""

import ast
import re
import sys
from collections import defaultdict
from pathlib import Path

PAGE = Path(__file__).with_name("api.md")
PACKAGE = PAGE.parent.parent / "mcmc_shape"
NAMESPACES = {"ms": "__init__.pyi", "ms.plots": "plots/__init__.pyi", "ms.datasets": "datasets/__init__.py"}
TITLES = {
    "fitting": "Fitting",
    "workflows": "Workflows",
    "posterior": "Results",
    "cohort": "Cohorts",
    "evaluators": "Priors and likelihoods",
    "inference": "Priors and likelihoods",
    "models": "Models",
    "imaging": "Images",
    "io": "Files",
    "geometry": "Geometry",
    "sampling": "The engine",
    "proposals": "Proposals",
    "report": "The report",
    "plots": "Plots",
    "datasets": "Example data",
}


def parse(path):
    return ast.parse(path.read_text(encoding="utf-8")).body


def imports(path):
    """The file from which each name of the package is imported."""
    found = {}
    for node in parse(path):
        if isinstance(node, ast.ImportFrom) and node.module and (node.level or node.module.startswith(PACKAGE.name)):
            source = (path.parent if node.level else PACKAGE.parent).joinpath(*node.module.split("."))
            found |= {alias.name: source.with_suffix(".py") for alias in node.names}
    return found


def define(name, path):
    """The file and the node that define a name, or None if it comes from outside the package."""
    for node in parse(path):
        if getattr(node, "name", None) == name or name in [ast.unparse(t) for t in getattr(node, "targets", [])]:
            return path, node
    return define(name, imports(path)[name]) if name in imports(path) else None


def members(node, path):
    """A class's methods and fields by name, with those that it inherits within the package."""
    found = {}
    for base in filter(None, (define(ast.unparse(base), path) for base in reversed(node.bases))):
        found |= members(base[1], base[0])
    for member in node.body:
        if isinstance(member, ast.AnnAssign):
            found[member.target.id] = member
        elif isinstance(member, ast.FunctionDef):
            inherits_docstring = member.name in found and member.name != "__init__" and not ast.get_docstring(member)
            found[member.name] = found[member.name] if inherits_docstring else member
    return found


def signature(function):
    if any("property" in ast.unparse(decorator) for decorator in function.decorator_list):
        return ""
    for argument in ast.walk(function.args):
        argument.annotation = None
    return f"({re.sub(r'^(self|cls)(, |$)', '', ast.unparse(function.args))})"


def prose(node):
    """A docstring as Markdown, with its Args as a list."""
    text = re.sub(r"^    (\w+):", r"- `\1`:", ast.get_docstring(node) or "", flags=re.MULTILINE)
    return re.sub(r"^ +", "  ", text.replace("Args:\n", ""), flags=re.MULTILINE)


def entry(name, path, node):
    heading = f"### {name}\n\n[Source](../{path.relative_to(PACKAGE.parent).as_posix()})"
    if isinstance(node, ast.FunctionDef):
        return f"{heading} · `{node.name}{signature(node)}`\n\n{prose(node)}"
    if not isinstance(node, ast.ClassDef):
        body = parse(path)
        following = next((other for other in body if other.lineno > node.lineno), None)
        return f"{heading}\n\n{following.value.value if isinstance(following, ast.Expr) else ''}"
    own = members(node, path)
    fields = [field for field, member in own.items() if isinstance(member, ast.AnnAssign) and field[0] != "_"]
    call = signature(own["__init__"]) if "__init__" in own else f"({', '.join(fields)})"
    methods = [
        f"- `{method}{signature(member)}`{': ' * bool(prose(member))}{' '.join(prose(member).split())}"
        for method, member in own.items()
        if isinstance(member, ast.FunctionDef) and method[0] != "_"
    ]
    if node.name.endswith("Evaluator"):  # Beyond `log_density`, their methods are for `fit` to call.
        methods = []
    return "\n\n".join(filter(None, [f"{heading} · `{node.name}{call}`", prose(node), "\n".join(methods)]))


def page():
    sections = defaultdict(dict)
    for namespace, listing in NAMESPACES.items():
        for name, source in imports(PACKAGE / listing).items():
            path, node = define(name, source)
            sections[TITLES[path.relative_to(PACKAGE).parts[0]]][name] = f"{namespace}.{name}", path, node
    index, parts = ["| Topic | Names |", "|---|---|"], []
    for title in sorted(sections, key=list(TITLES.values()).index):
        entries = [sections[title][name] for name in sorted(sections[title], key=str.casefold)]
        links = [f"[{name.split('.')[-1]}](#{name.replace('.', '').lower()})" for name, _, _ in entries]
        index.append(f"| {title} | {', '.join(links)} |")
        parts += [f"## {title}", *(entry(*found).rstrip() for found in entries)]
    opening = "# API reference\n\n`make api` writes this page from the docstrings. `ms` is `import mcmc_shape as ms`."
    return "\n\n".join([opening, "\n".join(index), *parts]) + "\n"


if __name__ == "__main__":
    if "--check" not in sys.argv:
        PAGE.write_text(page(), encoding="utf-8")
    elif PAGE.read_text(encoding="utf-8") != page():
        sys.exit("docs/api.md is behind the docstrings. Run `make api`.")
