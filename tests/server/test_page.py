import shutil

import pytest
from playwright.sync_api import expect
from server.running import fit_shop, serving

import thawrec

MARKUP = '<img src=x onerror=alert(1)>&amp;"#'
TOKEN = "open-sesame"
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def site(saved, tmp_path_factory):
    folder = shutil.copytree(saved, tmp_path_factory.mktemp("page") / "model")
    model = thawrec.load(folder, live=True)
    columns = {"title": f"Dragon {MARKUP}", "summary": f"{MARKUP} {'dragon' * 80}", "genre": "<b>x</b>"}
    model.add_items([{"item": MARKUP} | columns], "books")
    model.add_interactions([{"user": MARKUP, "item": item} for item in (MARKUP, "b4")], "books")
    with serving(folder, "--token", TOKEN) as server:
        yield server.url, model


@pytest.fixture
def page(browser, site):
    """The page, unlocked. It may ask only its own server, and may log no error."""
    page, requests, errors = browser.new_page(), [], []
    page.add_init_script(f"sessionStorage.setItem('token', '{TOKEN}')")
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: errors.append(message.text))
    page.on("pageerror", lambda error: errors.append(str(error)))
    page.goto(site[0])
    yield page
    page.close()
    assert errors == [] and all(url.startswith(f"{site[0]}/") for url in requests)


def shows(page, box, model, items):
    expect(page.locator(f"#{box} .row b")).to_have_text(model.titles(items))


def pick_user(page, user):
    expect(page.locator("#recommended .row")).to_have_count(10)
    page.get_by_role("combobox", name="User").fill(user)
    page.keyboard.press("Enter")


def test_a_users_history_stands_beside_their_list_with_reasons(page, site):
    model = site[1]
    pick_user(page, "u17")
    shows(page, "history", model, model.history("u17")["item"].reverse())
    shows(page, "recommended", model, items := model.recommend("u17").items)
    reasons = model.titles(model.explain("u17", items[0], k=2).items)
    expect(page.locator("#recommended .why").first.locator("bdi")).to_have_text(reasons)
    page.locator("#recommended .row").first.hover()
    assert sorted(page.locator("#history .lit b").all_inner_texts()) == sorted(reasons)
    page.get_by_label("Domain").select_option("books")
    page.get_by_label("New items only").check()
    shows(page, "recommended", model, model.recommend("u17", domain="books", new_only=True).items)


def test_clicking_search_results_builds_an_anonymous_history(page, site):
    model = site[1]
    page.get_by_role("link", name="Search").click()
    page.get_by_role("searchbox").fill("bread baked at home")
    shows(page, "found", model, found := model.search("bread baked at home").items)
    page.locator("#found .row").nth(0).click()
    page.locator("#found .row").nth(2).press("Enter")
    shows(page, "visitor", model, model.recommend(history=[found[0], found[2]]).items)
    page.locator("#picked button").first.click()
    shows(page, "visitor", model, model.recommend(history=[found[2]]).items)
    page.get_by_role("button", name="Start again").click()
    expect(page.locator("#visitor .row")).to_have_count(0)


def test_a_draft_has_neighbours_and_an_audience(page, site):
    model, text = site[1], "A detective's last case"
    page.get_by_role("link", name="Draft item").click()
    page.get_by_role("textbox", name="Draft").fill(text)
    shows(page, "neighbours", model, model.search(text).items)
    expect(page.locator("#audience .row b")).to_have_text(users := model.audience(text=text).users)
    page.locator("#audience .row").first.click()
    shows(page, "recommended", model, model.recommend(users[0]).items)


def test_text_stays_text_and_fits_a_phone(page, site):
    page.set_viewport_size({"width": 360, "height": 740})
    pick_user(page, MARKUP)
    expect(page.locator("#history")).to_contain_text(f"Dragon {MARKUP}")
    assert page.locator("main img").count() == 0 and page.locator("#history b").count() == 2
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    assert page.locator(".row:visible").evaluate_all("rows => rows.every(row => row.scrollWidth <= row.clientWidth)")


def test_a_target_is_the_chosen_domain(browser, tmp_path):
    fit_shop(target="films").save(tmp_path / "model")
    with serving(tmp_path / "model") as server, browser.new_page() as page:
        page.goto(server.url)
        expect(page.locator("#domain option")).to_have_text(["books", "films"])
        expect(page.locator("#domain")).to_have_value("films")


def test_the_page_asks_for_the_token(browser, site):
    page = browser.new_page()
    page.goto(site[0])
    for token, outcome in (("wrong", "#wrong-token"), (TOKEN, "#recommended .rows")):
        page.get_by_label("Token").fill(token)
        page.keyboard.press("Enter")
        expect(page.locator(outcome)).to_be_visible()
    page.close()
