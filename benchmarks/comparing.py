"""How well evidence tells sides, species and modes apart, and how exact leave-one-out is.

MCMC_SHAPE_DATA=... python -m benchmarks.comparing [sides] [species] [loo] [shafts] [real-shafts] [COUNT]
"""

import csv
import sys
import time
import warnings

import numpy as np
from scipy.special import softmax

import mcmc_shape as ms
from benchmarks.femur_data import SIX, femurs, model_without
from benchmarks.measuring import data_folder
from benchmarks.real_scans import within
from mcmc_shape.geometry.pose import align

FLIP = np.array([-1.0, 1.0, 1.0])
QUIET = {"seed": 0, "strict": False, "progress": False}


def side_cases(count):
    """Four landmarks, chosen at random, of generated subjects and of real femurs."""
    model, marks = ms.datasets.bone()
    for seed in range(count):
        names = np.random.default_rng(seed).choice(marks.names, 4, replace=False).tolist()
        yield (
            "generated",
            model,
            marks,
            ms.datasets.random_subject(model, marks, 2.0, seed).landmarks.select(names),
            2.0,
        )
    for seed, femur in enumerate(femurs()):
        names = np.random.default_rng(seed).choice(SIX, 4, replace=False).tolist()
        yield "real", *model_without("imported", femur.person)[:2], femur.clicks.select(names), None


def sides(count=30):
    rows = {}
    for kind, model, marks, clicks, std in side_cases(count):
        both = {
            "own": (model, marks),
            "other": (ms.mirror_model(model), ms.Landmarks(marks.points * FLIP, marks.names)),
        }
        fits = {
            side: ms.fit(own[0], ms.CorrespondenceEvaluator(*own, clicks, std), **QUIET) for side, own in both.items()
        }
        said = {side: "mirror image" in fit.verdict for side, fit in fits.items()}
        right = ms.compare(fits)["own"]
        gaps = [fits["other"].record.mirror_probability - right, fits["own"].record.mirror_probability - (1 - right)]
        silent = fits["other"].trusted and not said["other"]
        row = silent, not fits["other"].trusted, said["own"], not fits["own"].trusted, right > 0.5, np.abs(gaps).max()
        rows.setdefault(kind, []).append(row)
    print("Subjects | Wrong: unremarked | untrusted | Right: remarked | untrusted | compare is right | Largest gap")
    for kind, table in rows.items():
        print(
            f"{len(table)} {kind}",
            *np.sum(table, axis=0)[:-1].astype(int),
            f"{np.max(table, axis=0)[-1]:.2f}",
            sep=" | ",
        )


def guenons():
    folder = data_folder() / "guenons"
    with (folder / "specimens.csv").open(newline="") as file:
        names = {row["specimen"]: row["species"] for row in csv.DictReader(file)}
    with (folder / "landmarks.csv").open(newline="") as file:
        rows = list(csv.reader(file))[1:]
    labels = np.unique([names[row[0]] for row in rows], return_inverse=True)[1]
    return np.array([row[1:] for row in rows], float).reshape(len(rows), -1, 3), labels


def discriminant(training, labels, specimen):
    """Linear discriminant analysis of aligned coordinates, size included, with Ledoit and Wolf's shrinkage."""
    mean = training[0]
    for _ in range(2):
        aligned = np.array([align(shape, mean).apply(shape) for shape in training])
        mean = aligned.mean(axis=0)
    rows, new = aligned.reshape(len(aligned), -1), align(specimen, mean).apply(specimen).ravel()
    centres = np.array([rows[labels == label].mean(axis=0) for label in np.unique(labels)])
    errors = rows - centres[labels]
    cov = errors.T @ errors / len(errors)
    sphere = np.trace(cov) / len(cov) * np.eye(len(cov))
    noise = (np.mean(np.vecdot(errors, errors) ** 2) - np.sum(cov**2)) / len(errors)
    cov += min(noise / np.sum((cov - sphere) ** 2), 1.0) * (sphere - cov)
    return softmax(-0.5 * np.vecdot(new - centres, np.linalg.solve(cov, (new - centres).T).T))


def quick_fit(term):
    """A wrong species can take long to converge, and its evidence does not need that."""
    posterior = ms.fit(term.model, term, draws=1000, **QUIET)
    return posterior if posterior.diagnostics.worst_rhat <= 1.2 else ms.fit(term.model, term, draws=8000, **QUIET)


