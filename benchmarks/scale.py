"""Every benchmark of speed and scale in turn: in memory, on disk, on a cluster, beside the peers.

Run it on an idle machine. It writes a scratch folder of 9 GB, and installs the peers once.
"""

import argparse
import subprocess
import sys
from pathlib import Path

PARTS = {
    "linear": "In memory",
    "disk": "Larger than memory",
    "cluster": "On a cluster",
    "peers": "Beside the peers",
}


def main(options: argparse.Namespace) -> None:
    passed_on = {
        "disk": ("--scratch", options.scratch),
        "peers": ("--python313", options.python313),
    }
    failed = []
    for part, title in PARTS.items():
        command = [sys.executable, str(Path(__file__).with_name(f"{part}.py"))]
        flag, value = passed_on.get(part, ("", None))
        command += ([flag, value] if value else []) + (["--quick"] if options.quick else [])
        print(f"\n## {title}", flush=True)
        if subprocess.run(command).returncode:
            failed.append(f"{part}.py")
    if failed:
        sys.exit(f"These failed: {', '.join(failed)}.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="small runs, without the peers")
    parser.add_argument("--scratch", metavar="FOLDER", help="where disk.py writes its bags")
    parser.add_argument("--python313", metavar="PATH", help="for milgboost, if not on PATH")
    main(parser.parse_args())
