import numpy as np
from numpy.testing import assert_allclose
from scipy.optimize import least_squares

from mcmc_shape.geometry.optimisation import distinct_points, gauss_newton, newton_steps


def descend(errors, jacobian, starts, most_steps=100):
    def measure(points):
        return 0.5 * (errors(points) ** 2).sum(axis=1), points

    def newton(state):
        design = jacobian(state[1])
        return newton_steps((errors(state[1])[:, None] @ design)[:, 0], design.mT @ design)

    return gauss_newton(measure(starts), newton, lambda state, steps: measure(state[1] + steps), 1e-14, most_steps)


def valley(points):
    x, y = points.T
    return np.stack([100 * (y - x**2), 1 - x, 0.3 * (y + 2)], axis=-1)


def valley_slopes(points):
    return np.array([[[-200 * x, 100], [-1, 0], [0, 0.3]] for x in points[:, 0]])


def test_every_start_follows_a_curved_valley_to_scipys_optimum(rng):
    starts = rng.normal(0, 2, (30, 2))
    expected = least_squares(valley, [0.0, 0.0], xtol=1e-14, ftol=1e-14).x
    ends = descend(valley, valley_slopes, starts)[1]
    assert_allclose(ends, np.tile(expected, (30, 1)), atol=1e-5)
    assert_allclose(
        descend(valley, valley_slopes, starts[7:8], 4)[1], descend(valley, valley_slopes, starts, 4)[1][7:8]
    )


def test_full_steps_that_diverge_are_halved():
    # Newton's method for arctan overshoots ever further from beyond 1.39.
    starts = np.array([[0.5], [1.5], [-4.0]])
    assert_allclose(descend(np.arctan, lambda x: 1 / (1 + x[..., None] ** 2), starts)[1], 0, atol=1e-6)
    costs = descend(np.arctan, lambda x: 1 / (1 + x[..., None] ** 2), starts, most_steps=2)[0]
    assert (costs <= 0.5 * np.arctan(starts[:, 0]) ** 2).all()


def test_an_optimum_is_dropped_only_for_one_that_is_kept():
    points = np.array([0.0, 0.8, 1.6, 1.7, 5.0])[:, None, None]
    assert distinct_points(points, 1.0).tolist() == [0, 2, 4]
