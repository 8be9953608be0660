import numpy as np
import pytest

import mcmc_shape as ms
from tests.support.specimens import NAMES, PAIRS, two_sided, with_gaps


def test_a_model_with_symmetry_predicts_one_side_from_the_other():
    shapes, seen, hidden, errors = two_sided(22), np.arange(3, 16), np.arange(3), {}
    for pairs in (None, PAIRS):
        model = ms.build_model(with_gaps(shapes[:12], 0.02), symmetry=pairs)
        fits = [
            ms.fit(model, ms.CorrespondenceEvaluator(model, seen, truth[seen], std=0.01), draws=100, seed=0)
            for truth in shapes[12:]
        ]
        errors[bool(pairs)] = np.linalg.norm([own.point_mean(hidden) for own in fits] - shapes[12:, hidden], axis=2)
    # Mirroring with the true plane misses by 0.1·√2 on each axis, which is 0.23 on average.
    assert errors[True].mean() < min(0.4, errors[False].mean() / 2)
    assert np.mean([own.covers(truth[hidden], hidden) for own, truth in zip(fits, shapes[12:], strict=True)]) > 0.7


def test_pairs_by_name_are_those_by_row():
    shapes = [ms.Landmarks(shape, NAMES) for shape in two_sided(8)]
    by_name = ms.build_model(shapes, symmetry={NAMES[left].lower(): NAMES[right] for left, right in PAIRS})
    np.testing.assert_array_equal(by_name.basis, ms.build_model(shapes, symmetry=PAIRS).basis)


@pytest.mark.parametrize(
    ("pairs", "message"),
    [
        ([("L0", "R9")], "names 'R9'"),
        ([(0, 16)], "names 16"),
        ([(0, 7), (1, 7)], "'R0' more than once"),
        (True, "must list pairs"),
        (["L0", "R0"], "must list pairs"),
        ([*PAIRS[2:], ("L0", "R1"), ("L1", "R0")], "no mirror images"),
    ],
)
def test_wrong_pairs_are_refused(pairs, message):
    with pytest.raises(ValueError, match=message):
        ms.build_model([ms.Landmarks(shape, NAMES) for shape in two_sided(6)], symmetry=pairs)
