import ast
from pathlib import Path

import pytest

import sojourn

SOURCE = Path(sojourn.__file__).parent
LAYERS = [
    {"aliases", "clusters", "errors", "kernels", "limits", "parallel", "threads"},
    {"tables"},
    {"data"},
    {"survival"},
    {"regimes", "bandits"},
    {"storage"},
    {"experiments"},
    {"reports"},
    {"service"},
    {"cli"},
]


def imported_parts(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom) and (node.module or "").startswith("sojourn."):
            yield node.module.split(".")[1]


@pytest.mark.parametrize("height", range(1, len(LAYERS)))
def test_imports_run_only_downwards(height):
    below = set().union(*LAYERS[:height])
    for part in LAYERS[height]:
        for path in (SOURCE / part).rglob("*.py"):
            assert set(imported_parts(path)) <= below | {part}, path


def test_every_public_name_loads_and_is_documented():
    assert [name for name in sojourn.__all__ if not getattr(sojourn, name).__doc__] == []
