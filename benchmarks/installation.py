"""Installs sojourn as a user would, into empty environments outside the checkout, and tries it.

python -m benchmarks.installation PYTHON [PYTHON ...] [--all]        (needs uv and git; takes minutes)

The interpreters take turns at the two sources, a built wheel and the checkout's git URL; with --all each
takes both. The wheel's installation is writable, and must compile each half once. The other is read-only,
without a home. Run as root, that one is used by `nobody`, who must be able to run its interpreter.
"""

import argparse
import os
import subprocess
import tempfile
import zipfile
from itertools import cycle, product
from pathlib import Path

from benchmarks.common import ONE_THREAD, require_program, unless_absent

CHECKOUT = Path(__file__).parents[1]
NOTICE = "Compiling kernels"
SIMULATE = "simulate --people 200 --days 365 --median 30 --hazard-ratio 1.5 --better shorter --replicates 5"
EXPERIMENT = [
    "experiment create trial.db --arms letter,kit --better shorter --planned-size 100",
    "experiment status trial.db --report status.html",
]


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    if done.returncode:
        raise SystemExit(f"{' '.join(map(str, command))} failed:\n{done.stdout}{done.stderr}")
    return done


def check(holds, claim):
    print(f"{'yes' if holds else 'NO '}  {claim}", flush=True)
    return holds


def holds_every_file(wheel):
    tracked = run("git", "ls-files", "sojourn", cwd=CHECKOUT / "src").stdout.split()
    with zipfile.ZipFile(wheel) as archive:
        absent = sorted(set(tracked) - set(archive.namelist()))
    return check(
        not absent, f"the wheel holds all {len(tracked)} files, with templates and migrations {absent}"
    )


def install(python, source, folder):
    """Return a function that runs the installed command line."""
    environment, work = folder / "environment", folder / "work"
    run("uv", "venv", "--python", python, environment)
    run("uv", "pip", "install", "--link-mode=copy", "--compile-bytecode", "--python", environment, source)
    work.mkdir()
    work.chmod(0o777)
    print(run(environment / "bin" / "python", "--version").stdout.strip(), "from", source, flush=True)
    settings = {"PATH": os.defpath, "HOME": str(folder / "environment"), **ONE_THREAD}
    return lambda words, **options: run(
        environment / "bin" / "sojourn", *words.split(), cwd=work, env=settings, **options
    )


def try_writable(sojourn, _):
    held = []
    for first, second in (("demo first", "demo second"), (SIMULATE, SIMULATE)):
        notices = [NOTICE in sojourn(words).stderr for words in (first, second)]
        held.append(check(notices == [True, False], f"{first.split()[0]} works, and compiles only once"))
    return all(held)


def try_read_only(sojourn, folder):
    environment, user = folder / "environment", {}
    run("chmod", "-R", "a+rX,a-w", environment)
    if os.geteuid() == 0:  # root may write anywhere
        user = {"user": "nobody", "group": 65534, "extra_groups": []}
    before = set(environment.rglob("*"))
    try:
        for words in ("demo", *EXPERIMENT):
            sojourn(words, **user)
        return check(set(environment.rglob("*")) == before, "demo and a status page work, read-only")
    finally:
        run("chmod", "-R", "u+w", environment)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pythons", nargs="+")
    parser.add_argument("--all", action="store_true")
    options = parser.parse_args()
    for program in ("uv", "git"):
        require_program(program)
    with tempfile.TemporaryDirectory() as name:
        root = Path(name)
        root.chmod(0o755)
        run("uv", "build", "--wheel", "--out-dir", root, CHECKOUT)
        wheel = next(root.glob("*.whl"))
        held = [holds_every_file(wheel)]
        sources = [(wheel, try_writable), (f"git+{CHECKOUT.as_uri()}", try_read_only)]
        pairs = product(options.pythons, sources) if options.all else zip(options.pythons, cycle(sources))
        for number, (python, (source, attempt)) in enumerate(pairs):
            folder = root / str(number)
            held.append(attempt(install(python, source, folder), folder))
    raise SystemExit(not all(held))


if __name__ == "__main__":
    with unless_absent("the installations"):
        main()
