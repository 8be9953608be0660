"""Digests of a case and its files, which tell whether it must be done again."""

import glob
import hashlib
import inspect
import re
from contextlib import suppress
from dataclasses import fields
from itertools import islice
from pathlib import Path
from typing import Any

import cloudpickle
import numpy as np

from mcmc_shape.io.dicom import MAX_FILES
from mcmc_shape.io.digests import digest, sha256
from mcmc_shape.io.files import first_bytes
from mcmc_shape.io.itk import data_file
from mcmc_shape.workflows.case import Case

_PAIRED = re.compile(r"\.(?:hdr|img)(?:\.gz)?$", re.IGNORECASE)
_POINTING = {".mhd": "MetaImage", ".nhdr": "NRRD"}


def case_digest(case: Case, known: dict[Path, str], dim: int) -> str:
    """Of the settings and the files' content, wherever they lie. `known` has the digests of shared files."""
    if case.landmarks is not None and case.specimen is not None:  # The file's other specimens may change.
        marks = case.read_landmarks(case.landmarks, dim, case.specimen)
        own = digest(marks.points.tolist(), marks.names, np.asarray(marks.covariances).tolist())
        known = known | {case.landmarks: own}
    given = {field.name: value for field in fields(case) if (value := getattr(case, field.name)) != field.default}
    return digest({name: known.get(v) or file_digest(v) if isinstance(v, Path) else v for name, v in given.items()})


def file_digest(path: Path) -> str:
    """Of a file with any other that holds its pixels, or of a folder such as a DICOM series."""
    files = [path]
    if path.is_dir():
        files = sorted(file for file in islice(path.rglob("*"), MAX_FILES) if not file.name.startswith("."))
    elif path.is_file() and _PAIRED.search(path.name):
        files = sorted(path.parent.glob(glob.escape(_PAIRED.sub("", path.name)) + ".*"))
    elif path.is_file() and path.suffix.lower() in _POINTING:
        with suppress(ValueError):  # The reader will say what is wrong.
            files.append(data_file(path, first_bytes(path, 2**20), _POINTING[path.suffix.lower()]))
    return digest(path.suffix.lower(), [sha256(file) for file in files if file.is_file()])


def function_digest(function: Any) -> str:
    """Of a measurement's values and code. Pickle names an importable function only, so its module is read too."""
    module = inspect.getmodule(function if inspect.isroutine(function) else type(function))
    is_own = module is None or module.__name__.partition(".")[0] in ("mcmc_shape", "__main__")
    source = None if is_own else getattr(module, "__file__", None)
    return digest(hashlib.sha256(cloudpickle.dumps(function)).hexdigest(), source and file_digest(Path(source)))
