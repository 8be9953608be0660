import json
import shutil

import filelock
import numpy as np
import pytest

import mcmc_shape as ms
from mcmc_shape.cohort import batch
from mcmc_shape.cohort.digests import file_digest
from mcmc_shape.fitting.run import EngineSampler
from mcmc_shape.workflows.case import Case
from tests.support.cohort import LENGTH, Cohort, contents, write_subject
from tests.support.disk import files_limited_to
from tests.support.problems import PLAIN

pytestmark = pytest.mark.filterwarnings("ignore::mcmc_shape.CohortWarning")
ALL = {"s0", "s1"}


@pytest.fixture
def cohort(tmp_path):
    return Cohort(tmp_path, 2)


def test_the_table_holds_what_a_lone_fit_with_the_same_seed_gives(cohort):
    study = cohort.run(draws=None)
    row = study.rows[1]
    case = Case(cohort.folder / "marks.json", cohort.folder / "data/s1.json", 1.0)
    alone = case.fit(ms.read_model(cohort.folder / "model.h5"), seed=row["seed"])
    length = alone.measure(LENGTH["length"])
    np.testing.assert_allclose(study.posterior("s1").coefficients, alone.coefficients, atol=1e-9)
    expected = [length.mean, length.std, *length.interval]
    assert [row[f"length {part}"] for part in ("mean", "std", "5%", "95%")] == pytest.approx(expected)
    assert (row["id"], row["status"], row["verdict"]) == ("s1", "trusted", alone.verdict)
    assert cohort.rows() == [{title: str(value) for title, value in row.items()} for row in study.rows]


def test_results_depend_on_neither_order_nor_company_nor_workers(cohort):
    measures = {**LENGTH, "height": lambda shape: shape.points[:, 2].max()}
    first = cohort.run(measures=measures)
    cohort.table.write_text("id,landmarks\ns1,data/s1.json\ntwin,data/s1.json\ns0,data/s0.json\n")
    second = cohort.run(out=cohort.folder / "other", measures=measures, workers=2)
    assert [second.rows[2], second.rows[0]] == first.rows
    np.testing.assert_array_equal(first.posterior("s0").rotation, second.posterior("s0").rotation)
    assert second.rows[1]["length mean"] != second.rows[0]["length mean"]


def test_failed_cases_are_recorded_and_done_once_mended(cohort):
    ms.write_landmarks(ms.Landmarks(PLAIN.seen / 1000, "abcde"), cohort.folder / "metres.json")
    (cohort.folder / "junk.json").write_text("{")
    cohort.table.write_text("id,landmarks\nlate,late.json\njunk,junk.json\nm,metres.json\nbare,\ns0,data/s0.json\n")
    with pytest.warns(ms.CohortWarning, match="4 failed"):
        study = cohort.run()
    for row, reason in zip(cohort.rows(), ["no such file", "JSON", "units", "nothing to fit"], strict=False):
        assert (row["status"], reason in row["verdict"], row["length mean"]) == ("failed", True, "")
    assert (list(study.failed), set(cohort.finished())) == (["late", "junk", "m", "bare"], {"s0"})
    with pytest.raises(ValueError, match="no such file"):
        study.posterior("late")
    write_subject(cohort.folder / "late.json", 5)
    assert cohort.fitted_by() == {"late"}


def test_only_what_is_missing_or_has_changed_is_done_again(cohort, tmp_path_factory):
    assert cohort.fitted_by() == ALL
    write_subject(cohort.folder / "data/s0.json", 0)
    assert cohort.fitted_by(std=1, chains=4, model=ms.read_model(cohort.folder / "model.h5")) == set()
    write_subject(cohort.folder / "data/s0.json", 9)
    assert cohort.fitted_by() == {"s0"}
    (cohort.out / "s1/mean.vtp").unlink()
    assert cohort.fitted_by() == {"s1"}
    cohort.table.write_text("id,landmarks,std,age\ns0,data/s0.json,1,50\ns1,data/s1.json,2,60\n")
    assert cohort.fitted_by() == {"s1"}
    moved = shutil.copytree(cohort.folder, tmp_path_factory.mktemp("elsewhere") / "study")
    assert cohort.run(moved / "model.h5", moved / "cases.csv", moved / "out").kept == 2


