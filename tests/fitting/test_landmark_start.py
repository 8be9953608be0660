import numpy as np
import pytest

import mcmc_shape as ms
from tests.support.problems import PLAIN, blob

LINE = np.outer([0, 1, 2.5, 4], [1.0, 2, 2])
STICK = ms.ShapeModel(np.vstack([LINE, [5, 0, 0]]), blob().basis[:5])
NO_HEIGHTS = np.tile([True, True, False], (5, 1))


@pytest.mark.parametrize(
    ("model", "ids", "target", "observed", "words"),
    [
        (blob(), [0, 1], PLAIN.seen[:2], None, "Too few landmarks.* at least 3"),
        (blob(2), [0], [[1.0, 2.0]], None, "Too few landmarks.* at least 2"),
        (STICK, [0, 1, 2, 3], PLAIN.seen[:4], None, "model's landmarks are collinear"),
        (blob(), [0, 1, 2, 3], LINE, None, "target's landmarks are collinear"),
        (blob(), [0, 0, 1], PLAIN.seen[:3], None, "model's landmarks are collinear"),
        (blob(2), [0, 1], [[1.0, 2.0]] * 2, None, "target's landmarks coincide"),
        (blob(), range(5), PLAIN.seen, NO_HEIGHTS, "Too few coordinates"),
    ],
)
@pytest.mark.filterwarnings("ignore::mcmc_shape.DataConflictWarning")
def test_data_that_cannot_fix_the_pose_are_refused_unless_the_prior_does(model, ids, target, observed, words):
    clicks = ms.CorrespondenceEvaluator(model, ids, target, std=5.0, observed=observed)
    with pytest.raises(ValueError, match=words):
        ms.fit(model, clicks)
    for options in {"prior": ms.PriorEvaluator(model, 10.0, 0.1)}, {"pose": "fixed"}:
        assert ms.fit(model, clicks, draws=10, strict=False, seed=0, **options).n_draws == 10
