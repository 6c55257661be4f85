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
NAMES = {"title": "<b>Trial</b>", "endpoint": "<b>relapse", "time_unit": "$w<b>$", "labels": {"z1": "<b>age"}}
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
    return (
        regime,
        data,
        table,
        path,
        sj.write_report(regime, data, path, **NAMES, versus=ARMS[0], subgroups={MARKER: [0]}, **QUICK),
    )


@pytest.fixture(scope="module")
def page(reported):
    with chromium() as browser:
        page = browser.new_page(offline=True)
        page.complaints, page.requests_made = [], []
        page.on("console", lambda message: page.complaints.append(message.text))
        page.on("request", lambda request: page.requests_made.append(request.url))
        page.goto(reported[3].as_uri())
        yield page


def test_the_page_opens_with_what_to_do_and_needs_nothing_else(page, reported):
    assert page.locator("h1").inner_text() == page.title() == "<b>Trial</b>"
    assert page.locator("h1 + section #action").inner_text().startswith("Choose the treatment patient by")
    assert page.locator("#unproven, #selected, #withheld").count() == 0
    assert "mean time free of <b>relapse up to 8 $w<b>$" in page.locator("#measure").inner_text()
    assert page.locator("#ranking strong").inner_text() == "Yes"
    assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 4
    assert [url for url in page.requests_made if not url.startswith("data:")] == [reported[3].as_uri()]
    assert page.complaints == []


def test_names_and_labels_stay_text_on_the_page(page):
    assert page.locator("b, script, img[src=x]").count() == 0
    assert MARKER in page.locator(".drivers").first.inner_text()
    assert all(
        "<b>age" in page.locator(part).first.inner_text() for part in (".drivers", "#baseline", ".balance")
    )
    assert MARKER in page.locator(".subgroups").first.inner_text()
    assert all(name in page.locator(".rule").first.inner_text() for name in [MARKER, *ARMS])


def test_the_tables_hold_the_evaluations_numbers(page, reported):
    def shown(table):
        cells = page.locator(f"{table} strong").all_inner_texts()
        return pytest.approx([float(text.replace("\N{MINUS SIGN}", "-")) for text in cells], abs=0.0051)

    result = reported[4]
    assert result.summary["estimate"].iloc[:4].tolist() == shown("#values")
    assert sorted(result.embedded.table["estimate"], reverse=True) == shown("#plans")
    assert [result.contrasts["estimate"][list(result.fixed)].min()] == shown("#gains")
    assert result.ranking.groups["estimate"].tolist() == shown("#groups")


def test_the_numbers_at_risk_are_those_of_the_file(page, reported):
    follow_up = reported[2].groupby("id")["time"].sum()
    times = [float(text) for text in page.locator("#at-risk thead th").all_inner_texts()[1:]]
    shown = page.locator("#at-risk tr", has_text="Treatment as recorded").locator("td").all_inner_texts()
    assert times == [0, 2, 4, 6, 8]
    assert list(map(int, shown)) == [(follow_up >= time).sum() for time in times]


def test_each_contrast_is_said_once(page):
    pairs = [
        frozenset(text.lower().split(", against "))
        for text in page.locator(".gains tbody th").all_inner_texts()
    ]
    assert len(set(pairs)) == len(pairs) == 3


#: Lists the tables and pictures that stick out of their column, and so could lie under a neighbour.
STICKING_OUT = """[...document.querySelectorAll(':not(.wide) > table, img')].filter(
    each => each.getBoundingClientRect().right > each.parentElement.getBoundingClientRect().right + 1
    || each.scrollWidth > each.clientWidth + 1).map(each => each.outerHTML.slice(0, 40))"""


@pytest.mark.parametrize(
    ("media", "width"), [("screen", 380), ("screen", 740), ("screen", 1280), ("print", 672)]
)
def test_the_page_fits_the_screen_and_a4(page, media, width):
    page.emulate_media(media=media)
    page.set_viewport_size({"width": width, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert page.evaluate(STICKING_OUT) == []


def test_names_stay_text_in_the_pictures(reported):
    pictures = re.findall(r'base64,([^"]+)"', reported[3].read_text(encoding="utf-8"))
    texts = {text for each in pictures for text in ElementTree.fromstring(b64decode(each)).itertext()}
    assert "<img src=x> …o{$ {{7*7}}" in texts


def test_with_nothing_to_gain_the_page_says_so_and_gives_the_advice(tmp_path):
    regime, data, _ = study(0, 70, sj.SurvivalAt(4), better="shorter")
    result = sj.write_report(regime, data, tmp_path / "report.html", **QUICK)
    text = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "No plan is shown to be better than another." in text
    assert "any pattern below may be chance" in text and "Effect on the choice" not in text
    assert "chance of being free of the event at time 4" in text and "lower is better" in text
    assert "Everyone on &lt;b&gt;pill&lt;/b&gt; $5_$ &amp; more then &lt;b&gt;pill" in text
    assert result.advice[0] in text


def test_rewards_get_a_report_without_curves(tmp_path):
    table = sj.TumourWorld("small").sample(200, 0)
    data = sj.Trajectories.from_long(
        table, id="id", stage="stage", arm="arm", reward="time", covariates=["z1"]
    )
    result = sj.write_report(sj.QLearning().fit(data), data, tmp_path / "report.html", **QUICK)
    text = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "mean total reward</strong>, and higher is better" in text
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
    drivers = (explanation := sj.explain(regime, data)).at()
    assert sj.plot_importance(explanation, importance) is importance
    assert [bar.get_width() for bar in importance.patches] == drivers[["loss", "outlook"]].T.stack().tolist()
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
    assert "free of the event or &lt;b&gt;death$&lt;/b&gt; at time 2" in text
    for measure in result.incidences:
        assert f"<strong>{result.causes.estimate[measure, 'observed']:.1%}</strong>" in text
    assert text.count("No value: none of the") == 1 and not re.search(r"\bnan\b", text)
    assert "The 30 clusters" in text


@pytest.mark.filterwarnings("ignore:Glyph")
def test_the_plots_of_decisions_draw_their_numbers(reported):
    result, figure = reported[4], Figure()
    curve, groups, embedded, budget = figure.subplots(4)
    assert sj.plot_ranking(result.ranking, curve) is curve
    assert list(curve.lines[1].get_ydata()) == result.ranking.curve["estimate"].tolist()
    assert sj.plot_gain_groups(result.ranking, groups) is groups
    drawn = [list(line.get_ydata()) for line in groups.lines[1:]]
    assert drawn == result.ranking.groups[["estimate", "predicted"]].T.to_numpy().tolist()
    assert sj.plot_embedded(result.embedded, embedded) is embedded
    assert list(embedded.lines[0].get_xdata()) == result.embedded.table["estimate"].tolist()
    with pytest.raises(sj.InputError, match="budget"):
        sj.plot_budget(result.summary, budget)
    figure.draw_without_rendering()
