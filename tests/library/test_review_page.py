"""The review page's flows, in Chromium."""

import shutil
import threading

import pytest
from drawn_photos import find_stems, get_face, make_embedding, set_embedding
from playwright.sync_api import expect, sync_playwright
from werkzeug.serving import make_server

from subspan.library import server

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs Chromium")


@pytest.fixture(scope="module")
def browser_page():
    expect.set_options(timeout=30_000)  # milliseconds; other checks share the cores
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM).new_page()


@pytest.fixture
def page(browser_page, library):
    """Return a page with `open_library`. Fail on a script error or a request to another origin."""
    http_server = make_server("127.0.0.1", 0, server.create_app(library.path, "token", 3), True)
    threading.Thread(target=http_server.serve_forever, args=[0.01]).start()
    url, problems = f"http://127.0.0.1:{http_server.port}/token/", []
    listeners = {
        "pageerror": lambda error: problems.append(error),
        "request": lambda request: request.url.startswith(url) or problems.append(request.url),
    }
    for event, listener in listeners.items():
        browser_page.on(event, listener)
    browser_page.set_viewport_size({"width": 1100, "height": 800})
    browser_page.open_library = lambda: (browser_page.goto(url), wait_until_idle(browser_page))
    yield browser_page
    for event, listener in listeners.items():
        browser_page.remove_listener(event, listener)
    browser_page.goto("about:blank")
    http_server.shutdown()
    http_server.server_close()
    assert problems == []


def wait_until_idle(page, message=None):
    if message:
        expect(page.locator("#toast")).to_contain_text(message)
    expect(page.locator("main")).to_have_attribute("aria-busy", "false")


def click_button(page, name, message=None):
    page.get_by_role("button", name=name, exact=True).first.click()
    wait_until_idle(page, message)


def press_keys(page, keys, message=None):
    for key in keys.split():
        page.keyboard.press(key)
    wait_until_idle(page, message)


def enter_name(page, name, message):
    page.get_by_label("Name", exact=True).fill(name)
    press_keys(page, "Enter", message)


def test_mouse_names_browses_reassigns_and_undoes(page, library):
    name = '<img src=x onerror="throw 1">&amp;'
    page.open_library()
    expect(page.locator(".card small")).to_have_text(["5 faces", "4 faces", "3 faces"])
    click_button(page, "Add name")
    enter_name(page, name, f"Named 5 faces as {name}")
    expect(page.locator(".person strong")).to_have_text([name])
    page.locator(".person").click()
    page.locator(".photo").nth(1).click()
    expect(page.locator("#viewer .box")).to_have_text([name, "Unnamed"])
    expect(page.locator("#viewer img")).to_have_js_property("naturalWidth", 240)
    frame, box = (page.locator(s).bounding_box() for s in ("#viewer img", ".box.current"))
    left = (box["x"] - frame["x"]) * 240 / frame["width"]
    assert left == pytest.approx(get_face(library, "b").box[0], abs=1)
    page.locator(".box").nth(1).click()
    enter_name(page, "Bob", "Named 1 face as Bob")
    page.get_by_role("link", name="Faces 5").click()
    page.locator(".face").first.click()
    page.locator(".face").nth(1).click(modifiers=["Shift"])
    click_button(page, "Reassign")
    click_button(page, "Bob", "Named 2 faces as Bob")
    assert find_stems(library, name, confirmed=True) == "abc"
    click_button(page, "Undo", "Undone: Named 2 faces as Bob")
    expect(page.locator(".face")).to_have_count(5)


def test_keyboard_splits_merges_ignores_and_restores(page, library):
    page.open_library()
    press_keys(page, "ArrowRight Enter")
    expect(page.locator(".face")).to_have_count(5)
    press_keys(page, "ArrowRight Space ArrowRight Space s", "Made a group of 2 faces")
    expect(page.locator(".card small")).to_have_text(["4 faces", "3 faces", "3 faces", "2 faces"])
    page.locator(".card").first.focus()
    press_keys(page, "Space ArrowRight ArrowRight ArrowRight Space m", "Made a group of 6 faces")
    page.locator(".card").first.focus()
    press_keys(page, "i", "Ignored 6 faces")
    press_keys(page, "n")
    enter_name(page, "Ann", "Named 3 faces as Ann")
    expect(page.locator(".card")).to_be_focused()  # the next group, and not the new person
    press_keys(page, "Control+z", "Undone: Named 3")
    page.get_by_role("link", name="6 ignored").press("Enter")
    expect(page.locator(".face")).to_have_count(6)
    press_keys(page, "a r", "Restored 6 faces")
    assert [group.n_faces for group in library.list_groups()] == [6, 3, 3]


def test_phone_layout_answers_suggestions_and_merges_people(page, library, monkeypatch):
    library.name_face("album/a.png", "Ann")
    for seed, stem in enumerate("hi"):
        set_embedding(library, get_face(library, stem), make_embedding(0, 0.61 - seed / 16, seed))
    monkeypatch.setattr(server, "PAGE_SIZE", 4)
    page.set_viewport_size({"width": 360, "height": 740})
    page.open_library()
    expect(page.get_by_role("heading", name="Is this Ann?")).to_be_visible()
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    click_button(page, "No", "Marked 1 face as not Ann")
    click_button(page, "Yes", "Named 1 face as Ann")
    assert find_stems(library, "Ann") == "abcdei"
    library.name_face("album/f.png", "Annie")  # beside the open page
    page.reload()
    for index in range(2):
        page.locator(".person .check").nth(index).click()
    click_button(page, "Merge")
    enter_name(page, "Ann", "Renamed Annie to Ann")
    page.get_by_label("Find a person").fill("an")
    press_keys(page, "Enter")
    expect(page.locator(".photo")).to_have_count(8)
    click_button(page, "Rename")
    enter_name(page, "Anna", "Renamed Ann to Anna")
    expect(page.locator("h1")).to_have_text("Anna")
