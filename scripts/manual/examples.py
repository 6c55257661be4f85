"""Run the examples of a page, and keep what it shows of them real.

A `python` or `sh` block is an example. The examples of a page run in order, in one namespace and in an empty
folder that has a copy of `docs/data`. A `text` block straight after an example shows what that prints. A
picture of the page is remade if an example wrote a PNG or an HTML file of the same name. Blocks marked `py`
or `console` are not run.
"""

import io
import math
import os
import re
import shlex
import shutil
import subprocess
from contextlib import chdir, redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

from PIL import Image

from sojourn.cli import main

ROOT = Path(__file__).parents[2]
DOCS = ROOT / "docs"
_BLOCK_BODY = r"(?:(?!```).*\n)*"
EXAMPLE = re.compile(
    rf"^```(?P<language>python|sh)\n(?P<code>{_BLOCK_BODY})```\n(?:\n```text\n(?P<shown>{_BLOCK_BODY})```\n)?",
    re.MULTILINE,
)
_PICTURE = re.compile(r"!\[[^\]]*\]\(([^)]+)\)")
_NUMBER = re.compile(r"([-+]?\d+(?:,\d{3})*(?:\.\d+)?(?:e[-+]?\d+)?)")
#: pandas and rich fit their tables to the terminal.
_TERMINAL = {"COLUMNS": "120", "LINES": "60"}
#: Other processors and versions of the libraries move an estimate by far less than this share.
_TOLERANCE = 0.01
_SCREENSHOT_SIZE = "900,750"
_PICTURE_COLOURS = 64


def pages() -> list[Path]:
    """Return the pages that have examples."""
    every = [ROOT / "README.md", *sorted(DOCS.rglob("*.md"))]
    return [page for page in every if EXAMPLE.search(page.read_text(encoding="utf-8"))]


def run(page: Path, folder: Path) -> list[tuple[re.Match[str], str]]:
    """Run a page's examples in an empty folder, and return each with what it printed."""
    shutil.copytree(DOCS / "data", folder / "docs" / "data")
    names: dict[str, object] = {}
    results = []
    with chdir(folder), patch.dict(os.environ, _TERMINAL):
        for example in EXAMPLE.finditer(page.read_text(encoding="utf-8")):
            printed = io.BytesIO()  # commands write CSV as bytes
            with redirect_stdout(stream := io.TextIOWrapper(printed, "utf-8", write_through=True)):
                if example["language"] == "python":
                    exec(compile(example["code"], page.name, "exec"), names)
                else:
                    _run_commands(example["code"])
            stream.flush()
            results.append((example, printed.getvalue().decode()))
    return results


def _run_commands(code: str) -> None:
    for line in code.replace("\\\n", " ").splitlines():
        program, *words = shlex.split(line, comments=True)
        if program != "sojourn" or main(words) != 0:
            raise RuntimeError(f"This example is not a sojourn command that works: {line}")


def agree(shown: str, printed: str) -> bool:
    """Say whether two outputs have the same words, and the same numbers but for rounding."""
    ours, theirs = _NUMBER.split(shown), _NUMBER.split(printed)
    if [part.split() for part in ours[::2]] != [part.split() for part in theirs[::2]]:
        return False
    return all(map(_same_number, ours[1::2], theirs[1::2]))


def _same_number(shown: str, printed: str) -> bool:
    decimals = len(shown.partition(".")[2])
    # A value on the edge may round either way. Whole numbers are mostly counts and labels, which do not.
    last_digit = 1.01 * 10**-decimals if decimals else 0
    ours, theirs = (float(text.replace(",", "")) for text in (shown, printed))
    return math.isclose(ours, theirs, rel_tol=_TOLERANCE, abs_tol=last_digit)


def refresh(page: Path) -> None:
    """Rewrite the output that a page shows, and the pictures that its examples make."""
    text = page.read_text(encoding="utf-8")
    with TemporaryDirectory() as folder:
        results = run(page, Path(folder))
        for target in _PICTURE.findall(text):
            _keep_picture(Path(folder), page.parent / target)
    for example, printed in reversed(results):  # from the end, so that earlier positions stay valid
        if example["shown"] is not None:
            lines = "".join(f"{line.rstrip()}\n" for line in printed.strip("\n").splitlines())
            text = text[: example.start("shown")] + lines + text[example.end("shown") :]
    page.write_text(text, encoding="utf-8")


def _keep_picture(folder: Path, picture: Path) -> None:
    made = folder / picture.name
    web_page = made.with_suffix(".html")
    if web_page.exists():
        _photograph(web_page, made)
    if made.exists():
        with Image.open(made) as image:
            small = image.convert("RGB").quantize(_PICTURE_COLOURS, Image.Quantize.FASTOCTREE)
        small.save(picture, optimize=True)


def _photograph(web_page: Path, picture: Path) -> None:
    browser = shutil.which("chromium")
    if browser is None:
        print(f"Chromium is not installed, so {picture.name} stays as it is.")
        return
    flags = ["--headless", "--no-sandbox", "--hide-scrollbars", f"--window-size={_SCREENSHOT_SIZE}"]
    flags += [f"--user-data-dir={web_page.parent / 'profile'}", f"--screenshot={picture}"]
    subprocess.run([browser, *flags, web_page.as_uri()], check=True, capture_output=True)
