"""Every tab in headless Chromium. Set FACESMITH_SCREENSHOTS to a folder to keep pictures of them."""

import os
import shutil
from pathlib import Path
from urllib.parse import urlparse

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright

from facesmith.inversion.carry_back import drafts
from facesmith.ui.app import serve
from facesmith.ui.scrubber import Scrubber

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="no chromium on PATH")
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def app(editor, translator):
    app = serve(editor, translator, block=False)
    yield app
    app.close()


@pytest.fixture
def page(app):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=CHROMIUM, args=["--disable-background-networking", "--disable-quic"]
        )
        page = browser.new_page(viewport={"width": 1280, "height": 950})
        page.outside = []

        def only_local(route):
            if urlparse(route.request.url).hostname == "127.0.0.1":
                route.continue_()
            else:
                page.outside.append(route.request.url)
                route.abort()

        page.route("http*://**", only_local)
        page.goto(app.local_url)
        yield page
        browser.close()


def screenshot(page, name):
    if folder := os.environ.get("FACESMITH_SCREENSHOTS"):
        page.wait_for_timeout(800)
        page.screenshot(path=Path(folder) / f"{name}.png", full_page=True)


def upload(page, path):
    page.locator("#photo input[type=file]").set_input_files(path)
    expect(page.locator("#photo img")).to_be_attached()


def edit(page, text):
    page.get_by_label("What to change").fill(text)
    page.get_by_role("button", name="Edit", exact=True).click()


def download(page):
    with page.expect_download() as started:
        page.get_by_role("button", name="Download").locator("visible=true").click()
    return Image.open(started.value.path())


def test_private_by_default(app):
    assert app.server_name == "127.0.0.1" and not app.share
    assert not app.analytics_enabled and not app.run_history


def test_both_tabs(page, editor, face, scene, scene_path, monkeypatch):
    inversions, invert = [], editor.studio.invert
    monkeypatch.setattr(editor.studio, "invert", lambda photo: inversions.append(photo) or invert(photo))
    upload(page, scene_path)
    page.get_by_role("button", name="blond hair and a big smile").click()
    expect(page.get_by_label("What to change")).to_have_value("blond hair and a big smile")
    page.get_by_role("button", name="Edit", exact=True).click()
    expect(page.get_by_label("How it was read")).to_have_value('"blond hair" → blond hair\n"a big smile" → smiling')
    expect(page.locator("#comparison img")).to_have_count(2)
    assert np.array_equal(download(page), editor.edit(face, "blond hair and a big smile"))
    screenshot(page, "text-edit")

    page.get_by_role("tab", name="Δw weight").click()
    expect(page.locator("#strip img")).to_have_count(6)
    screenshot(page, "weight")
    shown = page.locator("#weighed img").get_attribute("src")
    page.get_by_label("number input for blond hair").fill("0")
    expect(page.locator("#weighed img")).not_to_have_attribute("src", shown)
    assert np.array_equal(download(page), editor.edit(face, "a big smile"))
    assert len(inversions) == 1
    assert not [url for url in page.outside if "font" not in url]


def test_cluster_tab(page, translator, face, scene_path):
    upload(page, scene_path)
    page.get_by_role("tab", name="Cluster translate").click()
    page.locator("#clusters").get_by_text(f"1. {translator.clusters[1].name}", exact=True).click()
    expect(page.locator("#translated img")).to_have_count(2)
    assert np.array_equal(download(page), translator.translate(face, 1))
    page.get_by_role("button", name="Show this face in every cluster").click()
    expect(page.locator("#everywhere img")).to_have_count(len(translator.clusters), timeout=180_000)
    screenshot(page, "clusters")


def test_choosing_faces_of_a_group_in_the_dark(page, app, editor, group, tmp_path):
    page.goto(f"{app.local_url}?__theme=dark")
    group.save(tmp_path / "us.png")
    upload(page, tmp_path / "us.png")
    for caption, label, face in [("Face 1", "Editing face 1", 1), ("All faces", "Editing all faces", "all")]:
        page.locator("#faces").get_by_text(caption, exact=True).click()
        expect(page.locator("#faces")).to_contain_text(label)
        expect(page.locator("#comparison img")).to_have_count(0)
        edit(page, "lipstick")
        assert np.array_equal(download(page), editor.edit(group, "lipstick", face=face))
    screenshot(page, "group-dark")


def test_the_scrubber_meets_the_preview_at_its_keys_and_fades_between(editor, face):
    small, phrases = drafts([face]), editor.read("red hair")
    scrubber = Scrubber(editor, small, phrases)
    low, middle, high = (np.asarray(scrubber.at([weight]), int) for weight in (0.5, 0.75, 1))
    assert np.array_equal(high, editor.apply(small, phrases, full=False)) and np.abs(high - low).max() > 10
    assert np.abs(2 * middle - low - high).max() <= 3 and np.array_equal(scrubber.at([0]), small[0].image)


def test_a_generated_face_on_a_phone(page):
    page.set_viewport_size({"width": 390, "height": 800})
    page.get_by_role("button", name="Use a generated face").click()
    expect(page.locator("#photo img")).to_be_visible()
    edit(page, "eyeglasses")
    expect(page.locator("#comparison img")).to_have_count(2)
    assert download(page).size == (1024, 1024)
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    screenshot(page, "phone")


def test_errors_are_sentences(page, tmp_path):
    edit(page, "smiling")
    expect(page.get_by_text("Add a photo first")).to_be_visible()
    (broken := tmp_path / "broken.jpg").write_text("not a picture")
    upload(page, broken)
    expect(page.get_by_text("Could not read broken.jpg").first).to_be_visible()
    edit(page, "")
    expect(page.get_by_text("The text is empty")).to_be_visible()
