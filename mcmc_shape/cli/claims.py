"""Making sure, before any work, that a command's results can be written and will replace none.

A claim lasts until the command ends, so that another command cannot take the same place meanwhile.
"""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, TypeAlias

import typer

from mcmc_shape.report.folder import MAP_FILES, RESULT_FILES
from mcmc_shape.report.locking import exclusive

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
