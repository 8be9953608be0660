import json

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import mcmc_shape as ms


@pytest.fixture
def model(rng):
    return ms.ShapeModel(rng.normal(size=(4, 3)), rng.normal(size=(12, 2)), [[0, 1, 2], [1, 2, 3]])


@pytest.fixture
def path(model, tmp_path):
    ms.write_model(model, tmp_path / "model.h5")
    return tmp_path / "model.h5"


def change(path, **datasets):
    """Replace datasets, whose paths are written with double underscores; None deletes."""
    with h5py.File(path, "r+") as file:
        for key, value in datasets.items():
            name = key.replace("__", "/")
            file.pop(name, None)
            if value is not None:
                file[name] = value


@given(
    seed=st.integers(0, 1000),
    domain=st.sampled_from([(2, 0), (2, 2), (2, 3), (3, 0), (3, 2), (3, 3), (3, 4)]),
    rank=st.integers(1, 20),
    name=st.sampled_from(["a.h5", "a.h5.json"]),
)
def test_round_trip_keeps_the_meaning_of_coefficients(tmp_path_factory, seed, domain, rank, name):
    rng, (dim, width) = np.random.default_rng(seed), domain
    basis = rng.normal(size=(5, dim, rank)) * rng.choice([0, 0.01, 30], rank)
    cells = rng.integers(5, size=(3, width))
    model = ms.ShapeModel(rng.normal(size=(5, dim)), basis, cells, reference=np.ones((5, dim)), noise_variance=seed / 8)
    path = tmp_path_factory.getbasetemp() / name
    ms.write_model(model, path)
    again = ms.read_model(path)
    assert_allclose(again.basis, model.basis, rtol=1e-6)
    assert_allclose(again.mean, model.mean, rtol=1e-6)
    assert_array_equal(again.reference, model.reference)
    assert_array_equal(again.cells, model.cells)
    assert again.noise_variance == model.noise_variance


def test_written_hdf5_has_the_types_that_scalismo_casts_to(path):
    with h5py.File(path) as file:
        found = {name: (file[name].shape, file[name].dtype.str) for name in ("model/mean", "representer/cells")}
        assert found == {"model/mean": ((12,), "<f4"), "representer/cells": ((3, 2), "<i4")}
        assert (file["version/minorVersion"].shape, file["version/minorVersion"][()]) == ((), 9)
        assert file["representer"].attrs["datasetType"] == b"POLYGON_MESH"
        assert "modelinfo" in file


def test_other_programs_find_the_largest_components_first(rng, tmp_path):
    directions, stds = np.linalg.qr(rng.normal(size=(12, 4)))[0], np.array([2, 5, 1, 3])
    model, alpha = ms.ShapeModel(np.eye(4, 3), directions * stds), rng.normal(size=4)
    ms.write_model(model, tmp_path / "a.h5")
    with h5py.File(tmp_path / "a.h5") as file:
        assert_allclose(file["model/pcaVariance"], [25, 9, 4, 1], rtol=1e-6)
        assert_allclose(file["model/pcaBasis"], directions[:, [1, 3, 0, 2]], atol=1e-6)
    assert_allclose(ms.read_model(tmp_path / "a.h5").instance(alpha), model.instance(alpha), atol=1e-5)


def test_a_file_without_our_order_is_read_as_it_is_stored(path):
    change(path, model__pcaBasis=np.eye(12, 2), model__pcaVariance=[1.0, 4.0], modelinfo=None)
    assert_array_equal(ms.read_model(path).basis.reshape(12, 2), np.eye(12, 2) * [1, 2])


def test_a_point_set_has_the_cells_that_statismo_reads(tmp_path):
    ms.write_model(ms.ShapeModel(np.eye(4, 3), np.eye(12, 2)), tmp_path / "a.h5")
    with h5py.File(tmp_path / "a.h5") as file:
        assert file["representer/cells"][()].tolist() == [[0, 1, 2, 3]]
        assert file["representer"].attrs["datasetType"] == b"POINT_SET"


def test_json_has_bare_strings_and_is_read_under_any_name(model, tmp_path):
    ms.write_model(model, tmp_path / "a.h5.json")
    groups = json.loads((tmp_path / "a.h5.json").read_text())["groups"].values()
    assert "POLYGON_MESH" in [item["value"] for group in groups for item in group.get("attributes", [])]
    assert ms.read_model((tmp_path / "a.h5.json").rename(tmp_path / "a.h5")).rank == 2


@pytest.mark.parametrize("version", [{"version": None}, {"version__minorVersion": 8}])
def test_old_versions_are_not_scaled_twice(model, path, version):
    change(path, model__pcaBasis=model.basis.reshape(12, 2), modelinfo=None, **version)
    assert_allclose(ms.read_model(path).basis, model.basis)


