import json

import h5py
import numpy as np
import pytest
import xarray

import mcmc_shape as ms
from tests.support.problems import PLAIN, REGIMES


@pytest.mark.parametrize(
    "name", ["missing coordinates", "inferred above the model's noise", "2D, scale, inferred", "fixed pose"]
)
def test_a_saved_posterior_answers_as_the_original_did(name, tmp_path):
    posterior = REGIMES[name].fit(draws=20, seed=5)
    posterior.save(tmp_path / "posterior.nc")
    loaded = ms.read_posterior(tmp_path / "posterior.nc")
    np.testing.assert_allclose(loaded.points(), posterior.points())
    np.testing.assert_allclose(loaded.compare_fixed_pose(), posterior.compare_fixed_pose())
    np.testing.assert_array_equal(loaded.best_shape().cells, posterior.model.cells)
    assert loaded.record == posterior.record
    assert loaded.verdict == posterior.verdict


def test_arviz_opens_the_file_and_landmarks_keep_their_names(tmp_path):
    model = ms.ShapeModel(PLAIN.model.mean, PLAIN.model.basis)
    marks = ms.Landmarks(model.mean[:6], ["a", "b", "c", "d", "é/1", "unused"])
    clicks = ms.CorrespondenceEvaluator(model, marks, ms.Landmarks(PLAIN.seen, marks.names[:5]), std=1.0)
    posterior = ms.fit(model, clicks, draws=20, seed=0)
    posterior.save(tmp_path / "posterior.nc")
    loaded = ms.read_posterior(tmp_path / "posterior.nc")
    np.testing.assert_allclose(loaded.points(["é/1", "unused"]), posterior.points([4, 5]))
    with xarray.open_datatree(tmp_path / "posterior.nc") as tree:
        np.testing.assert_array_equal(tree["posterior"]["coefficients"], posterior.coefficients)
        np.testing.assert_array_equal(tree["posterior"]["rotation"].sel(angle="psi"), posterior.rotation[..., 2])
        for name in ("posterior", "sample_stats"):
            xarray.testing.assert_equal(tree[name].to_dataset(), posterior.to_arviz()[name].to_dataset())


def test_other_files_and_later_versions_are_refused(tmp_path):
    ms.write_model(PLAIN.model, tmp_path / "model.h5")
    with pytest.raises(ValueError, match="not a posterior"):
        ms.read_posterior(tmp_path / "model.h5")
    PLAIN.fit(draws=5).save(path := tmp_path / "posterior.nc")
    (tmp_path / "cut.nc").write_bytes(path.read_bytes()[:3000])
    with pytest.raises(ValueError, match=r"cut\.nc"):
        ms.read_posterior(tmp_path / "cut.nc")
    with h5py.File(path, "r+") as file:
        file.attrs["mcmc_shape"] = json.dumps({"format_version": 99})
    with pytest.raises(ValueError, match="version 99"):
        ms.read_posterior(path)
