"""Keeping two runs from writing to one place."""

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

LOCK_FILE = ".lock"


@contextmanager
def exclusive(folder: Path, busy: str, name: str = LOCK_FILE) -> Iterator[None]:
    """Hold the lock `name` in a folder that can be written, or else raise ValueError: with `busy`, if another has it.

    The system lifts the lock when this process ends, however it ends. A folder that is made and stays empty is removed.
    """
    import filelock

    places = [folder, *folder.absolute().parents]
    nearest = next(place for place in places if place.exists())
    if not nearest.is_dir():
        raise ValueError(f"{nearest} is a file, but the results need a folder.")
    with ExitStack() as stack:
        for made in reversed(places[: places.index(nearest)]):
            stack.callback(remove_quietly, made)
        try:
            folder.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=folder).close()
            stack.enter_context(filelock.FileLock(folder / name).acquire(blocking=False))
        except filelock.Timeout:
            raise ValueError(busy) from None
        except OSError as error:
            raise ValueError(f"Cannot write in {nearest}: {error.strerror}. Choose another folder.") from None
        stack.callback(remove_quietly, folder / name)
        yield


def remove_quietly(path: Path) -> None:
    with suppress(OSError):  # The folder holds results; or this is Windows, which removes a lock's file by itself.
        path.rmdir() if path.is_dir() else path.unlink()
