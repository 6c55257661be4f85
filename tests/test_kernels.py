import os
import subprocess
import sys

import pytest

KERNEL = """
from sojourn.kernels import kernel
{line}


@kernel()
def answer():
    return {value}
"""


@pytest.mark.parametrize(
    ("line", "value"),
    [
        ("from probe.constants import FACTOR", "FACTOR"),
        ("from probe import constants", "constants.FACTOR"),
        ("from probe.relay import FACTOR", "FACTOR"),
    ],
)
def test_a_cached_kernel_follows_a_constant_that_it_imports(line, value, tmp_path):
    package = tmp_path / "probe"
    package.mkdir()
    (package / "__init__.py").touch()
    (package / "relay.py").write_text("from probe.constants import FACTOR\n")
    (package / "counting.py").write_text(KERNEL.format(line=line, value=value))
    program = "from probe.counting import answer; print(answer(), answer.stats.cache_hits.total())"
    printed = []
    for factor in (1, 1, 22):
        (package / "constants.py").write_text(f"FACTOR = {factor}\n")
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        printed.append(
            subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, env=environment).split()
        )
    assert printed == [[b"1", b"0"], [b"1", b"1"], [b"22", b"0"]]
