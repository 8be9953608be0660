import copy
import pickle

import numpy as np
import pytest

import mcmc_shape as ms
from tests.support.problems import PLAIN, REGIMES

FIELDS = ("translation", "rotation", "coefficients", "center", "scale")


@pytest.mark.parametrize("name", ["scale", "2D, scale, inferred"])
def test_one_sample_and_a_batch_pose_points_as_a_pose_does(name):
    model, draws = REGIMES[name].model, REGIMES[name].exact_draws[:4]
    expected = [sample.pose.apply(model.instance(sample.coefficients)) for sample in draws]
    np.testing.assert_allclose([sample.points(model) for sample in draws], expected)
    np.testing.assert_allclose(ms.Sample.stack(list(draws)).points(model), expected)


@pytest.mark.parametrize("field", FIELDS)
def test_replacing_a_field_gives_what_building_anew_does(field):
    start = PLAIN.exact_draws[0]
    before = start.points(PLAIN.model)
    fields = {name: getattr(start, name) + 0.3 * (name == field) for name in FIELDS}
    replaced = start.replace(**{field: fields[field]})
    assert replaced == ms.Sample(**fields) != start
    np.testing.assert_array_equal(replaced.points(PLAIN.model), ms.Sample(**fields).points(PLAIN.model))
    np.testing.assert_array_equal(start.points(PLAIN.model), before)


def test_a_sample_cannot_be_changed():
    alpha = np.zeros(12)
    sample = ms.Sample.initial(PLAIN.model).replace(coefficients=alpha)
    alpha[0] = 1
    assert sample.coefficients[0] == 0
    with pytest.raises(ValueError, match="read-only"):
        sample.coefficients[0] = 1
    with pytest.raises(AttributeError, match="replace"):
        sample.scale = 2
    with pytest.raises(ValueError, match="no field 'alpha'"):
        sample.replace(alpha=alpha)


def test_a_sample_can_be_copied_and_sent_to_another_process():
    sample = PLAIN.exact_draws[0]
    assert copy.deepcopy(sample) == pickle.loads(pickle.dumps(sample)) == sample


def test_writing_into_a_batch_updates_its_poses():
    batch = PLAIN.exact_draws[np.arange(3)]
    batch.points(PLAIN.model)
    batch[np.array([1])] = PLAIN.exact_draws[9:10]
    np.testing.assert_allclose(batch.points(PLAIN.model)[1], PLAIN.exact_draws[9].points(PLAIN.model))


def test_samples_with_different_centres_are_not_stacked():
    sample = PLAIN.exact_draws[0]
    with pytest.raises(ValueError, match="different centres"):
        ms.Sample.stack([sample, sample.replace(center=[0, 0, 0])])
