"""Six landmarks on the femur, beside nutpie, emcee and a plain NumPy loop; then harder landmark problems.

MCMC_SHAPE_DATA=... python -m benchmarks.landmarks [--no-peers]
"""

import argparse
import itertools
import math
import time
import tracemalloc

import numpy as np
from scipy.spatial.transform import Rotation

import mcmc_shape as ms
from benchmarks.measuring import CHAINS, HEADER, euler_matrix, femur, femur_model, fitted, measure, nuts, prior_stds

IDS, STD, DRAWS = [415, 524, 620, 1363, 1524, 1244], 3.0, 2000
ANSWER = (
    np.array([22.57, 24.45, 23.63, -0.0315, -0.0050, -0.0077, 0.304, 1.154]),
    np.array([2.64, 2.55, 6.34, 0.0508, 0.0123, 0.0124, 0.896, 0.612]),
    0.003,
)


def marginal(model):
    """The landmarks' mean about the rotation centre, and their basis."""
    return model.mean[IDS] - model.center, model.basis[IDS].reshape(-1, model.rank)


def with_nutpie(model, target):
    import nutpie
    import pymc
    import pytensor.tensor as pt

    mean, basis = marginal(model)
    with pymc.Model() as graph:
        x = pymc.Normal("x", 0, prior_stds(model))
        turn = pt.stacklists(euler_matrix(x[3], x[4], x[5], pt))
        points = (mean + (basis @ x[6:]).reshape(mean.shape)) @ turn.T + model.center + x[:3]
        pymc.Normal("landmarks", points, STD, observed=target)
    compiled = nutpie.compile_pymc_model(graph, default_initialization_strategy="prior")
    return {name: nuts(compiled, 400, DRAWS, low_rank=name == "low-rank") for name in ("diagonal", "low-rank")}


def with_emcee(model, target):
    """Each walker counts as a chain, which flatters it, and the walkers start in the posterior."""
    import emcee

    (mean, basis), stds = marginal(model), prior_stds(model)
    walkers = 2 * len(stds) + 2
    draws = fitted(model, lambda: [ms.CorrespondenceEvaluator(model, IDS, target, STD)], draws=walkers)(0)
    starts = np.concatenate(draws, axis=-1)[0]

    def log_densities(x):
        turns = np.transpose(euler_matrix(*x[:, 3:6].T), (2, 1, 0))
        points = (mean + (x[:, 6:] @ basis.T).reshape(-1, *mean.shape)) @ turns + model.center + x[:, None, :3]
        return -0.5 * (((points - target) / STD) ** 2).sum(axis=(1, 2)) - 0.5 * ((x / stds) ** 2).sum(axis=1)

    def sample(seed):
        sampler = emcee.EnsembleSampler(walkers, len(stds), log_densities, moves=emcee.moves.DEMove(), vectorize=True)
        jitter = 0.01 * stds[3] * np.random.default_rng(seed).standard_normal(starts.shape)
        sampler.run_mcmc(starts + jitter, 400, thin_by=20)
        return sampler.get_chain().swapaxes(0, 1)

    return sample


def plain_chain(model, target, seed):
    """The tutorial's mixture, as one would write it without a library."""
    (mean, basis), stds, rng = marginal(model), prior_stds(model), np.random.default_rng(seed)
    offsets = target - model.center

    def log_density(x):
        turn = np.array(euler_matrix(*x[3:6], math))
        errors = (mean + (basis @ x[6:]).reshape(mean.shape)) @ turn.T + x[:3] - offsets
        return -0.5 * np.sum((errors / STD) ** 2) - 0.5 * np.sum((x / stds) ** 2)

    x = np.zeros(len(stds))
    value = log_density(x)
    while True:
        pick = rng.random()
        part, std = (slice(6, None), 0.1) if pick < 0.6 else (slice(3, 6), 0.01) if pick < 0.8 else (slice(3), 1.0)
        candidate = x.copy()
        candidate[part] += std * rng.standard_normal(len(x[part]))
        new_value = log_density(candidate)
        if np.log(rng.random()) < new_value - value:
            x, value = candidate, new_value
        yield x


def composed_chain(model, target, seed):
    """The same chain from public parts, with the tutorial's caches and logger."""
    prior, clicks = ms.PriorEvaluator(model, 50.0, 0.1), ms.CorrespondenceEvaluator(model, IDS, target, STD)
    moves = ms.ShapeUpdateProposal(0.1), ms.RotationUpdateProposal(0.01), ms.TranslationUpdateProposal(1.0)
    engine = ms.MetropolisHastings(
        ms.MixtureProposal(zip((0.6, 0.2, 0.2), moves, strict=True)),
        ms.ProductEvaluator(ms.CachedEvaluator(prior), ms.CachedEvaluator(clicks)),
    )
    return engine.iterator(ms.Sample.initial(model), ms.AcceptRejectLogger(), seed=seed)


