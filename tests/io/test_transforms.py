import numpy as np
import pytest

import mcmc_shape as ms


@pytest.mark.parametrize("dim", [2, 3])
def test_itk_reads_the_transform_from_the_subject_to_the_model(dim, rng, tmp_path):
    itk = pytest.importorskip("SimpleITK")
    pose = ms.Pose(rng.normal(0, 100, dim), rng.normal(size=2 * dim - 3), rng.normal(0, 100, dim), 1.2)
    ms.write_transform(pose, tmp_path / "pose.tfm")
    transform, points = itk.ReadTransform(str(tmp_path / "pose.tfm")), rng.normal(0, 50, (5, dim))
    np.testing.assert_allclose([transform.TransformPoint(own) for own in pose.apply(points).tolist()], points)
    with pytest.raises(ValueError, match=r"\.tfm"):
        ms.write_transform(pose, tmp_path / "pose.h5")
