import numpy as np
import pandas as pd
import pytest

import sojourn as sj
from sojourn import Experiment
from sojourn.reports.status_page import status_page
from sojourn.service.app import create_app
from tests.browser import chromium
from tests.service.serving import TOKEN, serving

ARMS = ["letter", "<b>kit</b> $5_$ <script>document.title='x'</script>", "call_" + "x" * 80]


def outreach(arms=ARMS):
    experiment = Experiment.create(
        ":memory:", arms=arms, better="shorter", goal=sj.HazardRatio(), planned_size=3000, random_state=0
    )
    random, events = np.random.default_rng(0), []
    for week, day in enumerate(pd.date_range("2024-01-01", periods=30, freq="7D")):
        people = experiment.assign_batch(pd.DataFrame({"id": np.arange(100) + 100 * week}), at=day.date())
        days = random.exponential(np.where(people["arm"] == arms[1], 25, 60)).round()
        events.append(people[["id"]].assign(at=day + pd.to_timedelta(days, "D")))
        known = pd.concat(events)
        experiment.record_batch(known[known["at"] < day + pd.Timedelta(days=7)])
    return experiment


@pytest.fixture(scope="module")
def page():
    with chromium() as browser, serving(create_app(outreach(), TOKEN)) as url:
        page = browser.new_page(base_url=url, http_credentials={"username": "me", "password": TOKEN})
        page.complaints = []
        page.on("console", lambda message: page.complaints.append(message.text))
        page.goto("/")
        yield page


def test_the_page_gives_a_verdict_and_shows_names_as_text(page):
    assert page.locator("#verdict").inner_text().startswith(f"{ARMS[1]} is best")
    assert [name.strip() for name in page.locator("#arms tbody th .arm").all_inner_texts()] == ARMS
    assert page.locator("#arms tbody th").nth(1).inner_text().endswith("(best)")
    assert page.locator("b, script").count() == 0
    assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 3
    assert page.complaints == []


@pytest.mark.parametrize("width", [360, 768, 1280])
def test_the_page_fits_the_screen(page, width):
    page.set_viewport_size({"width": width, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_the_reader_chooses_the_day_and_is_told_of_a_bad_one(page):
    page.fill("[name=by]", "25")
    page.click("button")
    share = page.locator("td[data-label='Event by day 25']").nth(1).inner_text()
    assert float(share.rstrip("%")) == pytest.approx(100 * (1 - np.exp(-1)), abs=3)
    page.fill("[name=as_of]", "<i>soon</i>")
    page.click("button")
    assert "<i>soon</i>" in page.locator("#problem").inner_text()


@pytest.mark.parametrize("at", [None, 0, "2024-03-01T10:00Z"])
def test_an_experiment_that_has_barely_begun_has_a_page(at):
    experiment = Experiment.create(":memory:", arms=[0, 1], better="longer")
    if at is not None:
        experiment.assign("p", at)
    assert "No verdict yet" in status_page(experiment.status())
