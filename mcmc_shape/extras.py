"""Importing what only an optional extra installs."""

import importlib
from typing import Any


class MissingExtraError(ImportError, ValueError):
    """An optional dependency is not installed. The message has the command that installs it."""


def import_extra(module: str, extra: str) -> Any:
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise MissingExtraError(f"This needs {module}. Install it with: pip install 'mcmc-shape[{extra}]'") from error
