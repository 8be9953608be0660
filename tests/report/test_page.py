import json
import re
import subprocess
import sys
from html import escape

import numpy as np
import pytest

import mcmc_shape as ms
from mcmc_shape.plots.scenes import Scenes
from tests.support.fits import AWKWARD_NAME, small_fit, stuck_fit, unconverged_fit
from tests.support.scans import small_bone, subject


@pytest.fixture
def page(tmp_path):
    """Writes a report, and gives the part of it before the scripts."""

    def write(posterior, *measures, **options):
        ms.write_report(posterior, tmp_path / "report.html", *measures, **options)
        return (tmp_path / "report.html").read_text(encoding="utf-8").partition("<script")[0]

    return write


def test_the_verdict_and_the_numbers_come_first_and_need_no_script(page):
    posterior = small_fit()
    text = page(posterior, {"Span": ms.Distance("d", "e")}, inputs={"scan": "a&b.stl"})
    low, high = posterior.measure(ms.Distance("d", "e")).interval
    order = ["passed its checks", "The distance between d and e", f"{low:.1f} to {high:.1f}\xa0mm", 'id="shape"']
    order += [posterior.verdict, "R-hat must", "a&amp;b.stl", ms.__version__]
    assert text.index("R-hat") > text.index("For the statistician")
    places = [text.index(part) for part in order]
    assert places == sorted(places)


@pytest.mark.parametrize("make", [unconverged_fit, stuck_fit, lambda: small_fit(draws=1)])
def test_an_unconverged_fit_is_reported_as_such(page, make):
    text = page(make(), [ms.Distance(0, 1)])
    assert text.index("Do not rely on this fit") < text.index("has not settled") < text.index("has not converged")
    assert "Do not rely on these" in text


def test_a_scans_report_gives_its_largest_residual_and_no_fixed_pose(page):
    model, marks = small_bone()
    shape = subject(0).shape
    scan = np.vstack([shape.points, shape.points[0] + 9 * shape.normals()[0]])
    clicks = ms.CorrespondenceEvaluator(model, marks, subject(0).landmarks, 1.0)
    posterior = ms.fit(model, clicks, ms.SurfaceEvaluator(model, ms.Mesh(scan)), draws=10, seed=0)
    text = page(posterior)
    assert float(re.search(r"at most ([\d.]+) mm", text)[1]) == pytest.approx(9, abs=1.5)
    assert text.index("Across the surface") < text.index("With sliding")
    assert "pose were known" not in text + posterior._repr_html_()
    assert list(Scenes(posterior).residuals().ticks().values())[-1].startswith("≥")


def test_a_saved_posterior_gives_the_same_report(page, tmp_path):
    small_fit().save(tmp_path / "posterior.nc")
    assert page(ms.read_posterior(tmp_path / "posterior.nc")) == page(small_fit())


def test_a_file_name_that_is_not_unicode_is_shown_escaped(page):
    assert r"caf\udce9.json" in page(small_fit(), inputs={"landmarks": "caf\udce9.json"})


def test_notebooks_show_summaries_with_names_as_text():
    posterior = small_fit()
    shown = posterior._repr_html_()
    assert (posterior.verdict in shown, escape(AWKWARD_NAME) in shown, AWKWARD_NAME in shown) == (True, True, False)
    assert "has not converged" in unconverged_fit()._repr_html_()
    variances = ms.principal_variances(posterior.model)
    assert f"{variances[0] / variances.sum():.0%}, " in posterior.model._repr_html_()


def test_the_femurs_report_is_small_and_loads_no_plotting_library(data, tmp_path):
    names = "gp_model_200-components.h5", "reference.json", "target.json"
    model, marks, seen = (str(data / f"femur/femur_{name}") for name in names)
    arguments = ["fit", model, "--model-landmarks", marks, "--landmarks", seen, "--out", str(tmp_path / "out")]
    script = (
        f"import sys; from mcmc_shape.cli.app import app; app({arguments}, standalone_mode=False); print(*sys.modules)"
    )
    printed = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert not {"matplotlib.figure", "arviz_plots", "plotly.graph_objs._figure"} & set(printed.split())
    assert 1e6 < (tmp_path / "out/report.html").stat().st_size < 1e7
    assert json.loads((tmp_path / "out/summary.json").read_text())["command"].startswith("mcmc-shape")


def test_a_fit_to_an_image_is_shown_over_it(page):
    model = small_fit(dim=2).model
    edges = ms.ThresholdEvaluator(model, ms.datasets.ct_image(model.mean_shape(), spacing=0.5, seed=0), 500)
    assert 'alt="The fit over the image"' in page(ms.fit(model, edges, start=model.mean, draws=20, seed=0))
    assert "over the image" not in page(small_fit(dim=2))