def test_any_shared_change_does_every_case_again(cohort):
    cohort.table.write_text("id,landmarks\ns0,data/s0.json\n")
    wider = ms.ShapeModel(PLAIN.model.mean, 1.1 * PLAIN.model.basis, PLAIN.model.cells)
    changes, lengths = {}, set()
    for change in [{}, {"std": 2.0}, {"seed": 1}, {"draws": 200}, {"scale": True}, {"model": wider}]:
        changes |= change
        lengths.add(cohort.run(**changes).rows[0]["length mean"])
    ms.write_landmarks(ms.Landmarks(PLAIN.model.mean[:5] + 0.1, "abcde"), cohort.folder / "marks.json")
    lengths.add(cohort.run(**changes).rows[0]["length mean"])
    assert len(lengths) == 7
    assert cohort.fitted_by(**changes, overwrite=True) == {"s0"}


def test_other_measures_are_taken_from_the_saved_draws(cohort, monkeypatch):
    def highest(axis):
        return {"top": lambda shape: shape.points[:, axis].max(), **LENGTH}

    before = cohort.run().rows[0]
    monkeypatch.delattr(Case, "fit")
    along_x = cohort.run(measures=highest(0)).rows[0]
    assert along_x["length mean"] == pytest.approx(before["length mean"], rel=1e-12)
    assert cohort.fitted_by(measures=highest(0)) == set()
    assert cohort.run(measures=highest(1)).rows[0]["top mean"] != along_x["top mean"]


def test_a_case_that_now_fails_keeps_its_old_files_but_not_its_old_numbers(cohort):
    cohort.run()
    before = contents(cohort.out / "s0")
    (cohort.folder / "data/s0.json").write_text("[")
    row = cohort.run().rows[0]
    assert (row["status"], row["length mean"], "earlier result" in row["verdict"]) == ("failed", None, True)
    assert contents(cohort.out / "s0") == before


def test_ids_stay_within_the_folder_and_stay_text(cohort):
    ids = ["../up", str(cohort.folder / "absolute"), "=1+1"]
    before = set(cohort.folder.iterdir())
    study = cohort.run(
        cases=[{"id": id, "landmarks": cohort.folder / "data/s0.json", "note": "@A1", "z": -2} for id in ids]
    )
    assert set(cohort.folder.iterdir()) - before == {cohort.out}
    assert {row["folder"] for row in study.rows} == set(cohort.finished())
    assert [row["id"] for row in study.rows] == ids
    assert [cohort.rows()[2][title] for title in ("id", "folder", "note", "z")] == ["'=1+1", "'=1+1", "'@A1", "-2"]


def test_files_that_are_not_the_studys_are_kept(cohort):
    for name, text in [("s0/summary.json", '{"verdict": "mine"}'), ("s1/notes.txt", "mine"), ("study.csv", "id\n")]:
        (cohort.out / name).parent.mkdir(parents=True, exist_ok=True)
        (cohort.out / name).write_text(text)
    with pytest.raises(ValueError, match="not written by a study"):
        cohort.run(overwrite=True)
    (cohort.out / "study.csv").unlink()
    assert "not from a study" in cohort.run().failed["s0"]
    assert json.loads((cohort.out / "s0/summary.json").read_text()) == {"verdict": "mine"}
    assert cohort.fitted_by(overwrite=True) == ALL
    assert (cohort.out / "s1/notes.txt").read_text() == "mine"


@pytest.mark.parametrize(
    ("changes", "fault"),
    [
        ({"stdev": 1}, "no setting 'stdev'"),
        ({"sampler": "nuts"}, "sampler must be"),
        ({"model_landmarks": "absent.json"}, "absent.json"),
        ({"model_landmarks": ms.Landmarks(PLAIN.seen)}, "must be a file's path"),
        ({"measures": [ms.Distance("a", "typo")]}, "'typo'"),
        ({"measures": ["volume"]}, "function of a Mesh"),
        ({"workers": 0}, "at least 1"),
    ],
)
def test_a_fault_that_all_cases_share_is_refused_before_any(cohort, changes, fault):
    with pytest.raises(ValueError, match=fault):
        cohort.run(**changes)
    assert not cohort.out.exists()


