"""How often the interval of a group difference holds, in simulated studies of the generated bone.

python -m benchmarks.groups [fits] [exact]

A fit takes far longer than a comparison, so each kind of subject is fitted POOL times, and each study draws its
subjects from those pools with replacement. The truth is the difference between the pools' true means. All those
studies share one effect. With the exact posteriors of a linear model, each study has its own subjects and effect.
"""

import sys
import warnings
from functools import cache

import numpy as np

import mcmc_shape as ms
from mcmc_shape.cohort.contrast import Contrast
from mcmc_shape.cohort.moments import Reducer
from mcmc_shape.geometry.pose import align
from tests.support.groups import BASIS, moments

STUDIES, POOL, GROUP = 200, 120, 10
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


def fits():
    print("Design", *MEASURES, "whole map", *(f"{name} by Welch" for name in MEASURES), "bias in stds", sep=" | ")
    for number, (name, design) in enumerate(DESIGNS.items()):
        rng = np.random.default_rng(number)
        found = np.mean([study(design, rng) for _ in range(STUDIES)], axis=0)
        print(name, *(f"{share:.1%}" for share in found[:-3]), found[-3:].round(2), sep=" | ", flush=True)


def exact():
    """A curve of 30 values, seen at ten with little or much noise, or only in its first half."""
    print("Second group's data | Effect | First half | Second half | Whole curve")
    good, poor, half = (np.arange(0, 30, 3), 0.1), (np.arange(0, 30, 3), 2.0), (np.arange(0, 15, 2), 0.3)
    for name, data in {"good": good, "poor": poor, "poor, paired": poor, "first half only": half}.items():
        for effect in (0.0, 0.7):
            rng, rows, paired = np.random.default_rng(STUDIES), [], "paired" in name
            for _ in range(STUDIES):
                offset, change = rng.normal(0, [[0.7], [effect]], (2, 12))
                first = rng.normal(offset, 1, (GROUP, 12))
                second = rng.normal(first + change, 0.3) if paired else rng.normal(offset + change, 1, first.shape)
                contrast = Contrast(moments(first, *good, rng), moments(second, *data, rng), paired=paired)
                errors = np.abs(np.nan_to_num(contrast.mean - BASIS @ change))
                held, band = errors < contrast.half_widths(0.9), contrast.joint(slice(None), 0.9, rng)[0]
                rows.append([held[:15].mean(), held[15:].mean(), (errors < band).all()])
            print(name, effect, *(f"{share:.1%}" for share in np.mean(rows, axis=0)), sep=" | ", flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for part in (fits, exact):
        if part.__name__ in sys.argv or len(sys.argv) == 1:
            part()
