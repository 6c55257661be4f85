"""The printed tree, followed in a browser as a reader would follow it."""

import numpy as np
import pandas as pd
import pytest

import sojourn as sj
from sojourn.cli import main
from sojourn.data.questions import MISSING, NO_OR_YES
from tests.browser import chromium
from tests.regimes.explanation.test_sql import ROLES, one_stage, small_trial

SITE, LUNG, ARMS = "<b>site</b>", "<script>lung</script>", ("A", "B", "C<i>")
READ_STEPS = """rows => rows.map(row => {
    const texts = (cell, kind) => [...cell.querySelectorAll(kind)].map(each => each.textContent);
    const [, question, ...answers] = row.children;
    return [...['.subject', '.relation', '.value'].map(kind => texts(question, kind)),
            answers.map(cell => texts(cell, '.go, .arm'))];
})"""


def follow(steps, patient):
    number = 1
    while True:
        (subject,), (relation,), values, (yes, no, unrecorded) = steps[number - 1]
        value = patient[subject]
        if pd.isna(value):
            answer = unrecorded
        elif relation in ("at most", "above"):
            answer = yes if (value <= float(values[0])) == (relation == "at most") else no
        else:
            answer = yes if relation == "recorded" or ("yes (1)" if value == 1 else value) in values else no
        if not answer[0].isdigit():
            return next(arm for arm in answer if arm in patient["open_arms"].split("|"))
        number = int(answer[0])


def test_a_reader_of_the_page_reaches_the_trees_arm(tmp_path):
    covariates = {"age": [40, 60.5, 61, None], "smoker": [0, 1, None], SITE: ["bone", "liver", LUNG, None]}
    by_age = (("age", "among", 0, (MISSING,)), 2, (("age", "at most", 60.5), 0, 1))
    by_site = ((SITE, "among", 0, (MISSING, 0)), 1, (("age", "above", 40), 2, 0))
    tree = one_stage((("smoker", "at most", 0, NO_OR_YES), by_age, by_site), ARMS, **covariates)
    sj.write_tree_page(tree, tmp_path / "rule.html", title="<img src=x>")
    cells = covariates | {"open_arms": ["A|B|C<i>", "A|B", "B|C<i>", "A|C<i>"]}
    patients = pd.MultiIndex.from_product(cells.values(), names=list(cells)).to_frame(index=False)
    with chromium() as browser:
        page = browser.new_page()
        page.goto((tmp_path / "rule.html").as_uri())
        steps = page.eval_on_selector_all(".steps tbody tr", READ_STEPS)
        assert page.locator("script, img, b, i").count() == 0
    assert [follow(steps, row) for _, row in patients.iterrows()] == tree.recommend(patients)["arm"].tolist()


@pytest.mark.parametrize(("values", "words"), [([0, 1, 1], "If x is no (0)"), ([0, 1, 2], "If x <= 0")])
def test_a_yes_or_no_covariate_is_named_as_such(values, words):
    data = sj.Trajectories.from_long(small_trial(x=values), **ROLES, covariates=["x"])
    rule = sj.Rule(lambda history: np.where(history["x"] > 0, "A", "B"))
    assert words in str(sj.RegimeTree(rule, random_state=0).fit(data))


def test_the_commands_write_what_the_functions_do(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    tree = one_stage((("x", "above", 0.5), 0, 1), x=[0.0, 1.5], site=["liver", "lung"])
    tree.save("tree")
    tree.learner.fit(sj.Trajectories.from_long(small_trial(), **ROLES, covariates=[])).save("other")
    assert main(["tree", "sql", "tree", "--table", "a,b", "--columns", "x=y,site="]) == 0
    assert (
        capsys.readouterr().out
        == sj.tree_sql(tree, table=("a", "b"), columns={"x": "y", "site": None}) + "\n"
    )
    assert main(["tree", "page", "tree", "--out", "rule.html", "--labels", "x=marker"]) == 0
    assert ">marker</bdi>" in (tmp_path / "rule.html").read_text(encoding="utf-8")
    for words, message in [
        (["sql", "other"], "takes a regime's tree"),
        (["page", "tree", "--out", "tree"], "named twice"),
        (["page", "tree", "--out", "rule.html", "--labels", "y=marker"], "labels names 'y'"),
    ]:
        assert main(["tree", *words]) == 1
        assert message in capsys.readouterr().err
