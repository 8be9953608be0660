"""The report as a reader sees it, in headless Chromium."""

import io
import shutil
from contextlib import contextmanager

import numpy as np
import pytest
from matplotlib.figure import Figure
from matplotlib.image import imread
from playwright.sync_api import sync_playwright

import mcmc_shape as ms
from tests.support.fits import AWKWARD_NAME, NAMES, small_fit

CHROMIUM = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="needs Chromium on the PATH, such as Debian's package")
VIEW = "[role=tabpanel]:not([hidden]) [data-state=drawn]"


@pytest.fixture(scope="module")
def browser():
    # Without a graphics card, WebGL needs the software renderer.
    flags = ["--enable-unsafe-swiftshader", "--disable-background-networking", "--disable-component-update"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=flags)


@contextmanager
def opened(browser, path):
    """The page, which must log no error and ask for nothing but itself."""
    page, errors, requests = browser.new_page(offline=True), [], []
    page.set_default_timeout(120_000)
    page.on("console", lambda message: message.type == "error" and errors.append(message.text))
    page.on("pageerror", errors.append)
    page.on("request", lambda request: requests.append(request.url))
    page.goto(path.as_uri())
    yield page
    page.close()
    assert errors == []
    assert [url for url in requests if not url.startswith(("data:", "blob:"))] == [path.as_uri()]


def picture(page):
    """The middle of the current view, clear of its legend and colour bar, as RGB."""
    pixels = imread(io.BytesIO(page.locator(VIEW).screenshot()))[..., :3]
    return pixels[80:-120, 200:-200]


def coloured_share(pixels):
    return (np.ptp(pixels, axis=2) > 0.15).mean()


def test_the_shape_is_drawn_offline_and_names_stay_text(browser, tmp_path):
    path, posterior = tmp_path / "report.html", small_fit()
    measures = [ms.Distance(AWKWARD_NAME, "d")]
    ms.write_report(posterior, path, measures, title=AWKWARD_NAME, inputs={AWKWARD_NAME: "<img src=x>"})
    with opened(browser, path) as page:
        before = picture(page)
        assert coloured_share(before) > 0.1
        assert set(NAMES) <= set(page.locator(f"{VIEW} .annotation-text").all_text_contents())
        assert set(NAMES) <= set(page.locator("#landmarks td").all_text_contents())
        assert page.title() == page.inner_text("h1") == AWKWARD_NAME
        assert f"Distance({AWKWARD_NAME}, d)" in page.inner_text("#measurements")
        assert "<img src=x>" in page.inner_text("#repeat")
        assert page.locator("img, h1 b, td b").count() == 0
        assert page.locator("#diagnostics [data-chart]:not([data-state=drawn])").count() == 0
        assert page.locator("[data-title*=Cloud i], [data-title*=Share i]").count() == 0

        page.locator(VIEW).drag_to(page.locator(VIEW), target_position={"x": 700, "y": 400})
        assert np.abs(picture(page) - before).mean() > 0.01
        for tab in page.get_by_role("tab").all()[1:]:
            tab.click()
            assert coloured_share(picture(page)) > 0.002


def test_a_2d_fit_and_a_figure_of_the_users_are_shown(browser, tmp_path):
    path = tmp_path / "report.html"
    ms.write_report(small_fit(dim=2), path, figures={"Mine": Figure(figsize=(1, 1)).add_subplot()})
    with opened(browser, path) as page:
        for tab in page.get_by_role("tab").all():
            tab.click()
            assert coloured_share(picture(page)) > 0.001
        assert page.get_by_alt_text("Mine").evaluate("image => image.naturalWidth") > 0