def species(count=7):
    """`count` crania of each species are held out, each with another random half of its landmarks."""
    (shapes, labels), rng = guenons(), np.random.default_rng(0)
    held = np.column_stack([rng.permutation(np.flatnonzero(labels == own))[:count] for own in range(6)]).ravel()
    rest = np.setdiff1d(np.arange(len(shapes)), held)
    models, found = [ms.build_model(shapes[rest[labels[rest] == own]]) for own in range(6)], {"compare": [], "LDA": []}
    for row in held:
        ids, start = np.sort(rng.choice(shapes.shape[1], shapes.shape[1] // 2, replace=False)), time.process_time()
        fits = [quick_fit(ms.CorrespondenceEvaluator(own, ids, shapes[row, ids])) for own in models]
        found["compare"].append(list(ms.compare(dict(enumerate(fits))).values()))
        found["LDA"].append(discriminant(shapes[rest][:, ids], labels[rest], shapes[row, ids]))
        shown = (f"{name} {np.round(own[-1], 4).tolist()}" for name, own in found.items())
        print(labels[row], *shown, f"{time.process_time() - start:.1f} s", file=sys.stderr, flush=True)
    print("Method | Right | Mean confidence | Brier score | Right of those over 90%")
    for name, table in found.items():
        table, truth = np.array(table), np.eye(6)[labels[held]]
        right, sure = table.argmax(axis=1) == labels[held], table.max(axis=1) > 0.9
        brier = ((table - truth) ** 2).sum(axis=1).mean()
        shown = f"{right.sum()} of {len(right)}", f"{table.max(axis=1).mean():.0%}", f"{brier:.3f}"
        print(name, *shown, f"{right[sure].sum()} of {sure.sum()}", sep=" | ")


def loo(count=13):
    import arviz_stats

    from mcmc_shape.posterior.held_out import HeldOut

    rows = []
    for femur in femurs()[:count]:
        model, marks, _ = model_without("imported", femur.person)
        posterior = ms.fit(model, ms.CorrespondenceEvaluator(model, marks, femur.clicks.select(SIX)), **QUIET)
        exact, tree = ms.leave_one_out(posterior).elpd_i, posterior.to_arviz()
        ours, values = arviz_stats.loo(tree, pointwise=True), tree.log_likelihood["landmarks"].values
        values[:] = HeldOut(posterior.landmarks).log_densities(posterior.samples).reshape(values.shape)
        plain = arviz_stats.loo(tree, pointwise=True)
        rows.append([[abs(own.elpd_i - exact), own.pareto_k] for own in (ours, plain)])
    print("Log likelihood | Median error | Largest | Pareto k over 0.7")
    for name, (errors, ks) in zip(["to_arviz", "given the subject"], np.moveaxis(rows, 0, 2), strict=True):
        print(name, f"{np.median(errors):.2f}", f"{errors.max():.2f}", f"{(ks > 0.7).sum()} of {ks.size}", sep=" | ")


def cover(cases):
    rows = []
    for model, scan, truth in cases:
        start, ids = time.process_time(), np.arange(0, model.n_points, model.n_points // 60)
        posterior = ms.fit(model, ms.SurfaceEvaluator(model, scan), draws=100, **QUIET)
        places = posterior.alternatives() or [(1.0, posterior.mean_shape())]
        errors = [np.linalg.norm(shape.points - truth, axis=1).mean() for _, shape in places]
        flagged = bool(posterior.record.conflicts) or not posterior.record.is_weighed
        rows.append([posterior.covers(truth[ids], ids).mean(), len(places) > 1, flagged, min(errors)])
        shown = (f"{share:.2f}: {error:.0f} mm" for (share, _), error in zip(places, errors, strict=True))
        print(
            f"{rows[-1][0]:.0%}", flagged, *shown, f"{time.process_time() - start:.1f} s", file=sys.stderr, flush=True
        )
    regions, several, flagged, errors = np.array(rows).T
    print("Shafts | Regions | Several modes | Flagged | Regions of the rest | Nearest mode, median mm | Largest")
    shown = f"{regions.mean():.0%}", int(several.sum()), int(flagged.sum()), f"{regions[flagged == 0].mean():.0%}"
    print(len(rows), *shown, f"{np.median(errors):.1f}", f"{errors.max():.1f}", sep=" | ")


def shafts(count=50):
    """The middle 140 mm of generated subjects, with no landmarks."""
    model, marks = ms.datasets.bone()
    cells = model.cells[(np.abs(model.mean[:, 2]) < 70)[model.cells].all(axis=1)]
    truths = (ms.datasets.random_subject(model, marks, seed=seed).shape.points for seed in range(count))
    cover((model, ms.Mesh(truth, cells), truth) for truth in truths)


def real_shafts(count=13):
    """The middle 30% of real femurs."""

    def case(femur):
        cells = femur.scan.cells[within(femur, femur.scan.points, (0.35, 0.65))[femur.scan.cells].all(axis=1)]
        return model_without("imported", femur.person)[0], ms.Mesh(femur.scan.points, cells), femur.registered

    cover(map(case, femurs()[:count]))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    studies = {"sides": sides, "species": species, "loo": loo, "shafts": shafts, "real-shafts": real_shafts}
    for name in [own for own in studies if own in sys.argv] or studies:
        studies[name](*[int(own) for own in sys.argv if own.isdigit()])
