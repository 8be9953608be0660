import numpy as np
import pytest

import mcmc_shape as ms
from mcmc_shape.models.chart import Chart
from tests.support.checks import finite_differences
from tests.support.problems import blob


@pytest.fixture(params=[(3, [0.4, np.pi / 2, -1]), (3, [3, -0.5, 2]), (2, [3])], ids=["pitch 90°", "3D", "2D"])
def case(request, rng):
    dim, angles = request.param
    model = blob(dim)
    origin = ms.Sample(rng.standard_normal(dim), angles, rng.standard_normal(12), model.center, 1.3)
    return model, Chart(origin, model.mean[0], free_scale=True), rng.normal(0, 0.5, (1, 13 + dim + len(angles)))


def test_vectors_and_samples_invert_each_other(case):
    _, chart, vectors = case
    np.testing.assert_allclose(chart.vectors(ms.Sample.stack(list(chart.samples(vectors)))), vectors)
    assert chart.covers(vectors).all()
    assert not chart.covers(vectors + 10).any()


def test_the_jacobian_of_the_points_matches_finite_differences(case):
    model, chart, _ = case
    middle = chart.vectors(ms.Sample.stack([chart.origin]))[0]
    expected = finite_differences(lambda vector: chart.samples(vector[None]).points(model)[0], middle)
    np.testing.assert_allclose(chart.jacobian(model, chart.origin), expected, atol=1e-6)


def test_the_log_jacobian_is_the_change_of_volume(case):
    _, chart, vectors = case

    def own_numbers(vector):
        sample = chart.samples(vector[None])[0]
        return np.array([*sample.translation, *sample.rotation, np.log(sample.scale), *sample.coefficients])

    expected = np.linalg.slogdet(finite_differences(own_numbers, vectors[0]))[1]
    assert chart.log_jacobian(vectors, chart.samples(vectors))[0] == pytest.approx(expected, abs=1e-6)
