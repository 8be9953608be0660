"""Images in every format, with their place in the world."""

import bz2
import gzip
import struct

import numpy as np
import pytest
import pyvista
import SimpleITK as sitk
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.transform import Rotation

import mcmc_shape as ms
from tests.support.disk import files_limited_to
from tests.support.volumes import TURN, ramp, write_series

VOLUMES = ["a.nii", "a.nii.gz", "a.nrrd", "a.mha"]
LEANING = np.array([[1, 0, 0], [0, np.cos(0.3), -np.sin(0.3)], [0, 0, 1]]).T


def assert_same(found, expected):
    assert_array_equal(found.array, expected.array)
    assert_allclose(found.origin, expected.origin, atol=1e-4)
    assert_allclose(found.matrix, expected.matrix, atol=1e-5)


def patched(path, *changes):
    content = bytearray(path.read_bytes())
    for form, offset, *values in changes:
        struct.pack_into(form, content, offset, *values)
    path.write_bytes(content)
    return path


@pytest.fixture
def nifti(tmp_path):
    ms.write_image(ramp(), tmp_path / "a.nii")
    return tmp_path / "a.nii"


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("sound"), np.random.default_rng(0)
    volume = ms.Image(rng.integers(0, 50, (8, 12, 12), np.int16))
    for name in VOLUMES:
        ms.write_image(volume, folder / name)
    for name in ("raw.nrrd", "raw.mha", "a.vtk", "a.png", "a.jpg"):
        values = volume.array if name[0] == "r" or "vtk" in name else rng.integers(0, 255, (30, 30), np.uint8)
        sitk.WriteImage(sitk.GetImageFromArray(values), str(folder / name))
    (folder / "a.vtk.gz").write_bytes(gzip.compress((folder / "a.vtk").read_bytes()))
    (folder / "a.dcm").write_bytes(write_series(volume, folder / "series")[0].read_bytes())
    return {path.name: path.read_bytes() for path in folder.glob("*.*")}


@given(st.sampled_from(VOLUMES), st.integers(0, 999), st.sampled_from(["u1", "i2", "f4", "f8"]), st.booleans())
def test_volumes_round_trip(tmp_path_factory, name, seed, dtype, mirrored):
    image = ramp(Rotation.random(random_state=seed).as_matrix() * [1, 1, -1 if mirrored else 1], dtype)
    ms.write_image(image, path := tmp_path_factory.mktemp("round") / name)
    assert_same(found := ms.read_image(path), image)
    assert found.array.dtype == dtype
    assert [own.name for own in path.parent.iterdir()] == [name]


@pytest.mark.parametrize("name", ["a.png", "a.tif", "a.nrrd", "a.nii.gz"])
def test_pictures_round_trip(tmp_path, name):
    image = ms.Image(np.arange(12, dtype=np.uint8).reshape(3, 4), spacing=[0.5, 2])
    ms.write_image(image, tmp_path / name)
    assert_same(ms.read_image(tmp_path / name), image)


@pytest.mark.parametrize(
    ("image", "name", "fault"),
    [(ramp(), "a.png", "volume"), (ms.Image(np.eye(3)), "a.png", "float64"), (ramp(LEANING), "a.nii", "lean")],
)
def test_what_a_format_cannot_hold_is_refused(tmp_path, image, name, fault):
    with pytest.raises(ValueError, match=fault):
        ms.write_image(image, tmp_path / name)
    assert not list(tmp_path.iterdir())


def test_nifti_is_ras_and_its_sform_wins(nifti):
    affine = [0, 2, 0.3, 5, -1, 0, 0, 6, 0, 0, 3, 7]
    image = ms.read_image(patched(nifti, ("<h", 254, 2), ("<12f", 280, *affine)))
    assert_allclose(image.to_world([1, 2, 3]), np.reshape(affine, (3, 4)) @ [1, 2, 3, 1] * [-1, -1, 1], atol=1e-5)
    assert_same(ms.read_image(patched(nifti, ("<h", 254, 0))), ramp())


