"""The page, in real Chromium."""

import importlib.util
import os
import shutil

import pytest

CHROMIUM = shutil.which("chromium")
if os.environ.get("CI") != "true" and not (CHROMIUM and importlib.util.find_spec("playwright")):
    pytest.skip("needs chromium and playwright", allow_module_level=True)

from playwright.sync_api import expect, sync_playwright  # noqa: E402

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def site(running, tmp_path_factory):
    with running(tmp_path_factory.mktemp("site")) as (address, _), sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=["--no-proxy-server"])
        yield address, browser.new_page()
        browser.close()


@pytest.fixture
def page(site):
    """Each test also checks that the page asks no other site, and raises no error."""
    address, page = site
    asked, faults = [], []
    page.on("request", lambda request: asked.append(request.url))
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda m: "Content Security Policy" in m.text and faults.append(m.text))
    page.goto(address)
    yield page
    assert not faults and all(url.startswith((address, "data:", "blob:")) for url in asked)


def choose(page, name, text):
    file = {"name": name, "mimeType": "text/csv", "buffer": text.encode()}
    page.get_by_label("miRNA profile").set_input_files(file)


def test_the_example_by_keyboard_alone(page):
    press = page.keyboard.press
    for key in ("Tab", "Tab", "Enter"):
        press(key)
    expect(page.get_by_label("miRNA profile")).not_to_have_value("")
    for key in ("Tab", "Tab", "6", "1", "Tab", "f", "Tab", "Tab", "Tab", "Tab"):
        press(key)
    expect(page.get_by_role("button", name="Analyse")).to_be_focused()
    with page.expect_response("**/api/upload") as response:
        press("Enter")
    answer = response.value.json()
    expect(page.get_by_role("region", name="Results")).to_be_focused()
    expect(page.get_by_label("Age", exact=True)).to_have_value("61")
    expect(page.get_by_label("Sex")).to_have_value("female")
    expect(page.locator("#tree h3")).to_have_text(["Germ layer", "Tissue", "Organ", "Cancer"])
    expect(page.locator("#verdict")).to_contain_text(answer["diagnosis"]["cancer"])
    names = [option["regimen"] for option in answer["ranking"]["regimens"]]
    assert len(names) == 3 and answer["receipt"] is None
    expect(page.locator("#regimens .name")).to_have_text(names)
    expect(page.locator("#caveat")).to_contain_text("observational")
    for width in (320, 1200):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_a_bad_upload_gets_its_message_and_the_form_keeps_its_values(page, sample):
    file, age = page.get_by_label("miRNA profile"), page.get_by_label("Age", exact=True)
    choose(page, "<b>short.csv", sample.iloc[:5].to_csv())
    page.get_by_label("Stage").select_option("III")
    age.fill("58")
    age.press("Enter")
    expect(page.locator("#file + .error")).to_contain_text("'<b>short' lacks")
    expect(file).to_have_attribute("aria-invalid", "true")
    expect(file).to_be_focused()
    expect(age).to_have_value("58")
    expect(page.get_by_label("Stage")).to_have_value("III")
    choose(page, "large.csv", "1" * 1_000_001)
    age.press("Enter")
    expect(page.locator("#file + .error")).to_contain_text("limit of 1 MB")
    choose(page, "good.csv", sample.to_csv())
    age.fill("old")
    age.press("Enter")
    expect(page.locator("#clinical-1 + .error")).to_contain_text("takes a number")
    expect(page.locator("#file + .error")).to_be_hidden()
    age.fill("58")
    age.press("Enter")
    expect(page.locator("#verdict")).to_contain_text("OV")


def test_contribute_and_delete(page, sample):
    choose(page, "s.csv", sample.to_csv())
    page.get_by_label("Contribute this sample").check()
    page.get_by_label("Regimen received").select_option("radiation")
    page.get_by_role("button", name="Analyse").click()
    expect(page.locator("#kept")).to_be_visible()
    expect(page.get_by_label("Contribute this sample")).not_to_be_checked()
    page.get_by_text("Delete a contribution").click()
    receipt = page.get_by_label("Receipt")
    receipt.fill(page.locator("#kept code").inner_text())
    receipt.press("Enter")
    expect(page.locator("#erased")).to_have_text("Deleted.")
    receipt.press("Enter")
    expect(page.locator("#receipt + .error")).to_contain_text("No contribution")


def test_the_openapi_page(page):
    page.get_by_role("link", name="JSON API").click()
    expect(page.locator(".opblock")).to_have_count(4)


def test_an_answer_never_stands_beside_a_form_that_changed_meanwhile(page, sample):
    waiting = []
    page.route("**/api/upload", lambda route: waiting.append(route), times=1)
    choose(page, "first.csv", sample.to_csv())
    page.get_by_label("Contribute this sample").check()
    with page.expect_request("**/api/upload"):
        page.get_by_role("button", name="Analyse").click()
    choose(page, "second.csv", sample.to_csv())
    waiting[0].continue_()
    expect(page.locator("#kept code")).to_have_count(1)
    assert page.locator("#answer").is_hidden()