def step_rates(model, target, steps=10_000):
    """The best of five turns each, taken alternately."""
    rates = {plain_chain: 0.0, composed_chain: 0.0}
    for seed, chain in itertools.product(range(5), rates):
        start = time.process_time()
        list(itertools.islice(chain(model, target, seed), steps))
        rates[chain] = max(rates[chain], steps / (time.process_time() - start))
    print(f"Steps a second: plain loop {rates[plain_chain]:,.0f}, composed chain {rates[composed_chain]:,.0f}")


def beside_peers(model, target, peers):
    answer = ANSWER if model.rank == 51 else None

    def ours(name, **options):
        sample = fitted(model, lambda: [ms.CorrespondenceEvaluator(model, IDS, target, STD)], **options)
        return measure(name, sample, repeats=3, answer=answer, rehearse=True)

    speeds = {draws: ours(f"fit, {draws:,} draws a chain", draws=draws) for draws in (DRAWS, 10 * DRAWS)}
    ours("fit, until converged (its ESS checks included)")
    step_rates(model, target)
    if not peers:
        return
    samplers = with_nutpie(model, target).items()
    best = max(measure(f"nutpie, {name}", sample, repeats=3, answer=answer) for name, sample in samplers)
    measure("emcee", with_emcee(model, target), answer=answer)

    def loop(seed):
        chains = (plain_chain(model, target, CHAINS * seed + chain) for chain in range(CHAINS))
        return np.array([list(itertools.islice(chain, 5000, 55_000, 10)) for chain in chains])

    measure("plain NumPy loop", loop, answer=answer)
    print("Times nutpie:", ", ".join(f"{speed / best:.0f} with {draws:,} draws" for draws, speed in speeds.items()))


def harder(model, rng):
    """Subjects from the model, in a random pose, with the default prior."""
    truth = Rotation.random(rng=rng).apply(model.instance(rng.standard_normal(model.rank))) + 100
    for count, noise in itertools.product((6, 60, 600), ("known", "inferred", "anisotropic")):
        ids = IDS if count == 6 else rng.choice(model.n_points, count, replace=False)
        roots = Rotation.random(count, rng=rng).as_matrix() * ([1, 2, 5] if noise == "anisotropic" else STD)
        target = truth[ids] + (roots @ rng.standard_normal((count, 3, 1)))[..., 0]
        given = {"known": {"std": STD}, "inferred": {}, "anisotropic": {"cov": roots @ roots.mT}}[noise]

        def evaluators(ids=ids, target=target, given=given):
            return [ms.CorrespondenceEvaluator(model, ids, target, **given)]

        measure(f"{count} landmarks, {noise} noise", fitted(model, evaluators, prior=None, draws=DRAWS), rehearse=True)


def dense(rng, points=50_000, rank=200):
    mean = rng.normal(0, [30, 30, 120], (points, 3))
    model = ms.ShapeModel(mean, rng.normal(0, 0.3, (points, 3, rank)))
    target = model.instance(rng.standard_normal(rank))[IDS] + rng.normal(0, STD, (len(IDS), 3))
    sample = fitted(model, lambda: [ms.CorrespondenceEvaluator(model, IDS, target, STD)], draws=DRAWS)
    measure(f"\n{points:,} points, rank {rank}".ljust(53), sample, repeats=3, rehearse=True)
    posterior = ms.fit(model, ms.CorrespondenceEvaluator(model, IDS, target, STD), seed=0)
    tracemalloc.start()
    start = time.process_time()
    posterior.uncertainty()
    peak = tracemalloc.get_traced_memory()[1]
    print(f"Its per-vertex summary: {time.process_time() - start:.1f} s and {peak / 1e6:.0f} MB")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--no-peers", action="store_true", help="time only mcmc_shape")
    peers, target = not parser.parse_args().no_peers, ms.read_landmarks(femur("femur_target.json")).points
    for rank in (51, 201):
        print(f"\nRank {rank}\n{HEADER}")
        beside_peers(femur_model(rank), target, peers)
        harder(femur_model(rank), np.random.default_rng(0))
    dense(np.random.default_rng(0))


if __name__ == "__main__":
    main()