@pytest.mark.parametrize("sform", [0, 1])
def test_nifti_in_metres_and_rescaled(nifti, sform):
    image = ms.read_image(patched(nifti, ("<h", 254, sform), ("B", 123, 1), ("<2f", 112, 2, -1000)))
    assert_array_equal(image.array, 2 * ramp().array - 1000)
    assert_allclose(image.to_world([1, 2, 3]), 1000 * ramp().to_world([1, 2, 3]), rtol=1e-5)


def test_nrrd_in_ras_and_centimetres(saved):
    header = (
        "NRRD0004\ntype: short\ndimension: 3\nspace: right-anterior-superior\nsizes: 2 2 2\nencoding: ascii\n"
        'space directions: (1,0,0) (0,2,0) (0,0,3)\nspace origin: (4,5,6)\nspace units: "cm" "cm" "cm"\n\n'
    )
    image = ms.read_image(saved("a.nrrd", header + "0 1 2 3 4 5 6 7\n"))
    assert_allclose(image.to_world([1, 1, 1]), [-50, -70, 90])


@pytest.mark.parametrize("name", ["a.nhdr", "a.mhd"])
@pytest.mark.parametrize("packed", [False, True])
def test_a_header_takes_its_pixels_only_from_beside_it(tmp_path, name, packed):
    sitk.WriteImage(sitk.GetImageFromArray(ramp().array), str(tmp_path / name), packed)
    assert_array_equal(ms.read_image(tmp_path / name).array, ramp().array)
    (tmp_path / "below").mkdir()
    (tmp_path / "below" / name).write_text((tmp_path / name).read_text().replace(" a.", " ../a."))
    with pytest.raises(ValueError, match="not one file in the same folder"):
        ms.read_image(tmp_path / "below" / name)


@pytest.mark.parametrize("binary", [False, True])
@pytest.mark.parametrize("in_cells", [False, True])
def test_vtk_as_vtk_writes_it(tmp_path, binary, in_cells):
    image = ramp(np.eye(3))
    origin = image.origin - in_cells * image.spacing / 2
    grid = pyvista.ImageData(dimensions=image.size + in_cells, spacing=image.spacing, origin=origin)
    (grid.cell_data if in_cells else grid.point_data)["values"] = image.array.ravel()
    grid.save(tmp_path / "a.vtk", binary=binary)
    assert_same(ms.read_image(tmp_path / "a.vtk"), image)


def test_vtk_with_a_negative_spacing(saved):
    header = "# vtk DataFile Version 5.1\n\nASCII\nDATASET STRUCTURED_POINTS\nDIMENSIONS 2 2 2\nSPACING 1 2 -3\n"
    rest = "POINT_DATA 8\nSCALARS a short\nLOOKUP_TABLE default\n0 1 2 3 4 5 6 7\n"
    assert_allclose(ms.read_image(saved("a.vtk", header + rest)).to_world([1, 1, 1]), [1, 2, -3])


@pytest.mark.parametrize("direction", [TURN, LEANING], ids=["oblique", "tilted gantry"])
def test_dicom_slices_are_stacked_by_position(tmp_path, direction):
    write_series(ramp(direction), tmp_path / "scan")
    (tmp_path / "scan/notes.txt").write_text("words")
    assert_same(image := ms.read_image(tmp_path), ramp(direction))
    ms.write_image(image, tmp_path / "a.nrrd")
    assert_same(ms.read_image(tmp_path / "a.nrrd"), image)


def test_each_dicom_slice_has_its_own_rescaling(tmp_path):
    expected = ramp().array - 1024.0
    for index, path in enumerate(write_series(ramp(), tmp_path)):
        # The element (0028,1052), the intercept, in implicit little-endian form.
        before, found, after = path.read_bytes().partition(b"\x28\x00\x52\x10\x02\x00\x00\x000 ")
        path.write_bytes(
            before + found[:4] + b"\x08\x00\x00\x00" + (b"-1024.5 " if index == 3 else b"-1024   ") + after
        )
    expected[3] -= 0.5
    assert_array_equal(ms.read_image(tmp_path).array, expected)


