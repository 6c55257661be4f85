import os
import re
import shutil
import subprocess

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
    assert page.locator("#arms tbody th bdi").all_inner_texts() == ARMS
    assert page.locator("#arms tbody th").nth(1).inner_text().endswith("(best)")
    assert page.locator("b, script").count() == 0
    assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 3
    assert page.complaints == []


@pytest.mark.parametrize("width", [360, 768, 1280])
@pytest.mark.parametrize("path", ["/docs", "/"])
def test_the_pages_fit_the_screen(page, path, width):
    page.goto(path)
    page.set_viewport_size({"width": width, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_the_reader_chooses_the_day_and_is_told_of_a_bad_one(page):
    page.fill("[name=by]", "25")
    page.click("button")
    share = page.locator("td[data-label='Event by day 25']").nth(1).inner_text()
    estimate, lower, upper = map(float, re.findall("([0-9.]+)%", share))
    assert lower < estimate < upper and lower < 100 * (1 - np.exp(-1)) < upper < lower + 25
    page.fill("[name=as_of]", "<i>soon</i>")
    page.click("button")
    assert "<i>soon</i>" in page.locator("#problem").inner_text()
    assert [page.input_value(f"[name={name}]") for name in ("by", "as_of")] == ["25", "<i>soon</i>"]
    page.goto("/?asof=3")
    assert "“asof”" in page.locator("#problem").inner_text()


def test_a_pause_and_tiny_or_fine_moments_are_put_plainly():
    for at, goal in ((1e-5, sj.RestrictedMean(2e-5)), ("2024-03-01T10:00:00.123Z", sj.SurvivalAt(1e6))):
        experiment = Experiment.create(":memory:", arms=["a", "b"], better="longer", goal=goal)
        experiment.assign("p", at)
        experiment.pause()
        assert 'id="paused"' in status_page(experiment.status())
        experiment.close_enrolment()
        text = re.sub('src="[^"]*"', "", status_page(experiment.status()))
        assert not re.search(r"\de[-+]\d|\d\d:\d\d:\d\d|\bnan\b", text)


@pytest.mark.skipif(not shutil.which("curl"), reason="needs curl")
@pytest.mark.parametrize("at", [3, "2024-03-04", "2024-03-04 00:00:00.5", "2024-03-04T10:00Z"])
def test_the_api_pages_requests_can_be_pasted(page, at):
    settings = {
        "covariates": ["age", "it's"],
        "strata": "site",
        "clustered_by": "home",
        "policy": sj.EqualAllocation(),
    }
    experiment = Experiment.create(":memory:", arms=ARMS, better="shorter", **settings)
    experiment.assign("p", at, covariates={"age": 3, "it's": "x", "site": "n", "home": 1})
    with serving(create_app(experiment, TOKEN)) as url:
        page.goto(f"{url}/docs")
        assert page.locator("#outline bdi").all_inner_texts() == ARMS
        for request in page.locator("pre").all_inner_texts():
            subprocess.run(
                ["sh", "-c", f"{request} --fail --silent --noproxy '*'"],
                env=os.environ | {"SOJOURN_TOKEN": TOKEN},
                check=True,
            )
    assert len(experiment) == 1 and "example-1" in set(experiment.export_log()["id"])


@pytest.mark.parametrize("at", [None, 0, "2024-03-01T10:00Z"])
def test_an_experiment_that_has_barely_begun_has_a_page(at):
    experiment = Experiment.create(":memory:", arms=[0, 1], better="longer")
    if at is not None:
        experiment.assign("p", at)
    assert "No verdict yet" in status_page(experiment.status())


def test_the_page_claims_no_rank_and_no_punctual_reports_before_any():
    experiment = Experiment.create(":memory:", arms=["a", "b", "c"], better="longer", goal=sj.SurvivalAt(60))
    experiment.assign("p1", "2024-03-04")
    html = status_page(experiment.status())
    assert "arm 1:" in html and "none yet" in html and "on time" not in html
    assert "by day 60" in html and "wider than for one pair alone" in html
