"""Options that several commands share. A group is a dataclass, and a command takes it as one parameter."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import is_dataclass
from typing import Annotated, Any, get_args, get_origin


class Only(frozenset[str]):
    """In `Annotated[Group, Only(names)]`, the options that the command has. The others keep their defaults."""


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """The command as Typer needs it, with each group's options in the place of its parameter."""
    parameters, groups = [], {}
    for name, parameter in inspect.signature(command).parameters.items():
        hint = parameter.annotation
        kind, *marks = get_args(hint) if get_origin(hint) is Annotated else [hint]
        own = [parameter]
        if isinstance(kind, type) and is_dataclass(kind):
            options = inspect.signature(kind).parameters.values()
            own = [option for option in options if all(option.name in only for only in marks)]
            groups[name] = kind, [option.name for option in own]
        parameters += [option.replace(kind=inspect.Parameter.KEYWORD_ONLY) for option in own]

    @functools.wraps(command)
    def run(**values: Any) -> None:
        gathered = {name: kind(**{key: values.pop(key) for key in keys}) for name, (kind, keys) in groups.items()}
        command(**values, **gathered)

    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    return run