def test_a_damaged_dicom_file_is_refused_before_it_takes_the_memory_that_it_claims(tmp_path):
    path = write_series(ramp(), tmp_path)[2]
    content = path.read_bytes()
    at = content.index(b"series 1")
    path.write_bytes(content[: at - 1] + b"\x70" + content[at:])
    with pytest.raises(ValueError, match="declares a part of 1,879,048,200 bytes"):
        ms.read_image(path)
    with pytest.raises(ValueError, match=f"{path.name}, this DICOM file is damaged"):
        ms.read_image(tmp_path)
    path.write_bytes(content[:at])
    with pytest.raises(ValueError, match="DICOM file is damaged or cut short"):
        ms.read_image(path)


def test_a_multi_frame_dicom_file_is_a_volume(tmp_path):
    volume = sitk.GetImageFromArray(ramp(dtype=np.uint16).array)
    volume.SetSpacing(ramp().spacing)
    volume.SetOrigin(ramp().origin)
    sitk.WriteImage(volume, str(tmp_path / "a.dcm"))
    for path in (tmp_path, tmp_path / "a.dcm"):
        assert_same(ms.read_image(path), ramp(np.eye(3)))


def test_one_of_several_series_must_be_chosen(tmp_path):
    write_series(ramp(), tmp_path)
    write_series(ms.Image(ramp().array[:2]), tmp_path, 9, "scout")
    assert_same(ms.read_image(tmp_path), ramp())
    write_series(ramp(np.eye(3)), tmp_path, 2, "other")
    with pytest.raises(ValueError, match=r"several stacks.*1 \(series 1, 6 slices\); 2 "):
        ms.read_image(tmp_path)
    assert_same(ms.read_image(tmp_path, series=2), ramp(np.eye(3)))
    with pytest.raises(ValueError, match="no series 5"):
        ms.read_image(tmp_path, series=5)


@pytest.mark.parametrize(
    ("harm", "fault"),
    [
        (lambda path: path.unlink(), "not evenly spaced"),
        (lambda path: path.write_bytes(path.read_bytes()[:-20]), "damaged"),
        (lambda path: path.with_name("copy").write_bytes(path.read_bytes()), "same place"),
    ],
)
def test_a_series_with_a_bad_slice_is_refused(tmp_path, harm, fault):
    harm(write_series(ramp(), tmp_path)[2])
    with pytest.raises(ValueError, match=fault):
        ms.read_image(tmp_path)


def test_times_and_layers_are_not_taken_for_one_volume(tmp_path):
    volume = sitk.GetImageFromArray(ramp().array)
    for name, several in [("a.nii", sitk.JoinSeries([volume] * 3)), ("a.nrrd", sitk.Compose([volume] * 3))]:
        sitk.WriteImage(several, str(tmp_path / name))
        with pytest.raises(ValueError, match="3 values for each pixel"):
            ms.read_image(tmp_path / name)


@pytest.mark.parametrize(("side", "fault"), [(2000, "limit"), (500, "cut short")])
def test_declared_sizes_are_checked_first(nifti, saved, sound, side, fault):
    paths = [patched(nifti, ("<3h", 42, side, side, side))]
    paths += [saved(name, sound[name].replace(b"12 12 8", b"%d " % side * 3)) for name in ("a.mha", "a.nrrd")]
    for path in paths:
        with pytest.raises(ValueError, match=f"{path.name}.*{fault}"):
            ms.read_image(path)


