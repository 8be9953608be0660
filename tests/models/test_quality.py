import numpy as np
import pytest

import mcmc_shape as ms
from tests.models.examples import draw, landmark_population


def test_the_curves_agree_with_rebuilding_the_model_in_each_fold(rng):
    shapes = draw(landmark_population(rng), 12, rng)
    quality = ms.model_quality(shapes, folds=4, samples=4000, align=False)
    errors, offsets, gaps = [], [], []
    for fold in range(4):
        held_out = shapes[fold::4]
        model = ms.build_model(np.delete(shapes, np.s_[fold::4], axis=0), rank=3, align=False, residual=False)
        errors += [((model.instance(model.coefficients(shape)) - shape) ** 2).sum() for shape in held_out]
        offsets += [((model.mean - shape) ** 2).sum() for shape in held_out]
        random = model.instance(rng.standard_normal((4000, 1, 3)))
        gaps.append(np.sqrt(((random - held_out) ** 2).sum(axis=3).mean(axis=2)).min(axis=1))
    variances = ms.principal_variances(ms.build_model(shapes, align=False))
    assert quality.compactness[3] == pytest.approx(variances[:3].sum() / variances.sum())
    assert quality.held_out_compactness[3] == pytest.approx(1 - np.sum(errors) / np.sum(offsets))
    assert quality.generalisation[3] == pytest.approx(np.sqrt(np.divide(errors, 20)).mean())
    assert quality.specificity[3] == pytest.approx(np.mean(gaps), abs=6 * np.std(gaps) / np.sqrt(16_000))
    assert str(quality).splitlines()[-1].split()[0] == "8"


def test_one_fold_is_refused(rng):
    with pytest.raises(ValueError, match="2 folds"):
        ms.model_quality(draw(landmark_population(rng), 5, rng), folds=1)
