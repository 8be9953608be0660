import numpy as np

import mcmc_shape as ms
from tests.support.problems import PLAIN


def test_the_model_and_its_landmarks_are_mirrored_together_and_replace_nothing(command):
    ms.write_model(PLAIN.model, "left.h5")
    ms.write_landmarks(ms.Landmarks(PLAIN.model.mean[:5], "abcde"), "marks.json")
    arguments = "mirror", "left.h5", "--model-landmarks", "marks.json", "--out", "right.h5"
    assert command(*arguments)[0] == 0
    right, marks, alpha = (
        ms.read_model("right.h5"),
        ms.read_landmarks("right.landmarks.json"),
        np.ones(PLAIN.model.rank),
    )
    np.testing.assert_allclose(right.instance(alpha), PLAIN.model.instance(alpha) * [-1, 1, 1], atol=1e-4)
    np.testing.assert_allclose(marks.select(list("abcde")).points, right.mean[:5], atol=1e-4)
    status, printed = command(*arguments)
    assert (status, "--overwrite" in printed) == (1, True)


def test_the_landmarks_beside_a_built_model_go_with_it(command):
    ms.write_model(PLAIN.model, "left.h5")
    ms.write_landmarks(ms.Landmarks(PLAIN.model.mean[:5], "abcde"), "left.landmarks.json")
    assert command("mirror", "left.h5", "--out", "right.h5", "--axis", "y")[0] == 0
    np.testing.assert_allclose(ms.read_landmarks("right.landmarks.json").points, PLAIN.model.mean[:5] * [1, -1, 1])
