"""Comparing real fits. The subjects are boxes, and the patients' are longer than the model's."""

import csv
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from scipy.spatial import ConvexHull

import mcmc_shape as ms
from mcmc_shape.cli.app import app
from mcmc_shape.cohort.moments import Reducer, _without_data

CORNERS = np.array([[x, y, z] for x in (-20, 20) for y in (-15, 15) for z in (-50, 50)], float)
NAMES = list("abcdefgh")
LENGTH = {"length": ms.Distance("a", "b")}


@cache
def box():
    hull = ConvexHull(CORNERS)
    inward = np.linalg.det(CORNERS[hull.simplices]) < 0
    cells = np.where(inward[:, None], hull.simplices[:, ::-1], hull.simplices)
    return ms.ShapeModel(CORNERS, 0.03 * CORNERS[..., None] * np.eye(3), cells, discrepancy_std=0.1)


@cache
def fits(stretch, std, count=4, mirrored=False):
    """The data have no noise, whatever `std` says, so that the estimate's expectation shows."""
    model = ms.mirror_model(box()) if mirrored else box()
    found = []
    for change in np.linspace(-0.5, 0.5, count):
        clicks = ms.Landmarks(model.instance([0, 0, stretch + change]), NAMES)
        term = ms.CorrespondenceEvaluator(model, ms.Landmarks(model.mean, NAMES), clicks, std=std)
        found.append(ms.fit(model, term, seed=0, discrepancy=False, strict=False))
    return found


def test_the_priors_pull_is_undone():
    groups = {"control": fits(0, 0.1), "patient": fits(2, 4.0)}
    found = ms.compare_groups(groups, measures=LENGTH)
    shrunk = np.mean([own.measure(LENGTH["length"]).mean for own in groups["patient"]]) - 100
    assert shrunk < 4
    assert found["length"].mean == pytest.approx(6, abs=0.5)
    assert found["length"].informed == pytest.approx((1, 0.53), abs=0.06)
    # Four such subjects hardly show the box's width, so the map must allow for that.
    data, truth = found.map.point_data, 3 * np.abs(found.map.normals()[:, 2])
    assert ((data["low"] < truth) & (truth < data["high"]) & (data["unseen"] > 0.5)).all()
    exact = ms.compare_groups({"control": fits(0, 0.1), "patient": fits(2, 0.1)})
    np.testing.assert_allclose(exact.map.point_data["difference"], truth, atol=0.01)


def test_a_mirrored_model_is_the_other_side():
    found = ms.compare_groups({"right": fits(0, 0.1), "left": fits(0, 0.1, mirrored=True)}, None, LENGTH, paired=True)
    assert abs(found["length"].mean) < 0.02
    assert found["length"].std < 0.02
    assert np.abs(found.map.point_data["difference"]).max() < 0.02


def test_data_that_say_nothing_leave_the_posterior_as_its_prior():
    model = box().changed(discrepancy_std=None)
    found = []
    for std in (1e3, 1e-2):
        term = ms.CorrespondenceEvaluator(model, ms.Landmarks(CORNERS, NAMES), ms.Landmarks(CORNERS, NAMES), std=std)
        posterior = ms.fit(model, term, pose="fixed", draws=250, seed=0)
        found.append(Reducer(posterior, LENGTH, mapped=True, scale=False, seed=0)(posterior).variances)
    np.testing.assert_allclose(found[0][0], found[0][1], rtol=0.35)
    assert (found[1][0] < 1e-3 * found[1][1]).all()
    prior = _without_data(posterior, np.random.default_rng(0)).samples
    assert prior.unknowns.local.stop > prior.unknowns.local.start
    np.testing.assert_allclose(prior.extras[:, len(prior.unknowns.names) :].std(axis=0), 1, atol=0.12)


def test_bad_input_is_refused():
    groups = {"a": fits(0, 0.1), "b": fits(2, 4.0)}
    with pytest.raises(ValueError, match="top depends on how the subject lay"):
        ms.compare_groups(groups, measures={"top": lambda shape: shape.points[:, 2].max()})
    with pytest.raises(ValueError, match="'b' has 2 subjects"):
        ms.compare_groups(groups | {"b": groups["b"][:2]})
    with pytest.raises(ValueError, match="groups are 'a', 'b', 'c'"):
        ms.compare_groups(groups | {"c": groups["a"]})
    other = box().changed(mean=CORNERS * [1, 1, 1.1])
    term = ms.CorrespondenceEvaluator(other, np.arange(8), CORNERS, std=1)
    with pytest.raises(ValueError, match=r"'b 0'.* another model"):
        ms.compare_groups(groups | {"b": [ms.fit(other, term, draws=20, seed=0)] * 3})
    own = ms.fit(other, term, prior=lambda sample: -sample.coefficients @ sample.coefficients, draws=20, seed=0)
    with pytest.raises(ValueError, match="prior of your own"):
        ms.compare_groups(groups | {"a": [own] * 3})


def test_the_command_compares_a_studys_paired_sides(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    lines = ["id,landmarks,Side,person", "lost,absent.json,=L,P3"]
    for person, side in [*((person, "R") for person in range(4)), *((person, "=L") for person in (2, 0, 1))]:
        name = f"P{person}{side[-1]}"
        ms.write_landmarks(ms.Landmarks(box().instance([0, 0, person - 1 + (side != "R") / 3]), NAMES), f"{name}.json")
        lines.append(f"{name},{name}.json,{side},P{person}")
    Path("cases.csv").write_text("\n".join(lines))
    ms.write_landmarks(ms.Landmarks(CORNERS, NAMES), "marks.json")
    options = {"model_landmarks": "marks.json", "std": 0.05, "report": False, "workers": 1, "draws": 250}
    with pytest.warns(ms.CohortWarning):
        ms.fit_cohort(box(), "cases.csv", "study", **options)
    typed = "compare-groups study --by side --groups R =L --paired person --distance a b --out found"
    assert app(typed.split(), standalone_mode=False) == 3
    text = capsys.readouterr().out
    assert all(part in text for part in ("=L minus R, from 3 pairs", "no result: 'lost'", "no partner: 'P3R'"))
    with Path("found/differences.csv").open() as file:
        (row,) = csv.DictReader(file)
    assert (row["group_2"], float(row["difference"])) == ("'=L", pytest.approx(1, abs=0.03))
    assert float(row["std"]) < 0.05
    assert ms.read_mesh("found/difference.vtp").point_data["low"].min() > -0.2
    assert Path("found/difference.png").stat().st_size > 20_000
    with pytest.raises(ValueError, match="already holds"):
        app(typed.split(), standalone_mode=False)
