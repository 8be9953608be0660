import numpy as np

import mcmc_shape as ms
from tests.support.scans import small_bone, subject


def test_measurements_that_share_their_shapes_are_those_taken_alone():
    def spoiler(shape):
        shape.points[:] *= 2
        return shape.points[0, 0]

    model, marks = small_bone()
    posterior = ms.fit(model, ms.CorrespondenceEvaluator(model, marks, subject(0).landmarks, 1.0), draws=20, seed=0)
    measures = [spoiler, ms.Distance(0, 1), ms.Area(), lambda shape: shape.points[3, 1]]
    for together, function in zip(posterior.measure_all(measures), measures, strict=True):
        np.testing.assert_array_equal(together.values, posterior.measure(function).values)