def test_two_runs_cannot_share_a_folder(cohort):
    cohort.out.mkdir()
    with filelock.FileLock(cohort.out / ".lock"), pytest.raises(ValueError, match="Another study is running"):
        cohort.run()


def test_a_full_disk_stops_the_study_and_leaves_earlier_results_whole(cohort):
    cohort.run()
    before = {name: contents(cohort.out / name) for name in ALL}
    with files_limited_to(100_000), pytest.raises(ValueError, match="has stopped"):
        cohort.run(std=2.0)
    assert {name: contents(cohort.out / name) for name in ALL} == before
    assert [row["status"] for row in cohort.rows()] == ["failed", "pending"]
    assert cohort.fitted_by() == set()


def test_ctrl_c_saves_the_table_and_the_case_goes_on_from_its_checkpoint(cohort, monkeypatch):
    options, pieces, extend = {"sampler": "hamiltonian", "draws": 150}, [], EngineSampler.extend

    def extend_until_interrupted(sampler, draws, thin):
        pieces.append(draws)
        if len(pieces) == 6:
            raise KeyboardInterrupt
        return extend(sampler, draws, thin)

    monkeypatch.setattr(EngineSampler, "extend", extend_until_interrupted)
    with pytest.raises(KeyboardInterrupt):
        cohort.run(**options)
    assert [row["status"] == "pending" for row in cohort.rows()] == [False, True]
    resumed = cohort.run(**options)
    assert (len(pieces), list(cohort.out.glob("*/checkpoint.h5"))) == (7, [])
    assert resumed.rows == cohort.run(out=cohort.folder / "unbroken", **options).rows


def test_a_large_study_stores_the_model_and_the_viewer_once_unless_told_otherwise(cohort, monkeypatch):
    monkeypatch.setattr(batch, "_MOST_COPIED", 1000)
    study, report = cohort.run(model=PLAIN.model, report=True), cohort.out / "s0/report.html"
    np.testing.assert_array_equal(study.posterior("s1").model.basis, PLAIN.model.basis)
    (model,), (viewer,) = cohort.out.glob("model-*.h5"), cohort.out.glob("*.js")
    assert f'src="../{viewer.name}"' in report.read_text(encoding="utf-8")
    assert report.stat().st_size < viewer.stat().st_size / 4
    with pytest.raises(ValueError, match=f"needs {model.name}"):
        ms.read_posterior(shutil.copy(cohort.out / "s0/posterior.nc", cohort.folder))
    cohort.run(model=PLAIN.model, report=True, self_contained=True)
    assert ms.read_posterior(shutil.copy(cohort.out / "s0/posterior.nc", cohort.folder)).n_draws == 300
    assert report.stat().st_size > viewer.stat().st_size


def test_images_are_fitted_with_the_settings_in_their_rows(cohort):
    volumes = pytest.importorskip("tests.support.volumes")
    model = volumes.pebble(2)
    truth, start = volumes.subject(model, 0)
    ms.write_image(volumes.picture(truth), cohort.folder / "ct.nrrd")
    ms.write_mesh(ms.Mesh(start, model.cells), cohort.folder / "start.vtp")
    cohort.table.write_text("id,image,start mesh,threshold,dark\na,ct.nrrd,start.vtp,500,no\n")
    (row,) = cohort.run(model, model_landmarks=None, std=None, draws=100, measures=[ms.Area()]).rows
    assert row["Area mean"] == pytest.approx(ms.Area()(truth), rel=0.05)


@pytest.mark.parametrize(("given", "changed"), [("ct.mhd", "pixels.raw"), ("mr.hdr", "mr.img"), ("scan", "scan/1/IM2")])
def test_an_image_changes_with_any_of_its_files(given, changed, tmp_path):
    (tmp_path / "scan/1").mkdir(parents=True)
    for name in ("ct.mhd", "pixels.raw", "mr.hdr", "mr.img", "scan/1/IM1", "scan/1/IM2"):
        (tmp_path / name).write_text("ElementDataFile = pixels.raw")
    before = file_digest(tmp_path / given)
    (tmp_path / changed).write_text("other")
    assert file_digest(tmp_path / given) != before
