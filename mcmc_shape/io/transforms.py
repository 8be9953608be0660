"""ITK's text format for transforms, which 3D Slicer and ANTs read."""

from pathlib import Path

import numpy as np

from mcmc_shape.geometry.pose import Pose
from mcmc_shape.io.files import FilePath, atomic_path, by_suffix, require_instance


def write_transform(pose: Pose, path: FilePath) -> None:
    """Write a pose, with its scale, as an ITK `.tfm` or `.txt` file in LPS.

    Applied in Slicer, it moves the model onto the subject. The numbers are those of the inverse: ITK's files hold the
    transform that resamples an image, so SimpleITK's `TransformPoint` takes the subject's points to the model.
    """
    require_instance(pose, Pose, "write_transform")
    dim, matrix = len(pose.center), pose.matrix.T / pose.scale
    # The centre of rotation is folded into the offset, as some readers ignore it.
    offset = pose.center - matrix @ (pose.center + pose.translation)
    lines = [
        "#Insight Transform File V1.0",
        "#Transform 0",
        f"Transform: AffineTransform_double_{dim}_{dim}",
        f"Parameters: {' '.join(map(str, np.append(matrix, offset).tolist()))}",
        f"FixedParameters:{' 0' * dim}",
    ]
    with atomic_path(path) as temporary:
        by_suffix(Path(path), dict.fromkeys([".tfm", ".txt"]), "transform")
        temporary.write_bytes("".join(f"{line}\n" for line in lines).encode())
