"""The femur fitted to a surface, beside hand-tuned Hamiltonian Monte Carlo and nutpie; then other settings.

MCMC_SHAPE_DATA=... python -m benchmarks.surfaces [--no-peers]
"""

import argparse

import igl
import numpy as np

import mcmc_shape as ms
from benchmarks.measuring import CHAINS, HEADER, euler_matrix, femur, femur_model, fitted, measure, nuts, prior_stds

STD, DRAWS = 2.0, 400
ANSWER = (
    np.array([23.42, 24.56, 26.01, -0.0135, -0.0054, -0.0025, 0.034, 1.226]),
    np.array([1.56, 1.57, 4.48, 0.0263, 0.0091, 0.0093, 0.747, 0.410]),
    0.02,
)


class PeerDensity:
    """The same density in plain NumPy, of x = (translation, Euler angles, coefficients), with libigl's tree."""

    def __init__(self, model, target):
        self.mean, self.basis = model.mean[::4] - model.center, model.basis[::4].reshape(-1, model.rank)
        self.center, self.stds, self.target = model.center, prior_stds(model), target
        self.tree = igl.AABB()
        self.tree.init(target.points, target.cells)

    def _posed(self, x):
        turn = np.array(euler_matrix(*x[3:6]))
        arms = (self.mean + (self.basis @ x[6:]).reshape(-1, 3)) @ turn.T
        points = arms + self.center + x[:3]
        gaps = self.tree.squared_distance(self.target.points, self.target.cells, points)[2] - points
        # The world's axes about which each Euler angle turns.
        axes = np.array([[0, 0, 1], [-np.sin(x[3]), np.cos(x[3]), 0], turn[:, 0]])
        return turn, arms, gaps, axes

    def __call__(self, x):
        turn, arms, gaps, axes = self._posed(x)
        forces, moments = gaps / STD**2, arms.T @ gaps / STD**2
        torque = (moments - moments.T)[[1, 2, 0], [2, 0, 1]]
        gradient = np.concatenate([forces.sum(axis=0), axes @ torque, (forces @ turn).ravel() @ self.basis])
        return -0.5 * (np.vdot(gaps, forces) + np.sum((x / self.stds) ** 2)), gradient - x / self.stds**2

    def curvature(self, x):
        turn, arms, gaps, axes = self._posed(x)
        normals = gaps / np.maximum(np.linalg.norm(gaps, axis=1, keepdims=True), 1e-12)
        by_shape = ((normals @ turn)[:, None] @ self.basis.reshape(len(arms), 3, -1))[:, 0]
        design = np.hstack([normals, np.cross(arms, normals) @ axes.T, by_shape]) / STD
        return design.T @ design + np.diag(self.stds**-2)

    def laplace(self):
        """The mode, by Gauss-Newton from the matched centroids, and a root of the covariance there."""
        x = np.zeros(len(self.stds))
        x[:3] = self.target.points.mean(axis=0) - self.center
        for _ in range(30):
            x += 0.7 * np.linalg.solve(self.curvature(x), self(x)[1])
        return x, np.linalg.inv(np.linalg.cholesky(self.curvature(x)))


def baseline(model, target, steps=6, step=0.35):
    """Leapfrog HMC, whitened at the mode. Its step is given, so it spends nothing on tuning."""

    def chain(density, mode, root, rng):
        position = rng.standard_normal(len(mode))
        value, gradient = density(mode + position @ root)
        for _ in range(DRAWS + 20):
            size, momentum = step * rng.uniform(0.8, 1.2), rng.standard_normal(len(mode))
            energy, moved, new_gradient = value - 0.5 * momentum @ momentum, position, gradient
            for _ in range(steps):
                momentum = momentum + 0.5 * size * (root @ new_gradient)
                moved = moved + size * momentum
                new_value, new_gradient = density(mode + moved @ root)
                momentum = momentum + 0.5 * size * (root @ new_gradient)
            if np.log(rng.random()) < new_value - 0.5 * momentum @ momentum - energy:
                position, value, gradient = moved, new_value, new_gradient
            yield mode + position @ root

    def sample(seed):
        density, rng = PeerDensity(model, target), np.random.default_rng(seed)
        mode, root = density.laplace()
        return np.array([list(chain(density, mode, root, rng))[20:] for _ in range(CHAINS)])

    return sample


def with_nutpie(model, target):
    """Started in the posterior, which flatters it."""
    from nutpie.compiled_pyfunc import from_pyfunc

    density = PeerDensity(model, target)
    mode, root = density.laplace()
    compiled = from_pyfunc(
        len(mode),
        lambda: density,
        lambda *_: lambda x: {"x": x.copy()},
        [np.dtype(np.float64)],
        [mode.shape],
        ["x"],
        make_initial_point_fn=lambda seed: mode + np.random.default_rng(seed).standard_normal(len(mode)) @ root,
    )
    return nuts(compiled, 300, DRAWS, low_rank=True)


def compare(model, target, peers):
    answer, every_fourth = ANSWER if model.rank == 51 else None, np.arange(0, model.n_points, 4)

    def ours(name, settings, **options):
        sample = fitted(model, lambda: [ms.SurfaceEvaluator(model, target, **settings)], **options)
        return measure(name, sample, repeats=3, answer=answer if settings is plain else None)

    plain = {"std": STD, "point_ids": every_fourth}
    for direction in ("model_to_target", "target_to_model"):
        fitted(model, lambda own=direction: [ms.SurfaceEvaluator(model, target, **plain, direction=own)], draws=1)(0)
    speeds = {draws: ours(f"fit, {draws:,} draws a chain", plain, draws=draws) for draws in (DRAWS, 5 * DRAWS)}
    if peers:
        best = max(
            measure(
                f"baseline, {steps} steps of {step}", baseline(model, target, steps, step), repeats=3, answer=answer
            )
            for steps, step in ((6, 0.35), (7, 0.25))
        )
        measure("nutpie, low-rank", with_nutpie(model, target), answer=answer)
        print(
            "Times the baseline:", ", ".join(f"{own / best:.1f} with {draws:,} draws" for draws, own in speeds.items())
        )
    ours("target to model, from every fourth target vertex", {**plain, "direction": "target_to_model"}, draws=DRAWS)
    ours("default settings, until converged", {}, prior=None, discrepancy=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--no-peers", action="store_true", help="time only mcmc_shape")
    peers, target = not parser.parse_args().no_peers, ms.read_mesh(femur("femur_target.stl"))
    for rank in (51, 201):
        print(f"\nRank {rank}\n{HEADER}")
        compare(femur_model(rank), target, peers)


if __name__ == "__main__":
    main()
