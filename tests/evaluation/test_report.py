import polars as pl
import pytest
from evaluation.generated import QUICK, shop

import thawrec

MARKUP = "<img src=x onerror=alert(1)>&amp;{{7*7}}"


@pytest.fixture(scope="module")
def result():
    """An evaluation whose users, items, domains and models all have markup in their names."""
    logs, items = {}, {}
    for domain, prefix in ((f"books{MARKUP}", f'">{MARKUP}'), (f"films{MARKUP}", "f" * 200)):
        events, table = shop(prefix)
        logs[domain] = events.with_columns(pl.col("user") + MARKUP)
        items[domain] = table.with_columns(pl.when(pl.int_range(pl.len()) % 2 == 0).then("title"))
    return thawrec.evaluate(logs, items, models={f"</title>{MARKUP}": "content"}, text="title", **QUICK)


@pytest.mark.parametrize("width", [360, 1280])
def test_the_report_opens_offline_fits_the_screen_and_keeps_text_as_text(result, browser, width, tmp_path):
    result.to_html(path := tmp_path / "report.html")
    page, requests, problems = browser.new_page(viewport={"width": width, "height": 800}, offline=True), [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: problems.append(message.text))
    page.goto(path.as_uri())
    page.locator("summary").last.click()
    assert (requests, problems) == ([path.as_uri()], [])
    assert page.locator("script, img").count() == 0
    assert page.inner_text("#verdict") == result.verdict
    assert result.examples[-1].user in page.locator("details").last.inner_text()
    assert page.locator("details").last.locator("li:visible").count() > 20
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    bars = [bar.bounding_box()["width"] for bar in page.locator(".chart").first.locator("rect").all()]
    values = [model.metrics[result.metric].value for model in result.models.values()]
    assert bars[0] > 100 and [bar / bars[0] for bar in bars] == pytest.approx([v / values[0] for v in values], abs=0.01)


def test_examples_can_be_left_out_so_that_a_report_names_no_user():
    events, items = shop()
    report = thawrec.evaluate(
        events.with_columns(user="person-" + pl.col("user")), items, models="content", examples=0, **QUICK
    )
    assert "person-" not in report.to_html() + report.to_json()
