"""Set bagwise up in .venv and run it: `python run.py demo`, or `python run.py test` for all checks.

Any other words go to the `bagwise` command. This needs nothing but Python.
"""

import hashlib
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ENVIRONMENT = ROOT / ".venv"
PROGRAMS = ENVIRONMENT / ("Scripts" if os.name == "nt" else "bin")
CHECKS = (
    ("ruff", "check", "."),
    ("ruff", "format", "--check", "."),
    ("lint-imports",),
    ("mypy",),
    ("pytest", "-q", "-n", "auto", "--dist", "worksteal"),
)


def run(program: str, *words: str, folder: Path | None = ROOT) -> None:
    status = subprocess.run([PROGRAMS / program, *words], cwd=folder, check=False).returncode
    if status:
        sys.exit(status)


def install(target: str, fresh: bool) -> None:
    """Install `target` unless this version of it is there already."""
    digest = hashlib.sha256(target.encode() + (ROOT / "pyproject.toml").read_bytes())
    stamp = ENVIRONMENT / f"installed-{digest.hexdigest()[:12]}"
    if fresh or not stamp.exists():
        print(f"Installing into {ENVIRONMENT}", file=sys.stderr)
        if fresh or not PROGRAMS.exists():
            venv.create(ENVIRONMENT, clear=True, with_pip=True)
        run("python", "-m", "pip", "install", "--quiet", "--editable", target)
        stamp.touch()


def main(words: list[str]) -> None:
    fresh = words[:1] == ["--fresh"]
    words = words[fresh:]
    if words[:1] != ["test"]:
        install(".", fresh)
        run("bagwise", *words, folder=None)
        return
    install(".[test]", fresh)
    # The tests run in parallel processes, which must not each start a thread per core.
    os.environ["OMP_NUM_THREADS"] = "1"
    for check in CHECKS[:-1]:
        run(*check)
    run(*CHECKS[-1], *words[1:])


if __name__ == "__main__":
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("bagwise needs Python 3.11 or later.")
    main(sys.argv[1:])
