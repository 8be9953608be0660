"""Coverage of landmark fits when the model has no residual and cannot quite represent the subject.

MCMC_SHAPE_DATA=... python -m benchmarks.misfit
"""

import numpy as np

import mcmc_shape as ms
from benchmarks.measuring import femur_model

SUBJECTS, STD, COUNTS = 40, 0.5, (6, 20, 30, 50, 100, 600)


def coverage(model, source, count, prior):
    rng, scored, shares = np.random.default_rng(count), np.arange(0, model.n_points, 20), []
    for _ in range(SUBJECTS):
        truth, ids = source.sample(rng).points, rng.choice(model.n_points, count, replace=False)
        clicks = ms.CorrespondenceEvaluator(model, ids, rng.normal(truth[ids], STD))
        posterior = ms.fit(model, clicks, prior=prior, draws=300, seed=rng, strict=False, progress=False)
        shares.append(posterior.covers(truth[scored], scored).mean())
    return np.mean(shares)


def main():
    model, richer = femur_model(51), femur_model(201)
    print("Landmarks", *COUNTS, sep=" | ")
    for name, source, prior in [
        ("Rank-201 subjects", richer, None),
        ("The same with an explicit prior", richer, ms.PriorEvaluator(model)),
        ("The model's own subjects", model, None),
    ]:
        print(name, *(f"{coverage(model, source, count, prior):.0%}" for count in COUNTS), sep=" | ", flush=True)


if __name__ == "__main__":
    main()
