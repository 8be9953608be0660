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
from tests.support import volumes
from tests.support.fits import AWKWARD_NAME, NAMES, small_fit
from tests.support.scans import small_bone, subject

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
def opened(browser, path, **options):
    """The page, which must log no error and ask for nothing but itself."""
    page, errors, requests = browser.new_page(offline=True, **options), [], []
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
        assert page.locator(".still").first.evaluate("image => image.naturalWidth") > 0
        assert page.locator("img:not(.still), h1 b, #landmarks td b, td b b").count() == 0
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


@pytest.fixture(scope="module")
def bone_report(tmp_path_factory):
    path, (model, marks) = tmp_path_factory.mktemp("bone") / "report.html", small_bone()
    posterior = ms.fit(model, ms.CorrespondenceEvaluator(model, marks, subject(0).landmarks, 1.0), seed=0)
    ms.write_report(posterior, path, {"Length": ms.Distance("head", "groove")})
    return path


def coloured_columns(element):
    """Where the picture has colour above its colour bar, as shares of its width."""
    pixels = imread(io.BytesIO(element.screenshot()))[..., :3]
    columns = (np.ptp(pixels[len(pixels) // 8 : -len(pixels) // 4], axis=2) > 0.15).any(axis=0)
    return np.flatnonzero(columns) / len(columns)


def test_on_a_phone_the_bone_fits_and_the_page_still_scrolls(browser, bone_report):
    def eye():
        return page.locator(VIEW).evaluate("view => Object.values(view.layout.scene.camera.eye)")

    with opened(browser, bone_report, viewport={"width": 390, "height": 700}, has_touch=True) as page:
        assert page.locator("#measurements tbody tr").bounding_box()["y"] < 500
        columns = coloured_columns(page.locator(VIEW))
        assert 0.01 < columns[0] < 0.2 < 0.8 < columns[-1] < 0.99
        assert page.evaluate("document.documentElement.scrollWidth") <= 390

        # Whether the view takes an event that would otherwise scroll the page.
        taken = """(canvas, type) => {
            const touches = [new Touch({identifier: 1, target: canvas})], options = {bubbles: true, cancelable: true};
            const event = type == "wheel"
                ? new WheelEvent(type, {deltaY: 50, ...options})
                : new TouchEvent(type, {touches, changedTouches: touches, ...options});
            return !canvas.dispatchEvent(event);
        }"""
        canvas, home = page.locator(f"{VIEW} #scene canvas"), eye()
        assert [canvas.evaluate(taken, kind) for kind in ("wheel", "touchmove")] == [False, False]
        page.get_by_text("Turn by touch").click()
        assert canvas.evaluate(taken, "touchmove")
        page.get_by_text("Reset view").click()

        page.get_by_text("Zoom in").click()
        closer = eye()
        assert np.linalg.norm(closer) < 0.8 * np.linalg.norm(home)
        page.get_by_role("tab").nth(1).click()
        np.testing.assert_allclose(eye(), closer)
        page.get_by_text("Reset view").click()
        np.testing.assert_allclose(eye(), home)


@pytest.mark.parametrize("scripts", [True, False])
def test_the_bone_is_there_on_paper_and_without_scripts(browser, bone_report, scripts):
    with opened(browser, bone_report, java_script_enabled=scripts) as page:
        if scripts:
            page.get_by_role("tab").last.click()
            assert not page.locator(".still").is_visible()
            page.emulate_media(media="print")
            assert page.get_by_text("coefficients[14]", exact=True).last.bounding_box()["height"] > 0
            assert page.locator("details").last.bounding_box()["height"] > 300
        assert not page.locator(".view:visible, button:visible").count()
        columns = coloured_columns(page.locator(".still"))
        assert 0.01 < columns[0] < 0.2 < 0.8 < columns[-1] < 0.99


@pytest.mark.filterwarnings("ignore::mcmc_shape.ConvergenceWarning")
def test_slices_can_be_stepped_through_and_carry_the_verdict(browser, tmp_path):
    def shown():
        pixels = imread(io.BytesIO(page.locator("#slices .frame").first.screenshot()))[2:-2, 2:-2, :3]
        return pixels[..., 2] > 0.6, pixels[..., 0] - pixels[..., 2] > 0.4

    truth, start = volumes.subject(model := volumes.pebble(), 0)
    posterior = ms.fit(model, ms.ThresholdEvaluator(model, volumes.picture(truth), 500), start=start, draws=20, seed=0)
    ms.write_report(posterior, tmp_path / "report.html")
    with opened(browser, tmp_path / "report.html") as page:
        assert "do not rely" in page.inner_text("#slices")
        assert "threshold 500" in page.inner_text("#repeat")
        assert page.get_by_role("tab").first.inner_text() == "Across the surface"
        outline = shown()[1]
        page.get_by_label("Axial slice").fill("3")
        other = shown()[1]
        assert 0 < other.sum() < outline.sum()
        page.locator("#outline").uncheck()
        bright, nothing = shown()
        assert not nothing.any()
        # The outline lies on the bright object, and not on its mirror image.
        np.testing.assert_allclose(*(np.ptp(np.argwhere(own), axis=0) for own in (bright, other)), atol=15)
        np.testing.assert_allclose(*(np.argwhere(own).min(axis=0) for own in (bright, other)), atol=10)
        page.locator("#slice-zoom").fill("3")
        assert page.locator("#slices svg").first.bounding_box()["height"] > 1000
