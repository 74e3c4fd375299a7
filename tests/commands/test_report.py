"""The report, in a real browser."""

import pandas as pd
import pytest

from tests import tiny
from tests.browser import open_browser

MARKUP = "</span><script>document.title='ran'</script><img src=x.png>"
LABELS = {"fruit": "<b>fruit</b> $x_$", "tool": '工具" onmouseover="'}


@pytest.fixture(scope="module")
def visit():
    """Opens a report, and returns its page and the addresses that the page asked for."""
    with open_browser() as browser:

        def opened(file, width=1200):
            page, requests = browser.new_page(viewport={"width": width, "height": 900}), []
            page.on("request", lambda request: requests.append(request.url))
            page.goto(file.as_uri())
            return page, requests

        yield opened


def test_it_shows_the_scores_and_the_wrong_label_and_keeps_users_text_as_text(visit, train, tmp_path):
    scored = pd.concat(
        [
            tiny.table(40, seed=3),
            pd.DataFrame({"text": ["a hammer", MARKUP, MARKUP], "label": ["fruit", "fruit", "tool"]}),
        ]
    )
    for name, rows in [("<i>rows.csv", tiny.table(200)), ("test.csv", scored)]:
        rows.assign(label=rows["label"].map(LABELS)).to_csv(tmp_path / name)
    train(tmp_path / "<i>rows.csv", tmp_path / "model", "--test", tmp_path / "test.csv")
    page, requests = visit(tmp_path / "model-report.html")

    assert requests == [page.url]
    assert page.locator("script, img, i, [onmouseover]").count() == 0
    assert page.title() == "<i>rows.csv: ulmfit report"
    assert set(page.locator("#classes tbody th").all_inner_texts()) == set(LABELS.values())
    assert sum(int(cell or 0) for cell in page.locator("#confusion td").all_inner_texts()) == len(scored)
    assert [chart.bounding_box()["height"] > 150 for chart in page.locator("svg").all()] == [True] * 3
    assert {"a hammer", MARKUP} <= set(page.locator("#mistakes .text").all_inner_texts())
    words = page.locator("#mistakes .text", has_text="a hammer").first.locator("span")
    assert words.nth(1).evaluate("word => getComputedStyle(word).backgroundColor") == "rgba(31, 119, 180, 0.55)"


@pytest.mark.parametrize(
    ("name", "heading"), [("multi", "Calibration"), ("regression", "The largest errors"), ("pair", "Confusion matrix")]
)
def test_each_task_has_a_report_that_fits_a_narrow_screen(visit, models, name, heading):
    page, _ = visit(models / f"{name}-report.html", width=400)
    assert heading in page.locator("h2").all_inner_texts()
    assert page.locator("article .text").count() >= page.locator("article").count() * (1 + (name == "pair")) > 0
    assert page.evaluate("document.documentElement.scrollWidth") <= 400
