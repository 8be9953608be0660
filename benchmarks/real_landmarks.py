"""How the intervals of landmark fits hold on real femurs, leaving out one person at a time, and on made-up subjects.

MCMC_SHAPE_DATA=... python -m benchmarks.real_landmarks [femurs] [simulated] [--no-discrepancy]
"""

import sys
import time
import warnings

import numpy as np

import mcmc_shape as ms
from benchmarks.femur_data import MODELS, SIX, femurs, model_without, scores
from benchmarks.measuring import femur_model

SUBJECTS, COUNTS = 20, (6, 30, 100)


def clicks(kind, femur, count):
    """Rater 1's clicks or, for 100, random vertices of the registered surface with 0.5 mm of noise."""
    model, marks, places = model_without(kind, femur.person)
    if count < 100:
        return model, ms.CorrespondenceEvaluator(model, marks, femur.clicks.select(SIX) if count == 6 else femur.clicks)
    rng = np.random.default_rng(int(femur.person[1:]))
    ids = rng.choice(len(places), count, replace=False)
    return model, ms.CorrespondenceEvaluator(model, places[ids], rng.normal(femur.registered[ids], 0.5))


def real(discrepancy):
    print("Model | Landmarks | Error, mm | Band | Score, mm | Regions | Trusted | Median CPU s")
    for kind in MODELS:
        for count in (6, 22, 100):
            rows = []
            for femur in femurs():
                model, term = clicks(kind, femur, count)
                start = time.process_time()
                posterior = ms.fit(model, term, seed=0, discrepancy=discrepancy, progress=False)
                seconds, shape = time.process_time() - start, posterior.uncertainty()
                regions = np.nan if kind == "published" else posterior.covers(femur.registered).mean()
                found = scores(femur, shape.points, shape.point_data["std_normal"])
                rows.append([*found, regions, posterior.trusted, seconds])
            error, band, score, regions, trusted, _ = np.mean(rows, axis=0)
            shown = f"{error:.2f} | {band:.0%} | {score:.1f} | {regions:.0%} | {trusted * len(rows):.0f} of {len(rows)}"
            print(kind, count, shown, f"{np.median(rows, axis=0)[-1]:.2f}", sep=" | ", flush=True)


def coverage(model, source, count, shared, discrepancy):
    """`shared` is the std and the length of an error that neighbours share, beside 1 mm of independent noise."""
    rng, scored, shares = np.random.default_rng(count), np.arange(0, model.n_points, 20), []
    for _ in range(SUBJECTS):
        truth, ids = source.sample(rng).points, rng.choice(model.n_points, count, replace=False)
        squares = ((model.mean[ids, None] - model.mean[ids]) ** 2).sum(axis=2)
        cov = np.eye(count) + shared[0] ** 2 * np.exp(-squares / shared[1] ** 2)
        term = ms.CorrespondenceEvaluator(model, ids, truth[ids] + rng.multivariate_normal(np.zeros(count), cov, 3).T)
        posterior = ms.fit(model, term, draws=300, seed=rng, discrepancy=discrepancy, strict=False, progress=False)
        shares.append(posterior.covers(truth[scored], scored).mean())
    return np.mean(shares)


def simulated(discrepancy):
    model, richer = femur_model(51), femur_model(201)
    print("Landmarks", *COUNTS, sep=" | ")
    for name, source, shared, counts in [
        ("The model's own subjects", model, (0, 1), COUNTS),
        ("Subjects of the rank-201 model", richer, (0, 1), COUNTS),
        *((f"Own subjects, 2 mm shared over {length} mm", model, (2, length), [30]) for length in (25, 50, 100)),
    ]:
        shares = (f"{coverage(model, source, count, shared, discrepancy):.0%}" for count in counts)
        print(name, *shares, sep=" | ", flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for name, study in {"femurs": real, "simulated": simulated}.items():
        if name in sys.argv or not {"femurs", "simulated"} & set(sys.argv):
            study("--no-discrepancy" not in sys.argv)
