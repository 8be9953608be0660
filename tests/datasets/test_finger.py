import numpy as np

import mcmc_shape as ms
from mcmc_shape.geometry.raster import inside
from tests.support.joints import training


def test_each_joint_has_two_separate_bones_that_its_mask_and_image_show():
    for joint in training():
        assert joint.image.contains(joint.outline.points).all()
        assert np.array_equal(inside(joint.outline, joint.image), joint.mask.array > 0)
        assert ms.datasets.JOINT_SPACE(joint.outline) > 0.5
        on_outline = joint.image.interpolate(joint.outline.points)[0].mean()
        assert on_outline > joint.image.array[joint.mask.array == 0].mean() + 50


def test_the_seed_fixes_the_joints():
    assert np.array_equal(ms.datasets.joints(1, seed=1)[0].image, training()[0].image)
    assert not np.array_equal(ms.datasets.joints(1, seed=3)[0].image, training()[0].image)
