"""Making sure, before any work, that a command's results can be written and will replace none.

A claim lasts until the command ends, so that another command cannot take the same place meanwhile.
"""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, TypeAlias

import typer

from mcmc_shape.report.folder import MAP_FILES, RESULT_FILES
from mcmc_shape.report.locking import LOCK_FILE, exclusive, remove_quietly

OverwriteOption: TypeAlias = Annotated[bool, typer.Option("--overwrite", help="Replace an earlier result.")]


def claim_model_file(context: typer.Context, path: Path, overwrite: bool) -> None:
    if path.suffix.lower() not in (".h5", ".hdf5") or path.is_dir():
        raise ValueError(f"--out must be a file whose name ends in .h5, not {path}.")
    claim_file(context, path, overwrite)


def claim_file(context: typer.Context, path: Path, overwrite: bool, choose: str = "name") -> None:
    """`choose` is what the user would change to avoid a clash."""
    target = path.resolve() if path.is_symlink() else path  # A link's target is what gets written.
    context.with_resource(exclusive(target.parent, _busy(path, choose), f".{target.name}.lock"))
    _refuse_existing(path, overwrite, choose)


def hold_folder(context: typer.Context, folder: Path) -> None:
    context.with_resource(exclusive(folder, _busy(folder, "folder")))


def claim_registered(context: typer.Context, folder: Path, overwrite: bool) -> Path:
    """Hold the folder for a model's registered meshes, and give the place of the checkpoint within it.

    The checkpoint stays until the model is written. So a folder that has one is unfinished work, and not a result.
    """
    from mcmc_shape.io.files import remove_leftovers

    checkpoint = folder / ".checkpoint"
    is_free = folder.is_dir() and (checkpoint.is_dir() or all(own.name == LOCK_FILE for own in folder.iterdir()))
    claim_file(context, folder, overwrite or is_free, "name for the model")
    hold_folder(context, folder)
    remove_leftovers(folder)
    context.call_on_close(lambda: remove_quietly(checkpoint))
    return checkpoint


def refuse_result(folder: Path, overwrite: bool, others: Iterable[str] = ()) -> None:
    """Refuse a held folder that has a fit's files, or these `others`."""
    if not overwrite and any((folder / name).exists() for name in (*MAP_FILES, *RESULT_FILES)):
        raise ValueError(f"{folder} already holds a result. Choose another folder, or add --overwrite.")
    for name in others:
        _refuse_existing(folder / name, overwrite, "folder")


def _refuse_existing(path: Path, overwrite: bool, choose: str) -> None:
    if path.exists() and not overwrite:
        raise ValueError(f"{path} already exists. Choose another {choose}, or add --overwrite.")


def _busy(path: Path, choose: str) -> str:
    return f"Another command is writing {path}. Wait for it, or choose another {choose}."
