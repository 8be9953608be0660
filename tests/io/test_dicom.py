"""Radiographs and multi-frame files, as pydicom writes them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pydicom import Dataset, uid

import mcmc_shape as ms
from mcmc_shape.cli.info import describe
from mcmc_shape.io import dicom_elements
from mcmc_shape.io.files import FileWarning
from tests.support.volumes import TURN, ramp, write_series

RADIOGRAPHS = {
    "DX": uid.DigitalXRayImageStorageForPresentation,
    "CR": uid.ComputedRadiographyImageStorage,
    "MG": uid.DigitalMammographyXRayImageStorageForPresentation,
    "XA": uid.XRayAngiographicImageStorage,
    "RF": uid.XRayRadiofluoroscopicImageStorage,
    "OT": uid.SecondaryCaptureImageStorage,
}
LEANING = TURN @ [[1, 0, 0], [0, 1, np.sin(0.3)], [0, 0, np.cos(0.3)]]


def item(**values):
    made = Dataset()
    made.update(values)
    return made


def write(path, kind, pixels, compressed=False, **values):
    made = item(SOPClassUID=kind, **values)
    made.set_pixel_data(pixels.astype(np.uint16), "MONOCHROME2", 16)
    if compressed:
        made.compress(uid.RLELossless)
    made.save_as(path, enforce_file_format=True)
    return path


def groups(image):
    """The functional group of each of an image's slices."""
    return [
        item(
            PlanePositionSequence=[item(ImagePositionPatient=image.to_world([0, 0, row]).round(6).tolist())],
            PlaneOrientationSequence=[item(ImageOrientationPatient=image.direction.T[:2].ravel().round(8).tolist())],
        )
        for row in range(len(image.array))
    ]


def enhanced(folder, image, rows, own=None):
    own, shared = own or groups(image), item(PixelMeasuresSequence=[item(PixelSpacing=image.spacing[1::-1].tolist())])
    values = {"SharedFunctionalGroupsSequence": [shared], "PerFrameFunctionalGroupsSequence": [own[i] for i in rows]}
    return write(folder / "a.dcm", uid.EnhancedCTImageStorage, image.array[list(rows)], **values)


@pytest.mark.parametrize("modality", RADIOGRAPHS)
@pytest.mark.parametrize(
    ("values", "spacing", "note"),
    [
        ({"PixelSpacing": [0.17, 0.15], "ImagerPixelSpacing": [0.2, 0.2]}, [0.15, 0.17], "file's Pixel Spacing"),
        ({"PixelSpacing": [0.17, 0.15]}, [0.15, 0.17], "file's Pixel Spacing"),
        ({"PixelSpacing": None, "ImagerPixelSpacing": [0.2, 0.3]}, [0.3, 0.2], "at the detector"),
        ({"NominalScannedPixelSpacing": [0.2, 0.3]}, [0.3, 0.2], "on the film"),
        ({}, [1, 1], "in pixels"),
    ],
)
def test_a_radiograph_has_its_calibrated_spacing(tmp_path, modality, values, spacing, note):
    path = write(tmp_path / "a.dcm", RADIOGRAPHS[modality], ramp().array[0], Modality=modality, **values)
    for source in (path, tmp_path):
        assert_array_equal((image := ms.read_image(source)).array, ramp().array[0])
        assert_allclose(image.spacing, spacing)
        assert note in describe(source)[1]


@pytest.mark.parametrize("direction", [TURN, LEANING], ids=["oblique", "tilted gantry"])
@pytest.mark.parametrize("rows", [range(6), range(5, -1, -1), [0, 2, 4, 1, 3, 5]], ids=str)
def test_frames_are_stacked_by_position(tmp_path, direction, rows):
    expected = ramp(direction)
    for image in map(ms.read_image, (enhanced(tmp_path, expected, rows), tmp_path)):
        assert_array_equal(image.array, expected.array)
        assert_allclose([image.origin, *image.matrix], [expected.origin, *expected.matrix], atol=1e-5)


@pytest.mark.parametrize(
    ("rows", "fault"),
    [
        ([0, 1, 2, 4, 5], "frame 3 and frame 4 are 4 apart"),
        ([0, 1, 2] * 2, "frame 1 and frame 4 lie in the same place"),
    ],
)
def test_missing_and_repeated_frames_are_refused(tmp_path, rows, fault):
    with pytest.raises(ValueError, match=fault):
        ms.read_image(enhanced(tmp_path, ramp(), rows))