def test_active_shape_model_file_gives_its_shape_model(model, path):
    change(path, activeShapeModel__profiles__pointIds=[0, 1])
    assert_allclose(ms.read_model(path).basis, model.basis, rtol=1e-6)


@pytest.mark.parametrize("group", ["shape", "elsewhere"])
def test_models_below_the_root(model, path, group):
    with h5py.File(path, "r+") as file:
        file.create_group(group)
        for name in ("model", "modelinfo", "representer"):
            file.move(name, f"{group}/{name}")
    if group != "shape":
        with pytest.raises(ValueError, match="models in /elsewhere"):
            ms.read_model(path)
        assert ms.read_model(path, group=group).rank == 2
        change(path, catalog__a__modelPath="//elsewhere", catalog__a__modelType="POLYGON_MESH_MODEL")
    assert_allclose(ms.read_model(path).basis, model.basis, rtol=1e-6)


@pytest.mark.parametrize(
    ("datasets", "fault"),
    [
        ({"model__mean": None}, "/model/mean is missing"),
        ({"model": None}, "not a statismo model"),
        ({"model__pcaVariance": [1.0, -1.0]}, "negative"),
        ({"model__pcaVariance": [1.0, np.nan]}, "NaN"),
        ({"model__pcaBasis": np.ones((2, 12))}, r"shape \(2, 12\)"),
        ({"representer__points": np.ones((4, 3))}, r"\(3, n\)"),
        ({"representer__cells": [[0], [1], [4]]}, "include 4"),
        ({"modelinfo__componentOrder": [2, 0]}, "does not go with its 2 components"),
        ({"version__minorVersion": 7}, r"version 0\.7"),
    ],
)
def test_faults_are_named(path, datasets, fault):
    change(path, **datasets)
    with pytest.raises(ValueError, match=f"model.h5: .*{fault}"):
        ms.read_model(path)


def test_image_models_are_refused(path):
    with h5py.File(path, "r+") as file:
        file["representer"].attrs["datasetType"] = "IMAGE"
    with pytest.raises(ValueError, match="images or deformation fields"):
        ms.read_model(path)


@pytest.mark.parametrize(
    ("name", "shape", "fault"),
    [
        ("model/mean", (10**11,), "the limit is"),
        ("representer/cells", (3, 10**10), "the limit is"),
        ("representer/points", (3, 10**7), "does not hold that data"),
        ("model/pcaBasis", (12, 2), "does not hold that data"),
    ],
)
def test_declared_sizes_are_checked_before_reading(path, name, shape, fault):
    with h5py.File(path, "r+") as file:
        del file[name]
        file.create_dataset(name, shape, "f4", chunks=True)
    with pytest.raises(ValueError, match=fault):
        ms.read_model(path)


@pytest.mark.parametrize(
    ("name", "points", "cells", "rank"),
    [
        ("femur/femur_gp_model_50-components.h5", 1622, (3240, 3), 51),
        ("femur/femur_gp_model_200-components.h5", 1622, (3240, 3), 201),
        ("asm_torus/model.h5", 1400, (2800, 3), 50),
        ("formats/TetraMeshModel2.h5", 55, (160, 4), 165),
        ("formats/random-momo.h5", 25, (32, 3), 10),
        ("formats/triangle_converted.h5.json", 3, (1, 3), 55),
    ],
)
def test_samples(data, name, points, cells, rank):
    model = ms.read_model(data / name)
    assert (model.n_points, model.cells.shape, model.rank) == (points, cells, rank)


@pytest.mark.parametrize(
    ("part", "whole", "rank"),
    [
        ("formats/made_femur_v081.h5", "femur/femur_gp_model_50-components.h5", 5),
        ("formats/made_tetra.h5.json", "formats/TetraMeshModel2.h5", 6),
    ],
)
def test_other_forms_give_the_same_shapes(data, part, whole, rank):
    part, whole = ms.read_model(data / part), ms.read_model(data / whole)
    assert_allclose(part.basis, whole.basis[..., :rank], atol=1e-5)
    assert_allclose(part.mean, whole.mean)
    assert_allclose(part.reference, whole.reference, atol=1e-3)
    assert_array_equal(part.cells, whole.cells)


def test_face_model_layout(data):
    path = data / "formats/random-momo.h5"
    shape, both = ms.read_model(path), ms.read_model(path, expression=True)
    assert shape.noise_variance == pytest.approx(0.1)
    assert both.rank == 20
    with h5py.File(path) as file:
        assert_allclose(shape.mean.ravel(), file["shape/model/mean"])
        assert_allclose((both.mean - shape.mean).ravel(), file["expression/model/mean"])
        names = [entry["id"] for entry in json.loads(file["metadata/landmarks/json"][0])]
    assert ms.read_landmarks(path).names == names
