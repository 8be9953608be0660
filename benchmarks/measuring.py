"""The measure of speed that the sampler benchmarks share, and the femur problems' common parts."""

import os
import time
from pathlib import Path

import numpy as np
from arviz_stats.base import array_stats

import mcmc_shape as ms

CHAINS = 4
TRANSLATION_STD, ROTATION_STD = 50.0, 0.1
HEADER = f"{'':52}{'CPU s':>9}{'ESS':>9}{'R-hat':>8}{'ESS/s':>10}{'max z':>7}"


def data_folder():
    return Path(os.environ["MCMC_SHAPE_DATA"])


def femur(name):
    return data_folder() / "femur" / name


def femur_model(rank):
    return ms.read_model(femur(f"femur_gp_model_{rank - 1}-components.h5"))


def prior_stds(model):
    """Of the vector (translation, Euler angles, coefficients) that the peers sample."""
    return np.array([TRANSLATION_STD] * 3 + [ROTATION_STD] * 3 + [1.0] * model.rank)


def euler_matrix(phi, theta, psi, functions=np):
    """Rz(φ)·Ry(θ)·Rx(ψ) as nested lists, so that it serves numbers, arrays and symbols alike."""
    (a, b, c), (d, e, f) = ([function(x) for x in (phi, theta, psi)] for function in (functions.cos, functions.sin))
    return [
        [a * b, a * e * f - d * c, a * e * c + d * f],
        [d * b, d * e * f + a * c, d * e * c - a * f],
        [-e, b * f, b * c],
    ]


def fitted(model, make_evaluators, **options):
    """A sampler for `measure`, which builds its evaluators inside the timing. The model is taken at its word."""

    def sample(seed):
        prior = ms.PriorEvaluator(model, TRANSLATION_STD, ROTATION_STD)
        settings = {"prior": prior, "discrepancy": False, **options}
        posterior = ms.fit(model, *make_evaluators(), seed=seed, progress=False, **settings)
        return posterior.translation, posterior.rotation, posterior.coefficients

    return sample


def nuts(compiled, tune, draws, *, low_rank):
    """A sampler for `measure`: nutpie on a compiled model whose one variable is x."""
    import nutpie

    options = {"tune": tune, "draws": draws, "chains": CHAINS, "cores": 1, "low_rank_modified_mass_matrix": low_rank}
    return lambda seed: nutpie.sample(compiled, seed=seed, progress_bar=False, **options).posterior.x.values


def measure(name, sample, *, repeats=1, answer=None, rehearse=False):
    """Print and return the median of least ESS per CPU second.

    `sample(seed)` gives (chain, draw, parameter), or a tuple of such.

    `answer` holds the known means and sds of the first parameters, and its own error in sds. The last column is
    the worst miss of those means, in standard errors. A rehearsal leaves imports and compilation out.
    """
    if rehearse:
        sample(99)
    rows = []
    for seed in range(repeats):
        start = time.process_time()
        draws = sample(seed)
        seconds = time.process_time() - start
        draws = np.concatenate(draws, axis=-1) if isinstance(draws, tuple) else draws
        draws = np.ascontiguousarray(np.moveaxis(draws, -1, 0))
        bulk = array_stats.ess(draws, method="bulk")
        ess = min(bulk.min(), array_stats.ess(draws, method="tail", prob=(0.05, 0.95)).min())
        z = np.nan
        if answer is not None:
            means, sds, error = answer
            gaps = (draws[: len(means)].mean(axis=(1, 2)) - means) / sds
            z = np.abs(gaps / np.sqrt(1 / bulk[: len(means)] + error**2)).max()
        rows.append((ess / seconds, seconds, ess, array_stats.rhat(draws).max(), z))
    speed, seconds, ess, rhat, z = sorted(rows)[len(rows) // 2]
    shown = "" if np.isnan(z) else f"{z:.1f}"
    print(f"{name:52}{seconds:9.3f}{ess:9,.0f}{rhat:8.3f}{speed:10,.0f}{shown:>7}", flush=True)
    return speed
