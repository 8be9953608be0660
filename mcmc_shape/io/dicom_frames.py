"""What a multi-frame DICOM file says of each frame. SimpleITK takes the first frame's word for all of them."""

import warnings
from typing import Any, NamedTuple

import numpy as np

from mcmc_shape.arrays import Array
from mcmc_shape.extras import import_extra


class Frames(NamedTuple):
    """`origins` (f, 3) are None if not given, and then `is_volume` says whether there is a distance between slices.

    `axes` (3, 2) and `spacing` (2,) are within a frame, x first. `rescaling` (f, 2) has slopes and intercepts.
    """

    origins: Array | None
    axes: Array
    spacing: Array
    rescaling: Array | None
    is_volume: bool

    def rescaled(self, values: Array) -> Array:
        """Each frame with its own rescaling, from `values` that all have the first's."""
        if self.rescaling is None or (self.rescaling == self.rescaling[0]).all():
            return values
        slopes, intercepts = self.rescaling.T.astype(np.float32)[..., None, None]
        return (values.astype(np.float32) - intercepts[0]) * (slopes / slopes[0]) + intercepts


def read_frames(reader: Any) -> Frames:
    count = reader.GetSize()[2]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # About values that break the standard's rules of spelling.
        header = import_extra("pydicom", "images").dcmread(reader.GetFileName(), stop_before_pixels=True, force=True)
        origins = _each(header, count, "PlanePositionSequence", "ImagePositionPatient")
        axes = _each(header, count, "PlaneOrientationSequence", "ImageOrientationPatient")
        spacings = _each(header, count, "PixelMeasuresSequence", "PixelSpacing")
        rescaling = _each(header, count, "PixelValueTransformationSequence", "RescaleSlope", "RescaleIntercept")
        offsets, is_volume = header.get("GridFrameOffsetVector"), bool(header.get("SpacingBetweenSlices"))
    for values, what in ((axes, "orientation, as scouts do"), (spacings, "pixel spacing")):
        if values is not None and not np.allclose(values, values[0], atol=1e-3):
            raise ValueError(f"its frames differ in {what}, so they make no volume. Keep one stack.")
    direction = np.reshape(reader.GetDirection(), (3, 3))
    if origins is None and offsets and len(offsets) == count:  # A dose grid.
        origins = reader.GetOrigin() + np.outer(np.array(offsets, float) - float(offsets[0]), direction[:, 2])
    return Frames(
        origins,
        direction[:, :2] if axes is None else axes[0].reshape(2, 3).T,
        np.array(reader.GetSpacing()[:2]) if spacings is None else spacings[0, ::-1],
        rescaling,
        is_volume,
    )


def _each(header: Any, count: int, sequence: str, *keywords: str) -> Array | None:
    """A row of these values for each frame, from its own functional group or the shared one. None if none has them."""
    shared = (header.get("SharedFunctionalGroupsSequence") or [{}])[0]
    groups = header.get("PerFrameFunctionalGroupsSequence") or [{}] * count
    items = [(group.get(sequence) or shared.get(sequence) or [{}])[0] for group in groups]
    rows = [[*map(item.get, keywords)] for item in items if all(item.get(key) is not None for key in keywords)]
    if rows and len(rows) != count:
        raise ValueError(f"it has {count:,} frames, but gives the {keywords[0]} of {len(rows):,}.")
    return np.array(rows, float).reshape(count, -1) if rows else None
