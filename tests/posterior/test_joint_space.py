import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mcmc_shape as ms
from mcmc_shape.geometry.closest import FixedSurface
from mcmc_shape.geometry.outlines import along, rings
from tests.support.joints import circle, latent, unseen


@given(st.integers(1, 5), st.integers(2, 6), st.sampled_from([2, 3]), st.integers(0, 99))
def test_it_agrees_with_the_closest_point_search(near, far, dim, seed):
    points = np.random.default_rng(seed).standard_normal((near + far, dim))
    distances = np.sqrt(FixedSurface(points[near:], rings([far])[:-1]).closest(points[:near]).squared_distances)
    for statistic in ("mean", "min"):
        width = ms.JointSpaceWidth(range(near), range(near, near + far), statistic)
        assert width(ms.Mesh(points)) == pytest.approx(getattr(distances, statistic)())


def test_the_facing_points_of_two_blocks_are_found():
    block = along(np.array([[0, 0], [10, 0], [10, 10], [0, 10]]), np.arange(20) / 20)
    shape = ms.Mesh(np.concatenate([block, block + np.array([0, 13])]), rings([20, 20]))
    width = ms.JointSpaceWidth.between(shape)
    assert [place for place in width.places if place < 20] == [11, 12, 13, 14]
    assert width(shape) == ms.JointSpaceWidth.between(shape, 1, 0)(shape) == pytest.approx(3)


def test_a_models_own_joint_space_tracks_the_true_one():
    found, true = ms.JointSpaceWidth.between(latent()), ms.datasets.JOINT_SPACE
    assert max(abs(found(joint.outline) - true(joint.outline)) for joint in unseen()) < 0.1


def test_bad_input_is_refused():
    with pytest.raises(ValueError, match="has 1, counted from 0"):
        ms.JointSpaceWidth.between(circle([0, 0], 1))
    with pytest.raises(ValueError, match="a line of 2"):
        ms.JointSpaceWidth([0], [1])
    with pytest.raises(ValueError, match="statistic must be"):
        ms.JointSpaceWidth([0], [1, 2], "max")
