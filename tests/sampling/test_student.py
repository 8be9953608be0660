import numpy as np
from scipy import stats

from mcmc_shape.sampling.student import StudentMixture
from tests.support.invariance import SOUND

MIXTURE = StudentMixture.around(
    np.array([0.3, 0.7]), np.array([[-3.0, 0.0], [2.0, 1.0]]), np.array([[[1, 0.6], [0.6, 1]], [[0.3, 0], [0, 2]]])
)
PARTS = list(zip(MIXTURE.weights, MIXTURE.means, MIXTURE.roots @ MIXTURE.roots.mT, MIXTURE.dofs, strict=True))


def test_the_density_is_scipys(rng):
    points = rng.normal(0, 6, (50, 2))
    expected = sum(weight * stats.multivariate_t(mean, shape, dof).pdf(points) for weight, mean, shape, dof in PARTS)
    np.testing.assert_allclose(MIXTURE.log_density(points), np.log(expected))


def test_draws_follow_the_density(rng):
    along = np.array([0.6, 0.8])

    def cdf(x):
        return sum(
            w * stats.t(dof, mean @ along, np.sqrt(along @ shape @ along)).cdf(x) for w, mean, shape, dof in PARTS
        )

    assert stats.kstest(MIXTURE.draw(50_000, rng) @ along, cdf).pvalue > SOUND


def test_refitting_finds_two_clusters(rng):
    points = rng.standard_normal((3000, 2)) + np.outer(rng.random(3000) < 0.25, [10, 0])
    single = StudentMixture.around(np.ones(1), np.zeros((1, 2)), 20 * np.eye(2)[None])
    fitted = single.refitted(points, np.full(3000, 1 / 3000), split=True)
    np.testing.assert_allclose(np.sort(fitted.means[:2, 0]), [0, 10], atol=0.2)


def test_refitting_to_one_heavy_draw_does_not_collapse(rng):
    fitted = MIXTURE.refitted(MIXTURE.draw(100, rng), np.eye(100)[0], split=True)
    assert np.diagonal(fitted.roots, axis1=1, axis2=2).min() > 0.01
