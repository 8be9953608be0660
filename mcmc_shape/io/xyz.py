"""Point clouds from scanners, `.xyz`: x, y and z on each line, perhaps followed by a normal or a colour."""

import io
import re

import numpy as np

from mcmc_shape.geometry.mesh import Mesh


def is_plain(start: bytes) -> bool:
    """Whether a file that begins like this is such a cloud, and not a table with names, a header or commas."""
    return bool(re.match(rb"(?:[ \t]*+[-+.\deE]++){3}(?:(?:[ \t]++[-+.\deE]++){3,})?[ \t]*[\r\n]", start))


def parse(content: bytes) -> tuple[Mesh, str]:
    return Mesh(np.loadtxt(io.TextIOWrapper(io.BytesIO(content), "utf-8"), ndmin=2)[:, :3]), ""