def test_a_file_cut_short_gives_one_error_and_no_noise(sound, saved, capfd):
    for name, content in sound.items():
        for length in np.linspace(0, len(content) - 3, 15, dtype=int):
            with pytest.raises(ValueError, match=f"Cannot read .*{name}: "):
                ms.read_image(saved(name, content[:length]))
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("name", ["a.nii.gz", "a.nrrd", "a.mha", "a.vtk.gz"])
def test_damage_to_compressed_pixels_is_noticed(sound, saved, name):
    for place in range(20, 700, 30):
        content = bytearray(sound[name])
        content[-place] ^= 0x10
        with pytest.raises(ValueError, match="damaged"):
            ms.read_image(saved(name, content))


def test_scrambled_headers_are_read_or_refused_by_name(sound, saved, rng):
    messages = []
    for name in ["a.vtk", "a.nii", "raw.nrrd", "raw.mha"] * 50:
        content = np.frombuffer(sound[name], np.uint8).copy()
        content[rng.integers(200, size=2)] = rng.integers(256, size=2)
        try:
            ms.read_image(saved(name, content.tobytes()))
        except ValueError as error:
            messages.append((name, str(error)))
    assert len(messages) > 50
    assert all(f"{name}: " in message for name, message in messages)


@pytest.mark.parametrize("name", ["a.nii", "a.nii.gz", "a.nrrd", "a.mha"])
def test_a_volume_that_does_not_fit_on_the_disk_leaves_no_file(tmp_path, name, rng):
    with files_limited_to(20_000), pytest.raises((ValueError, OSError)):
        ms.write_image(ms.Image(rng.random((14, 14, 14))), tmp_path / name)
    assert not list(tmp_path.iterdir())


def test_sound_files_that_are_not_read_are_not_called_damaged(nifti, saved):
    sheared = patched(nifti, ("<2h", 252, 0, 1), ("<12f", 280, 1, 0, 0.4, 0, 0, 1, 0, 0, 0, 0, 1, 0))
    second = struct.pack("<i8s2h8q", 540, b"n+2\0\r\n\x1a\n", 2, 8, 3, 2, 2, 2, 1, 1, 1, 1).ljust(552, b"\0")
    nrrd = b"NRRD0004\ntype: uchar\ndimension: 3\nsizes: 2 2 2\nencoding: bzip2\n\n" + bz2.compress(bytes(8))
    for path, fault in [
        (sheared, "not perpendicular"),
        (saved("b.nii.gz", gzip.compress(second)), "NIfTI-2"),
        (saved("a.nrrd", nrrd), "bzip2"),
        (saved("a.mgz", gzip.compress(bytes(300))), "FreeSurfer"),
        (saved("a.vti", "<VTKFile/>"), "VTK XML image"),
    ]:
        with pytest.raises(ValueError, match=fault) as caught:
            ms.read_image(path)
        assert "damaged" not in str(caught.value).removeprefix(f"Cannot read {path}")


def test_a_mesh_or_words_are_not_an_image(tmp_path, saved):
    ms.write_mesh(ms.Mesh(np.eye(3), [[0, 1, 2]]), tmp_path / "a.vtk")
    for path in (tmp_path / "a.vtk", saved("a.nii", "words"), tmp_path):
        with pytest.raises(ValueError, match=r"not an image|no DICOM"):
            ms.read_image(path)


def test_samples(data):
    thigh = ms.read_image(data / "femur/femur_ct.nii")
    assert (thigh.size.tolist(), thigh.array.dtype) == ([86, 86, 182], np.int16)
    assert_allclose([thigh.origin, *thigh.matrix], [[-72.857, -72.857, -273], *np.diag([1.7, 1.7, 3])], atol=1e-3)
    assert_allclose(ms.read_image(data / "formats/TetraMeshImage.nii").origin, [-19.466, -16.091, -16.771], atol=1e-3)
    for case in range(5):
        mask, mesh = ms.read_image(data / f"asm_torus/{case}.vtk.gz"), ms.read_mesh(data / f"asm_torus/{case}.stl")
        assert (mask.array.shape, np.unique(mask.array).tolist()) == ((100, 100, 100), [0, 1000])
        assert np.mean(ms.label_map(mesh, mask).array == mask.array / 1000) > 0.995