def test_frames_that_face_several_ways_or_lack_a_position_are_refused(tmp_path):
    own = groups(ramp())
    with pytest.raises(ValueError, match="differ in orientation"):
        ms.read_image(enhanced(tmp_path, ramp(), range(6), own[:5] + groups(ramp(np.eye(3)))[5:]))
    del own[3].PlanePositionSequence
    with pytest.raises(ValueError, match="6 frames, but gives the ImagePositionPatient of 5"):
        ms.read_image(enhanced(tmp_path, ramp(), range(6), own))


@pytest.mark.parametrize("growth", [0, 1])
def test_each_frame_has_its_own_rescaling(tmp_path, growth):
    own, slopes, rows = groups(ramp()), 1.5 + growth * np.arange(6), [3, 1, 2, 0, 4, 5]
    for group, slope in zip(own, slopes, strict=True):
        group.PixelValueTransformationSequence = [item(RescaleSlope=slope, RescaleIntercept=-100 * slope)]
    image = ms.read_image(enhanced(tmp_path, ramp(), rows, own))
    assert_allclose(image.array, (ramp().array - 100) * slopes[:, None, None], atol=1e-3)


def test_a_film_is_no_volume_unless_it_is_given_a_spacing(tmp_path):
    path = write(tmp_path / "a.dcm", RADIOGRAPHS["XA"], ramp().array, FrameTime=40)
    with pytest.raises(ValueError, match="do not say where they lie"):
        ms.read_image(path)
    assert ms.read_image(path, spacing=[1, 1, 3]).size.tolist() == [4, 5, 6]


def test_a_dose_grid_is_stacked_by_its_offsets(tmp_path):
    def dose(offsets):
        place = {"ImagePositionPatient": [1, 2, 3], "ImageOrientationPatient": [1, 0, 0, 0, 1, 0]}
        return write(tmp_path / "a.dcm", uid.RTDoseStorage, ramp().array, GridFrameOffsetVector=offsets, **place)

    assert ms.read_image(dose([0, 3, 6, 9, 12, 15])).to_world([0, 0, 5]).tolist() == [1, 2, 18]
    with pytest.raises(ValueError, match="not evenly spaced"):
        ms.read_image(dose([0, 3, 6, 9, 12, 18]))


@pytest.mark.parametrize("compressed", [False, True])
@pytest.mark.parametrize("has_icon", [False, True])
def test_pixels_that_are_cut_off_are_noticed_without_simpleitk(tmp_path, rng, compressed, has_icon):
    icon, pixels = item(Rows=2, Columns=2), rng.integers(999, size=(40, 40))
    icon.add_new("PixelData", "OB", bytes(4))
    path = write(tmp_path / "a.dcm", RADIOGRAPHS["DX"], pixels, compressed, IconImageSequence=[icon] * has_icon)
    dicom_elements.check(path, with_pixels=True)
    content = path.read_bytes()
    for length in (int(0.6 * len(content)), len(content) - 2):
        path.write_bytes(content[:length])
        with pytest.raises(ValueError, match="ends within its pixels"):
            dicom_elements.check(path, with_pixels=True)
        with pytest.raises(ValueError, match="ends within its pixels"):
            ms.read_image(path)


def test_the_last_slice_of_a_folder_is_not_dropped_without_a_word(tmp_path):
    last = write_series(ramp(), tmp_path)[-1]
    last.write_bytes(last.read_bytes()[:-20])
    with pytest.raises(ValueError, match=f"{last.name}.*cut short"):
        ms.read_image(tmp_path)
    last.write_bytes(last.read_bytes()[:300])  # Its series is no longer known.
    with pytest.warns(FileWarning, match=f"left out the DICOM files '{last.name}'"):
        ms.read_image(tmp_path)


@pytest.mark.filterwarnings("error::mcmc_shape.io.files.FileWarning")
def test_a_structure_set_is_called_that(tmp_path):
    made = item(SOPClassUID=uid.RTStructureSetStorage, SOPInstanceUID="2.25.1")
    made.save_as(tmp_path / "a.dcm", implicit_vr=True, enforce_file_format=True)
    with pytest.raises(ValueError, match="a DICOM structure set, not an image"):
        ms.read_image(tmp_path / "a.dcm")
    write_series(ramp(), tmp_path)
    assert ms.read_image(tmp_path).size.tolist() == [4, 5, 6]
