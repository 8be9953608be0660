"""How often the interval of a group difference holds, in simulated studies of the generated bone.

python -m benchmarks.groups

A fit takes far longer than a comparison, so each kind of subject is fitted POOL times, and each study draws its
subjects from those pools with replacement. The truth is the difference between the pools' true means.
"""

import time
import warnings
from functools import cache

import numpy as np

import mcmc_shape as ms
from mcmc_shape.cohort.contrast import Contrast
from mcmc_shape.cohort.moments import Reducer
from mcmc_shape.geometry.pose import align

STUDIES, POOL, GROUP = 200, 200, 12
# The noise of the seven landmarks, in mm.
QUALITIES = {"good": 1.0, "poor": 8.0}
MEASURES = {
    "length": ms.Distance("head", "medial condyle"),
    "angle": ms.Angle("head", "greater trochanter", "shaft"),
    "volume": ms.Volume(),
}
# The first group's shape and data, and then the second's.
DESIGNS = {
    "No effect, good data": ("control", "good", "control", "good"),
    "No effect, good and poor": ("control", "good", "control", "poor"),
    "Effect, good data": ("control", "good", "patient", "good"),
    "Effect, poor data": ("control", "poor", "patient", "poor"),
    "Effect, good and poor": ("control", "good", "patient", "poor"),
}


@cache
def bone():
    model, marks = ms.datasets.bone(30)
    model = ms.decimate_model(model, 250)
    nearest = np.linalg.norm(model.mean[:, None] - marks.points, axis=2).argmin(axis=0)
    return model, ms.Landmarks(model.mean[nearest], marks.names), nearest


def fitted(shape, quality, rng):
    model, marks, nearest = bone()
    clicks = ms.Landmarks(rng.normal(shape[nearest], QUALITIES[quality]), marks.names)
    term = ms.CorrespondenceEvaluator(model, marks, clicks, std=QUALITIES[quality])
    return ms.fit(model, term, draws=250, seed=rng, strict=False, progress=False)


@cache
def reducer():
    first = fitted(bone()[0].mean, "good", np.random.default_rng(0))
    return Reducer(first, MEASURES, mapped=True, scale=False, seed=0)


def true_outputs(shape):
    model, marks, _ = bone()
    nodes, mesh = reducer().nodes, ms.Mesh(shape, model.cells)
    offsets = align(shape[nodes], model.mean[nodes]).apply(shape) - model.mean
    measured = [MEASURES["length"](mesh, model, marks), MEASURES["angle"](mesh, model, marks), ms.Volume()(mesh)]
    return np.append(measured, np.vecdot(offsets, reducer().normals))


@cache
def pool(kind, quality):
    """Controls are 0.7 std from the model's mean along each mode, and patients 0.7 std from the controls."""
    model, signs = bone()[0], np.random.default_rng(1).choice([-0.7, 0.7], (2, bone()[0].rank))
    shapes = model.instance(
        np.random.default_rng(2).normal(signs[: 1 + (kind == "patient")].sum(0), 1, (POOL, model.rank))
    )
    rng = np.random.default_rng([len(kind), int(QUALITIES[quality]), kind == "patient"])
    return [reducer()(fitted(shape, quality, rng)) for shape in shapes], np.mean([*map(true_outputs, shapes)], axis=0)


def study(design, rng):
    """Whether each interval and the whole band hold; whether Welch's on the posterior means would; and the errors."""
    from scipy.stats import ttest_ind

    (first, before), (second, after), count = pool(*design[:2]), pool(*design[2:]), len(MEASURES)
    groups = [[own[row] for row in rng.integers(POOL, size=GROUP)] for own in (first, second)]
    contrast, truth = Contrast(*groups, paired=False), after - before
    errors = np.nan_to_num(contrast.mean - truth)
    held = (np.abs(errors) < contrast.half_widths(0.9))[:count]
    band = (np.abs(errors[count:]) < contrast.joint(slice(count, None), 0.9, rng)[0]).all()
    plain = ttest_ind(*([own.outputs[0, :count] for own in group] for group in groups[::-1]), equal_var=False)
    low, high = plain.confidence_interval(0.9)
    return *held, band, *((low < truth[:count]) & (truth[:count] < high)), *(errors / contrast.std)[:count]


def main():
    print("Design", *MEASURES, "whole map", *(f"{name} by Welch" for name in MEASURES), "bias in stds", sep=" | ")
    for number, (name, design) in enumerate(DESIGNS.items()):
        rng = np.random.default_rng(number)
        found = np.mean([study(design, rng) for _ in range(STUDIES)], axis=0)
        print(name, *(f"{share:.1%}" for share in found[:-3]), found[-3:].round(2), sep=" | ", flush=True)
    print(f"{time.process_time():.0f} CPU s")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    main()
