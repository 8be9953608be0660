"""Every feature through the API and the command, cold and warm, at the usual size and at ten times that."""

from collections.abc import Callable
from typing import NamedTuple


class Feature(NamedTuple):
    """`prepare(factor)` writes the inputs into the working folder, at 1 or 10 times the usual size.

    `call()` reads them and does the job through the API. `command` does the same job and names its result `out...`.
    `size` says what is usual, and ends with what is multiplied.
    """

    name: str
    size: str
    prepare: Callable[[int], None]
    call: Callable[[], object]
    command: str | None = None
