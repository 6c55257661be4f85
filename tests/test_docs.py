import re
from functools import cache

import pytest
from markdown_it import MarkdownIt

import sojourn
from scripts.manual import examples, reference

ROOT, DOCS = examples.ROOT, examples.DOCS
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(DOCS.rglob("*.md"))]
STALE = "Run `python -m scripts.manual {}`, and check that the text around the changes still holds."


def name(page):
    return page.relative_to(ROOT).as_posix()


@cache
def tokens(page):
    return MarkdownIt("commonmark").enable("table").parse(page.read_text(encoding="utf-8"))


def links(page):
    """Return the file and the anchor of each link or picture that stays in the repository."""
    inline = [child for token in tokens(page) for child in token.children or []]
    targets = filter(None, (child.attrGet("href") or child.attrGet("src") for child in inline))
    parts = [target.partition("#") for target in targets if not target.startswith("https:")]
    return [((page.parent / path).resolve() if path else page, anchor) for path, _, anchor in parts]


def anchors(page):
    """Return the anchors that GitHub gives a page's headings."""
    every = tokens(page)
    headings = [every[place + 1].content for place, token in enumerate(every) if token.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.filterwarnings("ignore::sojourn.SojournWarning")
@pytest.mark.parametrize("page", examples.pages(), ids=name)
def test_the_examples_run_and_print_what_is_shown(page, tmp_path):
    for example, printed in examples.run(page, tmp_path):
        if example["shown"] is not None and not examples.agree(example["shown"], printed):
            assert printed == example["shown"], STALE.format(name(page))


@pytest.mark.parametrize(
    ("printed", "agrees"),
    [
        ("drug  -0.52 of 1,200", True),
        ("drug -0.53 of 1,200", True),
        ("drug -0.55 of 1,200", False),
        ("drug 0.52 of 1,200", False),
        ("drug -0.52 of 1,300", False),
        ("placebo -0.52 of 1,200", False),
        ("drug -0.52", False),
    ],
)
def test_shown_output_may_differ_only_by_rounding(printed, agrees):
    assert examples.agree("drug -0.52 of 1,200\n", printed) is agrees


def test_links_and_anchors_resolve():
    broken = [
        f"{name(page)} -> {target.name}#{anchor}"
        for page in PAGES
        for target, anchor in links(page)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert broken == []


def test_every_page_and_picture_is_linked_to():
    linked = {target for page in PAGES for target, _ in links(page) if target != page}
    assert [name(file) for file in [*DOCS.rglob("*.md"), *DOCS.rglob("*.png")] if file not in linked] == []


def test_the_code_names_only_pages_that_exist():
    files = [file for folder in ("src", "benchmarks", "tests") for file in (ROOT / folder).rglob("*.py")]
    named = {
        path for file in files for path in re.findall(r"docs/[\w/-]+\.md", file.read_text(encoding="utf-8"))
    }
    assert [path for path in named if not (ROOT / path).exists()] == []


def test_the_reference_is_current_and_has_every_public_name():
    fresh, stored = reference.pages(), reference.on_disk()
    stale = [name(path) for path in fresh | stored if fresh.get(path) != stored.get(path)]
    assert stale == [], STALE.format("reference")
    headings = set(re.findall(r"^## (\w+)$", "".join(stored.values()), re.MULTILINE))
    assert set(sojourn.__all__) <= headings
