"""Small landmark problems with exact posterior draws, worked out with none of the package's maths."""

from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np
from scipy import linalg, stats
from scipy.spatial import ConvexHull
from scipy.spatial.transform import Rotation

import mcmc_shape as ms
from mcmc_shape.inference.problem import DEFAULT_SCALE_STD

NOISE_PRIOR = stats.lognorm(0.7)


@cache
def blob(dim=3, rank=12, noise_variance=0.0):
    """A closed, convex model of 20 points and radius about 10, away from the origin, with a skewed basis."""
    rng = np.random.default_rng(dim)
    sphere = rng.standard_normal((20, dim))
    sphere /= np.linalg.norm(sphere, axis=1, keepdims=True)
    cells = ConvexHull(sphere).simplices
    inward = np.linalg.det(sphere[cells]) < 0
    cells[inward, :2] = cells[inward, 1::-1]
    basis = 0.5 * rng.standard_normal((20, dim, rank)) / np.sqrt(1 + np.arange(rank))
    mean = sphere * [14, 9, 7][:dim] + [5, -3, 8][:dim]
    return ms.ShapeModel(mean, basis, cells, noise_variance=noise_variance)


def rotation_matrices(angles):
    """Scalismo's rotations for angles (b, 3) or (b, 1), by SciPy."""
    dim = 2 if angles.shape[1] == 1 else 3
    padded = np.pad(angles, [(0, 0), (0, 3 - angles.shape[1])])
    return Rotation.from_euler("ZYX", padded).as_matrix()[:, :dim, :dim]


@dataclass(frozen=True, eq=False)
class LandmarkProblem:
    """The first `count` vertices of `blob`, seen on a random subject with noise `std` or `cov`.

    If `inferred`, the fit has NOISE_PRIOR for `std`. Given rotation, scale and noise, the rest is Gaussian and
    integrates out. Those few numbers are drawn by rejection, which suits any posterior with one mode.
    """

    dim: int = 3
    count: int = 5
    std: object = 1.0
    cov: object = None
    observed: object = None
    inferred: bool = False
    noise_variance: float = 0.0
    translation_std: float | None = None
    rotation_std: float | None = None
    scale_std: float | None = None
    fixed: bool = False

    @property
    def model(self):
        return blob(self.dim, noise_variance=self.noise_variance)

    @property
    def ids(self):
        return np.arange(self.count)

    @cached_property
    def pose(self):
        """The subject's true pose."""
        angles = [0.3, -0.2, 0.25] if self.dim == 3 else [0.3]
        return ms.Pose([2.0, -1.0, 1.5][: self.dim], angles, self.model.center)

    @cached_property
    def seen(self):
        rng = np.random.default_rng(7)
        shape = self.model.mean + self.model.basis @ rng.standard_normal(self.model.rank)
        cov = self._noise + self.noise_variance * np.eye(len(self._noise))
        noise = rng.multivariate_normal(np.zeros(len(cov)), cov).reshape(self.count, self.dim)
        return self.pose.apply(shape[self.ids]) + noise

    @cached_property
    def prior(self):
        return ms.PriorEvaluator(self.model, self.translation_std, self.rotation_std, self.scale_std)

    @cached_property
    def clicks(self):
        std = NOISE_PRIOR if self.inferred else None if self.cov is not None else self.std
        return ms.CorrespondenceEvaluator(self.model, self.ids, self.seen, std, cov=self.cov, observed=self.observed)

    @property
    def target(self):
        return ms.ProductEvaluator(self.prior, self.clicks)

    @property
    def options(self):
        """What `fit` and `find_mode` need beside the model and `clicks`."""
        return {"prior": self.prior, "pose": self.pose if self.fixed else "free", "discrepancy": False}

    @cached_property
    def laplace(self):
        return ms.find_mode(self.model, self.clicks, **self.options).laplace

    def fit(self, **options):
        return ms.fit(self.model, self.clicks, **{"seed": 0, **self.options, **options})

    @property
    def exact_draws(self):
        """A few thousand independent Samples of the posterior."""
        return self._exact

    @cached_property
    def _noise(self):
        """The covariance of all coordinates."""
        stds = np.reshape(self.std, (-1, 1, 1))
        blocks = stds**2 * np.eye(self.dim) if self.cov is None else self.cov
        return linalg.block_diag(*np.broadcast_to(blocks, (self.count, self.dim, self.dim)))

    @cached_property
    def _basis(self):
        """The modes at the landmarks, then the model's own residual there, in the order of a sample's extras."""
        basis, unknowns = self.model.basis[self.ids], self.laplace.chart.origin.unknowns
        if not self.noise_variance:
            return basis
        fields = unknowns.basis(self.clicks.part)
        np.testing.assert_allclose(fields @ fields.T, self.noise_variance * np.eye(self.count), atol=1e-9)
        return np.dstack([basis, np.einsum("ab,km->kabm", np.eye(self.dim), fields).reshape(self.count, self.dim, -1)])

    @cached_property
    def _exact(self):
        rng = np.random.default_rng(1)
        # Angles, log scale and log variance; those that are not free keep these values.
        n_angles = len(self.pose.rotation)
        free = np.array([not self.fixed] * n_angles + [self.scale_std is not None, self.inferred])
        centre = np.array([*self.pose.rotation, 0.0, 0.0])
        mean, spread = centre[free], np.diag([0.1] * n_angles + [0.05, 1.0])[np.ix_(free, free)]
        for count in (2000, 2000, 24_000) if free.any() else (4000,):
            settings, log_cover = np.tile(centre, (count, 1)), 0.0
            if free.any():
                cover = stats.multivariate_t(mean, spread, df=3)
                settings[:, free] = drawn = cover.rvs(count, rng).reshape(count, -1)
                log_cover = cover.logpdf(drawn)
            log_density, centres, factors = self._integrated(settings)
            weights = np.exp(log_density - log_cover - (log_density - log_cover).max())
            if free.any():
                mean, spread = weights @ drawn / weights.sum(), np.atleast_2d(np.cov(drawn.T, aweights=weights))
        kept = np.flatnonzero(rng.random(count) < weights)[:4000]
        assert len(kept) > 1500, f"only {len(kept)} exact draws: the cover is too poor"
        whitened = centres[kept] + rng.standard_normal(centres[kept].shape)
        values, settings = np.linalg.solve(factors[kept].mT, whitened)[..., 0], settings[kept]
        translation = np.tile(self.pose.translation, (len(kept), 1)) if self.fixed else values[:, : self.dim]
        coefficients, residual = np.hsplit(values[:, -self._basis.shape[2] :], [self.model.rank])
        extras = np.hstack([settings[:, -1:][:, : self.inferred] / 2 / NOISE_PRIOR.args[0], residual])
        rest = np.exp(settings[:, -2]), extras, self.laplace.chart.origin.unknowns
        return ms.Samples(translation, settings[:, :-2], coefficients, self.model.center, *rest)

    def _integrated(self, settings):
        """The settings' log density; and for (translation, coefficients), L⁻¹·pull and the precision's factor L."""
        model, count, dim = self.model, len(settings), self.dim
        angles, log_scale, log_variance = settings[:, :-2], *np.clip(settings[:, -2:], [-3, -12], [3, 12]).T
        matrices = rotation_matrices(angles) * np.exp(log_scale)[:, None, None]
        design = matrices[:, None] @ self._basis
        errors = self.seen - model.center - (model.mean[self.ids] - model.center) @ matrices.mT
        prior = np.ones(self._basis.shape[2])
        if self.fixed:
            errors -= self.pose.translation
        else:
            design = np.concatenate([np.broadcast_to(np.eye(dim), (count, self.count, dim, dim)), design], axis=3)
            prior = np.concatenate([np.full(dim, (self.translation_std or np.inf) ** -2), prior])
        rows = np.arange(self.count * dim) if self.observed is None else np.flatnonzero(self.observed)
        noise = np.eye(len(rows)) if self.inferred else self._noise[np.ix_(rows, rows)]
        whitener = np.linalg.inv(np.linalg.cholesky(noise)) * np.exp(-log_variance / 2)[:, None, None]
        design = whitener @ design.reshape(count, -1, len(prior))[:, rows]
        errors = whitener @ errors.reshape(count, -1, 1)[:, rows]
        factors = np.linalg.cholesky(design.mT @ design + np.diag(prior))
        centres = np.linalg.solve(factors, design.mT @ errors)
        total = 0.5 * ((centres**2).sum(axis=(1, 2)) - (errors**2).sum(axis=(1, 2)) - len(rows) * log_variance)
        total -= np.log(np.diagonal(factors, axis1=1, axis2=2)).sum(axis=1)
        total -= 0.5 * (log_scale / (self.scale_std or 1)) ** 2
        if self.rotation_std:
            total -= 0.5 * (angles**2).sum(axis=1) / self.rotation_std**2
        elif dim == 3:
            total += np.log(np.abs(np.cos(angles[:, 1])))
        possible = (np.abs(angles) < [np.pi, np.pi / 2, np.pi][: angles.shape[1]]).all(axis=1)
        if self.inferred:
            total += stats.norm.logpdf(log_variance / 2, 0, NOISE_PRIOR.args[0])
        return np.where(possible, total, -np.inf), centres, factors


