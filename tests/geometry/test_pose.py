import numpy as np
import pytest

import mcmc_shape as ms
from mcmc_shape.geometry.pose import align


def test_scalismos_worked_example():
    moved = ms.Pose([10, 20, 30], [0.1, 0.2, 0.3], [1, 1, 1]).apply([1, 2, 3])
    np.testing.assert_allclose(moved, [11.39974, 21.40623, 33.16222], atol=1e-5)


def test_in_2d_the_angle_turns_x_towards_y():
    np.testing.assert_allclose(ms.Pose([0, 0], np.pi / 2, [0, 0], scale=2).apply([1, 0]), [0, 2], atol=1e-12)


@pytest.mark.parametrize("pose", [ms.Pose([4, 5, 6], [3, 1.2, -2], [1, 0, 9], 1.7), ms.Pose([4, 5], -3, [1, 0], 0.4)])
def test_a_pose_is_undone_by_its_inverse_and_found_by_alignment(pose, rng):
    points = rng.standard_normal((6, len(pose.center)))
    moved = pose.apply(points)
    np.testing.assert_allclose(pose.inverse().apply(moved), points)
    moved[0] += 100
    found = align(points, moved, center=pose.center, weights=np.arange(6.0), scale=True)
    np.testing.assert_allclose(
        [*found.translation, *found.rotation, found.scale], [*pose.translation, *pose.rotation, pose.scale]
    )


def test_alignment_never_reflects(rng):
    points = rng.standard_normal((6, 3))
    assert np.abs(align(points, -points).apply(points) + points).max() > 0.1


def test_parts_of_different_dimension_are_refused():
    with pytest.raises(ValueError, match="3 angles"):
        ms.Pose([0, 0, 0], [0], [0, 0, 0])
