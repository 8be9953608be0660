"""Coverage in studies whose posteriors are exact. Over 150 studies, its standard error is at most 0.025."""

import numpy as np
import pytest
from scipy import stats

from mcmc_shape.cohort import contrast
from mcmc_shape.cohort.contrast import Contrast
from tests.support.groups import BASIS, moments

GOOD, POOR = (np.arange(0, 30, 3), 0.1), (np.arange(0, 30, 3), 2.0)


def studies(effect, paired=False, spread=1.0):
    rng = np.random.default_rng(0)
    for _ in range(150):
        offset, change = rng.normal(0, [[1.0], [effect]], (2, 12))
        first = rng.normal(offset, spread, (12, 12))
        second = rng.normal(first + change, 0.3) if paired else rng.normal(offset + change, spread, (12, 12))
        yield moments(first, *GOOD, rng), moments(second, *POOR, rng), BASIS @ change


@pytest.mark.parametrize(("effect", "paired", "spread"), [(0, False, 1), (0.6, False, 2), (0.6, True, 1)])
def test_intervals_and_bands_hold_when_one_groups_data_are_poor(effect, paired, spread, monkeypatch):
    monkeypatch.setattr(contrast, "_RESAMPLES", 300)
    rng, held, bands = np.random.default_rng(1), [], []
    for first, second, truth in studies(effect, paired, spread):
        found = Contrast(first, second, paired=paired)
        errors = np.abs(found.mean - truth)
        held.append(errors < found.half_widths(0.9))
        bands.append((errors < found.joint(slice(None), 0.9, rng)[0]).all())
    assert np.mean(held) == pytest.approx(0.9, abs=0.05)
    assert np.mean(bands) == pytest.approx(0.9, abs=0.075)
    assert np.all(held, axis=1).mean() < 0.75, "single intervals would pass for a band"


def test_pooling_posterior_means_would_fail_those_studies():
    held = []
    for *groups, truth in studies(0):
        means = ([own.outputs[0] for own in group] for group in groups[::-1])
        low, high = stats.ttest_ind(*means, equal_var=False).confidence_interval(0.9)
        held.append((low < truth) & (truth < high))
    assert np.mean(held) < 0.75


@pytest.mark.parametrize("paired", [False, True])
def test_exact_data_give_students_test(paired):
    rng = np.random.default_rng(2)
    truths = rng.normal(0.5, 1, (9, 12)), rng.normal(0, 2, (9, 12))
    found = Contrast(*(moments(own, np.arange(30), 1e-5, rng) for own in truths), paired=paired)
    values = truths[1] @ BASIS.T, truths[0] @ BASIS.T
    usual = stats.ttest_rel(*values) if paired else stats.ttest_ind(*values, equal_var=False)
    np.testing.assert_allclose(found.mean + found.half_widths(0.9), usual.confidence_interval(0.9).high, atol=1e-3)
    np.testing.assert_allclose(found.p_values(), usual.pvalue, atol=1e-3)


def test_what_no_data_inform_is_unknown():
    rng = np.random.default_rng(3)
    groups = (moments(rng.normal(size=(8, 12)), GOOD[0], std, rng) for std in (0.1, 1e3))
    found = Contrast(*groups, paired=False)
    band, p_value = found.joint(slice(None), 0.9, rng)
    assert (np.isnan(found.mean).all(), np.isinf(band).all(), p_value) == (True, True, 1)