_TILT = Rotation.from_rotvec([0.4, -0.7, 0.5]).as_matrix()
_SKEWED = _TILT @ np.diag([0.1, 1.0, 9.0]) @ _TILT.T
_PARTLY = np.ones((7, 3), dtype=bool)
_PARTLY[[0, 1, 1, 4], [0, 1, 2, 2]] = False

PLAIN = LandmarkProblem()
FIXED = LandmarkProblem(fixed=True)
REGIMES = {
    "flat prior": PLAIN,
    "normal prior": LandmarkProblem(translation_std=1.0, rotation_std=0.2),
    "three landmarks, wide prior": LandmarkProblem(count=3, std=1.2, translation_std=20.0, rotation_std=0.7),
    "one std each": LandmarkProblem(std=np.array([0.3, 0.6, 1.0, 2.0, 3.0])),
    "anisotropic": LandmarkProblem(cov=_SKEWED),
    "missing coordinates": LandmarkProblem(count=7, cov=_SKEWED, observed=_PARTLY, translation_std=3.0),
    "inferred": LandmarkProblem(count=8, inferred=True),
    "inferred above the model's noise": LandmarkProblem(count=8, std=0.4, inferred=True, noise_variance=0.5),
    "model noise": LandmarkProblem(noise_variance=0.8),
    "scale": LandmarkProblem(std=1.5, scale_std=DEFAULT_SCALE_STD, translation_std=1.0),
    "2D": LandmarkProblem(dim=2, count=3, std=2.0),
    "2D, scale, inferred": LandmarkProblem(dim=2, count=9, inferred=True, scale_std=0.2, rotation_std=0.5),
    "fixed pose": FIXED,
    "fixed pose, anisotropic": replace(FIXED, cov=_SKEWED, count=3),
    "fixed pose, scale, inferred": replace(FIXED, count=8, inferred=True, scale_std=0.3),
}
