"""Runs dpplan from this folder, in an environment of its own that it keeps up to date.

python3 run.py               start the dashboard
python3 run.py test          run the quick tests; further words go to pytest
python3 run.py test -m slow  run the others
python3 run.py run PLAN      any other dpplan command
"""

import hashlib
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ENVIRONMENT = ROOT / ".venv"
PYTHON = ENVIRONMENT / ("Scripts/python.exe" if os.name == "nt" else "bin/python")


def install(for_tests: bool) -> None:
    lists = b"".join((ROOT / name).read_bytes() for name in ("requirements.txt", "pyproject.toml"))
    version = hashlib.sha256(lists + f"{ROOT} {sys.version}".encode()).hexdigest()[:16]
    done = ENVIRONMENT / f"installed-{version}-{'tests' if for_tests else 'product'}"
    if done.exists() or done.with_name(f"installed-{version}-tests").exists():
        return
    print(f"Installing into {ENVIRONMENT}. The first time takes a few minutes.", file=sys.stderr)
    if not any(ENVIRONMENT.glob(f"installed-{version}-*")):
        venv.create(ENVIRONMENT, with_pip=True, clear=True, symlinks=os.name != "nt")
    pip = [str(PYTHON), "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
    if subprocess.call([*pip, "-e", ".[dev]" if for_tests else "."], cwd=ROOT, stdout=sys.stderr):
        sys.exit("The install failed. pip's message above says why.")
    done.touch()


def main(words: list[str]) -> int:
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit(f"dpplan needs Python 3.11 or later, and this is {sys.version.split()[0]}.")
    for_tests = words[:1] == ["test"]
    install(for_tests)
    command = [str(PYTHON), "-m", "dpplan", *words]
    if for_tests:
        os.chdir(ROOT)
        command[2:4] = ["pytest", "-n", "auto", "--maxprocesses", "4", "--dist", "loadfile"]
        command[3:3] = ["-m", "not slow"]  # a later -m overrules it
    if os.name != "nt":  # so that stopping this process stops the server
        os.execv(PYTHON, command)
    return subprocess.call(command)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
