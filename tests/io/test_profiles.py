import h5py
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

import mcmc_shape as ms
from mcmc_shape.cli.info import describe
from mcmc_shape.geometry.mesh import enclosed_volume
from tests.support.volumes import distances, pebble, picture, profiles, subject


def write_active_shape_model(path, model, identifier, extractor="builtin::NormalDirection"):
    """Train and save as Scalismo does: on whole smoothed images, along normals that follow the cells' corners."""
    rows, smooth = [], identifier == "builtin::GaussianGradient"
    for seed in range(101, 106):
        shape = subject(model, seed)[0]
        image, normals = picture(shape, seed), shape.normals() * np.sign(enclosed_volume(shape.points, shape.cells))
        if smooth:
            image = image.with_array(ndimage.gaussian_filter(image.array.astype(float), 1.0 / image.spacing))
        values, gradients = image.interpolate(
            shape.points[:, None] + 1.5 * np.arange(-3, 4)[:, None] * normals[:, None]
        )
        slopes = np.vecdot(gradients, normals[:, None])
        rows.append(slopes / np.abs(slopes).sum(axis=1, keepdims=True) if smooth else values)
    means = np.mean(rows, axis=0)
    covariances = np.einsum("cpi,cpj->pij", rows - means, rows - means) / 4
    ms.write_model(model, path)
    with h5py.File(path, "a") as file:
        root = file.create_group("activeShapeModel")
        root["profiles/pointIds"] = np.arange(model.n_points, dtype=np.int32)
        root["profiles/means"], root["profiles/covariances"] = np.float32(means), np.float32(covariances).reshape(-1, 7)
        root["featureExtractor/numberOfPoints"], root["featureExtractor/spacing"] = np.int32(6), np.float32(1.5)
        root["imagePreprocessor/stddev"] = np.float32(1.0)
        for group in (root, root["featureExtractor"], root["imagePreprocessor"]):
            group.attrs.update(majorVersion=np.int32(1), minorVersion=np.int32(0))
        root["featureExtractor"].attrs["identifier"] = np.array([extractor], "S")
        root["imagePreprocessor"].attrs["identifier"] = identifier
    return path


@pytest.mark.parametrize(("dim", "feature"), [(3, "gradient"), (2, "intensity")])
def test_profiles_round_trip(tmp_path, dim, feature):
    (saved := profiles(dim, feature)).save(tmp_path / "a.h5")
    found = ms.read_profiles(tmp_path / "a.h5")
    for name in ("means", "covariances", "spacing", "feature", "width", "error", "misses", "bias", "n_points"):
        assert_array_equal(getattr(found, name), getattr(saved, name))
    assert_array_equal(found.anchors.interpolate(pebble(dim).mean), saved.anchors.interpolate(pebble(dim).mean))
    assert describe(tmp_path / "a.h5")[0] == f"{100 * dim} {feature} profiles of 11 values, 1.5 apart"


@pytest.mark.parametrize("identifier", ["builtin::Identity", "builtin::GaussianGradient"])
@pytest.mark.parametrize("order", [1, -1], ids=["outward cells", "inward cells"])
def test_scalismos_profiles_find_the_boundary(tmp_path, identifier, order):
    model = ms.ShapeModel(pebble().mean, pebble().basis, pebble().cells[:, ::order])
    path = write_active_shape_model(tmp_path / "asm.h5", model, identifier)
    model, (truth, start) = ms.read_model(path), subject(model, 1)
    mode = ms.find_mode(model, ms.ProfileEvaluator(model, ms.read_profiles(path), picture(truth)), start=start)
    assert distances(mode.points, truth).mean() < 0.15
    assert "also has 162 " in describe(path)[-1]


def test_files_without_usable_profiles_are_named(tmp_path):
    ms.write_model(pebble(), tmp_path / "plain.h5")
    write_active_shape_model(tmp_path / "own.h5", pebble(), "builtin::Identity", "my::Extractor")
    with h5py.File(write_active_shape_model(tmp_path / "ids.h5", pebble(), "builtin::Identity"), "a") as file:
        file["activeShapeModel/profiles/pointIds"][0] = 9999
    profiles().save(tmp_path / "cut.h5")
    (tmp_path / "cut.h5").write_bytes((tmp_path / "cut.h5").read_bytes()[:-500])
    for name, fault in [("plain", "no profiles"), ("own", "my::Extractor"), ("ids", "9999"), ("cut", "truncated")]:
        with pytest.raises(ValueError, match=rf"{name}\.h5: .*{fault}"):
            ms.read_profiles(tmp_path / f"{name}.h5")


MATRIX = np.array([[1000.5, 0, 2, 3], [4, 999, 6, -7], [0, 0.25, 1, 800]])


@pytest.mark.parametrize(
    "text",
    [
        "1000.5 0 2 3\n4 999 6 -7\n0 0.25 1 800\n",
        "\ufeffFront view;;;\r\n\r\n1000,5;0;2;3\r\n4;999;6;-7\r\n0;0,25;1;800\r\n",
        "a,b,c,d\n1000.5,0,2,3,\n4,999,6,-7,\n0,0.25,1,800,",
        str(MATRIX),
        repr(MATRIX),
        str(MATRIX.tolist()),
    ],
)
def test_cameras_as_people_save_them(saved, text):
    assert_allclose(ms.read_camera(saved("camera.txt", text)).matrix, MATRIX)


@pytest.mark.parametrize("text", ["1 2 3\n" * 4, "1 2 3 4\n" * 3, "1,0,0,0\n0,1,,0\n0,0,1,1", "words"])
def test_other_tables_are_not_cameras(saved, text):
    with pytest.raises(ValueError, match=r"camera\.txt: .*camera"):
        ms.read_camera(saved("camera.txt", text))
