"""Whatever is public must keep working for good, so any change to it must show up here."""

import pkgutil
import runpy
import subprocess
import sys
from pathlib import Path

import bagwise
from bagwise._cli import main

TESTS = Path(__file__).parent


def interface():
    lines = runpy.run_path(str(TESTS.parent / "docs" / "make_reference.py"))["signatures"]()
    for name, command in sorted(main.commands.items()):
        words = (
            word for option in command.params for word in (*option.opts, *option.secondary_opts)
        )
        lines.append(f"$ bagwise {name} {' '.join(sorted(words))}")
    return lines


def test_names_signatures_and_flags_are_those_of_the_release():
    """After an addition, run this file to write the list anew. Nothing may leave the list."""
    assert interface() == (TESTS / "public_interface.txt").read_text("utf-8").splitlines()


def test_no_module_is_public_by_accident():
    found = [module.name for module in pkgutil.walk_packages(bagwise.__path__, "bagwise.")]
    public = {name.removeprefix("bagwise.") for name in found if "._" not in name}
    assert public == {"datasets", "optim", "plots", "theory"}


def test_help_imports_nothing_heavy():
    program = "import sys, bagwise._cli; print(*{'numpy', 'sklearn', 'numba'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == ""


if __name__ == "__main__":
    (TESTS / "public_interface.txt").write_text("\n".join(interface()) + "\n", "utf-8")
