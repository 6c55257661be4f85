import re
from base64 import b64decode
from xml.etree import ElementTree

import numpy as np
import pytest
from matplotlib.figure import Figure

import sojourn as sj
from tests.browser import chromium
from tests.regimes.test_evaluate import read
from tests.regimes.test_evaluation_studies import relapse_or_death

GOAL = sj.RestrictedMean(8)
ARMS = ["<b>pill</b> $5_$ & more", "_手術<script>document.title='x'</script>" + "x" * 60]
MARKER = "<img src=x> $\\no{$ {{7*7}}"
QUICK = {"outcome_model": "cox", "folds": 2}


def study(effect, n=600, criterion=GOAL, **options):
    world = sj.HazardWorld(lambda _, z, __: [-2 + z[:, 0] + s * effect * z[:, 1] for s in (1, -1)])
    table = world.sample(n, 0).rename(columns={"z2": MARKER})
    table["arm"] = np.array(ARMS)[table["arm"]]
    roles = {"id": "id", "stage": "stage", "arm": "arm", "time": "time", "event": "event"}
    data = sj.Trajectories.from_long(table, **roles, covariates=["z1", MARKER], **options)
    return sj.RegimeLearner(criterion, sj.CoxModel()).fit(data), data, table


@pytest.fixture(scope="module")
def reported(tmp_path_factory):
    regime, data, table = study(1)
    path = tmp_path_factory.mktemp("report") / "report.html"
    return regime, data, table, path, sj.write_report(regime, data, path, **QUICK)


@pytest.fixture(scope="module")
def page(reported):
    with chromium() as browser:
        page = browser.new_page(offline=True)
        page.complaints, page.requests_made = [], []
        page.on("console", lambda message: page.complaints.append(message.text))
        page.on("request", lambda request: page.requests_made.append(request.url))
        page.goto(reported[3].as_uri())
        yield page


def test_the_page_opens_with_the_verdict_and_needs_nothing_else(page, reported):
    assert page.locator("h1 + p").inner_text() == reported[4].verdict
    assert reported[4].verdict.startswith("Personalising beats giving everyone")
    assert page.locator("#unproven").count() == 0
    assert "horizon of 8" in page.locator("#measure").inner_text()
    assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 6
    assert [url for url in page.requests_made if not url.startswith("data:")] == [reported[3].as_uri()]
    assert page.complaints == []


def test_names_and_labels_stay_text_on_the_page(page):
    assert page.locator("b, script, img[src=x]").count() == 0
    assert MARKER in page.locator(".drivers").first.inner_text()
    assert all(name in page.locator(".rule").first.inner_text() for name in [MARKER, *ARMS])


def test_the_table_holds_the_evaluations_numbers(page, reported):
    shown = [float(text) for text in page.locator("#values td:nth-child(2) strong").all_inner_texts()]
    assert shown == pytest.approx(reported[4].summary["estimate"].tolist(), abs=0.0051)


@pytest.mark.parametrize("width", [360, 768, 1280])
def test_the_page_fits_the_screen(page, width):
    page.set_viewport_size({"width": width, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_names_stay_text_in_the_pictures(reported):
    pictures = re.findall(r'base64,([^"]+)"', reported[3].read_text(encoding="utf-8"))
    texts = {text for each in pictures for text in ElementTree.fromstring(b64decode(each)).itertext()}
    assert "<img src=x> …o{$ {{7*7}}" in texts


def test_with_nothing_to_gain_the_page_says_so_and_gives_the_advice(tmp_path):
    regime, data, _ = study(0, 70, sj.SurvivalAt(4), better="shorter")
    result = sj.write_report(regime, data, tmp_path / "report.html", **QUICK)
    text = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "There is no evidence that personalising beats giving everyone" in text
    assert "any pattern below may be chance" in text
    assert "A shorter time to the event is better, and so is a lower chance." in text
    assert result.advice[0] in text


def test_rewards_get_a_report_without_curves(tmp_path):
    table = sj.TumourWorld("small").sample(200, 0)
    data = sj.Trajectories.from_long(
        table, id="id", stage="stage", arm="arm", reward="time", covariates=["z1"]
    )
    result = sj.write_report(sj.QLearning().fit(data), data, tmp_path / "report.html", **QUICK)
    text = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "mean total reward, and more is better" in text
    assert "Censored" not in text
    with pytest.raises(sj.InputError, match="no survival curves"):
        sj.plot_curves(result)


def test_a_report_that_fails_leaves_the_old_one(reported, tmp_path):
    (path := tmp_path / "report.html").write_text("old")
    with pytest.raises(sj.InputError, match="Nobody is followed"):
        sj.write_report(*reported[:2], path, sj.RestrictedMean(500))
    assert [each.read_text() for each in tmp_path.iterdir()] == ["old"]


@pytest.mark.filterwarnings("ignore:Glyph")
def test_each_plot_draws_its_numbers_on_the_axes_it_is_given(reported):
    regime, data, table, _, result = reported
    patient, figure = sj.explain_patient(regime, table, 3), Figure()
    curves, flow, importance, overlap, own = figure.subplots(5)
    assert sj.plot_curves(result, curves, regimes=["observed"]) is curves
    assert list(curves.lines[0].get_ydata()) == result.curves.loc["observed", "estimate"].tolist()
    assert sj.plot_flow(data, flow) is flow
    assert sum(bar.get_width() for bar in flow.patches) == len(table)
    assert sj.plot_importance(sj.explain(regime, data), importance) is importance
    assert [bar.get_width() > 0.5 for bar in importance.patches] == [True, False, False, True]
    assert sj.plot_overlap(result, overlap) is overlap
    assert list(overlap.lines[1].get_ydata()) == result.overlap.times["effective_size"].tolist()
    assert sj.plot_patient(patient, own) is own
    assert list(own.lines[0].get_ydata()) == patient.curves[patient.arm].tolist()
    assert len(own.get_legend().get_texts()) == 2
    figure.draw_without_rendering()  # a label read as mathematics would fail here


def test_the_page_shows_every_cause_and_says_why_a_row_is_empty(tmp_path):
    table = relapse_or_death(800).query("x > 0 or arm == 'old'").replace("death", "<b>death$</b>")
    roles = {"event_value": "relapse", "competing_values": "<b>death$</b>", "clustered_by": "centre"}
    data = read(table.assign(centre=np.arange(len(table)) % 30), **roles)
    result = sj.write_report(
        sj.BestFixedRegime(sj.SurvivalAt(2)).fit(data), data, tmp_path / "page.html", **QUICK
    )
    text = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert text.count('<table class="cause">') == 2 and "Incidence of &lt;b&gt;death$&lt;/b&gt; by 2" in text
    assert f"<strong>{result.causes.estimate[result.incidences[1], 'observed']:.3f}</strong>" in text
    assert text.count("No value: none of the") == 3 and ">nan<" not in text
    assert "A competing event counts as the event" in text and "The 30 clusters" in text
