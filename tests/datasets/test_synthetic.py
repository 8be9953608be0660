import numpy as np
import pytest

import mcmc_shape as ms
from tests.support.checks import MOST_Z, largest_z
from tests.support.problems import blob


def test_the_bone_is_closed_and_has_its_landmarks_on_it():
    model, marks = ms.datasets.bone(rank=10)
    assert model.rank == 10
    assert np.ptp(model.mean[:, 2]) == pytest.approx(430, abs=10)
    assert 3e5 < ms.Volume()(model.mean_shape()) < 8e5
    np.testing.assert_allclose(model.locate(marks).offsets, 0, atol=1e-9)


@pytest.mark.parametrize("dim", [2, 3])
def test_a_subject_is_a_posed_shape_of_the_model_with_noisy_landmarks(dim, rng):
    model = blob(dim)
    subjects = [ms.datasets.random_subject(model, ms.Landmarks(model.mean[:2], "ab"), 0.5, rng) for _ in range(200)]
    errors = np.array([(subject.landmarks.points - subject.shape[:2]).ravel() for subject in subjects])
    alphas = np.array([model.coefficients(subject.pose.inverse().apply(subject.shape)) for subject in subjects])
    assert largest_z(errors.reshape(-1, 1), 0, 0.5) < MOST_Z
    assert largest_z(alphas.reshape(-1, 1), 0, 1) < MOST_Z
