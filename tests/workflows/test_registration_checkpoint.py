import h5py
import numpy as np
import pytest

import mcmc_shape as ms
from mcmc_shape.workflows.template_fit import TemplateFit
from tests.models.examples import lumpy, raw_scan

IDS = [0, 25, 50, 75]


@pytest.fixture
def job(rng, tmp_path):
    (scan, truth), folder = raw_scan(2, rng), tmp_path / "work"
    given = {"template": lumpy(2), "scans": [scan], "template_landmarks": IDS, "landmarks": [truth[IDS]]}
    return given | {"rank": 20, "checkpoint": folder}


def test_finished_scans_and_failures_are_not_fitted_again_under_any_name(job, monkeypatch):
    (scan,) = job["scans"]
    job |= {"scans": [scan, scan.with_points(scan.points / 1000)], "landmarks": [*job["landmarks"], None]}
    with pytest.warns(ms.RegistrationWarning):
        first = ms.register(**job)
    monkeypatch.delattr(TemplateFit, "lay_on")
    with pytest.warns(ms.RegistrationWarning, match="b: .*unit"):
        again = ms.register(**job | {"scans": dict(zip("ab", job["scans"], strict=True))})
    assert (first.resumed, again.resumed, again.distances.tolist()) == ((), ("a", "b"), first.distances.tolist())
    for part in (lambda shape: shape.points, lambda shape: shape.cells, lambda shape: shape.point_data["distance"]):
        np.testing.assert_array_equal(part(again.shapes[0]), part(first.shapes[0]))


def test_work_on_other_inputs_or_options_is_never_reused(job, monkeypatch):
    ms.register(**job)
    changes = [
        {"scans": [job["scans"][0].with_points(job["scans"][0].points + 1e-6)]},
        {"template": lumpy(2).with_points(lumpy(2).points * 1.01)},
        {"template_landmarks": [1, 25, 50, 75]},
        {"landmarks": [job["landmarks"][0] + 0.01]},
        {"kernel": ms.GaussianKernel(3, 30)},
        {"rank": 21},
        {"std": 1.0},
        {"detail": False},
        {"reflect": True},
    ]
    assert [change for change in changes if ms.register(**job | change).resumed] == []
    assert ms.register(**job).resumed
    monkeypatch.setattr("mcmc_shape.workflows.template_fit.__version__", "99")
    assert not ms.register(**job).resumed


def test_a_damaged_or_newer_file_is_done_again(job):
    first = ms.register(**job)
    (file,) = job["checkpoint"].iterdir()
    file.write_bytes(file.read_bytes()[:500])
    again = ms.register(**job)
    assert (again.resumed, again.distances.tolist()) == ((), first.distances.tolist())
    with h5py.File(file, "r+") as stored:
        stored.attrs["mcmc_shape"] = stored.attrs["mcmc_shape"].replace('"format_version": 1', '"format_version": 9')
    assert not ms.register(**job).resumed


def test_a_file_is_no_checkpoint(job):
    job["checkpoint"].write_text("mine")
    with pytest.raises(ValueError, match="must be a folder"):
        ms.register(**job)
    assert job["checkpoint"].read_text() == "mine"
