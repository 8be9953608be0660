"""The three experiments of the ALSSM supplement, on the lumbar set.

python -m benchmarks.supplement      # needs torch, and the third-party test data in MCMC_SHAPE_DATA

It prints the tables, and writes the figures and the ten U-nets, which a later run reuses, to --out.
"""

import argparse
import math
from collections import defaultdict
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from scipy.signal import find_peaks

import mcmc_shape as ms
from benchmarks import outline_data as data

FOLDS, LATENT_DIMS = 10, (2, 4, 8, 12)
VARIANCE, GAMMA = 9.0, 4.0
PLAIN = {"prior_weight": 0.0, "cap": math.inf, "midpoints": False}
# Each method's kind of model, and its options for `adapt`.
METHODS = {
    "E1": ("latent", {**PLAIN, "energy": "E1"}),
    "E0": ("latent", PLAIN),
    "E0, σ² counted for each point": ("latent", {**PLAIN, "variance_weight": 2.0 * data.POINTS_PER_BONE}),
    "PCA": ("linear", PLAIN),
    "defaults": ("latent", {}),
}
COLOURS = ("#0072B2", "#D55E00", "#CC79A7", "#000000", "#009E73")


def slices(out):
    """Figure 1: do (1) and (2) peak in the same places? Along the row and the column through each vertebra's middle."""
    shifts, counts = defaultdict(list), defaultdict(int)
    figure = Figure(figsize=(10, 6), layout="constrained")
    axes = dict(zip(["row", "column"], figure.subplots(2, 3), strict=True))
    for index, subject in enumerate(data.lumbar()):
        likelihood = ms.MarginalLikelihood(data.potential_of(subject, "true", None), GAMMA)
        for bone, middle in enumerate(subject.bones.mean(axis=1)):
            for axis, name in enumerate(axes):
                line = np.tile(middle, (893, 1))
                line[:, axis] = places = np.linspace(0, 223, len(line))
                fields = [field(line, VARIANCE) for field in (likelihood.exact, likelihood.approximate)]
                exact, approximate = (places[find_peaks(f, prominence=0.02 * f.max())[0]] for f in fields)
                # Only the peaks of (2) that lie on an edge, and not those where the line merely passes one.
                on_edge = approximate[np.interp(approximate, places, likelihood.potential(line)) < 0.5]
                shifts[name] += list(np.abs(on_edge[:, None] - exact).min(axis=1))
                counts[name] += len(exact)
                if index == 0 and bone % 2 == 0:
                    ax = axes[name][bone // 2]
                    for field, label, colour in zip(fields, ["(1), exact", "(2), approximate"], COLOURS, strict=False):
                        ax.plot(places, field / field.max(), color=colour, label=label)
                    ax.set(title=f"The {name} through L{bone + 1}", xlabel=f"{'xy'[axis]}, px")
    figure.legend(*axes["row"][0].get_legend_handles_labels(), loc="outside lower center", ncols=2)
    axes["row"][0].set_ylabel("Share of the highest value")
    figure.savefig(out / "slices.png", dpi=120)
    header = ["Slices", "Edges, where (2) peaks", "Peaks of (1)", "Median gap, px", "Within 1 px"]
    rows = [
        [name, len(own), counts[name], f"{np.median(own):.2f}", f"{np.mean(np.array(own) <= 1):.0%}"]
        for name, own in shifts.items()
    ]
    data.print_table(header, rows)


def cropped(subject):
    """The columns that hold the spine: the supplement's radiographs were cropped too."""
    corners = [[48, 0], [175, 223]]
    return subject._replace(image=subject.image.around(corners), labels=subject.labels.around(corners))


def validate(out):
    """For each potential, method and Q: every joint's outline error and width error, in the order of the folds."""
    found, rng = defaultdict(list), np.random.default_rng(0)
    for fold in range(FOLDS):
        train = [subject for index, subject in enumerate(data.lumbar()) if index % FOLDS != fold]
        joints, names = data.joints_of(train)
        unet = data.cached_unet(out / f"lumbar-{fold}.h5", [cropped(subject) for subject in train], epochs=40)
        models = {
            ("latent", q): ms.build_latent_model(joints, data.JOINT_CELLS, q, subjects=names) for q in LATENT_DIMS
        }
        for q in LATENT_DIMS:
            models["linear", q] = ms.build_model(joints, data.JOINT_CELLS, rank=q, scale=True, residual=False)
        for subject in data.lumbar()[fold::FOLDS]:
            potentials = {kind: data.potential_of(cropped(subject), kind, unet) for kind in data.POTENTIALS}
            for truth in subject.joints:
                start = data.rough_start(models["linear", LATENT_DIMS[0]].mean, truth, rng)
                for kind, potential in potentials.items():
                    for method, (model, options) in METHODS.items():
                        for q in LATENT_DIMS:
                            fitted = ms.adapt(models[model, q], potential, start, **options)
                            found[kind, method, q].append(np.abs(data.errors(fitted.points, truth)))
    return {key: np.reshape(own, (len(data.lumbar()), -1, 2)).mean(axis=1) for key, own in found.items()}


def against_q(found, column, title, path):
    """Figures 2 and 3. `found` holds each subject's mean errors."""
    figure = Figure(figsize=(11, 4), layout="constrained")
    for ax, kind in zip(figure.subplots(1, 3, sharey=True), data.POTENTIALS, strict=True):
        for method, colour, marker in zip(METHODS, COLOURS, "osd^v", strict=True):
            means = [found[kind, method, q][:, column].mean() for q in LATENT_DIMS]
            ax.plot(LATENT_DIMS, means, color=colour, marker=marker, fillstyle="none", label=method)
        ax.set(title=f"{kind} edges", xlabel="Q", xticks=LATENT_DIMS)
    figure.axes[0].set(ylabel=title, ylim=(0, None))
    figure.axes[0].legend()
    figure.savefig(path, dpi=120)

    def means(kind, method):
        return " / ".join(f"{found[kind, method, q][:, column].mean():.2f}" for q in LATENT_DIMS)

    def difference(kind, first, second):
        gaps = found[kind, first, LATENT_DIMS[0]][:, column] - found[kind, second, LATENT_DIMS[0]][:, column]
        return f"{gaps.mean():+.3f} ± {gaps.std(ddof=1) / math.sqrt(len(gaps)):.3f}"

    rows = [[method, *(means(kind, method) for kind in data.POTENTIALS)] for method in METHODS]
    rows += [
        [f"{method} less E1 at Q = {LATENT_DIMS[0]}", *(difference(kind, method, "E1") for kind in data.POTENTIALS)]
        for method in list(METHODS)[1:3]
    ]
    data.print_table([f"{title}; Q = {' / '.join(map(str, LATENT_DIMS))}", *data.POTENTIALS], rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--out", type=Path, default=Path("build/outlines"))
    out = parser.parse_args().out
    out.mkdir(parents=True, exist_ok=True)
    slices(out)
    found = validate(out)
    against_q(found, 0, "Outline error, px", out / "outline-error.png")
    against_q(found, 1, "Joint space error, px", out / "joint-space-error.png")


if __name__ == "__main__":
    main()
